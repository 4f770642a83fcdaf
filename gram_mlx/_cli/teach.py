"""The commands that give a model examples, or take them away."""

import argparse
import os
import sys
from dataclasses import asdict, replace
from typing import Any

from gram_mlx._cli import opening
from gram_mlx._cli.messages import Messages
from gram_mlx._cli.output import edit_lines, edits_as_json, show, show_change, totals
from gram_mlx._data.readers.examples import listing
from gram_mlx._data.readers.labels import Targets
from gram_mlx._data.readers.options import Expected, Options
from gram_mlx._learner.changes import large_loss
from gram_mlx._learner.describing import name_as_text
from gram_mlx._learner.learner import Confirm, Learner
from gram_mlx._learner.results import Change
from gram_mlx._system.wording import count


def describe(args: argparse.Namespace) -> None:
    classes: dict[str, list[str]] = {}
    for argument in args.classes:
        name, has_text, text = argument.partition("=")
        texts = classes.setdefault(name, [])
        if text.strip() or not has_text:
            texts.append(text if has_text else name_as_text(name))
    given = opening.settings(args) | {"encoder": args.encoder}
    with opening.changing(args, create=True, **given) as learner:
        created = not os.path.exists(args.model)
        change = learner.describe(classes)

    info, lines = learner.info(), []
    for title, labels in (("New", change.new_classes), ("Removed", change.removed_classes)):
        lines += [f"{title} {info.task}: {listing(labels)}."] if labels else []
    start = f"Created {args.model} with" if created else f"{args.model} holds"
    result = {"new_classes": change.new_classes, "removed_classes": change.removed_classes}
    text = "\n".join([*lines, f"{start} {info.summary}."])
    show_change({"created": created} | result | totals(info), text, args)


def learn(args: argparse.Namespace) -> None:
    with opening.changing(args, create=True, **opening.settings(args)) as learner:
        if args.dry_run:
            found = learner.preview(opening.inputs(args))
            with_flags = Messages(args.commands).with_flags
            texts = [replace(x, notes=list(map(with_flags, x.notes))).text() for x in found]
            text = "\n".join([*texts, "A dry run: nothing was learned."])
            show({"dry_run": True, "inputs": list(map(asdict, found))}, text, args.json)
            return
        created = not os.path.exists(args.model)
        change = learner.learn(opening.inputs(args))

    info = learner.info()
    lines = [
        f"Added {count(change.added, 'example') if change.added else 'nothing'}; "
        f"{change.already_known:,} already known; {change.skipped:,} skipped."
    ]
    if change.moved:
        lines += [f"Moved {count(change.moved, 'example')}:", *edit_lines(change)]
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


def sync(args: argparse.Namespace) -> None:
    with opening.changing(args, create=True, **opening.settings(args)) as learner:
        confirm = _confirmation(args)
        change = learner.sync(opening.inputs(args), dry_run=args.dry_run, confirm=confirm)

    lines = edit_lines(change)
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
    show(result | edits_as_json(change), "\n".join(lines), args.json)


def correct(args: argparse.Namespace) -> None:
    ids, texts = args.pairs[::2], args.pairs[1::2]
    if len(ids) != len(texts):
        raise ValueError(f"the id {ids[-1]} has no label. Give a label after each id.")
    with opening.changing(args) as learner:
        change = learner.correct(ids, _labels(learner, texts), dry_run=args.dry_run)

    lines, corrected = edit_lines(change), count(change.moved, "example")
    if change.new_classes:
        lines.append(f"New {learner.task}: {listing(change.new_classes)}.")
    if change.applied:
        lines.append(f"Corrected {corrected}. {args.model} holds {learner.info().summary}.")
    else:
        lines.append(f"A dry run: would correct {corrected}.")
    result = {name: getattr(change, name) for name in ("moved", "already_known", "new_classes")}
    show(result | edits_as_json(change), "\n".join(lines), args.json)


def forget(args: argparse.Namespace) -> None:
    with opening.changing(args) as learner:
        classes = len(learner.info().counts)
        change = learner.forget(
            opening.inputs(args),
            ids=args.ids,
            label=args.whole_class,
            keep_last=args.keep_last,
            ignore_missing=args.ignore_missing,
            dry_run=args.dry_run,
            confirm=_confirmation(args),
        )

    forgotten = count(change.removed, "example")
    if change.skipped:
        forgotten += f"; {change.skipped:,} skipped"
    if change.applied:
        lines = [f"Forgot {forgotten}. {args.model} holds {learner.info().summary}."]
    else:
        lines = [*edit_lines(change), f"A dry run: would forget {forgotten}."]
    result = {
        "forgotten": change.removed,
        "skipped": change.skipped,
        "examples": change.examples,
        "classes": classes - len(change.removed_classes),
    }
    show(result | edits_as_json(change), "\n".join(lines), args.json)


def _labels(learner: Learner, texts: list[str]) -> list[Any]:
    """Labels as they are typed, read as cells of a table would be."""
    task: Any = learner.task
    expected = Expected(classes={str(name) for name in learner.classes})
    cells = Targets(Options(task=task, blank_tags="none", expected=expected))
    found = [cells.of(text, repr(text)) for text in texts]
    if None in found:
        raise ValueError(f"{texts[found.index(None)]!r} is no label. To drop an example, `forget`.")
    return found


def _confirmation(args: argparse.Namespace) -> Confirm | None:
    """Ask only a person who can see the question. For a script, the library's default holds."""
    if args.confirm:
        return True
    return _ask if all(each and each.isatty() for each in (sys.stdin, sys.stderr)) else None


def _ask(change: Change) -> bool:
    if not (loss := large_loss(change)):
        return True
    print(f"This {loss}. Go on? [y/N] ", end="", file=sys.stderr, flush=True)
    if sys.stdin.readline().strip().lower() not in ("y", "yes"):
        raise ValueError("Nothing was changed.")
    return True
