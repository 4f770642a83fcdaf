"""A column's role: how it is guessed, and how its cells are read as values of that role."""

import os
import re
import zlib
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import cached_property
from itertools import compress
from pathlib import Path
from types import NoneType
from typing import Any, NamedTuple

import numpy as np

from gram_mlx._data.tables import names
from gram_mlx._data.tables.cells import (
    MAX_FIELD,
    Cell,
    Column,
    Content,
    as_cells,
    as_text,
    content,
    is_nested,
    parse_vector,
    tidy,
)
from gram_mlx._data.tables.numbers import (
    INFINITE,
    MISSING,
    as_amount,
    common_unit,
    is_amount_in,
    parse_number,
    parse_plain,
)
from gram_mlx.encoders._kinds import kind_of

#: A column is judged by this many of its distinct values.
SAMPLE_VALUES = 1000
#: With fewer rows, it may be chance that a column is empty or that its values all differ.
ENOUGH_ROWS = 50

DATES = ("date", "date-dmy", "date-mdy")
ROLES = ("number", "category", "boolean", *DATES, "text", "picture", "sound", "vector")
#: Gaps, in a column that does not hold words.
GAPS = MISSING | {"unknown", "missing", "nat", "#div/0!", "#value!", "#ref!", "#num!"}

_BOOLEANS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}
_TRUE_OR_FALSE = re.compile("(?i)true|false")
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


class Profile:
    """What a column holds: exact counts of the distinct values whose hashes are least.

    So it is the same for any order of the rows, and takes bounded memory. Where `is_typed`, the
    table can tell a number from a string.
    """

    def __init__(self, name: str, is_typed: bool) -> None:
        self.name, self._is_typed = name, is_typed
        self.rows = self.filled = 0
        #: Durations, and cells in batches of numbers that have fractions. They need no counts.
        self.measured = 0
        self.has_gap_words = False
        self._types: set[type] = set()
        self._counts: Counter[str] = Counter()
        self._pending: Counter[Cell] = Counter()  # cells as they came, not yet in the counts
        self._objects: list[Cell] = []

    def add(self, cells: Sequence[Cell]) -> None:
        self.rows += len(cells)
        types = set(map(type, cells))
        present = [cell for cell in cells if cell is not None] if NoneType in types else cells
        types.discard(NoneType)
        self._types |= types
        if not types <= {str, int, float, bool}:
            self._objects = self._objects or list(present[:25])
            if content(self._objects) in ("vectors", "files"):
                self.filled += len(present)
                return
        if present and _are_measurements(present, types):
            self.filled += len(present)
            self.measured += len(present)
            return
        self._pending.update(present if types <= {str, int, float} else map(as_text, present))
        if len(self._pending) > 5 * SAMPLE_VALUES:
            self.count()

    def count(self) -> None:
        """Bring the counts up to date. Call it after the last `add`."""
        counts = dict(self._counts)
        for cell, number in self._pending.items():
            if (text := as_text(cell).removesuffix(".0")).lower() in GAPS:
                self.has_gap_words = True
            else:
                self.filled += number
                counts[text] = counts.get(text, 0) + number
        ranked = sorted(counts, key=lambda text: (zlib.crc32(ascii(text).encode()), text))
        self._counts = Counter({text: counts[text] for text in ranked[:SAMPLE_VALUES]})
        self._pending.clear()

    @property
    def values(self) -> list[Cell]:
        return self._objects or list(self._counts)

    @cached_property
    def content(self) -> Content:
        return content(self.values)

    def share(self, test: Callable[[str], object]) -> float:
        """Of the cells that are counted."""
        passed = compress(self._counts.values(), map(test, self._counts))
        return sum(passed) / (self._counts.total() or 1)

    @cached_property
    def unit(self) -> str:
        return common_unit(self._counts)

    @cached_property
    def words(self) -> set[str]:
        """The values that are not amounts in the column's unit."""
        others = (x for x in self._counts if not (x.isdecimal() or x.lower() in INFINITE))
        return {x for x in others if not is_amount_in(self.unit, x)}

    @cached_property
    def unique(self) -> float:
        """The share of the cells whose value occurs once."""
        return list(self._counts.values()).count(1) / (self._counts.total() or 1)

    @cached_property
    def length(self) -> float:
        """In words, on average. Chinese and Japanese have no spaces, and two characters a word."""
        spaced = (re.sub("[\u3040-\u9fff]{2}", " x ", text[:200]) for text in self._counts)
        return sum(len(text.split()) for text in spaced) / len(self._counts)

    def has_numbers(self) -> bool:
        """A few words among them are slips, which are reported with their rows."""
        slips = self.share(self.words.__contains__) * (self.filled - self.measured)
        are_rare = 100 * slips <= self.filled and bool(self.unique or self.measured)
        return 2 * slips < self.filled and (round(slips) <= 2 or are_rare)

    def has_mixed_units(self) -> bool:
        """As with kg and lb. They are numbers, and reading them asks for one unit."""
        amounts = [as_amount(text) for text in self._counts if " " in text]
        is_all = len(amounts) == len(self._counts) >= 20 and all(amounts)
        return is_all and len({amount.unit for amount in amounts if amount}) <= 3

    def has_words_among_numbers(self) -> bool:
        return len(self._counts) > max(ENOUGH_ROWS, 2 * len(self.words)) and bool(self.words)

    def has_digit_strings(self) -> bool:
        """A word such as "?" is why a library would have left numbers as strings."""
        is_meant = self._is_typed and self._types == {str} and not self.has_gap_words
        return is_meant and not self.measured and self.share(str.isdecimal) == 1

    def has_codes(self) -> bool:
        return self.length < 3 and self.share(re.compile(r"\d|@|://").search) > 0.8

    def has_unique_codes(self) -> bool:
        are_words = 2 * len(self.words) > len(self._counts) or self.has_digit_strings()
        is_unique = self.unique * self.filled > 0.9 * max(self.rows, ENOUGH_ROWS)
        return is_unique and are_words and self.has_codes()

    def is_nested(self) -> bool:
        return self.content == "words" and any(map(is_nested, self._objects))

    def has_ids(self) -> bool:
        return names.holds_ids(self.name, list(self._counts), self.unique == 1)

    def is_running_number(self) -> bool:
        if self.unique < 1 or not all(re.fullmatch("[0-9]{1,18}", text) for text in self._counts):
            return False
        # Drawn at random from so narrow a range, five of them would have come up twice.
        values = list(map(int, self._counts))
        return len(values) * self.filled >= 10 * (max(values) - min(values) + 1)


def _are_measurements(cells: Sequence[Cell], types: set[type]) -> bool:
    if types == {int} or (types == {str} and "".join(cells).isdecimal()):
        return False
    are_durations = all(issubclass(kind, timedelta) for kind in types)
    return are_durations or not all(map(float.is_integer, parse_plain(cells) or ()))


class Rule(NamedTuple):
    #: None leaves the column out. "file" stands for picture or sound.
    role: str | None
    reason: str
    applies: Callable[[Profile], object]


DIGIT_STRINGS = Rule("category", "holds digits as strings", Profile.has_digit_strings)
#: The first that applies decides.
RULES = (
    Rule(None, "is empty", lambda c: not (c.filled or c.has_gap_words) and c.rows >= ENOUGH_ROWS),
    Rule("text", "is empty so far", lambda c: not c.filled and names.names_a_text(c.name)),
    Rule("category", "is empty so far", lambda c: not c.filled),
    Rule("number", "holds measurements", lambda c: c.measured and c.has_numbers()),
    Rule(None, "is nested", Profile.is_nested),
    Rule("vector", "holds lists of numbers", lambda c: c.content == "vectors"),
    Rule("file", "names or holds files", lambda c: c.content == "files"),
    Rule(None, "holds ids", Profile.has_ids),
    Rule(None, "numbers the rows", Profile.is_running_number),
    Rule("boolean", "is true or false", lambda c: c.share(_TRUE_OR_FALSE.fullmatch) == 1),
    Rule("date", "holds dates or times", lambda c: c.share(DATE.fullmatch) > 0.9),
    Rule("number", "holds amounts", Profile.has_mixed_units),
    Rule(None, "holds codes that do not repeat", Profile.has_unique_codes),
    DIGIT_STRINGS,
    Rule("category", "has leading zeros", lambda c: c.share(re.compile(r"0\d{3,}").fullmatch)),
    Rule("number", "holds numbers", Profile.has_numbers),
    Rule("text", "is named as a text", lambda c: names.names_a_text(c.name) and c.length > 1),
    Rule("text", "holds sentences", lambda c: c.length >= 5),
    Rule("text", "holds phrases that seldom repeat", lambda c: c.unique > 0.5 and c.length >= 3),
    Rule(
        "text",
        "holds words that seldom repeat",
        lambda c: c.unique > 0.5 and c.filled >= ENOUGH_ROWS and not c.has_codes(),
    ),
    Rule("category", "holds values that repeat", lambda c: True),
)


def guess_role(profile: Profile, must_be_used: bool) -> Rule:
    return next(x for x in RULES if (x.role or not must_be_used) and x.applies(profile))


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
        has_points = numbers and isinstance(cells[0], str) and "." in "".join(cells)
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
            raise ValueError(
                f"{error}, or blank it. A new model can also leave its column out "
                "(`ignore_columns`), or make it a category (`roles`)"
            ) from None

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
