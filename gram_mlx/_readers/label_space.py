"""One space of labels, whether they come as text from a file or as values from Python."""

import re
from collections.abc import Collection, Iterable
from decimal import Decimal

from gram_mlx._features.labels import Label
from gram_mlx._readers.examples import listing, tidy

BOOLEANS = {"true": True, "1": True, "false": False, "0": False}
INTEGER = re.compile(r"0|-?[1-9][0-9]{0,18}")
# One blank in a column of integers makes pandas write them all as 1.0. NumPy writes 1.00e+00.
FLOAT = re.compile(r"-?(0|[1-9][0-9]{0,18})\.0+|-?[0-9]\.[0-9]+e\+(0[0-9]|1[0-5])")


def spelling(label: Label) -> str:
    """The text that all spellings of a label share: 0, "0" and "0.0" have one, "007" its own."""
    text = tidy(str(label)).replace("\u00a0", " ")
    if FLOAT.fullmatch(text) and Decimal(text) == int(Decimal(text)):
        return str(int(Decimal(text)))
    return text.capitalize() if text.lower() in ("true", "false") else text


def respellings(labels: Collection[str]) -> dict[str, str]:
    """One spelling for each class of these labels: the integer if all are, else the shortest."""
    if all(re.fullmatch(r"-?[0-9]+,00?", label) for label in labels):  # with a decimal comma
        return {label: spelling(label.replace(",", ".")) for label in labels}
    shared = {label: spelling(label) for label in labels}
    if all(map(INTEGER.fullmatch, shared.values())):
        return shared
    shortest = {shared[label]: label for label in sorted(labels, key=_length, reverse=True)}
    return {label: shortest[shared[label]] for label in labels}


class LabelSpace:
    """A model's labels are all strings, all integers or all booleans. Others are read as such."""

    def __init__(self, labels: Iterable[Label], type_if_empty: type = str):
        known = list(labels)
        self._type = type(known[0]) if known else type_if_empty
        # A model may hold two spellings of one label as two classes. An exact match wins.
        self._exact = {str(label): label for label in known}
        self._known = {spelling(label): label for label in reversed(known)}
        self._new: dict[str, str] = {}

    def find(self, label: Label | None) -> Label | None:
        """The class that ``label`` names, if the model has it."""
        if label is None:
            return None
        if self._type is bool:
            label = str(BOOLEANS.get(spelling(label).lower()))
        return self._exact.get(str(label), self._known.get(spelling(label)))

    def known_or(self, text: str) -> str:
        """``text`` as the model spells it, if it has that class."""
        found = self.find(text)
        return text if found is None else str(found)

    def require(self, label: Label) -> Label:
        found = self.find(label)
        if found is None:
            classes = listing(sorted(self._exact.values()))
            raise ValueError(f"the model has no class {label!r}. It has {classes or 'none'}.")
        return found

    def convert(self, label: Label) -> Label | None:
        """``label`` as a class, old or new. None if the model's type cannot hold it."""
        if (known := self.find(label)) is not None:
            return known
        text = spelling(label)
        if self._type is str:
            return self._new.setdefault(text, tidy(str(label)))
        if self._type is bool:
            return BOOLEANS.get(text.lower())
        return int(text) if INTEGER.fullmatch(text) else None

    def name(self, label: Label) -> str:
        """Text that is equal for two labels just when they are one class, known or not."""
        found = self.find(label)
        return spelling(label) if found is None else str(found)


def common_labels(*models: Collection[Label]) -> list[dict[Label, Label]]:
    """For each model's classes, the renaming after which the models can be merged.

    The result does not depend on their order. Integers or booleans stay so if all labels can be.
    """
    labels = [label for classes in models for label in classes]
    types = {type(label) for label in labels}
    common = next(
        LabelSpace((), kind)
        for kind in (int, bool, str)
        if kind is str or (kind in types and None not in map(LabelSpace((), kind).convert, labels))
    )
    for label in sorted(labels, key=_length):
        common.convert(label)  # the shortest spelling names the class
    return [
        {
            old: new
            for old in classes
            if (new := common.convert(old)) is not None and _differ(old, new)
        }
        for classes in models
    ]


def _differ(one: Label, other: Label) -> bool:
    return type(one) is not type(other) or one != other


def _length(label: Label) -> tuple[int, str]:
    return len(str(label)), str(label)
