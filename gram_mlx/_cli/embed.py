"""Save the vectors of pictures or texts, for `experiment`, `learn` or your own code."""

import argparse

from gram_mlx._cli import _flags
from gram_mlx._cli._output import show
from gram_mlx._system.wording import count


def add_arguments(parser: argparse.ArgumentParser) -> None:
    _flags.add_inputs(parser)
    parser.add_argument("--out", required=True, metavar="FILE.npz", help="the file to write")
    parser.add_argument(
        "--test", metavar="INPUT", help="held-out examples: write x_train and x_test, not x"
    )
    _flags.add_json(parser)


def run(args: argparse.Namespace) -> int:
    from gram_mlx._cli import _files
    from gram_mlx._learner.learner import Learner

    test = _files.inputs(args, args.test) if args.test else None
    done = Learner().embed(_files.inputs(args), args.out, test=test)
    vectors = f"{count(done['examples'], 'vector')} of width {done['width']}"
    show(done, f"Wrote {vectors} to {args.out}; {done['skipped']:,} skipped.", args.json)
    return 0
