"""Excel workbooks, through openpyxl, which is in the extra `tables`."""

import re
import warnings
import weakref
import zipfile
from collections import defaultdict
from collections.abc import Iterator
from itertools import islice
from typing import IO, Any

from gram_mlx._data.readers.examples import listing
from gram_mlx._data.readers.grids import MAX_TITLE_ROWS, Grid, Row, grid_of
from gram_mlx._data.readers.options import Options
from gram_mlx._data.readers.text_files import (
    MAX_LINE,
    MAX_SHEET_ROWS,
    File,
    TooLargeError,
    reporting_damage,
)
from gram_mlx._data.tables import names
from gram_mlx._data.tables.cells import Cell, as_cell
from gram_mlx._system.extras import require
from gram_mlx._system.spreadsheet import unescaped

# A workbook is a zip file of XML parts. Sheets are streamed, and the others are held whole.
MAX_WORKBOOK_TEXT = 1 << 28  # bytes of the part that holds all texts
MAX_PART = 16_000_000  # bytes of any other, such as the styles
MAX_HEADING_ROWS = 3

_NEXT_ENTRY = re.compile(rb"<(?:\w+:)?(?:row|si|mergeCell|hyperlink)\b")
_MERGED = re.compile(rb"""mergeCell\s+ref=["']([A-Z]{1,3})(\d{1,7}):[A-Z]+(\d{1,7})["']""")
_AS_CSV = "Save the sheet as CSV."


class _Archive(zipfile.ZipFile):
    """Checks the size of each part before openpyxl parses it, which it would do without bound.

    It also notes the merged cells, which openpyxl passes over when it streams a sheet.
    """

    def __init__(self, path: str) -> None:
        super().__init__(path)
        #: For each part, the column, top row and bottom row of each merged range.
        self.merged: dict[str, set[tuple[bytes, bytes, bytes]]] = {}

    def read(self, name: Any, pwd: bytes | None = None) -> bytes:
        self._check_size(name, MAX_PART)
        return super().read(name, pwd)

    def open(self, name: Any, *args: Any, **kwargs: Any) -> IO[bytes]:
        if "Strings" in name:
            self._check_size(name, MAX_WORKBOOK_TEXT)
        if name not in self.merged:
            self._scan(name)
        return super().open(name, *args, **kwargs)

    def _check_size(self, name: str, limit: int) -> None:
        if (size := self.getinfo(name).file_size) > limit:
            raise TooLargeError(
                f"has {size:,} bytes in its part {name}, and the limit is {limit:,}. {_AS_CSV}"
            )

    def _scan(self, name: str) -> None:
        merged = self.merged[name] = set()
        entry_bytes, end = 0, b""
        with super().open(name) as part:
            while block := part.read(1 << 16):
                entry_bytes = 0 if _NEXT_ENTRY.search(block) else entry_bytes + len(block)
                if entry_bytes > MAX_LINE:
                    raise TooLargeError(
                        f"has a row or a text of more than {MAX_LINE:,} bytes. Shorten it."
                    )
                merged.update(_MERGED.findall(end + block))
                end = block[-100:]


def read(file: File, options: Options) -> Grid:
    require("openpyxl", "tables")
    from openpyxl.reader.excel import ExcelReader
    from openpyxl.utils import column_index_from_string

    with file.open() as raw, reporting_damage(file.name), warnings.catch_warnings():
        warnings.simplefilter("ignore")  # about styles and extensions
        reader = ExcelReader(raw, read_only=True, data_only=True, keep_links=False)
        reader.archive = archive = _Archive(file.path)
        weakref.finalize(file, archive.close)
        reader.read()
        tops = {}
        for sheet in reader.wb.worksheets:
            sheet.reset_dimensions()  # some programs state a wrong size
            if sheet.sheet_state == "visible" or options.sheet is not None:
                tops[sheet.title] = [x for row in islice(sheet.values, MAX_TITLE_ROWS) for x in row]
    title = _choose_sheet(file, tops, options)
    sheet = reader.wb[title]
    merged = defaultdict[int, list[tuple[int, int]]](list)
    for column, top, bottom in archive.merged[sheet._worksheet_path]:
        merged[int(top)].append((column_index_from_string(column.decode()) - 1, int(bottom)))

    def records() -> Iterator[Row]:
        with reporting_damage(file.name):
            for number, cells in enumerate(sheet.rows, 1):
                if number > MAX_SHEET_ROWS:
                    raise TooLargeError(
                        f"has a row past Excel's last, {MAX_SHEET_ROWS:,}. {_AS_CSV}"
                    )
                if cells:
                    yield number, list(map(_as_shown, cells))

    grid = grid_of(file.name, lambda: _filled_down(records(), merged, options), options)
    grid.notes.insert(0, f"sheet {title!r}" + (f" of {listing(tops)}" if len(tops) > 1 else ""))
    return grid


def _filled_down(
    rows: Iterator[Row], merged: dict[int, list[tuple[int, int]]], options: Options
) -> Iterator[Row]:
    """Give each row of a merged range its value, which the file holds in the top row only.

    ``merged`` has the column and the bottom row of each range, by its top row.
    """
    ranges: dict[int, tuple[int, Cell]] = {}  # the bottom row and the value, by column
    may_be_header = options.header is not False
    for number, cells in rows:
        if cells.count(None) == len(cells):
            continue
        cells = list(cells)
        for at, (bottom, value) in ranges.items():
            if number <= bottom:
                cells += [None] * (at + 1 - len(cells))
                cells[at] = value
        for at, bottom in merged.get(number, ()):
            # A heading that is two rows high is not the value of the second.
            if at < len(cells) and not (may_be_header and bottom - number < MAX_HEADING_ROWS):
                ranges[at] = bottom, cells[at]
        may_be_header = may_be_header and len(cells) - cells.count(None) < 2
        yield number, cells


def _choose_sheet(file: File, tops: dict[str, list[Any]], options: Options) -> str:
    """The sheet that is named, or else the only one whose top cells look like a table of ours."""
    if options.sheet is not None:
        given = str(options.sheet).casefold()
        found = [title for title in tops if title.casefold() == given]
        found = found or [title for at, title in enumerate(tops, 1) if str(at) == given]
    else:
        known = options.known_names
        found = [title for title in tops if known & {names.plain(str(x)) for x in tops[title]}]
        found = found or [title for title in tops if any(tops[title])] or list(tops)[:1]
    if len(found) != 1:
        raise ValueError(f"{file.name} has the sheets {listing(tops)}. Name one with `sheet`.")
    return found[0]


def _as_shown(cell: Any) -> Cell:
    value = cell.value
    if value is None or cell.data_type == "e":  # such as #N/A
        return None
    if isinstance(value, str):
        return as_cell(unescaped(value.replace("_x000D_", "").replace("\r\n", "\n")))
    if type(value) is int and re.fullmatch("00+", cell.number_format):  # 7 that is shown as 007
        return str(value).zfill(len(cell.number_format))
    return as_cell(value)
