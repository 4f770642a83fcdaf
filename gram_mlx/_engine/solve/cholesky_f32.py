"""The float32 factor on the CPU. Refinement corrects it, so it can trade accuracy for speed.

Its diagonal blocks are held inverted, and so every step is a product.
"""

from concurrent.futures import Executor, ThreadPoolExecutor

import numpy as np

from gram_mlx._engine.features.arrays import slices
from gram_mlx._engine.features.compiled import instruction_sets
from gram_mlx._engine.solve import skinny_matmul as skinny
from gram_mlx._engine.solve.cholesky import LEAF_ROWS, Cholesky, product, quarters, split
from gram_mlx._system.cores import shares, workers

#: A product with a triangle goes in strips of this width, which leave out most of its zeros.
_STRIP = 256


class Float32Cholesky(Cholesky):
    dtype = np.float32

    def solve(self, rows: np.ndarray) -> np.ndarray:
        # BLAS copies the factor as it goes, which for a few rows takes longer than the products.
        if len(rows) > skinny.COLUMNS or len(instruction_sets()) < 2:
            return super().solve(rows)
        # One pool serves all the products, each of which takes only milliseconds.
        with ThreadPoolExecutor(workers()) as pool:
            return self._solve_columns(skinny.as_columns(rows, np.float32), pool).T[: len(rows)]

    def _solve_columns(self, columns: np.ndarray, pool: Executor) -> np.ndarray:
        def add(out: np.ndarray, matrix: np.ndarray, factor: np.ndarray) -> None:
            is_large = matrix.size * factor.shape[1] > 4 * skinny.LEAST_SHARED
            if not is_large:
                jobs = [(out, matrix, factor)]
            elif matrix.flags.c_contiguous:
                jobs = [(out[part], matrix[part], factor) for part in shares(len(out))]
            else:  # Each worker reads whole columns, and adds to a total of its own.
                parts = shares(len(factor))
                jobs = [(np.zeros_like(out), matrix[:, part], factor[part]) for part in parts]
            # This thread takes a share too, which spares it a wait and a wake-up.
            others = [pool.submit(skinny.add_product, *job) for job in jobs[1:]]
            skinny.add_product(*jobs[0])
            for other in others:
                other.result()
            if is_large and not matrix.flags.c_contiguous:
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
