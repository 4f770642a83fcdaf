"""What `evaluate` and `audit` share: their flags, and an evaluation as text and as JSON."""

from __future__ import annotations

import argparse
import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from gram_mlx._cli import _flags
from gram_mlx._cli._output import table

if TYPE_CHECKING:
    from gram_mlx._evaluation.evaluation import Evaluation

MOST_ROWS = 10
_TEXT_LENGTH = 60


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--report", metavar="FILE.html", help="write a page to look at")
    _flags.add_json(parser)


def check_report(path: str | None) -> None:
    """Before the work, so that a mistyped name costs nothing."""
    from gram_mlx._evaluation import report

    if path is None:
        return
    if not path.lower().endswith((".html", ".htm")):
        raise ValueError(f"--report writes a web page, so name it *.html, not {path}.")
    report.check_path(path)


def as_json(found: Evaluation, mistakes: str) -> dict[str, Any]:
    return {
        **_finite(found.metrics),
        "examples": len(found.ids),
        "skipped": found.skipped,
        f"per_{found._terms.noun}": [
            {"label": str(label), **_finite(figures)} for label, figures in found.per_label.items()
        ],
        "confusions": [
            {"label": str(label), "predicted": str(other), "examples": times}
            for label, other, times in found.confusions
        ],
        mistakes: [example_as_json(found, at) for at in found.mistakes],
    }


def example_as_json(found: Evaluation, at: int) -> dict[str, Any]:
    label, predicted = map(found._terms.as_json, (found.labels[at], found.predictions[at]))
    return {"id": found.ids[at], "label": label, "predicted": predicted}


def section(
    header: Sequence[str], rows: Sequence[Sequence[Any]], right: Sequence[int] = (), total: int = 0
) -> str:
    """A table, or nothing if it has no rows. `total` is how many there were before it was cut."""
    if not rows:
        return ""
    text, rest = table([header, *rows], right), total - len(rows)
    return f"{text}\nand {rest:,} more: see --report or --json" if rest > 0 else text


def joined(*sections: str) -> str:
    return "\n\n".join(filter(None, sections))


def labels(found: Evaluation, entries: Sequence[tuple[Any, dict[str, Any]]]) -> str:
    from gram_mlx._evaluation.metrics import HEADINGS, figure_text

    names = found._terms.columns
    rows = [[label, *(figure_text(figures, name) for name in names)] for label, figures in entries]
    header = [found._terms.noun, *(HEADINGS[name] for name in names)]
    return section(header, rows, range(1, len(header)), len(found.per_label))


def confusions(found: Evaluation) -> str:
    rows = [
        [label, other, f"{times:,}", f"{times / found.per_label[label]['examples']:.0%}"]
        for label, other, times in found.confusions[:MOST_ROWS]
    ]
    header = ["class", "taken for", "examples", "of the class"]
    return section(header, rows, (2, 3), len(found.confusions))


def examples(found: Evaluation, title: str, positions: Any) -> str:
    from gram_mlx._evaluation.metrics import label_text

    rows = [
        {title: found.ids[at]}
        | {name: label_text(cell) for name, cell in found._contrast(at).items()}
        | {"example": brief(found._context.examples.get(at))}
        for at in positions[:MOST_ROWS].tolist()
    ]
    return records(rows, len(positions))


def records(rows: Sequence[dict[str, str]], total: int = 0) -> str:
    """A table of dicts, without the columns that are empty throughout."""
    header = [name for name in (rows[0] if rows else ()) if any(row[name] for row in rows)]
    right = [at for at, name in enumerate(header) if name in ("suspicion", "error", "vote")]
    return section(header, [[row[name] for name in header] for row in rows], right, total)


def brief(example: Any) -> str:
    """The start of a text, or of a row's cells. Anything else is known by its id."""
    if isinstance(example, dict):
        cells = [
            (name, cell) for name, cell in example.items() if isinstance(cell, str | int | float)
        ]
        example = "; ".join(f"{name}: {cell}" for name, cell in cells if cell != "")
    if not isinstance(example, str):
        return ""
    return example if len(example) <= _TEXT_LENGTH else f"{example[: _TEXT_LENGTH - 3]}..."


def summary(found: Evaluation) -> str:
    from gram_mlx._evaluation.metrics import HEADINGS, figure_text

    (estimated, interval), others = found._terms.estimated, []
    for name, _ in found._terms.meanings:
        if name != found._terms.main and name in found.metrics:
            others.append(f"{HEADINGS[name]} {figure_text(found.metrics, name)}")
        if name == estimated:
            others.append(f"95% interval {figure_text(found.metrics, interval)}")
    return f"{'; '.join(others)}\n{found._headline()}"


def _finite(figures: dict[str, Any]) -> dict[str, Any]:
    """JSON has no infinity."""
    return {
        name: None if isinstance(value, float) and not math.isfinite(value) else value
        for name, value in figures.items()
    }
