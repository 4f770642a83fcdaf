"""What `evaluate` and `audit` share: their flags, and an evaluation as text and as JSON."""

from __future__ import annotations

import argparse
import math
from typing import TYPE_CHECKING, Any

from gram_mlx._cli import _flags
from gram_mlx._cli._output import table

if TYPE_CHECKING:
    from gram_mlx._evaluation.evaluation import Evaluation
    from gram_mlx._evaluation.wording import Table

MOST_ROWS = 10
_TEXT_LENGTH = 60


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--report", metavar="FILE.html", help="write a page to look at")
    _flags.add_json(parser)


def check_report(args: argparse.Namespace, *models: str | None) -> None:
    """Before the work, so that a mistyped name costs nothing."""
    import os

    from gram_mlx._learner.paths import check_output

    if args.report is None:
        return
    if not args.report.lower().endswith((".html", ".htm")):
        raise ValueError(f"--report writes a web page, so name it *.html, not {args.report}.")
    if not os.path.isdir(folder := os.path.dirname(args.report) or "."):
        raise ValueError(f"There is no folder {folder} for the report. Make it first.")
    check_output(args.report, [*filter(None, models), *args.inputs])


def as_json(found: Evaluation, mistakes: str) -> dict[str, Any]:
    """Classes are text here, whatever their type in the model."""
    from gram_mlx._evaluation.wording import NOUNS

    return {
        **_finite(found.metrics),
        "examples": len(found.ids),
        "skipped": found.skipped,
        f"per_{NOUNS[found.task]}": [
            {"label": str(label), **_finite(figures)} for label, figures in found.per_label.items()
        ],
        "confusions": [
            {"label": str(label), "predicted": str(other), "examples": times}
            for label, other, times in found.confusions
        ],
        mistakes: [example(found, at) for at in found.mistakes],
    }


def example(found: Evaluation, at: int) -> dict[str, Any]:
    def plain(label: Any) -> Any:
        if found.task == "numbers":
            return label.tolist()
        return list(map(str, label)) if found.task == "tags" else str(label)

    label, predicted = plain(found.labels[at]), plain(found.predictions[at])
    return {"id": found.ids[at], "label": label, "predicted": predicted}


def as_text(part: Table, total: int = 0) -> str:
    """Empty for a table with no rows. `total` is how many there were before it was cut."""
    if not part.rows:
        return ""
    text = table([part.header, *part.rows], part.right)
    rest = total - len(part.rows)
    return f"{text}\nand {rest:,} more: see --report or --json" if rest > 0 else text


def mistakes(found: Evaluation) -> str:
    from gram_mlx._evaluation import wording

    part = wording.mistake_table(found, MOST_ROWS)
    texts = [wording.text_of(found, at, _TEXT_LENGTH) for at in found.mistakes[:MOST_ROWS]]
    if any(texts):
        rows = [[*row, text or ""] for row, text in zip(part.rows, texts, strict=True)]
        part = wording.Table([*part.header, "text"], rows, part.right)
    return as_text(part, len(found.mistakes))


def summary(found: Evaluation) -> str:
    from gram_mlx._evaluation import wording

    others = [f"{name} {value}" for name, value in wording.other_figures(found).items()]
    return "\n".join(filter(None, ["; ".join(others), wording.headline(found)]))


def _finite(figures: dict[str, Any]) -> dict[str, Any]:
    """JSON has no infinity."""
    return {
        name: None if isinstance(value, float) and not math.isfinite(value) else value
        for name, value in figures.items()
    }
