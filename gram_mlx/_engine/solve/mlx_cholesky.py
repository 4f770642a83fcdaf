"""A float32 Cholesky factor made of plain MLX products, for `Refined` to use on a GPU.

MLX's own `cholesky` runs on the CPU, and returns garbage for an indefinite matrix. So the small
diagonal blocks are factorised and inverted on the host, and all the rest is multiplication. TF32 is
off, or each step of refinement would gain three digits fewer.
"""

import mlx.core as mx
import numpy as np

from gram_mlx._engine.kernels.mlx import evaluated
from gram_mlx._engine.solve.cholesky import Float32Cholesky
from gram_mlx._engine.solve.gram import CentredGram
from gram_mlx._system import device


class MlxCholesky:
    def __init__(self, gram: CentredGram) -> None:
        #: For each block column of L: the inverse of its diagonal block, and all that is below it.
        self._columns: list[tuple[mx.array, mx.array]] = []
        try:
            panels = _panels(gram)
            while panels:
                corner = device.to_numpy(panels[0]) + gram.alpha * np.eye(len(panels[0]))
                corner = np.asfortranarray(corner)
                Float32Cholesky([corner])  # Leaves the inverse of the factor there, in float64.
                column, panels = _eliminated(panels, corner)
                self._columns.append(column)
        finally:
            device.run(mx.clear_cache)

    @device.job
    def solve(self, rows: np.ndarray) -> np.ndarray:
        solved = mx.zeros((len(rows), 0))
        for (inverse, below), part in zip(
            self._columns[::-1], self._forward(rows)[::-1], strict=True
        ):
            own = part - solved @ below if below.size else part
            solved = mx.concatenate([own @ inverse, solved], axis=1)
        return device.to_numpy(evaluated(solved, tf32=False))

    @device.job
    def whiten(self, rows: np.ndarray) -> np.ndarray:
        return device.to_numpy(evaluated(mx.concatenate(self._forward(rows), axis=1), tf32=False))

    def _forward(self, rows: np.ndarray) -> list[mx.array]:
        """`rows` times L'^-1, in blocks of columns."""
        rest, parts = mx.array(np.array(rows, np.float32, order="C")), []
        for inverse, below in self._columns:
            parts.append(rest[:, : len(inverse)] @ inverse.T)
            if below.size:
                rest = rest[:, len(inverse) :] - parts[-1] @ below.T
        return parts


@device.job
def _eliminated(
    panels: list[mx.array], corner_inverse: np.ndarray
) -> tuple[tuple[mx.array, mx.array], list[mx.array]]:
    """The first block column of L, and the triangle that remains."""
    height, inverse = len(corner_inverse), mx.array(corner_inverse.astype(np.float32, order="C"))
    below, rest = mx.zeros((0, height)), []
    if panels[1:]:
        below = mx.concatenate([panel[:, :height] for panel in panels[1:]]) @ inverse.T
    for panel in panels[1:]:
        stop = panel.shape[1] - height
        rest.append(panel[:, height:] - below[stop - len(panel) : stop] @ below[:stop].T)
    return evaluated(((inverse, below), rest), tf32=False)


@device.job
def _panels(gram: CentredGram) -> list[mx.array]:
    """The panels of S less its alpha, which is added to each diagonal block in float64."""
    sums = mx.array((gram.sums / np.sqrt(gram.mass)).astype(np.float32))
    panels = []
    for integers in gram.integers:
        stop = integers.shape[1]
        centring = sums[stop - len(integers) : stop, None] * sums[:stop]
        panels.append(mx.array(integers).astype(mx.float32) * gram.unit**2 - centring)
        mx.eval(panels[-1])
    return panels
