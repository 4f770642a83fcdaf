"""Which of some examples a model holds, and under which labels and ids."""

import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from gram_mlx._data.readers.examples import Examples
from gram_mlx._engine.features.rounding_search import as_learned
from gram_mlx._engine.features.rows import Batch, Rows, objects
from gram_mlx._engine.model import Model
from gram_mlx._learner.label_space import LabelSpace


@dataclass(frozen=True)
class Copies:
    """The copies of one example that a model holds."""

    #: For each label, the id of each kept copy by its position in the model's index.
    kept: dict[Any, dict[int, str | None]] = field(default_factory=dict)
    #: For each label, the copies that are in the sums but are not kept.
    unkept: Counter[Any] = field(default_factory=Counter)

    def labels(self) -> list[Any]:
        return list(dict.fromkeys([*self.kept, *self.unkept]))


_NO_COPIES = Copies()


class ExampleIndex:
    """Looks examples up in a model as it is now. Making one costs nothing: the indexes last.

    An example is known by its content hash. Where either side has none, as with vectors and with
    rows that the model does not keep, it is known by its quantised vector.
    """

    def __init__(self, model: Model, space: LabelSpace | None = None) -> None:
        self.model, self.space = model, space or LabelSpace(model)
        self.kept = model.index()
        self._ledger = model.statistics("look for examples").ledger
        self._keeps_all = len(self.kept) == self._ledger.rows()
        self.all_have_keys = self._keeps_all and self.kept.has_all_keys()
        # What was found before. An example with many copies must be gathered only once.
        self._found: dict[tuple[bytes | None, int], Copies] = {}
        self._kept_labels: dict[int, Counter[Any]] = {}

    def known(self, keys: Sequence[bytes]) -> list[bool]:
        """For each content hash, whether a kept example has it."""
        held = set(self.take(self.kept.find("keys", keys)).keys)
        return [key in held for key in keys]

    def take(self, positions: np.ndarray) -> Batch:
        """The kept examples at ascending `positions`."""
        return self.kept.take(positions) if self.kept else Batch.empty(self.model.feature_map.width)

    def batch(self, examples: Examples) -> Batch:
        """`examples` as the model would keep them."""
        model, nothing = self.model, [None] * len(examples)
        sides = zip(examples.own_ids or nothing, examples.origins or (), strict=True)
        is_named = (own is not None or not origin.is_in_memory for own, origin in sides)
        ids = zip(examples.ids, is_named, strict=True)
        batch = Batch(
            self._rows(examples),
            self.space.labels(examples.labels),
            objects(name if is_named else None for name, is_named in ids),
            objects(examples.keys or nothing),
            objects(examples.picks or nothing),
            objects(
                _inputs(examples, model.feature_names) if model.settings.keep_inputs else nothing
            ),
        )
        is_complete = len(examples.vectors) == len(examples)
        if model.feature_map.scaler and model.settings.keep_examples and is_complete:
            batch.lengths = objects(model.feature_map.lengths(examples.vectors).tolist())
        if not examples.keys or self.all_have_keys or not model.settings.track_rows:
            return batch
        # Another device may have rounded a vector another way when the model learned it.
        if len(encoded := np.flatnonzero(examples.has_vector or ())):
            found = as_learned(batch[encoded], examples.vectors, model.feature_map, self._has_rows)
            _put(batch.rows, encoded, found.rows)
        return replace(batch, rows=Rows(batch.rows.directions, batch.rows.steps))

    def copies(self, batch: Batch) -> list[Copies]:
        """What the model holds of each row.

        A regressor's hashes hide its targets, so of the rows that it does not keep it can only
        confirm those whose label is given.
        """
        hashes = batch.rows.hashes().tolist()
        contents = list(zip(batch.keys, hashes, strict=True))
        self._gather(set(contents) - self._found.keys())
        found = [self._found.get(content, _NO_COPIES) for content in contents]
        if self._keeps_all or not self._ledger.tracked:
            return found
        return [
            Copies(own.kept, Counter(held) - self._kept_labels.get(digest, Counter()))
            if held
            else own
            for own, held, digest in zip(found, self._summed(batch), hashes, strict=True)
        ]

    def holds(self, batch: Batch) -> np.ndarray:
        """For each row, whether the model has its vector under its label."""
        task, classes = self.model.task, self._ledger.counts()
        found = np.array([all(c in classes for c in task.classes_in(y)) for y in batch.labels])
        if found.any():
            found[found] = self._ledger.copies(batch[found]) > 0
        return found

    def _rows(self, examples: Examples) -> Rows:
        """Known examples are not encoded again: they get the very rows that the model learned."""
        feature_map = self.model.feature_map
        if not examples.keys:
            return feature_map.quantise(examples.vectors)
        shape = len(examples), feature_map.width
        rows = Rows(np.zeros(shape, np.int16), np.zeros(len(examples), np.uint32))
        if len(examples.vectors):
            _put(
                rows,
                np.flatnonzero(examples.has_vector or ()),
                feature_map.quantise(examples.vectors),
            )
        kept = self.take(self.kept.find("keys", examples.keys))
        places = {key: at for at, key in enumerate(kept.keys)}
        if known := [at for at, key in enumerate(examples.keys) if key in places]:
            own = np.array([places[examples.keys[at]] for at in known])
            _put(rows, np.array(known), kept.rows[own])
        return rows

    def _gather(self, contents: set[tuple[bytes | None, int]]) -> None:
        """Look up the kept copies of these pairs of a content hash and a row hash."""
        by_key = self._by("keys", {key for key, _ in contents})
        needs_rows = not self.all_have_keys or any(key is None for key, _ in contents)
        by_row = self._by("hashes", {digest for _, digest in contents}) if needs_rows else {}
        for digest, rows in by_row.items():
            self._kept_labels[digest] = Counter(label for _, label, _, _ in rows)
        for key, digest in contents:
            alike = [row for row in by_row.get(digest, ()) if key is None or row[-1] is None]
            for position, label, name, _ in by_key.get(key, []) + alike:
                copies = self._found.setdefault((key, digest), Copies())
                copies.kept.setdefault(label, {})[position] = name

    def _by(self, column: Any, values: set[Any]) -> dict[Any, list[tuple[int, Any, Any, Any]]]:
        """The position, label, id and content hash of the kept examples with each value."""
        positions = self.kept.find(column, list(values))
        found, groups = self.take(positions), dict[Any, list[Any]]()
        own = found.rows.hashes().tolist() if column == "hashes" else found.keys
        rows = zip(positions.tolist(), found.labels, found.ids, found.keys, strict=True)
        for value, row in zip(own, rows, strict=True):
            groups.setdefault(value, []).append(row)
        return groups

    def _summed(self, batch: Batch) -> list[dict[Any, int]]:
        """For each row, how many times the ledger has its vector under each label."""
        if self.model.task.has_classes:
            holders = self._ledger.holders(batch.rows)
            return [holders.get(digest, {}) for digest in batch.rows.hashes().tolist()]
        if any(label is None for label in batch.labels):
            return [{}] * len(batch)
        pairs = zip(batch.labels, self._ledger.copies(batch).tolist(), strict=True)
        return [{label: copies} if copies else {} for label, copies in pairs]

    def _has_rows(self, batch: Batch) -> np.ndarray:
        found = self.copies(Batch(batch.rows, batch.labels))
        return np.array([bool(copies.labels()) for copies in found])


def _put(rows: Rows, places: np.ndarray, others: Rows) -> None:
    rows.directions[places], rows.steps[places] = others.directions, others.steps


def _inputs(examples: Examples, feature_names: Sequence[str] | None) -> list[Any]:
    """What `keep_inputs` keeps: texts, cells and whole paths. Anything else is too large."""
    if isinstance(examples.items, list):
        return list(map(_input, examples.items))
    if not feature_names:
        return [None] * len(examples)
    return [dict(zip(feature_names, row, strict=True)) for row in examples.items.tolist()]


def _input(item: Any) -> Any:
    if isinstance(item, os.PathLike):
        return Path(os.path.abspath(item))
    if not isinstance(item, dict):
        return item if isinstance(item, str) else None
    # The cells are saved as JSON. Their columns' roles say which are paths.
    cells = {name: os.path.abspath(x) if isinstance(x, Path) else x for name, x in item.items()}
    return (
        cells
        if all(isinstance(x, str | int | float | list | None) for x in cells.values())
        else None
    )
