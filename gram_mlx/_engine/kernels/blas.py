"""The back end that every host has: float32 products through NumPy's BLAS."""

import ctypes
from collections.abc import Iterator
from itertools import combinations_with_replacement, pairwise

import numpy as np

from gram_mlx._engine.features.arrays import slices
from gram_mlx._engine.features.feature_map import FeatureMap
from gram_mlx._engine.features.rows import Rows
from gram_mlx._engine.kernels.base import Cut, Kernel, Panel, bottom_up, on_host
from gram_mlx._system.cores import for_each, product_shares, shares, workers
from gram_mlx._system.limits import BAND_PANELS, BLOCK_ROWS, PANEL_ROWS

_MALLOC_TRIM = getattr(ctypes.CDLL(None), "malloc_trim", None)


class BlasKernel(Kernel):
    name = "blas"
    block_rows = BLOCK_ROWS

    def block(self, feature_map: FeatureMap, rows: Rows) -> "BlasBlock":
        return BlasBlock(feature_map.features(rows))

    def features(self, feature_map: FeatureMap, rows: Rows) -> np.ndarray:
        features = np.empty((len(rows), feature_map.size), np.int8)
        for part in slices(len(rows), PANEL_ROWS):
            features[part] = feature_map.features(rows[part]).T
        return features

    def row_products(self, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        products = np.zeros((len(left), len(right)), np.int32)
        for part in slices(left.shape[1], BLOCK_ROWS):
            product = left[:, part].astype(np.float32) @ right[:, part].astype(np.float32).T
            products += product.astype(np.int32)
        return products

    def release(self) -> None:
        trim_heap()


class BlasBlock:
    def __init__(self, features: np.ndarray) -> None:
        self._features = features
        # One buffer serves every band's product. One for each would fragment the heap.
        size = len(features)
        self._scratch = np.empty((min(BAND_PANELS * PANEL_ROWS, size), size), np.float32)

    def sums(self, targets: np.ndarray) -> np.ndarray:
        members = targets.astype(np.float32)
        sums = np.empty((members.shape[1], len(self._features)), np.int64)

        def add_up(part: slice) -> None:
            sums[:, part] = members.T @ self._features[part].T

        for_each(add_up, slices(len(self._features), PANEL_ROWS))
        return sums

    def added_to(
        self, panels: dict[Cut, Panel], sign: int, dtype: np.dtype
    ) -> Iterator[tuple[Cut, Panel]]:
        band: dict[int, np.ndarray] = {}
        for start, stop in bottom_up(panels):
            if start not in band:
                trim_heap()
                band = self._products([cut[0] for cut in bottom_up(panels)], stop)
            product = band[start][: stop - start, :stop]
            cut = start, stop
            yield cut, _combined(on_host(panels.pop(cut), cut), product, sign, dtype)

    def _products(self, starts: list[int], bottom: int) -> dict[int, np.ndarray]:
        """The products of the lowest few panels, by first row. BLAS likes them tall."""
        features = self._features
        starts = sorted(start for start in starts if bottom - start <= len(self._scratch))
        top, panels = starts[0], [slice(*pair) for pair in pairwise([*starts, bottom])]
        tiles = [(slice(top, bottom), columns) for columns in product_shares(top)]
        tiles += [(rows, columns) for columns, rows in combinations_with_replacement(panels, 2)]

        def place(rows: slice, columns: slice) -> np.ndarray:
            return self._scratch[rows.start - top : rows.stop - top, columns]

        def multiply(tile: tuple[slice, slice]) -> None:
            # On the diagonal NumPy sees a matrix times its own transpose, and calls ssyrk.
            np.matmul(features[tile[0]], features[tile[1]].T, out=place(*tile))

        for_each(multiply, tiles)
        return {rows.start: place(rows, slice(rows.stop)) for rows in panels}


def _combined(old: np.ndarray, product: np.ndarray, sign: int, dtype: np.dtype) -> np.ndarray:
    new = np.empty(product.shape, dtype)
    combine = np.add if sign > 0 else np.subtract

    def update(rows: slice) -> None:
        combine(old[rows], product[rows], new[rows], dtype=dtype, casting="unsafe")

    for_each(update, shares(len(new), workers()))
    return new


def trim_heap() -> None:
    """glibc keeps the memory of replaced panels, up to a fifth of the peak, unless it is asked."""
    if _MALLOC_TRIM:
        _MALLOC_TRIM(ctypes.c_size_t(0))
