"""Excel workbooks and Parquet files as grids. Their libraries are in the extra `tables`."""

import math
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from itertools import islice
from typing import Any

from gram_mlx._readers import names
from gram_mlx._readers.cells import Vector
from gram_mlx._readers.examples import listing, rows_per_batch
from gram_mlx._readers.grids import MAX_TITLE_ROWS, Grid, Row, grid_of
from gram_mlx._readers.options import Options
from gram_mlx._readers.records import flatten
from gram_mlx._readers.text_files import File
from gram_mlx._system.extras import require

# All texts of a workbook are in one part, which is read whole.
MAX_WORKBOOK_TEXT = 1 << 28


def excel_grid(file: File, options: Options) -> Grid:
    openpyxl = require("openpyxl", "tables")

    @contextmanager
    def workbook() -> Iterator[Any]:
        with file.open() as raw, _reporting_damage(file):
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")  # about styles and extensions
                book = openpyxl.load_workbook(raw, read_only=True, data_only=True)
            with closing(book):
                for sheet in book:
                    sheet.reset_dimensions()  # some programs state a wrong size
                yield book

    with _reporting_damage(file), zipfile.ZipFile(file.path) as parts:
        size = sum(part.file_size for part in parts.infolist() if "Strings" in part.filename)
    if size > MAX_WORKBOOK_TEXT:
        raise ValueError(
            f"{file.name} holds {size:,} bytes of text, and the limit for a workbook is "
            f"{MAX_WORKBOOK_TEXT:,}. Save the sheet as CSV."
        )
    with workbook() as book:
        tops = {
            sheet.title: [cell for row in islice(sheet.values, MAX_TITLE_ROWS) for cell in row]
            for sheet in book.worksheets
            if sheet.sheet_state == "visible" or options.sheet is not None
        }
    title = _choose_sheet(file, tops, options)

    def records() -> Iterator[Row]:
        with workbook() as book:
            for number, cells in enumerate(book[title].rows, 1):
                yield number, list(map(_as_shown, cells))

    grid = grid_of(file.name, records, options)
    grid.notes.insert(0, f"sheet {title!r}" + (f" of {listing(tops)}" if len(tops) > 1 else ""))
    return grid


def _choose_sheet(file: File, tops: dict[str, list[Any]], options: Options) -> str:
    """The sheet that is named, or else the only one whose top cells look like a table of ours."""
    if options.sheet is not None:
        given = str(options.sheet).casefold()
        found = [title for title in tops if title.casefold() == given]
        found = found or [title for at, title in enumerate(tops, 1) if str(at) == given]
    else:
        known = names.known_names(options)
        found = [title for title in tops if known & {names.plain(str(x)) for x in tops[title]}]
        found = found or [title for title in tops if any(tops[title])] or list(tops)[:1]
    if len(found) != 1:
        raise ValueError(f"{file.name} has the sheets {listing(tops)}. Name one with --sheet.")
    return found[0]


def _as_shown(cell: Any) -> str:
    value = cell.value
    if value is None or cell.data_type == "e":  # such as #N/A
        return ""
    if isinstance(value, str):
        return value.replace("_x000D_", "").replace("\r\n", "\n").strip()
    if type(value) is int and not cell.number_format.strip("0"):  # 7 that is shown as 007
        return str(value).zfill(len(cell.number_format))
    return str(value).removesuffix(" 00:00:00")


def parquet_grid(file: File) -> Grid:
    arrow, parquet = require("pyarrow", "tables"), require("pyarrow.parquet", "tables")

    def flat(table: Any) -> Any:
        while any(arrow.types.is_struct(column.type) for column in table.schema):
            table = table.flatten()
        return table

    with _reporting_damage(file):
        header = flat(parquet.read_schema(file.path).empty_table()).column_names

    def rows() -> Iterator[Row]:
        number = 0
        with (
            _reporting_damage(file),
            parquet.ParquetFile(file.path, buffer_size=1 << 16, pre_buffer=False) as opened,
        ):
            for batch in opened.iter_batches(rows_per_batch(1 << 15), use_threads=False):
                columns = flat(arrow.Table.from_batches([batch])).columns
                for values in zip(*(column.to_pylist() for column in columns), strict=True):
                    number += 1
                    yield number, list(map(_as_cell, values))

    return Grid(header, rows)


def _as_cell(value: Any) -> str:
    if (
        value is None
        or isinstance(value, bytes)
        or (isinstance(value, float) and math.isnan(value))
    ):
        return ""
    if isinstance(value, list):
        return Vector(value) if float in map(type, value[:8]) else next(flatten({"": value}))[1]
    return str(value).strip()


@contextmanager
def _reporting_damage(file: File) -> Iterator[None]:
    try:
        yield
    except MemoryError:
        raise
    except Exception as error:  # the libraries have no one class for a damaged file
        raise ValueError(
            f"{file.name} is damaged, locked with a password, or not what its suffix says "
            f"({error}). Save it again."
        ) from error
