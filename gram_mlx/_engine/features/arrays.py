"""Bring a user's X to NumPy, or say what is wrong with it."""

import sys
from typing import Any

import numpy as np

from gram_mlx._system import device

#: Element-wise work goes in pieces of this many numbers, so that it stays in the cache.
_PIECE = 2**16
_CACHE_LINE = 64


class _NotNumbersError(ValueError, TypeError):
    """Bad input is a ValueError throughout, and scikit-learn expects a TypeError for this case."""


def to_host(values: Any) -> Any:
    """An MLX array or torch tensor as a NumPy array. Anything else passes through."""
    if isinstance(values, np.ndarray | np.generic):
        return values
    library = {kind.__module__.partition(".")[0] for kind in type(values).__mro__}
    if "mlx" in library:
        import mlx.core as mx

        if values.dtype != mx.bfloat16:
            return device.to_numpy(values)
        mx.eval(values)  # Only the thread that built a lazy array can evaluate it.
        # NumPy has no bfloat16; float32 holds each one exactly.
        return device.run(lambda: device.to_numpy(values.astype(mx.float32)))
    if "torch" in library:
        values = values.detach().cpu().to_dense()
        narrow = values.is_floating_point() and values.element_size() < 4
        return (values.float() if narrow else values).numpy()
    return values


def as_matrix(X: Any) -> np.ndarray:
    """X as a real 2-D array with at least one row and column. It is copied only if it must be."""
    if hasattr(X, "tocsr"):
        raise _NotNumbersError("X is sparse, and only dense data is supported. Pass X.toarray().")
    if "numpy.ma" in sys.modules and np.ma.is_masked(X):  # It is slow to import.
        raise ValueError("X has masked entries. Fill them in, or drop their rows.")
    X = [to_host(row) for row in X] if isinstance(X, list | tuple) else to_host(X)
    try:
        matrix = np.asarray(X)
        if _has_a_vector_a_cell(matrix):
            matrix = np.asarray([to_host(cell) for cell in matrix.ravel()])
        if matrix.dtype.kind == "O":
            matrix = matrix.astype(np.float64)
    except (TypeError, ValueError, OverflowError) as error:
        raise _NotNumbersError(
            f"X is not a table of numbers ({error}). Pass one vector a row, all of one length."
        ) from error
    if matrix.dtype.kind == "c":
        raise ValueError("Complex data not supported. Pass real and imaginary parts as columns.")
    if matrix.dtype.kind not in "fiub":
        raise _NotNumbersError(
            f"X holds text or other non-numbers (dtype {matrix.dtype}). Pass vectors: "
            "gram_mlx.encoders makes them from texts and images."
        )
    if matrix.shape[:1] == (0,):
        raise ValueError("X has no rows. Pass at least one, or skip the empty batch.")
    if matrix.ndim != 2:
        raise ValueError(
            f"X has shape {matrix.shape}, and must be (rows, columns). Reshape your data: "
            "X.reshape(1, -1) for a single row, X.reshape(len(X), -1) for many."
        )
    if matrix.shape[1] == 0:
        raise ValueError(
            f"X has 0 feature(s) (shape={matrix.shape}) while a minimum of 1 is required."
        )
    return matrix


def _has_a_vector_a_cell(array: np.ndarray) -> bool:
    """As a table's column of embeddings has, whether it is passed alone or as a table of one."""
    return (
        array.dtype.kind == "O"
        and array.shape[1:] in {(), (1,)}
        and any(isinstance(cell, list | tuple) or getattr(cell, "ndim", 0) for cell in array.flat)
    )


def require_finite(matrix: np.ndarray, first_row: int = 0) -> None:
    """Name the first NaN or infinity in `matrix`, whose rows are numbered from `first_row`."""
    bad = ~np.isfinite(matrix)
    if bad.any():
        row, column = np.unravel_index(bad.argmax(), bad.shape)
        what = "NaN" if np.isnan(matrix[row, column]) else "infinity"
        raise ValueError(
            f"X contains {what} at row {first_row + row}, column {column} (counting from 0). "
            "Drop that row or fill in the value."
        )


def read_only(array: np.ndarray) -> np.ndarray:
    array.flags.writeable = False
    return array


def slices(length: int, size: int) -> list[slice]:
    return [slice(start, start + size) for start in range(0, length, size)]


def pieces(rows: int, columns: int) -> list[slice]:
    """A matrix's rows, in parts that fit the cache."""
    return slices(rows, max(1, _PIECE // max(1, columns)))


def on_cache_line(shape: tuple[int, int], dtype: type) -> np.ndarray:
    """Zeros that start on a cache line, so that no wide load has to touch two."""
    size = shape[0] * shape[1] * np.dtype(dtype).itemsize
    memory = np.zeros(size + _CACHE_LINE, np.int8)
    return memory[-memory.ctypes.data % _CACHE_LINE :][:size].view(dtype).reshape(shape)


def adjacent(array: np.ndarray) -> np.ndarray:
    """`array` as C reads it: in order, and aligned. It is copied only if it must be."""
    return array if array.flags.c_contiguous and array.flags.aligned else array.copy()
