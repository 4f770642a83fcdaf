"""The commands that ask a model about new examples."""

import argparse
import json
import math
import os
import sys
from collections.abc import Iterable, Iterator
from dataclasses import asdict
from typing import Any

from gram_mlx._cli import opening
from gram_mlx._cli.output import example_cells, note, write_records
from gram_mlx._cli.sorting import Sorter
from gram_mlx._learner.learner import Learner
from gram_mlx._learner.predicting import answer_cells
from gram_mlx._learner.reading import Files, files_read
from gram_mlx._learner.results import Prediction
from gram_mlx._system.atomic import replacing
from gram_mlx._system.outputs import check_output, head_of
from gram_mlx._system.wording import add_columns, count


def predict(args: argparse.Namespace) -> None:
    learner, files = opening.load(args), opening.inputs(args)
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
        return
    with replacing(args.out) as draft, open(draft, "w", encoding="utf-8", newline="") as file:
        write_records(records, file, args.json)


def explain(args: argparse.Namespace) -> None:
    for number, found in enumerate(opening.load(args).explanations(opening.inputs(args), args.top)):
        if args.json:
            print(json.dumps(asdict(found), default=str))
        else:
            print("\n" * bool(number) + str(found))


def find(args: argparse.Namespace) -> None:
    pool, like = opening.inputs(args), args.like
    is_new = like and not os.path.lexists(args.model)
    if is_new:
        note(f"There is no model {args.model} yet, so the search goes by the encoder alone.")
    learner = Learner(**opening.backend(args)) if is_new else opening.load(args)
    if like and pool:
        # The flags say how the pool is read. Its ids and carried columns are its own.
        reading = pool.reading | {"carry": None, "id_column": None}
        has_suffix = any(os.path.splitext(each)[1][1:].isalnum() for each in like)
        is_text = not (has_suffix or any(map(os.path.lexists, like)))
        like = Files(*like, **reading | {"literal": is_text})
    records = []
    for match in learner.find(pool, like, args.wanted, args.count):
        cells = example_cells(match.example, None)
        cells.pop("embedding", None)  # A vector is known by its id.
        record = {"id": match.id, "score": round(match.score, 6)}
        records.append(add_columns(record, cells | match.columns, "input_"))
    write_records(records, sys.stdout, args.json)


def _sorted(
    predictions: Iterable[Prediction], learner: Learner, args: argparse.Namespace
) -> Iterator[Prediction]:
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
