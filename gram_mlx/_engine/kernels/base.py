"""What a back end must do. Every back end gives the same integers."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from gram_mlx._engine.features.feature_map import FeatureMap
from gram_mlx._engine.features.rows import Rows
from gram_mlx._system import device
from gram_mlx._system.limits import PANEL_ROWS

#: Rows start:stop and columns 0:stop of the Gram matrix, in int32 or int64: a NumPy or an
#: evaluated MLX array, or None for zeros. It is never written to, so it can be shared.
Panel = Any
#: A panel's first row, and the row after its last.
Cut = tuple[int, int]

#: 56 bits of each column's largest entry, where float64 has 53.
DIGITS = 8
#: Digits are within plus or minus 64, and 63 * 64 * 4096 is still below 2**24.
_BITS = 7


class Addend(Protocol):
    def added_to(
        self, panels: dict[Cut, Panel], sign: int, dtype: np.dtype
    ) -> Iterator[tuple[Cut, Panel]]:
        """Each of `panels` plus `sign` times its part of the addend, as a new panel of `dtype`.

        They may come in any order. Pop each from `panels`, and yield a few at a time: the caller
        then drops the old ones, and so there is never a second triangle.
        """


class Block(Addend, Protocol):
    """The features Z of at most `Kernel.block_rows` rows. As an addend, it is Z'Z."""

    def sums(self, targets: np.ndarray) -> np.ndarray:
        """T'Z as (k, R) int64 on the host, for (n, k) int8 targets T within the features' range."""


class Kernel(Protocol):
    #: The `backend` setting that asks for it.
    name: str
    #: The most rows that a block may have.
    block_rows: int

    def block(self, feature_map: FeatureMap, rows: Rows) -> Block: ...

    def features(self, feature_map: FeatureMap, rows: Rows) -> np.ndarray:
        """Z as (n, R) int8 on the host."""

    def row_products(self, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        """`left @ right.T` as int32, for two results of `features`."""

    def row_panels(self, features: np.ndarray, cuts: Sequence[Cut]) -> list[np.ndarray]:
        """The panels of `features @ features.T` at `cuts`, as int32 on the host."""
        products = (
            self.row_products(features[start:stop], features[:stop]) for start, stop in cuts
        )
        return [np.ascontiguousarray(product) for product in products]

    def release(self) -> None:
        """Give scratch memory back to the system."""


class Scorer(Protocol):
    """A device that predicts in the host's place."""

    def times(
        self, feature_map: FeatureMap, chunks: Iterable[Rows], matrix: np.ndarray
    ) -> Iterator[np.ndarray]:
        """Z @ `matrix` as float64 for each chunk, to the precision of `matrix`.

        In float32, no term passes through more than `rounded_sums(R)` additions.
        """

    def release(self) -> None:
        """Give scratch memory back to the system."""


def rounded_sums(size: int) -> int:
    """A scorer sums a tile of PANEL_ROWS features at a time, and then the tiles."""
    return min(size, PANEL_ROWS) + size // PANEL_ROWS


def on_host(panel: Panel, cut: Cut) -> np.ndarray:
    """A panel as a NumPy array, for reading only.

    One on the GPU was evaluated without fault before it was kept. To read it gives the GPU no more
    work, and so succeeds after a failure too.
    """
    if panel is None:
        return np.zeros((cut[1] - cut[0], cut[1]), np.int32)
    if not isinstance(panel, np.ndarray):
        panel = device.to_numpy(panel, copy=False)
        # MLX's buffers say "long long", which NumPy keeps apart from its own int64.
        panel = panel.view(f"i{panel.itemsize}")
    return np.ascontiguousarray(panel)


def bottom_up(cuts: Sequence[Cut] | dict[Cut, Panel]) -> list[Cut]:
    """Largest first, so that each new panel fits in the memory that the last old one left."""
    return sorted(cuts, reverse=True)


def in_groups(cuts: Sequence[Cut] | dict[Cut, Panel], entries: int) -> list[list[Cut]]:
    """`cuts` from the bottom up, in runs of at most `entries` entries, or of a single panel."""
    groups: list[list[Cut]] = []
    room = 0
    for start, stop in bottom_up(cuts):
        size = (stop - start) * stop
        if size > room:
            groups.append([])
            room = entries
        groups[-1].append((start, stop))
        room -= size
    return groups


@dataclass(frozen=True, eq=False)
class Digits:
    """A float64 matrix as 7-bit digits, so that a scorer without float64 can multiply by it."""

    #: (DIGITS, R, C) int8, the most significant first.
    places: np.ndarray
    #: For each column, the power of two that a unit of the first place is worth.
    exponents: np.ndarray

    @classmethod
    def of(cls, matrix: np.ndarray) -> "Digits":
        exponents = np.frexp(np.abs(matrix).max(axis=0))[1] - (_BITS - 1)
        rest = np.ldexp(matrix, -exponents)
        places = np.empty((DIGITS, *matrix.shape), np.int8)
        for place in places:
            place[...] = np.rint(rest)
            rest -= place
            rest *= 2**_BITS
        return cls(places, exponents)

    def combined(self, products: np.ndarray) -> np.ndarray:
        """Z @ matrix, from Z @ each place."""
        total = np.zeros(products[0].shape)
        for product in products[::-1]:
            total /= 2**_BITS
            total += product
        return np.ldexp(total, self.exponents)
