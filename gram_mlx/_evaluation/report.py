"""An evaluation or an audit as one HTML page, which loads nothing and runs nothing."""

import base64
from pathlib import Path
from typing import Any

import jinja2

from gram_mlx._evaluation import wording
from gram_mlx._evaluation.audit import Audit
from gram_mlx._evaluation.evaluation import MOST_MISTAKES, Evaluation, Shown
from gram_mlx._system.atomic import StrPath, replacing

MOST_PAIRS = 50
_TEXT_LENGTH = 500


def write(found: Evaluation, path: StrPath) -> None:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("gram_mlx._evaluation", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    page = environment.get_template("report.html").render(_contents(found))
    with replacing(path) as draft:
        # A file name that is not valid Unicode must not cost the whole page.
        Path(draft).write_text(page, encoding="utf-8", errors="replace")


def _contents(found: Evaluation) -> dict[str, Any]:
    name, entries = wording.MAIN_FIGURE[found.task], wording.weakest_first(found)
    shown = found.mistakes[:MOST_MISTAKES].tolist()
    return {
        "found": found,
        "is_audit": isinstance(found, Audit),
        "figure": wording.figure(name, found.metrics[name]),
        "before": found.before and wording.figure(name, found.before.metrics[name]),
        "headline": wording.headline(found),
        "others": wording.other_figures(found),
        "caveats": wording.caveats(found),
        "mistakes": wording.mistake_table(found, MOST_MISTAKES),
        "texts": [wording.text_of(found, at, _TEXT_LENGTH) for at in shown],
        "thumbnails": [_thumbnail(found._examples.get(at)) for at in shown],
        "confusions": wording.confusion_table(found, MOST_PAIRS),
        "labels": wording.label_table(found, entries),
        "bars": [figures.get("f1") for _, figures in entries],
        "duplicates": isinstance(found, Audit) and wording.duplicate_table(found, MOST_PAIRS),
    }


def _thumbnail(example: Shown) -> str | None:
    jpeg = example() if callable(example) else None
    return base64.b64encode(jpeg).decode() if jpeg else None
