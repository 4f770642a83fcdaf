"""Give a model of texts classes or tags from their names, or from descriptions of them."""

import argparse
import os

from gram_mlx._cli import _flags, _removing, _settings
from gram_mlx._cli._output import show_change, totals
from gram_mlx._data.readers.options import CHOICES


def add_arguments(parser: argparse.ArgumentParser) -> None:
    _flags.add_model(parser, "the model's file, which is created if it is absent")
    parser.add_argument(
        "classes",
        nargs="+",
        metavar="NAME[=TEXT]",
        help="a class or tag, and what it is about. Repeat a name for several texts. They replace "
        "those that it had, so NAME= leaves it none",
    )
    add = parser.add_argument
    add("--task", choices=CHOICES["task"], help="what a new model predicts (default: classes)")
    add("--encoder", metavar="NAME", help="a hub name or folder")
    _settings.add_arguments(parser, may_keep_none=True)
    _removing.add_dry_run(parser)
    _flags.add_json(parser)


def run(args: argparse.Namespace) -> int:
    from gram_mlx._cli import _files
    from gram_mlx._data.readers.examples import listing
    from gram_mlx._learner.describing import name_as_text

    classes: dict[str, list[str]] = {}
    for argument in args.classes:
        name, has_text, text = argument.partition("=")
        texts = classes.setdefault(name, [])
        if text.strip() or not has_text:
            texts.append(text if has_text else name_as_text(name))
    given = _settings.given(args) | {"encoder": args.encoder}
    with _files.changing(args, create=True, **given) as learner:
        created = not os.path.exists(args.model)
        change = learner.describe(classes)

    info, lines = learner.info(), []
    for title, labels in (("New", change.new_classes), ("Removed", change.removed_classes)):
        lines += [f"{title} {info.task}: {listing(labels)}."] if labels else []
    start = f"Created {args.model} with" if created else f"{args.model} holds"
    result = {"new_classes": change.new_classes, "removed_classes": change.removed_classes}
    text = "\n".join([*lines, f"{start} {info.summary}."])
    show_change({"created": created} | result | totals(info), text, args)
    return 0
