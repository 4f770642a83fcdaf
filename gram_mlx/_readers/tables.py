"""Examples from a table of texts, of numbers or of the paths of pictures."""

from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from gram_mlx._readers import column_checks
from gram_mlx._readers.cells import file_item, kind_of_files
from gram_mlx._readers.columns import Columns
from gram_mlx._readers.examples import (
    Examples,
    RowLabel,
    Skipped,
    Source,
    chunks,
    rows_per_batch,
    tidy,
)
from gram_mlx._readers.grids import SAMPLE_ROWS, Grid
from gram_mlx._readers.measurements import Measurements
from gram_mlx._readers.numbers import find_decimal_mark
from gram_mlx._readers.options import Kind, Options
from gram_mlx._readers.targets import Targets
from gram_mlx._readers.text_files import MAX_FIELD, File

KINDS: dict[str, Kind] = {"words": "text", "vectors": "vectors"}
MARKS: dict[str | None, str] = {"point": ".", "comma": ","}


class TableSource(Source):
    carries = True

    def __init__(self, file: File, grid: Grid, options: Options):
        super().__init__(file.name, options)
        self._file, self._grid = file, grid
        sample = [cells for _, cells in islice(grid.rows(), SAMPLE_ROWS) if cells != grid.header]
        if not sample:
            raise ValueError(f"{self.path} has no rows under its header")
        self._columns = columns = Columns(self.path, grid, sample, options)
        self._lower_header = list(map(str.lower, grid.header))
        self._header_cells = set(self._lower_header)
        self._carried = list(map(columns.find, options.carry))
        self._labels = columns.labels if options.reads_labels else []
        self.has_ids = columns.id is not None
        self.kind = KINDS.get(columns.content, "table")
        if columns.content == "files":
            are_files = column_checks.are_files(self.path, columns, self._file_item)
            kind: Any = kind_of_files(columns.values[columns.examples[0]]).name
            self.kind = kind if are_files else "text"

        mark = MARKS.get(options.decimal) or self._decimal_mark()
        self._numbers = None
        if self.kind in ("table", "vectors"):
            self._numbers = Measurements(self.path, grid, columns, mark, options)
            # Saved models have the entries of a list in JSON Lines as their named columns.
            if file.suffix in (".jsonl", ".ndjson") and not options.expected.kind:
                self.kind = "table"
            if self.kind == "table" and grid.is_named:
                self.feature_names = self._numbers.names
        self._targets = self._open_targets(mark)
        self._label = Targets(options).of(options.label, "--label")
        self._unused = column_checks.UnusedColumns(columns)
        self._rows = 0
        self._describe()

    def batches(self) -> Iterator[Examples]:
        self.skipped, self._rows, self._targets.blanks = Skipped(), 0, 0
        if self._numbers:
            self._numbers.gaps.clear()
            self._numbers.rows_with_gaps = 0
        # A row of Python floats is four times the size of its array.
        size = rows_per_batch(4 * len(self._numbers.names) if self._numbers else 1)
        for chunk in chunks(self._examples(), size):
            ids, items, labels, carried = map(list, zip(*chunk, strict=True))
            yield Examples(ids, np.array(items) if self._numbers else items, labels, carried)

    def warnings(self) -> Iterator[str]:
        if self._numbers:
            yield from self._numbers.doubts(self._rows)
        if self._targets.blanks and not self.options.blank_tags:
            yield (
                f"{self._targets.blanks:,} rows of {self.path} have a blank for their tags, and "
                "count as having none. If they are not tagged yet, give --blank-tags skip."
            )
        if self.options.labels == "required" and self.options.split == "train":
            yield from column_checks.doubts(self.path, self._columns, self.options)
            yield from self._unused.doubts(self.path)

    def _examples(self) -> Iterator[tuple[str, Any, RowLabel, tuple[str, ...]]]:
        id_column = self._columns.id
        for number, cells in self._grid.rows():
            where = f"{self.path}:{number}"
            self._rows += 1
            if self._grid.is_named and self._is_the_header(number, cells):
                self.skipped.add("the header again", where)
                continue
            label = self._read_label(number, cells) if self._labels else self._label
            if label is None and self.options.labels == "required":
                self.skipped.add("no label", where)
                continue
            item = (self._numbers.read if self._numbers else self._text)(number, cells)
            if not item:
                self.skipped.add("a missing number" if self._numbers else "no text", where)
                continue
            if self._columns.content == "files" and self.kind != "text":
                item = self._file_item(item)
                where = str(item) if isinstance(item, Path) else where
            if id_column is not None and not (where := cells[id_column]):
                raise ValueError(f"{self.path}, row {number}, has no id. Fill it in.")
            self._unused.see(cells, label)
            yield where, item, label, tuple(cells[at] for at in self._carried)

    def _is_the_header(self, number: int, cells: list[str]) -> bool:
        """Files that were joined have a header at each seam."""
        header = self._lower_header
        if cells[-1].lower() not in self._header_cells:
            return False
        cells = list(map(str.lower, cells))
        if cells != header and sorted(cells) == sorted(header):
            raise ValueError(
                f"{self.path}, row {number}, is a header with the columns in another order. "
                "Split the file there, and give both parts."
            )
        return cells == header

    def _text(self, number: int, cells: list[str]) -> Any:
        text = cells[self._columns.examples[0]]
        if len(text) > MAX_FIELD:
            raise ValueError(
                f"{self.path}, row {number}, has a field of more than {MAX_FIELD:,} characters. "
                "Shorten it."
            )
        return tidy(text) if self.kind == "text" else text

    def _file_item(self, cell: Any) -> Any:
        return file_item(cell, self.path, self.options)

    def _read_label(self, number: int, cells: list[str]) -> RowLabel:
        try:
            return self._targets.read([cells[at] for at in self._labels])
        except ValueError as error:
            raise ValueError(f"{self.path}, row {number}: the label {error}.") from None

    def _decimal_mark(self) -> str | None:
        columns = self._columns
        places = columns.examples if self.kind == "table" else []
        places = places + self._labels if self.options.task == "numbers" else places
        places = [at for at in places if columns.holds[at] != "vectors"]
        rows = ([cells[at] for at in places] for _, cells in self._grid.rows())
        return find_decimal_mark(rows, self._grid.delimiter) if places else "."

    def _open_targets(self, mark: str | None) -> Targets:
        columns, options = self._columns, self.options
        names = [tidy(self._grid.header[at]) for at in self._labels]
        if self._labels:
            self.label_origin = "guessed" if columns.label_is_guessed else "named"
        if options.task == "numbers" and self._grid.is_named:
            is_list = any(columns.holds[at] == "vectors" for at in self._labels)
            self.target_names = None if is_list else names or None
        are_ticks = len(names) > 1 or (columns.label_is_guessed and columns.are_ticks(self._labels))
        values = [value for at in self._labels for value in columns.values[at]]
        return Targets.of_columns(options, self._grid, values, names if are_ticks else (), mark)

    def _describe(self) -> None:
        columns, header = self._columns, self._grid.header
        role = {"table": "numbers", "images": "pictures"}.get(self.kind, self.kind)
        roles = {at: "not used" for at in range(len(header)) if columns.values[at]}
        roles |= dict.fromkeys(columns.ids, "numbers the rows, so not used")
        roles |= dict.fromkeys(self._carried, "carried")
        roles |= {} if columns.id is None else {columns.id: "ids"}
        roles |= dict.fromkeys(self._labels, "labels") | dict.fromkeys(columns.examples, role)
        self.columns = {header[at]: role for at, role in sorted(roles.items())}
        parts = []
        for what in (role, "labels", "ids", "numbers the rows, so not used", "not used"):
            if places := [at for at in sorted(roles) if roles[at] == what]:
                joint = ":" if what.endswith("used") else " from"
                parts.append(f"{what}{joint} {columns.listing(places, 4)}")
        self.notes += ["; ".join(parts), *self._grid.notes]
