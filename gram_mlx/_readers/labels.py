"""The one spelling of a label, whether it comes from a file or from Python.

It depends on the label alone and not on those beside it, so that no order or split of the
examples can change a model's classes.
"""

import re
from collections.abc import Collection
from decimal import Decimal
from typing import Any

import numpy as np

from gram_mlx._features.arrays import to_host
from gram_mlx._features.labels import Label, as_label
from gram_mlx._readers.examples import RowLabel, tidy
from gram_mlx._sums.tags import as_tag_lists
from gram_mlx._sums.targets import NUMBERS, TAGS
from gram_mlx._sums.task import Task

INTEGER = re.compile(r"0|-?[1-9][0-9]{0,18}")
# One blank in a column of integers makes pandas write them all as 1.0, or a spreadsheet as 1,0.
# NumPy writes 1.00e+00.
_WHOLE = re.compile(r"-?(0|[1-9][0-9]{0,18})(\.0+|,00?)|-?[0-9]\.[0-9]+e\+(0[0-9]|1[0-5])")


def spelling(label: Label) -> str:
    """The text that all spellings of a label share: 0, "0" and "0.0" have one, "007" its own."""
    text = tidy(str(label)).replace("\u00a0", " ")
    if _WHOLE.fullmatch(text) and (value := Decimal(text.replace(",", "."))) == int(value):
        return str(int(value))
    return text.capitalize() if text.lower() in ("true", "false") else text


class Speller:
    """Gives labels their one spelling, except that a model's classes keep their own."""

    def __init__(self, task: Task, classes: Collection[str]) -> None:
        self._task = task
        self._known = {spelling(name): name for name in sorted(classes, reverse=True)}
        # An estimator may have learned two spellings as two classes, so an exact match wins.
        self._names = {name: name for name in classes}

    def name(self, text: Label) -> str:
        """A class or a tag."""
        if (text := str(text)) not in self._names:
            shared = spelling(text)
            self._names[text] = self._known.get(shared, shared)
        return self._names[text]

    def known(self, text: str) -> str:
        """`text` as the model spells it, if it has that class, and otherwise as it is."""
        return name if spelling(name := self.name(text)) in self._known else text

    def label(self, label: RowLabel) -> RowLabel:
        """A row's class, tags or numbers."""
        if label is None:
            return None
        if self._task is NUMBERS:
            return tuple(float(value) + 0.0 for value in label)  # This turns -0.0 into 0.0.
        respelled: RowLabel = self._task.renamed(label, self.name)
        return respelled


def from_python(
    task: Task, given: Any, rows: int, classes: Collection[str]
) -> tuple[list[RowLabel], set[type]]:
    """A user's labels as a file would give them, and the types that classes or tags came in."""
    if task is NUMBERS:
        return task.labels(given, rows).tolist(), set()
    if task is TAGS:
        given = as_tag_lists(given, _matrix_columns(classes))[0]
    types: set[type] = set()
    texts: dict[tuple[type, Any], str] = {}

    def as_text(value: Any) -> Any:
        """Anything that is no label is left for the task to refuse, with its row."""
        try:
            if (type(value), value) not in texts:
                label = as_label(to_host(value), "")
                types.add(type(label))
                texts[type(value), value] = str(label)
        except (TypeError, ValueError):
            return value
        return texts[type(value), value]

    # Only a list can mix types, and the task takes one type.
    if isinstance(given, list | tuple) or getattr(given, "dtype", None) == np.dtype(object):
        many = list | tuple | set | frozenset
        given = [
            list(map(as_text, row)) if isinstance(row, many) else as_text(row) for row in given
        ]
    labels = task.labels(given, rows).tolist()
    distinct = dict.fromkeys(labels)
    types |= {type(name) for label in distinct for name in task.classes_in(label)}
    as_read = {label: task.renamed(label, str) for label in distinct}
    return [as_read[label] for label in labels], types


def _matrix_columns(classes: Collection[str]) -> list[Label]:
    """A model's tags in the order of its scores, which a 0/1 matrix with no names follows."""
    if all(map(INTEGER.fullmatch, classes)):
        return list(map(int, classes))
    return list(classes)
