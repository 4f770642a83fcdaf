"""The arrays of an .npy, .npz or safetensors file, read a few rows at a time. Nothing unpickles."""

import math
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from tokenize import TokenError
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open

Parts = Callable[[list[Any]], Iterator[np.ndarray]]  # takes slices in order, or [...] for all

DAMAGE = (
    *(ValueError, TypeError, EOFError, SyntaxError, TokenError, RuntimeError, OverflowError),
    *(zipfile.BadZipFile, zlib.error, SafetensorError),
)


@dataclass(frozen=True)
class StoredArray:
    path: str
    shape: tuple[int, ...]
    dtype: np.dtype
    parts: Parts

    def read(self) -> np.ndarray:
        (whole,) = self._take([...])
        return whole

    def chunks(self, rows: int) -> Iterator[np.ndarray]:
        total = self.shape[0]
        return self._take([slice(at, min(at + rows, total)) for at in range(0, total, rows)])

    def _take(self, slices: list[Any]) -> Iterator[np.ndarray]:
        if self.dtype.hasobject:
            raise ValueError(
                f"{self.path} holds pickled Python objects, which could run code when read. "
                "Save the array as numbers or strings, for example with .astype(str)."
            )
        with _reporting_damage(self.path):
            yield from self.parts(slices)


def list_arrays(path: str, suffix: str = "") -> tuple[dict[str, StoredArray], dict[str, str]]:
    """The file's arrays by name, and its text metadata."""
    suffix = suffix or Path(path).suffix.lower()
    with _reporting_damage(path), open(path, "rb") as file:
        if suffix == ".npy":
            shape, _, dtype = _header(file, Path(path).stat().st_size)
            return {"x": StoredArray(path, shape, dtype, partial(_mapped, path))}, {}
        arrays = {}
        if suffix == ".safetensors":
            with safe_open(path, "numpy") as tensors:
                for name in tensors.keys():  # noqa: SIM118
                    tensor, parts = tensors.get_slice(name), partial(_tensor, path, name)
                    shape = tuple(tensor.get_shape())
                    if tensor.get_dtype().startswith(("BF", "F16", "F32", "F64", "I", "U", "BOOL")):
                        first = next(parts([slice(1) if shape and all(shape) else ...]))
                        arrays[name] = StoredArray(path, shape, first.dtype, parts)
                return arrays, tensors.metadata() or {}
        with zipfile.ZipFile(file) as archive:
            for entry in archive.infolist():
                if entry.filename.endswith(".npy"):
                    shape, _, dtype = _header(archive.open(entry), entry.file_size)
                    parts = partial(_member, path, entry)
                    arrays[entry.filename[:-4]] = StoredArray(path, shape, dtype, parts)
        return arrays, {}


def _mapped(path: str, slices: list[Any]) -> Iterator[np.ndarray]:
    # Mapped anew for each part, or the pages that were read would stay in memory.
    return (np.array(np.load(path, mmap_mode="r")[part]) for part in slices)


def _tensor(path: str, name: str, slices: list[Any]) -> Iterator[np.ndarray]:
    for part in slices:
        with safe_open(path, "numpy") as tensors:
            tensor = tensors.get_slice(name)
            if is_bfloat16 := tensor.get_dtype() == "BF16":  # as MLX and PyTorch users often save
                import ml_dtypes  # noqa: F401 (it teaches NumPy the type)
            array = tensors.get_tensor(name) if part is ... else tensor[part]
        yield array.astype(np.float32) if is_bfloat16 else array


def _member(path: str, entry: zipfile.ZipInfo, slices: list[Any]) -> Iterator[np.ndarray]:
    """NumPy reads a member of an .npz only whole, and cannot map it."""
    with zipfile.ZipFile(path) as archive, archive.open(entry) as file:
        shape, is_by_column, dtype = _header(file, entry.file_size)
        if is_by_column or slices == [...]:
            file.seek(0)
            yield from map(np.lib.format.read_array(file).__getitem__, slices)
            return
        for part in slices:
            size = (part.stop - part.start) * math.prod(shape[1:]) * dtype.itemsize
            yield np.frombuffer(file.read(size), dtype).reshape(-1, *shape[1:])


def _header(file: Any, size: int) -> tuple[tuple[int, ...], bool, np.dtype]:
    npy = np.lib.format
    read = npy.read_array_header_1_0 if npy.read_magic(file)[0] == 1 else npy.read_array_header_2_0
    shape, is_by_column, dtype = read(file)
    needed = 0 if dtype.hasobject else math.prod(shape) * dtype.itemsize
    if min(shape, default=0) < 0 or file.tell() + needed > size:
        raise ValueError("it is cut off")
    return shape, is_by_column, dtype


@contextmanager
def _reporting_damage(path: str) -> Iterator[None]:
    try:
        yield
    except DAMAGE as error:
        raise ValueError(
            f"{path} is damaged, or is not what its suffix says ({error}). Save it again."
        ) from error
