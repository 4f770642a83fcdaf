"""Guess the role of a column of whole rows: by the type of its cells, or else by their text."""

import re
import zlib
from collections import Counter
from collections.abc import Callable, Sequence
from datetime import timedelta
from functools import cached_property
from itertools import compress
from types import NoneType
from typing import NamedTuple

from gram_mlx._data.tables import names
from gram_mlx._data.tables.cells import Cell, Content, as_text, content, is_nested
from gram_mlx._data.tables.numbers import (
    INFINITE,
    as_amount,
    common_unit,
    is_amount_in,
    parse_plain,
)
from gram_mlx._data.tables.values import DATE, GAPS

#: A column is judged by this many of its distinct values.
SAMPLE_VALUES = 1000
#: With fewer rows, it may be chance that a column is empty or that its values all differ.
ENOUGH_ROWS = 50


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
    Rule(
        "boolean",
        "is true or false",
        lambda c: c.share(re.compile("(?i)true|false").fullmatch) == 1,
    ),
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
