"""Amounts as people write them: with either decimal mark, a currency or a unit."""

import math
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from datetime import timedelta
from itertools import product
from typing import Any, NamedTuple

MISSING = {"", "-", "?", "na", "n/a", "#n/a", "nan", "null", "none", "<na>", "\\n"}
INFINITE = {"inf", "-inf", "infinity", "-infinity"}
_SIGNS = str.maketrans({"\u2212": "-", "\u00a0": " ", "\u202f": " ", "'": " ", "\u2019": " "})
_SIGNS |= {code: chr(code - 0xFEE0) for code in range(0xFF01, 0xFF5F)}  # full-width characters
_FORMS = {
    mark: re.compile(
        rf"[+-]?(?:(?:[0-9]+|[1-9][0-9]{{0,2}}(?:[{group} ][0-9]{{3}})+)(?:[{mark}][0-9]*)?"
        rf"|[{mark}][0-9]+)(?:[eE][+-]?[0-9]+)?"
    )
    for mark, group in ((".", ","), (",", "."))
}
_AMOUNT = re.compile(
    r"""
    (?P<debit>\()? (?P<sign>[+-]?)                                # (5) is an accountant's -5
    (?: (?P<code>[A-Z]{3})\  | [A-Z]{0,2}[$€£¥₹]\ ? )?            # EUR 5, US$5
    (?P<digits> [+-]?[0-9.,] (?:[0-9., ]*[0-9.,])? (?:[eE][+-]?[0-9]+)? )
    \ ? (?: [$€£¥₹%] | (?P<unit> (?:°|sq\ )? [^\W\d_]{1,8} (?:/[^\W\d_]{1,5})? ) )?
    (?(debit)\))
    """,
    re.VERBOSE,
)
_LONGEST_AMOUNT = 400
#: Powers of ten: for a unit's prefix, and for a letter that stands by itself, as in 1.2k.
_PREFIXES = {"": 0, "m": -3, "c": -2, "k": 3, "K": 3, "M": 6, "G": 9, "T": 12}
_MULTIPLES = {"k": 3, "K": 3, "M": 6, "bn": 9}


class Amount(NamedTuple):
    #: Its value under each decimal mark with which it is a number.
    values: dict[str, float]
    #: Without a plural s. Signs of currency and % are no unit.
    unit: str


def as_amount(text: str) -> Amount | None:
    match = len(text) <= _LONGEST_AMOUNT and _AMOUNT.fullmatch(text.translate(_SIGNS))
    if not match or (match["unit"] and not match["digits"][-1].isdigit()):  # as in 1.jpg
        return None
    digits, unit = match["sign"] + match["digits"], match["unit"] or match["code"] or ""
    values = {
        mark: float(re.sub(rf"[^0-9eE+\-{mark}]", "", digits).replace(",", "."))
        * (-1 if match["debit"] else 1)
        for mark, form in _FORMS.items()
        if form.fullmatch(digits)
    }
    return Amount(values, unit.removesuffix("s") if len(unit) > 2 else unit) if values else None


def is_missing(text: str) -> bool:
    return text.lower() in MISSING


def is_number(text: str) -> bool:
    """Whether it is digits and marks alone."""
    return any(form.fullmatch(text.translate(_SIGNS)) for form in _FORMS.values())


def is_amount_in(unit: str, text: str) -> bool:
    amount = as_amount(text)
    return amount is not None and _exponent(amount.unit, unit) is not None


def common_unit(counts: Mapping[str, int]) -> str:
    """The unit of most of the amounts among these texts."""
    units = Counter[str]()
    for text, count in counts.items():
        if text.isdecimal():
            units[""] += count
        elif amount := as_amount(text):
            units[amount.unit] += count
    unit = max(sorted(units), key=units.__getitem__, default="")
    return "" if unit in _MULTIPLES else unit


def find_decimal_mark(rows: Iterable[Sequence[Any]], delimiter: str | None) -> str | None:
    """The mark that most cells can only be read with. None if no cell tells, as 1,234 does not."""
    votes: list[str] = []
    bare, pointed = set[int](), set[int]()
    for cells in rows:
        for at, cell in enumerate(cells):
            if not isinstance(cell, str):
                continue
            if cell.isdigit():
                bare.add(at)
            elif (amount := as_amount(cell)) and len(amount.values) == 1:
                votes += amount.values
            elif amount and "," not in cell:
                (pointed if "." in cell else bare).add(at)
        if len(votes) >= 200:
            break
    if votes:
        return max(".,", key=votes.count)
    # Semicolons are the sign of a decimal comma, and so is 950 in one column with 12.500.
    if not pointed or delimiter == ";" or (delimiter not in (",", None) and bare & pointed):
        return None
    return "."


def parse_number(cell: Any, marks: str | None, unit: str = "") -> float:
    """A cell's value in `unit`, with the first of the decimal `marks` that fits it.

    A duration is its seconds. An error is the end of a sentence about the cell.
    """
    if isinstance(cell, timedelta):
        value = cell.total_seconds()
    elif isinstance(cell, float | str) and str(cell).lower() in INFINITE:
        raise ValueError("is infinite. Correct or blank it")
    elif isinstance(cell, int | float):
        value = float(cell) if abs(cell) < 1.7976931348623157e308 else math.inf
    elif not (amount := isinstance(cell, str) and as_amount(cell)):
        raise ValueError("is not a number. Correct it")
    elif (exponent := _exponent(amount.unit, unit)) is None:
        like = f"in {unit}" if unit else "without a unit"
        raise ValueError(f"is not a number {like}, as the others are. Convert it")
    elif marks is None and len(set(amount.values.values())) == 2:
        raise ValueError(
            f"may be {amount.values['.']:g} or {amount.values[',']:g}. Name the decimal mark, with "
            '`decimal="point"` for the first or `decimal="comma"` for the second'
        )
    elif fitting := [mark for mark in marks or ".," if mark in amount.values]:
        value = amount.values[fitting[0]]
        value = value * 10**exponent if exponent >= 0 else value / 10**-exponent
    else:
        raise ValueError(f"lacks the decimal mark {marks!r} of the other numbers. Use one mark")
    if not math.isfinite(value):
        raise ValueError("is too large for a 64-bit number. Correct it")
    return value


def parse_plain(cells: Sequence[Any]) -> list[float] | None:
    """The values of numbers, or of texts as plain as 1.5, many times faster. Else None."""
    try:
        values = list(map(float, cells))
        joined = "".join(cells) if str in map(type, cells) else ""
    except (TypeError, ValueError, OverflowError):
        return None
    is_plain = "_" not in joined and joined.isascii()  # float() would take 2020_01
    return values if is_plain and math.isfinite(sum(values)) else None


def _exponent(unit: str, wanted: str) -> int | None:
    """The power of ten that takes an amount from one unit to the other, if there is one."""
    if unit in ("", wanted):
        return 0
    if not wanted:
        return _MULTIPLES.get(unit)
    for own, other in product(_PREFIXES, repeat=2):
        stem = unit[len(own) :]
        if stem.isalpha() and (unit, wanted) == (own + stem, other + stem):
            return _PREFIXES[own] - _PREFIXES[other]
    return 0 if unit.casefold() == wanted.casefold() else None
