"""Round a row to an integer direction, by single IEEE operations: the same bits on any machine."""

from collections.abc import Callable

import numpy as np

from gram_mlx._engine.features.arrays import adjacent
from gram_mlx._engine.features.compiled import Step, extension, noise

_FLOATS = [np.dtype(kind) for kind in (np.float16, np.float32, np.float64)]


def _in_numpy(values: np.ndarray, levels: int, directions: np.ndarray) -> np.ndarray:
    values = values.astype(np.float64)
    largest = np.abs(values).max(axis=1)
    # On a grid of integers the sum of squares is exact, so the order of adding cannot matter.
    grid = np.rint(values / np.where(largest, largest, 1)[:, None] * 2**16)
    norms = np.sqrt(np.einsum("ij,ij->i", grid, grid))
    directions[...] = np.rint(grid * (levels / norms.clip(1))[:, None])
    return largest * norms / 2**16


def _in_c(instructions: str, values: np.ndarray, levels: int, directions: np.ndarray) -> np.ndarray:
    if values.dtype not in _FLOATS:
        values = values.astype(np.float64)
    lengths = np.empty(len(values))
    extension.round_rows(instructions, adjacent(values), levels, directions, lengths)
    return lengths


def _trial(round_rows: Callable[..., np.ndarray]) -> list[np.ndarray]:
    values = noise((6, 77), np.int16) / np.array([1, 3, 7e3, 1e8, 1, np.inf])[:, None]
    values[4, 0] = 2**17  # Puts every odd value of this row halfway between two of the grid.
    results = []
    with np.errstate(under="ignore"):
        for dtype in _FLOATS:
            directions = np.zeros(values.shape, np.int16)
            results += [directions, round_rows((values / 4).astype(dtype), 2047, directions)]
    return results


#: Takes real rows, a length L and an int16 array, which it fills with the rows at length L.
#: Returns their own lengths: NaN for a row that is not finite, whose direction means nothing.
round_rows = Step(_in_numpy, _in_c, _trial)
