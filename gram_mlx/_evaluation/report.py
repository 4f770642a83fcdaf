"""A result as a headline, notes and sections, shown as text, in a notebook or as a web page.

The HTML loads nothing and runs nothing. No string in a report is read as markup.
"""

import base64
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from gram_mlx._system.atomic import StrPath
from gram_mlx._system.outputs import check_output, head_of
from gram_mlx._system.wording import table

#: An example as a report takes it: a text; a function that gives a thumbnail or a sound, as its
#: bytes and media type; or a row of either by column name.
Preview = str | Callable[[], tuple[bytes, str] | None] | Mapping[str, Any] | None

#: The rows of a section in a terminal or a notebook, and on a page its examples and its pairs.
FIRST_ROWS, MOST_EXAMPLES, MOST_PAIRS = 10, 200, 50
_TEXT_LENGTH = 60
#: Every report has this near its start.
_SIGNATURE = b"<title>gram-mlx: "


class ShownExample(NamedTuple):
    id: str
    preview: Preview
    source: str | None = None

    @property
    def name(self) -> str:
        return self.id if self.source in (None, self.id) else f"{self.id} ({self.source})"


@dataclass(frozen=True)
class Section:
    """A table, or a list of examples."""

    #: Its anchor on the page.
    name: str
    title: str
    #: Cells by heading: a string, a tuple of labels, or a share that is drawn as a bar.
    rows: Sequence[Mapping[str, str | tuple[str, ...] | float]]
    #: How many rows there were, if only the first are given.
    total: int = 0
    legend: str = ""
    #: The headings of the columns that hold numbers.
    numbers: Collection[str] = ()
    footnote: str = ""
    #: For a list of examples: those that each row is about.
    examples: Sequence[Sequence[ShownExample]] | None = None
    #: What a terminal calls the column of their ids.
    id_heading: str = "id"
    #: Whether a terminal gets every row.
    prints_all: bool = False

    def __len__(self) -> int:
        return self.total or len(self.rows)

    def __str__(self) -> str:
        rows = [
            {name: _cell_text(cell) for name, cell in row.items() if not isinstance(cell, float)}
            for row in self.rows[: None if self.prints_all else FIRST_ROWS]
        ]
        for at, examples in enumerate((self.examples or ())[: len(rows)]):
            ids = ", ".join(each.name for each in examples[:3])
            rows[at] = {self.id_heading: ids, **rows[at], "example": _brief(examples[0].preview)}
        if not (header := _headings(rows)):
            return ""
        right = [at for at, name in enumerate(header) if name in self.numbers]
        lines = [table([header, *([row[name] for name in header] for row in rows)], right)]
        lines += [f"and {len(self) - len(rows):,} more"] if len(self) > len(rows) else []
        return "\n".join(filter(None, [*lines, self.footnote]))


@dataclass(frozen=True)
class Report:
    title: str
    #: The result in a sentence, and in more.
    headline: str
    details: Sequence[str] = ()
    #: What a reader must know to trust it.
    notes: Sequence[str] = ()
    sections: Sequence[Section] = ()
    #: The main figure, for large type, and a table of all the overall figures.
    figure: str = ""
    figures: Section | None = None

    def __str__(self) -> str:
        opening = "\n".join([self.headline, *self.details, *self.notes])
        return paragraphs(opening, *self.sections)

    def html(self) -> str:
        """For a notebook: the first rows of each section, with a style that stays inside."""
        return str(_macros().notebook(self, FIRST_ROWS))

    def save(self, path: StrPath) -> None:
        check_path(path)
        page = _macros().page(self, datetime.now().astimezone())
        # A file name that is not valid Unicode must not cost the whole page.
        Path(path).write_text(page, encoding="utf-8", errors="replace")


class Reportable:
    """A result that shows itself: a line as its `repr`, tables when printed, HTML in a notebook."""

    @property
    def summary(self) -> str:
        """The result in one line."""
        raise NotImplementedError

    def _report(self) -> Report:
        raise NotImplementedError

    def __repr__(self) -> str:
        return f"<{type(self).__name__}: {self.summary}>"

    def __str__(self) -> str:
        return str(self._report())

    def _repr_html_(self) -> str:
        return self._report().html()


def paragraphs(*parts: object) -> str:
    return "\n\n".join(filter(None, map(str, parts)))


def check_path(path: StrPath) -> None:
    """Refuse a missing folder, and any file that is not an earlier report."""
    check_output(path, may_replace=lambda file: _SIGNATURE in head_of(file, 1024))


def _headings(rows: Sequence[Mapping[str, Any]]) -> list[str]:
    """Those of the columns that are not empty throughout."""
    names = rows[0] if rows else ()
    return [name for name in names if any(row[name] not in ("", ()) for row in rows)]


def _cell_text(cell: str | tuple[str, ...]) -> str:
    return cell if isinstance(cell, str) else ", ".join(cell)


def _brief(example: Preview) -> str:
    """The start of a text, or of a row's cells. Anything else is known by its id."""
    if isinstance(example, Mapping):
        cells = {name: cell for name, cell in example.items() if cell and isinstance(cell, str)}
        example = "; ".join(f"{name}: {cell}" for name, cell in cells.items())
    if not isinstance(example, str):
        return ""
    return example if len(example) <= _TEXT_LENGTH else f"{example[: _TEXT_LENGTH - 3]}..."


@cache
def _macros() -> Any:
    import jinja2

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("gram_mlx._evaluation", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "headings": _headings,
        "thousands": "{:,}".format,
        "data_url": _data_url,
        "path_parts": re.compile(r"([/\\:])").split,
    }
    return environment.get_template("report.html").module


def _data_url(render: Callable[[], tuple[bytes, str] | None]) -> str | None:
    if (media := render()) is None:
        return None
    return f"data:{media[1]};base64,{base64.b64encode(media[0]).decode()}"
