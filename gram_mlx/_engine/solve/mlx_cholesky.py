"""A float32 Cholesky factor made of plain MLX products, for `Refined` to use on a GPU.

MLX's own `cholesky` runs on the CPU, and returns garbage for an indefinite matrix. So the small
diagonal blocks are factorised and inverted on the host, and all the rest is multiplication. TF32 is
off, or each step of refinement would gain three digits fewer.
"""

import mlx.core as mx
import numpy as np

from gram_mlx._engine.solve.cholesky_f32 import Float32Cholesky
from gram_mlx._engine.solve.gram import CentredGram


class MlxCholesky:
    def __init__(self, gram: CentredGram) -> None:
        #: For each block column of L: the inverse of its diagonal block, and all that is below it.
        self._columns: list[tuple[mx.array, mx.array]] = []
        try:
            with mx.config.scoped_update(MLX_ENABLE_TF32=0):
                panels = _panels(gram)
                while panels:
                    panels = self._eliminate(panels, gram.alpha)
        finally:
            mx.clear_cache()

    def solve(self, rows: np.ndarray) -> np.ndarray:
        with mx.config.scoped_update(MLX_ENABLE_TF32=0):
            solved = mx.zeros((len(rows), 0))
            for (inverse, below), part in zip(
                self._columns[::-1], self._forward(rows)[::-1], strict=True
            ):
                own = part - solved @ below if below.size else part
                solved = mx.concatenate([own @ inverse, solved], axis=1)
            return np.array(solved)

    def leverage(self, rows: np.ndarray) -> np.ndarray:
        with mx.config.scoped_update(MLX_ENABLE_TF32=0):
            squares = [mx.square(part).sum(axis=1) for part in self._forward(rows)]
            return np.array(mx.stack(squares)).sum(axis=0, dtype=float)

    def _eliminate(self, panels: list[mx.array], alpha: float) -> list[mx.array]:
        """Take the first block column out of `panels`, and return the triangle that remains."""
        height = len(panels[0])
        corner = np.asfortranarray(np.array(panels[0]).astype(float) + alpha * np.eye(height))
        Float32Cholesky([corner])  # Leaves the inverse of the factor there, in the block's dtype.
        inverse = mx.array(corner.astype(np.float32, order="C"))
        below, rest = mx.zeros((0, height)), []
        if panels[1:]:
            below = mx.concatenate([panel[:, :height] for panel in panels[1:]]) @ inverse.T
        for panel in panels[1:]:
            stop = panel.shape[1] - height
            rest.append(panel[:, height:] - below[stop - len(panel) : stop] @ below[:stop].T)
        mx.eval(inverse, below, rest)
        self._columns.append((inverse, below))
        return rest

    def _forward(self, rows: np.ndarray) -> list[mx.array]:
        """`rows` times L'^-1, in blocks of columns."""
        rest, parts = mx.array(np.array(rows, np.float32, order="C")), []
        for inverse, below in self._columns:
            parts.append(rest[:, : len(inverse)] @ inverse.T)
            if below.size:
                rest = rest[:, len(inverse) :] - parts[-1] @ below.T
        return parts


def _panels(gram: CentredGram) -> list[mx.array]:
    """The panels of S less its alpha, which is added to each diagonal block in float64."""
    sums = mx.array((gram.sums / np.sqrt(gram.mass)).astype(np.float32))
    panels = []
    for integers in gram.integers:
        stop = integers.shape[1]
        centring = sums[stop - len(integers) : stop, None] * sums[:stop]
        panels.append(mx.array(integers).astype(mx.float32) * gram.unit**2 - centring)
        mx.async_eval(panels[-1])
    return panels
