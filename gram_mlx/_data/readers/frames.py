"""Data frames of any library, and lists of dicts, as the same table would be in a file."""

import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from gram_mlx._data.readers.cells import Stored, as_cell
from gram_mlx._data.readers.columns import InMemory
from gram_mlx._data.readers.grids import Grid, Row, check_columns
from gram_mlx._data.readers.labelling_tools import from_table
from gram_mlx._data.readers.options import Options
from gram_mlx._data.readers.tables import TableSource
from gram_mlx._data.readers.text_files import File
from gram_mlx.encoders._kinds import kind_of


def as_frame(examples: Any) -> Any:
    """The examples as a narwhals frame, or None if they are no data frame."""
    if not hasattr(type(examples), "columns"):
        return None
    import narwhals

    frame = narwhals.from_native(examples, pass_through=True)
    frame = frame.collect() if isinstance(frame, narwhals.LazyFrame) else frame
    return frame if isinstance(frame, narwhals.DataFrame) else None


def is_dicts(examples: Any) -> bool:
    """A dict that holds a sound, as Hugging Face has them, is no row."""
    if not (isinstance(examples, list | tuple) and examples):
        return False
    return isinstance(examples[0], Mapping) and kind_of(examples[0]) is None


def is_matrix(frame: Any, labels: Any, ids: Any, options: Options) -> bool:
    """Whether a frame has only the examples' numbers, so that it need not be read cell by cell."""
    names_columns = (
        *(isinstance(labels, str), isinstance(ids, str), options.needs_labels and labels is None),
        *(options.label_columns, options.id_column, options.carry, options.ignore_columns),
        *(options.text_columns, options.use_columns, options.all_columns, options.roles),
    )
    if any(names_columns) or options.fill_gaps is not None or options.expected.kind == "rows":
        return False
    known = set(options.expected.feature_names or ())
    if not known <= {*frame.columns}:
        return False
    columns = [frame.get_column(name) for name in known or frame.columns]
    return all(
        (column.dtype.is_numeric() or str(column.dtype) == "Boolean") and not column.null_count()
        for column in columns
    )


def open_table(name: str, rows: Any, labels: Any, options: Options) -> TableSource:
    """`rows` is a narwhals frame or a list of dicts. `labels` are any that were given beside it."""
    are_dicts = is_dicts(rows)
    header, cells = _cells_of_dicts(rows) if are_dicts else _cells(rows.columns, rows.iter_rows())
    check_columns(name, len(header))
    if labels is not None:
        # As in learn(frame, frame["price"]), where that column must not be learned from.
        own = [*getattr(labels, "columns", ()), getattr(labels, "name", None)]
        ignored = [*options.ignore_columns, *(column for column in own if column in header)]
        options = replace(options, labels="ignored", ignore_columns=ignored)

    def numbered() -> Iterator[Row]:
        return enumerate(cells)

    grid = from_table(name, Grid(header, numbered), options)
    return TableSource(File(name), grid, options, InMemory(are_dicts, labels is not None))


def _cells(
    names: Iterable[Any], rows: Iterable[Iterable[Any]]
) -> tuple[list[str], list[list[str]]]:
    return [str(name).strip() for name in names], [list(map(as_cell, row)) for row in rows]


def _cells_of_dicts(rows: Any) -> tuple[list[str], list[list[str]]]:
    """A key that some of the dicts lack is a gap in those."""
    for at, row in enumerate(rows):
        if not isinstance(row, Mapping):
            raise ValueError(f"example {at} is {row!r:.40}, among dicts. Give only dicts.")
    names = dict.fromkeys(name for row in rows for name in row)
    values = (map(row.get, names) for row in rows)
    return _cells(names, (map(_keep_path, row) for row in values))


def _keep_path(value: Any) -> Any:
    return Stored(Path(value), os.fspath(value)) if isinstance(value, os.PathLike) else value
