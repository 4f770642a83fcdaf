"""A change that is worked out, but not yet made."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from gram_mlx._engine.features.rows import Batch
from gram_mlx._engine.model import Model
from gram_mlx._learner.results import Change


@dataclass(frozen=True)
class Plan:
    """`model.update(remove, add)` makes `change`. `gone` are the examples that leave for good."""

    model: Model
    remove: Batch
    add: Batch
    gone: Batch
    #: Examples that stay, and may share cached vectors with those that are gone.
    staying: Batch
    change: Change
    #: The model's `label_type` afterwards.
    label_type: type | None


def outcome(model: Model, removed: Iterable[Any], added: Iterable[Any]) -> dict[str, Any]:
    """The fields of a `Change` that follow from the labels of the rows that go and come."""
    before = model.class_counts()
    after, rows = Counter(before), model.rows()
    for sign, labels in ((-1, removed), (1, added)):
        for label, copies in Counter(labels).items():
            rows += sign * copies
            for name in model.task.classes_in(label):
                after[name] += sign * copies
    return {
        "examples": rows,
        "new_classes": sorted(name for name in +after if name not in before),
        "removed_classes": [name for name in before if not after[name]],
    }


def edits(old: Batch | None, new: Batch | None) -> Iterator[tuple[str | None, Any, Any]]:
    """(id, label before, label after) for examples that come, go or stay."""
    either = old if new is None else new
    assert either is not None
    before, after = ([None] * len(either) if side is None else side.labels for side in (old, new))
    return zip(either.ids, before, after, strict=True)
