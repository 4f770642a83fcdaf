"""Which columns of a table hold the labels and the examples, and the files that cells name.

What the user names comes first, then what the model remembers, and then `LABEL_RULES` and
`EXAMPLE_RULES`. A rule guesses only where one reading is sensible.
"""

import difflib
import os
import re
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from urllib.parse import unquote

from gram_mlx._data.readers.examples import listing
from gram_mlx._data.readers.grids import Grid
from gram_mlx._data.readers.labels import TICKS
from gram_mlx._data.readers.options import Options
from gram_mlx._data.tables import names
from gram_mlx._data.tables.blocks import NARROWEST_EMBEDDING
from gram_mlx._data.tables.cells import Cell, Content, as_text, content, kind_of_files, repeats
from gram_mlx._data.tables.numbers import parse_plain

SHORTEST_RUN = 10  # fewer whole numbers in a row may be chance

_LABEL_STUDIO = re.compile(r"(\w+://[^/]+)?/data/(local-files/?\?d=|(?P<upload>(?=upload/)))")


class Columns:
    """The places of a table's ``labels``, ``id`` and ``examples``, judged by its first rows.

    ``free`` has the columns that are none of these, and ``ids`` those that number the rows.
    """

    def __init__(self, path: str, grid: Grid, sample: Sequence[Sequence[Cell]], options: Options):
        self.path, self.grid, self.options = path, grid, options
        self.schema, self.is_new = options.expected.schema, options.expected.is_new
        self.names = list(map(names.plain, grid.header))
        self._places: dict[str, list[int]] = {}
        for at, name in enumerate(self.names):
            self._places.setdefault(name, []).append(at)
        #: The cells of each column that are not blank.
        self.values = [[x for x in column if x is not None] for column in zip(*sample, strict=True)]
        self.holds = list(map(self._content, range(len(self.names))))

        #: The roles that the user gave.
        self.roles = {self.find(name): "text" for name in options.text_columns}
        self.roles |= {self.find(name): role for name, role in options.roles.items()}
        self.chosen = list(dict.fromkeys(map(self.find, options.chosen_columns)))
        self._ignored = set(map(self.find, options.ignore_columns))
        self.labels = list(map(self.find, options.label_columns)) or self._remembered_labels()
        self.id = self._find_id()
        #: The place of each column that the model remembers. None for a key that dicts lack.
        self.remembered = self._remembered_examples()
        self.examples = [at for at in dict.fromkeys(self.remembered.values()) if at is not None]
        self.examples = self.examples or self.chosen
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
        self.is_rows = self._complete_examples()

    def find(self, name: str) -> int:
        """A column by its name, or else by its place, counted from 1."""
        found = self._places.get(names.plain(name), [])
        if not found and name.isdecimal() and 0 < int(name) <= len(self.names):
            return int(name) - 1
        if not found:
            raise ValueError(f"{self.path} has no column {name!r}. {self._layout()}")
        if len(found) > 1:
            raise ValueError(f"{self.path} has {len(found)} columns named {name!r}. Rename one.")
        return found[0]

    def _layout(self) -> str:
        if self.grid.is_named:
            return f"Its header is {listing(self.grid.header)}."
        if len(self.names) == 1:
            return "It is read as one column. If it has several, name their `delimiter`."
        return f"It has no header, so its columns go by place, from 1 to {len(self.names):,}."

    def listing(self, places: Iterable[int], most: int = 8) -> str:
        return listing((self.grid.header[at] for at in places), most)

    def holding(self, *kinds: Content) -> list[int]:
        return [at for at in self.free if self.holds[at] in kinds]

    def named(self, known: set[str]) -> list[int]:
        return [at for at in self.free if self.names[at] in known]

    def texts(self, at: int) -> list[str]:
        return list(map(as_text, self.values[at]))

    def are_ticks(self, places: list[int]) -> bool:
        return bool(places) and all({*map(str.lower, self.texts(at))} <= {*TICKS} for at in places)

    def is_vector(self, numbers: list[int]) -> bool:
        """Whether these columns are one vector. Of many, `encoder` says what made them."""
        is_embedding = self.is_new and self.options.encoder and len(numbers) >= NARROWEST_EMBEDDING
        return bool(self.options.expected.takes_vectors or is_embedding)

    def lone_role(self, at: int) -> str:
        """The role of a column that is no part of whole rows."""
        expected, holds = self.options.expected, self.holds[at]
        if at in self.roles or (expected.kind == "text" and holds != "vectors"):
            return "text"
        if holds == "files":
            return self.file_role(at, self.values[at])
        if holds == "vectors":
            return "vector"
        is_text = holds == "words" or self._is_named_text(at)
        own = next((self.schema.roles[x] for x in self.remembered), None)
        return own or ("text" if is_text and len(self.examples) == 1 else "number")

    def file_role(self, at: int, cells: Sequence[Cell]) -> str:
        """Cells that end in .jpg are files if any is there, and texts if most are sentences."""
        noun, texts = kind_of_files(cells).noun, [x for x in cells if isinstance(x, str)]
        if len(texts) < len(cells):
            return noun
        if self.grid.is_dicts:
            return "text"
        if any(os.path.isfile(find_file(text, self.path, self.options)) for text in texts):
            return noun
        sentences = [text for text in texts if len(text.split()) > 2 and "/" not in text]
        if self._is_named_text(at) or 2 * len(sentences) > len(texts):
            return "text"
        first = find_file(texts[0], self.path, self.options)
        problem = (
            f"{first}, nor any of the next. Paths start at the table's folder: name another with "
            "`media_folder`."
        )
        if "://" in texts[0]:
            problem = f"{texts[0]}. Nothing is downloaded: save the {noun}s, and give their paths."
        raise ValueError(
            f"{self.listing([at])} of {self.path} names {noun}s, but there is no {problem} To "
            "learn the names themselves give `text_column`, and to do without them "
            "`ignore_columns`."
        )

    def _is_named_text(self, at: int) -> bool:
        return self.grid.is_named and self.names[at] in names.TEXTS

    def _content(self, at: int) -> Content:
        found, first = content(self.values[at]), next(iter(self.values[at]), None)
        if isinstance(first, str) and (
            (found == "files" and self.grid.is_dicts)
            # Under a heading such as "text", "(1, 2)" was typed by a person and is no vector.
            or (found == "vectors" and self._is_named_text(at) and "." not in first)
        ):
            return "words"
        return "words" if at in self.grid.categories else found

    def _recall(self, name: str) -> int | None:
        """The place of a column that the model remembers."""
        schema = self.schema
        # pandas numbers the columns of a table with no header from 0.
        has_names = self.grid.is_named and not (schema.width and "0" in self._places)
        goes_by_place = schema.width and schema.is_rows and not self.grid.is_dicts
        if has_names and (not goes_by_place or schema.roles.keys() <= self._places.keys()):
            # The entries of a vector are named as in "embedding[0]".
            forms = (name, re.sub(r"\[\d+\]$", "", name))
            return next((self.find(x) for x in forms if names.plain(x) in self._places), None)
        # By place: in a table like the first, or like it without labels, or of the used columns.
        first = [str(at + 1) for at in range(schema.width or 0)]
        for header in (first, [x for x in first if x not in schema.labels], list(schema.roles)):
            if len(header) == len(self.names):
                return header.index(name) if name in header else None
        return None

    def _remembered_labels(self) -> list[int]:
        places = list(map(self._recall, self.schema.labels))
        is_sheet = self.grid.id is not None and "label" in self._places  # as `suggest` writes it
        return [] if is_sheet or None in places else [at for at in places if at is not None]

    def _find_id(self) -> int | None:
        if self.grid.id is not None:
            return self.grid.id
        if self.options.id_column is not None:
            return self.find(self.options.id_column)
        return None if self.schema.id is None else self._recall(self.schema.id)

    def _remembered_examples(self) -> dict[str, int | None]:
        """The model's columns, unless others may stand in for them."""
        schema, grid = self.schema, self.grid
        asks_anew = self.chosen or self.options.all_columns
        if asks_anew and (self.is_new or not (schema.is_rows or schema.feature_names)):
            return {}
        places = {name: self._recall(name) for name in schema.roles}
        missing = [name for name, at in places.items() if at is None]
        if not (schema.is_rows or self._needs_its_columns(bool(missing))):
            return {}
        used = set(places.values())
        others = [name for at, name in enumerate(self.names) if at not in used]
        # A key that a dict lacks is a gap, unless it seems to be there in another spelling.
        misspelt = (difflib.get_close_matches(names.plain(x), others, 1, 0.85) for x in missing)
        if missing and (not grid.is_dicts or len(missing) == len(places) or any(misspelt)):
            raise self._lacks(missing)
        if schema.width and not self.is_new:
            self._check_places(places)
        changes = ({*self.chosen, *self.roles} - used) | (self._ignored & used)
        if changes and schema.is_rows and not self.is_new:
            raise ValueError(
                f"The model's first import fixed its columns, so {self.listing(changes)} cannot "
                "be added or left out. `sync` with all the data chooses them anew."
            )
        return {name: at for name, at in places.items() if at not in self._ignored}

    def _check_places(self, places: dict[str, int | None]) -> None:
        """Any table of the right width fits by place, and a category would take any cell."""
        for name, at in places.items():
            if at is None or self.schema.roles[name] != "category" or name in self.schema.given:
                continue
            fractions = {x for x in parse_plain(self.values[at]) or () if x % 1}
            if 2 * len(fractions) > len(self.values[at]) >= SHORTEST_RUN:
                raise ValueError(
                    f"{self.listing([at])} of {self.path} holds measurements, where the model has "
                    "categories. It learned a table with no header, so give the same columns in "
                    "the same order."
                )

    def _lacks(self, missing: list[str]) -> ValueError:
        if (width := self.schema.width) and not self.grid.is_dicts:
            return ValueError(
                f"{self.path} has {len(self.names):,} columns. The model learned a table of "
                f"{width:,} with no header, so give the same ones in the same order, with or "
                "without the labels."
            )
        remedy = "Add or rename the column; in whole rows it may be empty."
        if not self.grid.is_named:
            remedy = "Add a header, or give just the model's columns, in their order."
        return ValueError(
            f"{self.path} lacks the model's column{'s' * (len(missing) > 1)} {listing(missing)}. "
            f"{self._layout()} {remedy}"
        )

    def _needs_its_columns(self, lacks_some: bool) -> bool:
        """For a model of one text, file or vector, whose column the rules can often find."""
        schema = self.schema
        if not lacks_some:
            return bool(schema.given) or (schema.width is None and self.grid.is_named)
        if schema.feature_names:
            return self.grid.is_named and "vectors" not in self.holds
        others = {name for name in self.names if not names.ROWS.fullmatch(name)}
        others -= names.LABELS | names.TAGS
        is_plain = len(others) - len(self.labels) < 2 or names.TEXTS & others
        return bool(schema.given) and not is_plain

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
        if self.schema.labels or options.has_labels_beside:
            # The labels are elsewhere, so a column such as "category" describes the example.
            known = known - {"class", "category", "intent"}
            found = self.named(known)
        elif not found and has_others and (options.reads_labels or not self.grid.is_named):
            found, self.label_is_guessed = _first(LABEL_RULES, self) or [], True
        are_ticks = self.label_is_guessed and options.task == "tags" and self.are_ticks(found)
        if len(found) == 1 or are_ticks:
            return self._take(found)
        if options.needs_labels or (found and options.reads_labels):
            raise self._unclear_label(found or range(len(self.names)))
        self._take(self.named(known))
        return []

    def _unclear_label(self, candidates: Iterable[int]) -> ValueError:
        if len(self.names) == 1 and not self.grid.is_named:
            return ValueError(
                f"{self.path} has no labels. {self._layout()} Or give all rows one `label`."
            )
        problem = f"cannot tell which column of {self.path} is the label, among "
        if labels := self.schema.labels:
            problem = f"{self.path} lacks the model's labels, {listing(labels)}. It has "
        layout = "" if self.grid.is_named else f" {self._layout()}"
        return ValueError(
            f"{problem}{self.listing(candidates)}.{layout} Name it with `label_columns`, or give "
            'all rows one `label`. A column for each tag needs `task="tags"`, and a number to '
            'predict `task="numbers"`.'
        )

    def _complete_examples(self) -> bool:
        """Returns whether they are whole rows."""
        options = self.options
        wants_rows = self.schema.is_rows or options.all_columns or options.roles
        if not (wants_rows or self.examples):
            self.examples = self._take(_first(EXAMPLE_RULES, self) or [])
        if not wants_rows and self.examples:
            roles = set(map(self.lone_role, self.examples))
            is_one = len(self.examples) == 1 and roles != {"number"}
            if is_one or (self.is_vector(self.examples) and roles <= {"number", "vector"}):
                return False
        if not (self.is_new or self.schema.is_rows) and (wants_rows or self.examples):
            raise ValueError(
                "This model did not learn whole rows, so it cannot take more columns, or `roles`. "
                "Start a new model."
            )
        if self.is_new and (options.all_columns or not self.examples):
            # All the rows decide which are ids, since the first few depend on the order.
            self.examples, self.ids = self.examples + self._take(self.free + self.ids), []
        self.examples = sorted({*self.examples, *self.roles})
        if not self.examples:
            raise ValueError(
                f"cannot tell what to read from {self.path}, whose header is "
                f"{listing(self.grid.header)}. Name a column of texts with `text_column`, or "
                "any others with `use_columns`, or leave columns out with `ignore_columns`."
            )
        self._check_guessed_label()
        return True

    def _check_guessed_label(self) -> None:
        """In a mixed table, the only column of words is no likelier a label than one of 0 and 1."""
        options = self.options
        is_guess = self.label_is_guessed and self.labels and self.is_new and options.needs_labels
        is_mixed = any(self.holds[at] != "numbers" for at in self.examples)
        if is_guess and is_mixed and options.task == "classes":
            kinds = {at: len({*self.texts(at)}) for at in self.examples}
            rivals = [at for at in kinds if 0 < 5 * kinds[at] <= len(self.values[at])]
            if rivals:
                raise self._unclear_label(sorted(self.labels + rivals))


def _numbers_the_rows(name: str, cells: list[Cell]) -> bool:
    if not names.names_an_id(name) and (len(cells) < SHORTEST_RUN or cells.count(cells[0]) > 1):
        return False
    values = list(map(as_text, cells))
    are_distinct = len(set(values)) == len(values)
    if names.names_an_id(name):
        return names.holds_ids(name, values, are_distinct)
    are_whole = are_distinct and all(re.fullmatch(r"[0-9]{1,18}", x) for x in values)
    return are_whole and max(map(int, values)) - min(map(int, values)) == len(values) - 1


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
    return [at for at in words if not any(" " in value for value in table.texts(at))]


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
        if all(re.fullmatch(r"-?\d+(\.0+)?", value) for value in table.texts(at))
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
    wants_numbers = options.expected.takes_vectors and not options.encoder
    is_alone = len(vectors) == 1 and not table.holding("numbers")
    return vectors if is_alone and (wants_numbers or not _named_texts(table)) else None


def _one_text(table: Columns) -> list[int] | None:
    """One number beside a text is its rating or its date. Several may be what is to be learned."""
    named = _named_texts(table)
    plainly = [at for at in named if table.names[at] == "text"]
    texts = plainly or named or table.holding("words")
    # The first few dicts may be blank under a key that later ones fill.
    others = table.holding("vectors") + (table.holding("nothing") if table.grid.is_dicts else [])
    rivals = ({*others} - {*texts}) | (table.grid.categories & {*texts} - {*named})
    is_alone = len(table.holding("numbers")) <= bool(named) and not rivals
    is_text = table.options.expected.kind == "text" or plainly or is_alone
    return texts if is_text and len(texts) == 1 else None


def _numbers_as_vector(table: Columns) -> list[int] | None:
    """For a model of vectors, a table of nothing but numbers has one in each row."""
    numbers = table.holding("numbers", "vectors")
    return numbers if table.is_vector(numbers) and not table.holding("words", "files") else None


#: Where none applies, a new model learns whole rows.
EXAMPLE_RULES: tuple[Rule, ...] = (_one_file, _one_vector, _one_text, _numbers_as_vector)


def find_file(cell: str, table_path: str, options: Options) -> Path:
    """The file that a cell names, or where it should have been."""
    folder = Path(options.media_folder or Path(table_path).parent)
    path = folder / os.path.expanduser(cell)
    if os.path.exists(path):
        return path
    cell = cell.replace("\\", "/")
    others = (folder.joinpath(*parts) for parts in _path_endings(cell, folder, options))
    return next(filter(os.path.exists, others), folder / cell if "\\" in str(path) else path)


def _path_endings(cell: str, folder: Path, options: Options) -> list[list[str]]:
    """The ends of a path from elsewhere that may lead from ``folder`` to the file.

    Not every end will do: cats/1.jpg, if it is missing, must not become the 1.jpg of dogs.
    """
    if served := _LABEL_STUDIO.match(cell):
        parts = unquote(cell[served.end() :]).split("/")
        if served["upload"] is not None:  # Label Studio gives each upload a name of its own.
            return [parts[at:] for at in range(len(parts))]
    elif options.media_folder:
        parts = (unquote(cell.partition("?")[0]) if "://" in cell else cell).split("/")
    else:
        return []
    name = os.path.basename(os.path.abspath(folder))
    return [parts] * bool(served) + [parts[at + 1 :] for at, x in enumerate(parts) if x == name]
