"""Work out what makes a model equal to a fresh one of some examples."""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import replace

import numpy as np

from gram_mlx._data.embedding.embedder import Stream
from gram_mlx._data.readers.examples import Examples
from gram_mlx._engine.features.rows import Batch, objects
from gram_mlx._learner.changes import Plan, edits, outcome
from gram_mlx._learner.example_index import ExampleIndex
from gram_mlx._learner.learning import Intake
from gram_mlx._learner.new_model import NewModel
from gram_mlx._learner.paths import first_of
from gram_mlx._learner.results import Change

_UNPAIRED = -1
#: What an example keeps if it now comes without it.
_LASTING = ("ids", "keys", "picks", "inputs", "lengths")


def plan(intake: Intake, new_model: NewModel) -> Plan:
    index, stream, examples = intake.index, intake.stream, intake.examples
    model, kept, fresh, rescaled = index.model, index.model.kept(), None, None
    # A fresh model would take its scaler from these examples, and another scaler moves every row.
    if model.feature_map.scaler and not intake.is_new:
        fresh, examples = new_model.refitted(model, stream, examples)
        rescaled = _joined(ExampleIndex(fresh, index.space), examples) if fresh else None
    # Whole rows are known by their cells, and their vectors may have another width now.
    wanted = rescaled if rescaled and stream.kind == "rows" else _joined(index, examples)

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
    if not (fresh and rescaled):
        return Plan(model, remove, add, gone, wanted, change, intake.label_type)
    add = replace(wanted, rows=rescaled.rows, lengths=rescaled.lengths)
    return Plan(
        fresh, add[:0], add, gone, wanted, replace(change, rescaled=True), intake.label_type
    )


def _joined(index: ExampleIndex, examples: Iterable[Examples]) -> Batch:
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
    if paths := [x.source for x in stream.inputs.skipped.unread if "damaged" not in x.reason]:
        problem = f"{first_of(paths)} cannot be opened. Mount, repair or delete that"
    elif paths := [source.path for source in stream.inputs.sources if not source.used]:
        problem = f"{first_of(paths)} gave no example. Repair that, or leave it out"
    else:
        return
    raise ValueError(f"Nothing was changed: sync would remove examples, but {problem}.")
