"""Delimited text and JSON Lines as one thing: a header, and numbered rows of strings."""

import csv
import json
from collections import Counter
from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any, NamedTuple

from gram_mlx._inputs.columns import is_known_name, plain_name
from gram_mlx._inputs.examples import Options, tidy
from gram_mlx._inputs.text_files import MAX_FIELD, read_lines

Row = tuple[int, list[str]]

SAMPLE_ROWS = 200
MAX_TITLE_ROWS = 20
# The first that fits best wins. The comma is late, since decimal commas also split rows evenly.
# Programs that write tabs often do not quote, and then a text may well start with a quote mark.
DIALECTS: list[dict[str, Any]] = [
    {"delimiter": "\t"},
    {"delimiter": ";"},
    {"delimiter": ","},
    {"delimiter": "|"},
    {"delimiter": "\t", "quoting": csv.QUOTE_NONE},
]


class Grid(NamedTuple):
    header: list[str]
    rows: Callable[[], Iterator[Row]]  # reads the file anew; no row is wholly empty
    titles: int = 0  # rows above the header


def delimited_grid(path: str, encoding: str, options: Options) -> Grid:
    """Rows are numbered as a spreadsheet shows them."""
    csv.field_size_limit(MAX_FIELD)
    dialect = _find_dialect(path, encoding)
    sample = list(islice(_records(path, encoding, dialect), SAMPLE_ROWS))
    if not sample:
        raise ValueError(f"{path} is empty")
    titles = _count_titles([cells for _, cells in sample], options)
    header = sample[titles][1]

    def rows() -> Iterator[Row]:
        for number, cells in islice(_records(path, encoding, dialect), titles + 1, None):
            if any(cells[len(header) :]):
                raise ValueError(
                    f"{path}, row {number}, has {len(cells)} fields, but the header has "
                    f"{len(header)}. Put quotes round a field that holds {dialect['delimiter']!r}."
                )
            yield number, (cells + [""] * len(header))[: len(header)]

    return Grid(header, rows, titles)


def _records(path: str, encoding: str, dialect: dict[str, Any]) -> Iterator[Row]:
    # Without strict, a quote that is never closed swallows the rows after it.
    reader = csv.reader(read_lines(path, encoding), strict=True, skipinitialspace=True, **dialect)
    last_line = 0
    try:
        for number, record in enumerate(reader, 1):
            last_line = reader.line_num
            cells = [cell.strip() for cell in record]
            if any(cells):
                yield number, cells
    except csv.Error as error:
        long = f"a field of more than {MAX_FIELD:,} characters, or " * ("limit" in str(error))
        raise _QuotingError(
            f"{path}, line {last_line + 1}, has {long}a quote that is not closed at the end of "
            'its field. Inside a quoted field, write a quote as "".'
        ) from None


class _QuotingError(ValueError):
    pass


def _find_dialect(path: str, encoding: str) -> dict[str, Any]:
    """The dialect under which most rows have the same several fields. Else one column."""
    best, best_rows = {"delimiter": ","}, 0
    for dialect in DIALECTS:
        widths: Counter[int] = Counter()
        try:
            for _, cells in islice(_records(path, encoding, dialect), SAMPLE_ROWS):
                widths[len(cells)] += 1
        except _QuotingError:
            pass  # judge it by the rows so far: if it wins, reading reports the line
        split = {width: rows for width, rows in widths.items() if width > 1}
        rows = max(split.values(), default=0)
        if rows > best_rows and sum(split.values()) > widths[1]:
            best, best_rows = dialect, rows
    return best


def _count_titles(sample: list[list[str]], options: Options) -> int:
    """How many rows stand above the header."""
    filled = [sum(map(bool, cells)) for cells in sample]
    usual = max(Counter(filled).items(), key=lambda pair: pair[::-1])[0]
    top = range(min(len(sample), MAX_TITLE_ROWS + 1))
    # A header may leave the index column unnamed.
    wide = [at for at in top if filled[at] >= min(usual, max(2, usual - 1))]

    def names_a_column(at: int) -> bool:
        # A label such as "text" looks like a header, but turns up again in other rows.
        others = [cells for cells in sample if cells != sample[at]]
        return any(
            is_known_name(cell, options)
            and all(cells[column : column + 1] != [cell] for cells in others)
            for column, cell in enumerate(sample[at])
        )

    if usual == 1:
        return next((at for at in wide[:4] if names_a_column(at)), 0)
    return next(filter(names_a_column, wide[:4]), wide[0] if wide else 0)


def json_grid(path: str, encoding: str) -> Grid:
    """A column for each key of the first lines, and for each entry of a list of numbers."""
    names: dict[str, str] = {}
    for _, record in islice(_objects(path, encoding), SAMPLE_ROWS):
        for key in record:
            names.setdefault(plain_name(key), key)
    if not names:
        raise ValueError(f"{path} is empty")

    def rows() -> Iterator[Row]:
        known = {key: plain for plain, key in names.items()}
        for number, record in _objects(path, encoding):
            cells = {known.get(key) or plain_name(key): cell for key, cell in record.items()}
            longer = [key for key in cells.keys() - names.keys() if key.endswith("]")]
            if any(f"{key.rpartition('[')[0]}[0]" in names for key in longer):
                raise ValueError(f"{path}, line {number}, has a longer list than the lines before")
            yield number, [cells.get(plain, "") for plain in names]

    return Grid(list(names.values()), rows)


class _Number(str):
    """A JSON number as it was typed."""


def _objects(path: str, encoding: str) -> Iterator[tuple[int, dict[str, str]]]:
    decoder = json.JSONDecoder(parse_float=_Number, parse_int=_Number, parse_constant=_Number)
    for number, line in enumerate(read_lines(path, encoding), 1):
        if not line.strip():
            continue
        try:
            record = decoder.decode(line)
            if not isinstance(record, dict):
                raise ValueError("another kind of value")
            cells = dict(_cells(record))
            "".join([*cells, *cells.values()]).encode()  # JSON can spell half a character
        except (ValueError, RecursionError) as error:
            raise ValueError(
                f"{path}, line {number}, is not a JSON object ({getattr(error, 'msg', error)}). "
                'JSON Lines has one on each line, such as {"text": "hello", "label": "greeting"}.'
            ) from None
        if max(map(len, cells.values()), default=0) > MAX_FIELD:
            raise ValueError(
                f"{path}, line {number}, has a field of more than {MAX_FIELD:,} characters. "
                "Shorten it."
            )
        yield number, cells


def _cells(record: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, str]]:
    for key, value in record.items():
        name = prefix + tidy(key)
        if isinstance(value, str):
            yield name, value.strip()
        elif isinstance(value, dict):
            yield from _cells(value, f"{name}.")
        elif isinstance(value, list) and all(isinstance(entry, _Number) for entry in value):
            yield from ((f"{name}[{at}]", entry) for at, entry in enumerate(value))
        else:
            yield name, "" if value is None else json.dumps(value, ensure_ascii=False)
