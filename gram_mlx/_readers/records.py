"""JSON Lines, or a JSON array of records, as a grid."""

import json
import re
from collections.abc import Iterator
from typing import Any

from gram_mlx._readers import names
from gram_mlx._readers.examples import tidy
from gram_mlx._readers.exports import plain_record
from gram_mlx._readers.grids import Grid, Row
from gram_mlx._readers.text_files import MAX_LINE, File
from gram_mlx._system.limits import MAX_WIDTH

_BETWEEN = re.compile(r"[\s,\ufeff\x1a]*")


class _Number(str):
    """A JSON number as it was typed."""


# NaN is how Python writes a gap.
_DECODER = json.JSONDecoder(
    parse_float=_Number,
    parse_int=_Number,
    parse_constant=lambda word: None if word == "NaN" else _Number(word),
)


def json_grid(file: File) -> Grid:
    """A column for each key, wherever in the file it first appears."""
    columns: dict[str, str] = {}
    plain: dict[str, str] = {}
    count, record = 0, dict[str, str]()
    for _, record in _records(file):
        count += 1
        for key in [key for key in record if key not in plain]:
            plain[key] = names.plain(key)
            columns.setdefault(plain[key], key)
        if len(plain) > MAX_WIDTH:
            break
    if len(plain) > MAX_WIDTH or (count == 1 and _holds_the_table(record)):
        raise ValueError(
            f"{file.name} does not hold a record for each example. Write a list of them, or "
            "one on each line, as pandas does with to_json(orient='records')."
        )
    if not columns:
        raise ValueError(f"{file.name} is empty")

    def rows() -> Iterator[Row]:
        for number, record in _records(file):
            cells = {plain.get(key): cell for key, cell in record.items()}
            yield number, [cells.get(column, "") for column in columns]

    return Grid(list(columns.values()), rows)


def flatten(record: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, str]]:
    for key, value in record.items():
        name = prefix + tidy(key)
        if isinstance(value, str):
            yield name, value.strip()
        elif isinstance(value, dict):
            yield from flatten(value, f"{name}.")
        elif isinstance(value, list) and {*map(type, value)} <= {_Number, type(None)}:
            yield name, f"[{','.join([entry or 'null' for entry in value])}]"
        else:
            yield name, "" if value is None else json.dumps(value, ensure_ascii=False, default=str)


def _holds_the_table(record: dict[str, str]) -> bool:
    """As with the other orients of pandas, and {"data": [...]}."""
    by_row = all(re.search(r"^\d+\.|\.\d+$", key) for key in record)
    by_column = all(cell.startswith("[") for cell in record.values())
    has_rows = any(cell.startswith(("[[", "[{")) for cell in record.values())
    return bool(record) and (by_row or (by_column and has_rows))


def _records(file: File) -> Iterator[tuple[int, dict[str, str]]]:
    for number, line, value in _values(file):
        try:
            if not isinstance(value, dict):
                raise ValueError("another kind of value")
            cells = dict(flatten(plain_record(value)))
            "".join([*cells, *cells.values()]).encode()  # JSON can spell half a character
        except (ValueError, RecursionError) as error:
            raise _not_a_record(file, line, error) from None
        yield number, cells


def _values(file: File) -> Iterator[tuple[int, int, Any]]:
    """Each value with its number (in an array its place, else its line) and its line.

    An array is often one line of any length, so the text is decoded through a window.
    """
    with file.text() as text:
        window, at, line, count = "", 0, 1, 0
        is_array = is_open = False
        while True:
            start = _BETWEEN.match(window, at).end()  # type: ignore[union-attr]
            line, at = line + window.count("\n", at, start), start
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
                if not (more or rest or is_open):
                    return
                if not more:
                    raise _not_a_record(file, line, error) from None
                window, at = rest + more, 0
                continue
            count += 1
            yield (count if is_array else line), line, value
            line, at = line + window.count("\n", at, end), end


def _not_a_record(file: File, line: int, error: Exception) -> ValueError:
    return ValueError(
        f"{file.name}, line {line}, is not a JSON object of up to {MAX_LINE:,} characters "
        f'({getattr(error, "msg", error)}). Each example needs one, such as {{"text": "hello", '
        '"label": "greeting"}, on a line of its own or in an array.'
    )
