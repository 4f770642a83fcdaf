"""Whether the labels and the columns are what they were taken for."""

import difflib
import heapq
import random
import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from itertools import islice, pairwise

from gram_mlx._data.readers.columns import Columns
from gram_mlx._data.readers.examples import listing
from gram_mlx._data.readers.labels import INTEGER, SEPARATORS, spelling
from gram_mlx._data.tables.cells import Cell, as_text, kind_of_files, parse_list
from gram_mlx._data.tables.numbers import is_missing, is_number, parse_plain
from gram_mlx._data.tables.roles import as_category

RARER_SEPARATORS = "#+/& "
TOTALS = {"total", "totals", "grand total", "sum", "average", "mean"}
FEWEST_ROWS = 5  # to tell anything from
MOST_COMPARED = 500  # classes that are searched for typing errors
KEEP = 'If each really is one class, give `task="classes"`.'

# C-1042, a UUID, a date, an address or a path: one word, with a long number or an @ or a suffix.
CODE = re.compile(r"\S*(\d{3}|\d[a-f]+\d|@|://)\S*|\S*\.[a-z][a-z0-9]{1,3}|\d\S+ \d+:\d\S+")
PEOPLE = re.compile(r"(?i)customer|client|user|account|member|patient|e-?mail")
MOST_UNUSED = 50
FEWEST_JUDGED = 20  # rows
SAMPLE_ROWS, SAMPLED_FROM = 1000, 50_000


def problems(counts: Mapping[str, int], known: Collection[str], task: str | None) -> Iterator[str]:
    """Warnings about the labels that the model does not know. What cannot be meant is an error.

    ``task`` is None unless the user has said what the labels are.
    """
    new = {label: count for label, count in counts.items() if label not in known}
    if task == "tags":
        if joined := _combinations(new, {*counts, *known}, SEPARATORS + RARER_SEPARATORS):
            yield f"the tags {listing(joined, 3)} may each be several. If so, give `tag_separator`."
        return
    if new and len(counts) == 1 and not known:
        yield (
            f"all examples have one class only, {listing(counts)}, so the model will answer that "
            "to everything until it learns another. If they have several, check which column or "
            "folder was taken for the labels."
        )
    if task is None and new:
        yield from _several_in_one(new, {*counts, *known})
        yield from _too_many(new)
    if gaps := [x for x in new if is_missing(x) and x not in ("NA", "None", "none")]:
        yield f"the label {listing(gaps)} is learned as a class. If it is a gap, leave it blank."
    if sums := [label for label in new if new[label] == 1 and label.lower() in TOTALS]:
        yield f"one row has the label {listing(sums)}. If it sums up the others, remove it."


def lookalikes(counts: Mapping[str, int], known: Collection[str]) -> Iterator[str]:
    """Warnings about new labels that are nearly the same as others."""
    groups: dict[str, list[str]] = {}
    for label in dict.fromkeys([*known, *counts]):
        groups.setdefault(_skeleton(label), []).append(label)
    alike = [group for group in groups.values() if len(group) > 1 and group[-1] not in known]
    if len(groups) <= MOST_COMPARED:
        common = [*known, *(label for label in counts if counts[label] >= FEWEST_ROWS)]
        for label in (label for label in counts if counts[label] <= 2 and label not in known):
            if len(groups[_skeleton(label)]) == 1 and not re.search(r"\d", label):
                close = difflib.get_close_matches(label, common, 1, 0.86)
                alike += [[*close, label]] if close and _is_typing_error(label, *close) else []
    for group in alike[:5]:
        names = " and ".join(map(repr, sorted(group)))
        yield f"{names} are separate classes. To join them, use `gram-mlx relabel`."
    if len(alike) > 5:
        yield f"{len(alike) - 5:,} more classes look alike."


def _is_typing_error(one: str, other: str) -> bool:
    """The words that differ must be alike too: a long shared prefix makes any two look close."""
    first, second = (re.findall(r"[^\W_]+", label) for label in (one, other))
    ours = "".join(word for word in first if word not in second)
    theirs = "".join(word for word in second if word not in first)
    return difflib.SequenceMatcher(None, ours, theirs).ratio() >= 0.75


def _several_in_one(new: Mapping[str, int], labels: Collection[str]) -> Iterator[str]:
    lists = [label for label in new if label[0] != "(" or "'" in label if parse_list(label)]
    if several := lists or _combinations(new, labels, SEPARATORS):
        raise ValueError(
            f"labels such as {listing(several, 3)} hold several labels each. To learn them as "
            f'tags, give `task="tags"`, for a new model. {KEEP}'
        )
    if several := _combinations(new, labels, RARER_SEPARATORS) or _reordered(new):
        yield f'labels such as {listing(several, 3)} may be several tags (`task="tags"`). {KEEP}'


def _combinations(new: Collection[str], labels: Collection[str], marks: str) -> list[str]:
    """The labels whose parts are all labels too."""
    return [
        label
        for label in new
        for mark in marks
        if mark in label and all(part.strip() in labels for part in label.split(mark))
    ]


def _reordered(new: Collection[str]) -> list[str]:
    """Labels in parts, if one part is first in some and later in others, unlike in a hierarchy."""
    parts = {label: [part.strip() for part in re.split("[,;|]", label)] for label in new}
    firsts = {split[0] for split in parts.values()}
    return [label for label, split in parts.items() if firsts & {*split[1:]}]


def _too_many(new: Mapping[str, int]) -> Iterator[str]:
    rows, shown = sum(new.values()), listing(new, 3)
    what = f"{len(new):,} classes for {rows:,} examples, such as {shown}"
    present = [label for label in new if not is_missing(label)]
    is_scattered = 2 * len(new) > rows >= FEWEST_ROWS
    if present and all(map(is_number, present)):
        whole = [int(spelling(label)) for label in present if INTEGER.fullmatch(spelling(label))]
        has_fractions = any(re.search(r"[.,]\d*[1-9]", label) for label in present)
        advice = f'To predict the number (regression), give `task="numbers"`. {KEEP}'
        if has_fractions and is_scattered:
            raise ValueError(f"the labels are measurements, and would make {what}. {advice}")
        has_holes = len(whole) >= 10 and max(whole) - min(whole) > 1.2 * len(whole)
        if has_fractions or (has_holes and (is_scattered or len(whole) > 20)):
            yield f"the labels are numbers, and make {what}. {advice}"
            return
    if is_scattered and (rows >= 20 or len(new) == rows):
        yield (
            f"nearly every example has a class of its own: {what}. If these are ids or texts, "
            f"name the labels with `label_columns`. {KEEP}"
        )


def _skeleton(label: str) -> str:
    """A label without case, Latin accents, spacing, a plural s, a full stop or leading zeros."""
    decomposed = unicodedata.normalize("NFKD", label)
    text = re.sub("[\u0300-\u036f\u200b\ufeff]", "", decomposed).casefold()
    text = re.sub(r"(?<=[^\W\d])[\s_-]+(?=\w)|^0+(?=\d)|[.?!'\"]+$|^['\"]", "", text.strip())
    return text.removesuffix("s") if len(text) > 3 else text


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
