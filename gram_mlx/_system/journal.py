"""The changes to a served model that its file does not hold yet.

`gram-mlx serve` appends each change to MODEL.journal, as a line of JSON, and now and then folds
them into the model by saving it. Whoever else opens or saves a model calls `check_readable` or
`check_writable` first.
"""

import fcntl
import hashlib
import json
import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import Any

from gram_mlx._system.atomic import StrPath, _beside, _opened, _resolved, _sync, locked
from gram_mlx._system.errors import ModelFileError

Entry = dict[str, Any]

#: How long a reader waits for the server to save, in seconds.
PATIENCE = 120.0
#: Written before each save. If it is the last line and the model has changed, that save succeeded.
_FOLDING: Entry = {"folding": True}
#: The model that this thread is loading or saving on behalf of its server.
_exempt: ContextVar[Path | None] = ContextVar("exempt", default=None)


def check_readable(path: StrPath) -> None:
    """Return once the file holds every acknowledged change. A running server is asked to save."""
    model = _resolved(path)
    if model == _exempt.get() or not os.path.exists(_journal_of(model)):
        return
    # A server that is saving must not wait for another, which may be waiting for it in turn.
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
    model = _resolved(path)
    if model != _exempt.get():
        _require_no_server(path)
        _require_no_journal(path)


class Journal:
    """Makes this process the model's only writer, until it calls `close` or dies."""

    def __init__(self, path: StrPath) -> None:
        self._model = _resolved(path)
        self.path = _journal_of(self._model)
        self._request = _beside(self._model, "save-request")
        #: The length in bytes of its whole lines. Anything after them was never acknowledged.
        self.size = 0
        with locked(path):
            _require_no_server(path)
            self._claim = _beside(self._model, "serving").open("w")
            with suppress(OSError):  # On a volume with no locks, `locked` has warned.
                fcntl.flock(self._claim, fcntl.LOCK_EX)
            print(f"process {os.getpid()}", file=self._claim, flush=True)

    def close(self) -> None:
        Path(self._claim.name).unlink(missing_ok=True)
        self._claim.close()

    @contextmanager
    def exempt(self) -> Iterator[None]:
        """Let this thread load and save the model."""
        token = _exempt.set(self._model)
        try:
            yield
        finally:
            _exempt.reset(token)

    def recover(self) -> list[Entry]:
        """The changes that the model's file lacks, in order."""
        lines = self.path.read_bytes().split(b"\n")[:-1] if self.path.exists() else []
        try:
            entries = [json.loads(line) for line in lines]
        except ValueError as error:
            raise ModelFileError(
                f"{self.path} is damaged: {error}. Delete the damaged line, or the whole file to "
                "give up the changes since the last save."
            ) from error
        if entries and entries[0] != self._heading():
            if entries[-1] != _FOLDING:
                raise ModelFileError(
                    f"{self.path} holds changes to another version of {self._model}. Put that "
                    "version back, or delete the journal to give them up."
                )
            entries = []
        if not entries:
            self.path.unlink(missing_ok=True)
        self.size = sum(len(line) + 1 for line in lines) if entries else 0
        return [entry for entry in entries[1:] if entry != _FOLDING]

    def append(self, entry: Entry) -> None:
        """The entry is on disk when this returns. If it raises, the journal is as it was."""
        entries = [entry] if self.size else [self._heading(), entry]
        data = "".join(json.dumps(each) + "\n" for each in entries).encode()
        # It holds texts, which the model's own file may not, so only its owner may read it.
        descriptor = os.open(self.path, os.O_WRONLY | os.O_CREAT | os.O_NOFOLLOW, 0o600)
        try:
            os.ftruncate(descriptor, self.size)
            written = 0
            while written < len(data):
                written += os.pwrite(descriptor, data[written:], self.size + written)
            _sync(descriptor)
            if not self.size:
                with _opened(self.path.parent) as folder:
                    _sync(folder)
        except OSError:
            os.ftruncate(descriptor, self.size)
            raise
        finally:
            os.close(descriptor)
        self.size += len(data)

    def is_fold_requested(self) -> bool:
        return self._request.exists()

    def fold(self, save: Callable[[], None]) -> None:
        """Call `save`, which writes the model with all its changes, and delete the journal."""
        if self.size:
            self.append(_FOLDING)
        with self.exempt():
            save()
        self.size = 0
        self.path.unlink(missing_ok=True)
        self._request.unlink(missing_ok=True)

    def _heading(self) -> Entry:
        """Names the version of the model that the changes apply to.

        A safetensors file starts with the length of its header, and ours holds every checksum.
        """
        if not self._model.exists():
            return {"model": None}
        with self._model.open("rb") as file:
            length = min(int.from_bytes(file.read(8), "little"), self._model.stat().st_size)
            return {"model": hashlib.sha256(file.read(length)).hexdigest()}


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
