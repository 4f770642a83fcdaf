"""What every reader gives: batches of examples, and a count of what it left out."""

import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import groupby, islice
from typing import Any, Literal, TypeVar

from gram_mlx._readers.options import Kind, Options

Item = TypeVar("Item")
# A class as text, a sorted tuple of tags as text, or a tuple of numbers. None if there is none.
RowLabel = str | tuple[str, ...] | tuple[float, ...] | None

# A batch is a full block for the classifier, unless its rows are very wide.
BATCH_ROWS = 4096
BATCH_NUMBERS = 1 << 23
BATCH_PICTURES = 256


@dataclass
class Batch:
    """Examples side by side. ``items`` holds pictures, texts, or a 2-D array of numbers."""

    ids: list[str]
    items: Any
    labels: list[Any]  # each a RowLabel
    carried: list[tuple[str, ...]] | None = None  # the cells of the columns that `carry` names

    def take(self, places: list[int]) -> "Batch":
        def pick(values: Any) -> Any:
            return [values[at] for at in places] if isinstance(values, list) else values[places]

        carried = self.carried and pick(self.carried)
        return Batch(pick(self.ids), pick(self.items), pick(self.labels), carried)


@dataclass
class Chunk:
    """Examples as rows of ``X``. Texts and pictures have their ``items`` and content hashes."""

    ids: list[str]
    X: Any
    labels: list[Any]  # each a RowLabel
    keys: list[bytes] | None = None
    items: list[Any] | None = None
    carried: list[tuple[str, ...]] | None = None


@dataclass
class Skipped:
    """How many files or rows were left out for each reason, and the first of each."""

    counts: Counter[str] = field(default_factory=Counter)
    first: dict[str, str] = field(default_factory=dict)
    unreachable: list[str] = field(default_factory=list)  # could not be opened: may still be good

    def add(self, reason: str, where: object) -> None:
        self.counts[reason] += 1
        self.first.setdefault(reason, str(where))

    def update(self, other: "Skipped") -> None:
        self.counts.update(other.counts)
        self.first = other.first | self.first
        self.unreachable += other.unreachable


class Source:
    """One input. Opening it finds its kind, and ``batches`` streams all of it, anew each time."""

    kind: Kind
    size: int | None = None  # the number of examples, once it is known
    encoder: str | None = None  # the tag that a file of vectors carries
    feature_names: list[str] | None = None
    target_names: list[str] | None = None
    label_origin: Literal["given", "named", "guessed"] = "given"  # given: by --label or in a list
    label_type: type = str  # what the labels were before they became text
    carries = False  # whether it has columns for `carry`
    takes_label_file = False
    used = 0  # how many examples the stream has taken from it
    has_ids = False  # whether the user named the examples

    def __init__(self, path: str, options: Options):
        self.path = path
        self.options = options
        self.notes: list[str] = []  # each guess that was made, for the user to check
        self.columns: dict[str, str] = {}  # the role of each column of a table
        self.skipped = Skipped()

    def doubts(self) -> Iterator[str]:
        """What the user should be warned of, once `batches` has run to its end."""
        return iter(())

    def batches(self) -> Iterator[Batch]:
        raise NotImplementedError


def joint_batches(sources: Iterable[Source]) -> Iterator[tuple[Batch, list[Source]]]:
    """Each batch, with the source of each example."""
    for are_pictures, run in groupby(sources, lambda source: source.kind == "images"):
        batches = ((batch, source) for source in run for batch in source.batches() if batch.ids)
        if not are_pictures:
            yield from ((batch, [source] * len(batch.ids)) for batch, source in batches)
            continue
        # These run across sources, since a shell makes a source of each file in *.jpg.
        examples = (
            (batch.ids[at], item, batch.labels[at], batch.carried and batch.carried[at], source)
            for batch, source in batches
            for at, item in enumerate(batch.items)
        )
        for chunk in chunks(examples, BATCH_PICTURES):
            ids, items, labels, carried, owners = map(list, zip(*chunk, strict=True))
            yield Batch(ids, items, labels, [cells or () for cells in carried]), owners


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
