"""The back end for hosts without a GPU: float32 products through NumPy's BLAS."""

import numpy as np

from .._features import FeatureMap
from .._limits import PANEL_ROWS
from .._rows import Rows
from .base import Panel


class BlasKernel:
    def block(self, feature_map: FeatureMap, rows: Rows) -> "BlasBlock":
        return BlasBlock(feature_map.features(rows))

    def release(self) -> None:
        """NumPy frees its scratch arrays as they go out of use."""


class BlasBlock:
    def __init__(self, features: np.ndarray) -> None:
        self._features = features
        # One buffer serves every panel's product. One for each would fragment the heap.
        self._scratch = np.empty(min(PANEL_ROWS, len(features)) * len(features), np.float32)

    def sums(self, members: np.ndarray) -> np.ndarray:
        return (members.T @ self._features.T).astype(np.int64)

    def added_to(self, panel: Panel, start: int, stop: int, sign: int) -> Panel:
        own = self._features[start:stop]
        product = self._scratch[: len(own) * stop].reshape(len(own), stop)
        np.matmul(own, self._features[:start].T, out=product[:, :start])
        # NumPy sees a matrix times its own transpose, and calls ssyrk for half the work.
        np.matmul(own, own.T, out=product[:, start:])
        combine = np.add if sign > 0 else np.subtract
        old = 0 if panel is None else np.asarray(panel)
        return combine(old, product, dtype=np.int64, casting="unsafe")
