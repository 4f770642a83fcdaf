"""Quantised rows: the only form in which examples reach the statistics."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from hashlib import blake2b
from typing import Any

import numpy as np

from gram_mlx._engine.features.arrays import adjacent, slices
from gram_mlx._engine.features.compiled import Step, extension, noise
from gram_mlx._system.cores import for_each

Index = slice | np.ndarray
#: Rows that a core hashes at a time.
_HASHED_ROWS = 4096


class Rows:
    def __init__(
        self, directions: np.ndarray, steps: np.ndarray, hashes: np.ndarray | None = None
    ) -> None:
        #: (n, d) int16: each row's direction, scaled to length L.
        self.directions = directions
        #: (n,) uint32: the angle, in 2**-32 turns, that one unit of projection is worth.
        self.steps = steps
        self._hashes = hashes

    def __len__(self) -> int:
        return len(self.steps)

    def __getitem__(self, index: Index) -> "Rows":
        hashes = None if self._hashes is None else self._hashes[index]
        return Rows(self.directions[index], self.steps[index], hashes)

    def hashes(self) -> np.ndarray:
        if self._hashes is None:
            self._hashes = row_hashes(self.directions, self.steps)
        return self._hashes

    @staticmethod
    def join(parts: Sequence["Rows"]) -> "Rows":
        hashes = [part._hashes for part in parts if part._hashes is not None]
        return Rows(
            np.concatenate([part.directions for part in parts]),
            np.concatenate([part.steps for part in parts]),
            np.concatenate(hashes) if len(hashes) == len(parts) else None,
        )


#: The object arrays of a batch that may be left out.
_OPTIONAL = ("ids", "keys", "picks", "inputs", "lengths", "sources")


@dataclass(eq=False)
class Batch:
    """Examples as a model holds them: quantised rows, with (n,) object arrays beside them."""

    rows: Rows
    #: A class, a sorted tuple of tags, or a tuple of floats. In the other arrays, None is absent.
    labels: np.ndarray
    #: Once it is kept, each example has an id that no other has.
    ids: Any = None
    #: The hashes of their content.
    keys: Any = None
    #: How `suggest` picked each: "random" or "hard".
    picks: Any = None
    #: With `keep_inputs`, each one's text, the path of its file, or the dict of its cells.
    inputs: Any = None
    #: Under a scaler, the length of each scaled vector. Another gamma needs it.
    lengths: Any = None
    #: Where each was read: a path, or `file:row`. It is for people, and names no example.
    sources: Any = None

    def __post_init__(self) -> None:
        for name in _OPTIONAL:
            if getattr(self, name) is None:
                setattr(self, name, np.empty(len(self), object))

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, index: Index) -> "Batch":
        optional = (getattr(self, name)[index] for name in _OPTIONAL)
        return Batch(self.rows[index], self.labels[index], *optional)

    def without(self, positions: np.ndarray) -> "Batch":
        return self[np.delete(np.arange(len(self)), positions)] if len(positions) else self

    def without_vectors(self) -> "Batch":
        """A small copy, whose rows have only their hashes."""
        directions = np.empty((len(self), 0), np.int16)
        return replace(self, rows=Rows(directions, self.rows.steps, self.rows.hashes()))

    def with_labels(self, labels: Iterable[Any]) -> "Batch":
        return replace(self, labels=objects(labels))

    @staticmethod
    def empty(width: int) -> "Batch":
        rows = Rows(np.empty((0, width), np.int16), np.empty(0, np.uint32), np.empty(0, np.uint64))
        return Batch(rows, objects([]))

    @staticmethod
    def join(batches: Sequence["Batch"]) -> "Batch":
        if len(batches) == 1:
            return batches[0]
        arrays = (
            np.concatenate([getattr(batch, name) for batch in batches])
            for name in ("labels", *_OPTIONAL)
        )
        return Batch(Rows.join([batch.rows for batch in batches]), *arrays)


def objects(values: Iterable[Any]) -> np.ndarray:
    """A 1-D object array, even of tuples."""
    return np.fromiter(values, object)


def _hash_in_numpy(directions: np.ndarray, steps: np.ndarray) -> np.ndarray:
    digests = b"".join(
        blake2b(direction.tobytes() + step.to_bytes(4, "little"), digest_size=8).digest()
        for direction, step in zip(directions, steps.tolist(), strict=True)
    )
    return np.frombuffer(digests, "<u8")


def _hash_in_c(instructions: str, directions: np.ndarray, steps: np.ndarray) -> np.ndarray:
    digests = np.empty(len(steps), np.uint64)
    arrays = adjacent(directions), adjacent(steps), digests
    for_each(
        lambda part: extension.hash_rows(instructions, *(array[part] for array in arrays)),
        slices(len(steps), _HASHED_ROWS),
    )
    return digests


def _try_hashing(hashes: Callable[..., np.ndarray]) -> list[np.ndarray]:
    # At these widths the step ends a block, straddles two, and starts one.
    return [
        hashes(noise((11, width), np.int16), noise((11,), np.uint32)) for width in (62, 63, 128)
    ]


#: A uint64 a row: the 8-byte BLAKE2b of its int16 direction and then its uint32 step.
#: Model files hold these, so it can never change.
row_hashes = Step(_hash_in_numpy, _hash_in_c, _try_hashing)
