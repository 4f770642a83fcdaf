"""The numbers of a table's rows: columns of them, vectors in cells, and gaps."""

import math
from collections import Counter
from collections.abc import Iterator
from functools import cached_property

import numpy as np

from gram_mlx._data.readers import names
from gram_mlx._data.readers.cells import parse_vector
from gram_mlx._data.readers.columns import Columns
from gram_mlx._data.readers.examples import listing, tidy
from gram_mlx._data.readers.grids import Grid
from gram_mlx._data.readers.numbers import is_missing, parse_number, parse_plain
from gram_mlx._data.readers.options import Options

NOTABLE_LOSS = 0.05  # of the rows


class Measurements:
    def __init__(self, path: str, grid: Grid, columns: Columns, mark: str | None, options: Options):
        self._path, self._grid, self._mark, self._options = path, grid, mark, options
        self._places = columns.examples
        self._widths = {
            at: max(map(_length, columns.values[at]))
            for at in self._places
            if columns.holds[at] == "vectors"
        }
        self.names: list[str] = []
        for at in self._places:
            name = tidy(grid.header[at])
            is_vector = at in self._widths
            self.names += [f"{name}[{i}]" for i in range(self._widths[at])] if is_vector else [name]
        if len(set(map(names.plain, self.names))) < len(self.names):
            raise ValueError(f"two columns of {path} have the same name. Rename one.")
        self.gaps: Counter[str] = Counter()
        self.rows_with_gaps = 0

    def read(self, number: int, cells: list[str]) -> list[float] | None:
        """The row's numbers. None if it has a gap and nothing is to fill it."""
        values = self._parse(number, cells)
        if not math.isnan(sum(values)):
            return values
        gaps = [at for at, value in enumerate(values) if math.isnan(value)]
        self.gaps.update({self.names[at].partition("[")[0] for at in gaps})
        self.rows_with_gaps += 1
        if self._options.fill_gaps is None or len(gaps) == len(values):
            return None
        return [self._fill[at] if math.isnan(value) else value for at, value in enumerate(values)]

    def warnings(self, rows: int) -> Iterator[str]:
        if self._options.fill_gaps is None and self.rows_with_gaps > NOTABLE_LOSS * rows:
            yield (
                f"{self.rows_with_gaps:,} of the {rows:,} rows of {self._path} are left out for "
                f"empty cells, most of them under {listing(dict(self.gaps.most_common()), 5)}. "
                'Keep the rows with `fill_gaps="mean"` or `all_columns`, or drop a column with '
                "`ignore_columns`."
            )

    @cached_property
    def _fill(self) -> list[float]:
        given, means = str(self._options.fill_gaps), self._options.expected.means
        if given != "mean":
            if not parse_plain([given]):
                raise ValueError(f"`fill_gaps` takes a number or the word mean, not {given!r}")
            return [float(given)] * len(self.names)
        if means is not None and len(means) == len(self.names):
            return list(map(float, means))
        sums, counts = np.zeros((2, len(self.names)))
        for number, cells in self._grid.rows():
            if cells != self._grid.header:
                values = np.array(self._parse(number, cells))
                sums += np.nan_to_num(values)
                counts += ~np.isnan(values)
        return list(sums / np.maximum(counts, 1))

    def _parse(self, number: int, cells: list[str]) -> list[float]:
        wanted = [cells[at] for at in self._places]
        # Where no cell tells the mark, 1.200 must take the slow way and be asked about.
        is_plain = self._mark == "." or (self._mark is None and "." not in "".join(wanted))
        if is_plain and not self._widths and (values := parse_plain(wanted)):
            return values
        values = []
        for at, cell in zip(self._places, wanted, strict=True):
            try:
                values += self._cell(cell, self._widths.get(at))
            except ValueError as error:
                place = f"{self._path}, row {number}, column {self._grid.header[at]!r}"
                raise ValueError(f"{place}: {cell[:40]!r} {error}.") from None
        return values

    def _cell(self, cell: str, width: int | None) -> list[float]:
        if is_missing(cell):
            return [math.nan] * (width or 1)
        if width is None:
            return [parse_number(cell, self._mark)]
        values = parse_vector(cell)
        if len(values) > width:
            raise ValueError(f"has a longer list than the {width:,} numbers of the rows before")
        if math.inf in map(abs, values):
            raise ValueError("holds infinity. Compute it again")
        return values if len(values) == width else [math.nan] * width


def _length(cell: str) -> int:
    """The length of a vector. A faulty one is reported later, with its row."""
    try:
        return len(parse_vector(cell))
    except ValueError:
        return 1
