"""Rename a class or a tag, join it with another, or drop a tag. No examples are needed."""

import argparse

from gram_mlx._cli import _flags, _removing
from gram_mlx._cli._output import show_change, totals


def add_arguments(parser: argparse.ArgumentParser) -> None:
    _flags.add_model(parser)
    parser.add_argument("old", metavar="OLD", help="the class or tag")
    new = parser.add_argument(
        "new", metavar="NEW", type=_flags.label, help="its new name, or the one that it joins"
    )
    new.required = False  # With nargs="?", argparse would miss a name that follows a flag.
    parser.add_argument(
        "--drop", action="store_true", help="in place of NEW: take the tag off every example"
    )
    _removing.add_dry_run(parser)
    _flags.add_json(parser)
    parser.set_defaults(refuse=parser.error)


def run(args: argparse.Namespace) -> int:
    from gram_mlx._cli import _files

    if args.drop == (args.new is not None):
        args.refuse("give either NEW or --drop")
    with _files.changing(args) as learner:
        change = learner.relabel({args.old: args.new})

    info = learner.info()
    joined = not args.drop and len(change.removed_classes) > len(change.new_classes)
    if args.drop:
        action = f"Dropped {args.old!r}"
    elif joined:
        action = f"Joined {args.old!r} with {args.new!r}"
    else:
        action = f"Renamed {args.old!r} to {args.new!r}"
    text = f"{action}. {args.model} holds {info.summary}."
    show_change({"joined": joined} | totals(info), text, args)
    return 0
