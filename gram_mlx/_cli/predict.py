"""Label new examples, and write CSV: id, label, probability, runner_up, unsure."""

from __future__ import annotations

import argparse
import math
import sys
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any

from gram_mlx._cli import _flags
from gram_mlx._cli._output import note, write_records
from gram_mlx._system.wording import add_columns, count

if TYPE_CHECKING:
    from gram_mlx._learner.learner import Learner
    from gram_mlx._learner.results import Prediction


def add_arguments(parser: argparse.ArgumentParser) -> None:
    _flags.add_model(parser)
    _flags.add_inputs(parser, labels=False, carry=True)
    parser.add_argument("--top", type=int, metavar="K", help="add the K likeliest labels")
    parser.add_argument(
        "--window",
        type=float,
        metavar="SECONDS",
        help="predict sounds in windows of this length (default: 5, for sounds of over 30)",
    )
    parser.add_argument("--out", metavar="FILE", help="write here, not to stdout")
    parser.add_argument(
        "--sort-into", metavar="DIR", help="copy each file into a folder of DIR for its class"
    )
    parser.add_argument("--link", action="store_true", help="with --sort-into: link, and not copy")
    _flags.add_json(parser, "write JSON Lines, not CSV")


def run(args: argparse.Namespace) -> int:
    from gram_mlx._cli import _files
    from gram_mlx._learner.files import files_read
    from gram_mlx._system.atomic import replacing
    from gram_mlx._system.outputs import check_output, head_of

    learner, files = _files.load(args), _files.inputs(args)
    if args.top is not None and learner.task == "numbers":
        raise ValueError(
            f"{args.model} predicts numbers, so it has no --top labels. Drop the flag."
        )
    if args.out is not None:  # A text file may be replaced, as by the shell's `>`.
        check_output(args.out, [args.model, *files_read(files)], lambda x: b"\0" not in head_of(x))
    # A file goes into one folder, unless its windows were asked for.
    window = math.inf if args.sort_into is not None and args.window is None else args.window
    predictions = learner.predictions(files, top=1 if args.top is None else args.top, window=window)
    if args.sort_into is not None:
        predictions = _sorted(predictions, learner, args)
    elif args.link:
        raise ValueError("--link goes with --sort-into DIR")
    records = (_record(prediction, learner, args) for prediction in predictions)
    if args.out is None:
        write_records(records, sys.stdout, args.json)
        return 0
    with replacing(args.out) as draft, open(draft, "w", encoding="utf-8", newline="") as file:
        write_records(records, file, args.json)
    return 0


def _sorted(
    predictions: Iterable[Prediction], learner: Learner, args: argparse.Namespace
) -> Iterator[Prediction]:
    from gram_mlx._cli._sorting import Sorter

    if learner.task == "numbers" or learner.info().kind in ("text", "table", "rows", "vectors"):
        raise ValueError(
            f"--sort-into sorts files, such as pictures, by class or tag, and {args.model} is not "
            "such a model. Drop the flag, and sort the CSV."
        )
    sorter = Sorter(args.sort_into, learner.classes, args.link)
    yield from sorter.sort(predictions)
    note(f"Put {count(sorter.copies, 'link' if args.link else 'file')} in {args.sort_into}.")
    if stale := sorter.remove_stale():
        note(f"Removed {stale:,} that an earlier run had put in other classes.")


def _record(prediction: Prediction, learner: Learner, args: argparse.Namespace) -> dict[str, Any]:
    from gram_mlx._learner.predicting import answer_cells

    record: dict[str, Any] = {"id": prediction.id}
    if prediction.start is not None and prediction.end is not None:
        record |= {"start": round(prediction.start, 3), "end": round(prediction.end, 3)}
    add_columns(record, answer_cells(prediction, learner.task, learner.target_names), "predicted_")
    if prediction.probability is not None:
        record["probability"] = round(prediction.probability, 4)
    if args.top:
        measure = "probability" if learner.task == "classes" else "score"
        top = [{"label": label, measure: round(value, 4)} for label, value in prediction.top]
        record |= {"top": top} if args.json else _flattened(top)
    add_columns(record, prediction.columns, "input_")
    return record


def _flattened(top: list[dict[str, Any]]) -> dict[str, Any]:
    return {f"{name}_{at + 1}": entry[name] for at, entry in enumerate(top) for name in entry}
