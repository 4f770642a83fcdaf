"""A row's label from its cells: a class, tags or numbers."""

import re
import warnings
from collections.abc import Callable, Sequence

from gram_mlx._readers.cells import Vector, parse_list
from gram_mlx._readers.examples import RowLabel, tidy
from gram_mlx._readers.grids import Grid
from gram_mlx._readers.labelling_tools import plain_answer
from gram_mlx._readers.numbers import is_missing, parse_number
from gram_mlx._readers.options import Options
from gram_mlx._system.errors import InputWarning

SEPARATORS = ",;|"
TICKS = {
    **dict.fromkeys(["1", "1.0", "1,0", "true", "yes", "x"], True),
    **dict.fromkeys(["0", "0.0", "0,0", "false", "no", ""], False),
}
_BITS = {"1": True, "1.0": True, "1.": True, "True": True}
_BITS |= {"0": False, "0.0": False, "0.": False, "False": False}
# An object or a list of lists, as JSON or Python prints them.
_NESTED = re.compile(r"""[\[\s]*\{\s*("[^"]*"|'[^']*')\s*:|\[\s*[\[(]\s*["'\d]""")


class Targets:
    """Reads the labels of one input. An error is the end of a sentence about the cells.

    With ``tag_names``, each cell says whether the row has that tag.
    """

    def __init__(self, options: Options, tag_names: Sequence[str] = (), mark: str | None = "."):
        self._options, self._tag_names, self._mark = options, tag_names, mark
        self._separator = options.tag_separator
        self.blank_is_no_tags = options.blank_tags == "none"
        self.blanks = 0  # rows that were taken to have no tags
        self._is_multi_hot = False
        readers: dict[str, Callable[[Sequence[str]], RowLabel]]
        readers = {"classes": self._class, "tags": self._tags, "numbers": self._numbers}
        self._read = readers[options.task or "classes"]

    @classmethod
    def of_columns(
        cls,
        options: Options,
        grid: Grid,
        sample: Sequence[str],
        tag_names: Sequence[str] = (),
        mark: str | None = ".",
    ) -> "Targets":
        """For a table's label columns, of which ``sample`` has the first cells."""
        targets = cls(options, tag_names, mark)
        lists = [entries for entries in map(parse_list, sample) if entries is not None]
        if options.blank_tags is None:
            # Joining no tags gives a blank. Among lists, and in a sheet to fill in, it is a gap.
            targets.blank_is_no_tags = not (grid.blank_is_gap or lists)
        # [0, 1] alone may be the tags 0 and 1, but not in a column where every list is a pair.
        are_pairs = bool(lists) and all(len(x) == 2 and {*x} <= _BITS.keys() for x in lists)
        if are_pairs and options.task == "tags" and len(options.expected.classes) <= 2:
            targets._is_multi_hot = any(entries != ["0", "1"] for entries in lists)
            if not targets._is_multi_hot:
                warnings.warn(
                    "every row has the list [0, 1], which is read as the tags 0 and 1. If it is a "
                    "multi-hot list, and so means the tag 1 alone, write [1].",
                    InputWarning,
                    stacklevel=2,
                )
        return targets

    def of(self, cells: str | list[str] | None, where: str) -> RowLabel:
        """The label of some cells, or of one text such as a folder's name. Errors say ``where``."""
        if cells is None:
            return None
        try:
            return self.read([cells] if isinstance(cells, str) else cells)
        except ValueError as error:
            raise ValueError(f"{where}: the label {error}.") from None

    def read(self, cells: Sequence[str]) -> RowLabel:
        if len(cells) == 1 and cells[0].startswith(("{", "[")):
            cells = [self._unnested(cells[0])]
        return self._read(cells)

    def _tags(self, cells: Sequence[str]) -> tuple[str, ...] | None:
        if not any(cells):
            self.blanks += self.blank_is_no_tags
            return () if self.blank_is_no_tags else None
        tags = self._ticked(cells) if self._tag_names else self._split(cells[0])
        return tuple(sorted({tidy(tag) for tag in tags} - {""}))

    def _class(self, cells: Sequence[str]) -> str | None:
        text = tidy(cells[0])
        # Labelling tools put even a single choice in a list.
        entries = None if text in self._options.expected.classes else parse_list(text)
        if entries is not None and len(entries) < 2:
            text = tidy("".join(entries))
        return text or None

    def _unnested(self, cell: str) -> str:
        if not _NESTED.match(cell) or cell in self._options.expected.classes:
            return cell
        cell = plain_answer(cell, self._options)
        if _NESTED.match(cell) and cell.endswith(("]", "}")):
            raise ValueError(
                f"{cell[:60]!r} is an object or a list of lists, as spans and boxes are. Give a "
                "label for the whole example, or name another column with `label_columns`"
            )
        return cell

    def _numbers(self, cells: Sequence[str]) -> tuple[float, ...] | None:
        if len(cells) == 1:
            cells = parse_list(cells[0]) or cells
        values = []
        for cell in cells:
            if is_missing(cell):
                return None
            try:
                values.append(parse_number(cell, self._mark))
            except ValueError as error:
                raise ValueError(f"{cell[:40]!r} {str(error).partition(', or leave')[0]}") from None
        return tuple(values)

    def _ticked(self, cells: Sequence[str]) -> list[str]:
        for name, cell in zip(self._tag_names, cells, strict=True):
            if cell.lower() not in TICKS:
                raise ValueError(f"{cell[:40]!r} under {name!r} is neither 0 nor 1. Correct it")
        return [
            name for name, cell in zip(self._tag_names, cells, strict=True) if TICKS[cell.lower()]
        ]

    def _split(self, cell: str) -> list[str]:
        text = tidy(cell)
        if not text or text in self._options.expected.classes:
            return [text]
        if (entries := parse_list(cell if isinstance(cell, Vector) else text)) is not None:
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
