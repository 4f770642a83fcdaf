"""Create a model, or teach it more examples and new classes."""

import argparse
import os

from gram_mlx._cli import _flags, _removing, _settings
from gram_mlx._cli._messages import Messages
from gram_mlx._cli._output import show, totals
from gram_mlx._system.wording import count


def add_arguments(parser: argparse.ArgumentParser) -> None:
    _flags.add_model(parser, "the model's file, which is created if it is absent")
    _flags.add_inputs(parser)
    _settings.add_arguments(parser, may_keep_none=True)
    parser.add_argument("--dry-run", action="store_true", help="only show how the inputs are read")
    _flags.add_json(parser)


def run(args: argparse.Namespace) -> int:
    from dataclasses import asdict

    from gram_mlx._cli import _files
    from gram_mlx._data.readers.examples import listing

    with _files.changing(args, create=True, **_settings.given(args)) as learner:
        if args.dry_run:
            found = learner.preview(_files.inputs(args))
            text = "\n".join([*(each.text() for each in found), "A dry run: nothing was learned."])
            text = Messages(args.commands).with_flags(text)
            show({"dry_run": True, "inputs": list(map(asdict, found))}, text, args.json)
            return 0
        created = not os.path.exists(args.model)
        change = learner.learn(_files.inputs(args))

    info = learner.info()
    lines = [
        f"Added {count(change.added, 'example') if change.added else 'nothing'}; "
        f"{change.already_known:,} already known; {change.skipped:,} skipped."
    ]
    if change.moved:
        lines += [f"Moved {count(change.moved, 'example')}:", *_removing.edit_lines(change)]
    if change.new_classes:
        lines.append(f"New {info.task}: {listing(change.new_classes)}.")
    if created:
        lines.append(f"Created {args.model} with {info.summary}.")
    else:
        lines.append(f"{args.model} holds {info.summary}.")
    result = {
        "created": created,
        "added": change.added,
        "moved": change.moved,
        "already_known": change.already_known,
        "skipped": change.skipped,
        "new_classes": change.new_classes,
    }
    show(result | totals(info), "\n".join(lines), args.json)
    return 0
