"""The ridge solution from the sums: W' = Y'Z A^-1, with A = Z'Z + alpha I and a 1 ending each z.

A fresh solve costs R^3 / 3. After it, k more rows U with targets T cost only R^2 k, by the
Woodbury identity. With W0 the solution when A was factorised, and P = U A^-1:

    W' = W0' + (T - U W0)' (I + P U')^-1 P
"""

from collections.abc import Callable, Sequence

import numpy as np
import scipy

from gram_mlx._features.feature_map import FeatureMap
from gram_mlx._features.labels import Label
from gram_mlx._features.rows import Batch, Rows
from gram_mlx._kernels.base import Kernel
from gram_mlx._solve.cholesky import is_well_conditioned
from gram_mlx._solve.gram import CentredGram
from gram_mlx._solve.refined import Factor, Refined
from gram_mlx._sums.row_buffer import RowBuffer
from gram_mlx._sums.totals import Totals

#: As shares of R. Past these rows at once, or in all, a new factor is the cheaper way.
_ROWS_AT_ONCE, _ROWS_IN_ALL = 1 / 16, 1 / 8


class Primal:
    def __init__(
        self,
        feature_map: FeatureMap,
        totals: Totals,
        panels: list[np.ndarray],
        alpha: float,
        rough: Callable[[CentredGram], Factor] | None,
    ) -> None:
        self.alpha = alpha
        self._feature_map, self._task = feature_map, totals.ledger.task
        unit, size = feature_map.unit, feature_map.size
        self._rows = int(totals.total[-1])
        mass = self._rows + (alpha if self._task.penalises_bias else 0.0)
        self._gram = CentredGram(panels, unit, alpha, totals.total[:-1] * unit, mass)
        self._columns = list(totals.ledger.counts())
        cross, self._offsets = self._task.cross(totals.sums, totals.total, self._columns)
        cross[:, :-1] *= unit
        self.factor = Refined(self._gram, rough)
        # A model of tags may have no column yet, and the factor must still prove itself.
        self._weights = self.solve(cross if len(cross) else np.ones((1, size + 1)))[: len(cross)]
        self._recent = RowBuffer()
        self._solved = np.zeros((0, size + 1))  # P
        self._capacitance = np.zeros((0, 0))  # The lower triangle of I + P U'
        self._old_scores = np.zeros((0, len(self._columns)))  # U W0

    def has_room(self, rows: int) -> bool:
        size, recent = self._feature_map.size, len(self._recent) + rows
        return (
            recent <= size * _ROWS_IN_ALL
            and recent - len(self._solved) <= size * _ROWS_AT_ONCE
            and is_well_conditioned(self._rows + recent, self.alpha)
        )

    def note(self, batch: Batch) -> None:
        self._recent = self._recent.plus(batch)

    def weights(self, columns: Sequence[Label], kernel: Kernel) -> np.ndarray:
        index = {label: row for row, label in enumerate(columns)}
        old = [index[label] for label in self._columns]
        weights = np.zeros((len(columns), self._feature_map.size + 1))
        if self._recent:
            capacitance = self._caught_up(kernel)
            residuals = self._task.dense(self._recent.joined().labels, columns)
            residuals[:, old] -= self._offsets
            residuals[:, old] -= self._old_scores
            mixture = scipy.linalg.cho_solve(capacitance, residuals, check_finite=False)
            weights = _product(mixture.T, self._solved.T)
        weights[old] += self._weights
        weights[old, -1] += self._offsets
        return weights

    def leverage(self, rows: Rows, kernel: Kernel) -> np.ndarray:
        # On the host they come in Fortran order, which the factor takes without transposing.
        integers, gram = self._feature_map.features(rows, fastest=True).T, self._gram
        leverage = np.full(len(rows), 1 / gram.mass)
        if self._recent:
            capacitance = self._caught_up(kernel)
            across = _product(self._solved[:, :-1], integers) * gram.unit + self._solved[:, -1:]
            leverage -= (
                across * scipy.linalg.cho_solve(capacitance, across, check_finite=False)
            ).sum(axis=0)
        mean = gram.feature_sum / gram.mass / gram.unit
        return leverage + self.factor.leverage(integers, mean) * gram.unit**2

    def solve(self, rows: np.ndarray, refine: bool = True) -> np.ndarray:
        """B A^-1 for B = `rows`: the factor gives all but the bias, which then follows."""
        sums, mass = self._gram.feature_sum, self._gram.mass
        solved = np.empty(rows.shape)
        centred = rows[:, :-1] - np.outer(rows[:, -1] / mass, sums)
        solved[:, :-1] = self.factor.solve(centred, refine)
        solved[:, -1] = (rows[:, -1] - np.einsum("ij,j->i", solved[:, :-1], sums)) / mass
        return solved

    def _features(self, rows: Rows, kernel: Kernel) -> np.ndarray:
        features = np.ones((len(rows), self._feature_map.size + 1))
        integers = kernel.features(self._feature_map, rows)
        np.multiply(integers, self._feature_map.unit, out=features[:, :-1])
        return features

    def _caught_up(self, kernel: Kernel) -> tuple[np.ndarray, bool]:
        """Extend P, the capacitance and U W0 to all recent rows, and factorise the capacitance."""
        known = len(self._solved)
        if known < len(self._recent):
            rows = self._features(self._recent.joined().rows[known:], kernel)
            solved = np.concatenate([self._solved, self.solve(rows)])
            capacitance = np.eye(len(solved))
            capacitance[:known, :known] = self._capacitance
            capacitance[known:] += _product(rows, solved)
            self._old_scores = np.concatenate([self._old_scores, _product(rows, self._weights)])
            self._solved, self._capacitance = solved, capacitance
        return scipy.linalg.cho_factor(self._capacitance, lower=True, check_finite=False)


def _product(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """`left @ right.T` by SciPy's BLAS. NumPy has another, whose threads would fight with it."""
    if not (left.size and right.size):
        return np.zeros((len(left), len(right)))
    return scipy.linalg.blas.dgemm(1.0, right.T, left.T, trans_a=1).T
