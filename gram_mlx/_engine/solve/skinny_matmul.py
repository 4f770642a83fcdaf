"""A large matrix times a few columns, and the centring of the sums, in C where that is faster."""

from collections.abc import Callable
from itertools import product

import numpy as np

from gram_mlx._engine.features.arrays import on_cache_line, slices
from gram_mlx._engine.features.compiled import Step, extension, noise
from gram_mlx._engine.features.feature_map import FeatureMap
from gram_mlx._engine.features.rows import Rows
from gram_mlx._system.cores import for_each, product_workers, shares, workers

#: Up to this many columns, the time goes to reading the matrix, and the C does that best.
FEW_COLUMNS = 32
#: On x86 it beats converting for BLAS up to this many. A Mac's BLAS has a matrix unit of its own.
_MOST_COLUMNS = 256
#: The C takes one column, or rows of a multiple of this many bytes.
_ROW_BYTES = 64
#: NumPy converts this many rows at a time, so that they are used from the cache.
_TILE = 256
#: A product of fewer multiply-adds than this is done before a thread could start.
LEAST_SHARED = 2**18


def as_columns(rows: np.ndarray, dtype: type) -> np.ndarray:
    """The transpose of `rows`, padded with zeros to a width that the C takes."""
    padding = 0 if len(rows) == 1 else -len(rows) % (_ROW_BYTES // np.dtype(dtype).itemsize)
    columns = on_cache_line((rows.shape[1], len(rows) + padding), dtype)
    columns[:, : len(rows)] = rows.T
    return columns


def matmul(matrix: np.ndarray, columns: np.ndarray, plus: np.ndarray | None = None) -> np.ndarray:
    """`matrix @ columns + plus` in float64, on all cores. `matrix` is int8 features, or float64."""
    width, is_real = columns.shape[1], matrix.dtype == np.float64
    columns = np.ascontiguousarray(columns) if is_real else as_columns(columns.T, np.float64)
    shape = len(matrix), columns.shape[1]
    out = np.zeros(shape) if is_real else on_cache_line(shape, np.float64)

    def multiply(part: slice) -> None:
        with np.errstate(all="ignore"):  # Weights that overflow are refused later.
            if len(columns) == 1:  # An outer product, for which NumPy's matmul is slow.
                np.multiply(matrix[part], columns, out=out[part])
            elif is_real and width > 1:
                np.matmul(matrix[part], columns, out=out[part])
            else:
                add_product(out[part], matrix[part], columns)
            if plus is not None:
                out[part, :width] += plus[part]

    count = 1 if matrix.size * width < LEAST_SHARED else product_workers() if is_real else workers()
    for_each(multiply, shares(len(out), count))
    return out[:, :width]


def features_times(feature_map: FeatureMap, rows: Rows, vector: np.ndarray) -> np.ndarray:
    """Z @ `vector` in float64, for the integer features Z, which are made a tile at a time."""
    out, column = np.zeros((len(rows), 1)), np.ascontiguousarray(vector)[:, None]

    def multiply(part: slice) -> None:
        fill = feature_map.filler(rows[part])
        scratch = np.empty((2 * _TILE, len(out[part])), np.int8)
        for tile in slices(feature_map.size, len(scratch)):
            block = scratch[: len(column[tile])]
            fill(tile, block)
            add_product(out[part], block.T, column[tile])

    for_each(multiply, slices(len(rows), _TILE))
    return out[:, 0]


def _add_in_numpy(out: np.ndarray, matrix: np.ndarray, columns: np.ndarray) -> None:
    with np.errstate(all="ignore"):  # Weights that overflow are refused later.
        if matrix.dtype == out.dtype:
            out += matrix @ columns
            return
        # One buffer serves every tile. Fresh ones would cost a third more, in page faults.
        scratch = np.empty_like(matrix[: 2 * _TILE, : 2 * _TILE], out.dtype)
        for rows, part in product(*(slices(length, 2 * _TILE) for length in matrix.shape)):
            tile = scratch[: len(out[rows]), : len(columns[part])]
            tile[...] = matrix[rows, part]
            out[rows] += tile @ columns[part]


def _add_in_c(instructions: str, out: np.ndarray, matrix: np.ndarray, columns: np.ndarray) -> None:
    transposed = matrix.strides[1] != matrix.itemsize
    stored = matrix.T if transposed else matrix
    is_in_rows = stored.strides[1] == matrix.itemsize and matrix.flags.aligned
    most = {"plain": 0, "neon": FEW_COLUMNS}.get(instructions, _MOST_COLUMNS)
    if matrix.dtype == np.int64 or not is_in_rows:
        _add_in_numpy(out, matrix, columns)
    elif columns.shape[1] == 1:
        extension.add_matvec(instructions, stored, transposed, columns[:, 0], out[:, 0])
    elif columns.shape[1] <= most and matrix.itemsize < 8:
        extension.add_skinny(instructions, stored, transposed, columns, out)
    else:
        _add_in_numpy(out, matrix, columns)


def _try_adding(add_product: Callable[..., None]) -> list[np.ndarray]:
    # The sums of these integers stay below 2**53 and 2**24, so no order of adding rounds them.
    sums, features = noise((70, 67), np.int32) >> 8, noise((70, 67), np.int8)
    cases = [(sums, np.int16, float), (features, np.int16, float), (sums / 4, np.int8, float)]
    results = []
    for given, entries, dtype in [*cases, (features.astype(np.float32), np.int8, np.float32)]:
        for matrix, width in product((given, given.T), (1, 16, 32, 80)):
            columns = noise((len(matrix.T), width), entries).astype(dtype)
            results.append(np.ones((len(matrix), width), dtype))
            add_product(results[-1], matrix, columns)
    return results


def _centre_in_numpy(
    sums: np.ndarray, scale: float, left: np.ndarray, right: np.ndarray, out: np.ndarray
) -> None:
    for part in slices(len(right), _TILE // 4):
        out[:, part] = sums[:, part] * scale - np.outer(left, right[part])


def _centre_in_c(
    instructions: str,
    sums: np.ndarray,
    scale: float,
    left: np.ndarray,
    right: np.ndarray,
    out: np.ndarray,
) -> None:
    if (sums.dtype, out.dtype) == (np.int32, np.float32) and sums.flags.aligned:
        extension.centre(instructions, sums, scale, left, right, out.T)
    else:
        _centre_in_numpy(sums, scale, left, right, out)


def _try_centring(centre: Callable[..., None]) -> list[np.ndarray]:
    out = np.zeros((70, 67), np.float32, order="F")
    left, right = (noise((length,), np.int16) / 7 for length in out.shape)
    centre(noise(out.shape, np.int32), 0.3, left, right, out)
    return [out]


#: `add_product(out, matrix, columns)` does `out += matrix @ columns`, for a result of `as_columns`:
#: float64 for a matrix of integers, and float32 for one of float32.
add_product = Step(_add_in_numpy, _add_in_c, _try_adding)
#: `centre(sums, scale, left, right, out)` writes `sums * scale - outer(left, right)`, worked out
#: in float64, to an array in Fortran order.
centre = Step(_centre_in_numpy, _centre_in_c, _try_centring)
