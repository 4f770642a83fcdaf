"""The float32 factor on the CPU. Refinement corrects it, so it can trade accuracy for speed.

Its diagonal blocks are held inverted, and so every step is a product.
"""

import math
from concurrent.futures import Executor
from functools import partial

import numpy as np

from gram_mlx._engine.features.arrays import slices
from gram_mlx._engine.solve import skinny_matmul as skinny
from gram_mlx._engine.solve.cholesky import LEAF_ROWS, Cholesky, product, quarters, split
from gram_mlx._system.cores import for_each, product_workers, shares, thread_pool, together, workers

#: A product with a triangle goes in strips of this width, which leave out most of its zeros.
_STRIP = 256


class Float32Cholesky(Cholesky):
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
