"""The optional C extension, its packed matrices, and steps that use it where it matches NumPy."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from hashlib import shake_128
from importlib import import_module
from typing import Any

import numpy as np

from gram_mlx._engine.features.arrays import on_cache_line

#: Rows are packed in strips of this many.
STRIP = 32
_COLUMNS_AT_ONCE = 8

extension: Any = None
#: Why there is no extension.
absence: str | None = None
try:
    extension = import_module("gram_mlx._native")
except ModuleNotFoundError:
    absence = (
        "The C extension was not built when gram-mlx was installed. Install a C compiler and "
        "Python's headers, and then install gram-mlx again with pip's --no-cache-dir"
    )
except ImportError as error:
    absence = f"The C extension does not load ({error}). Install gram-mlx again"


def instruction_sets() -> list[str]:
    """Those that the extension can use on this processor, fastest first."""
    return extension.instruction_sets() if extension else []


def noise(shape: tuple[int, ...], dtype: Any) -> np.ndarray:
    """Fixed random bits, for trying a fast path. They cost no import of numpy.random."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    return np.frombuffer(shake_128(str(shape).encode()).digest(size), dtype).reshape(shape)


@dataclass(frozen=True)
class Step:
    """One computation, written in NumPy and in C. Calling it runs the fastest that is right."""

    in_numpy: Callable[..., Any]
    #: Takes the name of an instruction set first.
    in_c: Callable[..., Any]
    #: Runs either one on hard inputs, and returns the results.
    trial: Callable[[Callable[..., Any]], list[np.ndarray]]

    def __call__(self, *arguments: Any) -> Any:
        return self.fastest(*arguments)

    @cached_property
    def fastest(self) -> Callable[..., Any]:
        for name in instruction_sets():
            candidate = partial(self.in_c, name)
            if all(map(np.array_equal, self.trial(candidate), self.trial(self.in_numpy))):
                return candidate
        return self.in_numpy


@dataclass(frozen=True, eq=False)
class Packed:
    """An int8 matrix as the C multiplies it. _engine/kernels/c/native.h gives the layout.

    A slice of its rows, which must start on a strip, shares its memory.
    """

    instructions: str
    strips: np.ndarray
    #: int32: the sum of each row.
    sums: np.ndarray

    @classmethod
    def empty(cls, instructions: str, rows: int, columns: int) -> "Packed":
        count, width = _round_up(rows, STRIP) // STRIP, _round_up(columns, _COLUMNS_AT_ONCE) * STRIP
        return cls(instructions, on_cache_line((count, width), np.int8), np.empty(rows, np.int32))

    @classmethod
    def of(cls, instructions: str, values: np.ndarray) -> "Packed":
        packed = cls.empty(instructions, *values.shape)
        packed.fill(np.ascontiguousarray(values))
        return packed

    def __len__(self) -> int:
        return len(self.sums)

    def __getitem__(self, rows: slice) -> "Packed":
        start, stop, _ = rows.indices(len(self))
        assert start % STRIP == 0
        strips = self.strips[start // STRIP : _round_up(stop, STRIP) // STRIP]
        return Packed(self.instructions, strips, self.sums[rows])

    def fill(self, values: np.ndarray) -> None:
        extension.pack(self.instructions, values, self.strips, self.sums)

    def add_product(
        self, right: "Packed", out: np.ndarray, sign: int = 1, diagonal: int | None = None
    ) -> None:
        """`out += sign * self @ right.T`, in int32. Entries above `diagonal` may be left out."""
        last = len(right) if diagonal is None else diagonal
        extension.multiply(
            self.instructions, self.strips, right.strips, right.sums, out, sign, last
        )


def _round_up(number: int, unit: int) -> int:
    return -(-number // unit) * unit


def _try_transposing(transpose: Callable[..., None]) -> list[np.ndarray]:
    out = np.zeros((19, 75), np.int8)
    transpose(noise((75, 19), np.int8), out)
    return [out]


#: `transpose(values, out)` writes `values.T` to `out`. Both are int8, with contiguous rows.
transpose = Step(
    lambda values, out: np.copyto(out, values.T),
    lambda instructions, values, out: extension.transpose(instructions, values, out),
    _try_transposing,
)
