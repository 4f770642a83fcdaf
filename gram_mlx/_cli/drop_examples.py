"""Drop the examples that a model keeps, for good. It predicts and learns as before."""

import argparse

from gram_mlx._cli import _flags, _removing
from gram_mlx._cli._output import show_change, totals
from gram_mlx._system.wording import count


def add_arguments(parser: argparse.ArgumentParser) -> None:
    _flags.add_model(parser)
    _removing.add_dry_run(parser)
    _flags.add_json(parser)


def run(args: argparse.Namespace) -> int:
    from gram_mlx._cli import _files

    with _files.changing(args) as learner:
        dropped = learner.info().examples_kept
        learner.drop_examples()

    info = learner.info()
    text = (
        f"Dropped {count(dropped, 'kept example')}. {args.model} holds the sums of "
        f"{info.summary}, and keeps no example from now on."
    )
    show_change({"dropped": dropped} | totals(info), text, args)
    return 0
