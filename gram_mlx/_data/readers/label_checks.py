"""Whether labels look like labels, judged by how many examples each has."""

import difflib
import re
import unicodedata
from collections.abc import Collection, Iterator, Mapping

from gram_mlx._data.readers.examples import listing
from gram_mlx._data.readers.labels import INTEGER, SEPARATORS, spelling
from gram_mlx._data.tables.cells import parse_list
from gram_mlx._data.tables.numbers import is_missing, is_number

RARER_SEPARATORS = "#+/& "
TOTALS = {"total", "totals", "grand total", "sum", "average", "mean"}
FEWEST_ROWS = 5  # to tell anything from
MOST_COMPARED = 500  # classes that are searched for typing errors
KEEP = 'If each really is one class, give `task="classes"`.'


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
    if gaps := [
        label for label in new if is_missing(label) and label not in ("NA", "None", "none")
    ]:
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
    text = re.sub(
        "[\u0300-\u036f\u200b\ufeff]", "", unicodedata.normalize("NFKD", label)
    ).casefold()
    text = re.sub(r"(?<=[^\W\d])[\s_-]+(?=\w)|^0+(?=\d)|[.?!'\"]+$|^['\"]", "", text.strip())
    return text.removesuffix("s") if len(text) > 3 else text
