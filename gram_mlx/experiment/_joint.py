"""The ridge fit on all the data at once: the reference for the task-wise learner.

The weights W solve (Z'Z + alpha I) W = Z'Y, for Z = [transform(x), 1] and one-hot Y. Forming Z'Z
in float64 takes several times as long as the learner does, but the residual

    r = Z'(Y - Z W) - alpha W

takes one cheap pass over the raw rows, and uses none of the learner's sums. So the fit starts from
the learner's weights, and corrects them until the residual says that they are right. The learner's
factor only proposes the corrections. If they do not settle, `solve_directly` takes over.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.linalg import blas, cho_factor, cho_solve

from gram_mlx._engine.features.arrays import slices
from gram_mlx._engine.features.feature_map import WEIGHT_SIGMA, FeatureMap
from gram_mlx._engine.model import Model
from gram_mlx._system.cores import for_each, product_shares

BLOCK_ROWS = 2048  # 160 MB of features at R = 10,000
PASS_ROWS = 400  # Its products have only C columns, so a larger block would be no faster.
MOST_PASSES = 6
#: The fit on the same features is proved to be this close to the true solution. The proof is
#: a worst case: on CIFAR-100 its bound is fifty times the error.
PROVED_ERROR = 1e-7
#: The fit on other features ends when its error is this share of its distance from the start.
ERROR_SHARE = 1e-3

Transform = Callable[[np.ndarray], np.ndarray]
#: Roughly (Z'Z + alpha I)^-1 times an (R + 1, C) matrix, or None if there is no factor at hand.
Inverse = Callable[[np.ndarray], np.ndarray | None]


@dataclass(frozen=True)
class JointRidge:
    """The problem. Weights are (R + 1, C), with the bias in the last row."""

    transform: Transform
    x: np.ndarray
    y: np.ndarray
    alpha: float

    def solve_exactly(self, start: np.ndarray, inverse: Inverse) -> np.ndarray:
        """For float64 features. A wrong `start` or `inverse` costs time, and changes nothing."""
        weights, last_bound = start, math.inf
        for _ in range(MOST_PASSES):
            residual = self.residual(weights)
            # No eigenvalue is below alpha, so no weight is further than this from the solution.
            bound = np.linalg.norm(residual, axis=0).max() / self.alpha
            step = inverse(residual)
            if step is None or not bound < last_bound / 2:
                break
            if bound <= PROVED_ERROR and np.abs(step).max() <= bound:
                return weights + step
            weights, last_bound = weights + step, bound
        return self.solve_directly()

    def solve_approximately(self, start: np.ndarray, inverse: Inverse) -> np.ndarray:
        """For features near the learner's. In float32 their residual is too noisy for a proof."""
        weights, sizes = start, []
        for _ in range(MOST_PASSES):
            step = inverse(self.residual(weights))
            if step is None:
                break
            weights = weights + step
            sizes.append(np.abs(step).max())
            if len(sizes) > 1:
                if not sizes[-1] < sizes[-2] / 2:
                    break
                rate = sizes[-1] / sizes[-2]  # The steps still to come are a geometric series.
                if sizes[-1] * rate / (1 - rate) <= ERROR_SHARE * sizes[0]:
                    return weights
        return self.solve_directly()

    def solve_directly(self) -> np.ndarray:
        """In float64. The rows come in blocks only to bound memory: the one large array is Z'Z."""
        size = self.transform(self.x[:1]).shape[1] + 1
        gram = np.zeros((size, size), order="F")  # Fortran order lets LAPACK work in place.
        moments = np.zeros((size, self.y.max() + 1))
        for rows in slices(len(self.y), BLOCK_ROWS):
            features = self.transform(self.x[rows])
            z = np.hstack([features, np.ones((len(features), 1))])
            gram = blas.dsyrk(1.0, z.T, beta=1.0, c=gram, lower=True, overwrite_c=True)
            moments += z.T @ (self.y[rows, None] == np.arange(moments.shape[1])).astype(np.float64)
        gram[np.diag_indices(size)] += self.alpha
        factor = cho_factor(gram, lower=True, overwrite_a=True, check_finite=False)
        return cho_solve(factor, moments, check_finite=False)

    def residual(self, weights: np.ndarray) -> np.ndarray:
        totals = []
        slopes = self._slopes(weights)

        def add_up(share: slice) -> None:
            x, y, total = self.x[share], self.y[share], np.zeros_like(weights)
            for rows in slices(len(y), PASS_ROWS):
                z = self.transform(x[rows])
                errors = -(z @ slopes + weights[-1])
                errors[np.arange(len(z)), y[rows]] += 1
                errors = errors.astype(z.dtype, copy=False)
                total[:-1] += z.T @ errors
                total[-1] += errors.sum(axis=0, dtype=np.float64)
            totals.append((share.start, total))

        for_each(add_up, product_shares(len(self.y)))
        return sum((total for _, total in sorted(totals)), -self.alpha * weights)

    def predict(self, weights: np.ndarray, x: np.ndarray, balance: float) -> np.ndarray:
        counts, slopes = np.bincount(self.y), self._slopes(weights)
        gain = (counts.mean() / counts) ** balance
        predicted = np.empty(len(x), np.intp)

        def choose(rows: slice) -> None:
            scores = self.transform(x[rows]) @ slopes + weights[-1]
            predicted[rows] = np.argmax(scores * gain, axis=1)

        for_each(choose, slices(len(x), PASS_ROWS))
        return predicted

    def _slopes(self, weights: np.ndarray) -> np.ndarray:
        """All but the bias, in the features' own precision."""
        return weights[:-1].astype(self.transform(self.x[:1]).dtype)


def approximate_inverse(model: Model, matrix: np.ndarray) -> np.ndarray | None:
    """The `Inverse` of the model's last solve. A model of R rows or fewer has no such factor."""
    settings, statistics = model.settings, model.statistics("be solved")
    with model.lock:
        return model.solution.using(
            statistics,
            settings.alpha,
            settings.backend,
            lambda solver: solver.approximate_inverse(matrix),
        )


def unrounded(feature_map: FeatureMap) -> Transform:
    """From scaled rows to what `feature_map` approximates: sqrt(2/R) cos(Wu + b), in float32."""
    scale = math.sqrt(2 * feature_map.gamma) / WEIGHT_SIGMA
    frequencies = (feature_map.weights.T * scale).astype(np.float32)
    phases = (feature_map.phases * (math.tau / 2**32)).astype(np.float32)

    def transform(scaled: np.ndarray) -> np.ndarray:
        angles = scaled @ frequencies
        angles += phases
        np.cos(angles, out=angles)
        angles *= math.sqrt(2 / feature_map.size)
        return angles

    return transform
