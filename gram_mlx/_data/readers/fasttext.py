"""fastText's lines: a text, with a word such as __label__billing for each of its labels."""

import re
from collections.abc import Iterator
from itertools import islice

from gram_mlx._data.readers.grids import Grid, Row
from gram_mlx._data.readers.labelling_tools import answer_cell
from gram_mlx._data.readers.options import Options
from gram_mlx._data.readers.text_files import File

PREFIX = "__label__"
_LABEL = re.compile(rf"(?<!\S){PREFIX}([^\s,;]+)(?:\s+,)?(?:\s+|$)")


def recognises(file: File) -> bool:
    """Whether most of the first lines have a label, and no columns besides."""
    head = list(islice(filter(str.strip, file.lines()), 20))
    found = [line for line in head if _LABEL.search(line) and "\t" not in _text(line)]
    return 2 * len(found) > len(head)


def read(file: File, options: Options) -> Grid:
    # A model that learned such a file as a table has the prefix in its classes.
    prefix = PREFIX if any(name.startswith(PREFIX) for name in options.expected.classes) else ""

    def rows() -> Iterator[Row]:
        for number, line in enumerate(file.lines(), 1):
            if line.strip():
                labels = [prefix + label for label in _LABEL.findall(line)]
                yield number, [answer_cell(labels, options), _text(line) or None]

    return Grid(["label", "text"], rows, ["read as fastText's lines"], blank_is_gap=True)


def _text(line: str) -> str:
    """doccano writes its comments after the text."""
    return _LABEL.sub("", line).partition("__comment__")[0].strip()
