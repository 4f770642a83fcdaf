"""CSV and other delimited text, a text a line, or fastText's lines with __label__ words."""

import csv
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import chain, islice

from gram_mlx._data.readers.examples import warn
from gram_mlx._data.readers.grids import (
    MAX_TITLE_ROWS,
    SAMPLE_ROWS,
    Grid,
    Row,
    check_columns,
    grid_of,
)
from gram_mlx._data.readers.labelling_tools import answer_cell
from gram_mlx._data.readers.options import Options
from gram_mlx._data.readers.text_files import File
from gram_mlx._data.tables import names
from gram_mlx._data.tables.cells import MAX_FIELD, content
from gram_mlx._data.tables.numbers import is_number
from gram_mlx._system.spreadsheet import unescaped

DELIMITERS = "\t;,|"
LINES_FOR_QUOTES = 1000
ONE_COLUMN = "\x1f"  # a delimiter that no text holds

FASTTEXT_PREFIX = "__label__"
_FASTTEXT_LABEL = re.compile(rf"(?<!\S){FASTTEXT_PREFIX}([^\s,;]+)(?:\s+,)?(?:\s+|$)")


def read(file: File, options: Options) -> Grid:
    """Rows are numbered as a spreadsheet shows them."""
    csv.field_size_limit(max(csv.field_size_limit(), MAX_FIELD))
    head = [line[:20_000] for line in islice(filter(str.strip, file.lines()), 50)]
    delimiter = _given(options.delimiter) if options.delimiter else _delimiter(head, options)
    check_columns(file.name, next(file.lines(), "").count(delimiter) + 1)
    quotes, notes, mark = options.quotes, [], '"'
    if delimiter == ONE_COLUMN and file.suffix not in (".csv", ".tsv") and _is_list(head, options):
        options, quotes = replace(options, header=False), bool(quotes)
    elif quotes is not False and _has_single_quotes(file, delimiter):
        quotes, mark = True, "'"
    elif quotes is None:
        quotes = _has_quoting(file, delimiter)
        notes = [] if quotes else ["it has stray quote marks, so all of them are read as text"]
    grid = grid_of(file.name, partial(_records, file, delimiter, mark if quotes else None), options)
    grid.delimiter = delimiter
    grid.notes += notes
    return grid


def _is_list(head: list[str], options: Options) -> bool:
    """Whether the lines are texts as they stand, from the first one on."""
    if options.header is not None or not head:
        return not options.header
    first = [names.plain(line.strip('"\n')) for line in head[:3]]
    is_named = first[0] in options.known_names | names.HEADINGS or "text" in first
    is_quoted = all(line.startswith('"') for line in head[:2]) and head[0].endswith('"\n')
    return not (is_named or is_quoted) and content([line.strip() for line in head]) == "words"


def _given(delimiter: str) -> str:
    delimiter = {"tab": "\t", "\\t": "\t", "none": ONE_COLUMN}.get(delimiter, delimiter)
    if len(delimiter) != 1 or delimiter in '"\r\n':
        raise ValueError(f"`delimiter` takes one character, tab or none, not {delimiter!r}")
    return delimiter


def _delimiter(head: list[str], options: Options) -> str:
    """The one that sets off a known name in the header, or else that splits most evenly."""
    known = options.known_names

    def sets_off_a_name(delimiter: str) -> bool:
        rows = (line.split(delimiter) for line in head[: MAX_TITLE_ROWS + 1] if delimiter in line)
        return any(names.plain(cell.strip(' "\n')) in known for row in rows for cell in row)

    def splits_most(delimiter: str) -> bool:
        rows = list(csv.reader(head, delimiter=delimiter, skipinitialspace=True))
        return 2 * sum(len(row) > 1 for row in rows) > len(rows)

    if head and (said := re.fullmatch(r"sep=(.)\n", head[0])):  # as Excel takes it
        return said[1]
    named = list(filter(sets_off_a_name, DELIMITERS))
    if not named and head and names.plain(head[0].strip('"\n')) in known | names.HEADINGS:
        return ONE_COLUMN
    found = [*filter(splits_most, named)] or named or [*filter(splits_most, DELIMITERS)]
    if len(found) > 1:
        # Decimal commas split rows evenly too, but never the header.
        found = [one for one in found if one in head[0]] or found
    found.sort(key=lambda one: -max(_evenness(head, one, quote) for quote in "'\""))
    may_be_list = not (named or options.needs_labels or options.expected.schema.is_rows)
    return ONE_COLUMN if not found or (may_be_list and _is_prose(head, found[0])) else found[0]


def _is_prose(head: list[str], delimiter: str) -> bool:
    """In a sentence a space follows a comma. So it may in a table, but its rows are all alike."""
    rows = list(csv.reader(head, delimiter=delimiter))
    if min(len(rows), len(rows[0])) > 2 and len(set(map(len, rows))) == 1:
        return False
    after = [cell for row in rows for cell in row[1:]]
    spaced = [cell for cell in after if cell.startswith(" ") and not is_number(cell.strip())]
    return delimiter in ",;" and 2 * len(spaced) > len(after)


def _records(file: File, delimiter: str, quote: str | None) -> Iterator[Row]:
    # Without strict, a quote that is never closed swallows the rows after it.
    reader = csv.reader(
        file.lines(),
        delimiter=delimiter,
        quotechar=quote,
        quoting=csv.QUOTE_MINIMAL if quote else csv.QUOTE_NONE,
        strict=True,
        skipinitialspace=True,
    )
    last_line = 0
    try:
        for number, record in enumerate(reader, 1):
            last_line = reader.line_num
            if "'" in "".join(record):
                record = list(map(unescaped, record))
            cells = list(map(str.strip, record))
            yield number, cells if all(cells) else [cell or None for cell in cells]
    except csv.Error:
        raise ValueError(
            f"{file.name}, line {last_line + 1}, has a quote that is not closed at the end of its "
            f"field, or a field of more than {MAX_FIELD:,} characters. Inside a quoted field, "
            "write a quote twice. If the file does not quote its fields, give `quotes=False`."
        ) from None


def _has_single_quotes(file: File, delimiter: str) -> bool:
    """Whether fields stand between apostrophes: most do, or else the rows would be uneven."""
    lines = list(islice(filter(str.strip, file.lines()), LINES_FOR_QUOTES))
    edge = re.escape(delimiter)
    field = re.compile(rf"(?:^|{edge}) *'(?:[^']|'')*'(?:{edge}|$)")
    quoted = [line for line in lines if "'" in line and field.search(line)]
    if not quoted or delimiter == ONE_COLUMN:
        return False
    single, double = (_evenness(lines, delimiter, quote) for quote in "'\"")
    return single > double or (single == double and 2 * len(quoted) > len(lines))


def _evenness(lines: list[str], delimiter: str, quote: str) -> float:
    """The share of the rows that have the commonest number of fields, if that is several."""
    reader = csv.reader(lines, delimiter=delimiter, quotechar=quote, skipinitialspace=True)
    try:
        widths = Counter(map(len, reader))
    except csv.Error:
        return 0
    return max((rows for width, rows in widths.items() if width > 1), default=0) / len(lines)


def _has_quoting(file: File, delimiter: str) -> bool:
    """Whether quote marks enclose fields, or are mere text. This reads the whole file.

    Many programs do not quote, above all those that write tabs or one column. Two stray marks then
    make one well-formed field of all the rows between them, and no CSV reader objects.
    """
    seldom_quoted, question = delimiter in ("\t", ONE_COLUMN), ""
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
            question = question or (
                f"{file.name}, line {number}, opens a quote that joins {len(split)} lines, each "
                "of which could be a row. Give `quotes=False` if they are, or else `quotes=True`."
            )
    except csv.Error:
        return not seldom_quoted  # and then reading reports the line
    if question and delimiter != ONE_COLUMN:
        raise ValueError(question)
    if question:
        warn(question)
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
    """The first line's number, the cells and the lines of each record that spans lines."""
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


def read_text(file: File, options: Options) -> Grid:
    """fastText's lines if most of the first have a label and no other column, or else `read`."""
    head = list(islice(filter(str.strip, file.lines()), 20))
    labelled = [x for x in head if _FASTTEXT_LABEL.search(x) and "\t" not in _unlabelled(x)]
    if options.delimiter or 2 * len(labelled) <= len(head):
        return read(file, options)
    # A model that learned such a file as a table has the prefix in its classes.
    has_prefix = any(name.startswith(FASTTEXT_PREFIX) for name in options.expected.classes)
    prefix = FASTTEXT_PREFIX if has_prefix else ""

    def rows() -> Iterator[Row]:
        for number, line in enumerate(file.lines(), 1):
            if line.strip():
                labels = [prefix + label for label in _FASTTEXT_LABEL.findall(line)]
                yield number, [answer_cell(labels, options), _unlabelled(line) or None]

    return Grid(["label", "text"], rows, ["read as fastText's lines"], blank_is_gap=True)


def _unlabelled(line: str) -> str:
    """doccano writes its comments after the text."""
    return _FASTTEXT_LABEL.sub("", line).partition("__comment__")[0].strip()
