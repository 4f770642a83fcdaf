"""Take examples, or a whole class, out of a model as if it had never seen them."""

import argparse

from gram_mlx._cli import _flags, _removing
from gram_mlx._cli._output import show
from gram_mlx._system.wording import count


def add_arguments(parser: argparse.ArgumentParser) -> None:
    _flags.add_model(parser)
    _flags.add_inputs(parser, needed=False, labels=False)
    parser.add_argument(
        "--label", dest="whole_class", metavar="LABEL", help="forget this whole class"
    )
    parser.add_argument(
        "--id",
        dest="ids",
        action="append",
        metavar="ID",
        help="forget the example with this id; may be repeated",
    )
    parser.add_argument(
        "--keep-last", type=int, metavar="N", help="forget all but the N learned or corrected last"
    )
    parser.add_argument(
        "--ignore-missing", action="store_true", help="pass over what the model does not hold"
    )
    _removing.add_arguments(parser)
    _flags.add_json(parser)


def run(args: argparse.Namespace) -> int:
    from gram_mlx._cli import _files

    with _files.changing(args) as learner:
        classes = len(learner.info().counts)
        change = learner.forget(
            _files.inputs(args),
            ids=args.ids,
            label=args.whole_class,
            keep_last=args.keep_last,
            ignore_missing=args.ignore_missing,
            dry_run=args.dry_run,
            confirm=_removing.confirmation(args),
        )

    forgotten = count(change.removed, "example")
    if change.skipped:
        forgotten += f"; {change.skipped:,} skipped"
    if change.applied:
        lines = [f"Forgot {forgotten}. {args.model} holds {learner.info().summary}."]
    else:
        lines = [*_removing.edit_lines(change), f"A dry run: would forget {forgotten}."]
    result = {
        "forgotten": change.removed,
        "skipped": change.skipped,
        "examples": change.examples,
        "classes": classes - len(change.removed_classes),
    }
    show(result | _removing.as_json(change), "\n".join(lines), args.json)
    return 0
