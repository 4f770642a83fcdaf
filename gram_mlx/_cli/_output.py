"""Results go to stdout, and everything else to stderr."""

import argparse
import csv
import json
import sys
from collections.abc import Iterable, Sequence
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


def count(number: int, thing: str) -> str:
    if number == 1:
        return f"1 {thing}"
    return f"{number:,} {thing}es" if thing.endswith("s") else f"{number:,} {thing}s"


def described(info: "Info") -> str:
    """What a model holds, as in "20 examples in 2 classes"."""
    examples = count(info.examples, "example")
    if info.task == "classes":
        return f"{examples} in {count(len(info.counts), 'class')}"
    if info.task == "tags":
        return f"{examples} with {count(len(info.counts), 'tag')}"
    return f"{examples} of numbers to predict"


def totals(info: "Info") -> dict[str, int]:
    return {"examples": info.examples, "classes": len(info.counts)}


def table(rows: Sequence[Sequence[object]], right: Sequence[int] = ()) -> str:
    """Aligned columns. Those in ``right`` are numbers."""
    from tabulate import tabulate

    cells = [[" ".join(str(value).splitlines()) for value in row] for row in rows]
    sides = ["right" if at in right else "left" for at in range(len(cells[0]))]
    return tabulate(cells, tablefmt="plain", disable_numparse=True, colalign=sides)


def add_columns(record: dict[str, Any], columns: dict[str, Any], prefix: str) -> dict[str, Any]:
    """A column whose name is taken gets `prefix`."""
    for name, value in columns.items():
        while name in record:
            name = prefix + name
        record[name] = value
    return record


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
