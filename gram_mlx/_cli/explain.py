"""Say why: list the learned examples that voted most for each answer, and for the runner-up."""

import argparse
import json
from dataclasses import asdict

from gram_mlx._cli import _flags


def add_arguments(parser: argparse.ArgumentParser) -> None:
    _flags.add_model(parser)
    _flags.add_inputs(parser, labels=False)
    parser.add_argument(
        "--top", type=int, default=5, metavar="K", help="votes for each label (default 5)"
    )
    _flags.add_json(parser, "write JSON Lines")


def run(args: argparse.Namespace) -> int:
    from gram_mlx._cli import _files

    for number, found in enumerate(_files.load(args).explanations(_files.inputs(args), args.top)):
        if args.json:
            print(json.dumps(asdict(found), default=str))
        else:
            print("\n" * bool(number) + str(found))
    return 0
