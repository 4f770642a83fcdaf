"""Whether the quote marks of a delimited file enclose fields, or are mere text.

Many programs do not quote, above all those that write tabs or one column. Two stray marks then
make one well-formed field of all the rows between them, and no CSV reader objects.
"""

import csv
import warnings
from collections import Counter
from collections.abc import Iterator
from itertools import chain, islice

from gram_mlx._readers.grids import SAMPLE_ROWS
from gram_mlx._readers.numbers import is_number
from gram_mlx._readers.text_files import File

ONE_COLUMN = "\x1f"  # a delimiter that no text holds


def has_quoting(file: File, delimiter: str) -> bool:
    """The last line may be what tells, so this reads them all."""
    seldom_quoted, doubt = delimiter in ("\t", ONE_COLUMN), ""
    try:
        first = csv.reader(islice(file.lines(), SAMPLE_ROWS), delimiter=delimiter)
        seen = {cell for cells in first for cell in enumerate(map(str.strip, cells))}
        for number, cells, lines in _spanning_records(file, delimiter):
            split = [list(map(str.strip, line.split(delimiter))) for line in lines if line.strip()]
            rows = [row for row in split if len(row) == len(cells)]
            if len(rows) < max(2, 0.75 * len(split)):
                continue
            if not (seldom_quoted or _have_labels(rows, seen | {*enumerate(cells)})):
                continue
            if len(rows) > 2 and len(cells) > 1:
                return False
            doubt = doubt or (
                f"{file.name}, line {number}, opens a quote that joins {len(split)} lines, each "
                "of which could be a row. Give --no-quotes if they are, or else --quotes."
            )
    except csv.Error:
        return not seldom_quoted  # and then reading reports the line
    if doubt and delimiter != ONE_COLUMN:
        raise ValueError(doubt)
    if doubt:
        warnings.warn(doubt, stacklevel=2)
    return True


def _have_labels(rows: list[list[str]], seen: set[tuple[int, str]]) -> bool:
    """The lines of a message may have a comma each, but they do not each hold a label."""
    for at, column in enumerate(zip(*rows, strict=True)):
        counts = Counter(filter(None, column))
        known = [x for x in counts if counts[x] > 1 or (at, x) in seen or is_number(x)]
        if sum(counts[x] for x in known) >= 0.8 * len(rows):
            return True
    return False


def _spanning_records(file: File, delimiter: str) -> Iterator[tuple[int, list[str], list[str]]]:
    """The first line's number, the cells and the lines of each record of several."""
    numbered = enumerate(file.lines(), 1)
    taken: list[str] = []

    def later_lines() -> Iterator[str]:
        for _, line in numbered:
            taken.append(line)
            yield line

    for number, line in numbered:
        if '"' in line:
            taken[:] = [line]
            lines = chain([line], later_lines())
            cells = next(csv.reader(lines, delimiter=delimiter, strict=True, skipinitialspace=True))
            if len(taken) > 1:
                yield number, cells, taken
