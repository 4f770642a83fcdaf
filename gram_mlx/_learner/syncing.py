"""Work out what makes a model equal to a fresh one of its inputs."""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import replace

import numpy as np

from gram_mlx._embedding.stream import Inputs
from gram_mlx._features.rows import Batch, objects
from gram_mlx._features.scaler import Scaler
from gram_mlx._learner.holdings import Holdings, positions
from gram_mlx._learner.learning import labelled_batch
from gram_mlx._learner.paths import first_of
from gram_mlx._learner.plan import Plan, outcome
from gram_mlx._learner.recipe import Recipe, emptied, fit_scaler
from gram_mlx._learner.results import Change
from gram_mlx._model import Model
from gram_mlx._readers.examples import Chunk

_NONE = -1


def require_examples(model: Model | None, recipe: Recipe) -> None:
    if model is None:
        if not recipe.options().keep_examples:
            raise ValueError("sync needs a model that keeps its examples. Use `learn` instead.")
        return
    model.statistics("sync")
    if not (model.keeps_all() and model.options.keep_examples):
        raise ValueError(
            f"sync needs a model that keeps all its examples, and this one keeps "
            f"{len(model.kept()):,} of {model.rows():,}. Learn the data into a new model once, "
            "with `gram-mlx learn NEW INPUT... --like MODEL`."
        )


def plan(held: Holdings, inputs: Inputs, chunks: Iterable[Chunk], like: Model | None) -> Plan:
    """If the model has a scaler, the chunks must hold every vector, with none left out as known."""
    model, kept = held.model, held.kept
    scaler = model.feature_map.scaler
    chunks = list(chunks) if scaler else chunks
    wanted = Batch.join([labelled_batch(held, inputs, chunk) for chunk in chunks])
    partners = _pair(kept, wanted)
    stays = partners != _NONE
    old = kept[partners[stays]]
    leaves = np.ones(len(kept), bool)
    leaves[partners[stays]] = False
    if leaves.any():
        _require_whole(inputs)

    # An example that now comes without its id, or as a bare vector, keeps its id and content hash.
    for given, before in ((wanted.ids, old.ids), (wanted.keys, old.keys)):
        given[stays] = objects([a or b for a, b in zip(given[stays], before, strict=True)])
    new, gone, come = wanted[stays], kept[leaves], wanted[~stays]
    moves = old.labels != new.labels
    differs = moves | (old.ids != new.ids) | (old.keys != new.keys)
    remove, add = Batch.join([gone, old[differs]]), Batch.join([come, new[differs]])
    change = Change(
        added=len(come),
        removed=len(gone),
        moved=int(moves.sum()),
        already_known=int((~moves).sum()),
        skipped=inputs.skipped.counts.total(),
        edits=[
            *((name, None, label) for name, label in zip(come.ids, come.labels, strict=True)),
            *((name, label, None) for name, label in zip(gone.ids, gone.labels, strict=True)),
            *zip(new.ids[moves], old.labels[moves], new.labels[moves], strict=True),
        ],
        **outcome(model, remove.labels, add.labels),
    )

    # A fresh model would take its scaler from these inputs, and another scaler moves every row.
    fresh = scaler and (like.feature_map.scaler if like else fit_scaler(chunks))
    if not (scaler and fresh) or _same(scaler, fresh):
        return Plan(model, remove, add, gone, change)
    rescaled = emptied(model, fresh, model.options)
    rescaled.threshold = model.threshold
    rows = rescaled.feature_map.quantise(np.concatenate([chunk.X for chunk in chunks]))
    return Plan(
        rescaled, kept[:0], replace(wanted, rows=rows), gone, replace(change, rescaled=True)
    )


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
    partners, taken = np.full(len(wanted), _NONE), set()
    for depth in (3, 2, 1):
        free = positions(None if at in taken else row[:depth] for at, row in enumerate(ours))
        for at in np.flatnonzero(partners == _NONE).tolist():
            if candidates := free.get(theirs[at][:depth]):
                partners[at] = place = candidates.pop()
                taken.add(place)
    return partners


def _require_whole(inputs: Inputs) -> None:
    """What cannot be read, as on a disk that is not mounted, has not been deleted."""
    if paths := inputs.skipped.unreachable:
        problem = f"{first_of(paths)} cannot be opened. Mount, repair or delete that"
    elif paths := [source.path for source in inputs.sources if not source.used]:
        problem = f"{first_of(paths)} gave no example. Repair that, or leave it out"
    else:
        return
    raise ValueError(f"Nothing was changed: sync would remove examples, but {problem}.")


def _same(one: Scaler, other: Scaler) -> bool:
    return np.array_equal(one.mean, other.mean) and np.array_equal(one.gain, other.gain)
