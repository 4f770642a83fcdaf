"""Which of some examples a model holds, and under which labels."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from gram_mlx._features.rounding_search import as_learned
from gram_mlx._features.rows import Batch, Rows, objects
from gram_mlx._model import Model
from gram_mlx._readers.examples import Chunk


class Holdings:
    """An index of a model's examples. It is void once the model changes.

    An example is known by its content hash. Where either side has none, as with vectors and with
    rows that the model does not keep, it is known by its quantised vector.
    """

    def __init__(self, model: Model) -> None:
        self.model = model
        self.kept = model.kept()
        self.by_key = positions(self.kept.keys.tolist())
        self.all_have_keys = sum(map(len, self.by_key.values())) == model.rows()

    def rows(self, chunk: Chunk) -> Rows:
        """The chunk's rows, and for an example that the model holds, the very row that it learned.

        That of a known content hash was never encoded. Any other may have been encoded with other
        rounding, on another device.
        """
        model = self.model
        rows = model.feature_map.quantise(chunk.X)
        keys = chunk.keys or ()
        if known := [at for at, key in enumerate(keys) if key in self.by_key]:
            kept = self.kept.rows[np.array([self.by_key[keys[at]][0] for at in known])]
            rows.directions[known], rows.steps[known] = kept.directions, kept.steps
        if not keys or self.all_have_keys or not model.settings.track_rows:
            return rows
        batch = Batch(rows, objects(chunk.labels))
        return as_learned(batch, chunk.X, model.feature_map, self._has_vectors).rows

    def places(self, rows: Rows, keys: Sequence[bytes | None]) -> list[list[int]]:
        """For each row, where its copies are in `kept`."""
        if self.all_have_keys and None not in keys:
            return [self.by_key.get(key, []) for key in keys]
        found = []
        for key, digest in zip(keys, rows.hashes().tolist(), strict=True):
            alike = self._by_vector.get(digest, [])
            if key is not None:
                alike = [at for at in alike if self.kept.keys[at] is None]
            found.append(self.by_key.get(key, []) + alike)
        return found

    def unkept_labels(self, rows: Rows, guesses: Sequence[Any] = ()) -> list[list[Any]]:
        """For each row, the label of each copy that is in the sums but is not kept.

        A regressor's hashes hide its labels, so it can only confirm `guesses`, one for each row.
        """
        found: list[list[Any]] = [[] for _ in range(len(rows))]
        if self.model.keeps_all():
            return found
        if self.model.task.name != "numbers":
            by = self.model.holders(rows)
            found = [list(Counter(by.get(h, {})).elements()) for h in rows.hashes().tolist()]
        elif len(guesses) and all(guess is not None for guess in guesses):
            copies = self.model.copies(Batch(rows, objects(guesses)))
            found = [[guess] * number for guess, number in zip(guesses, copies, strict=True)]
        for at, digest in enumerate(rows.hashes().tolist()):
            if places := self._by_vector.get(digest):
                kept = Counter(self.kept.labels[places])
                found[at] = list((Counter(found[at]) - kept).elements())
        return found

    def _has_vectors(self, batch: Batch) -> np.ndarray:
        unkept = self.unkept_labels(batch.rows, batch.labels.tolist())
        pairs = zip(unkept, batch.rows.hashes().tolist(), strict=True)
        return np.array([bool(labels) or digest in self._by_vector for labels, digest in pairs])

    @cached_property
    def _by_vector(self) -> dict[Any, list[int]]:
        return positions(self.kept.rows.hashes().tolist())


def positions(values: Iterable[Hashable]) -> dict[Any, list[int]]:
    """Where each value occurs, None aside."""
    found = defaultdict(list)
    for at, value in enumerate(values):
        if value is not None:
            found[value].append(at)
    return dict(found)
