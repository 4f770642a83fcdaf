"""The examples that are there to be labelled, which a thread encodes while labelling starts."""

import logging
import threading
import time
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from gram_mlx import EncoderError, Files
from gram_mlx._learner.results import Example
from gram_mlx._server.schemas import Progress
from gram_mlx._server.served import Holdings, ServedModel
from gram_mlx.encoders._kinds import KINDS, kind_of

log = logging.getLogger("gram_mlx")

#: Seconds of encoding at a time. A question that needs the encoder may wait this long.
_STEP = 0.5


class Pool:
    """Each example has a place in `items`, and is on offer once it is encoded.

    An example that the model holds is known by its content, since a table may have been sorted or
    a folder moved, and it takes the id that the model has for it.
    """

    def __init__(self, model: ServedModel, files: Files | None) -> None:
        self._model = model
        listed = model.learner.examples(files) if files else []
        self.items = [each.example for each in listed]
        #: As the files have them. They may repeat, or mean another example to the model.
        self.names = [str(each.id).encode(errors="backslashreplace").decode() for each in listed]
        self.ids = list(self.names)
        self.kind = _kind_name(self.items[0]) if listed else None
        self._roles: dict[str, str] = {}
        if files and self.kind == "rows" and model.last_info is None:
            model.keep_inputs()  # Fitting the columns again takes the cells.
            labelled = Files(*files.paths, **files.reading, label="0")
            roles = model.learner.preview(labelled)[0].columns
            self._roles = {name: roles[name].removesuffix("s") for name in self.items[0]}
        self._by_id: dict[str, int] = {}
        self._by_key: dict[str, int] = {}
        self._vectors: np.ndarray | None = None
        #: Which are encoded, and which of those are the first of their copies.
        self._is_usable, self._is_first = np.zeros((2, len(listed)), bool)
        self._done = 0
        self._error: str | None = None
        self._closing = threading.Event()
        self._encoder = threading.Thread(target=self._encode_all, daemon=True)
        self._encoder.start()

    def close(self) -> None:
        self._closing.set()
        self._encoder.join()

    def __contains__(self, name: object) -> bool:
        return name in self._by_id

    def place(self, name: str) -> int:
        if name not in self._by_id:
            raise ValueError(f"The pool has no example {name}, or has not encoded it yet.")
        return self._by_id[name]

    def place_of(self, held: Example) -> int | None:
        """Where an example of the model is. A vector or a row is known by its id."""
        if held.key and self.kind in KINDS:
            return self._by_key.get(held.key)
        return self._by_id.get(held.id or "")

    def item_of(self, held: Example) -> Any:
        """The text, path, cells or vector of an example of the model, if they are at hand."""
        at = self.place_of(held)
        return held.example if at is None else self.items[at]

    def inputs(self, places: Sequence[int] | np.ndarray) -> Any:
        """Their vectors. Rows stay rows, since theirs change whenever the columns are fitted."""
        if self._vectors is None:
            return self._read(places)
        return self._vectors[places]

    @property
    def roles(self) -> dict[str, str]:
        """What the whole table shows each column to be, until a model has fixed that."""
        return {} if self._model.last_info else self._roles

    def usable(self) -> np.ndarray:
        return np.flatnonzero(self._is_usable)

    def unlabelled(self, without: Iterable[str] = ()) -> np.ndarray:
        held = map(self.place_of, self._model.holdings().examples)
        is_free = self._is_first.copy()
        is_free[[at for at in [*held, *map(self._by_id.get, without)] if at is not None]] = False
        return np.flatnonzero(is_free)

    def progress(self) -> Progress:
        return Progress(
            size=len(self.items),
            busy=self._done < len(self.items) and not self._error,
            done=self._done,
            unlabelled=len(self.unlabelled()) if self.items else 0,
            error=self._error,
        )

    def _read(self, places: Iterable[int]) -> Any:
        items = [self.items[at] for at in places]
        return Files(items, roles=roles) if (roles := self.roles) else items

    def _encode_all(self) -> None:
        """In random order, so that what is on offer is always a fair sample of the pool.

        What the model seems to hold comes first, since Review shows it and the cache has it.
        """
        shuffled = np.random.default_rng(0).permutation(len(self.items)).tolist()
        try:
            held, size = self._model.holdings().by_id if shuffled else {}, 16
            order = sorted(shuffled, key=lambda at: self.names[at] not in held)
            while self._done < len(order) and not self._closing.is_set():
                start, places = time.monotonic(), order[self._done : self._done + size]
                self._encode(places)
                self._done += len(places)
                size = 2 * size if time.monotonic() - start < _STEP / 2 else max(8, size * 3 // 4)
        except Exception as error:  # The page would otherwise wait for ever.
            self._error = str(error) or type(error).__name__
            log.warning(f"Encoding the pool stopped: {self._error}")

    def _encode(self, places: list[int]) -> None:
        try:
            vectors = self._model.learner.vectors(self._read(places))
        except ValueError as error:
            is_file = self.kind in KINDS and KINDS[self.kind].suffixes
            if isinstance(error, EncoderError) or not is_file:
                raise
            if len(places) == 1:
                log.warning(f"Skipped {self.names[places[0]]}: {error}")
            for at in places if len(places) > 1 else ():
                self._encode([at])
            return
        if self.kind != "rows":
            if self._vectors is None:
                self._vectors = np.empty((len(self.items), vectors.shape[1]), vectors.dtype)
            self._vectors[places] = vectors
        held = self._model.holdings()
        for at in places:
            self._offer(at, held)

    def _offer(self, at: int, held: Holdings) -> None:
        self._is_usable[at], name = True, self.names[at]
        key = KINDS[self.kind].content_hash(self.items[at]).hex() if self.kind in KINDS else None
        if key in self._by_key:
            return
        own = held.by_key.get(key)
        if own and own.id and own.id not in self._by_id:
            name = own.id
        elif name in self._by_id or _is_another(held.by_id.get(name), key, self.items[at]):
            name = f"{name} ({key[:8] if key else at + 1})"
        self.ids[at], self._by_id[name] = name, at
        if key:
            self._by_key[key] = at
        self._is_first[at] = True


def _is_another(held: Example | None, key: str | None, item: Any) -> bool:
    """Whether the model's example of this id is known to have other content."""
    if held and isinstance(held.example, dict) and isinstance(item, dict):
        return any(item.get(name, cell) != cell for name, cell in held.example.items())
    return bool(held and held.key and key and held.key != key)


def _kind_name(item: Any) -> str:
    kind = kind_of(item)
    return kind.name if kind else "rows" if isinstance(item, dict) else "vectors"
