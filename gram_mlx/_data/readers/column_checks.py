"""Whether the columns of a table are what they were taken for."""

import heapq
import random
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice, pairwise

from gram_mlx._data.readers.columns import Columns
from gram_mlx._data.readers.examples import listing
from gram_mlx._data.tables.cells import Cell, as_text, kind_of_files
from gram_mlx._data.tables.numbers import parse_plain
from gram_mlx._data.tables.values import as_category

# C-1042, a UUID, a date, an address or a path: one word, with a long number or an @ or a suffix.
CODE = re.compile(r"\S*(\d{3}|\d[a-f]+\d|@|://)\S*|\S*\.[a-z][a-z0-9]{1,3}|\d\S+ \d+:\d\S+")
PEOPLE = re.compile(r"(?i)customer|client|user|account|member|patient|e-?mail")
MOST_UNUSED = 50
FEWEST_JUDGED = 20  # rows
SAMPLE_ROWS, SAMPLED_FROM = 1000, 50_000


def guessed_label(columns: Columns) -> Iterator[str]:
    """A warning about a label column that was guessed. Ids that were taken for one are an error."""
    path, options = columns.path, columns.options
    if not (columns.label_is_guessed and options.reads_labels and len(columns.labels) == 1):
        return
    name, values = columns.listing(columns.labels), columns.texts(columns.labels[0])
    if options.task == "numbers" or set(values) <= set(options.expected.classes):
        return
    shown = listing(dict.fromkeys(values), 3)
    if _mostly(values, CODE) or (PEOPLE.search(name) and _mostly(values, re.compile(r"\S*\d\S*"))):
        raise ValueError(
            f"{path} has no column named label, and {name} holds ids, not labels: {shown}. Name "
            "the labels with `label_columns`, or give all rows one `label`."
        )
    yield (
        f"{path} has no column named label, so {name} is taken as the label: {shown}. To confirm "
        "or change that, give `label_columns`."
    )


def guessed_text(columns: Columns) -> Iterator[str]:
    """Warnings about a column that was taken for the texts."""
    name, texts = columns.listing(columns.examples), columns.texts(columns.examples[0])
    if _mostly(texts, CODE):
        yield (
            f"{name} of {columns.path} is learned as sentences, but holds ids, dates or the names "
            f"of files: {listing(texts, 2)}. To confirm or change that, give `text_column`."
        )
    for at in columns.holding("files"):
        yield (
            f"the texts of {columns.path} are learned, not its "
            f"{kind_of_files(columns.values[at]).noun}s. For those, give "
            f"`use_columns={columns.listing([at])}`; for both, `all_columns`; else "
            "`ignore_columns`."
        )


def unused(columns: Columns, table: Iterable[Sequence[Cell]]) -> Iterator[str]:
    """A warning if the columns that are not used bear on the label, in a sample of rows."""
    if not (places := columns.holding("numbers", "words")[:MOST_UNUSED]):
        return
    # Shuffled, since a file that is sorted by label would mislead `_bearing`.
    draw = random.Random(0).random
    rows = heapq.nsmallest(SAMPLE_ROWS, islice(table, SAMPLED_FROM), key=lambda _: draw())
    if len(rows) < FEWEST_JUDGED:
        return
    labels = [tuple(as_text(cells[at]) for at in columns.labels) for cells in rows]
    found = [at for at in places if _bearing([as_text(x[at])[:40] for x in rows], labels) > 0.6]
    if found:
        yield (
            f"{columns.path} has columns that are not used, but seem to bear on the label: "
            f"{columns.listing(found)}. The model will not see them. If that is as meant, say so "
            "with `ignore_columns`; else give `all_columns`, or choose the columns with "
            "`label_columns`, `text_column` or `use_columns`."
        )


def unknown_categories(columns: Columns) -> Iterator[str]:
    """Warnings about columns that seem to be written in another way than the model learned."""
    for block in columns.schema.blocks:
        at = columns.remembered.get(block.column)
        if at is None or not block.has_all_categories:
            continue
        texts = [x for x in columns.texts(at) if x.lower() not in columns.schema.blanks]
        if len(texts) >= FEWEST_JUDGED and not any(map(block.has_slot, map(as_category, {*texts}))):
            yield (
                f"the model's first import had none of the values of {columns.listing([at])} in "
                f"{columns.path}, such as {listing(dict.fromkeys(texts), 3)}, so its answers may "
                "be poor. Write the categories as they were learned."
            )


def _bearing(cells: list[str], labels: list[tuple[str, ...]]) -> float:
    """How often rows with neighbouring values share a label: 0 is as by chance, 1 is always."""
    keys = [(parse_plain([cell.replace(",", ".")]) or [], cell) for cell in cells]
    order = sorted(range(len(keys)), key=keys.__getitem__)
    agreement = sum(labels[one] == labels[other] for one, other in pairwise(order))
    sizes = Counter(labels).values()
    chance = sum(size * (size - 1) for size in sizes) / len(labels)
    most = len(labels) - len(sizes)
    return (agreement - chance) / (most - chance) if most - chance >= 5 else 0


def _mostly(values: list[str], form: re.Pattern[str]) -> bool:
    matches = sum(len(value) < 200 and bool(form.fullmatch(value)) for value in values)
    return matches > 0.8 * len(values)
