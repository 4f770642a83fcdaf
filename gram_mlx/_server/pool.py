"""The examples that are there to be labelled, which a thread encodes while labelling starts."""

import hashlib
import logging
import os
import threading
import time
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from gram_mlx import EncoderError, Files, Learner
from gram_mlx._data.readers.listed import Listed
from gram_mlx._engine.sums.ids import made_id
from gram_mlx._learner.example_index import ExampleIndex, contents
from gram_mlx._learner.reading import expected_by, whole_tables
from gram_mlx._learner.results import Example
from gram_mlx._server.schemas import Progress, printable
from gram_mlx._server.served import ServedModel
from gram_mlx.encoders._kinds import KINDS, kind_of

log = logging.getLogger("gram_mlx")

#: Seconds of encoding at a time. A question that needs the encoder may wait this long.
_STEP = 0.5
_MOST_REPORTED = 100


class Pool:
    """Each example has a place in `items`, and is on offer once it is encoded.

    An id means the same example here and in the model. A table may have been sorted or a folder
    moved, so an example that the model holds is known by its content, and takes the model's id.
    """

    def __init__(self, model: ServedModel, files: Files | None) -> None:
        self._model, self._files = model, files
        self._stamps = {path: _stamp(path) for path in (files.paths if files else ())}
        self._expected = expected_by(model.learner._live.model, reads_labels=False)
        listed = model.learner.examples(files) if files else []
        self.items = [each.example for each in listed]
        self.sources = [printable(each.source or each.id) for each in listed]
        self.kind = _kind_name(self.items[0]) if listed else None
        #: Content hashes. That of a picture or a sound is empty until its turn to be encoded.
        self.keys = ["" if self._has_files else _key(item) for item in self.items]
        self.ids: list[str] = []
        #: The ids that are being learned from here, which need no matching.
        self.answering: Collection[str] = ()
        self.is_encoded, self._is_labelled = np.zeros((2, len(listed)), bool)
        self._places: dict[str, int] = {}
        self._places_by_key = defaultdict[str, list[int]](list)
        #: By content hash, the ids of the model's pictures or sounds that are yet to be found here.
        self._unmatched = defaultdict[str, set[str]](set)
        self._made = Counter[str]()
        for at, each in enumerate(listed):
            name = printable(each.id)
            is_own = isinstance(each.example, os.PathLike) or each.id != (each.source or each.id)
            self.ids.append(name if is_own and name not in self._places else self._new_id(at))
            self._places[self.ids[at]] = at
            if self.kind == "text":
                self._places_by_key[self.keys[at]].append(at)
        self._roles: dict[str, str] = {}
        if listed:
            with model.lock:
                if model.held and self.kind not in KINDS:
                    self._match_rows()
                self._match(list(model.held))
                model.watchers.append(self._match)
        self._vectors: np.ndarray | None = None
        self._done = 0
        self._unreadable: list[tuple[str, str]] = []
        self._error: str | None = None
        self._closing = threading.Event()

    @contextmanager
    def encoding(self) -> Iterator[None]:
        """A thread encodes the pool while the block runs."""
        if self._files and self.kind == "rows" and self._model.info is None:
            self._model.keep_inputs()  # Fitting the columns again takes the cells.
            labelled = Files(*self._files.paths, **self._files.reading, label="0")
            roles = self._model.learner.preview(labelled)[0].columns
            self._roles = {name: roles[name].removesuffix("s") for name in self.items[0]}
        thread = threading.Thread(target=self._encode_all, daemon=True)
        thread.start()
        try:
            yield
        finally:
            self._closing.set()
            thread.join()

    def whole_rows(self) -> Iterator[tuple[str, dict[str, Any]]]:
        """Read the pool's tables again, for each row's source and all its cells."""
        for path, stamp in self._stamps.items():
            if _stamp(path) != stamp:
                raise ValueError(
                    f"{path} has changed since the server read it. Start gram-mlx serve again, "
                    "which loses no answer, and then download."
                )
        return whole_tables(self._files, self._expected) if self._files else iter(())

    def place(self, name: str) -> int | None:
        """None also for a file that may yet turn out not to be what the model has learned."""
        at = self._places.get(name)
        return None if at is None or (self._has_files and not self.keys[at]) else at

    def inputs(self, places: Sequence[int] | np.ndarray) -> Any:
        """Their vectors. Rows stay rows, since theirs change whenever the columns are fitted."""
        if self._vectors is None or not self.is_encoded[places].all():
            return self.read(places)
        return self._vectors[places]

    @property
    def roles(self) -> dict[str, str]:
        """What the whole table shows each column to be, until a model has fixed that."""
        return {} if self._model.info else self._roles

    def unlabelled(self, without: Iterable[str] = ()) -> np.ndarray:
        """The places of the examples that are on offer."""
        is_free = self.is_encoded & ~self._is_labelled
        is_free[[at for at in map(self._places.get, without) if at is not None]] = False
        return np.flatnonzero(is_free)

    def progress(self) -> Progress:
        return Progress(
            size=len(self.items),
            done=self._done,
            busy=self._done < len(self.items) and not self._error,
            unlabelled=len(self.items) - int(self._is_labelled.sum()) - len(self._unreadable),
            unreadable=len(self._unreadable),
            reasons=self._unreadable[:_MOST_REPORTED],
            error=self._error,
        )

    # Matching the pool's examples with the model's

    def _match(self, ids: Collection[str]) -> None:
        """Follow what the model now holds under these ids."""
        elsewhere = []
        for name in ids:
            held, at = self._model.held.get(name), self._places.get(name)
            if at is not None and self._is_another(held, at):
                self._rename(at, self._new_id(at, self._model.held))
                at = None
            if at is not None:
                self._is_labelled[at] = held is not None
            elif held and held.key:
                elsewhere.append((name, held.key))
        for name, key in elsewhere:
            copies = (at for at in self._places_by_key.get(key, ()) if not self._is_labelled[at])
            if name in self._places:
                continue
            if (at := next(copies, None)) is not None:
                self._rename(at, name)
                self._is_labelled[at] = True
            elif self._has_files:
                self._unmatched[key].add(name)

    def _match_rows(self) -> None:
        """Only the model can tell which rows or vectors are equal, since it picks their columns."""
        copies = _kept_ids(self._model.learner, self.items)
        for at, name in enumerate(self.ids):
            self._is_labelled[at] = name in copies[at]
            if name in self._model.held and not self._is_labelled[at]:
                self._rename(at, self._new_id(at, self._model.held))
        for at in np.flatnonzero(~self._is_labelled).tolist():
            while copies[at] and not self._is_labelled[at]:
                if (name := copies[at].pop()) not in self._places:
                    self._rename(at, name)
                    self._is_labelled[at] = True

    def _is_another(self, held: Example | None, at: int) -> bool:
        """Whether the model has just learned other content under this place's id."""
        if held is None or self._is_labelled[at] or held.id in self.answering:
            return False
        if self.kind not in KINDS:
            return held.id not in _kept_ids(self._model.learner, [self.items[at]])[0]
        return bool(held.key and self.keys[at] and held.key != self.keys[at])

    def _rename(self, at: int, name: str) -> None:
        del self._places[self.ids[at]]
        self.ids[at], self._places[name] = name, at

    def _new_id(self, at: int, taken: Collection[str] = ()) -> str:
        """One made from the content, as the model makes them, for the next copy of it."""
        key = self.keys[at] or _key(self.items[at])
        while True:
            self._made[key] += 1
            name = made_id(bytes.fromhex(key), self._made[key])
            if name not in self._places and name not in taken:
                return name

    def _hash(self, places: Iterable[int]) -> None:
        """Until now these files were matched by their ids alone."""
        keys, ids = {at: _key(self.items[at]) for at in places}, list[str]()
        with self._model.lock:
            for at, key in keys.items():
                self.keys[at], self._is_labelled[at] = key, False
                self._places_by_key[key].append(at)
                ids += [self.ids[at], *self._unmatched.pop(key, ())]
            self._match(ids)

    # Encoding

    @property
    def _has_files(self) -> bool:
        return self.kind in KINDS and bool(KINDS[self.kind].suffixes)

    def read(self, places: Iterable[int]) -> Any:
        """The examples themselves, as the `Learner` takes them."""
        items = [self.items[at] for at in places]
        return Files(items, roles=roles) if (roles := self.roles) else items

    def _encode_all(self) -> None:
        """In random order, so that what is on offer is always a fair sample of the pool."""
        order, size = np.random.default_rng(0).permutation(len(self.items)).tolist(), 16
        try:
            while self._done < len(order) and not self._closing.is_set():
                start, places = time.monotonic(), order[self._done : self._done + size]
                if self._has_files:
                    self._hash(places)
                self._encode(places)
                self._done += len(places)
                size = 2 * size if time.monotonic() - start < _STEP / 2 else max(8, size * 3 // 4)
        except Exception as error:  # The page would otherwise wait for ever.
            self._error = printable(str(error) or type(error).__name__)
            log.warning(f"Encoding the pool stopped: {self._error}")

    def _encode(self, places: list[int]) -> None:
        try:
            vectors = self._model.learner.vectors(self.read(places))
        except EncoderError:
            raise
        except ValueError:
            if len(places) > 1:
                self._encode(places[: len(places) // 2])
                self._encode(places[len(places) // 2 :])
            elif reason := _fault(self.items[places[0]]):
                self._unreadable.append((self.sources[places[0]], reason))
                log.warning(f"Skipped {self.sources[places[0]]}: {reason}.")
            else:
                raise
            return
        if self.kind != "rows":
            if self._vectors is None:
                self._vectors = np.empty((len(self.items), vectors.shape[1]), vectors.dtype)
            self._vectors[places] = vectors
        self.is_encoded[places] = True


def _kept_ids(learner: Learner, items: list[Any]) -> list[list[str]]:
    """For each row or vector, the ids of the kept examples that have its content."""
    found: list[list[str]] = []
    with learner._live.lock:
        index = ExampleIndex(learner._live.existing())
        # Where content hashes can tell, nothing needs to be encoded.
        known = (lambda keys: [True] * len(keys)) if index.all_have_keys else index.known
        for given in map(index.batch, learner._read(Listed(items), "ignored", "test", known)):
            copies, ids = index.kept_copies(given), defaultdict[Any, list[str]](list)
            held, wanted = contents(copies, given)
            for content, name in zip(held, copies.ids, strict=True):
                ids[content].append(name)
            found += [ids[content] for content in wanted]
    return found


def _stamp(path: str) -> tuple[int, float] | None:
    return (os.path.getsize(path), os.path.getmtime(path)) if os.path.isfile(path) else None


def _key(item: Any) -> str:
    if not isinstance(item, dict | np.ndarray) and (kind := kind_of(item)):
        return kind.content_hash(item).hex()
    data = item.tobytes() if isinstance(item, np.ndarray) else ascii(item).encode()
    return hashlib.sha256(data).hexdigest()


def _fault(item: Any) -> str | None:
    """Why a picture or a sound, or one in a row, cannot be used."""
    for part in item.values() if isinstance(item, dict) else [item]:
        if (kind := kind_of(part)) and kind.suffixes:
            if fault := kind.fault(part):
                return fault.reason
            if part is item:
                return "the encoder cannot use it"
    return None


def _kind_name(item: Any) -> str:
    kind = kind_of(item)
    return kind.name if kind else "rows" if isinstance(item, dict) else "vectors"
