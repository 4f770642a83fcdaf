"""A `Learner` whose every change is on disk before it is acknowledged."""

import base64
import datetime
import errno
import json
import logging
import os
import threading
import time
from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import nullcontext, suppress
from pathlib import Path
from typing import Any

import numpy as np

from gram_mlx import Files, Learner, ModelFileError
from gram_mlx._learner.results import Change, Example, Info, Suggestion
from gram_mlx._system.atomic import StrPath
from gram_mlx._system.journal import Journal

log = logging.getLogger("gram_mlx")

#: The model is saved after this many seconds with no change.
IDLE = 20.0
#: A table's columns are fitted again whenever its examples double, up to this many.
LAST_REFIT = 4096
#: A method's name and its arguments. `learn` also takes, for a pool's examples, their `sources`,
#: whether each was drawn at `random`, and the `roles` of a new model's columns.
Call = tuple[str, dict[str, Any]]


class ServedModel:
    """Changes go through `change`, one at a time. Readers take no lock.

    `given` are the arguments of `Learner`, or of `Learner.load` if the file exists.
    """

    def __init__(self, path: StrPath, **given: Any) -> None:
        self.path, self._given = Path(path), given
        #: It grows with each change, once all below has followed, and from one run to the next.
        self.version = time.time_ns() // 1000
        #: None until the model has learned something.
        self.info: Info | None = None
        #: The examples that it keeps, by id, the oldest first.
        self.held: dict[str, Example] = {}
        #: Each is called, with the lock held, with the ids of the examples that have changed.
        self.watchers: list[Callable[[Collection[str]], None]] = []
        self.lock = threading.RLock()
        #: Where the changes are saved: `path`, unless another program has replaced that file.
        self.saved_as, self.has_changed = self.path, False
        self._notes = self.path.with_name(f".{self.path.name}.notes")
        self._learner: Learner | None = None
        self._closing, self._last_change = threading.Event(), time.monotonic()
        self._journal, self._refusal = _journal_unless_read_only(path), ""
        try:
            if replayed := self._load():
                self.save()
                log.warning(f"Recovered {replayed:,} changes from the journal, and saved them.")
        except BaseException:
            if self._journal:
                self._journal.close()
            raise
        self._saver = threading.Thread(target=self._save_when_due, daemon=True)
        self._saver.start()

    @property
    def learner(self) -> Learner:
        """After a change that could not be written down, it is loaded again."""
        while (learner := self._learner) is None:
            with self.lock:
                if self._learner is None:
                    self._load()
        return learner

    def keep_inputs(self) -> None:
        """Let a model that is still to be made keep its inputs, unless the user said otherwise."""
        if "keep_inputs" not in self._given and self._given.get("keep_examples", True):
            self._given["keep_inputs"] = True
            self._load()

    def change(self, *steps: Call) -> list[Change]:
        """Call methods of the `Learner`. If this raises, none of them has changed anything."""
        with self.lock:
            journal, learner, is_new = self._writable_journal(), self.learner, self.info is None
            packed = [_packed(step, journal) for step in steps]
            changes: list[Change] = []
            try:
                # A new model's settings are recorded only in its file, so it is saved at once.
                with nullcontext() if is_new else journal.recording({"calls": packed}):
                    for call in packed:
                        changes.append(_make(learner, call, journal))
                    info = learner.info()
                    ids, examples = self._changed_examples(learner, info, steps, changes)
                    if is_new:
                        journal.save(learner.save)
            except BaseException:
                if changes:  # The Learner holds what the disk does not.
                    self._learner = None
                raise
            self.has_changed, self._last_change = True, time.monotonic()
            self.info = info
            self.publish(ids, examples)
            if is_new and "like" not in self._given:
                self.note("fitted", self._columns())
            elif self._is_due_for_refit(sum(change.added for change in changes)):
                self._refit()
            return changes

    def publish(self, ids: Collection[str], examples: Iterable[Example]) -> None:
        """Start a version in which `examples` are all that the model has under `ids`."""
        found = {each.id: each for each in examples}
        self.held.update(found)
        for name in ids:
            if name not in found:
                self.held.pop(name, None)
        for watcher in self.watchers:
            watcher({*ids, *found})
        self.version += 1

    def notes(self) -> dict[str, Any]:
        """What the server remembers from one run to the next. It can do without."""
        with suppress(OSError, ValueError):
            return dict(json.loads(self._notes.read_bytes()))
        return {}

    def note(self, name: str, value: Any) -> None:
        with suppress(OSError):
            notes = json.dumps(self.notes() | {name: value})
            self._notes.touch(0o600)
            self._notes.write_text(notes)

    def save(self) -> None:
        """Write every change into the model's file, and delete the journal."""
        with self.lock:
            if not (journal := self._journal):
                return
            if self._refusal or journal.is_replaced():
                self._step_aside(journal)
            elif journal.size or (self.info and not self.path.exists()):
                journal.save(self.learner.save)
            else:
                journal.delete()

    def close(self) -> None:
        self._closing.set()
        self._saver.join()
        try:
            self.save()
        finally:
            if self._journal:
                self._journal.close()

    def _writable_journal(self) -> Journal:
        if self._journal is None:
            raise ValueError(f"{self.path} may not be written, so the model cannot be changed.")
        if self._refusal or self._journal.is_replaced():
            self._step_aside(self._journal)
            raise ValueError(self._refusal)
        return self._journal

    def _step_aside(self, journal: Journal) -> None:
        """Another program has replaced the file. That stays, and our version gets another name."""
        if not self._refusal:
            refusal = f"{self.path} was replaced while it was served. Start again to serve it."
            if self.has_changed:
                own = self.path.with_stem(f"{self.path.stem}-served-{self.version}")
                self.learner.save(own)
                self.saved_as, refusal = own, f"{refusal} The served version is now {own}."
            self._refusal = refusal
            log.warning(refusal)
        journal.delete()

    def _changed_examples(
        self, learner: Learner, info: Info, steps: Sequence[Call], changes: list[Change]
    ) -> tuple[Collection[str], list[Example]]:
        """Their ids, and those of them that the model now keeps."""
        ids = {name for change in changes for name in change.ids}
        ids |= {name for change in changes for name, _, _ in change.edits if name is not None}
        found = learner.examples(ids=list(ids))
        # The count is off if `learn` has given a held example another id.
        kept = len(self.held) - sum(name in self.held for name in ids) + len(found)
        is_all = any(method in ("relabel", "rebuild") for method, _ in steps)
        if is_all or (info.examples_kept and kept != info.examples_kept):
            return list(self.held), learner.examples()
        return ids, found

    def _columns(self) -> str:
        """It differs between two fits of a table's columns."""
        return str(self.info and (self.info.columns, self.info.settings["encoder"]))

    def _is_due_for_refit(self, added: int) -> bool:
        """The first rows fix a table's scales and weights, and on the page that may be one row.

        Columns that this server has not fitted stay: they may be shared with another model.
        """
        info = self.info
        before = info.examples - added if info else 0
        return bool(
            info
            and info.kind in ("rows", "table")
            and 0 < before < LAST_REFIT
            and info.examples >= 1 << before.bit_length()
            and self.notes().get("fitted") == self._columns()
            and sum(each.example is not None for each in self.held.values()) == info.examples
        )

    def _refit(self) -> None:
        try:
            self.change(("rebuild", {}))
            self.note("fitted", self._columns())
        except Exception as error:  # The change that led here stands, so it must not seem to fail.
            log.warning(f"The columns were not fitted again: {error}")

    def _load(self) -> int:
        """Become what the file and the journal hold. Returns the number of changes replayed."""
        journal = self._journal
        entries = journal.recover() if journal else []
        with journal.exempt() if journal else nullcontext():
            exists = self.info is not None or self.path.exists()
            learner = Learner.load(self.path, **self._given) if exists else Learner(**self._given)
        for number, entry in enumerate(entries, 1):
            assert journal
            try:
                for call in entry["calls"]:
                    _make(learner, call, journal)
            except ValueError as error:
                raise ModelFileError(
                    f"Change {number:,} in {self.path}.journal cannot be made again ({error}) "
                    "Put that right and start again, or delete the journal to give up its changes."
                ) from error
        # Once a thread has predicted, each change ends with a solve, and no prediction waits.
        with suppress(ValueError):  # It has nothing to predict from yet.
            learner.predict([])
        if self.info is None and exists:
            self.info = learner.info()
            self.publish((), learner.examples() if self.info.examples_kept else ())
        self._learner = learner
        return len(entries)

    def _save_when_due(self) -> None:
        while (journal := self._journal) and not self._closing.wait(0.1):
            is_idle = journal.size and time.monotonic() - self._last_change > IDLE
            try:
                if is_idle or journal.is_save_due():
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
    log.warning(f"{path} may not be written, so it will answer but not learn.")
    return None


# A call as JSON, for the journal


def _packed(call: Call, journal: Journal) -> dict[str, Any]:
    method, arguments = call
    if examples := arguments.get("examples"):
        arguments = arguments | {"examples": [_pack(item, journal) for item in examples]}
    return {"method": method, "arguments": arguments}


def _make(learner: Learner, call: dict[str, Any], journal: Journal) -> Change:
    """Make a packed call. A request and its replay both come here, and so give the same model."""
    arguments = dict(call["arguments"])
    if examples := arguments.get("examples"):
        arguments["examples"] = [_unpack(kind, value, journal) for kind, value in examples]
    random, roles = arguments.pop("random", None), arguments.pop("roles", None)
    sources = arguments.pop("sources", None) or [None] * len(random or ())
    if roles:  # This is never replayed, and the Learner remembers which rows it suggested.
        arguments["examples"] = Files(arguments["examples"], roles=roles)
    elif random:
        arguments["examples"] = [
            Suggestion(name, arguments["examples"][at], None, random[at], source=sources[at])
            for at, name in enumerate(arguments["ids"])
        ]
    return getattr(learner, call["method"])(**arguments) or Change()


def _pack(item: Any, journal: Journal) -> tuple[str, Any]:
    """An example, or a cell of one, as its type and a value that JSON can hold."""
    match item:
        case dict():
            return "cells", {name: _pack(cell, journal) for name, cell in item.items()}
        case os.PathLike():
            return "file", [os.path.abspath(item), journal.copy(item)]
        case bytes():
            return "bytes", base64.b64encode(item).decode()
        case np.ndarray():
            return "vector", base64.b64encode(item.astype("<f8").tobytes()).decode()
        case np.generic():
            return _pack(item.item(), journal)
        case datetime.date():
            return "time" if isinstance(item, datetime.datetime) else "date", item.isoformat()
    return "plain", item if isinstance(item, str | int | float | list | None) else str(item)


def _unpack(kind: str, value: Any, journal: Journal) -> Any:
    match kind:
        case "cells":
            return {name: _unpack(cell[0], cell[1], journal) for name, cell in value.items()}
        case "file":
            return journal.original(*value)
        case "bytes":
            return base64.b64decode(value)
        case "vector":
            return np.frombuffer(base64.b64decode(value), "<f8")
        case "time":
            return datetime.datetime.fromisoformat(value)
        case "date":
            return datetime.date.fromisoformat(value)
    return value
