"""List the examples that a model keeps, as CSV: id, label and, if it is kept, the input."""

import argparse
import sys
from typing import TYPE_CHECKING, Any

from gram_mlx._cli import _flags
from gram_mlx._cli._output import note, write_records
from gram_mlx._system.wording import add_columns

if TYPE_CHECKING:
    from gram_mlx._learner.results import Example


def add_arguments(parser: argparse.ArgumentParser) -> None:
    _flags.add_model(parser)
    _flags.add_json(parser, "write JSON Lines, not CSV")


def run(args: argparse.Namespace) -> int:
    from gram_mlx._cli import _files

    learner = _files.load(args)
    examples, info = learner.examples(), learner.info()
    if len(examples) < info.examples:
        note(f"{args.model} keeps {len(examples):,} of its {info.examples:,} examples.")
    # A table needs the same columns in every row, and some examples may lack their input.
    columns = dict.fromkeys(name for each in examples for name in _cells(each))
    records = (
        add_columns({"id": each.id, "label": each.label}, columns | _cells(each), "input_")
        for each in examples
    )
    write_records(records, sys.stdout, args.json)
    return 0


def _cells(example: "Example") -> dict[str, Any]:
    """Beside the cells of a row, `learn` would take a source for one more of them."""
    item, source = example.example, {"source": example.source} if example.source else {}
    if isinstance(item, dict):
        return item
    if item is None:
        return source
    return {"text": item} | source if isinstance(item, str) else {"path": str(item)}
