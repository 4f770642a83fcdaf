"""Which columns of a table hold the labels, and which the examples."""

import re
from collections.abc import Iterable

from gram_mlx._readers import names
from gram_mlx._readers.cells import Content, content, repeats
from gram_mlx._readers.examples import listing
from gram_mlx._readers.grids import Grid
from gram_mlx._readers.options import Options
from gram_mlx._readers.targets import TICKS

SHORTEST_RUN = 10  # fewer whole numbers in a row may be chance


class Columns:
    """The places of a table's ``labels`` and of its ``examples``, which hold ``content``.

    A role is guessed only where one reading is sensible. Otherwise the error names the flag.
    """

    def __init__(self, path: str, grid: Grid, sample: list[list[str]], options: Options):
        self._path, self._grid, self._options = path, grid, options
        self._names = list(map(names.plain, grid.header))
        self._places: dict[str, list[int]] = {}
        for at, name in enumerate(self._names):
            self._places.setdefault(name, []).append(at)
        self.values = [list(filter(None, column)) for column in zip(*sample, strict=True)]
        self.holds = list(map(content, self.values))
        for at, name in enumerate(self._names):
            # A column that is named as texts has no vectors that a person could have typed.
            is_typed = self.holds[at] == "vectors" and "." not in self.values[at][0]
            if grid.is_named and name in names.TEXTS and is_typed:
                self.holds[at] = "words"

        self.labels = list(map(self.find, options.label_columns))
        self.id = grid.id
        if self.id is None and options.id_column is not None:
            self.id = self.find(options.id_column)
        self.examples = self._named_examples()
        if set(self.examples) & set(self.labels):
            raise ValueError("--label-column names a column that holds the examples")
        taken = {*self.labels, *self.examples, self.id, *map(self.find, options.ignore_columns)}
        taken |= grid.bookkeeping
        self.free = [
            at
            for at, name in enumerate(self._names)
            if at not in taken and not names.ROWS.fullmatch(name)
        ]
        self.ids = self._take_ids()
        self.label_is_guessed = False
        if not self.labels:
            self.labels = self._guess_labels()
        if len(self.labels) > 1 and options.task not in ("tags", "numbers"):
            raise ValueError("several label columns need --task tags, or --task numbers")
        if not self.examples:
            self.examples = self._guess_examples()
            self.free = [at for at in self.free if at not in self.examples]
        self.content: Content = "numbers"
        if options.text_column is not None:
            self.content = "words"
        elif len(self.examples) == 1 and not self._by_features:
            self.content = self.holds[self.examples[0]]
            if self.is_named_as_text and self.content in ("numbers", "nothing"):
                self.content = "words"

    @property
    def is_named_as_text(self) -> bool:
        return self._grid.is_named and self._names[self.examples[0]] in names.TEXTS

    def find(self, name: str) -> int:
        """A column by its name, or else by its place, counted from 1."""
        found = self._places.get(names.plain(name), [])
        if not found and name.isdecimal() and 0 < int(name) <= len(self._names):
            return int(name) - 1
        if len(found) != 1:
            raise ValueError(
                f"{self._path} has {len(found) or 'no'} columns named {name!r}, and needs one. "
                f"Its header is {listing(self._grid.header)}."
            )
        return found[0]

    def listing(self, places: Iterable[int], most: int = 8) -> str:
        return listing((self._grid.header[at] for at in places), most)

    def _holding(self, *kinds: Content) -> list[int]:
        return [at for at in self.free if self.holds[at] in kinds]

    def _named_examples(self) -> list[int]:
        options = self._options
        features = options.expected.feature_names or ()
        # The numbers of a vector are named as in "embedding[0]".
        wanted = dict.fromkeys(
            name if names.plain(name) in self._places else re.sub(r"\[\d+\]$", "", name)
            for name in features
        )
        is_by_place = not self._grid.is_named or (
            "vectors" in self.holds and not self._places.keys() & map(names.plain, wanted)
        )
        self._by_features = bool(wanted) and not is_by_place and options.text_column is None
        if options.text_column is not None:
            return [self.find(options.text_column)]
        return list(map(self.find, wanted if self._by_features else options.use_columns))

    def _take_ids(self) -> list[int]:
        """Take running numbers and the like out of the free columns, unless they are needed."""
        ids = [
            at
            for at in self.free
            if self._names[at] not in names.LABELS | names.TEXTS
            and self.holds[at] in ("numbers", "words")
            and _numbers_the_rows(self._grid.header[at], self.values[at])
        ]
        others = [at for at in self.free if at not in ids and self._names[at] not in names.LABELS]
        width = None if self._options.expected.kind else self._options.expected.width
        if not self.examples and (not others or (width or 0) > len(others) > 1):
            return []
        self.free = [at for at in self.free if at not in ids]
        return ids

    def _guess_labels(self) -> list[int]:
        options = self._options
        targets = options.expected.target_names or ()
        if targets and set(map(names.plain, targets)) <= self._places.keys():
            found = list(map(self.find, targets))
        else:
            known = names.LABELS | names.TAGS if options.task == "tags" else names.LABELS
            found = [at for at in self.free if self._names[at] in known]
            has_others = len(self.free) > 1 or self.examples
            if not found and has_others and (options.reads_labels or not self._grid.is_named):
                found, self.label_is_guessed = self._label_like(), True
            are_ticks = self.label_is_guessed and options.task == "tags" and self.are_ticks(found)
            if len(found) != 1 and not are_ticks:
                if options.needs_labels or (found and options.reads_labels):
                    raise ValueError(
                        f"cannot tell which column of {self._path} is the label, among "
                        f"{self.listing(found or range(len(self._names)))}. Name it with "
                        "--label-column, or give all rows one --label. A column for each tag "
                        "needs --task tags, and a number to predict --task numbers."
                    )
                self.free = [at for at in self.free if self._names[at] not in known]
                return []
        self.free = [at for at in self.free if at not in found]
        return found

    def are_ticks(self, places: list[int]) -> bool:
        return bool(places) and all({*map(str.lower, self.values[at])} <= {*TICKS} for at in places)

    def _label_like(self) -> list[int]:
        """The columns that can only be labels, given what stands beside them."""
        task, numbers = self._options.task, self._holding("numbers")
        others = [at for at in self._holding("words") if not self.are_ticks([at])]
        has_examples = bool(self.examples or others or self._holding("files", "vectors"))
        if task == "numbers":
            return numbers if has_examples else []
        ticks = [at for at in self.free if self.are_ticks([at])]
        if task == "tags" and has_examples and any(self.values[at] for at in ticks):
            return ticks
        words = [at for at in self._holding("words") if self._names[at] not in names.TEXTS]
        found = [at for at in words if repeats(self.values[at]) or self._names[at] in names.TAGS]
        if found or self._grid.is_named or len(numbers) == self._options.expected.width:
            return found
        if len(words) == 2 == len(self.free):
            return [at for at in words if not any(" " in value for value in self.values[at])]
        whole = [
            at for at in numbers if all(re.fullmatch(r"-?\d+(\.0+)?", x) for x in self.values[at])
        ]
        if len(words) == 1 and (len(numbers) > 1 or self._holding("files", "vectors")):
            return words
        return [at for at in whole if repeats(self.values[at]) or len(self.free) == 2] or words

    def _guess_examples(self) -> list[int]:
        expected = self._options.expected.kind
        words, pictures = self._holding("words"), self._holding("files")
        numbers, vectors = self._holding("numbers", "vectors"), self._holding("vectors")
        named = [at for at in self.free if self._names[at] in names.TEXTS]
        named = [at for at in named if at not in pictures + vectors]
        plainly = [at for at in named if self._names[at] == "text"]
        texts = plainly or named or words
        if len(pictures) == 1 and (expected == "images" or not (named or vectors or expected)):
            return pictures
        # One number beside a text is a rating or a date. Several may be what is to be learned.
        is_text = expected == "text" or plainly or (len(numbers) <= bool(named) and not vectors)
        wants_numbers = self._options.expected.width and not expected and not self._options.encoder
        if len(vectors) == 1 and (wants_numbers or not named) and numbers == vectors:
            return vectors
        if is_text and len(texts) == 1:
            return texts
        if numbers and not (words or pictures or expected == "text"):
            if empty := self._holding("nothing") if not vectors else []:
                raise ValueError(
                    f"{self._path} has no values under {self.listing(empty)} in its first rows. "
                    "Leave such columns out with --ignore-column."
                )
            return numbers
        raise ValueError(
            f"cannot tell what to read from {self._path}, whose header is "
            f"{listing(self._grid.header)}. Name a column of texts with --text-column, or of "
            "pictures or vectors with --use-column; for a table of numbers, leave the other "
            "columns out with --ignore-column."
        )


def _numbers_the_rows(name: str, values: list[str]) -> bool:
    if len(set(values)) < len(values) and not re.search(r"[a-z]I[dD]$", name):
        return False
    if names.names_an_id(name):
        return not any("." in value.removesuffix(".0") or " " in value for value in values)
    if len(values) < SHORTEST_RUN or not all(re.fullmatch(r"[0-9]{1,18}", x) for x in values):
        return False
    run = sorted(map(int, values))
    return run[-1] - run[0] == len(run) - 1
