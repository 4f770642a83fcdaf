"""Work out what makes a model equal to a fresh one of some examples."""

import os
from collections.abc import Iterable
from dataclasses import replace
from pathlib import PurePath

import numpy as np

from gram_mlx._data.embedding.embedder import Stream
from gram_mlx._data.readers.examples import Examples, Unread, own_id
from gram_mlx._engine.features.rows import Batch
from gram_mlx._engine.sums.ids import with_ids
from gram_mlx._engine.sums.row_buffer import RowBuffer
from gram_mlx._learner import matching
from gram_mlx._learner.changes import Plan, edits, large_loss, outcome
from gram_mlx._learner.example_index import ExampleIndex
from gram_mlx._learner.learning import TrainingData
from gram_mlx._learner.new_model import NewModel
from gram_mlx._learner.results import Change
from gram_mlx._system.wording import first_of


def plan(data: TrainingData, new_model: NewModel) -> Plan:
    index, stream, examples = data.index, data.stream, data.examples
    model, fresh = index.model, None
    # A fresh model would take its scaler from these examples, and another scaler moves every row.
    if model.feature_map.scaler and not data.is_new:
        fresh, examples = new_model.refitted(model, stream, examples)
    # Examples are compared without their vectors, which are fetched only for those that change.
    held = Batch.join([part.without_vectors() for part in index.kept.batches or [model.kept()]])
    wanted, vectors = _read(ExampleIndex(fresh, index.space) if fresh else index, examples)
    # Whole rows are known by their cells, and bare vectors by how the old scaler rounds them.
    as_before = _read(index, examples)[0] if fresh and stream.kind != "rows" else wanted

    pairing = matching.Pairing(held, replace(wanted, rows=as_before.rows))
    pairing.pair_by_id()
    pairing.pair(lambda each: each.label)
    pairing.pair(lambda _: None)
    (old, new), stays = pairing.pairs(), pairing.is_paired()
    absent = pairing.unpaired_held()
    is_unread = _are_unread(absent, stream, is_refitted=fresh is not None)
    gone, unread = absent[~is_unread], absent[is_unread]
    for name in matching.INHERITED:
        getattr(wanted, name)[stays] = getattr(new, name)
    wanted = with_ids(wanted, RowBuffer().plus(unread))

    new, come = wanted[stays], wanted[~stays]
    moves = old.labels != new.labels
    remove, add = Batch.join([gone, old[moves]]), Batch.join([new[moves], come])
    change = Change(
        added=len(come),
        removed=len(gone),
        moved=int(moves.sum()),
        already_known=int((~moves).sum()),
        skipped=stream.skipped,
        edits=[*edits(None, come), *edits(gone, None), *edits(old[moves], new[moves])],
        rescaled=fresh is not None,
        **outcome(model, remove.labels, add.labels),
    )
    if fresh:
        add = vectors.with_vectors(wanted)
        return Plan(fresh, add[:0], add, change, data.label_type, gone, wanted)
    # The examples take the order of the inputs, which is what `keep_last` goes by.
    after = Batch.join([unread, wanted])
    is_same = len(after) == len(held) and not matching.differ(held, after).any()
    kept = None if is_same else vectors.with_vectors(after)
    remove, add = vectors.with_vectors(remove), vectors.with_vectors(add)
    return Plan(model, remove, add, change, data.label_type, gone, wanted, kept)


def refuse_large_loss(change: Change) -> bool:
    """What `confirm` is, unless the caller gives one."""
    if loss := large_loss(change):
        raise ValueError(
            f"Nothing was changed: this sync {loss}. If these inputs are all the data, pass "
            "`confirm=True`. To add them to what the model holds, use `learn`."
        )
    return True


def _read(index: ExampleIndex, examples: Iterable[Examples]) -> tuple[Batch, RowBuffer]:
    """The examples without their vectors, and a buffer that has those and the model's own."""
    parts, vectors = [], index.kept
    for batch in map(index.batch, examples):
        hashes = batch.rows.hashes()
        known = index.take(index.kept.find("hashes", hashes)).rows.hashes()
        vectors = vectors.plus(batch[~np.isin(hashes, known)])
        parts.append(batch.without_vectors())
    return matching.without_repeats(Batch.join(parts))[0], vectors


def _are_unread(absent: Batch, stream: Stream, is_refitted: bool) -> np.ndarray:
    """Which of the held examples that the inputs did not give could not be read, and so stay.

    Where that cannot be told, as when a disk is not mounted, removing any is an error.
    """
    unread, files = stream.inputs.skipped.unread, stream.inputs.sources
    is_unread = _are_among(absent, unread)
    unknown = [each.source for each in unread if each.own_id is None or _is_lost(each.source)]
    if is_refitted and is_unread.any():
        problem = f"{first_of(absent.ids[is_unread].tolist())} cannot be read for the new columns"
    elif is_unread.all():
        return is_unread
    elif unknown:
        problem = f"it would remove examples, and {first_of(unknown)} cannot be read"
    elif empty := [file.path for file in files if not file.used]:
        problem = f"it would remove examples, and {first_of(empty)} gave none"
    else:
        return is_unread
    raise ValueError(f"sync changed nothing: {problem}. Mount, repair or delete that.")


def _are_among(held: Batch, unread: list[Unread]) -> np.ndarray:
    """By id or by path. A path may have been learned from another working folder."""
    ids = {each.own_id for each in unread}
    paths = (PurePath(os.path.abspath(x)).parts for each in unread for x in each[:2] if x)
    endings = {parts[start:] for parts in paths for start in range(len(parts))}
    # A row's number says nothing of which example it was.
    names = zip(held.ids, (path and own_id(path) for path in held.sources), strict=True)
    return np.array(
        [name in ids or bool(path and PurePath(path).parts in endings) for name, path in names],
        bool,
    )


def _is_lost(path: str) -> bool:
    """A broken link, which may have led to a whole folder of examples."""
    return os.path.islink(path) and not os.path.exists(path)
