"""Test a model on labelled examples: list its mistakes, and what got worse since an older one."""

import argparse

from gram_mlx._cli import _flags
from gram_mlx._cli._output import note, show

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
    add_outputs(parser)


def add_outputs(parser: argparse.ArgumentParser) -> None:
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


def run(args: argparse.Namespace) -> int:
    from gram_mlx._cli import _files
    from gram_mlx._data.readers.examples import listing

    if args.max_drop is not None and not (args.against and 0 <= args.max_drop <= 100):
        raise ValueError("--max-drop takes 0 to 100 percentage points, and needs --against OLD")
    check_report(args.report)
    found = _files.load(args).evaluate(_files.inputs(args), against=args.against)
    if args.report:
        found.save_report(args.report)
    result = found.to_dict()
    show(result, str(found), args.json)
    if args.max_drop is not None:
        changes = result.get("per_class") or result.get("per_tag") or result.get("per_target", [])
        if falls := [each["label"] for each in changes if (each["gain"] or 0) < -args.max_drop]:
            note(f"Lost more than {args.max_drop:g} points: {listing(falls)}.")
            return DROPPED_TOO_FAR
    return 0
