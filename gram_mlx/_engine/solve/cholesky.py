"""A blocked Cholesky factorisation that stores only the lower triangle.

LAPACK wants a square matrix, twice the memory. Here panel k holds rows start:stop and columns
0:stop, in Fortran order, so that any range of its columns is contiguous. A factor can also grow by
more rows, at the cost of those rows alone.

It is made of NumPy's products. SciPy's BLAS wrappers hold the GIL, so predictions in other threads
would wait for them.
"""

import math
from concurrent.futures import Executor, Future
from functools import partial

import numpy as np

from gram_mlx._engine.features.arrays import slices
from gram_mlx._engine.solve import skinny_matmul as skinny
from gram_mlx._system.cores import for_each, product_workers, shares, thread_pool, together, workers

#: A diagonal block is halved until it is this small, and then goes to LAPACK.
LEAF_ROWS = 64
#: A product with a triangle goes in strips of this width, which leave out most of its zeros.
_STRIP = 256


class NotPositiveDefiniteError(ArithmeticError):
    def __init__(self) -> None:
        super().__init__("the matrix is singular at this precision")


class Cholesky:
    """The factor L of A = LL'."""

    dtype: type = np.float64

    def __init__(self, panels: list[np.ndarray], noise: float = 0) -> None:
        """Factorise A, given as panels from the top down. A pivot below `noise` is refused."""
        self._noise = noise
        self._panels: list[np.ndarray] = []
        self.extend(panels)

    def extend(self, panels: list[np.ndarray]) -> None:
        """Grow by the next rows of A. The panels are overwritten and kept.

        Block (i, j) of L is (A_ij - sum of L_ik L_jk' for k < j) L_jj'^-1. Each block is a task.
        They start column by column, so a task waits only for those that are already under way.
        """
        known, panels = len(self._panels), self._panels + panels
        tasks: dict[tuple[int, int], Future[None]] = {}

        def wait_for(*blocks: tuple[int, int]) -> None:
            for block in blocks:
                if block in tasks:
                    tasks[block].result()

        def make_block(i: int, j: int) -> None:
            left, corner = split(panels[j])
            start, stop = left.shape[1], panels[j].shape[1]
            done, own = panels[i][:, :start], panels[i][:, start:stop]
            with np.errstate(all="ignore"):  # A pivot that is not finite is refused.
                if j:
                    wait_for((i, j - 1), (j, j - 1))
                    own -= product(done, left.T)
                if i == j:
                    self._factorise(corner)
                else:
                    wait_for((j, j))
                    self._divide(own, corner, transposed=True)

        count = min(product_workers(), len(panels) - known)
        with thread_pool(count if count > 1 else 0) as pool:
            for j in range(len(panels)):
                for i in range(max(j, known), len(panels)):
                    tasks[i, j] = pool.submit(make_block, i, j)
            wait_for(*tasks)
        self._panels = panels

    def solve(self, rows: np.ndarray) -> np.ndarray:
        """B A^-1 for B = `rows`."""
        rows = self.whiten(rows)
        for panel in reversed(self._panels):
            left, corner = split(panel)
            done, own = rows[:, : left.shape[1]], rows[:, left.shape[1] : panel.shape[1]]
            self._divide(own, corner, transposed=False)
            done -= product(own, left)
        return rows

    def whiten(self, rows: np.ndarray) -> np.ndarray:
        """B L'^-1 for B = `rows`."""
        rows = np.array(rows, self.dtype, order="F")
        for panel in self._panels:
            left, corner = split(panel)
            done, own = rows[:, : left.shape[1]], rows[:, left.shape[1] : panel.shape[1]]
            if left.size:
                own -= product(done, left.T)
            self._divide(own, corner, transposed=True)
        return rows

    def _factorise(self, block: np.ndarray) -> None:
        """Replace a diagonal block, of which only the lower triangle is read, by its factor."""
        if len(block) <= LEAF_ROWS:
            self._factorise_leaf(block)
            return
        top, above, below, bottom = quarters(block)
        self._factorise(top)
        self._divide(below, top, transposed=True)
        above[...] = 0
        bottom -= product(below, below.T)
        self._factorise(bottom)

    def _factorise_leaf(self, block: np.ndarray) -> None:
        try:
            block[...] = np.linalg.cholesky(block)
        except np.linalg.LinAlgError:
            raise NotPositiveDefiniteError from None
        if not (block.diagonal() ** 2 > self._noise).all():
            raise NotPositiveDefiniteError

    def _divide(self, rows: np.ndarray, block: np.ndarray, transposed: bool) -> None:
        """Multiply `rows` by the inverse of a diagonal block of L, or of L'."""
        if len(block) <= LEAF_ROWS:
            rows[...] = np.linalg.solve(block if transposed else block.T, rows.T).T
            return
        top, _, below, bottom = quarters(block)
        first, second = rows[:, : len(top)], rows[:, len(top) :]
        if transposed:
            self._divide(first, top, transposed)
            second -= product(first, below.T)
            self._divide(second, bottom, transposed)
        else:
            self._divide(second, bottom, transposed)
            first -= product(second, below)
            self._divide(first, top, transposed)


class Float32Cholesky(Cholesky):
    """Refinement corrects this factor, so it can trade accuracy for speed.

    Its diagonal blocks are held inverted, and so every step is a product.
    """

    dtype = np.float32

    def solve(self, rows: np.ndarray) -> np.ndarray:
        """Many rows are shared among the cores. For a few, each product is shared instead."""
        if len(rows) <= skinny.FEW_COLUMNS:
            return self._solve(rows, workers())
        solved = np.empty(rows.shape, np.float32, order="F")

        def solve_share(share: slice) -> None:
            solved[share] = self._solve(rows[share], 1)

        # Whole vectors of 16 rows, which are what the C takes.
        height = max(skinny.FEW_COLUMNS, 16 * math.ceil(len(rows) / 16 / product_workers()))
        for_each(solve_share, slices(len(rows), height))
        return solved

    def _solve(self, rows: np.ndarray, count: int) -> np.ndarray:
        # One pool serves all the products, each of which takes only milliseconds.
        with thread_pool(count - 1) as pool:
            columns = self._solve_columns(skinny.as_columns(rows, np.float32), pool, count)
        return columns.T[: len(rows)]

    def _solve_columns(self, columns: np.ndarray, pool: Executor, count: int) -> np.ndarray:
        def add(out: np.ndarray, matrix: np.ndarray, factor: np.ndarray) -> None:
            if count == 1 or matrix.size * factor.shape[1] <= 4 * skinny.LEAST_SHARED:
                jobs = [(out, matrix, factor)]
            elif matrix.flags.c_contiguous:
                jobs = [(out[part], matrix[part], factor) for part in shares(len(out), count)]
            else:  # Each worker reads whole columns, and adds to a total of its own.
                parts = shares(len(factor), count)
                jobs = [(np.zeros_like(out), matrix[:, part], factor[part]) for part in parts]
            together(pool, [partial(skinny.add_product, *job) for job in jobs])
            if len(jobs) > 1 and not matrix.flags.c_contiguous:
                out += sum(total for total, _, _ in jobs)

        def divide(own: np.ndarray, inverse: np.ndarray) -> None:
            before = skinny.as_columns(own.T, np.float32)
            own[...] = 0
            add(own, inverse, before)

        for panel in self._panels:
            left, inverse = split(panel)
            done, own = columns[: left.shape[1]], columns[left.shape[1] : panel.shape[1]]
            own *= -1
            add(own, left, done)
            own *= -1
            divide(own, inverse)
        for panel in reversed(self._panels):
            left, inverse = split(panel)
            done, own = columns[: left.shape[1]], columns[left.shape[1] : panel.shape[1]]
            divide(own, inverse.T)
            add(done, left.T, skinny.as_columns(-own.T, np.float32))
        return columns

    def _factorise(self, block: np.ndarray) -> None:
        """The inverse of [[A, 0], [B, C]] has the inverses of A and C, and -C^-1 B A^-1."""
        super()._factorise(block)
        if len(block) <= LEAF_ROWS:
            block[...] = np.tril(np.linalg.inv(block))
        else:
            top, _, below, bottom = quarters(block)
            below[...] = -product(bottom, product(below, top))

    def _divide(self, rows: np.ndarray, block: np.ndarray, transposed: bool) -> None:
        strips = slices(len(block), _STRIP)
        for strip in reversed(strips) if transposed else strips:
            used = slice(strip.stop) if transposed else slice(strip.start, None)
            rows[:, strip] = product(rows[:, used], (block.T if transposed else block)[used, strip])


def product(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """`left @ right`, in Fortran order."""
    return (right.T @ left.T).T


def split(panel: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The part left of the diagonal, and the square on it."""
    start = panel.shape[1] - len(panel)
    return panel[:, :start], panel[:, start:]


def quarters(block: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Top left, top right, bottom left and bottom right."""
    half = len(block) // 2
    return block[:half, :half], block[:half, half:], block[half:, :half], block[half:, half:]
