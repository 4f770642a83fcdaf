"""Give examples that a model keeps other labels, by their ids."""

import argparse

from gram_mlx._cli import _flags, _removing
from gram_mlx._cli._output import show
from gram_mlx._system.wording import count


def add_arguments(parser: argparse.ArgumentParser) -> None:
    _flags.add_model(parser)
    parser.add_argument(
        "pairs",
        nargs="+",
        metavar="ID LABEL",
        help='an id and its label: a class, tags as "a,b" or "[]", or numbers as 4.5 or "[1, 2]"',
    )
    _removing.add_dry_run(parser)
    _flags.add_json(parser)


def run(args: argparse.Namespace) -> int:
    from gram_mlx._cli import _files
    from gram_mlx._data.readers.examples import listing

    ids, texts = args.pairs[::2], args.pairs[1::2]
    if len(ids) != len(texts):
        raise ValueError(f"the id {ids[-1]} has no label. Give a label after each id.")
    with _files.changing(args) as learner:
        change = learner.correct(ids, _files.labels(learner, texts), dry_run=args.dry_run)

    lines, corrected = _removing.edit_lines(change), count(change.moved, "example")
    if change.new_classes:
        lines.append(f"New {learner.task}: {listing(change.new_classes)}.")
    if change.applied:
        lines.append(f"Corrected {corrected}. {args.model} holds {learner.info().summary}.")
    else:
        lines.append(f"A dry run: would correct {corrected}.")
    result = {name: getattr(change, name) for name in ("moved", "already_known", "new_classes")}
    show(result | _removing.as_json(change), "\n".join(lines), args.json)
    return 0
