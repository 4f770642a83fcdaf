"""The ridge solution from the rows themselves, which is the smaller problem while n < R.

The n x n kernel ZZ' + alpha I is S + ff', where S is `CentredGram`, and f is nearly each row's
component along the mean of the features. That component and the bias are fitted as two explicit
columns F = [f, 1], with penalties D = diag(1, p), where p is 1 if the bias is penalised:

    b = (F' S^-1 F + D)^-1 F' S^-1 Y        W = Z' S^-1 (Y - F b)        bias = b[1]

More rows only add rows to the factor of S.
"""

from collections.abc import Sequence

import numpy as np

from gram_mlx._engine.features.feature_map import FeatureMap
from gram_mlx._engine.features.labels import Label
from gram_mlx._engine.features.rows import Batch, Rows
from gram_mlx._engine.kernels.base import Kernel
from gram_mlx._engine.solve.gram import CentredGram
from gram_mlx._engine.solve.refined import Refined
from gram_mlx._engine.solve.skinny_matmul import features_times, matmul
from gram_mlx._engine.sums.task import Task
from gram_mlx._system.limits import PANEL_ROWS

#: The mean of the features is taken over this many rows. It need only be near the true one.
_SAMPLE_ROWS = 256
#: Below this, dividing by alpha costs an update digits, which a second solve wins back.
_SMALL_ALPHA = 0.05


class Dual:
    def __init__(
        self,
        feature_map: FeatureMap,
        task: Task,
        batch: Batch,
        scales: np.ndarray,
        alpha: float,
        method: str,
        kernel: Kernel,
    ) -> None:
        """Each row's targets are multiplied by its entry in `scales`."""
        self._feature_map, self._task, self._kernel = feature_map, task, kernel
        rows, labels = batch.rows, batch.labels
        # Sorted, the rows give the same rounding errors in whatever order they were learned.
        marks = list(zip(rows.hashes().tolist(), labels, scales.tolist(), strict=True))
        order = np.array(sorted(range(len(marks)), key=marks.__getitem__))
        self._features, self._labels = kernel.features(feature_map, rows[order]), labels[order]
        self._scales = scales[order]
        self._positions = {marks[row][0]: position for position, row in enumerate(order)}
        self._mean = self._features[:_SAMPLE_ROWS].mean(axis=0) * feature_map.unit
        # Taking out the whole component would leave S with an eigenvalue as small as alpha.
        mass = float(np.square(self._mean).sum()) * (1 + 1 / len(rows)) or 1.0
        nothing = CentredGram([], feature_map.unit, alpha, np.zeros(0), mass)
        self.factor = Refined(self._extended(nothing), method)

    def grow(self, rows: Rows, labels: np.ndarray, method: str, kernel: Kernel) -> None:
        """Take more rows, at the cost of their part of the factor. `fit` must follow."""
        self._kernel = kernel
        hashes = rows.hashes().tolist()
        self._positions |= {mark: at for at, mark in enumerate(hashes, len(self._labels))}
        self._features = np.concatenate([self._features, kernel.features(self._feature_map, rows)])
        self._labels = np.concatenate([self._labels, labels])
        self._scales = np.pad(self._scales, (0, len(rows)), constant_values=1)
        self.factor.grow(self._extended(self.factor.gram), method)

    def fit(self, columns: Sequence[Label]) -> tuple[np.ndarray, np.ndarray]:
        targets, penalty = self._task.dense(self._labels, columns).T, self._task.penalises_bias
        targets *= self._scales
        # A free bias takes up any constant, and targets far from zero would cost digits.
        offsets = np.zeros(len(targets)) if penalty else np.median(targets, axis=1)
        gram = self.factor.gram
        self._explicit = np.stack([gram.sums / np.sqrt(gram.mass), np.ones(len(gram))])  # F'
        solved = self.factor.solve(np.vstack([targets - offsets[:, None], self._explicit]))
        self._solved_explicit = solved[-2:].copy()  # F' S^-1
        self._corner = _dots(self._explicit, self._solved_explicit) + np.diag([1.0, penalty])
        mixture, bias = self._mixture(solved[:-2], np.zeros(len(targets)))
        # The residuals are alpha times the mixture.
        self.explained = float(np.einsum("ij,ij->", targets, targets - gram.alpha * mixture.T))
        return self._weights(mixture, bias), offsets

    def inverse(self, rows: Rows, features: np.ndarray, tolerance: float) -> np.ndarray:
        """For a row of Z, A^-1 z is the fit to a target of 1 at that row, and 0 at the others.

        For any other row it is z / alpha plus the fit to -Zz / alpha, which cancels more digits.
        """
        targets, other = self._indicators(rows)
        solved = self._solve(targets, features * other[:, None], tolerance)
        if self.factor.gram.alpha < _SMALL_ALPHA:
            residuals = features - self._times_normal_matrix(solved)
            solved += self._solve(np.zeros_like(targets), residuals, tolerance)
        return solved

    def times(self, rows: Rows, weights: np.ndarray) -> np.ndarray:
        positions = self._find(rows)
        products = matmul(self._features, weights[:, None])[positions, 0]
        products[positions < 0] = features_times(self._feature_map, rows[positions < 0], weights)
        return products

    def leverage(self, rows: Rows) -> np.ndarray:
        """With q(k, d) = k' S^-1 k - g' (F' S^-1 F + D)^-1 g, for g = d - F' S^-1 k:

        1 - alpha q(e, 0) for the row of Z that e picks, and (k(z, z) - q(k(Z, z), [f, 1])) / alpha
        for any other row z, where k is the kernel less ff'.
        """
        alpha, unit = self.factor.gram.alpha, self._feature_map.unit
        across, gaps, other, features, component = self._against_rows(rows)
        own = np.zeros(len(rows))
        squares = np.einsum("ij,ij->i", features, features, dtype=np.int32)
        own[other] = squares * unit**2 - component**2
        forms = self.factor.leverage(lambda dtype: across)
        forms -= (gaps * np.linalg.solve(self._corner, gaps.T).T).sum(axis=1)
        return np.where(other, (own - forms) / alpha, 1 - alpha * forms)

    def hat_matrix(self, rows: Rows) -> np.ndarray:
        """As `leverage`, with q as a bilinear form. Between a row of Z and any other it is q."""
        alpha, unit = self.factor.gram.alpha, self._feature_map.unit
        across, gaps, other, features, component = self._against_rows(rows)
        whitened = self.factor.whiten(lambda dtype: across).astype(float)
        forms = whitened @ whitened.T - gaps @ np.linalg.solve(self._corner, gaps.T)
        own = alpha * np.equal.outer(rows.hashes(), rows.hashes())
        features = features.astype(float) * unit
        own[np.ix_(other, other)] = features @ features.T - np.outer(component, component)
        factors = np.where(other, 1, -alpha)
        return (own - np.outer(factors, factors) * forms) / alpha

    def _against_rows(self, rows: Rows) -> tuple[np.ndarray, ...]:
        """Each row's k and g, as in `leverage`; which are not in Z; and for those, z and f."""
        gram, unit = self.factor.gram, self._feature_map.unit
        (across, other), explicit = self._indicators(rows), np.zeros((len(rows), 2))
        features, component = self._features[:0], np.zeros(0)
        if other.any():
            features = self._kernel.features(self._feature_map, rows[other])
            component = matmul(features, self._mean[:, None])[:, 0] * unit / np.sqrt(gram.mass)
            explicit[other] = np.column_stack([component, np.ones(len(features))])
            products = self._kernel.row_products(features, self._features) * unit**2
            across[other] = products - np.outer(component, self._explicit[0])
        return across, explicit - _dots(across, self._solved_explicit), other, features, component

    def _solve(self, targets: np.ndarray, right: np.ndarray, tolerance: float) -> np.ndarray:
        """(targets [Z, 1] + right) A^-1."""
        start = right / self.factor.gram.alpha
        if start.any():
            targets = targets - self._feature_map.unit * matmul(self._features, start[:, :-1].T).T
        solved = self._weights(
            *self._mixture(self.factor.solve(targets, tolerance), start[:, -1])
        ).T
        solved[:, :-1] += start[:, :-1]
        return solved

    def _times_normal_matrix(self, rows: np.ndarray) -> np.ndarray:
        """`rows` A, where A is [Z, 1]'[Z, 1] plus the penalties."""
        unit, products = self._feature_map.unit, self.factor.gram.alpha * rows
        scores = matmul(self._features, rows[:, :-1].T) * unit + rows[:, -1]
        products[:, :-1] += matmul(self._features.T, scores).T * unit
        products[:, -1] = scores.sum(axis=0) + products[:, -1] * self._task.penalises_bias
        return products

    def _extended(self, gram: CentredGram) -> CentredGram:
        """`gram` with a row and a column for each row of features that it lacks."""
        features, known = self._features, len(gram)
        starts = range(known, len(features), PANEL_ROWS)
        cuts = [(start, min(start + PANEL_ROWS, len(features))) for start in starts]
        panels = self._kernel.row_panels(features, cuts)
        sums = matmul(features[known:], self._mean[:, None])[:, 0] * gram.unit
        return CentredGram(
            gram.integers + panels, gram.unit, gram.alpha, np.r_[gram.sums, sums], gram.mass
        )

    def _mixture(self, solved: np.ndarray, of_bias: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """S^-1 (Y - F b) and the bias, given Y' S^-1, and what the bias's F' S^-1 Y is to gain."""
        moments = _dots(self._explicit, solved)
        moments[1] += of_bias
        coefficients = np.linalg.solve(self._corner, moments)
        mixture = solved.T - np.einsum("ji,jk->ik", self._solved_explicit, coefficients)
        return mixture, coefficients[1]

    def _weights(self, mixture: np.ndarray, bias: np.ndarray) -> np.ndarray:
        return np.vstack([matmul(self._features.T, mixture * self._feature_map.unit), bias])

    def _find(self, rows: Rows) -> np.ndarray:
        """Each row's position in Z, or -1."""
        return np.array([self._positions.get(mark, -1) for mark in rows.hashes().tolist()], int)

    def _indicators(self, rows: Rows) -> tuple[np.ndarray, np.ndarray]:
        """(k, n), with a 1 at each row's position in Z; and which rows have none."""
        positions = self._find(rows)
        indicators = np.zeros((len(rows), len(self._labels)), order="F")
        indicators[np.arange(len(rows)), positions] = positions >= 0
        return indicators, positions < 0


def _dots(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """`left @ right.T` where one has two rows. It is too small to wake BLAS's threads for."""
    return np.einsum("ij,kj->ik", left, right)
