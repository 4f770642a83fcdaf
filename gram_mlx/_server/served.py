"""A `Learner` whose every change is on disk before it is acknowledged."""

import base64
import errno
import logging
import os
import threading
import time
from contextlib import nullcontext, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from gram_mlx import Files, Learner, ModelFileError
from gram_mlx._learner.results import Change, Example, Info
from gram_mlx._learner.suggesting import Suggestion
from gram_mlx._system.atomic import StrPath
from gram_mlx._system.journal import Entry, Journal

log = logging.getLogger("gram_mlx")

#: The journal is folded after this many seconds with no change, or once it is this large.
IDLE, MOST_BYTES = 20.0, 4 << 20
#: A table's columns are fitted again whenever its examples double, up to this many.
LAST_REFIT = 4096


@dataclass(frozen=True)
class Holdings:
    """What one version of the model holds. It has no `info` until it has learned something."""

    version: int
    info: Info | None
    examples: list[Example]
    by_id: dict[str | None, Example]
    by_key: dict[str | None, Example]


class ServedModel:
    """Changes go through `change`, one at a time. Readers use `learner`, and take no lock.

    `given` are the arguments of `Learner`, or of `Learner.load` if the file exists.
    """

    def __init__(self, path: StrPath, **given: Any) -> None:
        self.path, self._given = Path(path), given
        #: It grows with each change, so that what is worked out from the model can be cached.
        self.version = 0
        self._lock, self._closing = threading.RLock(), threading.Event()
        self._last_change = time.monotonic()
        self._holdings = Holdings(-1, None, [], {}, {})
        self._journal = _journal_unless_read_only(path)
        try:
            if replayed := self._restore():
                self.save()
                log.info(f"Recovered {replayed:,} changes from the journal, and saved them.")
            self.holdings()
        except BaseException:
            if self._journal:
                self._journal.close()
            raise
        self._saver = threading.Thread(target=self._save_when_idle, daemon=True)
        self._saver.start()

    @property
    def last_info(self) -> Info | None:
        """For what seldom changes, such as the kind of input. It does not wait for a writer."""
        return self._holdings.info

    def keep_inputs(self) -> None:
        """Let a model that is still to be made keep its inputs, unless the user said otherwise."""
        if "keep_inputs" not in self._given:
            self._given["keep_inputs"] = True
            self._restore()

    def holdings(self) -> Holdings:
        if self._holdings.version != self.version:
            with self._lock:
                self._holdings = self._current_holdings()
        return self._holdings

    def change(self, method: str, **arguments: Any) -> Change:
        """Call a method of the `Learner`.

        `learn` also takes `random`, which says how `suggest` chose each example, and the `roles`
        of a new model's columns.
        """
        if self._journal is None:
            raise ValueError(f"{self.path} may not be written, so the model cannot be changed.")
        if arguments.get("examples") is not None:
            arguments["examples"] = [_pack(item) for item in arguments["examples"]]
        entry = {"method": method, "arguments": arguments}
        with self._lock:
            # A call that fails changes nothing, so only what succeeded is written down.
            change = _apply(self.learner, entry)
            try:
                if self.path.exists():
                    self._journal.append(entry)
                else:  # A new model's settings are recorded in its file, which is still small.
                    self._journal.fold(lambda: self.learner.save(self.path))
            except BaseException:
                self._restore()
                raise
            finally:
                self.version += 1
                self._last_change = time.monotonic()
            if self.last_info is None:
                self.holdings()
            elif method == "learn" and self._is_due_for_refit(change):
                try:
                    self.change("rebuild")
                except (ValueError, OSError, MemoryError) as error:  # The change itself stands.
                    log.warning(f"The columns were not fitted again: {error}")
            return change

    def save(self) -> None:
        """Fold the journal into the model's file."""
        with self._lock:
            if journal := self._journal:
                journal.fold(lambda: self.learner.save(self.path) if journal.size else None)

    def close(self) -> None:
        self._closing.set()
        self._saver.join()
        try:
            self.save()
        finally:
            if self._journal:
                self._journal.close()

    def _current_holdings(self) -> Holdings:
        if self._holdings.version == self.version:  # Another thread was quicker.
            return self._holdings
        info, examples = None, []
        with suppress(ValueError):  # There is no model yet, or it is an export.
            info = self.learner.info()
            examples = self.learner.examples()
        return Holdings(
            self.version,
            info,
            examples,
            by_id={each.id: each for each in examples if each.id is not None},
            by_key={each.key: each for each in examples if each.key},
        )

    def _is_due_for_refit(self, change: Change) -> bool:
        """The first rows fix a table's scales and weights, and on the page that may be one row."""
        info, before = self.last_info, change.examples - change.added
        if not (info and info.kind in ("rows", "table") and 0 < before < LAST_REFIT):
            return False
        held = self.holdings().examples if change.examples >= 1 << before.bit_length() else []
        return len(held) == change.examples and all(each.example for each in held)

    def _restore(self) -> int:
        """Become what the file and the journal hold. Returns the number of changes replayed."""
        entries = self._journal.recover() if self._journal else []
        with self._journal.exempt() if self._journal else nullcontext():
            exists = self.path.exists()
            learner = Learner.load(self.path, **self._given) if exists else Learner(**self._given)
        for number, entry in enumerate(entries, 1):
            try:
                _apply(learner, entry)
            except ValueError as error:
                raise ModelFileError(
                    f"Change {number:,} in {self.path}.journal cannot be made again ({error}) "
                    "Put that right and start again, or delete the journal to give up its changes."
                ) from error
        self.learner = learner
        return len(entries)

    def _save_when_idle(self) -> None:
        while (journal := self._journal) and not self._closing.wait(0.1):
            is_idle = journal.size and time.monotonic() - self._last_change > IDLE
            if is_idle or journal.size > MOST_BYTES or journal.is_fold_requested():
                try:
                    self.save()
                except (OSError, ValueError, MemoryError) as error:
                    log.warning(f"{error} The journal still holds the changes.")
                    self._closing.wait(IDLE)


def _journal_unless_read_only(path: StrPath) -> Journal | None:
    try:
        return Journal(path)
    except OSError as error:
        if error.errno not in (errno.EACCES, errno.EROFS) or not os.path.exists(path):
            raise
    log.info(f"{path} may not be written, so it will answer but not learn.")
    return None


def _apply(learner: Learner, entry: Entry) -> Change:
    arguments = dict(entry["arguments"])
    if arguments.get("examples") is not None:
        arguments["examples"] = [_unpack(item) for item in arguments["examples"]]
    picks, roles = arguments.pop("random", None), arguments.pop("roles", None)
    if roles:  # This is never replayed, and the Learner remembers which rows it suggested.
        arguments["examples"] = Files(arguments["examples"], roles=roles)
    elif picks:
        arguments["examples"] = [
            Suggestion(name, item, None, random=is_random)
            for name, item, is_random in zip(
                arguments["ids"], arguments["examples"], picks, strict=True
            )
        ]
    return getattr(learner, entry["method"])(**arguments)


def _pack(item: Any) -> tuple[str, Any]:
    """An example, or a cell of one, as its type and a value that JSON can hold."""
    if isinstance(item, dict):
        return "cells", {name: _pack(cell) for name, cell in item.items()}
    if isinstance(item, os.PathLike):
        return "path", os.path.abspath(item)
    if isinstance(item, bytes):
        return "bytes", base64.b64encode(item).decode()
    if isinstance(item, np.ndarray | np.generic):
        return "plain", item.tolist()
    return "plain", item if isinstance(item, str | int | float | list | None) else str(item)


def _unpack(packed: tuple[str, Any]) -> Any:
    kind, value = packed
    if kind == "cells":
        return {name: _unpack(cell) for name, cell in value.items()}
    return Path(value) if kind == "path" else base64.b64decode(value) if kind == "bytes" else value
