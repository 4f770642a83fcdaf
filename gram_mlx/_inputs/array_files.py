"""The arrays of an .npy, .npz or safetensors file, read a few rows at a time. Nothing unpickles."""

import json
import math
import os
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from tokenize import TokenError
from typing import IO

import numpy as np
from safetensors import SafetensorError, safe_open

SAFETENSORS_TYPES = {
    **{"F64": "<f8", "F32": "<f4", "F16": "<f2", "BF16": "<u2", "BOOL": "?"},
    **{f"{sign}{8 * size}": f"<{sign.lower()}{size}" for sign in "IU" for size in (1, 2, 4, 8)},
}
DAMAGE = (
    *(ValueError, TypeError, EOFError, SyntaxError, TokenError, RuntimeError),
    *(zipfile.BadZipFile, zlib.error, SafetensorError),
)


@dataclass(frozen=True)
class StoredArray:
    path: str
    member: str | None  # its name inside a zip file
    offset: int
    shape: tuple[int, ...]
    dtype: np.dtype
    fortran: bool = False
    bfloat16: bool = False

    def read(self) -> np.ndarray:
        with self._open() as file:
            return self._take(file, self.shape)

    def chunks(self, rows: int) -> Iterator[np.ndarray]:
        starts = range(0, self.shape[0], rows)
        if self.fortran:  # stored by column, so no row is whole before the end
            whole = self.read()
            yield from (whole[start : start + rows] for start in starts)
            return
        with self._open() as file:
            for start in starts:
                yield self._take(file, (min(rows, self.shape[0] - start), *self.shape[1:]))

    @contextmanager
    def _open(self) -> Iterator[IO[bytes]]:
        if self.dtype.hasobject:
            raise ValueError(
                f"{self.path} holds pickled Python objects, which could run code when read. "
                "Save the array as numbers or strings, for example with .astype(str)."
            )
        with ExitStack() as stack:
            stack.enter_context(_reporting_damage(self.path))
            file: IO[bytes] = stack.enter_context(open(self.path, "rb"))
            if self.member:
                file = stack.enter_context(zipfile.ZipFile(file).open(self.member))
            file.seek(self.offset)
            yield file

    def _take(self, file: IO[bytes], shape: tuple[int, ...]) -> np.ndarray:
        flat = np.frombuffer(file.read(math.prod(shape) * self.dtype.itemsize), self.dtype)
        if self.bfloat16:  # the upper half of a float32
            flat = (flat.astype(np.uint32) << 16).view(np.float32)
        return flat.reshape(shape, order="F" if self.fortran else "C")


def list_arrays(path: str) -> tuple[dict[str, StoredArray], dict[str, str]]:
    """The file's arrays by name, and its text metadata."""
    suffix = Path(path).suffix.lower()
    with _reporting_damage(path), open(path, "rb") as file:
        if suffix == ".npy":
            return {"x": _npy_array(path, None, file, os.path.getsize(path))}, {}
        if suffix == ".safetensors":
            return _safetensors_arrays(path, file)
        with zipfile.ZipFile(file) as archive:
            return {
                entry.filename.removesuffix(".npy"): _npy_array(
                    path, entry.filename, archive.open(entry), entry.file_size
                )
                for entry in archive.infolist()
                if entry.filename.endswith(".npy")
            }, {}


def _npy_array(path: str, member: str | None, file: IO[bytes], size: int) -> StoredArray:
    npy = np.lib.format
    read = npy.read_array_header_1_0 if npy.read_magic(file)[0] == 1 else npy.read_array_header_2_0
    shape, fortran, dtype = read(file)
    needed = 0 if dtype.hasobject else math.prod(shape) * dtype.itemsize
    if min(shape, default=0) < 0 or file.tell() + needed > size:
        raise ValueError("it is cut off")
    return StoredArray(path, member, file.tell(), shape, dtype, fortran)


def _safetensors_arrays(
    path: str, file: IO[bytes]
) -> tuple[dict[str, StoredArray], dict[str, str]]:
    # The library checks the header against the file. It cannot hand NumPy a bfloat16 array, which
    # is what MLX and PyTorch users often save, so the rows are read from the offsets.
    with safe_open(path, framework="numpy") as checked:
        metadata = checked.metadata() or {}
    header = json.loads(file.read(int.from_bytes(file.read(8), "little")))
    header.pop("__metadata__", None)
    return {
        name: StoredArray(
            path,
            None,
            file.tell() + entry["data_offsets"][0],
            tuple(entry["shape"]),
            np.dtype(SAFETENSORS_TYPES[entry["dtype"]]),
            bfloat16=entry["dtype"] == "BF16",
        )
        for name, entry in header.items()
        if entry["dtype"] in SAFETENSORS_TYPES
    }, metadata


@contextmanager
def _reporting_damage(path: str) -> Iterator[None]:
    try:
        yield
    except DAMAGE as error:
        raise ValueError(
            f"{path} is damaged, or is not what its suffix says ({error}). Save it again."
        ) from error
