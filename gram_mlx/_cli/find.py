"""Search unlabelled examples for more like some others, or for one class, and write CSV."""

from __future__ import annotations

import argparse
import os
import sys

from gram_mlx._cli import _flags
from gram_mlx._cli._output import note, write_records
from gram_mlx._cli.suggest import example_cells
from gram_mlx._system.wording import add_columns


def add_arguments(parser: argparse.ArgumentParser) -> None:
    _flags.add_model(parser, "the model's file, which with --like need not exist")
    _flags.add_inputs(parser, labels=False, carry=True)
    wanted = parser.add_mutually_exclusive_group()
    wanted.add_argument(
        "--like",
        action="append",
        metavar="INPUT",
        help="a text or phrase, a picture, or a file of examples; may be repeated",
    )
    wanted.add_argument(
        "--label", dest="wanted", metavar="NAME", help="a class, tag or target of the model"
    )
    parser.add_argument("--count", type=int, default=20, metavar="N", help="how many (default 20)")
    _flags.add_json(parser, "write JSON Lines, not CSV")


def run(args: argparse.Namespace) -> int:
    from gram_mlx._cli import _files
    from gram_mlx._learner.files import Files
    from gram_mlx._learner.learner import Learner

    pool, like = _files.inputs(args), args.like
    is_new = like and not os.path.lexists(args.model)
    if is_new:
        note(f"There is no model {args.model} yet, so the search goes by the encoder alone.")
    learner = Learner(**_files.backend(args)) if is_new else _files.load(args)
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
    return 0
