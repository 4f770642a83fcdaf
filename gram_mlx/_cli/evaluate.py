"""Test a model on labelled examples: list its mistakes, and what got worse since an older one."""

from __future__ import annotations

import argparse
from typing import TYPE_CHECKING, Any

from gram_mlx._cli import _findings, _flags
from gram_mlx._cli._output import note, show

if TYPE_CHECKING:
    from gram_mlx._evaluation.compare import Comparison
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
    from gram_mlx._readers.examples import listing

    if args.max_drop is not None and not (args.against and 0 <= args.max_drop <= 100):
        raise ValueError("--max-drop takes 0 to 100 percentage points, and needs --against OLD")
    _findings.check_report(args, args.model, args.against)
    found = _files.load(args).evaluate(_files.inputs(args), against=args.against)
    if args.report:
        found.save_report(args.report)
    result = _findings.as_json(found, "mistakes") | {"learned": found.learned}
    if found.before is None:
        show(result, _as_text(found), args.json)
        return 0

    if found.task == "classes":
        text = _add_classes_before(result, found, found.before)
    else:
        result["before"] = _findings.as_json(found.before, "mistakes")
        text = f"{_as_text(found)}\n\nBefore: {_findings.summary(found.before)}"
    show(result, text, args.json)
    if args.max_drop is not None and (falls := _falls(found, found.before, args.max_drop)):
        note(f"Lost more than {args.max_drop:g} points: {listing(falls)}.")
        return DROPPED_TOO_FAR
    return 0


def _falls(found: Evaluation, before: Evaluation, most: float) -> list[str]:
    """The classes, tags or targets whose figure fell by more than `most` points, worst first."""
    name = {"classes": "accuracy", "tags": "f1", "numbers": "r2"}[found.task]
    # Rounded, so that a fall from 80% to 70% does not count as more than 10 points.
    drops = {
        str(label): round(100 * (before.per_label[label][name] - now[name]), 9)
        for label, now in found.per_label.items()
        if now[name] is not None
    }
    return sorted(
        (label for label in drops if drops[label] > most), key=lambda label: -drops[label]
    )


def _as_text(found: Evaluation) -> str:
    from gram_mlx._evaluation import wording

    confusions = wording.confusion_table(found, _findings.MOST_ROWS)
    parts = [
        _findings.as_text(wording.label_table(found, list(found.per_label.items()))),
        _findings.as_text(confusions, len(found.confusions)),
        _findings.mistakes(found),
        _findings.summary(found),
    ]
    return "\n\n".join(filter(None, parts))


def _add_classes_before(result: dict[str, Any], found: Evaluation, before: Evaluation) -> str:
    """Put what changed into `result`, with the largest fall first, and give it as text."""
    from gram_mlx._evaluation.compare import compare

    columns = before.predictions, found.predictions, found.ids, found.labels
    change = compare(*(list(map(str, column)) for column in columns))
    now = {entry["label"]: entry for entry in result["per_class"]}
    result["per_class"] = [
        now[label] | {"accuracy_before": was, "taken_by": change.taken_by.get(label, {})}
        for label, (was, _) in change.per_class.items()
    ]
    result["accuracy_before"] = change.accuracy_before
    result["broken"] = [_findings.example(found, at) for at in change.broken]
    result["fixed"] = len(change.fixed)
    return _change_as_text(result, change)


def _change_as_text(result: dict[str, Any], change: Comparison) -> str:
    from gram_mlx._cli._output import count
    from gram_mlx._evaluation.wording import Table

    classes = [
        [
            entry["label"],
            f"{entry['examples']:,}",
            f"{entry['accuracy']:.1%}",
            f"{entry['accuracy_before']:.1%}",
            ", ".join(f"{label} ({number})" for label, number in entry["taken_by"].items()),
        ]
        for entry in result["per_class"]
    ]
    broken = [list(example.values()) for example in result["broken"]]
    header = ["class", "examples", "accuracy", "before", "taken by"]
    parts = [
        _findings.as_text(Table(header, classes, (1, 2, 3))),
        _findings.as_text(Table(["now wrong", "label", "predicted"], broken)),
        f"Accuracy {change.accuracy_after:.1%} on {count(result['examples'], 'example')}, "
        f"from {change.accuracy_before:.1%}: "
        f"{len(broken):,} went wrong and {len(change.fixed):,} came right.",
    ]
    return "\n\n".join(filter(None, parts))
