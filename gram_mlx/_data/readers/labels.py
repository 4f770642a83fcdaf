"""A row's class, tags or numbers, from its cells or from Python, in their one spelling.

The spelling depends on the label alone and not on those beside it, so that no order or split of the
examples can change a model's classes.
"""

import re
from collections.abc import Callable, Collection, Iterator, Sequence
from decimal import Decimal
from typing import Any

import numpy as np

from gram_mlx._data.readers.examples import RowLabel, warn
from gram_mlx._data.readers.grids import Grid
from gram_mlx._data.readers.labelling_tools import plain_answer
from gram_mlx._data.readers.options import Options
from gram_mlx._data.tables.cells import Cell, as_text, parse_list, tidy
from gram_mlx._data.tables.numbers import common_unit, is_missing, parse_number
from gram_mlx._engine.features.arrays import to_host
from gram_mlx._engine.features.labels import Label, as_label
from gram_mlx._engine.sums.tags import as_tag_lists
from gram_mlx._engine.sums.targets import NUMBERS, TAGS
from gram_mlx._engine.sums.task import Task

INTEGER = re.compile(r"0|-?[1-9][0-9]{0,18}")
# One blank in a column of integers makes pandas write them all as 1.0, or a spreadsheet as 1,0.
# NumPy writes 1.00e+00.
_WHOLE = re.compile(r"-?(0|[1-9][0-9]{0,18})(\.0+|,00?)|-?[0-9]\.[0-9]+e\+(0[0-9]|1[0-5])")
SEPARATORS = ",;|"
TICKS = {
    **dict.fromkeys(["1", "1.0", "1,0", "true", "yes", "x"], True),
    **dict.fromkeys(["0", "0.0", "0,0", "false", "no", ""], False),
}
_BITS = {"1": True, "1.0": True, "1.": True, "True": True}
_BITS |= {"0": False, "0.0": False, "0.": False, "False": False}
# An object or a list of lists, as JSON or Python prints them.
_NESTED = re.compile(r"""[\[\s]*\{\s*("[^"]*"|'[^']*')\s*:|\[\s*[\[(]\s*["'\d]""")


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

    def spelled(value: Any) -> Any:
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
            list(map(spelled, row)) if isinstance(row, many) else spelled(row) for row in given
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


def types_of(cells: Sequence[Cell]) -> set[type]:
    """The types of a column's classes or tags. One blank makes floats of pandas' integers."""
    types = set(map(type, cells))
    if list in types:
        types |= {type(entry) for cell in cells if isinstance(cell, list) for entry in cell}
    return {int if kind is float else kind for kind in types & {str, int, float, bool}}


class Targets:
    """Reads the labels of one input. An error is the end of a sentence about the cells.

    With ``tag_names``, each cell says whether the row has that tag.
    """

    def __init__(self, options: Options, tag_names: Sequence[str] = (), marks: str | None = "."):
        self._options, self.tag_names, self._marks = options, tag_names, marks
        self._separator = options.tag_separator
        self.blank_is_no_tags = options.blank_tags == "none"
        self._is_multi_hot = False
        self._units: dict[int, str] = {}  # of each target, as its first amount has it
        readers: dict[str, Callable[[Sequence[Cell]], RowLabel]]
        readers = {"classes": self._class, "tags": self._tags, "numbers": self._numbers}
        self._read = readers[options.task or "classes"]

    @classmethod
    def of_columns(
        cls,
        options: Options,
        grid: Grid,
        sample: Sequence[Cell],
        tag_names: Sequence[str] = (),
        marks: str | None = ".",
    ) -> "Targets":
        """For a table's label columns, of which ``sample`` has the first cells."""
        targets = cls(options, tag_names, marks)
        lists = [entries for entries in map(parse_list, sample) if entries is not None]
        if options.blank_tags is None:
            # Joining no tags gives a blank. Among lists, and in a sheet to fill in, it is a gap.
            targets.blank_is_no_tags = not (grid.blank_is_gap or lists)
        # [0, 1] alone may be the tags 0 and 1, but not in a column where every list is a pair.
        are_pairs = bool(lists) and all(len(x) == 2 and {*x} <= _BITS.keys() for x in lists)
        if are_pairs and options.task == "tags" and len(options.expected.classes) <= 2:
            targets._is_multi_hot = any(entries != ["0", "1"] for entries in lists)
            if not targets._is_multi_hot:
                warn(
                    "every row has the list [0, 1], which is read as the tags 0 and 1. If it is a "
                    "multi-hot list, and so means the tag 1 alone, write [1]."
                )
        return targets

    def of(self, cell: str | None, where: str) -> RowLabel:
        """The label of one text, such as a folder's name. Errors say ``where``."""
        if cell is None:
            return None
        try:
            return self.read([cell])
        except ValueError as error:
            raise ValueError(f"{where}: the label {error}.") from None

    def read_each(self, columns: Sequence[Sequence[Cell]]) -> Iterator[RowLabel]:
        """The label of each row of these columns."""
        seen: dict[str, RowLabel] = {}
        for cells in zip(*columns, strict=True):
            if len(cells) > 1 or not isinstance(text := cells[0], str):
                yield self.read(cells)
            else:
                yield seen[text] if text in seen else seen.setdefault(text, self.read(cells))

    def read(self, cells: Sequence[Cell]) -> RowLabel:
        return self._read([self._unnested(cells[0])] if len(cells) == 1 else cells)

    def _tags(self, cells: Sequence[Cell]) -> tuple[str, ...] | None:
        if all(cell is None or cell == "" for cell in cells):
            return () if self.blank_is_no_tags else None
        tags = self._ticked(list(map(as_text, cells))) if self.tag_names else self._split(cells[0])
        return tuple(sorted({tidy(tag) for tag in tags} - {""}))

    def _class(self, cells: Sequence[Cell]) -> str | None:
        text = tidy(as_text(cells[0]))
        # Labelling tools put even a single choice in a list.
        entries = None if text in self._options.expected.classes else parse_list(cells[0])
        if entries is not None and len(entries) < 2:
            text = tidy("".join(entries))
        return text or None

    def _unnested(self, cell: Cell) -> Cell:
        if not isinstance(cell, str | list | dict):
            return cell
        if not _NESTED.match(text := as_text(cell)) or text in self._options.expected.classes:
            return cell
        text = as_text(cell := plain_answer(cell, self._options))
        if _NESTED.match(text) and text.endswith(("]", "}")):
            raise ValueError(
                f"{text[:60]!r} is an object or a list of lists, as spans and boxes are. Give a "
                "label for the whole example, or name another column with `label_columns`"
            )
        return cell

    def _numbers(self, cells: Sequence[Cell]) -> tuple[float, ...] | None:
        if len(cells) == 1:
            cells = cells[0] if isinstance(cells[0], list) else parse_list(cells[0]) or cells
        values = []
        for at, cell in enumerate(cells):
            if cell is None or (isinstance(cell, str) and is_missing(cell)):
                return None
            if at not in self._units:
                self._units[at] = common_unit({as_text(cell): 1})
            try:
                # Converting to the first row's unit would make the targets depend on the order.
                if self._units[at] and common_unit({as_text(cell): 1}) != self._units[at]:
                    raise ValueError(f"is not in {self._units[at]}, as the first is. Convert it")
                values.append(parse_number(cell, self._marks, self._units[at]))
            except ValueError as error:
                raise ValueError(f"{as_text(cell)[:40]!r} {error}") from None
        return tuple(values) or None

    def _ticked(self, texts: Sequence[str]) -> list[str]:
        pairs = list(zip(self.tag_names, texts, strict=True))
        for name, text in pairs:
            if text.lower() not in TICKS:
                raise ValueError(f"{text[:40]!r} under {name!r} is neither 0 nor 1. Correct it")
        return [name for name, text in pairs if TICKS[text.lower()]]

    def _split(self, cell: Cell) -> list[str]:
        text = tidy(as_text(cell))
        if not text or text in self._options.expected.classes:
            return [text]
        if (entries := parse_list(cell if isinstance(cell, list) else text)) is not None:
            # Nobody names a tag twice, so a 0 or 1 that repeats shows a multi-hot list.
            is_multi_hot = self._is_multi_hot or len({*entries}) < len(entries)
            if is_multi_hot and {*entries} <= _BITS.keys():
                return [str(at) for at, entry in enumerate(entries) if _BITS[entry]]
            return entries
        if text[0] + text[-1] in ("[]", "{}"):
            text = text[1:-1]
        if not self._options.tag_separator:
            found = {mark for mark in SEPARATORS if mark in text or mark == self._separator}
            if len(found) > 1:
                raise ValueError(
                    f"{text[:40]!r} leaves it open whether {' or '.join(map(repr, sorted(found)))} "
                    "separates the tags. Say which with `tag_separator`"
                )
            self._separator = found.pop() if found else None
        return text.split(self._separator) if self._separator else [text]
