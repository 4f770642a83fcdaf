"""Give a model examples: add those that it lacks, correct their labels, or follow a data set."""

import warnings
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from gram_mlx._embedding.embedder import Stream
from gram_mlx._features.rows import Batch, objects
from gram_mlx._learner.changes import Plan, edits, outcome
from gram_mlx._learner.example_index import ExampleIndex
from gram_mlx._learner.paths import first_of
from gram_mlx._learner.results import Change
from gram_mlx._model import Model
from gram_mlx._readers.examples import Examples
from gram_mlx._system.errors import InputWarning

_UNPAIRED = -1
#: What `sync` leaves with an example that now comes without it.
_LASTING = ("ids", "keys", "picks", "inputs", "lengths")


def learn(
    index: ExampleIndex, stream: Stream, batches: Iterable[Batch], spare: Model | None
) -> Change:
    """Learn the examples that the model lacks. One that the inputs have twice counts twice.

    A `spare` copy of the model, which a failure can throw away, learns them batch by batch in flat
    memory. Without one, the model itself learns them in one step at the end.
    """
    model, target = index.model, spare or index.model
    before, rows_before = model.class_counts(), model.rows()
    can_tell = model.settings.track_rows or model.keeps_all()
    if not model.settings.track_rows and not model.options.keep_examples:
        warnings.warn("this model has track_rows=False, so repeats go unnoticed", stacklevel=3)
    conflicts = _Conflicts(index, stream.inputs.has_own_ids and model.options.keep_examples)
    known, waiting = 0, []
    for batch in batches:
        if rows_before and can_tell:
            is_new = conflicts.find_new(batch)
            known += int((~is_new).sum())
            batch = batch[is_new]
        conflicts.check_ids(batch)
        if len(batch) and spare:
            spare.add(batch)
        elif len(batch):
            waiting.append(batch)
    conflicts.warn()
    if waiting:
        model.add(Batch.join(waiting))
    return Change(
        added=target.rows() - rows_before,
        already_known=known,
        skipped=stream.skipped,
        examples=target.rows(),
        new_classes=[name for name in target.class_counts() if name not in before],
    )


class _Conflicts:
    """Where new examples disagree with those held, in their labels or their ids."""

    def __init__(self, index: ExampleIndex, checks_ids: bool) -> None:
        self._index, self._checks_ids = index, checks_ids
        self._seen = 0
        self._contents: dict[str, Hashable] = {}
        self._relabelled: list[str] = []
        self._renamed: list[str] = []
        self._shared: list[str] = []

    def find_new(self, batch: Batch) -> np.ndarray:
        """Which rows the model lacks under their label."""
        is_new, ids_of = np.empty(len(batch), bool), dict[int, set[str | None]]()
        found = zip(self._index.copies(batch), batch.labels, batch.ids, strict=True)
        for at, (copies, label, name) in enumerate(found):
            is_new[at] = label not in copies.kept and label not in copies.unkept
            if is_new[at] and (copies.kept or copies.unkept):
                self._relabelled.append(
                    f"example {self._seen + at if name is None else name} was learned as "
                    f"{copies.labels()[0]!r}, and now counts as {label!r} as well"
                )
            elif self._checks_ids and name is not None and (kept := copies.kept.get(label)):
                first = next(iter(kept))
                if first not in ids_of:
                    ids_of[first] = set(kept.values())
                if name not in ids_of[first]:
                    held_as = "with no id" if kept[first] is None else f"as {kept[first]}"
                    self._renamed.append(
                        f"example {name} is passed over, and its id is not kept, since the model "
                        f"holds it {held_as}"
                    )
        self._seen += len(batch)
        return is_new

    def check_ids(self, new: Batch) -> None:
        if not self._checks_ids:
            return
        unseen = [name for name in new.ids if name not in self._contents]
        for batch in (self._index.take(self._index.kept.find("ids", unseen)), new):
            for name, content in zip(batch.ids, batch.rows.hashes().tolist(), strict=True):
                is_other = name is not None and self._contents.setdefault(name, content) != content
                if is_other and batch is new:
                    self._shared.append(f"the id {name} now names two different examples")

    def warn(self) -> None:
        remedy = "use `correct`, or run `sync` on all the data"
        if not self._index.model.keeps_all():
            remedy = "`forget` them and learn them again, since `sync` needs kept examples"
        for found, advice in (
            (self._relabelled, f"To keep only the new labels, {remedy}."),
            (self._renamed, "To give examples new ids, run `sync` on all the data."),
            (
                self._shared,
                "`forget` and `correct` will take both. To change an example's label use "
                "`correct`, and to change its content `sync`.",
            ),
        ):
            if found:
                others = f" (and {len(found) - 1:,} more like it)" if found[1:] else ""
                warnings.warn(f"{found[0]}{others}. {advice}", InputWarning, stacklevel=4)


def correction(index: ExampleIndex, ids: list[str], labels: Sequence[Any]) -> Plan:
    """Every kept example with one of `ids` gets the label that goes with it."""
    wanted: dict[str, Any] = {}
    for name, label in zip(ids, index.space.labels(labels), strict=True):
        if wanted.setdefault(name, label) != label:
            raise ValueError(f"Nothing was corrected: the id {name} is given two labels. Pick one.")
    old = index.take(index.kept.find("ids", ids))
    held = set(old.ids)
    if missing := [name for name in wanted if name not in held]:
        remedy = "`examples` lists those that it has."
        if not index.model.keeps_all():
            remedy = "It does not keep all its examples: `forget` such a one, and learn it again."
        raise ValueError(
            f"Nothing was corrected: the model has no example with the id {first_of(missing)}. "
            + remedy
        )
    new = old.with_labels(map(wanted.__getitem__, old.ids))
    index.model.task.require_alike(
        index.model.task.groups(new.labels), index.model.task.groups(old.labels)
    )
    moves = old.labels != new.labels
    old, new = old[moves], new[moves]
    change = Change(
        moved=len(new),
        already_known=int((~moves).sum()),
        edits=list(edits(old, new)),
        **outcome(index.model, old.labels, new.labels),
    )
    return Plan(index.model, old, new, old[:0], change)


def require_all_kept(model: Model, purpose: str) -> None:
    model.statistics(purpose)
    if not (model.keeps_all() and model.options.keep_examples):
        raise ValueError(
            f"{purpose} needs a model that keeps all its examples, and this one keeps "
            f"{len(model.index()):,} of {model.rows():,}. Learn the data into a new model once, "
            "and name this one as its `like`."
        )


def synchronisation(
    index: ExampleIndex, stream: Stream, wanted: Batch, refitted: tuple[Model, Batch] | None
) -> Plan:
    """What makes the model hold the `wanted` examples and no others.

    If a fresh model would scale them in another way, `refitted` is that model, still empty, and
    the same examples as it takes them.
    """
    model, kept = index.model, index.model.kept()
    partners = _pair(kept, wanted)
    stays = partners != _UNPAIRED
    old = kept[partners[stays]]
    gone = kept.without(partners[stays])
    if len(gone):
        _require_whole(stream)

    differs = moves = old.labels != wanted.labels[stays]
    for name in _LASTING:
        given, before = getattr(wanted, name), getattr(old, name)
        given[stays] = objects([a or b for a, b in zip(given[stays], before, strict=True)])
        differs = differs | (given[stays] != before)
    new, come = wanted[stays], wanted[~stays]
    remove, add = Batch.join([gone, old[differs]]), Batch.join([come, new[differs]])
    change = Change(
        added=len(come),
        removed=len(gone),
        moved=int(moves.sum()),
        already_known=int((~moves).sum()),
        skipped=stream.skipped,
        edits=[*edits(None, come), *edits(gone, None), *edits(old[moves], new[moves])],
        **outcome(model, remove.labels, add.labels),
    )
    if refitted is None:
        return Plan(model, remove, add, gone, change)
    fresh, rescaled = refitted
    add = replace(wanted, rows=rescaled.rows, lengths=rescaled.lengths)
    return Plan(fresh, add[:0], add, gone, replace(change, rescaled=True))


def joined(index: ExampleIndex, examples: Iterable[Examples]) -> Batch:
    return Batch.join(list(map(index.batch, examples)))


def _pair(kept: Batch, wanted: Batch) -> np.ndarray:
    """For each wanted example, the place of a kept one with its content. None is used twice.

    Among copies, one with the same label and id is preferred, and then one with the same label.
    """
    contents: list[Sequence[Hashable]] = [kept.keys.tolist(), wanted.keys.tolist()]
    if any(None in keys for keys in contents):
        contents = [kept.rows.hashes().tolist(), wanted.rows.hashes().tolist()]
    ours, theirs = (
        list(zip(content, batch.labels, batch.ids, strict=True))
        for content, batch in zip(contents, (kept, wanted), strict=True)
    )
    partners, taken = np.full(len(wanted), _UNPAIRED), set()
    for depth in (3, 2, 1):
        free: dict[Hashable, list[int]] = {}
        for at, row in enumerate(ours):
            if at not in taken:
                free.setdefault(row[:depth], []).append(at)
        for at in np.flatnonzero(partners == _UNPAIRED).tolist():
            if candidates := free.get(theirs[at][:depth]):
                partners[at] = place = candidates.pop()
                taken.add(place)
    return partners


def _require_whole(stream: Stream) -> None:
    """What cannot be read, as on a disk that is not mounted, has not been deleted."""
    if paths := stream.inputs.skipped.unreachable:
        problem = f"{first_of(paths)} cannot be opened. Mount, repair or delete that"
    elif paths := [source.path for source in stream.inputs.sources if not source.used]:
        problem = f"{first_of(paths)} gave no example. Repair that, or leave it out"
    else:
        return
    raise ValueError(f"Nothing was changed: sync would remove examples, but {problem}.")
