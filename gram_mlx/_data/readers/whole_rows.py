"""Whole rows of a table: the role of each column, and each row as a dict of typed cells."""

import math
import re
import zlib
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from datetime import datetime
from functools import cached_property, lru_cache, partial
from typing import Any, NamedTuple

from gram_mlx._data.readers import names
from gram_mlx._data.readers.cells import file_item, kind_of_files, parse_vector
from gram_mlx._data.readers.column_checks import are_files
from gram_mlx._data.readers.columns import Columns
from gram_mlx._data.readers.examples import BATCH_ROWS, chunks, listing, tidy
from gram_mlx._data.readers.numbers import MISSING, is_number, parse_number, parse_plain
from gram_mlx._data.readers.text_files import MAX_FIELD

DATES = ("date", "date-dmy", "date-mdy")
ROLES = ("number", "category", "boolean", *DATES, "text", "picture", "sound", "vector")
#: Roles that the cells which a model keeps could not show again.
_LASTING = ("date-dmy", "date-mdy", "picture", "sound")
#: A column is judged by this many of its distinct values.
SAMPLE_VALUES = 1000
#: With fewer rows, it may be chance that a column is empty or that its values all differ.
ENOUGH_ROWS = 50
MAX_COLUMNS = 2000

GAPS = MISSING | {"unknown", "missing", "nat", "#div/0!", "#value!", "#ref!", "#num!"}
_BOOLEANS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}
_UNITS = "$€£¥₹%  "
_TIME = r"\d\d?:\d\d(:\d\d([.,]\d+)?)?( ?[ap]m)?( ?(z|utc|gmt|[+-]\d\d(:?\d\d)?))?"
_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DATE = re.compile(
    rf"(?i)(\d{{4}}([-/.]\d\d?){{2}}|(19|20)\d\d-(0\d|1[0-2])|\d\d?\.\d\d?\.\d{{4}}"
    rf"|(\d\d?[-/]){{2}}(\d\d){{1,2}}"
    rf"|([a-z]+, )?(\d\d?[ -]{_MONTH}|{_MONTH} \d\d?),?[ -](\d\d){{1,2}})"
    rf"(,?[ t]{_TIME})?|{_TIME}"
)
_DAY_AND_MONTH = re.compile(r"(\d\d?)([-/.])(\d\d?)\2\d")
_EPOCH = datetime(1970, 1, 1)


class Profile:
    """What a column holds: exact counts of the distinct values whose hashes are least.

    So it is the same for any order of the rows, and takes bounded memory.
    """

    def __init__(self, name: str, content_of: Callable[[list[str]], str]) -> None:
        self.name, self._content_of = name, content_of
        self.rows = self.filled = 0
        self.counts: Counter[str] = Counter()

    def add(self, cells: list[str]) -> None:
        present = [cell for cell in cells if cell.lower() not in GAPS]
        self.rows, self.filled = self.rows + len(cells), self.filled + len(present)
        self.counts.update(present)
        ranked = sorted(self.counts, key=lambda cell: (zlib.crc32(ascii(cell).encode()), cell))
        self.counts = Counter({cell: self.counts[cell] for cell in ranked[:SAMPLE_VALUES]})

    def share(self, test: Callable[[str], object]) -> float:
        """Of the filled cells."""
        return sum(n for cell, n in self.counts.items() if test(cell)) / self.counts.total()

    @cached_property
    def content(self) -> str:
        return self._content_of(list(self.counts))

    @cached_property
    def words(self) -> list[str]:
        """The values that are not numbers."""
        return [cell for cell in self.counts if not is_number(cell.strip(_UNITS))]

    @cached_property
    def unique(self) -> float:
        """The share of the filled cells whose value occurs once."""
        return self.share(lambda cell: self.counts[cell] == 1)

    @cached_property
    def length(self) -> float:
        """In words, on average. Chinese and Japanese have no spaces, and two characters a word."""
        spaced = (re.sub("[\u3040-\u9fff]{2}", " x ", cell[:200]) for cell in self.counts)
        return sum(len(cell.split()) for cell in spaced) / len(self.counts)

    def has_codes(self) -> bool:
        return self.length < 3 and self.share(re.compile(r"\d|@|://").search) > 0.8

    def has_numbers(self) -> bool:
        """A few words among them are slips, which are reported with their rows."""
        slips, total = sum(self.counts[cell] for cell in self.words), self.counts.total()
        return 2 * slips < total and (slips <= 2 or (100 * slips <= total and self.unique > 0))

    def is_running_number(self) -> bool:
        if self.unique < 1 or not all(re.fullmatch("[0-9]{1,18}", cell) for cell in self.counts):
            return False
        # Drawn at random from so narrow a range, five of them would have come up twice.
        values = list(map(int, self.counts))
        return len(values) * self.filled >= 10 * (max(values) - min(values) + 1)


class Rule(NamedTuple):
    #: None leaves the column out. "file" stands for picture or sound.
    role: str | None
    reason: str
    applies: Callable[[Profile], object]


#: The first that applies decides.
RULES = (
    Rule(None, "is empty", lambda c: not c.filled and c.rows >= ENOUGH_ROWS),
    Rule("category", "is empty so far", lambda c: not c.filled),
    Rule("vector", "holds lists of numbers", lambda c: c.content == "vectors"),
    Rule("file", "names or holds files", lambda c: c.content == "files"),
    Rule(None, "holds ids", lambda c: names.holds_ids(c.name, list(c.counts), c.unique == 1)),
    Rule(None, "numbers the rows", Profile.is_running_number),
    Rule("boolean", "is true or false", lambda c: {*map(str.lower, c.counts)} <= {"true", "false"}),
    Rule("date", "holds dates or times", lambda c: c.share(_DATE.fullmatch) > 0.9),
    Rule(
        None,
        "holds codes that do not repeat",
        lambda c: (
            c.unique * c.filled > 0.9 * max(c.rows, ENOUGH_ROWS)
            and 2 * len(c.words) > len(c.counts)
            and c.has_codes()
        ),
    ),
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


class WholeRows:
    """The ``roles`` of the columns that are used, and the ``reasons`` for those that were guessed.

    Both are by place. A column with a reason and no role is left out.
    """

    def __init__(self, columns: Columns):
        self._columns = columns
        self.names = {
            at: columns.remembered.get(at) or tidy(columns.grid.header[at])
            for at in columns.examples
        }
        if len(self.names) > MAX_COLUMNS:
            raise ValueError(
                f"{columns.path} has {len(self.names):,} columns, and whole rows take at most "
                f"{MAX_COLUMNS:,}. Leave out all but the numbers with `ignore_columns`."
            )
        for name, count in Counter(map(names.plain, self.names.values())).items():
            if count > 1:
                raise ValueError(
                    f"two columns of {columns.path} have the same name, {name!r}. Rename one."
                )
        self.roles, self.reasons = self._settled_roles(), dict[int, str]()
        self.warnings: list[str] = []
        self._guess_roles([at for at in self.names if at not in self.roles])
        if not self.roles:
            raise ValueError(
                f"{columns.path} has no column to learn from, but for ids and empty ones. Name "
                "the columns with `use_columns`."
            )
        for at, role in self.roles.items():
            if role == "date" and any(map(_DAY_AND_MONTH.match, columns.values[at])):
                self.roles[at] = _date_role(cells[at] for cells in self._rows())
        self.roles = dict(sorted(self.roles.items()))

    def having(self, *roles: str) -> list[int]:
        return [at for at, role in self.roles.items() if role in roles]

    def reader(self, mark: str | None) -> Callable[[int, list[str]], dict[str, Any]]:
        """What makes a dict of a row, given its number and its cells."""
        path, options = self._columns.path, self._columns.options
        remember = lru_cache(SAMPLE_VALUES)
        read_file = partial(file_item, table_path=path, options=options)
        by_role: dict[str, Callable[[str], Any]] = {
            "number": remember(partial(_read_number, mark=mark)),
            "category": remember(_read_category),
            "boolean": _read_boolean,
            **{role: remember(partial(_read_date, role=role)) for role in DATES},
            **{"text": _read_text, "picture": read_file, "sound": read_file},
            "vector": _read_vector,
        }
        readers = [(at, self.names[at], by_role[role]) for at, role in self.roles.items()]

        def read(number: int, cells: list[str]) -> dict[str, Any]:
            row = {}
            for at, name, read_cell in readers:
                cell = cells[at]
                try:
                    row[name] = None if cell.lower() in GAPS else read_cell(cell)
                except ValueError as error:
                    place = f"{path}, row {number}, column {name!r}"
                    raise ValueError(f"{place}: {cell[:40]!r} {error}.") from None
            return row

        return read

    def _rows(self) -> Iterator[list[str]]:
        grid = self._columns.grid
        return (cells for _, cells in grid.rows() if cells != grid.header)

    def _settled_roles(self) -> dict[int, str]:
        """The roles that the model or the user has decided."""
        columns, layout = self._columns, self._columns.layout
        roles = {
            at: layout.roles[name]
            for at, name in columns.remembered.items()
            if at in self.names
            and (layout.is_fixed or name in layout.given or layout.roles[name] in _LASTING)
        }
        for at, role in columns.roles.items():
            if role not in ROLES:
                raise ValueError(f"There is no role {role!r}. `roles` takes {', '.join(ROLES)}.")
            held = roles.get(at, role)
            if layout.is_fixed and held != role and not {held, role} <= {*DATES}:
                raise ValueError(
                    f"The model's first import gave {self.names[at]!r} the role {held}. `sync` "
                    "with all the data can change it."
                )
            roles[at] = role
        return roles

    def _guess_roles(self, places: list[int]) -> None:
        columns = self._columns
        profiles = {at: Profile(self.names[at], columns.content_of) for at in places}
        for chunk in chunks(self._rows(), BATCH_ROWS) if places else ():
            for at, profile in profiles.items():
                profile.add([cells[at] for cells in chunk])
        chosen = set(map(columns.find, columns.options.use_columns))
        if columns.memory.is_dicts:  # `rebuild` must not lose kept cells that may yet prove useful.
            chosen |= columns.remembered.keys()
        for at, profile in profiles.items():
            rules = (rule for rule in RULES if rule.role or at not in chosen)
            role, self.reasons[at], _ = next(rule for rule in rules if rule.applies(profile))
            if role == "file":
                role = kind_of_files([*profile.counts]).noun if are_files(columns, at) else "text"
            if role:
                self.roles[at] = role
            is_mixed = role == "category" and 0 < 2 * len(profile.words) < len(profile.counts)
            if is_mixed and len(profile.counts) > ENOUGH_ROWS:
                self.warnings.append(
                    f"{profile.name!r} of {columns.path} is taken for categories, since it has "
                    f"words among its numbers: {listing(profile.words, 3)}. If it is a number, "
                    "correct or blank those cells. Otherwise confirm its role with `roles`."
                )


def _date_role(cells: Iterable[str]) -> str:
    """Whether the day or the month comes first, if these dates tell."""
    found = {match.groups() for match in map(_DAY_AND_MONTH.match, cells) if match}
    if any(int(second) > 12 for _, _, second in found):
        return "date-mdy"
    if any(int(first) > 12 or mark == "." for first, mark, _ in found):
        return "date-dmy"
    return "date"


# Each of these reads a cell that is no gap. An error is the end of a sentence about the cell.


def _read_number(cell: str, mark: str | None) -> float:
    if cell.lower() in _BOOLEANS:
        return int(_BOOLEANS[cell.lower()])
    plain = parse_plain([cell]) if mark == "." else None
    value = plain[0] if plain else parse_number(cell.strip(_UNITS), mark)
    return int(value) if value.is_integer() and abs(value) < 2**53 else value


def _read_category(cell: str) -> str:
    """Without what pandas or Excel may change: 3 to 3.0, true to TRUE, and the kind of space."""
    if cell.lower() in ("true", "false"):
        return cell.lower()
    return " ".join(tidy(re.sub(r"^(-?\d+)\.0$", r"\1", cell)).split())


def _read_text(cell: str) -> str:
    if len(cell) > MAX_FIELD:
        raise ValueError(f"has more than {MAX_FIELD:,} characters. Shorten it")
    return tidy(cell)


def _read_vector(cell: str) -> list[float | None] | None:
    return [None if math.isnan(x) else float(x) + 0.0 for x in parse_vector(cell)] or None


def _read_boolean(cell: str) -> bool:
    if (value := _BOOLEANS.get(cell.lower().removesuffix(".0"))) is None:
        raise ValueError("is neither true nor false. Correct it")
    return value


def _read_date(cell: str, role: str) -> str:
    """As ISO text, in the local time that it was written in."""
    try:
        if not _DATE.fullmatch(cell):
            raise ValueError
        date = _parse_date(cell, role)
    except (ValueError, OverflowError):
        raise ValueError(
            "is not a date. Write it as 2024-12-31, or give its column other `roles`"
        ) from None
    if match := _DAY_AND_MONTH.match(cell):
        first, second = int(match[1]), int(match[3])
        if role == "date" and first != second and max(first, second) <= 12:
            raise ValueError(
                "may have the day or the month first. Say which with `roles`: date-dmy or date-mdy"
            )
        if role != "date" and date.day != (first if role == "date-dmy" else second):
            raise ValueError(
                f"does not fit the column's role, {role}. Correct it, or give the other order "
                "with `roles`"
            )
    return date.replace(tzinfo=None).isoformat(" ").removesuffix(" 00:00:00")


def _parse_date(cell: str, role: str) -> datetime:
    try:
        return datetime.fromisoformat(cell)  # Fifty times as fast as what follows.
    except ValueError:
        from dateutil.parser import parse

        day_first = role == "date-dmy" and bool(_DAY_AND_MONTH.match(cell))
        return parse(cell, default=_EPOCH, dayfirst=day_first, ignoretz=True)
