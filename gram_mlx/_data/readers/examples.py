"""What every reader gives: batches of examples, and a count of what it left out."""

import re
import warnings
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from itertools import chain, groupby, islice
from typing import Any, Literal, NamedTuple, TypeVar

import numpy as np

from gram_mlx._data.readers.options import Kind, Options
from gram_mlx._data.tables.schema import Schema
from gram_mlx._system.errors import InputWarning
from gram_mlx.encoders._kinds import KINDS

Item = TypeVar("Item")
# A class as text, a sorted tuple of tags as text, or a tuple of numbers. None if there is none.
RowLabel = str | tuple[str, ...] | tuple[float, ...] | None

# A batch is a full block for the classifier, unless its rows are very wide.
BATCH_ROWS = 4096
BATCH_NUMBERS = 1 << 23
BATCH_FILES = 256  # pictures or sounds


@dataclass(frozen=True, eq=False)
class Examples:
    """Examples side by side, from the reader to the model. Each list has an entry an example."""

    #: Where each was read: a path, `file:row`, or a position in a list.
    sources: list[str]
    #: A list of texts, pictures or the like, or a 2-D array of numbers.
    items: Any
    labels: list[Any]  # each a RowLabel
    #: The cells of the columns that `carry` names.
    carried: list[tuple[str, ...]] | None = None
    #: How `suggest` picked each: "random", "hard" or None.
    picks: list[str | None] | None = None
    #: The user's own id for each, or None. A file's is its path.
    own_ids: list[str | None] | None = None
    #: The input that gave each.
    origins: "list[Source] | None" = None

    #: The embedder adds the rest. For sounds that are predicted, each one's start and end, in s.
    spans: list[tuple[float, float]] | None = None
    #: Vectors that were given as such have no content hashes.
    keys: list[bytes] | None = None
    #: False for an example that the model holds, and which is not encoded again. None: all true.
    has_vector: list[bool] | None = None
    #: A row for each example that has a vector.
    vectors: Any = None

    def __len__(self) -> int:
        return len(self.sources)

    @cached_property
    def ids(self) -> list[str]:
        """What results call each: the user's id, or else its source."""
        pairs = zip(self.own_ids or self.sources, self.sources, strict=True)
        return [source if own is None else own for own, source in pairs]

    def take(self, places: Sequence[int]) -> "Examples":
        """Some of these examples. If they have vectors, all must have one."""

        def pick(values: Any) -> Any:
            if isinstance(values, list):
                return [values[at] for at in places]
            return None if values is None else values[list(places)]

        return Examples(*(pick(getattr(self, each.name)) for each in fields(self)))

    def with_vectors(self) -> "Examples":
        """Those that have a vector, or are to get one."""
        if self.has_vector is None or all(self.has_vector):
            return self
        places = [at for at, has in enumerate(self.has_vector) if has]
        return replace(replace(self, vectors=None).take(places), vectors=self.vectors)

    def contents(self) -> list[bytes]:
        """For each, bytes that are equal just for equal examples."""
        return self.keys or [vector.astype(float).tobytes() for vector in self.vectors]

    @staticmethod
    def join(parts: Sequence["Examples"]) -> "Examples":
        """Examples as a reader gives them."""
        if len(parts) == 1:
            return parts[0]
        items = [part.items for part in parts]

        def column(name: str, absent: Any) -> list[Any]:
            return [each for part in parts for each in getattr(part, name) or [absent] * len(part)]

        return Examples(
            sources=column("sources", None),
            items=[*chain(*items)] if isinstance(items[0], list) else np.concatenate(items),
            labels=column("labels", None),
            carried=column("carried", ()),
            picks=column("picks", None),
            own_ids=column("own_ids", None),
            origins=column("origins", None),
        )


class Unread(NamedTuple):
    """An example that is in the input, but could not be used."""

    own_id: str | None
    source: str
    reason: str


@dataclass
class Skipped:
    """How many files or rows were left out for each reason, and the first of each."""

    counts: Counter[str] = field(default_factory=Counter)
    first: dict[str, str] = field(default_factory=dict)
    #: The files that are damaged or absent.
    unread: list[Unread] = field(default_factory=list)

    def add(self, reason: str, where: object) -> None:
        self.counts[reason] += 1
        self.first.setdefault(reason, str(where))

    def add_unread(self, own_id: str | None, source: str, reason: str, path: object = None) -> None:
        self.add(reason, path or source)
        self.unread.append(Unread(own_id, source, reason))

    def update(self, other: "Skipped") -> None:
        self.counts.update(other.counts)
        self.first = other.first | self.first
        self.unread += other.unread


class Source:
    """One input. Opening it finds its kind, and ``batches`` streams all of it, anew each time."""

    kind: Kind
    size: int | None = None  # the number of examples, once it is known
    encoder: str | None = None  # the tag that a file of vectors carries
    target_names: list[str] | None = None
    schema: Schema | None = None  # of a table
    label_origin: Literal["given", "named", "guessed"] = "given"  # given: by `label` or in a list
    label_types: Collection[type] = (str,)  # what the labels were before they became text
    carries = False  # whether it has columns for `carry`
    takes_label_file = False
    used = 0  # how many examples the stream has taken from it
    is_in_memory = False

    def __init__(self, path: str, options: Options):
        self.path = path
        self.options = options
        self.notes: list[str] = []  # each guess that was made, for the user to check
        self.columns: dict[str, str] = {}  # the role of each column of a table
        self.skipped = Skipped()

    @property
    def needs_encoder(self) -> bool:
        return self.kind != "vectors"

    def warnings(self) -> Iterator[str]:
        """What the user should be warned of, once the labels are counted."""
        return iter(())

    def label_counts(self) -> Counter[RowLabel]:
        """Of all the examples. A fault in the last of them is found here, before any is encoded."""
        counts = Counter(label for batch in self.batches() for label in batch.labels)
        self.size = counts.total()
        return counts

    def batches(self) -> Iterator[Examples]:
        raise NotImplementedError


def joint_batches(sources: Iterable[Source]) -> Iterator[Examples]:
    """The batches of all sources, with the source of each example."""
    for kind, run in groupby(sources, lambda source: KINDS.get(source.kind)):
        batches = (
            replace(batch, origins=[source] * len(batch))
            for source in run
            for batch in source.batches()
            if len(batch)
        )
        if not (kind and kind.suffixes):
            yield from batches
            continue
        # These run across sources, since a shell makes a source of each file in *.jpg.
        singles = (batch.take([at]) for batch in batches for at in range(len(batch)))
        yield from map(Examples.join, chunks(singles, BATCH_FILES))


def own_id(name: str) -> str | None:
    """An id from a file that we wrote, where an example that has none goes by `file:row`."""
    return None if re.fullmatch(r"(.*\.\w+|stdin):\d+", name) else name


def ids_and_sources(names: list[str], sources: list[str]) -> tuple[list[str | None], list[str]]:
    """From a file's column of ids. A name that is no `own_id` becomes the example's source."""
    ids = list(map(own_id, names))
    return ids, [a if own else b for a, b, own in zip(sources, names, ids, strict=True)]


def warn(*messages: str) -> None:
    for message in messages:
        warnings.warn(message, InputWarning, stacklevel=2)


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
