"""Test a model on labelled examples: list its mistakes, and what got worse since an older one."""

from __future__ import annotations

import argparse
from typing import TYPE_CHECKING, Any

from gram_mlx._cli import _findings, _flags
from gram_mlx._cli._output import count, note, show

if TYPE_CHECKING:
    from gram_mlx._evaluation.evaluation import Evaluation

DROPPED_TOO_FAR = 3


def add_arguments(parser: argparse.ArgumentParser) -> None:
    _flags.add_model(parser)
    _flags.add_inputs(parser)
    parser.add_argument("--against", metavar="OLD", help="an older model to compare with")
    parser.add_argument(
        "--max-drop",
        type=float,
        metavar="POINTS",
        help=f"exit with status {DROPPED_TOO_FAR} if a class loses more percentage points",
    )
    _findings.add_arguments(parser)


def run(args: argparse.Namespace) -> int:
    from gram_mlx._cli import _files
    from gram_mlx._data.readers.examples import listing

    if args.max_drop is not None and not (args.against and 0 <= args.max_drop <= 100):
        raise ValueError("--max-drop takes 0 to 100 percentage points, and needs --against OLD")
    _findings.check_report(args.report)
    found = _files.load(args).evaluate(_files.inputs(args), against=args.against)
    if args.report:
        found.save_report(args.report)
    result = _findings.as_json(found, "mistakes") | {"learned": found.learned}
    if found.before is None:
        show(result, _as_text(found), args.json)
        return 0

    result |= _changes_as_json(found, found.before, result)
    show(result, _changes_as_text(found, found.before, result["fixed"]), args.json)
    if args.max_drop is not None:
        falls = [str(each.label) for each in found._changes() if (each.gain or 0) < -args.max_drop]
        if falls:
            note(f"Lost more than {args.max_drop:g} points: {listing(falls)}.")
            return DROPPED_TOO_FAR
    return 0


def _as_text(found: Evaluation) -> str:
    return _findings.joined(
        _findings.labels(found, list(found.per_label.items())),
        _findings.confusions(found),
        _findings.examples(found, found._terms.worst_noun, found._measures.worst),
        _findings.summary(found),
    )


def _changes_as_json(
    found: Evaluation, before: Evaluation, result: dict[str, Any]
) -> dict[str, Any]:
    """The labels of `result` get their earlier figures, and the largest fall comes first."""
    key, compared = f"per_{found._terms.noun}", found._terms.compared
    entries = dict(zip(found.per_label, result[key], strict=True))
    older: dict[str, Any] = _findings.as_json(before, "mistakes") | {"learned": before.learned}
    was = dict(zip(before.per_label, older[key], strict=True))
    return {
        key: [
            entries[each.label]
            | {f"{compared}_before": was[each.label][compared]}
            | {"taken_by": {str(taker): rows for taker, rows in each.taken_by.items()}}
            for each in found._changes()
        ],
        f"{found._terms.main}_before": older[found._terms.main],
        "before": older,
        "broken": [_findings.example_as_json(found, at) for at in sorted(found._worsened())],
        "fixed": int((found._measures.losses < before._measures.losses).sum()),
    }


def _changes_as_text(found: Evaluation, before: Evaluation, better: int) -> str:
    from gram_mlx._evaluation.metrics import HEADINGS, figure_text

    terms, worse = found._terms, found._worsened()
    rows = [
        {
            terms.noun: str(each.label),
            HEADINGS[terms.compared]: figure_text(each.after, terms.compared),
            "before": figure_text(each.before, terms.compared),
            "taken by": ", ".join(f"{taker} ({rows})" for taker, rows in each.taken_by.items()),
        }
        for each in found._changes()
    ]
    return _findings.joined(
        _findings.records(rows),
        _findings.examples(found, "worse now", worse),
        f"{_findings.summary(found)}\nIt was {figure_text(before.metrics, terms.main)} before: "
        f"{count(len(worse), 'example')} got worse, and {better:,} better.",
    )
