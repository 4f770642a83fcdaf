"""Which columns of a table hold the labels, and which the examples.

What the user names comes first, then what the model remembers, and then the rules at the end of
this file. A rule guesses only where one reading is sensible.
"""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any, Literal

from gram_mlx._data.readers import names
from gram_mlx._data.readers.cells import Content, Stored, content, repeats
from gram_mlx._data.readers.examples import listing
from gram_mlx._data.readers.grids import Grid
from gram_mlx._data.readers.labels import TICKS
from gram_mlx._data.readers.numbers import is_missing, is_number, parse_plain
from gram_mlx._data.readers.options import Options

SHORTEST_RUN = 10  # fewer whole numbers in a row may be chance


@dataclass(frozen=True)
class Layout:
    """What a model remembers of its table, so that later calls need not name the columns."""

    #: The columns of the examples, in a table of whole rows or where the user chose them.
    roles: dict[str, str] = field(default_factory=dict)
    is_whole_row: bool = False
    #: The columns whose role the user gave.
    given: list[str] = field(default_factory=list)
    labels: list[str] = field(default_factory=list)
    id: str | None = None
    #: The number of columns in a table with no header, whose names count from 1.
    width: int | None = None
    #: False while `sync` or `rebuild` guesses the roles again.
    is_fixed: bool = True

    @classmethod
    def of(cls, columns: dict[str, Any] | None) -> "Layout":
        """From a model's ``columns``."""
        try:
            return cls(**columns["layout"]) if columns else cls()
        except (KeyError, TypeError):
            raise ValueError("The model's record of its columns is damaged.") from None


@dataclass(frozen=True)
class InMemory:
    """What is known of a data frame or a list of dicts, and of no file."""

    is_dicts: bool = False
    has_separate_labels: bool = False


class Columns:
    """The places of a table's ``labels``, ``id`` and ``examples``, which hold ``content``.

    ``free`` has the columns with no role, and ``ids`` those that were set aside as numbering rows.
    """

    def __init__(
        self, path: str, grid: Grid, sample: list[list[str]], options: Options, memory: InMemory
    ):
        self.path, self.grid, self.options, self.memory = path, grid, options, memory
        self.layout = Layout.of(options.expected.columns)
        self.names = list(map(names.plain, grid.header))
        self._places: dict[str, list[int]] = {}
        for at, name in enumerate(self.names):
            self._places.setdefault(name, []).append(at)
        self.values = [list(filter(None, column)) for column in zip(*sample, strict=True)]
        self.holds = list(map(self.content_of, self.values))
        for at, name in enumerate(self.names):
            # Under a heading such as "text", "(1, 2)" was typed by a person and is no vector.
            is_typed = self.holds[at] == "vectors" and "." not in self.values[at][0]
            if grid.is_named and name in names.TEXTS and is_typed:
                self.holds[at] = "words"

        #: The roles that the user gave.
        self.roles = {self.find(name): "text" for name in options.text_columns}
        self.roles |= {self.find(name): role for name, role in options.roles.items()}
        self._ignored = set(map(self.find, options.ignore_columns))
        self.labels = list(map(self.find, options.label_columns)) or self._remembered_labels()
        self.id = self._find_id()
        #: The model's own name for each column that it remembers.
        self.remembered: dict[int, str] = {}
        self.content: Content | Literal["rows"] | None = None
        self.examples = self._named_examples()
        if clash := {*self.examples, *self.roles} & {*self.labels}:
            raise ValueError(
                f"{self.listing(clash)} cannot hold both the labels and the examples. Name "
                "another column with `label_columns`."
            )
        taken = {*self.labels, *self.examples, *self.roles, self.id, *self._ignored}
        self.free = [
            at
            for at, name in enumerate(self.names)
            if at not in taken and at not in grid.bookkeeping and not names.ROWS.fullmatch(name)
        ]
        self.ids = self._take_ids()
        self.label_is_guessed = False
        self.labels = self.labels or self._guess_labels()
        if len(self.labels) > 1 and options.task not in ("tags", "numbers"):
            raise ValueError('Several label columns need `task="tags"` or `task="numbers"`.')
        self._complete_examples()

    def content_of(self, cells: list[str]) -> Content:
        """A str in a dict is never taken for a path: it may come from anyone, as to a server."""
        found = content(cells)
        is_typed = found == "files" and self.memory.is_dicts and not isinstance(cells[0], Stored)
        return "words" if is_typed else found

    def find(self, name: str) -> int:
        """A column by its name, or else by its place, counted from 1."""
        found = self._places.get(names.plain(name), [])
        if not found and name.isdecimal() and 0 < int(name) <= len(self.names):
            return int(name) - 1
        if len(found) != 1:
            raise ValueError(
                f"{self.path} has {len(found) or 'no'} columns named {name!r}, and needs one. "
                f"Its header is {listing(self.grid.header)}."
            )
        return found[0]

    def listing(self, places: Iterable[int], most: int = 8) -> str:
        return listing((self.grid.header[at] for at in places), most)

    def holding(self, *kinds: Content) -> list[int]:
        return [at for at in self.free if self.holds[at] in kinds]

    def named(self, known: set[str]) -> list[int]:
        return [at for at in self.free if self.names[at] in known]

    def are_ticks(self, places: list[int]) -> bool:
        return bool(places) and all({*map(str.lower, self.values[at])} <= {*TICKS} for at in places)

    @property
    def is_new(self) -> bool:
        """Whether this table may still decide what the model takes."""
        expected = self.options.expected
        return not (self.layout.is_fixed and (expected.kind or expected.width or self.layout.roles))

    def _recall(self, name: str) -> int | None:
        """The place of a column that the model remembers."""
        layout = self.layout
        has_names = self.grid.is_named and "0" not in self._places  # pandas numbers them from 0
        lacks_them = layout.is_whole_row and not layout.roles.keys() <= self._places.keys()
        if layout.width is None or (has_names and not lacks_them):
            return (
                self.find(name)
                if self.grid.is_named and names.plain(name) in self._places
                else None
            )
        # By place: in a table like the first, or like it without labels, or of the used columns.
        first = [str(at + 1) for at in range(layout.width)]
        for header in (first, [x for x in first if x not in layout.labels], list(layout.roles)):
            if len(header) == len(self.names):
                return header.index(name) if name in header else None
        return None

    def _remembered_labels(self) -> list[int]:
        places = list(map(self._recall, self.layout.labels))
        is_sheet = self.grid.id is not None and "label" in self._places  # as `suggest` writes it
        return [] if is_sheet or None in places else [at for at in places if at is not None]

    def _find_id(self) -> int | None:
        if self.grid.id is not None:
            return self.grid.id
        if self.options.id_column is not None:
            return self.find(self.options.id_column)
        return None if self.layout.id is None else self._recall(self.layout.id)

    def _named_examples(self) -> list[int]:
        """The columns that the user or the model names. Sets ``content`` if that decides it."""
        options, layout = self.options, self.layout
        chosen = [*map(self.find, [*options.text_columns, *options.use_columns])]
        chosen = list(dict.fromkeys(chosen))
        if layout.is_whole_row:
            self.content = "rows"
            if layout.is_fixed or not (chosen or options.all_columns):
                return self._remembered_examples({*chosen, *self.roles})
        if features := self._features():
            self.content = "numbers"
            return features
        held = {self.holds[at] for at in chosen}
        are_numbers = not self.roles and held <= {"numbers", "vectors", "nothing"}
        if options.all_columns or options.roles or (len(chosen) > 1 and not are_numbers):
            if not self.is_new:
                raise ValueError(
                    "This model did not learn whole rows, so it cannot take more columns, or "
                    "`roles`. Start a new model."
                )
            self.content = "rows"
        elif self.roles:
            self.content = "words"
        elif self.memory.is_dicts and self.is_new and not chosen:
            self.content = "rows"  # The first few may have gaps, or nothing but numbers.
        elif not chosen and layout.roles:
            # A table of one column, or with a column such as "text", needs no name from the model.
            others = [name for name in self.names if not names.ROWS.fullmatch(name)]
            others = [name for name in others if name not in names.LABELS | names.TAGS]
            is_plain = len(others) - len(self.labels) < 2 or names.TEXTS & {*others}
            if not is_plain or None not in map(self._recall, layout.roles):
                self.content = "words" if "text" in layout.roles.values() else None
                return self._remembered_examples(set())
        return chosen

    def _remembered_examples(self, asked: set[int]) -> list[int]:
        places = {name: self._recall(name) for name in self.layout.roles}
        if missing := [name for name, at in places.items() if at is None]:
            raise ValueError(
                f"{self.path} lacks the model's column{'s' * (len(missing) > 1)} "
                f"{listing(missing)}. Its header is {listing(self.grid.header)}. Add or rename "
                "the column; in whole rows it may be empty."
            )
        self.remembered = {at: name for name, at in places.items() if at is not None}
        changes = (asked - self.remembered.keys()) | (self._ignored & self.remembered.keys())
        if changes and self.layout.is_whole_row and self.layout.is_fixed:
            raise ValueError(
                f"The model's first import fixed its columns, so {self.listing(changes)} cannot "
                "be added or left out. `sync` with all the data chooses them anew."
            )
        return [at for at in self.remembered if at not in self._ignored]

    def _features(self) -> list[int]:
        """The columns of a model that learned a table of numbers, unless they go by place."""
        # The numbers of a vector are named as in "embedding[0]".
        wanted = dict.fromkeys(
            name if names.plain(name) in self._places else re.sub(r"\[\d+\]$", "", name)
            for name in self.options.expected.feature_names or ()
        )
        is_by_place = not self.grid.is_named or (
            "vectors" in self.holds and not self._places.keys() & map(names.plain, wanted)
        )
        is_overruled = self.roles or self.options.all_columns
        return [] if is_by_place or is_overruled else list(map(self.find, wanted))

    def _take(self, places: list[int]) -> list[int]:
        taken = set(places)
        self.free = [at for at in self.free if at not in taken]
        return places

    def _take_ids(self) -> list[int]:
        """Set running numbers and the like aside, unless the model needs them."""
        ids = {
            at
            for at in self.holding("numbers", "words")
            if self.names[at] not in names.LABELS
            and self.names[at] not in names.TEXTS
            and _numbers_the_rows(self.grid.header[at], self.values[at])
        }
        others = len({*self.free} - ids - {*self.named(names.LABELS)})
        width = None if self.options.expected.kind else self.options.expected.width
        if not self.examples and (not others or (width or 0) > others > 1):
            return []
        return self._take(sorted(ids))

    def _guess_labels(self) -> list[int]:
        options = self.options
        targets = options.expected.target_names or ()
        if targets and set(map(names.plain, targets)) <= self._places.keys():
            return self._take(list(map(self.find, targets)))
        known = names.LABELS | names.TAGS if options.task == "tags" else names.LABELS
        found = self.named(known)
        has_others = len(self.free) > 1 or self.examples
        if self.layout.labels or self.memory.has_separate_labels:
            # The labels are elsewhere, so a column such as "category" describes the example.
            known = known - {"class", "category", "intent"}
            found = self.named(known)
        elif not found and has_others and (options.reads_labels or not self.grid.is_named):
            found, self.label_is_guessed = _first(LABEL_RULES, self) or [], True
        are_ticks = self.label_is_guessed and options.task == "tags" and self.are_ticks(found)
        if len(found) == 1 or are_ticks:
            return self._take(found)
        if options.needs_labels or (found and options.reads_labels):
            raise self.unclear_label(found or range(len(self.names)))
        self._take(self.named(known))
        return []

    def unclear_label(self, candidates: Iterable[int]) -> ValueError:
        problem = f"cannot tell which column of {self.path} is the label, among "
        if self.layout.labels:
            problem = (
                f"{self.path} lacks the model's labels, {listing(self.layout.labels)}. It has "
            )
        return ValueError(
            f"{problem}{self.listing(candidates)}. Name it with `label_columns`, or give all rows "
            'one `label`. A column for each tag needs `task="tags"`, and a number to predict '
            '`task="numbers"`.'
        )

    def _complete_examples(self) -> None:
        if not (self.examples or self.content):
            found = _first(EXAMPLE_RULES, self)
            if not found and not (self.is_new and self.free):
                raise ValueError(
                    f"cannot tell what to read from {self.path}, whose header is "
                    f"{listing(self.grid.header)}. Name a column of texts with `text_column`, or "
                    "any others with `use_columns`, or leave columns out with `ignore_columns`."
                )
            self.examples, self.content = self._take(found or []), None if found else "rows"
        if self.content == "rows":
            if self.options.all_columns or not self.examples:
                # All the rows decide which are ids, since the first few depend on the order.
                rest = self.free + self.ids if self.is_new else []
                self.examples, self.ids = self.examples + self._take(rest), []
            self.examples = sorted({*self.examples, *self.roles})
            self._check_guessed_label()
        elif self.content is None:
            self.content = self.holds[self.examples[0]] if len(self.examples) == 1 else "numbers"
            is_text = len(self.examples) == 1 and self.names[self.examples[0]] in names.TEXTS
            if is_text and self.grid.is_named and self.content in ("numbers", "nothing"):
                self.content = "words"

    def _check_guessed_label(self) -> None:
        """Among whole rows the only column of words is no likelier a label than one of 0 and 1."""
        if self.label_is_guessed and self.is_new and self.options.task == "classes":
            rivals = [
                at
                for at in self.examples
                if 0 < 5 * len({*self.values[at]}) <= len(self.values[at])
            ]
            if rivals and self.labels and self.options.needs_labels:
                raise self.unclear_label(sorted(self.labels + rivals))


def _numbers_the_rows(name: str, values: list[str]) -> bool:
    are_distinct = len(set(values)) == len(values)
    if names.names_an_id(name):
        return names.holds_ids(name, values, are_distinct)
    if len(values) < SHORTEST_RUN or not all(re.fullmatch(r"[0-9]{1,18}", x) for x in values):
        return False
    return are_distinct and max(map(int, values)) - min(map(int, values)) == len(values) - 1


#: A rule gives the columns that it takes, or None if it does not apply. Its docstring says why.
Rule = Callable[[Columns], list[int] | None]


def _first(rules: Iterable[Rule], table: Columns) -> list[int] | None:
    return next((found for rule in rules if (found := rule(table)) is not None), None)


def _has_examples(table: Columns) -> bool:
    words = [at for at in table.holding("words") if not table.are_ticks([at])]
    return bool(table.examples or words or table.holding("files", "vectors"))


def _plain_words(table: Columns) -> list[int]:
    return [at for at in table.holding("words") if table.names[at] not in names.TEXTS]


def _number_beside_examples(table: Columns) -> list[int] | None:
    """A number to predict stands beside something else. Among numbers alone it could be any."""
    if table.options.task != "numbers":
        return None
    return table.holding("numbers") if _has_examples(table) else []


def _ticks_beside_examples(table: Columns) -> list[int] | None:
    """Columns of 0 and 1 beside the examples are a tag each."""
    if table.options.task != "tags" or not _has_examples(table):
        return None
    ticks = [at for at in table.free if table.are_ticks([at])]
    return ticks if any(table.values[at] for at in ticks) else None


def _repeating_words(table: Columns) -> list[int] | None:
    """Labels repeat. The later rules are for a table with no header and a column to spare."""
    words = _plain_words(table)
    found = [at for at in words if repeats(table.values[at]) or table.names[at] in names.TAGS]
    none_to_spare = len(table.holding("numbers")) == table.options.expected.width
    return found if found or table.grid.is_named or none_to_spare else None


def _word_beside_sentence(table: Columns) -> list[int] | None:
    """Of two columns of words, the labels are the one without spaces."""
    words = _plain_words(table)
    if not len(words) == 2 == len(table.free):
        return None
    return [at for at in words if not any(" " in value for value in table.values[at])]


def _word_beside_numbers(table: Columns) -> list[int] | None:
    """The only words beside measurements, vectors or files name them."""
    words = _plain_words(table)
    has_examples = len(table.holding("numbers")) > 1 or table.holding("files", "vectors")
    return words if len(words) == 1 and has_examples else None


def _whole_numbers(table: Columns) -> list[int] | None:
    """Classes are often numbered. Failing that, only the words are left."""
    whole = [
        at
        for at in table.holding("numbers")
        if all(re.fullmatch(r"-?\d+(\.0+)?", value) for value in table.values[at])
        and (repeats(table.values[at]) or len(table.free) == 2)
    ]
    return whole or _plain_words(table)


#: For a table with no column named as labels. More than one column is an error, but for ticks.
LABEL_RULES: tuple[Rule, ...] = (
    _number_beside_examples,
    _ticks_beside_examples,
    _repeating_words,
    _word_beside_sentence,
    _word_beside_numbers,
    _whole_numbers,
)


def _named_texts(table: Columns) -> list[int]:
    return [at for at in table.named(names.TEXTS) if table.holds[at] not in ("files", "vectors")]


def _one_file(table: Columns) -> list[int] | None:
    """Pictures or sounds are the examples, unless a text or a vector may be."""
    files, kind = table.holding("files"), table.options.expected.kind
    has_rival = _named_texts(table) or table.holding("vectors")
    is_wanted = kind != "text" if kind else not has_rival
    return files if len(files) == 1 and is_wanted else None


def _one_vector(table: Columns) -> list[int] | None:
    """A vector is the embedding of what stands beside it. A column named as a text goes first."""
    vectors, options = table.holding("vectors"), table.options
    wants_numbers = options.expected.width and not options.expected.kind and not options.encoder
    is_alone = len(vectors) == 1 and not table.holding("numbers")
    return vectors if is_alone and (wants_numbers or not _named_texts(table)) else None


def _one_text(table: Columns) -> list[int] | None:
    """One number beside a text is its rating or its date. Several may be what is to be learned."""
    named = _named_texts(table)
    plainly = [at for at in named if table.names[at] == "text"]
    texts = plainly or named or table.holding("words")
    is_alone = len(table.holding("numbers")) <= bool(named) and not table.holding("vectors")
    is_text = table.options.expected.kind == "text" or plainly or is_alone
    return texts if is_text and len(texts) == 1 else None


def _has_words(values: list[str]) -> bool:
    """Whether a column of numbers has more words than a slip or two would explain."""
    if len(values) < 3 or parse_plain(values):
        return False
    return sum(not (is_missing(value) or is_number(value)) for value in values) > 2


def _only_numbers(table: Columns) -> list[int] | None:
    """A table of nothing but numbers is a matrix."""
    numbers = table.holding("numbers", "vectors")
    if not numbers or table.holding("words", "files") or table.options.expected.kind == "text":
        return None
    if table.is_new and any(_has_words(table.values[at]) for at in table.holding("numbers")):
        return None
    if (empty := table.holding("nothing")) and not table.holding("vectors"):
        raise ValueError(
            f"{table.path} has no values under {table.listing(empty)} in its first rows. Leave "
            "such columns out with `ignore_columns`, or take whole rows with `all_columns`."
        )
    return numbers


#: Where none applies, a new model learns whole rows.
EXAMPLE_RULES: tuple[Rule, ...] = (_one_file, _one_vector, _one_text, _only_numbers)
