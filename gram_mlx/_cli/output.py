"""Results go to stdout, and everything else to stderr."""

import argparse
import csv
import json
import os
import sys
from collections.abc import Iterable, Sequence
from typing import Any, TextIO

from gram_mlx._learner.results import Change, Info
from gram_mlx._system.spreadsheet import cell
from gram_mlx._system.wording import table

EDITS_SHOWN = 20


def note(message: str) -> None:
    print(message, file=sys.stderr)


def show(result: dict[str, Any], text: str, as_json: bool) -> None:
    print(json.dumps(result) if as_json else text)


def show_change(result: dict[str, Any], text: str, args: argparse.Namespace) -> None:
    """The result of a change that was made in memory, and saved unless this is a dry run."""
    ending = "\nA dry run: nothing was saved." if args.dry_run else ""
    show(result | {"dry_run": args.dry_run}, text + ending, args.json)


def totals(info: Info) -> dict[str, int]:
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


def edits_as_json(change: Change) -> dict[str, Any]:
    return {
        "removed_classes": change.removed_classes,
        "edits": [{"id": name, "before": old, "after": new} for name, old, new in change.edits],
        "dry_run": not change.applied,
    }


def edit_lines(change: Change) -> list[str]:
    """The first few edits, with losses first since they matter most."""
    edits = sorted(change.edits, key=lambda edit: (edit[2] is not None, edit[1] is None))
    rows = [_edit_row(*edit) for edit in edits[:EDITS_SHOWN]]
    lines = [table(rows)] if rows else []
    if len(edits) > len(rows):
        lines.append(f"and {len(edits) - len(rows):,} more, which --json lists")
    return lines


def _edit_row(name: str | None, old: Any, new: Any) -> list[str]:
    name = "(no id)" if name is None else name
    if new is None:
        return ["removed", name, _spelt(old)]
    if old is None:
        return ["added", name, _spelt(new)]
    return ["moved", name, f"{_spelt(old)} -> {_spelt(new)}"]


def _spelt(label: Any) -> str:
    if isinstance(label, tuple):
        return ", ".join(map(str, label)) or "(no tag)"
    return str(label)


def example_cells(example: Any, names: Sequence[str] | None) -> dict[str, Any]:
    """The cells from which `learn` gets the example back. Media inside a file get none."""
    if isinstance(example, str):
        return {"text": example}
    if isinstance(example, dict):
        return {name: _cell(value) for name, value in example.items()}
    if getattr(example, "ndim", None) != 1:
        return {"path": _cell(example)}
    values = example.tolist()
    return dict(zip(names, values, strict=True)) if names else {"embedding": tuple(values)}


def _cell(value: Any) -> Any:
    if isinstance(value, os.PathLike):
        return os.path.abspath(value)
    if isinstance(value, list):
        return tuple(value)
    return value if isinstance(value, str | int | float) else None
