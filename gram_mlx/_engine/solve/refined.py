"""A float32 factor, made good to float64 by iterative refinement against the exact sums.

Each step solves for the residual, so the error shrinks by a steady ratio: about 1e-5 at the
default settings. Where it does not, the float64 Cholesky takes over.
"""

import warnings
from collections.abc import Callable
from typing import Protocol

import numpy as np

from gram_mlx._engine.solve.cholesky import Cholesky, Float32Cholesky
from gram_mlx._engine.solve.gram import CentredGram

#: The error that may be left, as the last ratio predicts it: well under the 1e-8 that we promise.
#: For a solution whose largest entry is below 1 or above 100, it is scaled in proportion.
TOLERANCE = 3e-9
#: At a poorer ratio the steps would cost more than the float64 factor.
_WORST_RATIO = 0.02
#: Leverage is not refined, so it is taken in float32 only from a factor this good.
_LEVERAGE_RATIO = 2e-4

#: The ways to factorise, as `doctor` names them.
FLOAT64, FLOAT32, GPU_FLOAT32 = "float64", "float32", "gpu float32"


class Factor(Protocol):
    def solve(self, rows: np.ndarray) -> np.ndarray:
        """B S^-1 for B = `rows`."""

    def whiten(self, rows: np.ndarray) -> np.ndarray:
        """B L'^-1 for B = `rows`, where S = LL'."""


def _float64_factor(gram: CentredGram) -> Factor:
    """The reference. A pivot no larger than the sums' rounding error is refused."""
    noise = min(1, 2 * gram.mass * float(np.finfo(np.float64).eps))
    return Cholesky(gram.panels(np.float64), noise)


def _gpu_factor(gram: CentredGram) -> Factor:
    from gram_mlx._engine.solve.mlx_cholesky import MlxCholesky

    return MlxCholesky(gram)


FACTORS: dict[str, Callable[[CentredGram], Factor]] = {
    FLOAT64: _float64_factor,
    FLOAT32: lambda gram: Float32Cholesky(gram.panels(np.float32)),
    GPU_FLOAT32: _gpu_factor,
}


class Refined:
    """Solves with S to float64's accuracy, by whichever factor works."""

    def __init__(self, gram: CentredGram, method: str, to_bias: np.ndarray | None = None) -> None:
        """If a bias follows from a solution, as its product with `to_bias`, that is refined too."""
        self.gram, self._to_bias = gram, to_bias
        #: The factor in use. It becomes FLOAT64 if another fails.
        self.method = method
        self._factor: Factor | None = None
        self._ratio = 0.0

    def grow(self, gram: CentredGram, method: str) -> None:
        """Become that of `gram`, which is the present matrix with more rows and columns."""
        known, self.gram = len(self.gram), gram
        if method == self.method and isinstance(self._factor, Cholesky):
            try:
                self._factor.extend(gram.panels(self._factor.dtype, known))
                return
            except ArithmeticError:
                method = FLOAT64
        self.method, self._factor = method, None

    def solve(self, rows: np.ndarray, tolerance: float | None = TOLERANCE) -> np.ndarray:
        """B S^-1 for B = `rows`. With no `tolerance`, it is as good as the factor alone."""

        def with_factor(factor: Factor) -> np.ndarray:
            if self.method == FLOAT64:
                return factor.solve(rows)
            if tolerance is None:
                return _scaled_solve(factor, rows)
            return self._refined(factor, rows, tolerance)

        return self._using(with_factor)

    def leverage(self, rows: Callable[[type], np.ndarray]) -> np.ndarray:
        """z' S^-1 z for each row z, given as to `whiten`."""
        whitened = self.whiten(rows)
        return np.einsum("ij,ij->i", whitened, whitened, dtype=float)

    def whiten(self, rows: Callable[[type], np.ndarray]) -> np.ndarray:
        """B L'^-1, at the precision of the factor. `rows` makes B in the dtype asked for."""
        if self.method != FLOAT64 and self._ratio > _LEVERAGE_RATIO:
            self.method, self._factor = FLOAT64, None
        return self._using(
            lambda factor: factor.whiten(rows(float if self.method == FLOAT64 else np.float32))
        )

    def _using(self, work: Callable[[Factor], np.ndarray]) -> np.ndarray:
        """`work` of the factor, which is made on first use, and replaced if it fails."""
        while True:
            try:
                with np.errstate(all="ignore"):
                    self._factor = self._factor or FACTORS[self.method](self.gram)
                    return work(self._factor)
            except ArithmeticError as error:
                if self.method == FLOAT64:
                    raise
                if self.method == GPU_FLOAT32:
                    warnings.warn(
                        f"The solve on the GPU gave way ({error}). The CPU gives the same weights.",
                        RuntimeWarning,
                        stacklevel=2,
                    )
                self.method, self._factor = FLOAT64, None  # Two factors at once might not fit.

    def _refined(self, factor: Factor, rows: np.ndarray, tolerance: float) -> np.ndarray:
        solution = _scaled_solve(factor, rows)
        sizes, previous = _sizes(solution), 1.0
        allowed = tolerance / sizes.clip(1, 100)
        while True:
            residual = rows - self.gram.times(solution)
            # A factor that gives only zeros, as a failed GPU may, would seem to have converged.
            if (np.abs(residual) > _sizes(rows) / 2).any():
                raise ArithmeticError("the float32 factor does not solve")
            correction = _scaled_solve(factor, residual)
            solution += correction
            changes = np.abs(correction).max(axis=1, keepdims=True)
            if self._to_bias is not None:
                of_bias = np.einsum("ij,j->i", correction, self._to_bias)
                changes = np.maximum(changes, np.abs(of_bias)[:, None])
            changes /= sizes
            ratio = float(changes.max()) / previous
            if not ratio <= _WORST_RATIO:  # NaN too
                raise ArithmeticError("refinement in float32 has stalled")
            self._ratio = max(self._ratio, ratio)
            if (changes * ratio <= allowed).all():
                return solution
            previous = float(changes.max())


def _scaled_solve(factor: Factor, rows: np.ndarray) -> np.ndarray:
    """Each row is brought near 1 first, since float32 has a narrow range."""
    sizes = _sizes(rows)
    return factor.solve(rows / sizes) * sizes


def _sizes(rows: np.ndarray) -> np.ndarray:
    largest = np.abs(rows).max(axis=1, keepdims=True)
    return np.where(largest > 0, largest, 1)
