"""JSON Lines, or a JSON array of records."""

import json
import re
from collections.abc import Container, Iterator
from typing import Any

from gram_mlx._data.readers import labelling_tools
from gram_mlx._data.readers.grids import Grid, Row
from gram_mlx._data.readers.options import Options
from gram_mlx._data.readers.text_files import MAX_LINE, File
from gram_mlx._data.tables import names
from gram_mlx._data.tables.cells import Cell, tidy
from gram_mlx._system.limits import MAX_WIDTH

_BETWEEN = re.compile(r"[\s,\ufeff\x1a]*")
# NaN is how Python writes a gap.
_DECODER = json.JSONDecoder(parse_constant=lambda word: None if word == "NaN" else float(word))


def read(file: File, options: Options) -> Grid:
    """A column for each key, wherever in the file it first appears. Nested keys are ``a.b``."""
    export = labelling_tools.from_records(file.name, lambda: _records(file), options)
    ignored = set(map(names.plain, options.ignore_columns))
    # Keys whose objects stay in one cell, and are not spread over columns.
    whole = set(export.whole)

    def flat_records() -> Iterator[tuple[int, dict[str, Cell]]]:
        for number, record in export.records():
            try:
                cells = dict(_flatten(record, whole, ignored))
                "".join(cells).encode()
            except (ValueError, RecursionError) as error:
                raise ValueError(f"{file.name}, record {number}, cannot be read: {error}") from None
            yield number, cells

    plain = _keys(file.name, flat_records())
    # A label column must not lose the rows in which it holds an object.
    parents = {key.partition(".")[0] for key in plain if "." in key}
    labels = names.LABELS | names.TAGS | set(map(names.plain, options.label_names))
    if mixed := {key for key in parents & plain.keys() if plain[key] in labels}:
        whole |= mixed
        plain = _keys(file.name, flat_records())
    columns: dict[str, str] = {}
    for key, name in plain.items():
        columns.setdefault(name, key)

    def rows() -> Iterator[Row]:
        for number, record in flat_records():
            cells = {plain.get(key): cell for key, cell in record.items()}
            yield number, [cells.get(column) for column in columns]

    header = list(columns.values())
    bookkeeping = {at for at, key in enumerate(header) if key in export.bookkeeping}
    return Grid(header, rows, bookkeeping=bookkeeping, blank_is_gap=export.blank_is_gap)


def _keys(name: str, records: Iterator[tuple[int, dict[str, Cell]]]) -> dict[str, str]:
    """Every key, with the plain name under which its spellings are one column."""
    plain: dict[str, str] = {}
    count, record = 0, dict[str, Cell]()
    for _, record in records:
        count += 1
        plain |= {key: names.plain(key) for key in record if key not in plain}
        if len(plain) > MAX_WIDTH:
            break
    if len(plain) > MAX_WIDTH or (count == 1 and _holds_the_table(record)):
        raise ValueError(
            f"{name} does not hold a record for each example, with up to {MAX_WIDTH:,} keys in "
            "all. Write a list of records, or one on each line, as pandas does with "
            "to_json(orient='records')."
        )
    if not plain:
        raise ValueError(f"{name} is empty")
    return plain


def _flatten(
    record: dict[str, Any], whole: Container[str], ignored: Container[str], prefix: str = ""
) -> Iterator[tuple[str, Cell]]:
    for key, value in record.items():
        name = prefix + tidy(key)
        if isinstance(value, str):
            value.encode()  # JSON can spell half a character.
            yield name, value.strip() or None
        elif isinstance(value, dict) and name not in whole:
            yield from _flatten(value, whole, ignored, f"{name}.")
        elif (
            isinstance(value, list) and len(value) > MAX_WIDTH and names.plain(name) not in ignored
        ):
            raise ValueError(
                f"{name!r} has {len(value):,} entries, and the limit is {MAX_WIDTH:,}. Reduce them "
                "first, or leave them out with `ignore_columns`."
            )
        else:
            yield name, value


def _holds_the_table(record: dict[str, Cell]) -> bool:
    """As with the other orients of pandas, and {"data": [...]}."""
    by_row = all(re.search(r"^\d+\.|\.\d+$", key) for key in record)
    by_column = all(isinstance(cell, list) for cell in record.values())
    lists: Any = record.values() if by_column else [record.get("data")]
    has_rows = any(isinstance(x, list) and x and isinstance(x[0], list | dict) for x in lists)
    return bool(record) and (by_row or has_rows)


def _records(file: File) -> Iterator[tuple[int, dict[str, Any]]]:
    for number, line, value in _values(file):
        if not isinstance(value, dict):
            raise _not_a_record(file, line, ValueError("another kind of value"))
        yield number, value


def _values(file: File) -> Iterator[tuple[int, int, Any]]:
    """Each value with its number (in an array its place, else its line) and its line.

    An array is often one line of any length, so the text is decoded through a window.
    """
    with file.text() as text:
        window, at, line, count = "", 0, 1, 0
        is_array = is_open = False
        last_line = blanks = 0  # where the last value ended, and the characters since
        while True:
            start = _BETWEEN.match(window, at).end()  # type: ignore[union-attr]
            line, blanks, at = line + window.count("\n", at, start), blanks + start - at, start
            file.check_blanks(last_line + 1, line - last_line - 1, blanks)
            if window[at : at + 1] == ("]" if is_open else "["):
                is_array, is_open, at = True, not is_open, at + 1
                continue
            try:
                value, end = _DECODER.raw_decode(window, at)
            except (ValueError, RecursionError) as error:
                rest = window[at:]
                if "\0" in rest:
                    raise file.holds_nul(line + rest.count("\n", 0, rest.index("\0"))) from None
                more = text.read(max(1 << 16, len(rest))) if len(rest) <= MAX_LINE else ""
                if more and len(rest) >= 1 << 16:  # a long record, which should not be parsed often
                    more += text.readline(MAX_LINE)
                if not (more or rest or is_open):
                    return
                if not more:
                    raise _not_a_record(file, line, error) from None
                window, at = rest + more, 0
                continue
            count += 1
            yield (count if is_array else line), line, value
            line, at = line + window.count("\n", at, end), end
            last_line, blanks = line, 0


def _not_a_record(file: File, line: int, error: Exception) -> ValueError:
    return ValueError(
        f"{file.name}, line {line}, is not a JSON object of up to {MAX_LINE:,} characters "
        f'({getattr(error, "msg", error)}). Each example needs one, such as {{"text": "hello", '
        '"label": "greeting"}, on a line of its own or in an array.'
    )
