"""The ridge solution from the rows themselves, which is the smaller problem while n <= R.

With K = ZZ' + alpha I, an exact integer product but for alpha, and p = 1 if the bias is penalised:

    bias = Y' K^-1 1 / (1' K^-1 1 + p)        W = Z' K^-1 (Y - 1 bias')

More rows only add rows to the factor of K.
"""

from collections.abc import Sequence

import numpy as np

from gram_mlx._features.arrays import slices
from gram_mlx._features.feature_map import FeatureMap
from gram_mlx._features.labels import Label
from gram_mlx._features.rows import Batch, Rows
from gram_mlx._kernels.base import Kernel
from gram_mlx._solve.cholesky import PANEL_ROWS, Cholesky, SmallMatrix, is_well_conditioned
from gram_mlx._sums.row_buffer import RowBuffer
from gram_mlx._sums.task import Task
from gram_mlx._system.cores import for_each

#: Features are converted to float64 this many columns at a time.
_TILE = 256


class Dual:
    def __init__(
        self, feature_map: FeatureMap, task: Task, examples: RowBuffer, alpha: float
    ) -> None:
        self.alpha = alpha
        self._feature_map, self._task, self._examples = feature_map, task, examples
        self._penalty = 1 if task.penalises_bias else 0
        self._features = np.zeros((0, feature_map.size), np.int8)
        self._factor: Cholesky | SmallMatrix = SmallMatrix()

    def has_room(self, rows: int) -> bool:
        rows += len(self._examples)
        return rows <= self._feature_map.size and is_well_conditioned(rows, self.alpha)

    def note(self, batch: Batch) -> None:
        self._examples = self._examples.plus(batch)

    def weights(self, columns: Sequence[Label], kernel: Kernel) -> np.ndarray:
        self._catch_up(kernel)
        targets = self._task.dense(self._examples.joined().labels, columns).T
        # A free bias takes up any constant, and targets far from zero would cost digits.
        offsets = np.zeros(len(targets)) if self._penalty else np.median(targets, axis=1)
        solved = self._factor.solve(
            np.vstack([targets - offsets[:, None], np.ones(len(targets.T))])
        )
        bias = solved[:-1].sum(axis=1) / (solved[-1].sum() + self._penalty)
        mixture = (solved[:-1] - np.outer(bias, solved[-1])) * self._feature_map.unit
        weights = np.empty((len(columns), self._feature_map.size + 1))
        weights[:, -1] = bias + offsets

        def combine(tile: slice) -> None:
            with np.errstate(all="ignore"):  # The caller refuses weights that overflow.
                weights[:, :-1][:, tile] = mixture @ self._features[:, tile].astype(float)

        for_each(combine, slices(self._feature_map.size, _TILE))
        return weights

    def leverage(self, rows: Rows, kernel: Kernel) -> np.ndarray:
        """With k = Zz: (z'z - k' K^-1 k + (1 - k' K^-1 1)^2 / (1' K^-1 1 + p)) / alpha."""
        self._catch_up(kernel)
        features, scale = kernel.features(self._feature_map, rows), self._feature_map.unit**2
        across = kernel.row_products(features, self._features) * scale
        own = np.einsum("ij,ij->i", features, features, dtype=np.int32) * scale
        (ones,) = self._factor.solve(np.ones((1, len(self._features))))
        of_bias = (1 - across @ ones) ** 2 / (ones.sum() + self._penalty)
        return (own - self._factor.leverage(across) + of_bias) / self.alpha

    def _catch_up(self, kernel: Kernel) -> None:
        known = len(self._features)
        if known == len(self._examples):
            return
        features = kernel.features(self._feature_map, self._examples.joined().rows[known:])
        self._features = np.concatenate([self._features, features]) if known else features
        if isinstance(self._factor, SmallMatrix) and len(self._features) > SmallMatrix.MOST_ROWS:
            self._factor = self._factor.grown()
        # All the products come first: BLAS's threads spin after a call, and would slow ours.
        starts = range(known, len(self._features), PANEL_ROWS)
        for panel in [self._panel(start, kernel) for start in starts]:
            self._factor.append(panel)

    def _panel(self, start: int, kernel: Kernel) -> np.ndarray:
        """The rows of K from `start` on, in Fortran order, and right up to the diagonal."""
        stop = min(start + PANEL_ROWS, len(self._features))
        panel = np.zeros((stop - start, stop), order="F")
        # The square on the diagonal is made in two halves, which spares the quarter above it.
        middle = min(start + PANEL_ROWS // 2, stop)
        for top, first, last in [(start, 0, middle), (middle, middle, stop)]:
            products = kernel.row_products(self._features[first:last], self._features[top:stop])
            out = panel[top - start :, first:last]
            np.multiply(products.T, self._feature_map.unit**2, out=out)
        panel[np.arange(len(panel)), np.arange(start, stop)] += self.alpha
        return panel
