"""Whether the columns of a table are what they were taken for."""

import os
import random
import re
from collections import Counter
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path

from gram_mlx._data.readers import names
from gram_mlx._data.readers.cells import file_item, kind_of_files
from gram_mlx._data.readers.columns import Columns
from gram_mlx._data.readers.examples import RowLabel, listing
from gram_mlx._data.readers.numbers import parse_plain

# C-1042, a UUID, a date, an address or a path: one word, with a long number or an @ or a suffix.
CODE = re.compile(r"\S*(\d{3}|\d[a-f]+\d|@|://)\S*|\S*\.[a-z][a-z0-9]{1,3}|\d\S+ \d+:\d\S+")
PEOPLE = re.compile(r"(?i)customer|client|user|account|member|patient|e-?mail")
SAMPLE_ROWS = 1000
MOST_UNUSED = 50


def are_files(columns: Columns, at: int) -> bool:
    """Cells that end in .jpg are files if any is there, and texts if most are sentences."""
    cells = columns.values[at]
    items = [file_item(cell, columns.path, columns.options) for cell in cells]
    if not cells or any(not isinstance(item, Path) or os.path.isfile(item) for item in items):
        return True
    sentences = [cell for cell in cells if len(cell.split()) > 2 and "/" not in cell]
    is_named = columns.grid.is_named and columns.names[at] in names.TEXTS
    if is_named or 2 * len(sentences) > len(cells):
        return False
    noun, is_address = kind_of_files(cells).noun, "://" in cells[0]
    remedy = "Paths start at the table's folder: name another with `media_folder`."
    if is_address:
        remedy = f"Nothing is downloaded: save the {noun}s, and give their paths."
    raise ValueError(
        f"{columns.listing([at])} of {columns.path} names {noun}s, but there is no "
        f"{cells[0] if is_address else items[0]}, nor any of the next. {remedy} To learn the "
        "names themselves give `text_column`, and to do without them `ignore_columns`."
    )


def advice(columns: Columns) -> Iterator[str]:
    """How to get more from a table that is not read as whole rows."""
    options = columns.options
    if columns.content == "rows" or options.use_columns:
        return
    if columns.holding("numbers", "words", "vectors", "files"):
        both = "`text_column` and `use_columns`" if columns.content == "words" else "`use_columns`"
        yield f"to learn from other columns too, give `all_columns`, or choose them with {both}"
    elif columns.content == "numbers" and 1 < len(columns.examples) <= MOST_UNUSED:
        yield "`all_columns` would weigh each column, which is often more accurate"


def warnings(columns: Columns) -> Iterator[str]:
    """About the roles that were guessed. Ids that were taken for labels are an error."""
    path, options = columns.path, columns.options
    if columns.label_is_guessed and options.reads_labels and len(columns.labels) == 1:
        name, values = columns.listing(columns.labels), columns.values[columns.labels[0]]
        is_new = options.task != "numbers" and not set(values) <= set(options.expected.classes)
        has_numbers = _mostly(values, re.compile(r"\S*\d\S*"))
        if is_new and (_mostly(values, CODE) or (PEOPLE.search(name) and has_numbers)):
            raise ValueError(
                f"{path} has no column named label, and {name} holds ids, not labels: "
                f"{listing(dict.fromkeys(values), 3)}. Name the labels with `label_columns`, or "
                "give all rows one `label`."
            )
        if is_new:
            yield (
                f"{path} has no column named label, so {name} is taken as the label: "
                f"{listing(dict.fromkeys(values), 3)}. To confirm or change that, give "
                "`label_columns`."
            )
    if columns.content == "numbers" and not (options.use_columns or options.expected.width):
        rising = [at for at in columns.examples if _counts_up(columns.values[at])]
        if rising and len(columns.examples) > 1:
            yield (
                f"{columns.listing(rising)} of {path} only counts up, as an id or a time does, "
                "and is learned as a feature. If it is none, give `ignore_columns`."
            )
    if columns.content == "words" and not (options.text_columns or columns.remembered):
        name, texts = columns.listing(columns.examples), columns.values[columns.examples[0]]
        if _mostly(texts, CODE):
            yield (
                f"{name} of {path} is learned as sentences, but holds ids, dates or the names of "
                f"files: {listing(texts, 2)}. To confirm or change that, give `text_column`."
            )
        for at in columns.holding("files"):
            noun = kind_of_files(columns.values[at]).noun
            yield (
                f"the texts of {path} are learned, not its {noun}s. For those, give "
                f"`use_columns={columns.listing([at])}`; for both, `all_columns`; else "
                "`ignore_columns`."
            )


class UnusedColumns:
    """A random sample of the cells that are not used, to see whether they bear on the label."""

    def __init__(self, columns: Columns):
        self._columns = columns
        # A model that remembers its columns has had this warning.
        self._places = (
            [] if columns.remembered else columns.holding("numbers", "words")[:MOST_UNUSED]
        )
        self._random = random.Random(0)
        self._sample: list[tuple[list[str], RowLabel]] = []
        self._seen = 0

    def see(self, cells: list[str], label: RowLabel) -> None:
        if not self._places:
            return
        self._seen += 1
        place = self._random.randrange(self._seen)
        if place < SAMPLE_ROWS:
            # Shuffled as it grows, since a file that is sorted by label would mislead `_bearing`.
            self._sample.insert(place, ([cells[at][:40] for at in self._places], label))
            if len(self._sample) > SAMPLE_ROWS:
                self._sample.pop()

    def warnings(self) -> Iterator[str]:
        labels = [label for _, label in self._sample]
        found = [
            at
            for index, at in enumerate(self._places)
            if len(labels) >= 20
            and _bearing([cells[index] for cells, _ in self._sample], labels) > 0.6
        ]
        if found:
            yield (
                f"{self._columns.path} has columns that are not used, but seem to bear on the "
                f"label: {self._columns.listing(found)}. The model will not see them. If that is "
                "as meant, say so with `ignore_columns`; else give `all_columns`, or choose the "
                "columns with `label_columns`, `text_column` or `use_columns`."
            )


def _bearing(cells: list[str], labels: list[RowLabel]) -> float:
    """How often rows with neighbouring values share a label: 0 is as by chance, 1 is always."""
    keys = [(parse_plain([cell.replace(",", ".")]) or [], cell) for cell in cells]
    order = sorted(range(len(keys)), key=keys.__getitem__)
    agreement = sum(labels[one] == labels[other] for one, other in pairwise(order))
    sizes = Counter(labels).values()
    chance = sum(size * (size - 1) for size in sizes) / len(labels)
    most = len(labels) - len(sizes)
    return (agreement - chance) / (most - chance) if most - chance >= 5 else 0


def _counts_up(values: list[str]) -> bool:
    is_whole = len(values) >= 10 and all(value.isdecimal() and len(value) < 20 for value in values)
    return is_whole and all(int(one) < int(other) for one, other in pairwise(values))


def _mostly(values: list[str], form: re.Pattern[str]) -> bool:
    matches = sum(len(value) < 200 and bool(form.fullmatch(value)) for value in values)
    return matches > 0.8 * len(values)
