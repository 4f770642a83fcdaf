"""Examples that are in memory already: a list, an array, dicts, or a data frame of any library."""

import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from numbers import Integral
from pathlib import Path
from typing import Any

import numpy as np

from gram_mlx._data.readers.examples import BATCH_ROWS, Examples, RowLabel, Source
from gram_mlx._data.readers.grids import ByColumn, Grid, Part, Row, check_columns
from gram_mlx._data.readers.labelling_tools import from_table
from gram_mlx._data.readers.labels import Targets, from_python
from gram_mlx._data.readers.options import Options
from gram_mlx._data.readers.tables import TableSource
from gram_mlx._data.tables.cells import as_cell, as_cells, tidy
from gram_mlx._data.tables.numbers import is_number
from gram_mlx._data.tables.schema import Schema
from gram_mlx._engine.features.arrays import as_matrix, slices, to_host
from gram_mlx._engine.sums.targets import TASKS
from gram_mlx.encoders import _custom
from gram_mlx.encoders._kinds import IMAGES, KINDS, SOUNDS, TEXT, InputKind, kind_of

NAME = "the input"


@dataclass(frozen=True)
class Listed:
    """Rows, texts, pictures, sounds, vectors or a custom encoder's items, with labels and ids."""

    examples: Any
    labels: Any = None
    ids: Any = None
    #: How `suggest` picked each.
    picks: list[str | None] | None = None
    #: The source of each. By default, its position.
    shown_as: list[Any] | None = None


def open_listed(listed: Listed, options: Options) -> Source:
    examples = list(listed.examples) if isinstance(listed.examples, Iterator) else listed.examples
    if is_row_of_frame(examples, options.expected.schema):
        raise ValueError("this is one row of a frame. Give a data frame, such as frame.iloc[[0]].")
    if options.expected.kind in (None, TEXT.name):
        examples = _as_table_if_gaps(examples)
    # A custom encoder gets dicts as they are, unless the user or the model names their keys.
    names_keys = options.names_columns or bool(options.expected.schema.roles)
    names_keys = names_keys or isinstance(listed.labels, str)
    if is_dicts(examples) and (names_keys or not _custom.is_custom(options.encoder)):
        return ListedTable(_grid_of_dicts(examples), len(examples), listed, options)
    if (frame := as_frame(examples)) is not None:
        listed = _with_numbered_columns(listed, frame)
        if not _is_array(frame, listed, options):
            return ListedTable(_grid_of_frame(frame), len(frame), listed, options)
        examples = frame.to_numpy()
    source, schema = ListedItems(examples, listed, options), options.expected.schema
    # An array as wide as the model's table is that table. Its own vectors are always wider.
    if source.kind == "vectors" and source.items.shape[1] == len(schema.roles) and schema.is_rows:
        grid = Grid(list(schema.roles), lambda: enumerate(map(as_cells, source.items.tolist())))
        return ListedTable(grid, len(source.items), listed, options)
    return source


def as_frame(examples: Any) -> Any:
    """The examples as a narwhals frame, or None if they are no data frame."""
    if not hasattr(type(examples), "columns"):
        return None
    import narwhals

    frame = narwhals.from_native(examples, pass_through=True)
    frame = frame.collect() if isinstance(frame, narwhals.LazyFrame) else frame
    return frame if isinstance(frame, narwhals.DataFrame) else None


def is_row_of_frame(examples: Any, schema: Schema) -> bool:
    """pandas gives a row as a Series, as it does a column, but with the names as its index."""
    is_series = getattr(examples, "ndim", 0) == 1 and hasattr(examples, "keys")
    return is_series and bool(schema.roles) and all(name in examples for name in schema.roles)


def _as_table_if_gaps(examples: Any) -> Any:
    """A frame's column of texts is read as that frame would be, if some of them are missing."""
    if not hasattr(type(examples), "to_frame"):
        return examples
    import narwhals

    column = narwhals.from_native(examples, pass_through=True, allow_series=True)
    is_texts = isinstance(column, narwhals.Series) and column.dtype == narwhals.String
    return (
        column.alias("text").to_frame().to_native()
        if is_texts and column.null_count()
        else examples
    )


def is_dicts(examples: Any) -> bool:
    """A dict that holds a sound, as Hugging Face has them, is no row."""
    if not (isinstance(examples, list | tuple) and examples):
        return False
    return isinstance(examples[0], Mapping) and kind_of(examples[0]) is None


class ListedTable(TableSource):
    """A str for the labels or the ids names their column. Lists of them go beside the table."""

    is_in_memory = True

    def __init__(self, grid: Grid, size: int, listed: Listed, options: Options):
        if isinstance(listed.ids, str):
            options, listed = replace(options, id_column=listed.ids), replace(listed, ids=None)
        if isinstance(listed.labels, str):
            options = replace(options, label_columns=[listed.labels])
            listed = replace(listed, labels=None)
        elif (labels := listed.labels) is not None:
            # As in learn(frame, frame["price"]), where that column must not be learned from.
            own = [*getattr(labels, "columns", ()), getattr(labels, "name", None)]
            ignored = [*options.ignore_columns, *(name for name in own if name in grid.header)]
            options = replace(options, ignore_columns=ignored, has_labels_beside=True)
        check_columns(NAME, len(grid.header))
        self._beside = _beside(listed, size)
        super().__init__(NAME, from_table(NAME, grid, options), options)
        if listed.labels is not None:
            self._beside["labels"] = _read_labels(self, listed.labels, size)

    def label_counts(self) -> Counter[RowLabel]:
        return Counter(self._beside.get("labels") or super().label_counts())

    def batches(self) -> Iterator[Examples]:
        yield from super().batches()
        # Results in a list have nothing but their places to say which row they are about.
        for reason, where in self.skipped.first.items() if self.options.is_predicting else ():
            raise ValueError(f"Example {where} has {reason}. Fill it in, or leave it out.")

    def source(self, number: int) -> str:
        return str(number)

    def _examples(self, part: Part, labels: list[RowLabel]) -> Examples:
        beside: Any = {name: [x[at] for at in part.numbers] for name, x in self._beside.items()}
        return replace(super()._examples(part, labels), **beside)


class ListedItems(Source):
    is_in_memory = True

    def __init__(self, examples: Any, listed: Listed, options: Options):
        super().__init__(NAME, options)
        self.items = items = self._read_items(examples)
        self.size = size = len(items)
        are_paths = isinstance(items, list) and all(isinstance(x, Path) for x in items)
        if listed.ids is None and are_paths:
            listed = replace(listed, ids=items)
        if listed.labels is not None:
            labels = _read_labels(self, listed.labels, size)
        elif options.needs_labels:
            raise ValueError("the examples have no labels. Give one for each, or one `label`.")
        else:
            labels = [Targets(options).of(options.label, "`label`")] * size
        self._lists = {"sources": list(map(str, range(size))), "items": items, "labels": labels}
        self._lists |= _beside(listed, size)

    def batches(self) -> Iterator[Examples]:
        for part in slices(len(self.items), BATCH_ROWS):
            yield Examples(**{name: values[part] for name, values in self._lists.items()})

    def _read_items(self, examples: Any) -> Any:
        if isinstance(examples, str | bytes | dict) or not hasattr(examples, "__iter__"):
            columns = ", and a dict of columns in a data frame" * isinstance(examples, dict)
            raise ValueError(f"the examples must be a list. Put a single one in brackets{columns}.")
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
        if isinstance(examples, list | np.ndarray) and any(map(_has_words, examples[:1])):
            raise ValueError(
                "rows that hold words need the names of their columns. Give a data frame, or a "
                "list of dicts."
            )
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
        if self.options.expected.kind == "rows":  # The stream refuses these, and says what to give.
            return items
        for at, item in enumerate(items):
            if kinds[at] is not kind:
                raise ValueError(
                    f"example {at} is {item!r:.40}, among {kind.noun}s. Give only texts (str), "
                    "only pictures (Path or PIL), or only sounds (Path, or samples and their rate)."
                )
            if isinstance(item, str | os.PathLike):
                items[at] = tidy(str(item)) if kind is TEXT else Path(item)
        return items


def _read_labels(source: Source, given: Any, size: int) -> list[RowLabel]:
    options = source.options
    task = TASKS[options.task or "classes"]
    labels, source.label_types = from_python(task, given, size, options.expected.classes)
    if not task.has_classes:
        source.target_names = list(map(str, getattr(given, "columns", ()))) or None
    return labels


def _beside(listed: Listed, size: int) -> dict[str, Any]:
    """The ids, picks and sources that were given, as fields of `Examples`."""
    found: dict[str, Any] = {"picks": listed.picks} if listed.picks else {}
    if listed.shown_as:
        found["sources"] = [str(at if x is None else x) for at, x in enumerate(listed.shown_as)]
    if (ids := listed.ids) is not None:
        ids = [] if isinstance(ids, str) or not isinstance(ids, Iterable) else list(to_host(ids))
        if len(ids) != size:
            raise ValueError(f"there are {size:,} examples. Give a list of as many ids.")
        is_missing = [not isinstance(name, str) and as_cell(name) is None for name in ids]
        found["own_ids"] = [None if no else str(x) for x, no in zip(ids, is_missing, strict=True)]
    return found


def _with_numbered_columns(listed: Listed, frame: Any) -> Listed:
    """pandas numbers the columns of a table with no header, so `14` or `frame[14]` may name one.

    Labels from another such table may have the same number, so their values must agree too.
    """

    def named(given: Any) -> Any:
        number = getattr(given, "name", given)
        is_column = isinstance(number, Integral) and number in frame.columns
        is_same = is_column and (number is given or frame.to_native()[number].equals(given))
        return str(number) if is_same else given

    return replace(listed, labels=named(listed.labels), ids=named(listed.ids))


def _is_array(frame: Any, listed: Listed, options: Options) -> bool:
    """Whether a frame is just an array of numbers, whose columns have no names."""
    names_columns = isinstance(listed.labels, str) or isinstance(listed.ids, str)
    names_columns |= options.names_columns or (options.needs_labels and listed.labels is None)
    if names_columns or options.expected.schema.is_rows or str in map(type, frame.columns):
        return False
    is_numeric = all(kind.is_numeric() for kind in frame.schema.values())
    return is_numeric and not any(frame.null_count().row(0))


def _grid_of_frame(frame: Any) -> Grid:
    columns, categories = list[Any](), set()
    for at, column in enumerate(frame.iter_columns()):
        kind = type(column.dtype).__name__
        if kind in ("Categorical", "Enum"):
            categories.add(at)
        array = column.to_numpy() if re.fullmatch(r"(U?Int|Float)\d\d?", kind) else None
        # A gap turns an array of integers into floats, which cannot hold a long id.
        is_exact = array is not None and array.dtype.kind in ("f" if "Float" in kind else "iu")
        columns.append(array if is_exact else column)

    def parts(size: int) -> Iterator[Part]:
        for rows in slices(len(frame), size):
            taken = (column[rows] for column in columns)
            cells = [x if isinstance(x, np.ndarray) else as_cells(x.to_list()) for x in taken]
            yield Part(range(len(frame))[rows], cells)

    header = [str(name).strip() for name in frame.columns]
    return Grid(header, ByColumn(parts), categories=categories)


def _grid_of_dicts(dicts: Any) -> Grid:
    """A key that some of the dicts lack is a gap in those."""
    for at, row in enumerate(dicts):
        if not isinstance(row, Mapping):
            raise ValueError(f"example {at} is {row!r:.40}, among dicts. Give only dicts.")
    keys = dict.fromkeys(key for row in dicts for key in row)

    def rows() -> Iterator[Row]:
        return enumerate(as_cells(list(map(row.get, keys))) for row in dicts)

    return Grid([str(key).strip() for key in keys], rows, is_dicts=True)


def _has_words(row: Any) -> bool:
    if isinstance(row, np.ndarray) and row.dtype.kind in "fiub":  # This is the quick, usual case.
        return False
    cells = as_cell(row)
    return isinstance(cells, list) and any(isinstance(x, str) and not is_number(x) for x in cells)


def _kind_in_list(item: Any, files: InputKind | None) -> InputKind | None:
    """`files` is the model's kind if it takes files. A str is then a path, and not a text."""
    if isinstance(item, os.PathLike):
        return kind_of(item) or files or IMAGES
    return (files or TEXT) if isinstance(item, str) else kind_of(item)
