"""Write an evaluation or an audit as one HTML page, which loads nothing and runs nothing."""

import base64
import os
import re
from collections.abc import Callable, Mapping
from datetime import datetime
from pathlib import Path
from typing import Any

from gram_mlx._evaluation.metrics import HEADINGS, figure_text, label_text, plural
from gram_mlx._system.atomic import StrPath

#: An example as the page takes it: a text; a function that gives a thumbnail or a sound, as its
#: bytes and media type; or a row of either by column name.
Shown = str | Callable[[], tuple[bytes, str] | None] | Mapping[str, Any] | None

#: How many examples a list on the page holds, and how many rows a table of pairs.
MOST_EXAMPLES, MOST_PAIRS = 200, 50
#: Every report has this near its start.
_SIGNATURE = b"<title>gram-mlx: "


def check_path(path: StrPath) -> None:
    """Refuse a missing folder, and any file that is not an earlier report."""
    if not os.path.isdir(folder := os.path.dirname(path) or "."):
        raise FileNotFoundError(f"There is no folder {folder} for the report. Make it first.")
    if os.path.isfile(path):
        with open(path, "rb") as file:
            start = file.read(1024)
        if start and _SIGNATURE not in start:
            raise ValueError(
                f"The report would replace {path}, which is not an earlier report. "
                "Use another name, or delete it first."
            )


def write(path: StrPath, **variables: Any) -> None:
    import jinja2

    check_path(path)
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("gram_mlx._evaluation", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "figure": figure_text,
        "heading": HEADINGS.get,
        "label": label_text,
        "plural": plural,
        "thousands": "{:,}".format,
        "data_url": _data_url,
        "path_parts": re.compile(r"([/\\:])").split,
    }
    environment.tests["tuple"] = lambda value: isinstance(value, tuple)
    page = environment.get_template("report.html").render(
        variables,
        headings=HEADINGS,
        most_examples=MOST_EXAMPLES,
        most_pairs=MOST_PAIRS,
        now=datetime.now().astimezone(),
    )
    # A file name that is not valid Unicode must not cost the whole page.
    Path(path).write_text(page, encoding="utf-8", errors="replace")


def _data_url(render: Callable[[], tuple[bytes, str] | None]) -> str | None:
    if (media := render()) is None:
        return None
    return f"data:{media[1]};base64,{base64.b64encode(media[0]).decode()}"
