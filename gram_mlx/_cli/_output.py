"""Results go to stdout, and everything else to stderr."""

import argparse
import csv
import json
import sys
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, TextIO

from gram_mlx._system.spreadsheet import cell

if TYPE_CHECKING:
    from gram_mlx._learner.results import Info


def note(message: str) -> None:
    print(message, file=sys.stderr)


def show(result: dict[str, Any], text: str, as_json: bool) -> None:
    print(json.dumps(result) if as_json else text)


def show_change(result: dict[str, Any], text: str, args: argparse.Namespace) -> None:
    """The result of a change that was made in memory, and saved unless this is a dry run."""
    ending = "\nA dry run: nothing was saved." if args.dry_run else ""
    show(result | {"dry_run": args.dry_run}, text + ending, args.json)


def totals(info: "Info") -> dict[str, int]:
    return {"examples": info.examples, "classes": len(info.counts)}


def write_records(records: Iterable[dict[str, Any]], file: TextIO, as_json: bool) -> None:
    """As JSON Lines, or as CSV under the keys of the first."""
    writer = csv.writer(file, lineterminator="\n")
    for number, record in enumerate(records):
        if as_json:
            print(json.dumps(record, default=str), file=file)
            continue
        if number == 0:  # not sooner: an input that is refused leaves stdout empty
            writer.writerow(map(cell, record))
        writer.writerow(_as_cell(name, value) for name, value in record.items())


def _as_cell(name: str, value: Any) -> Any:
    if isinstance(value, tuple):  # Tags, as `learn` reads them.
        return json.dumps(value, ensure_ascii=False)
    if name == "unsure" and isinstance(value, bool):
        return str(value).lower()
    if name.startswith("probability") and isinstance(value, float) and value == round(value, 4):
        return f"{value:.4f}"
    return cell(value)
