"""Numbers as people write them, with a decimal point or a decimal comma."""

import math
import re
from collections.abc import Iterable

MISSING = {"", "-", "?", "na", "n/a", "#n/a", "nan", "null", "none", "<na>", "\\n"}
_SIGNS = str.maketrans({"\u2212": "-", "\u00a0": " ", "\u202f": " ", "'": " ", "\u2019": " "})
_FORMS = {
    mark: re.compile(
        rf"[+-]?(?:(?:[0-9]+|[1-9][0-9]{{0,2}}(?:[{group} ][0-9]{{3}})+)(?:[{mark}][0-9]*)?"
        rf"|[{mark}][0-9]+)(?:[eE][+-]?[0-9]+)?"
    )
    for mark, group in ((".", ","), (",", "."))
}


def is_missing(cell: str) -> bool:
    return cell.lower() in MISSING


def is_number(cell: str) -> bool:
    return bool(_readings(cell))


def find_decimal_mark(rows: Iterable[list[str]], delimiter: str | None) -> str | None:
    """The mark that most cells can only be read with. None if no cell tells, as 1,234 does not."""
    votes: list[str] = []
    bare, pointed = set[int](), set[int]()
    for cells in rows:
        if "".join(cells).isdigit():
            bare.update(at for at, cell in enumerate(cells) if cell)
            continue
        for at, cell in enumerate(cells):
            readings = _readings(cell)
            if len(readings) == 1:
                votes += readings
            elif readings and "," not in cell:
                (pointed if "." in cell else bare).add(at)
        if len(votes) >= 200:
            break
    if votes:
        return max(".,", key=votes.count)
    # Semicolons are the sign of a decimal comma, and so is 950 in one column with 12.500.
    if not pointed or delimiter == ";" or (delimiter not in (",", None) and bare & pointed):
        return None
    return "."


def parse_number(cell: str, mark: str | None) -> float:
    """The value of ``cell`` in a table with this decimal mark. The error says what is wrong."""
    readings = _readings(cell)
    if not readings:
        raise ValueError(
            "is not a number. Correct it, or leave its column out (`ignore_columns`), or make it a "
            "category (`roles`)"
        )
    if mark is None and len(set(readings.values())) == 2:
        raise ValueError(
            f"may be {readings['.']:g} or {readings[',']:g}. Name the decimal mark, with "
            '`decimal="point"` for the first or `decimal="comma"` for the second'
        )
    value = readings.get(mark or next(iter(readings)))
    if value is None:
        raise ValueError(f"lacks the decimal mark {mark!r} of the other numbers. Use one mark")
    if not math.isfinite(value):
        raise ValueError("is too large for a 64-bit number. Correct it")
    return value


def parse_plain(cells: list[str]) -> list[float] | None:
    """The values of a row of plain numbers such as 1.5, several times faster. Else None."""
    joined = "".join(cells)
    if "_" in joined or not joined.isascii():  # float() would take 2020_01
        return None
    try:
        values = list(map(float, cells))
    except ValueError:
        return None
    return values if math.isfinite(sum(values)) else None


def _readings(cell: str) -> dict[str, float]:
    """The value of ``cell`` under each decimal mark with which it is a number."""
    cell = cell.translate(_SIGNS)
    return {
        mark: float(re.sub(rf"[^0-9eE+\-{mark}]", "", cell).replace(",", "."))
        for mark, form in _FORMS.items()
        if form.fullmatch(cell)
    }
