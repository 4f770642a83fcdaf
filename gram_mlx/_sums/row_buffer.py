"""Rows that a model holds as they are: those that wait for the triangle, and kept examples."""

from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from gram_mlx._features.rows import Batch

#: For each row of a batch, what must be equal for it to pair with another.
Likeness = Callable[[Batch], Iterable[Hashable]]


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
        candidates = np.flatnonzero(np.isin(pool.rows.hashes(), wanted.rows.hashes()))
        free: dict[Hashable, list[int]] = {}
        for position, mark in zip(candidates.tolist(), likeness(pool[candidates]), strict=True):
            free.setdefault(mark, []).append(position)
        for position, mark in enumerate(likeness(wanted)):
            if free.get(mark):
                pairs.append((free[mark].pop(), position))
    in_pool, in_wanted = np.array(pairs, np.intp).reshape(-1, 2).T
    return in_pool, in_wanted


@dataclass(frozen=True, eq=False)
class RowBuffer:
    """Batches in the order in which they came. Each change returns a new pile."""

    batches: tuple[Batch, ...] = ()

    def __len__(self) -> int:
        return sum(map(len, self.batches))

    def joined(self) -> Batch:
        return Batch.join(self.batches)

    def plus(self, *more: Batch) -> "RowBuffer":
        batches = [*self.batches, *filter(len, more)]
        # Joining batches of like size keeps them few, and copies each row only log(n) times.
        while len(batches) > 1 and len(batches[-2]) < 2 * len(batches[-1]):
            batches[-2:] = [Batch.join(batches[-2:])]
        return RowBuffer(tuple(batches))

    def minus(self, batch: Batch) -> tuple["RowBuffer", Batch]:
        """The pile without the rows of `batch`, and those of them that it does not have."""
        if not (self.batches and len(batch)):
            return self, batch
        pool = self.joined()
        # Of two copies of a row, the one that goes is the one with the right id.
        for likeness in (same_example, same_label):
            in_pool, in_batch = paired(pool, batch, likeness)
            pool, batch = pool.without(in_pool), batch.without(in_batch)
        return RowBuffer().plus(pool), batch

    def relabelled(self, new_label: Callable[[Any], Any]) -> "RowBuffer":
        return RowBuffer(
            tuple(part.with_labels(map(new_label, part.labels)) for part in self.batches)
        )
