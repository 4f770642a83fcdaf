"""Rows that a model holds as they are: its kept examples, and those that wait for the triangle.

A buffer is a log-structured index. It is a few immutable runs of rows, each sorted on demand by
row hash, id or content hash. Removing a row only marks it, until many in its run are marked. So
finding, adding or removing one row costs about the same whatever the buffer's size.
"""

from collections.abc import Callable, Collection, Hashable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np

from gram_mlx._engine.features.arrays import slices
from gram_mlx._engine.features.rows import Batch, Rows

#: For each row of a batch, what must be equal for it to pair with another.
Likeness = Callable[[Batch], Iterable[Hashable]]
Column = Literal["hashes", "ids", "keys"]

_NO_POSITIONS = np.empty(0, np.intp)
#: A run is rewritten without its removed rows once they pass this share of it.
_MOST_REMOVED = 1 / 16
_ROWS_AT_A_TIME = 4096


def same_example(batch: Batch) -> Iterable[Hashable]:
    return zip(same_label(batch), batch.ids, batch.keys, strict=True)


def same_label(batch: Batch) -> Iterable[Hashable]:
    return zip(same_row(batch), batch.labels, strict=True)


def same_row(batch: Batch) -> Iterable[Hashable]:
    hashes: list[int] = batch.rows.hashes().tolist()
    return hashes


def paired(pool: Batch, wanted: Batch, likeness: Likeness) -> tuple[np.ndarray, np.ndarray]:
    """The positions in `pool` and in `wanted` of as many pairs of like rows as there are."""
    pairs = []
    if len(pool) and len(wanted):
        free: dict[Hashable, list[int]] = {}
        for position, mark in enumerate(likeness(pool)):
            free.setdefault(mark, []).append(position)
        for position, mark in enumerate(likeness(wanted)):
            if free.get(mark):
                pairs.append((free[mark].pop(), position))
    in_pool, in_wanted = np.array(pairs, np.intp).reshape(-1, 2).T
    return in_pool, in_wanted


class _Run:
    """A batch with its indexes, which all versions of a buffer share."""

    def __init__(self, batch: Batch) -> None:
        self.batch = batch
        self._indexes: dict[Column, tuple[np.ndarray, np.ndarray]] = {}

    @cached_property
    def has_all_keys(self) -> bool:
        return None not in self.batch.keys.tolist()

    def index(self, column: Column) -> tuple[np.ndarray, np.ndarray]:
        """The rows' codes in `column`, ascending, and the position of each."""
        if column not in self._indexes:
            batch = self.batch
            own = batch.rows.hashes() if column == "hashes" else _codes(getattr(batch, column))
            order = np.argsort(own)
            self._indexes[column] = own[order], order
        return self._indexes[column]

    def find(self, column: Column, codes: np.ndarray) -> np.ndarray:
        """The positions of the rows whose code in `column` is one of the distinct `codes`."""
        ordered, order = self.index(column)
        starts = ordered.searchsorted(codes)
        lengths = ordered.searchsorted(codes, "right") - starts
        # The ranges from each start, one after another.
        steps = np.arange(lengths.sum()) - np.repeat(lengths.cumsum() - lengths, lengths)
        return np.sort(order[np.repeat(starts, lengths) + steps])


@dataclass(frozen=True, eq=False)
class _Segment:
    run: _Run
    #: The sorted positions of the run's rows that are gone.
    removed: np.ndarray

    @classmethod
    def of(cls, batch: Batch) -> "_Segment":
        return cls(_Run(batch), _NO_POSITIONS)

    def __len__(self) -> int:
        return len(self.run.batch) - len(self.removed)

    def batch(self) -> Batch:
        return self.run.batch.without(self.removed)

    def find(self, column: Column, codes: np.ndarray) -> np.ndarray:
        found = self.run.find(column, codes)
        return found[self.removed.searchsorted(found) == self.removed.searchsorted(found, "right")]

    def without(self, positions: np.ndarray) -> "_Segment":
        if not len(positions):
            return self
        rest = _Segment(self.run, np.sort(np.append(self.removed, positions), kind="stable"))
        return _Segment.of(rest.batch()) if len(rest.removed) > len(rest) * _MOST_REMOVED else rest


@dataclass(frozen=True, eq=False)
class RowBuffer:
    """Rows in the order in which they came. Each change returns a new buffer.

    A row's position, as `find` gives it, holds for this buffer only.
    """

    _segments: tuple[_Segment, ...] = ()

    def __len__(self) -> int:
        return sum(map(len, self._segments))

    @property
    def batches(self) -> list[Batch]:
        return [segment.batch() for segment in self._segments]

    def joined(self) -> Batch:
        return Batch.join(self.batches)

    def ids(self) -> list[str]:
        """In order. Unlike `joined`, this copies no vector."""
        parts = (np.delete(each.run.batch.ids, each.removed) for each in self._segments)
        return [name for part in parts for name in part]

    def has_all_keys(self) -> bool:
        """True only if every row has a content hash."""
        return all(segment.run.has_all_keys for segment in self._segments)

    def prepare(self) -> None:
        """Sort now, so that a large batch pays for its own index, and the next lookup does not."""
        for segment in self._segments:
            segment.run.index("hashes")
            segment.run.index("ids")
            segment.run.index("keys")
        self.has_all_keys()

    def find(self, column: Column, values: Collection[Any]) -> np.ndarray:
        """The ascending positions of the rows that have one of `values`. None matches no row."""
        if column == "hashes":
            codes = np.unique(np.asarray(values, np.uint64))
        else:
            codes = np.unique(_codes([value for value in values if value is not None]))
        if not (len(codes) and self._segments):
            return _NO_POSITIONS
        starts = self._starts[:-1]
        parts = zip(starts, self._segments, strict=True)
        return np.concatenate([start + segment.find(column, codes) for start, segment in parts])

    def where(self, test: Callable[[Batch], Iterable[bool]]) -> np.ndarray:
        """The positions of the rows that pass `test`. This looks at every row."""
        found = [_NO_POSITIONS]
        for start, segment in zip(self._starts, self._segments, strict=False):
            passed = np.fromiter(test(segment.run.batch), bool)
            passed[segment.removed] = False
            found.append(start + np.flatnonzero(passed))
        return np.concatenate(found)

    def take(self, positions: np.ndarray) -> Batch:
        """The rows at ascending `positions`, in a buffer that is not empty."""
        parts = zip(self._segments, self._split(positions), strict=True)
        taken = [segment.run.batch[own] for segment, own in parts if len(own)]
        return Batch.join(taken or [self._segments[0].run.batch[:0]])

    def with_vectors(self, batch: Batch) -> Batch:
        """Undo `without_vectors`, for a batch whose rows are all in this buffer."""
        hashes, width = batch.rows.hashes(), self._segments[0].run.batch.rows.directions.shape[1]
        directions = np.empty((len(batch), width), np.int16)
        for part in slices(len(batch), _ROWS_AT_A_TIME):
            found = self.take(self.find("hashes", hashes[part])).rows
            order = np.argsort(found.hashes())
            directions[part] = found.directions[
                order[found.hashes()[order].searchsorted(hashes[part])]
            ]
        return replace(batch, rows=Rows(directions, batch.rows.steps, hashes))

    def plus(self, *more: Batch) -> "RowBuffer":
        segments = [*self._segments, *map(_Segment.of, filter(len, more))]
        # Joining runs of like size keeps them few, and copies each row only log(n) times.
        while len(segments) > 1 and len(segments[-2]) < 2 * len(segments[-1]):
            segments[-2:] = [_Segment.of(Batch.join([each.batch() for each in segments[-2:]]))]
        return RowBuffer(tuple(segments))

    def minus(self, batch: Batch) -> tuple["RowBuffer", Batch]:
        """The buffer without the rows of `batch`, and those of them that it does not have."""
        if not (self._segments and len(batch)):
            return self, batch
        positions, gone = self.find("hashes", batch.rows.hashes()), []
        pool = self.take(positions)
        # Of two copies of a row, the one that goes is the one with the right id.
        for likeness in (same_example, same_label):
            in_pool, in_batch = paired(pool, batch, likeness)
            gone.append(positions[in_pool])
            pool, batch = pool.without(in_pool), batch.without(in_batch)
            positions = np.delete(positions, in_pool)
        parts = zip(self._segments, self._split(np.sort(np.concatenate(gone))), strict=True)
        return RowBuffer(tuple(filter(len, (each.without(own) for each, own in parts)))), batch

    def relabelled(self, new_label: Callable[[Any], Any]) -> "RowBuffer":
        batches = (part.with_labels(map(new_label, part.labels)) for part in self.batches)
        return RowBuffer().plus(*batches)

    @cached_property
    def _starts(self) -> np.ndarray:
        return np.cumsum([0, *(len(segment.run.batch) for segment in self._segments)])

    def _split(self, positions: np.ndarray) -> list[np.ndarray]:
        """Ascending `positions` as positions within each segment."""
        parts = np.split(positions, positions.searchsorted(self._starts[1:-1]))
        return [part - start for part, start in zip(parts, self._starts, strict=False)]


def _codes(values: Collection[Hashable]) -> np.ndarray:
    """Python's keyed 64-bit hashes. They tell ids apart as surely as row hashes tell rows apart."""
    return np.fromiter(map(hash, values), np.int64, len(values))
