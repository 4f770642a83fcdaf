"""Whether the columns of a table are what they were taken for."""

import os
import random
import re
from collections import Counter
from collections.abc import Callable, Iterator
from itertools import pairwise
from pathlib import Path
from typing import Any

from gram_mlx._readers.columns import Columns
from gram_mlx._readers.examples import RowLabel, listing
from gram_mlx._readers.numbers import parse_plain
from gram_mlx._readers.options import Options

# C-1042, a UUID, a date, an address or a path: one word, with a long number or an @ or a suffix.
CODE = re.compile(r"\S*(\d{3}|\d[a-f]+\d|@|://)\S*|\S*\.[a-z][a-z0-9]{1,3}|\d\S+ \d+:\d\S+")
PEOPLE = re.compile(r"(?i)customer|client|user|account|member|patient|e-?mail")
SAMPLE_ROWS = 1000
MOST_UNUSED = 50


def are_files(path: str, columns: Columns, locate: Callable[[str], Any]) -> bool:
    """Cells that end in .jpg are files if any is there, and texts if most are sentences."""
    cells = columns.values[columns.examples[0]]
    if any(not isinstance(item, Path) or os.path.isfile(item) for item in map(locate, cells)):
        return True
    sentences = [cell for cell in cells if len(cell.split()) > 2 and "/" not in cell]
    if columns.is_named_as_text or 2 * len(sentences) > len(cells):
        return False
    remedy = "Paths are taken from the table's folder: move the table, or write whole paths."
    if "://" in cells[0]:
        remedy = "Nothing is downloaded: save the pictures, and give their paths."
    raise ValueError(
        f"{columns.listing(columns.examples)} of {path} names pictures, but there is no "
        f"{cells[0] if '://' in cells[0] else locate(cells[0])}, nor any of the next. {remedy} "
        "To learn the names themselves, give --text-column."
    )


def doubts(path: str, columns: Columns, options: Options) -> Iterator[str]:
    """Warnings about the roles that were guessed. Ids that were taken for labels are refused."""
    if columns.label_is_guessed and options.reads_labels and len(columns.labels) == 1:
        name, values = columns.listing(columns.labels), columns.values[columns.labels[0]]
        is_new = not set(values) <= set(options.expected.classes)
        has_numbers = _mostly(values, re.compile(r"\S*\d\S*"))
        are_ids = _mostly(values, CODE) or (PEOPLE.search(name) and has_numbers)
        if is_new and are_ids and options.task != "numbers":
            raise ValueError(
                f"{path} has no column named label, and {name} holds ids, not labels: "
                f"{listing(dict.fromkeys(values), 3)}. Name the labels with --label-column, or "
                "give all rows one --label."
            )
        if is_new and options.task != "numbers":
            yield (
                f"{path} has no column named label, so {name} is taken as the label: "
                f"{listing(dict.fromkeys(values), 3)}. To confirm or change that, give "
                "--label-column."
            )
    if columns.content == "numbers" and not (options.use_columns or options.expected.width):
        rising = [at for at in columns.examples if _counts_up(columns.values[at])]
        if rising and len(columns.examples) > 1:
            yield (
                f"{columns.listing(rising)} of {path} only counts up, as an id or a time does, "
                "and is learned as a feature. If it is none, give --ignore-column."
            )
    if columns.content == "words" and options.text_column is None:
        name, texts = columns.listing(columns.examples), columns.values[columns.examples[0]]
        if _mostly(texts, CODE):
            yield (
                f"{name} of {path} is learned as sentences, but holds ids, dates or the names of "
                f"files: {listing(texts, 2)}. To confirm or change that, give --text-column."
            )
        for at in columns.free:
            if columns.holds[at] == "files":
                yield (
                    f"the texts of {path} are learned, not its pictures. For those, give "
                    f"--use-column {columns.listing([at])}; else --ignore-column."
                )


class UnusedColumns:
    """A random sample of the cells that are not used, to see whether they bear on the label."""

    def __init__(self, columns: Columns):
        self._columns = columns
        self._places = [at for at in columns.free if columns.holds[at] in ("numbers", "words")]
        del self._places[MOST_UNUSED:]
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

    def doubts(self, path: str) -> Iterator[str]:
        labels = [label for _, label in self._sample]
        found = [
            at
            for index, at in enumerate(self._places)
            if len(labels) >= 20
            and _bearing([cells[index] for cells, _ in self._sample], labels) > 0.6
        ]
        if found:
            yield (
                f"{path} has columns that are not used, but seem to bear on the label: "
                f"{self._columns.listing(found)}. The model will not see them. If that is as "
                "meant, say so with --ignore-column; else choose the columns with --label-column, "
                "--text-column or --use-column."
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
