"""The model and the inputs that a command line names, as `Learner` takes them."""

import argparse
import os
from contextlib import AbstractContextManager, nullcontext
from typing import Any

from gram_mlx._data.readers.labels import Targets
from gram_mlx._data.readers.options import Expected, Options
from gram_mlx._learner.files import READING, Files
from gram_mlx._learner.learner import Learner


def inputs(args: argparse.Namespace, *paths: str) -> Files | None:
    """`paths`, or else the command's inputs if it has any, with the flags for reading them."""
    reading = {name: getattr(args, name, None) for name in READING}
    return Files(*(paths or args.inputs), **reading) if paths or args.inputs else None


def load(args: argparse.Namespace) -> Learner:
    return Learner.load(args.model, **backend(args))


def backend(args: argparse.Namespace) -> dict[str, Any]:
    return {"backend": args.backend} if args.backend else {}


def labels(learner: Learner, texts: list[str]) -> list[Any]:
    """Labels as they are typed, read as cells of a table would be."""
    task: Any = learner.task
    expected = Expected(classes={str(name) for name in learner.classes})
    cells = Targets(Options(task=task, blank_tags="none", expected=expected))
    found = [cells.of(text, repr(text)) for text in texts]
    if None in found:
        raise ValueError(f"{texts[found.index(None)]!r} is no label. To drop an example, `forget`.")
    return found


def changing(
    args: argparse.Namespace, create: bool = False, **given: Any
) -> AbstractContextManager[Learner]:
    """The model, to change and save in turn with other commands. A dry run never saves it."""
    given |= backend(args) | {"cache": getattr(args, "cache", True)}
    if not getattr(args, "dry_run", False):
        return Learner.open(args.model, create=create, **given)
    if create and not os.path.exists(args.model):
        return nullcontext(Learner(**given))
    return nullcontext(Learner.load(args.model, **given))
