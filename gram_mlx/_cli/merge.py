"""Add models together, into the model of all their examples."""

import argparse

from gram_mlx._cli import _flags, _removing
from gram_mlx._cli._output import show_change, totals
from gram_mlx._system.wording import count


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("out", metavar="OUT", help="a new file, or one of the models")
    parser.add_argument(
        "models", nargs="+", metavar="MODEL", help="two or more; the first gives alpha and balance"
    )
    _removing.add_dry_run(parser)
    _flags.add_json(parser)


def run(args: argparse.Namespace) -> int:
    from gram_mlx._cli import _files
    from gram_mlx._learner.learner import Learner
    from gram_mlx._system.outputs import check_output, is_among, writing

    first, *others = models = args.models
    if not others or any(is_among(path, models[:at]) for at, path in enumerate(models)):
        raise ValueError("name the output, and then two or more models, each once")
    with writing(args.out):
        check_output(args.out, may_replace=lambda path: is_among(path, models))
        learner = Learner.load(first, **_files.backend(args))
        lines = []
        for path in others:
            try:
                change = learner.merge(path)
            except ValueError as error:
                raise ValueError(f"{path} into {first}: {error}") from error
            if change.moved:
                moved = count(change.moved, "example")
                lines += [f"{path} has another label for {moved}, and the later model's wins:"]
                lines += _removing.edit_lines(change)
        if not args.dry_run:
            learner.save(args.out)
    info = learner.info()
    show_change(totals(info), "\n".join([*lines, f"{args.out} holds {info.summary}."]), args)
    return 0
