"""Make a model follow its data: add what is new, remove what is gone, move what is relabelled."""

import argparse

from gram_mlx._cli import _flags, _removing, _settings
from gram_mlx._cli._output import show
from gram_mlx._system.wording import count


def add_arguments(parser: argparse.ArgumentParser) -> None:
    _flags.add_model(parser, "the model's file, which is created if it is absent")
    _flags.add_inputs(parser)
    _settings.add_arguments(parser, may_keep_none=False)
    _removing.add_arguments(parser)
    _flags.add_json(parser)


def run(args: argparse.Namespace) -> int:
    from gram_mlx._cli import _files
    from gram_mlx._data.readers.examples import listing

    with _files.changing(args, create=True, **_settings.given(args)) as learner:
        confirm = _removing.confirmation(args)
        change = learner.sync(_files.inputs(args), dry_run=args.dry_run, confirm=confirm)

    lines = _removing.edit_lines(change)
    lines.append(
        f"{change.added:,} added; {change.removed:,} removed; {change.moved:,} moved; "
        f"{change.already_known:,} unchanged; {change.skipped:,} skipped."
    )
    if change.new_classes:
        lines.append(f"New: {listing(change.new_classes)}.")
    if change.removed_classes:
        lines.append(f"Gone: {listing(change.removed_classes)}.")
    if change.rescaled:
        source = args.like or "these inputs, as in a fresh model"
        lines.append(f"The columns' means and spreads change to those of {source}.")
    if change.applied:
        lines.append(f"{args.model} holds {learner.info().summary}.")
    else:
        lines.append(f"A dry run: {args.model} would hold {count(change.examples, 'example')}.")
    names = ("added", "removed", "moved", "already_known", "skipped", "examples", "new_classes")
    result = {name: getattr(change, name) for name in (*names, "rescaled")}
    show(result | _removing.as_json(change), "\n".join(lines), args.json)
    return 0
