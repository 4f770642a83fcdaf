"""Look examples up in a model, and put them in the form in which it keeps them."""

import os
from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from gram_mlx._data.readers.examples import Examples
from gram_mlx._data.tables.cells import tidy
from gram_mlx._engine.features.rounding_search import as_learned
from gram_mlx._engine.features.rows import Batch, Rows, objects
from gram_mlx._engine.model import Model
from gram_mlx._learner.label_space import LabelSpace

#: A number of copies for each row hash and label.
Copies = Counter[tuple[int, Any]]


def contents(*batches: Batch) -> list[Sequence[Hashable]]:
    """For each batch, marks that are equal just for examples of equal content.

    They are the content hashes or, unless all examples have one, the hashes of the rounded vectors.
    """
    keys: list[Sequence[Hashable]] = [batch.keys.tolist() for batch in batches]
    if any(None in own for own in keys):
        return [batch.rows.hashes().tolist() for batch in batches]
    return keys


class ExampleIndex:
    """Looks examples up in a model as it is now. Making one costs nothing: the indexes last."""

    def __init__(self, model: Model, space: LabelSpace | None = None) -> None:
        self.model, self.space = model, space or LabelSpace(model)
        self.kept = model.index()
        self._ledger = model.statistics("look for examples").ledger
        self._keeps_all = len(self.kept) == self._ledger.rows()
        self.all_have_keys = self._keeps_all and self.kept.has_all_keys()

    def known(self, keys: Sequence[bytes]) -> list[bool]:
        """For each content hash, whether a kept example has it."""
        held = set(self.take(self.kept.find("keys", keys)).keys)
        return [key in held for key in keys]

    def take(self, positions: np.ndarray) -> Batch:
        """The kept examples at ascending `positions`."""
        return self.kept.take(positions) if self.kept else Batch.empty(self.model.feature_map.width)

    def with_ids(self, ids: Sequence[str]) -> Batch:
        """The kept examples that have any of these ids, in the model's order."""
        return self.take(self.kept.find("ids", ids))

    def batch(self, examples: Examples) -> Batch:
        """`examples` as the model would keep them, except that some may have no id yet."""
        model, nothing = self.model, [None] * len(examples)
        keeps_inputs = model.settings.keep_inputs
        inputs = map(_input, items_of(examples, model.feature_names)) if keeps_inputs else nothing
        batch = Batch(
            self._rows(examples),
            self.space.labels(examples.labels),
            ids=objects(examples.own_ids or nothing),
            keys=objects(examples.keys or nothing),
            picks=objects(examples.picks or nothing),
            inputs=objects(inputs),
            sources=objects(sources_of(examples)),
        )
        is_complete = len(examples.vectors) == len(examples)
        if model.feature_map.scaler and model.settings.keep_examples and is_complete:
            batch.lengths = objects(model.feature_map.lengths(examples.vectors).tolist())
        if not examples.keys or self.all_have_keys or not model.settings.track_rows:
            return batch
        # Another device may have rounded a vector another way when the model learned it.
        if len(encoded := np.flatnonzero(examples.has_vector or ())):
            vectors = Batch(batch.rows[encoded], batch.labels[encoded])
            found = as_learned(vectors, examples.vectors, model.feature_map, self.has)
            _put(batch.rows, encoded, found.rows)
        return replace(batch, rows=Rows(batch.rows.directions, batch.rows.steps))

    def copies(self, batch: Batch, claimed: Copies | None = None) -> Batch:
        """The examples of the model that have the content of any in `batch`.

        Those that are only in its sums come last, less the `claimed`, and have no id or key.
        """
        kept = self.kept_copies(batch)
        if not (unkept := self.unkept_copies(batch) - (claimed or Counter())):
            return kept
        places = {digest: at for at, digest in enumerate(batch.rows.hashes().tolist())}
        digests, labels = zip(*unkept.elements(), strict=True)
        rows = batch.rows[np.array([places[digest] for digest in digests])]
        return Batch.join([kept, Batch(rows, objects(labels))])

    def kept_copies(self, batch: Batch) -> Batch:
        positions = self.kept.find("keys", batch.keys)
        if not self.all_have_keys or None in batch.keys.tolist():
            positions = np.union1d(positions, self.kept.find("hashes", batch.rows.hashes()))
        return self.take(positions)

    def unkept_copies(self, batch: Batch) -> Copies:
        """The copies of these vectors that are in the sums, but are not kept.

        A regressor's hashes hide its targets, so it can only confirm those whose label is given.
        """
        if self._keeps_all or not self._ledger.tracked:
            return Counter()
        if self.model.task.has_classes:
            holders = self._ledger.holders(batch.rows).items()
            held = {(row, label): n for row, labels in holders for label, n in labels.items()}
        elif None in batch.labels.tolist():
            return Counter()
        else:
            held = dict(zip(labelled_rows(batch), self._ledger.copies(batch).tolist(), strict=True))
        kept = self.take(self.kept.find("hashes", batch.rows.hashes()))
        return Counter(held) - Counter(labelled_rows(kept))

    def has(self, batch: Batch) -> np.ndarray:
        """For each example, whether the model has its content under any label."""
        held, given = contents(self.kept_copies(batch), batch)
        kept, unkept = set(held), {row for row, _ in self.unkept_copies(batch)}
        pairs = zip(given, batch.rows.hashes().tolist(), strict=True)
        return np.array([content in kept or row in unkept for content, row in pairs], bool)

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
            encoded = np.flatnonzero(examples.has_vector or ())
            _put(rows, encoded, feature_map.quantise(examples.vectors))
        kept = self.take(self.kept.find("keys", examples.keys))
        places = {key: at for at, key in enumerate(kept.keys)}
        if known := [at for at, key in enumerate(examples.keys) if key in places]:
            own = np.array([places[examples.keys[at]] for at in known])
            _put(rows, np.array(known), kept.rows[own])
        return rows


def labelled_rows(batch: Batch) -> list[tuple[int, Any]]:
    return list(zip(batch.rows.hashes().tolist(), batch.labels, strict=True))


def are_new(batch: Batch, held: Copies, claimed: Copies) -> np.ndarray:
    """False for each example that finds one of the `held` copies unclaimed, and claims it."""
    is_new = np.ones(len(batch), bool)
    for at, example in enumerate(labelled_rows(batch) if held else ()):
        if claimed[example] < held[example]:
            claimed[example] += 1
            is_new[at] = False
    return is_new


def items_of(examples: Examples, names: Sequence[str] | None = None) -> list[Any]:
    """Each one's text, picture, sound or dict of cells. A vector has cells only with `names`."""
    if isinstance(examples.items, list):
        return examples.items
    if not names:
        return [None] * len(examples)
    return [dict(zip(names, row, strict=True)) for row in examples.items.tolist()]


def sources_of(examples: Examples) -> list[str | None]:
    """Where each was read: its path, or `file:row`. An item of a list has none."""
    ids = examples.own_ids or [None] * len(examples)
    return list(map(_source_of, examples.sources, ids, items_of(examples)))


def _source_of(source: str, name: str | None, item: Any) -> str | None:
    is_position = source.isdigit()
    if isinstance(item, os.PathLike) and (is_position or source != name):
        return os.fsencode(item).decode(errors="backslashreplace")
    # A text from the command line is its own source, and only `keep_inputs` may keep it.
    return None if is_position or (isinstance(item, str) and tidy(source) == item) else source


def _put(rows: Rows, places: np.ndarray, others: Rows) -> None:
    rows.directions[places], rows.steps[places] = others.directions, others.steps


def _input(item: Any) -> Any:
    """What `keep_inputs` keeps: texts, cells and whole paths. Anything else is too large."""
    if isinstance(item, os.PathLike):
        return Path(os.path.abspath(item))
    if not isinstance(item, dict):
        return item if isinstance(item, str) else None
    # The cells are saved as JSON. Their columns' roles say which are paths.
    cells = {name: os.path.abspath(x) if isinstance(x, Path) else x for name, x in item.items()}
    is_plain = all(isinstance(x, str | int | float | list | None) for x in cells.values())
    return cells if is_plain else None
