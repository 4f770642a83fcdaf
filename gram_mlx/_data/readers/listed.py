"""Examples that are in memory already: a list, an array, or a data frame of any library."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from gram_mlx._data.readers.examples import BATCH_ROWS, Examples, Source, listing, tidy
from gram_mlx._data.readers.frames import as_frame, is_dicts, is_matrix, open_table
from gram_mlx._data.readers.labels import Targets, from_python
from gram_mlx._data.readers.options import Options
from gram_mlx._data.readers.tables import TableSource
from gram_mlx._engine.features.arrays import as_matrix, slices, to_host
from gram_mlx._engine.sums.targets import TASKS
from gram_mlx.encoders import _custom
from gram_mlx.encoders._kinds import IMAGES, KINDS, SOUNDS, TEXT, InputKind, kind_of


@dataclass(frozen=True)
class Listed:
    """Texts, pictures, sounds, vectors or a custom encoder's items, with labels and ids."""

    examples: Any
    labels: Any = None
    ids: Any = None
    #: How `suggest` picked each.
    picks: list[str | None] | None = None
    #: What results call the examples that have no id. By default, their positions.
    shown_as: list[Any] | None = None


class ListedSource(Source):
    def __init__(self, listed: Listed, options: Options):
        super().__init__("the examples", options)
        self._table: TableSource | None = None
        if isinstance(listed.examples, Iterator):
            listed = replace(listed, examples=list(listed.examples))
        frame = as_frame(listed.examples)
        # A custom encoder gets dicts as they are, unless the labels name one of their keys.
        may_be_rows = not _custom.is_custom(options.encoder) or isinstance(listed.labels, str)
        if (may_be_rows and is_dicts(listed.examples)) or not (
            frame is None or is_matrix(frame, listed.labels, listed.ids, options)
        ):
            items = listed.examples if frame is None else frame
            listed = self._open_table(items, listed)
        else:
            items = self._read_items(listed.examples) if frame is None else self._matrix(frame)
        self._items, self._ids_are_given = items, listed.ids is not None
        self.size = len(items)
        ids, self._picks = listed.ids, listed.picks
        self.has_ids |= ids is not None
        if ids is None:
            are_paths = isinstance(items, list) and all(isinstance(item, Path) for item in items)
            ids = items if are_paths else [None] * self.size
        ids = [] if isinstance(ids, str) or not isinstance(ids, Iterable) else list(to_host(ids))
        if len(ids) != self.size:
            raise ValueError(f"there are {self.size:,} examples. Give a list of as many ids.")
        self._is_named = [not _is_missing(name) for name in ids]
        self._ids = [None if _is_missing(name) else str(name) for name in ids]
        self._sources = list(map(str, listed.shown_as or range(self.size)))
        self._labels: list[Any] | None = None
        if listed.labels is not None:
            self._labels = self._read_labels(listed.labels)
        elif self._table:
            self.label_origin, self.target_names = (
                self._table.label_origin,
                self._table.target_names,
            )
        elif options.needs_labels:
            raise ValueError("the examples have no labels. Give one for each, or one `label`.")
        else:
            self._labels = [Targets(options).of(options.label, "`label`")] * self.size

    def batches(self) -> Iterator[Examples]:
        if self._table:
            yield from self._table_batches(self._table)
            return
        assert self._labels
        for part in slices(len(self._items), BATCH_ROWS):
            yield Examples(
                self._sources[part],
                self._items[part],
                self._labels[part],
                picks=self._picks and self._picks[part],
                is_named=self._is_named[part],
                own_ids=self._ids[part],
            )

    def warnings(self) -> Iterator[str]:
        return self._table.warnings() if self._table else iter(())

    def _open_table(self, rows: Any, listed: Listed) -> Listed:
        """A str for the labels or the ids names their column. Returns those that are not in it."""
        options = self.options
        if isinstance(listed.labels, str):
            options = replace(options, label_columns=[listed.labels])
            listed = replace(listed, labels=None)
        if isinstance(listed.ids, str):
            options, listed = replace(options, id_column=listed.ids), replace(listed, ids=None)
        table = self._table = open_table(self.path, rows, listed.labels, options)
        self.kind, self.feature_names, self.layout = table.kind, table.feature_names, table.layout
        self.notes, self.columns, self.has_ids, self.carries = (
            table.notes,
            table.columns,
            table.has_ids,
            True,
        )
        return listed

    def _table_batches(self, table: TableSource) -> Iterator[Examples]:
        for places, examples in table.numbered_batches():

            def pick(values: list[Any], places: list[int] = places) -> list[Any]:
                return [values[at] for at in places]

            examples = replace(examples, sources=pick(self._sources))
            if self._ids_are_given or not table.has_ids:
                examples = replace(examples, own_ids=pick(self._ids), is_named=pick(self._is_named))
            labels = pick(self._labels) if self._labels else examples.labels
            yield replace(
                examples, labels=labels, picks=pick(self._picks) if self._picks else examples.picks
            )
        self.skipped = table.skipped
        # Results in a list have nothing but their places to say which row they are about.
        if (
            self.skipped.counts
            and self.options.labels == "ignored"
            and self.options.split == "test"
        ):
            reason, where = next(iter(self.skipped.first.items()))
            raise ValueError(
                f"Example {where.rpartition(':')[2]} has {reason}. Fill it in, or leave it out."
            )

    def _matrix(self, frame: Any) -> Any:
        self.kind, names = "vectors", frame.columns
        if len(names) > 1 and all(isinstance(name, str) for name in names):
            names = list(self.options.expected.feature_names or names)
            if missing := [name for name in names if name not in frame.columns]:
                raise ValueError(f"the examples lack the model's columns {listing(missing)}")
            self.kind, self.feature_names, frame = "table", names, frame.select(names)
        return as_matrix(frame.to_numpy())

    def _read_items(self, examples: Any) -> Any:
        if isinstance(examples, str | bytes | dict) or not hasattr(examples, "__iter__"):
            raise ValueError("the examples must be a list. Put a single one in brackets.")
        is_custom = _custom.takes(self.options.encoder, examples, self.options.expected.width)
        if is_custom or getattr(examples, "ndim", 1) != 2:
            examples = list(examples)
            if not examples:
                raise ValueError("there are no examples. Give at least one.")
            if is_custom:
                self.kind = TEXT.name if all(map(TEXT.recognises, examples)) else _custom.ITEMS.name
                return [tidy(item) if isinstance(item, str) else item for item in examples]
            if items := self._of_one_kind(examples):
                return items
        self.kind = "vectors"
        return as_matrix(examples)

    def _of_one_kind(self, items: list[Any]) -> list[Any] | None:
        """Texts, pictures or sounds. None for vectors."""
        own = KINDS.get(self.options.expected.kind or "")
        files = own if own and own.suffixes and not self.options.literal else None
        is_bare = own is SOUNDS and getattr(items[0], "ndim", 0) == 1
        if is_bare and len(items[0]) != self.options.expected.width:
            raise ValueError("a sound needs its sample rate. Give pairs: [(samples, rate)].")
        kinds = [_kind_in_list(item, files) for item in items]
        if not (kind := next(filter(None, kinds), None)):
            return None
        self.kind = kind.name
        for at, item in enumerate(items):
            if kinds[at] is not kind:
                raise ValueError(
                    f"example {at} is {item!r:.40}, among {kind.noun}s. Give only texts (str), "
                    "only pictures (Path or PIL), or only sounds (Path, or samples and their rate)."
                )
            if isinstance(item, str | os.PathLike):
                items[at] = tidy(str(item)) if kind is TEXT else Path(item)
        return items

    def _read_labels(self, given: Any) -> list[Any]:
        task, classes = TASKS[self.options.task or "classes"], self.options.expected.classes
        labels, self.label_types = from_python(task, given, len(self._items), classes)
        if not task.has_classes:
            self.target_names = list(map(str, getattr(given, "columns", ()))) or None
        return labels


def _is_missing(name: Any) -> bool:
    """None, or a gap in a data frame's column of ids."""
    return name is None or (not isinstance(name, str) and str(name) in ("nan", "<NA>"))


def _kind_in_list(item: Any, files: InputKind | None) -> InputKind | None:
    """`files` is the model's kind if it takes files. A str is then a path, and not a text."""
    if isinstance(item, os.PathLike):
        return kind_of(item) or files or IMAGES
    return (files or TEXT) if isinstance(item, str) else kind_of(item)
