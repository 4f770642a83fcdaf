"""Choose what to label next, as a CSV for `learn` to take back with its labels filled in."""

from __future__ import annotations

import argparse
import io
import os
import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from gram_mlx._cli import _flags
from gram_mlx._cli._output import note, write_records
from gram_mlx._system.wording import add_columns, count

if TYPE_CHECKING:
    from gram_mlx._learner.results import Info
    from gram_mlx._learner.suggesting import Suggestion

Record = dict[str, Any]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    _flags.add_model(parser, "the model's file, which need not exist yet")
    _flags.add_inputs(parser, labels=False, carry=True)
    parser.add_argument("--count", type=int, default=50, metavar="N", help="how many (default 50)")
    parser.add_argument(
        "--no-random",
        dest="random",
        action="store_false",
        help="draw none at random, which leaves the audit too low",
    )
    parser.add_argument("--out", metavar="FILE", help="write here, not to stdout")
    _flags.add_json(parser, "write JSON Lines, not CSV")


def run(args: argparse.Namespace) -> int:
    from gram_mlx._cli import _files
    from gram_mlx._learner.files import files_read
    from gram_mlx._learner.learner import Learner
    from gram_mlx._system.outputs import check_output

    files = _files.inputs(args)
    if args.out is not None:  # An earlier sheet may hold labels that were filled in.
        check_output(args.out, [args.model, *files_read(files)])
    exists = os.path.lexists(args.model)
    if not exists:
        note(f"There is no model {args.model} yet, so the examples are picked for being varied.")
    learner = _files.load(args) if exists else Learner(**_files.backend(args))
    chosen = learner.suggest(files, args.count, random=args.random)
    if not args.json and any(_holds_media(each.example) for each in chosen):
        raise ValueError(
            "The pictures or sounds are stored inside the input, and a sheet can only name files. "
            "Label them with `gram-mlx serve`, or add --json for their ids."
        )
    records = _records(chosen, learner.info() if exists else None)
    if args.out is None:
        write_records(records, sys.stdout, args.json)
        return 0
    write_records(records, sheet := io.StringIO(), args.json)
    with open(args.out, "wb") as file:
        file.write(sheet.getvalue().encode(errors="backslashreplace"))
    note(f"Wrote {count(len(chosen), 'example')} to {args.out}. Fill in the labels, and learn it.")
    return 0


def example_cells(example: Any, names: Sequence[str] | None) -> Record:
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


def _holds_media(example: Any) -> bool:
    cells = example.values() if isinstance(example, dict) else [example]
    return any(isinstance(cell, bytes) for cell in cells)


def _records(chosen: Sequence[Suggestion], info: Info | None) -> list[Record]:
    examples = [
        example_cells(each.example, info.feature_names if info else None) for each in chosen
    ]
    blanks = dict.fromkeys(_label_columns(chosen[0].guess, info))
    taken = {name.lower() for name in [*examples[0], *blanks]}
    # The reader knows these three by their names, with or without the prefix.
    id_, guess, picked = (
        f"suggested_{name}" if name in taken else name for name in ("id", "guess", "picked")
    )
    return [
        add_columns(
            {id_: each.id, **cells, **blanks}
            | ({guess: each.guess} if info else {})
            | {picked: "random" if each.random else "hard"},
            {name: value for name, value in each.columns.items() if name not in cells},
            "input_",
        )
        for each, cells in zip(chosen, examples, strict=True)
    ]


def _label_columns(guess: Any, info: Info | None) -> Sequence[str]:
    if info is None or info.task != "numbers":
        return ["label"]
    if isinstance(guess, tuple) and not info.target_names:
        return [f"value_{at + 1}" for at in range(len(guess))]
    return info.target_names or ["label"]
