"""A blocked Cholesky factorisation that stores only the lower triangle, in float32 or float64.

LAPACK wants a square matrix, twice the memory. Here panel k holds rows start:stop and columns
0:stop, in Fortran order, so that any range of its columns is contiguous and SciPy's BLAS works on
it in place. A factor can also grow by more rows, at the cost of those rows alone.
"""

from collections.abc import Iterable

import numpy as np
import scipy

#: The height at which the factorisation runs fastest.
PANEL_ROWS = 1024


class NotPositiveDefiniteError(ArithmeticError):
    """The matrix is singular, as far as this precision can tell."""

    def __init__(self) -> None:
        super().__init__("the matrix is singular at this precision")


def is_well_conditioned(rows: int, alpha: float) -> bool:
    """rows / alpha bounds the condition number. Past 1e7, the dual and updates drift by 1e-8."""
    return rows / alpha <= 1e7


class Cholesky:
    """The factor L of A = LL'."""

    def __init__(self, dtype: type, panels: Iterable[np.ndarray] = (), noise: float = 0) -> None:
        """Factorise A, given as panels from the top down. A pivot below `noise` is refused."""
        self._dtype, self._noise = dtype, noise
        names = ("gemm", "syrk", "trsm")
        self._gemm, self._syrk, self._trsm = scipy.linalg.get_blas_funcs(names, dtype=dtype)
        self._potrf = scipy.linalg.get_lapack_funcs("potrf", dtype=dtype)
        self._panels: list[np.ndarray] = []
        for panel in panels:
            self.append(panel)

    def append(self, panel: np.ndarray) -> None:
        """Grow by the next rows of A. The panel is overwritten and kept."""
        self._forward(panel)
        left, corner = split(panel)
        if left.size:
            self._syrk(-1.0, left, 1.0, corner, lower=1, overwrite_c=1)
        _, failed = self._potrf(corner, lower=1, overwrite_a=1)
        if failed or not (corner.diagonal() ** 2 > self._noise).all():
            raise NotPositiveDefiniteError
        self._keep(panel)

    def solve(self, rows: np.ndarray) -> np.ndarray:
        """B A^-1 for B = `rows`."""
        rows = np.array(rows, self._dtype, order="F")
        self._forward(rows)
        for panel in reversed(self._panels):
            left, corner = split(panel)
            done, own = rows[:, : left.shape[1]], rows[:, left.shape[1] : panel.shape[1]]
            self._divide(own, corner, transposed=False)
            if left.size:
                self._gemm(-1.0, own, left, 1.0, done, overwrite_c=1)
        return rows

    def leverage(self, rows: np.ndarray) -> np.ndarray:
        """z' A^-1 z for each row z."""
        rows = np.array(rows, self._dtype, order="F")
        self._forward(rows)
        return np.einsum("ij,ij->i", rows, rows, dtype=float)

    def _forward(self, rows: np.ndarray) -> None:
        """Multiply the leading columns of `rows` by L'^-1, for as much of L as there is."""
        for panel in self._panels:
            left, corner = split(panel)
            done, own = rows[:, : left.shape[1]], rows[:, left.shape[1] : panel.shape[1]]
            if left.size:
                self._gemm(-1.0, done, left, 1.0, own, trans_b=1, overwrite_c=1)
            self._divide(own, corner, transposed=True)

    def _keep(self, panel: np.ndarray) -> None:
        self._panels.append(panel)

    def _divide(self, rows: np.ndarray, corner: np.ndarray, transposed: bool) -> None:
        """Multiply `rows` by the inverse of a diagonal block of L, or of L'."""
        self._trsm(1.0, corner, rows, side=1, lower=1, trans_a=transposed, overwrite_b=1)


class SmallMatrix:
    """Does for a few rows what `Cholesky` does, in less time than scipy.linalg takes to import."""

    MOST_ROWS = 512

    def __init__(self, lower: np.ndarray, noise: float) -> None:
        self._matrix = np.tril(lower) + np.tril(lower, -1).T
        try:
            pivots = np.linalg.cholesky(self._matrix).diagonal() ** 2
        except np.linalg.LinAlgError:
            raise NotPositiveDefiniteError from None
        if not (pivots > noise).all():
            raise NotPositiveDefiniteError

    def solve(self, rows: np.ndarray) -> np.ndarray:
        return np.linalg.solve(self._matrix, rows.T).T

    def leverage(self, rows: np.ndarray) -> np.ndarray:
        return np.einsum("ij,ij->i", rows, self.solve(rows))


def split(panel: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The part left of the diagonal, and the square on it."""
    start = panel.shape[1] - len(panel)
    return panel[:, :start], panel[:, start:]
