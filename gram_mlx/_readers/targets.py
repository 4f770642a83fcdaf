"""A row's label from its cells: a class, tags or numbers."""

from collections.abc import Sequence

from gram_mlx._readers.cells import parse_list
from gram_mlx._readers.examples import RowLabel, tidy
from gram_mlx._readers.numbers import is_missing, parse_number
from gram_mlx._readers.options import Options

SEPARATORS = ",;|"
TICKS = {
    **dict.fromkeys(["1", "1.0", "1,0", "true", "yes", "x"], True),
    **dict.fromkeys(["0", "0.0", "0,0", "false", "no", ""], False),
}


class Targets:
    """Reads the labels of one input. An error is the end of a sentence about the cells.

    With ``tag_names``, each cell says whether the row has that tag.
    """

    def __init__(self, options: Options, tag_names: Sequence[str] = (), mark: str | None = "."):
        self._options, self._tag_names, self._mark = options, tag_names, mark
        self._separator = options.tag_separator
        self.blank_is_no_tags = options.blank_tags == "none"
        self.blanks = 0  # rows that were taken to have no tags

    def of(self, text: str | None, where: str) -> RowLabel:
        """The label that one text, such as the name of a folder, stands for."""
        try:
            return None if text is None else self.read([text])
        except ValueError as error:
            raise ValueError(f"{where}: the label {error}.") from None

    def read(self, cells: Sequence[str]) -> RowLabel:
        task = self._options.task
        if task == "numbers":
            return self._numbers(cells)
        if task == "tags" and not any(cells):
            self.blanks += self.blank_is_no_tags
            return () if self.blank_is_no_tags else None
        if task == "tags":
            tags = self._ticked(cells) if self._tag_names else self._split(tidy(cells[0]))
            return tuple(sorted({tidy(tag) for tag in tags} - {""}))
        text = tidy(cells[0])
        # Labelling tools put even a single choice in a list.
        entries = None if text in self._options.expected.classes else parse_list(text)
        if entries is not None and len(entries) < 2:
            text = tidy("".join(entries))
        return text or None

    def _numbers(self, cells: Sequence[str]) -> tuple[float, ...] | None:
        if len(cells) == 1:
            cells = getattr(cells[0], "values", None) or parse_list(cells[0]) or cells
        values = []
        for cell in map(str, cells):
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

    def _split(self, text: str) -> list[str]:
        if text in self._options.expected.classes:
            return [text]
        if (entries := parse_list(text)) is not None:
            return entries
        if text[0] + text[-1] in ("[]", "{}"):
            text = text[1:-1]
        if not self._options.tag_separator:
            found = {mark for mark in SEPARATORS if mark in text or mark == self._separator}
            if len(found) > 1:
                raise ValueError(
                    f"{text[:40]!r} leaves it open whether {' or '.join(map(repr, sorted(found)))} "
                    "separates the tags. Say which with --tag-separator"
                )
            self._separator = found.pop() if found else None
        return text.split(self._separator) if self._separator else [text]
