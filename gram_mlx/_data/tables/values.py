"""A column's cells as the values of its role: None for a gap, and ISO text for a date."""

import os
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any

import numpy as np

from gram_mlx._data.tables.cells import (
    MAX_FIELD,
    Cell,
    Column,
    as_cells,
    as_text,
    is_nested,
    parse_vector,
    tidy,
)
from gram_mlx._data.tables.numbers import MISSING, parse_number, parse_plain
from gram_mlx.encoders._kinds import kind_of

DATES = ("date", "date-dmy", "date-mdy")
ROLES = ("number", "category", "boolean", *DATES, "text", "picture", "sound", "vector")
#: Gaps, in a column that does not hold words.
GAPS = MISSING | {"unknown", "missing", "nat", "#div/0!", "#value!", "#ref!", "#num!"}

_BOOLEANS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}
_TIME = r"\d\d?:\d\d(:\d\d([.,]\d+)?)?( ?[ap]m)?( ?(z|utc|gmt|[+-]\d\d(:?\d\d)?))?"
_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
DATE = re.compile(
    rf"(?i)(\d{{4}}([-/.]\d\d?){{2}}|(19|20)\d\d-(0\d|1[0-2])|\d\d?\.\d\d?\.\d{{4}}"
    rf"|(\d\d?[-/]){{2}}(\d\d){{1,2}}"
    rf"|([a-z]+, )?(\d\d?[ -]{_MONTH}|{_MONTH} \d\d?),?[ -](\d\d){{1,2}})"
    rf"(,?[ t]{_TIME})?|{_TIME}"
)
DAY_AND_MONTH = re.compile(r"(\d\d?)([-/.])(\d\d?)\2\d")
_EPOCH = datetime(1970, 1, 1)


class CellError(ValueError):
    """Its message ends a sentence about the cell at this place in the column."""

    def __init__(self, at: int, message: str) -> None:
        super().__init__(message)
        self.at = at


@dataclass(frozen=True)
class ColumnReader:
    role: str
    #: The words that are a gap among categories and texts.
    blanks: Sequence[str]
    unit: str
    #: Gives the table's decimal marks. It may read the table, so it is called only if needed.
    marks: Callable[[], str | None]
    #: Gives the path that a string names. None where no string may name a file.
    find_file: Callable[[str], Path] | None

    def numbers(self, column: Column) -> np.ndarray:
        """For the role of a number, with NaN for gaps."""
        if isinstance(column, np.ndarray):
            return self.numbers(as_cells(column)) if np.isinf(column).any() else column
        return np.array(self._plain_numbers(column) or self.read(column), np.float64)

    def read(self, cells: Sequence[Cell]) -> list[Any]:
        read = getattr(self, "_" + self.role.partition("-")[0])
        gaps = set(self.blanks) if self.role in ("category", "text") else GAPS
        values: list[Any] = []
        seen: dict[str, Any] = {}
        try:
            for cell in cells:
                if not isinstance(cell, str):
                    values.append(None if cell is None else read(cell))
                    continue
                if cell not in seen:
                    seen[cell] = None if gaps and cell.lower() in gaps else read(cell)
                values.append(seen[cell])
        except ValueError as error:
            raise CellError(len(values), str(error)) from None
        return values

    def _plain_numbers(self, cells: Sequence[Cell]) -> list[float] | None:
        numbers = parse_plain(cells)
        has_points = (
            numbers and isinstance(cells[0], str) and ("." in cells[0] or "." in "".join(cells))
        )
        return None if has_points and (self.marks() or ",")[0] != "." else numbers

    # Each of these reads a cell that is no gap. An error is the end of a sentence about the cell.

    def _number(self, cell: Cell) -> float:
        if isinstance(cell, str):
            cell = _BOOLEANS.get(cell.lower(), cell)
        try:
            has_mark = isinstance(cell, str) and ("." in cell or "," in cell)
            plain = self._plain_numbers([cell])
            marks = self.marks() if has_mark else "."
            return plain[0] if plain else parse_number(cell, marks, self.unit)
        except ValueError as error:
            remedy = "or leave its column out (`ignore_columns`), or make it a category (`roles`)"
            raise ValueError(f"{error}, {remedy}") from None

    def _category(self, cell: Cell) -> str:
        return as_category(self._text(cell))

    def _text(self, cell: Cell) -> str:
        if self.find_file is None and is_nested(cell):  # It is from a dict, so from anyone.
            raise ValueError("is nested. Give each value a key of its own")
        if len(text := as_text(cell)) > MAX_FIELD:
            raise ValueError(f"has more than {MAX_FIELD:,} characters. Shorten it")
        return tidy(text)

    def _vector(self, cell: Cell) -> list[float | None] | None:
        return [x + 0.0 if x == x else None for x in parse_vector(cell).tolist()] or None

    def _boolean(self, cell: Cell) -> bool:
        if (value := _BOOLEANS.get(as_text(cell).lower().removesuffix(".0"))) is None:
            raise ValueError("is neither true nor false. Correct it")
        return value

    def _picture(self, cell: Cell) -> Any:
        if isinstance(cell, str) and self.find_file:
            return self.find_file(cell)
        if not isinstance(cell, os.PathLike | bytes) and (
            isinstance(cell, str | list) or not kind_of(cell)
        ):
            raise ValueError(f"is no {self.role}. Give a pathlib.Path, or the file's bytes")
        return cell

    _sound = _picture

    def _date(self, cell: Cell) -> str:
        """In the local time that it was written in."""
        text, role = as_text(cell), self.role
        try:
            date = _parse_date(text, role)
        except (ValueError, OverflowError):
            raise ValueError(
                "is not a date. Write it as 2024-12-31, or give its column other `roles`"
            ) from None
        if match := DAY_AND_MONTH.match(text):
            first, second = int(match[1]), int(match[3])
            if role == "date" and first != second and max(first, second) <= 12:
                raise ValueError(
                    "may have the day or the month first. Say which with `roles`: date-dmy or "
                    "date-mdy"
                )
            if role != "date" and date.day != (first if role == "date-dmy" else second):
                raise ValueError(
                    f"does not fit the column's role, {role}. Correct it, or give the other order "
                    "with `roles`"
                )
        return date.replace(tzinfo=None).isoformat(" ").removesuffix(" 00:00:00")


def read_vectors(cells: Sequence[Cell], first: Cell) -> list[np.ndarray]:
    """Vectors as long as the column's `first`, with NaN for gaps."""
    vectors: list[np.ndarray] = []
    try:
        blank = np.full_like(parse_vector(first), np.nan)
        for cell in cells:
            vector = blank if cell is None else parse_vector(cell)
            if len(vector) != len(blank):
                raise ValueError(
                    f"has {len(vector):,} numbers, where the first has {len(blank):,}. Use one "
                    "encoder throughout"
                )
            vectors.append(vector)
    except ValueError as error:
        raise CellError(len(vectors), str(error)) from None
    return vectors


def date_role(cells: Iterable[Cell]) -> str:
    """Whether the day or the month comes first, if these dates tell."""
    found = {match.groups() for match in map(DAY_AND_MONTH.match, map(as_text, cells)) if match}
    if any(int(second) > 12 for _, _, second in found):
        return "date-mdy"
    if any(int(first) > 12 or mark == "." for first, mark, _ in found):
        return "date-dmy"
    return "date"


def as_category(text: str) -> str:
    """Without what pandas or Excel may change: 3 to 3.0, true to TRUE, the kind of space."""
    if text.lower() in ("true", "false"):
        return text.lower()
    return " ".join(re.sub(r"^(-?\d+)\.0$", r"\1", tidy(text)).split())


def as_values(numbers: np.ndarray) -> list[Any]:
    """An array as lists, with None for NaN, and 3 for 3.0 so that a row has one key."""
    is_whole = (numbers == np.rint(numbers)) & (np.abs(numbers) < 2**53)
    if is_whole.all():
        return list(numbers.astype(np.int64).tolist())
    values = numbers.astype(object)
    values[is_whole], values[np.isnan(numbers)] = numbers[is_whole].astype(np.int64), None
    return list(values.tolist())


def _parse_date(text: str, role: str) -> datetime:
    if not DATE.fullmatch(text):
        raise ValueError
    try:
        return datetime.fromisoformat(text)  # Fifty times as fast as what follows.
    except ValueError:
        from dateutil.parser import parse

        day_first = role == "date-dmy" and bool(DAY_AND_MONTH.match(text))
        return parse(text, default=_EPOCH, dayfirst=day_first, ignoretz=True)
