"""Tell which examples of a stream a model has learned, to audit them or to pass them over."""

from functools import partial

import numpy as np

from gram_mlx._embedding.stream import Inputs
from gram_mlx._features.labels import Label
from gram_mlx._features.rounding_search import as_learned
from gram_mlx._features.rows import Batch, objects
from gram_mlx._learner.holdings import Holdings
from gram_mlx._readers.examples import Chunk


def own_label(inputs: Inputs, name: Label) -> Label:
    """A class or a tag as the model's own value. One that its type cannot hold is text."""
    return str(name) if (label := inputs.space.convert(name)) is None else label


def own_labels(inputs: Inputs, chunk: Chunk) -> np.ndarray:
    own = partial(own_label, inputs)
    if inputs.task == "numbers":
        return objects(chunk.labels)
    if inputs.task == "tags":
        return objects(tuple(sorted(set(map(own, tags)), key=_order)) for tags in chunk.labels)
    return objects(map(own, chunk.labels))


def labelled(held: Holdings, inputs: Inputs, chunk: Chunk) -> tuple[Batch, np.ndarray]:
    """The chunk as a batch, and for each row whether the model holds it under its label."""
    model, labels = held.model, own_labels(inputs, chunk)
    keys = objects(chunk.keys or [None] * len(labels))
    batch = Batch(held.rows(chunk), labels, objects(chunk.ids), keys)
    columns = model.counts()

    def holds(rows: Batch) -> np.ndarray:
        if inputs.task == "numbers":
            return model.copies(rows) > 0
        sets = rows.labels if inputs.task == "tags" else zip(rows.labels, strict=True)
        found = np.array([all(label in columns for label in own) for own in sets])
        if found.any():
            found[found] = model.copies(rows[found]) > 0
        return found

    if chunk.keys and not held.all_have_keys:
        batch = as_learned(batch, chunk.X, model.feature_map, holds)
    return batch, holds(batch)


def is_learned(held: Holdings, chunk: Chunk) -> np.ndarray:
    """For each row, whether the model holds it under any label."""
    rows = held.rows(chunk)
    kept = held.places(rows, chunk.keys or [None] * len(rows))
    return np.array([bool(a or b) for a, b in zip(kept, held.unkept_labels(rows), strict=True)])


def _order(label: Label) -> tuple[bool, Label]:
    return isinstance(label, str), label
