"""A change that is worked out, but not yet made."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from gram_mlx._data.readers.examples import listing
from gram_mlx._engine.features.rows import Batch
from gram_mlx._engine.model import Model
from gram_mlx._engine.sums.descriptions import Descriptions
from gram_mlx._learner.results import Change


@dataclass(frozen=True)
class Plan:
    """`model.update(remove, add)` makes `change`."""

    model: Model
    remove: Batch
    add: Batch
    change: Change
    #: The model's `label_type` afterwards.
    label_type: type | None
    #: The examples that leave for good, and some that stay and may share vectors with them.
    gone: Batch | None = None
    staying: Batch | None = None
    #: All the kept examples afterwards, if more of them change than `remove` and `add`.
    kept: Batch | None = None
    #: All the descriptions afterwards, if they change.
    descriptions: Descriptions | None = None

    def apply(self) -> None:
        if self.remove or self.add or self.kept is not None or self.descriptions is not None:
            self.model.update(self.remove, self.add, (), self.descriptions, self.kept)
        self.model.configure(label_type=self.label_type)
        self.model.index().prepare()


def outcome(model: Model, removed: Iterable[Any], added: Iterable[Any]) -> dict[str, Any]:
    """The fields of a `Change` that follow from the labels of the rows that go and come."""
    before, described = model.class_counts(), model.descriptions.labels
    after, rows = Counter(before), model.rows()
    for sign, labels in ((-1, removed), (1, added)):
        for label, copies in Counter(labels).items():
            rows += sign * copies
            for name in model.task.classes_in(label):
                after[name] += sign * copies
    return {
        "examples": rows,
        "new_classes": sorted(name for name in +after if name not in before),
        "removed_classes": [name for name in before if not after[name] and name not in described],
    }


def classes_changed(before: Collection[Any], after: Collection[Any]) -> dict[str, Any]:
    """Two fields of a `Change`. Classes are compared as text, since their type can change."""
    spelt_before, spelt_after = set(map(str, before)), set(map(str, after))
    return {
        "new_classes": [label for label in after if str(label) not in spelt_before],
        "removed_classes": [label for label in before if str(label) not in spelt_after],
    }


def edits(old: Batch | None, new: Batch | None) -> Iterator[tuple[str | None, Any, Any]]:
    """(id, label before, label after) for examples that come, go or stay."""
    either = old if new is None else new
    assert either is not None
    before, after = ([None] * len(either) if side is None else side.labels for side in (old, new))
    return zip(either.ids, before, after, strict=True)


def large_loss(change: Change) -> str | None:
    """In words, if `change` removes most of a model, or the last examples of a class."""
    held = change.examples - change.added + change.removed
    labels = {before for _, before, after in change.edits if after is None}
    names = {name for label in labels for name in (label if isinstance(label, tuple) else [label])}
    lost = [name for name in change.removed_classes if name in names]
    if not lost and change.removed <= held / 2:
        return None
    loss = f"removes {change.removed:,} of the model's {held:,} examples"
    if change.added:
        loss += f" and adds {change.added:,} (one that is edited, or has other columns, is new)"
    return f"{loss}, and leaves none of {listing(lost)}" if lost else loss
