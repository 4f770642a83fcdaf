"""Add the examples that a model lacks."""

import warnings
from collections.abc import Iterable
from typing import Any

import numpy as np

from gram_mlx._embedding.stream import Inputs
from gram_mlx._features.rows import Batch, objects
from gram_mlx._learner.holdings import Holdings
from gram_mlx._learner.plan import class_counts
from gram_mlx._learner.results import Change
from gram_mlx._model import Model
from gram_mlx._readers.examples import Chunk
from gram_mlx._readers.listed import ListedSource


def learn(held: Holdings, inputs: Inputs, chunks: Iterable[Chunk], spare: Model | None) -> Change:
    """Learn the examples that are not `held`. One that the inputs have twice counts twice.

    A `spare` copy of the model, which a failure can throw away, learns them chunk by chunk in flat
    memory. Without one, the model itself learns them in one step at the end.
    """
    model, target = held.model, spare or held.model
    before, rows_before = class_counts(model), model.rows()
    can_tell = model.settings.track_rows or model.keeps_all()
    if not model.settings.track_rows and not model.options.keep_examples:
        warnings.warn("this model has track_rows=False, so repeats go unnoticed", stacklevel=3)
    known, waiting = 0, []
    clashes: list[tuple[str, Any, Any]] = []
    for chunk in chunks:
        batch = labelled_batch(held, inputs, chunk)
        if rows_before and can_tell:
            is_new = _find_new(held, batch, chunk.ids, clashes)
            known += int((~is_new).sum())
            batch = batch[is_new]
        if len(batch) and spare:
            spare.add(batch)
        elif len(batch):
            waiting.append(batch)
    if clashes:
        _warn_of_clashes(model, clashes)
    if waiting:
        model.add(Batch.join(waiting))
    return Change(
        added=target.rows() - rows_before,
        already_known=known,
        skipped=inputs.skipped.counts.total(),
        examples=target.rows(),
        new_classes=[name for name in class_counts(target) if name not in before],
    )


def labelled_batch(held: Holdings, inputs: Inputs, chunk: Chunk) -> Batch:
    """A chunk as the model would keep it. Neither a place in a list nor a text is an id."""
    nothing = [None] * len(chunk.ids)
    is_named = inputs.sources[0].has_ids or not isinstance(inputs.sources[0], ListedSource)
    is_named = is_named and not inputs._options.literal
    return Batch(
        held.rows(chunk),
        objects(inputs.model_labels(chunk)),
        objects(chunk.ids if is_named else nothing),
        objects(chunk.keys or nothing),
    )


def _find_new(
    held: Holdings, batch: Batch, ids: list[str], clashes: list[tuple[str, Any, Any]]
) -> np.ndarray:
    """Which rows the model lacks under their label. Those it holds under another join `clashes`."""
    places = held.places(batch.rows, batch.keys.tolist())
    unkept = held.unkept_labels(batch.rows, batch.labels.tolist())
    is_new = np.empty(len(batch), bool)
    for at, label in enumerate(batch.labels):
        labels = [*(held.kept.labels[place] for place in places[at]), *unkept[at]]
        is_new[at] = label not in labels
        if labels and is_new[at]:
            clashes.append((ids[at], labels[0], label))
    return is_new


def _warn_of_clashes(model: Model, clashes: list[tuple[str, Any, Any]]) -> None:
    name, old, new = clashes[0]
    others = f", and so do {len(clashes) - 1:,} more examples" if len(clashes) > 1 else ""
    remedy = "run `sync` on all the data"
    if not model.keeps_all():
        remedy = "`forget` them and learn them again, since `sync` needs kept examples"
    warnings.warn(
        f"example {name} was learned as {old!r}, and now counts as {new!r} as well{others}. "
        f"To keep only the new labels, {remedy}.",
        stacklevel=4,
    )
