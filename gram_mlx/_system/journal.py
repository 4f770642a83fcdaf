"""The changes to a served model that its file does not hold yet.

`gram-mlx serve` appends each change to MODEL.journal, and now and then saves the model and deletes
the journal. Whoever else opens or saves a model calls `check_readable` or `check_writable` first.

A line is a CRC-32 of all the entries so far, a space, and an entry in JSON. An entry is a change,
or a mark: {"model": fingerprint} says that the file with that fingerprint holds all that is above.
"""

import fcntl
import hashlib
import json
import os
import shutil
import time
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import Any

from gram_mlx._system.atomic import StrPath, _beside, _opened, _resolved, _sync, locked, replacing
from gram_mlx._system.errors import ModelFileError

Entry = dict[str, Any]

#: How long a reader waits for the server to save, in seconds.
PATIENCE = 120.0
#: A save is due once the journal, or the copies of its files, have this many bytes.
MOST_BYTES, MOST_COPIED = 4 << 20, 256 << 20
#: The model that this thread is loading on behalf of its server.
_exempt: ContextVar[Path | None] = ContextVar("exempt", default=None)


def check_readable(path: StrPath) -> None:
    """Return once the file holds every acknowledged change. A running server is asked to save."""
    model = _resolved(path)
    if model == _exempt.get() or not os.path.exists(_journal_of(model)):
        return
    # A server that is loading must not wait for another, which may be waiting for it in turn.
    if _server_of(model) and not _exempt.get():
        request, deadline = _beside(model, "save-request"), time.monotonic() + PATIENCE
        with suppress(OSError):
            request.touch()
            while request.exists() and _server_of(model) and time.monotonic() < deadline:
                time.sleep(0.05)
            if not request.exists():
                return
    if server := _server_of(model):
        raise ModelFileError(
            f"{path} is being served by {server}, which has changes that it has not saved. "
            "Try again when it is idle, or stop it."
        )
    _require_no_journal(path)


def check_writable(path: StrPath) -> None:
    """Raise if a server has this model, or left changes behind. Call it with the file locked."""
    _require_no_server(path)
    _require_no_journal(path)


def is_journal(path: StrPath) -> bool:
    """Whether a model has, or would have, its journal at this path."""
    resolved = _resolved(path)
    return resolved.suffix.lower() == ".journal" and resolved.with_suffix("").is_file()


class Journal:
    """Makes this process the model's only writer, until it calls `close` or dies."""

    def __init__(self, path: StrPath) -> None:
        self._model = _resolved(path)
        self.path = _journal_of(self._model)
        self._request = _beside(self._model, "save-request")
        self._copies = _beside(self._model, "inputs")
        #: The length in bytes of its whole lines. Anything after them was never acknowledged.
        self.size = 0
        self._checksum = self._copied = 0
        with locked(path):
            _require_no_server(path)
            self._saved = _fingerprint(self._model)
            self._claim = _beside(self._model, "serving").open("w")
            with suppress(OSError):  # On a volume with no locks, `locked` has warned.
                fcntl.flock(self._claim, fcntl.LOCK_EX)
            print(f"process {os.getpid()}", file=self._claim, flush=True)

    def close(self) -> None:
        Path(self._claim.name).unlink(missing_ok=True)
        self._claim.close()

    @contextmanager
    def exempt(self) -> Iterator[None]:
        """Let this thread load the model."""
        token = _exempt.set(self._model)
        try:
            yield
        finally:
            _exempt.reset(token)

    def recover(self) -> list[Entry]:
        """The changes that the model's file lacks, in order."""
        entries, current = self._read(), _fingerprint(self._model)
        marks = [at for at, entry in enumerate(entries) if entry == {"model": current}]
        if not marks and any("model" not in entry for entry in entries):
            raise ModelFileError(
                f"{self.path} holds changes to a version of {self._model} that is not there now. "
                "Put that version back, or delete the journal to give them up."
            )
        changes = [entry for entry in entries[max(marks, default=0) :] if "model" not in entry]
        if not changes:
            self.delete()
        return changes

    @contextmanager
    def recording(self, entry: Entry) -> Iterator[None]:
        """The entry is on disk once the block has succeeded. Otherwise the journal is as it was.

        All but its line's end is written first, so that a full disk is noticed before the block.
        """
        entries = [entry] if self.size else [{"model": self._saved}, entry]
        data, checksum = _lines(entries, self._checksum)
        # It holds texts, which the model's own file may not, so only its owner may read it.
        descriptor = os.open(self.path, os.O_WRONLY | os.O_CREAT | os.O_NOFOLLOW, 0o600)
        try:
            if not self.size:
                _sync_path(self.path.parent)
            os.ftruncate(descriptor, self.size)
            written = 0
            while written < len(data) - 1:
                written += os.pwrite(descriptor, data[written:-1], self.size + written)
            yield
            os.pwrite(descriptor, data[-1:], self.size + written)
            _sync(descriptor)
        except BaseException:
            os.ftruncate(descriptor, self.size)
            if not self.size:
                self.delete()
            raise
        finally:
            os.close(descriptor)
        self.size, self._checksum = self.size + len(data), checksum

    def copy(self, path: StrPath) -> str:
        """Keep a file as it is now, until the next save. Returns its content hash."""
        self._copies.mkdir(0o700, exist_ok=True)
        draft = Path(shutil.copyfile(path, self._copies / "draft"))
        _sync_path(draft)
        self._copied += draft.stat().st_size
        draft.replace(self._copies / (digest := _hash_of(draft)))
        _sync_path(self._copies)
        return digest

    def original(self, path: str, digest: str) -> Path | bytes:
        """The path while its file has that content, and otherwise the content of our copy."""
        if digest and _hash_of(path) == digest:
            return Path(path)
        if digest and _hash_of(self._copies / digest) == digest:
            return (self._copies / digest).read_bytes()
        raise ValueError(f"{path} is gone, or has changed since it was labelled.")

    def is_save_due(self) -> bool:
        is_lost = self._saved and not self._model.exists()
        is_large = self.size > MOST_BYTES or self._copied > MOST_COPIED
        return bool(is_lost or is_large or self._request.exists())

    def is_replaced(self) -> bool:
        """Whether the model's path has a file that this server has neither loaded nor saved."""
        return _fingerprint(self._model) not in (None, self._saved)

    def save(self, write: Callable[[Path], None]) -> None:
        """Replace the model's file by what `write` writes, which has every change."""
        with replacing(self._model) as draft:
            # A name that is new each time, so that `write` need not compare it with its last save.
            write(written := draft.with_name(os.urandom(8).hex()))
            saved = _fingerprint(written.replace(draft))
            if self.size:
                with self.recording({"model": saved}):
                    pass
            if self.is_replaced():
                raise ModelFileError(f"{self._model} was replaced while it was being saved.")
        self._saved = saved
        with suppress(OSError):  # The mark makes a journal that stays harmless.
            self.delete()

    def delete(self) -> None:
        """Call it only when a file holds every change."""
        self.path.unlink(missing_ok=True)
        self.size = self._checksum = self._copied = 0
        shutil.rmtree(self._copies, ignore_errors=True)
        self._request.unlink(missing_ok=True)

    def _read(self) -> list[Entry]:
        data = self.path.read_bytes() if self.path.exists() else b""
        if data.startswith(b'{"model"'):
            data = _migrated(self.path, data)
        *lines, unfinished = data.split(b"\n")
        entries, checksum = list[Entry](), 0
        for line in lines:
            if not _is_sound(line, checksum):
                raise _damaged(self.path, len(entries) + 1)
            entries.append(json.loads(line[9:]))
            checksum = int(line[:8], 16)
        if _is_sound(unfinished[:-1], checksum):  # It is whole, so its line's end is damaged.
            raise _damaged(self.path, len(entries) + 1)
        self.size, self._checksum = len(data) - len(unfinished), checksum
        return entries


def _lines(entries: Iterable[Entry], checksum: int) -> tuple[bytes, int]:
    """The lines that follow one with this checksum, and the checksum of the last of them."""
    lines = []
    for text in (json.dumps(entry).encode() for entry in entries):
        checksum = zlib.crc32(text, checksum)
        lines.append(b"%08x %b\n" % (checksum, text))
    return b"".join(lines), checksum


def _is_sound(line: bytes, checksum_before: int) -> bool:
    return len(line) > 9 and line[:9] == b"%08x " % zlib.crc32(line[9:], checksum_before)


def _damaged(path: Path, line: int) -> ModelFileError:
    return ModelFileError(
        f"{path} is damaged in line {line:,}. Restore it from a copy, or delete that line and "
        "all below it to give up their changes."
    )


def _migrated(path: Path, data: bytes) -> bytes:
    """Rewrite a journal of format 3, which has no checksums, one call a line, and bare paths."""

    def with_hash(kind: str, value: Any) -> tuple[str, Any]:
        if kind == "cells":
            return kind, {name: with_hash(*cell) for name, cell in value.items()}
        return ("file", [value, _hash_of(value)]) if kind == "path" else (kind, value)

    entries = []
    for number, line in enumerate(data.split(b"\n")[:-1], 1):
        try:
            entry = json.loads(line)
            if examples := entry.get("arguments", {}).get("examples"):
                entry["arguments"]["examples"] = [with_hash(*each) for each in examples]
        except (ValueError, TypeError, AttributeError) as error:
            raise _damaged(path, number) from error
        if "folding" not in entry:
            entries.append(entry if "model" in entry else {"calls": [entry]})
    with replacing(path) as draft:
        draft.write_bytes(migrated := _lines(entries, 0)[0])
    return migrated


def _fingerprint(model: Path) -> str | None:
    """A safetensors file starts with the length of its header, and ours holds every checksum."""
    if not model.exists():
        return None
    with model.open("rb") as file:
        length = min(int.from_bytes(file.read(8), "little"), model.stat().st_size)
        return hashlib.sha256(file.read(length)).hexdigest()


def _hash_of(path: StrPath) -> str:
    """Empty for a file that is gone."""
    if not os.path.isfile(path):
        return ""
    digest = hashlib.sha256()
    with open(path, "rb") as file:
        while block := file.read(1 << 20):
            digest.update(block)
    return digest.hexdigest()


def _sync_path(path: Path) -> None:
    with _opened(path) as descriptor:
        _sync(descriptor)


def _journal_of(model: Path) -> Path:
    return model.parent / f"{model.name}.journal"


def _server_of(model: Path) -> str | None:
    """The process that serves the model. One that was killed has left its file, but no lock."""
    with suppress(OSError), _beside(model, "serving").open() as claim:
        try:
            fcntl.flock(claim, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return claim.read().strip() or "another process"
    return None


def _require_no_server(path: StrPath) -> None:
    if server := _server_of(_resolved(path)):
        raise ModelFileError(
            f"{path} is being served by {server}, so nothing else may change it. "
            "Make the change on its page or through its routes, or stop it first."
        )


def _require_no_journal(path: StrPath) -> None:
    if os.path.exists(journal := _journal_of(_resolved(path))):
        raise ModelFileError(
            f"{path} was being served, and its last changes are still in {journal.name}. "
            f"Run `gram-mlx serve {path}`, which saves them as it starts."
        )
