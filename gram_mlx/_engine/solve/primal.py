"""The ridge solution from the sums: W = A^-1 Z'Y, with A = Z'Z + alpha I and a 1 ending each z.

The bias is eliminated first. That leaves `CentredGram`, with s the sum of the features, and m the
number of rows plus the bias's penalty.
"""

from collections.abc import Callable, Sequence

import numpy as np

from gram_mlx._engine.features.feature_map import FeatureMap
from gram_mlx._engine.features.labels import Label
from gram_mlx._engine.features.rows import Rows
from gram_mlx._engine.solve.gram import CentredGram
from gram_mlx._engine.solve.refined import TOLERANCE, Refined
from gram_mlx._engine.solve.skinny_matmul import features_times
from gram_mlx._engine.sums.totals import Totals


class Primal:
    def __init__(
        self,
        feature_map: FeatureMap,
        totals: Totals,
        panels: list[np.ndarray],
        alpha: float,
        method: str,
    ) -> None:
        self._feature_map, self._totals = feature_map, totals
        unit, rows = feature_map.unit, int(totals.total[-1])
        mass = rows + (alpha if totals.ledger.task.penalises_bias else 0.0)
        self._gram = CentredGram(panels, unit, alpha, totals.total[:-1] * unit, mass)
        self.factor = Refined(self._gram, method, to_bias=self._gram.sums / mass)

    def fit(self, columns: Sequence[Label]) -> tuple[np.ndarray, np.ndarray]:
        totals = self._totals
        cross, offsets = totals.ledger.task.cross(totals.sums, totals.total, columns)
        cross[:, :-1] *= self._feature_map.unit
        # A model of tags may have no column yet, and the factor must still prove itself.
        solved = self.solve(cross if len(cross) else np.ones((1, cross.shape[1])))
        self.explained = float(np.einsum("ij,ij->", cross, solved[: len(cross)]))
        return np.ascontiguousarray(solved[: len(cross)].T), offsets

    def inverse(self, rows: Rows, features: np.ndarray, tolerance: float) -> np.ndarray:
        return self.solve(features, tolerance)

    def times(self, rows: Rows, weights: np.ndarray) -> np.ndarray:
        return features_times(self._feature_map, rows, weights)

    def leverage(self, rows: Rows) -> np.ndarray:
        return 1 / self._gram.mass + self.factor.leverage(self._centred(rows)) * self._gram.unit**2

    def hat_matrix(self, rows: Rows) -> np.ndarray:
        whitened = self.factor.whiten(self._centred(rows)).astype(float)
        return 1 / self._gram.mass + whitened @ whitened.T * self._gram.unit**2

    def solve(self, rows: np.ndarray, tolerance: float | None = TOLERANCE) -> np.ndarray:
        """B A^-1 for B = `rows`: the factor gives all but the bias, which then follows."""
        sums, mass = self._gram.sums, self._gram.mass
        solved = np.empty(rows.shape)
        centred = rows[:, :-1] - np.outer(rows[:, -1] / mass, sums)
        solved[:, :-1] = self.factor.solve(centred, tolerance)
        solved[:, -1] = (rows[:, -1] - np.einsum("ij,j->i", solved[:, :-1], sums)) / mass
        return solved

    def _centred(self, rows: Rows) -> Callable[[type], np.ndarray]:
        """What makes the rows' integer features less their mean, in the dtype of the factor."""
        # They come in Fortran order, which the factor takes without transposing.
        integers, gram = self._feature_map.features(rows, fastest=True).T, self._gram
        mean = gram.sums / gram.mass / gram.unit
        return lambda dtype: integers - mean.astype(dtype)
