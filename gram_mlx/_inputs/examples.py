"""What every reader gives: batches of examples, and a count of what it left out."""

import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import Any, Literal, TypeVar

Item = TypeVar("Item")
Kind = Literal["images", "text", "table", "vectors"]
LabelUse = Literal["required", "optional", "ignored"]
Split = Literal["train", "test"]  # which half to take of a file that has both

# A batch is a full block for the classifier, unless its rows are very wide.
BATCH_ROWS = 4096
BATCH_NUMBERS = 1 << 23


@dataclass(frozen=True)
class Options:
    """How to read an input: what the user said, and what the model expects."""

    labels: LabelUse = "required"
    split: Split = "train"
    label: str | None = None
    label_file: str | None = None
    label_column: str | None = None
    text_column: str | None = None
    ignore_columns: Sequence[str] = ()
    encoding: str | None = None
    expects_text: bool = False
    feature_names: Sequence[str] | None = None


@dataclass
class Batch:
    """Examples side by side. ``items`` holds paths, texts, or a 2-D array of numbers."""

    ids: list[str]
    items: Any
    labels: list[str | None]


@dataclass
class Skipped:
    """How many files or rows were left out for each reason, and the first of each."""

    counts: Counter[str] = field(default_factory=Counter)
    first: dict[str, str] = field(default_factory=dict)

    def add(self, reason: str, where: object) -> None:
        self.counts[reason] += 1
        self.first.setdefault(reason, str(where))

    def update(self, other: "Skipped") -> None:
        self.counts.update(other.counts)
        self.first = other.first | self.first


class Source:
    """One input. Opening it reads enough to know its kind; ``batches`` streams the rest."""

    kind: Kind
    size: int | None = None  # the number of examples, where it is cheap to know
    encoder: str | None = None  # the tag that a file of vectors carries
    feature_names: list[str] | None = None
    integer_labels = False

    def __init__(self, path: str, options: Options):
        self.path = path
        self.options = options
        self.notes: list[str] = []  # each guess that was made, for the user to check
        self.skipped = Skipped()

    def batches(self) -> Iterator[Batch]:
        raise NotImplementedError


def tidy(text: str) -> str:
    """``text`` without outer spaces, and with one spelling for accents.

    macOS writes the é of a folder's name as two characters, and most other programs as one.
    """
    return unicodedata.normalize("NFC", text.strip())


def rows_per_batch(width: int) -> int:
    return max(1, min(BATCH_ROWS, BATCH_NUMBERS // max(1, width)))


def chunks(items: Iterable[Item], size: int) -> Iterator[list[Item]]:
    remaining = iter(items)
    while chunk := list(islice(remaining, size)):
        yield chunk


def listing(names: Iterable[object], most: int = 8) -> str:
    """Names for a message, cut short when there are many."""
    shown = [repr(name if len(str(name)) <= 40 else f"{str(name)[:37]}...") for name in names]
    more = f" and {len(shown) - most:,} more" if len(shown) > most else ""
    return ", ".join(shown[:most]) + more
