"""Examples from a table: its texts, its numbers, the files that it names, or its whole rows."""

from collections.abc import Iterator
from dataclasses import asdict
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from gram_mlx._data.readers import column_checks
from gram_mlx._data.readers.cells import file_item, kind_of_files
from gram_mlx._data.readers.columns import Columns, InMemory, Layout
from gram_mlx._data.readers.examples import (
    BATCH_FILES,
    Examples,
    RowLabel,
    Skipped,
    Source,
    chunks,
    own_id,
    rows_per_batch,
    tidy,
)
from gram_mlx._data.readers.grids import SAMPLE_ROWS, Grid
from gram_mlx._data.readers.labels import Targets
from gram_mlx._data.readers.measurements import Measurements
from gram_mlx._data.readers.numbers import find_decimal_mark
from gram_mlx._data.readers.options import Kind, Options
from gram_mlx._data.readers.text_files import MAX_FIELD, File
from gram_mlx._data.readers.whole_rows import WholeRows

KINDS: dict[str | None, Kind] = {"words": "text", "vectors": "vectors", "rows": "rows"}
MARKS: dict[str | None, str] = {"point": ".", "comma": ","}
_ID = "numbers the rows, so not used"


class _Example(NamedTuple):
    number: int
    source: str
    own_id: str | None
    item: Any
    label: RowLabel
    carried: tuple[str, ...]
    pick: str | None


class TableSource(Source):
    carries = True

    def __init__(self, file: File, grid: Grid, options: Options, memory: InMemory | None = None):
        super().__init__(file.name, options)
        self._file, self._grid = file, grid
        sample = [cells for _, cells in islice(grid.rows(), SAMPLE_ROWS) if cells != grid.header]
        if not sample:
            raise ValueError(f"{self.path} has no rows under its header")
        self._columns = columns = Columns(self.path, grid, sample, options, memory or InMemory())
        self._lower_header = list(map(str.lower, grid.header))
        self._header_cells = set(self._lower_header)
        self._carried = list(map(columns.find, options.carry))
        self._labels = columns.labels if options.reads_labels else []
        self._id = columns.id if columns.id is not None else self._plain_id()
        self.has_ids = self._id is not None
        self.kind = KINDS.get(columns.content, "table")
        self._whole = WholeRows(columns) if self.kind == "rows" else None
        if columns.content == "files":
            are_files = column_checks.are_files(columns, columns.examples[0])
            kind: Any = kind_of_files(columns.values[columns.examples[0]]).name
            self.kind = kind if are_files else "text"

        mark = MARKS.get(options.decimal) or self._decimal_mark()
        self._numbers = None
        self._read_item: Any = self._text if self.kind == "text" else self._file_item
        if self._whole:
            self._read_item = self._whole.reader(mark)
        elif not self.needs_encoder:
            self._numbers = Measurements(self.path, grid, columns, mark, options)
            self._read_item = self._numbers.read
            # Saved models have the entries of a list in JSON Lines as their named columns.
            if file.suffix in (".jsonl", ".ndjson") and not options.expected.kind:
                self.kind = "table"
            if self.kind == "table" and grid.is_named:
                self.feature_names = self._numbers.names
        self._targets = self._open_targets(mark)
        self._label = Targets(options).of(options.label, "`label`")
        self._unused = column_checks.UnusedColumns(columns)
        self._rows = 0
        self._describe()
        if (layout := self._layout()) != Layout():
            self.layout = asdict(layout)

    def batches(self) -> Iterator[Examples]:
        return (examples for _, examples in self.numbered_batches())

    def numbered_batches(self) -> Iterator[tuple[list[int], Examples]]:
        """Each batch, with the numbers of its rows."""
        self.skipped, self._rows, self._targets.blanks = Skipped(), 0, 0
        if self._numbers:
            self._numbers.gaps.clear()
            self._numbers.rows_with_gaps = 0
        for chunk in chunks(self._examples(), self._batch_rows()):
            numbers, sources, ids, items, labels, carried, picks = map(
                list, zip(*chunk, strict=True)
            )
            matrix = np.array(items) if self._numbers else items
            yield (
                numbers,
                Examples(
                    sources, matrix, labels, carried, picks if any(picks) else None, own_ids=ids
                ),
            )

    def warnings(self) -> Iterator[str]:
        if self._numbers:
            yield from self._numbers.warnings(self._rows)
        if self._targets.blanks and not self.options.blank_tags:
            yield (
                f"{self._targets.blanks:,} rows of {self.path} have a blank for their tags, and "
                'count as having none. If they are not tagged yet, give `blank_tags="skip"`.'
            )
        if self._whole:
            yield from self._whole.warnings
        if self.options.labels == "required" and self.options.split == "train":
            yield from column_checks.warnings(self._columns)
            yield from self._unused.warnings()

    def _batch_rows(self) -> int:
        held = {self._columns.holds[at] for at in self._columns.examples}
        if "files" in held or (self._whole and "vectors" in held):
            return BATCH_FILES
        # A row of Python floats is four times the size of its array.
        return rows_per_batch(4 * len(self._numbers.names if self._numbers else self._grid.header))

    def _examples(self) -> Iterator[_Example]:
        id_column, picked = self._id, self._grid.picked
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
            name: str | None = None if id_column is None else cells[id_column]
            if (item := self._read_item(number, cells)) is None:
                reason = "a missing number" if self._numbers else "no text"
                self.skipped.add_unread(name or None, where, reason)
                continue
            if name == "":
                raise ValueError(f"{self.path}, row {number}, has no id. Fill it in.")
            if name and not own_id(name):
                name, where = None, name
            if isinstance(item, Path):
                name = name or str(item)
            self._unused.see(cells, label)
            pick = (
                cells[picked]
                if picked is not None and cells[picked] in ("random", "hard")
                else None
            )
            yield _Example(
                number, where, name, item, label, tuple(cells[at] for at in self._carried), pick
            )

    def _plain_id(self) -> int | None:
        """A column called "id", if its values are distinct and are not just the rows' numbers."""
        if "id" not in self._columns.names:
            return None
        at, header = self._columns.names.index("id"), self._grid.header
        ids = [cells[at] for _, cells in self._grid.rows() if cells != header]
        counts_rows = any(ids == list(map(str, range(n, n + len(ids)))) for n in (0, 1))
        return at if all(ids) and len(set(ids)) == len(ids) and not counts_rows else None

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

    def _text(self, number: int, cells: list[str]) -> str | None:
        text = cells[self._columns.examples[0]]
        if len(text) > MAX_FIELD:
            raise ValueError(
                f"{self.path}, row {number}, has a field of more than {MAX_FIELD:,} characters. "
                "Shorten it."
            )
        return tidy(text) or None

    def _file_item(self, number: int, cells: list[str]) -> Any:
        cell = cells[self._columns.examples[0]]
        return file_item(cell, self.path, self.options) if cell else None

    def _read_label(self, number: int, cells: list[str]) -> RowLabel:
        try:
            return self._targets.read([cells[at] for at in self._labels])
        except ValueError as error:
            raise ValueError(f"{self.path}, row {number}: the label {error}.") from None

    def _decimal_mark(self) -> str | None:
        columns = self._columns
        places = columns.examples if self.kind == "table" else []
        places = self._whole.having("number") if self._whole else places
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

    def _layout(self) -> Layout:
        """All of whole rows. Of other tables, only what the user had to name."""
        columns, options, old = self._columns, self.options, self._columns.layout
        names = list(map(tidy, self._grid.header))
        roles = {}
        if self._whole:
            roles = {self._whole.names[at]: role for at, role in self._whole.roles.items()}
        elif not self.feature_names and (
            columns.roles or options.use_columns or options.ignore_columns
        ):
            roles = {names[at]: self.columns[self._grid.header[at]] for at in columns.examples}
        labels = [names[at] for at in columns.labels] if options.label_columns else old.labels
        has_id = options.id_column and self._grid.id is None and columns.id is not None
        named = options.label_columns or has_id or roles
        given = {*old.given, *(names[at] for at in columns.roles)} & roles.keys()
        return Layout(
            roles=roles,
            is_whole_row=bool(self._whole),
            given=sorted(given) if self._whole else [],
            labels=labels,
            id=names[columns.id] if has_id and columns.id is not None else old.id,
            width=len(names) if named and not self._grid.is_named else old.width,
        )

    def _describe(self) -> None:
        columns, header = self._columns, self._grid.header
        role = {"table": "numbers", "images": "pictures"}.get(self.kind, self.kind)
        used = self._whole.roles if self._whole else dict.fromkeys(columns.examples, role)
        roles = {at: "not used" for at in range(len(header)) if columns.values[at]}
        roles |= dict.fromkeys(columns.ids, _ID)
        if self._whole:
            roles |= {at: f"{why}, so not used" for at, why in self._whole.reasons.items()}
        roles |= dict.fromkeys(self._carried, "carried")
        roles |= {} if columns.id is None else {columns.id: "ids"}
        roles |= dict.fromkeys(self._labels, "labels") | used
        self.columns = {header[at]: role for at, role in sorted(roles.items())}
        groups: dict[str, list[int]] = {what: [] for what in (*used.values(), "labels", "ids", _ID)}
        for at, what in sorted(roles.items()):
            groups.setdefault(what, []).append(at)
        parts = [
            f"{what}{':' if what.endswith('used') else ' from'} {columns.listing(places, 4)}"
            for what, places in groups.items()
            if places and what != "carried"
        ]
        self.notes += ["; ".join(parts), *self._grid.notes]
        if self.options.needs_labels and columns.is_new:
            self.notes += column_checks.advice(columns)
