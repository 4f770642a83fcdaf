"""Every table as one thing: a header, and numbered rows of cells. Which row is the header."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import compress, islice
from typing import NamedTuple

import numpy as np

from gram_mlx._data.readers.examples import chunks, listing, warn
from gram_mlx._data.readers.options import Options
from gram_mlx._data.readers.text_files import File
from gram_mlx._data.tables import names
from gram_mlx._data.tables.cells import Cell, Column, as_cells, as_text, content, repeats
from gram_mlx._system.limits import MAX_WIDTH

Row = tuple[int, Sequence[Cell]]

SAMPLE_ROWS = 200
PART_ROWS = 256  # are parsed at a time, since so few stay in the processor's cache
MAX_TITLE_ROWS = 20
MAX_COLUMNS = MAX_WIDTH + 1_000  # room for ids and labels beside the widest row of numbers


class Part(NamedTuple):
    """Some rows of a table: their numbers, and their columns."""

    numbers: Sequence[int]
    columns: Sequence[Column]

    def cells(self, at: int) -> Sequence[Cell]:
        column = self.columns[at]
        return as_cells(column) if isinstance(column, np.ndarray) else column

    def where(self, is_kept: list[bool]) -> "Part":
        if all(is_kept):
            return self
        columns = [list(compress(self.cells(at), is_kept)) for at in range(len(self.columns))]
        return Part(list(compress(self.numbers, is_kept)), columns)


@dataclass
class ByColumn:
    """`Grid.rows` for a table that is stored by column, whose numbers can then stay in arrays."""

    parts: Callable[[int], Iterator[Part]]  # takes the most rows that a part may have

    def __call__(self) -> Iterator[Row]:
        for part in self.parts(SAMPLE_ROWS):
            rows = zip(*map(part.cells, range(len(part.columns))), strict=True)
            yield from zip(part.numbers, rows, strict=False)


@dataclass
class Grid:
    """What the module of a table's format makes of a file."""

    header: list[str]
    rows: Callable[[], Iterator[Row]]  # reads the file anew
    notes: list[str] = field(default_factory=list)
    is_named: bool = True  # if not, the header counts from 1
    delimiter: str | None = None  # None where the format tells numbers from text
    categories: set[int] = field(default_factory=set)  # the columns whose type says so
    #: Dicts may come from anyone, as to a server, so a str in one never names a file.
    is_dicts: bool = False
    #: The rows so far that were left out for being the header again, as joined files have it.
    repeated_headers: set[int] = field(default_factory=set)

    # What a labelling tool's layout says of its columns, which are given by their places.
    bookkeeping: set[int] = field(default_factory=set)  # not used, unless the user names them
    id: int | None = None
    picked: int | None = None  # how `suggest` chose each row
    blank_is_gap: bool = False  # a blank is a row not yet labelled, not one without tags

    def parts(self, size: int) -> Iterator[Part]:
        if isinstance(self.rows, ByColumn):
            return self.rows.parts(size)
        transposed = (zip(*chunk, strict=True) for chunk in chunks(self.rows(), size))
        return (Part(numbers, list(zip(*rows, strict=True))) for numbers, rows in transposed)


#: What the module of each format of table has as its function `read`.
GridReader = Callable[[File, Options], Grid]


def check_columns(name: str, columns: int) -> None:
    if columns > MAX_COLUMNS:
        raise ValueError(
            f"{name} has {columns:,} columns, and the limit is {MAX_COLUMNS:,}. A table needs one "
            "example a row: transpose it, or reduce its columns first."
        )


def grid_of(name: str, records: Callable[[], Iterator[Row]], options: Options) -> Grid:
    """Find the table in a spreadsheet's rows, which may be titles, empty, or of any length."""

    def filled() -> Iterator[Row]:
        for number, cells in records():
            if any(cells) or cells.count(None) < len(cells):  # A 0 is no blank.
                check_columns(name, len(cells))
                yield number, cells

    sample = [list(map(as_text, cells)) for _, cells in islice(filled(), SAMPLE_ROWS)]
    if not sample:
        raise ValueError(f"{name} is empty")
    top, is_named = _first_row(sample, options)
    if options.header is not None:
        is_named = options.header
    elif not is_named:
        is_named = _is_header(name, sample[top], sample[top + 1 :], options)
    header, notes = sample[top], [f"rows above the header, not used: {top}"] if top else []
    if not is_named:
        width = max(Counter(map(len, sample)).items(), key=lambda pair: pair[::-1])[0]
        header = ["text"] if width == 1 else [str(at + 1) for at in range(width)]
        notes = ["no header, so the first row is an example (else give `header=True`)"]

    lower, repeated = [cell.lower() for cell in header], set[int]()
    headings, last = set(lower) if is_named else (), max(at for at, x in enumerate(header) if x)

    def is_header(number: int, cells: Sequence[Cell]) -> bool:
        texts = [as_text(cell).lower() for cell in cells]
        if texts != lower and sorted(texts) == sorted(lower):
            raise ValueError(
                f"{name}, row {number}, is a header with the columns in another order. Split the "
                "file there, and give both parts."
            )
        return texts == lower

    def rows() -> Iterator[Row]:
        for number, cells in islice(filled(), top + 1 if is_named else 0, None):
            if len(cells) != len(header):
                if any(cell is not None for cell in cells[len(header) :]):
                    raise ValueError(
                        f"{name}, row {number}, has {len(cells)} fields, but the table has "
                        f"{len(header)}. Put quotes round a field that holds the delimiter, or "
                        "name the right one with `delimiter`."
                    )
                cells = [*cells, *[None] * len(header)][: len(header)]
            if str(cells[last]).lower() in headings and is_header(number, cells):
                repeated.add(number)
            else:
                yield number, cells

    return Grid(header, rows, notes, is_named, repeated_headers=repeated)


def _first_row(sample: list[list[str]], options: Options) -> tuple[int, bool]:
    """Which row is the first below any titles, and whether a known name makes it the header."""
    known = options.known_names
    filled = [sum(map(bool, cells)) for cells in sample]
    usual = max(Counter(filled).items(), key=lambda pair: pair[::-1])[0]
    # A header may leave the index column unnamed.
    least = min(usual, max(2, usual - 1))
    top = range(min(len(sample), MAX_TITLE_ROWS + 1))
    wide = [at for at in top if filled[at] + (len(sample[at]) == 2 and not sample[at][0]) >= least]

    def names_a_column(at: int) -> bool:
        # A label such as "text" looks like a header, but turns up again in other rows.
        others = [cells for cells in sample if cells != sample[at]]
        if usual == filled[at] == 1 and at > 1 and "text" not in map(names.plain, sample[at]):
            return False  # in a list of texts, "question" may well be one
        return any(
            names.plain(cell) in known
            and all(cells[column : column + 1] != [cell] for cells in others)
            for column, cell in enumerate(sample[at])
        )

    # Where most rows lack their label, titles are as wide as they are.
    tried = wide[:4] + [at for at in wide if filled[at] > 1][:4]
    for at in range(max(tried, default=0) + 1):
        if (at in wide or filled[at] > 1) and names_a_column(at):
            return at, True
    return (wide[0] if wide else 0), False


def _is_header(name: str, top: list[str], below: list[list[str]], options: Options) -> bool:
    """Whether a row with no known name differs from the rows below it, as a header does."""
    schema = options.expected.schema
    expected = set() if schema.width else {*map(names.plain, schema.roles)}
    if expected and expected <= {*map(names.plain, top)}:
        return True
    below = [cells for cells in below if cells != top]
    columns = [[row[at] for row in below if any(row[at : at + 1])] for at in range(len(top))]
    held = [content(column or [cell or None]) for cell, column in zip(top, columns, strict=True)]
    typed = [at for at in range(len(top)) if held[at] not in ("words", "nothing")]
    words = [at for at in range(len(top)) if held[at] == "words"]
    has_unnamed_index = typed[:1] == [0] and not top[0]
    if has_unnamed_index or any(content([top[at] or None]) == "words" for at in typed):
        return True
    if any(top[at] in columns[at] for at in words):
        return False
    digits = [cell for cell in top if cell.isdigit()]
    is_plain = len(digits) >= min(2, len(top)) or any(repeats(columns[at]) for at in words)
    if digits and digits == [str(at) for at in range(len(digits))] and is_plain:
        return True  # what pandas calls columns

    text = max(words, key=lambda at: sum(map(len, columns[at])), default=0)
    if not typed and names.is_like_a_name(top[text]) and below:
        length = len(top[text].split())
        if len(top) == 1 and length > 1 and not names.TEXTS & {*names.plain(top[0]).split()}:
            return False
        if length >= min((len(cell.split()) for cell in columns[text]), default=0):
            warn(
                f"the first row of {name}, {listing(top, 4)}, is taken as its header. If it is an "
                "example, give `header=False`."
            )
        return True
    if len(top) > 1 and any(len(columns[at]) >= 10 and repeats(columns[at]) for at in words):
        raise ValueError(
            f"the first row of {name}, {listing(top, 4)}, looks like an example, but its label is "
            "in none of the next rows. Say which it is, with `header=True` or `header=False`."
        )
    return False
