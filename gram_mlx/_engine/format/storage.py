"""The model file: a codec's header and arrays in one safetensors file, with checksums."""

import hashlib
import json
import os
import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from itertools import islice
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save_file

from gram_mlx._engine.features.arrays import read_only
from gram_mlx._engine.format import codec, migrations
from gram_mlx._engine.format.codec import Arrays, Header
from gram_mlx._engine.model import Model
from gram_mlx._engine.model.model import Contents
from gram_mlx._engine.solve.readout import Readout
from gram_mlx._engine.sums.numbers import TargetsTooLargeError
from gram_mlx._system import journal
from gram_mlx._system.atomic import StrPath, replacing
from gram_mlx._system.errors import FileChangedError, ModelFileError
from gram_mlx._system.extras import upgrade_advice
from gram_mlx._system.outputs import check_output

_KEY = "gram-mlx"


def save(model: Model, path: StrPath, readout_only: bool = False) -> None:
    # The file's lock comes first, so that a bad path is refused before a long solve.
    with replacing(path) as draft:
        journal.check_writable(path)
        _require_unchanged(model, path)
        if readout_only or model.readout_only:
            check_output(path, may_replace=_is_export)
        with model.lock:
            model.solution.discard_updates()
            readout = model.predictor().readout if readout_only else _readout_if_any(model)
            header, arrays = codec.pack(model, readout, readout_only)
            contents = model.contents()
        header["checksums"] = {name: zlib.crc32(array.data) for name, array in arrays.items()}
        text = json.dumps(header)
        envelope = json.dumps({"header": text, "crc32": zlib.crc32(text.encode())})
        try:
            save_file(arrays, draft, metadata={_KEY: envelope})
        except SafetensorError as error:
            raise _disk_fault(error) or error from error
    if model.readout_only or not readout_only:
        _remember(model, path, envelope, contents)


def file_version(path: StrPath) -> str | None:
    """Equal only for files of the same content, whose checksums are in their headers.

    None for a file that holds no model.
    """
    try:
        with safe_open(os.fspath(path), "numpy", backend="pread") as file:
            return _version((file.metadata() or {})[_KEY])
    except (SafetensorError, KeyError):
        return None


def load(path: StrPath) -> Model:
    """Open a model. Its triangle is read, and checked, when something first needs it."""
    name = os.fspath(path)
    journal.check_readable(path)
    with open(name, "rb"):  # Python's errors name the path and the cause; the library's do not.
        pass
    with _reading(name):
        # The handle outlives a save over the path. A memory map would too, but it would count
        # towards the process's memory, and crash it if the file were cut short.
        file = safe_open(name, "numpy", backend="pread")
        header = _header(name, file.metadata() or {})
        slices = {key: file.get_slice(key) for key in file.keys()}  # noqa: SIM118
        found = {key: (part.get_dtype(), tuple(part.get_shape())) for key, part in slices.items()}
        if found != migrations.layout(header):
            raise ValueError("its arrays are not those that its header describes")

        def read(key: str) -> np.ndarray:
            with _reading(name):
                array = file.get_tensor(key)
                if zlib.crc32(array.data) != header["checksums"][key]:
                    raise ValueError(f"the checksum of {key} is wrong")
                return read_only(array)

        model = codec.unpack(*migrations.upgraded(header, read), lambda: _reading(name))
    _remember(model, name, file.metadata()[_KEY], model.contents())
    return model


def pickled(model: Model) -> tuple[Header, Arrays]:
    """What a pickle holds of a model. This solves nothing."""
    with model.lock:
        model.solution.discard_updates()
        readout = model.solution.readout
        is_current = model.readout_only or (readout and readout.alpha == model.settings.alpha)
        header, arrays = codec.pack(model, readout if is_current else None, readout_only=False)
        return header | {"file_versions": dict(model.file_versions)}, arrays


def unpickled(header: Header, arrays: Arrays) -> Model:
    upgraded = migrations.upgraded(header, lambda name: read_only(arrays[name]))
    model = codec.unpack(*upgraded, nullcontext)
    model.file_versions.update(header.get("file_versions", {}))
    return model


def _remember(model: Model, path: StrPath, envelope: str, contents: Contents) -> None:
    """The contents of only two files are held, or a run of checkpoints would fill the memory."""
    real = os.path.realpath(path)
    model.file_versions[_path_hash(path)] = _version(envelope)
    model.file_contents = dict(islice(model.file_contents.items(), 1)) | {real: contents}


def _path_hash(path: StrPath) -> str:
    """A pickle holds this in place of the path, which would give away the user's folders."""
    return hashlib.sha256(os.fsencode(os.path.realpath(path))).hexdigest()


def _version(envelope: str) -> str:
    return hashlib.sha256(envelope.encode()).hexdigest()


def _require_unchanged(model: Model, path: StrPath) -> None:
    known = model.file_versions.get(_path_hash(path))
    if known and os.path.isfile(path) and file_version(path) != known:
        raise FileChangedError(
            f"Nothing was saved: {path} has changed since this model was loaded or last saved. To "
            "keep both versions, save under another name. To join them, call a Learner's `merge` "
            "with that path, and save again. `Learner.open` makes other writers wait instead."
        )


def _readout_if_any(model: Model) -> Readout | None:
    """The sums of targets too large to solve are still worth saving."""
    with suppress(TargetsTooLargeError):
        return None if model.is_empty() else model.readout()
    return None


def _is_export(path: StrPath) -> bool:
    """An export can be made again. A full model, even a damaged one, may be the only copy."""
    try:
        return load(path).readout_only
    except ModelFileError:
        return False


def _header(name: str, metadata: dict[str, str]) -> Header:
    if _KEY not in metadata:
        raise ModelFileError(
            f"{name} is a safetensors file, but not a gram-mlx model. "
            "Give a file that `save()` or `gram-mlx learn` wrote."
        )
    envelope = json.loads(metadata[_KEY])
    if zlib.crc32(envelope["header"].encode()) != envelope["crc32"]:
        raise ValueError("the checksum of its header is wrong")
    header: dict[str, Any] = json.loads(envelope["header"])
    if header["version"] > codec.VERSION:
        raise ModelFileError(
            f"{name} has format version {header['version']}, newer than the {codec.VERSION} "
            "that this release reads. " + upgrade_advice()
        )
    return header


@contextmanager
def _reading(name: str) -> Iterator[None]:
    """Whatever a malformed file trips over becomes one error that names the file."""
    malformed = (ValueError, TypeError, LookupError, AttributeError, OverflowError, RecursionError)
    try:
        yield
    except ModelFileError:
        raise
    except (SafetensorError, *malformed) as error:
        cause = f"{error} is missing" if isinstance(error, KeyError) else error
        raise _disk_fault(error) or ModelFileError(
            f"{name} is damaged, or is not a gram-mlx model: {cause}. "
            "Check the path, which a command takes first, or restore the file from a copy."
        ) from error


def _disk_fault(error: Exception) -> OSError | None:
    """safetensors reports a failure of the disk only in the text of its own error."""
    found = isinstance(error, SafetensorError) and re.search(r"\(os error (\d+)\)", str(error))
    return OSError(int(found[1]), os.strerror(int(found[1]))) if found else None
