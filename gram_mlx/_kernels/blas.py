"""The back end for hosts without a GPU: float32 products through NumPy's BLAS."""

from itertools import pairwise

import numpy as np

from gram_mlx._arrays import slices
from gram_mlx._cores import for_each, workers
from gram_mlx._features import FeatureMap
from gram_mlx._kernels.base import Panel
from gram_mlx._limits import PANEL_ROWS
from gram_mlx._rows import Rows


class BlasKernel:
    def block(self, feature_map: FeatureMap, rows: Rows) -> "BlasBlock":
        return BlasBlock(feature_map.features(rows))

    def release(self) -> None:
        """NumPy frees its scratch arrays as they go out of use."""


class BlasBlock:
    def __init__(self, features: np.ndarray) -> None:
        self._features = features
        # One buffer serves every panel's product. One for each would fragment the heap.
        self._scratch = np.empty((min(PANEL_ROWS, len(features)), len(features)), np.float32)

    def sums(self, members: np.ndarray) -> np.ndarray:
        sums = np.empty((members.shape[1], len(self._features)), np.int64)

        def add_up(part: slice) -> None:
            sums[:, part] = members.T @ self._features[part].T

        for_each(add_up, slices(len(self._features), PANEL_ROWS))
        return sums

    def added_to(self, panel: Panel, start: int, stop: int, sign: int) -> Panel:
        own, product = self._features[start:stop], self._scratch[: stop - start]
        new = np.empty((len(own), stop), np.int64)
        old = np.broadcast_to(0, new.shape) if panel is None else np.asarray(panel)
        combine = np.add if sign > 0 else np.subtract

        def update(part: slice) -> None:
            left = slice(part.start, min(part.stop, start))
            np.matmul(own, self._features[left].T, out=product[:, left])
            if part.stop == stop:
                # NumPy sees a matrix times its own transpose, and calls ssyrk for half the work.
                np.matmul(own, own.T, out=product[:, start:stop])
            combine(old[:, part], product[:, part], new[:, part], dtype=np.int64, casting="unsafe")

        for_each(update, _shares(start, stop))
        return new


def _shares(start: int, stop: int) -> list[slice]:
    """A panel's columns, in a part of equal cost for each core. The last has the whole corner."""
    cost, parts = (start + stop) // 2, workers()
    edges = sorted({min(start, cost * part // parts) for part in range(parts)})
    return [slice(*pair) for pair in pairwise([*edges, stop])]
