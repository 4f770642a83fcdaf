"""The model and the inputs that a command line names, as `Learner` takes them."""

import argparse
import os
from contextlib import AbstractContextManager, nullcontext
from typing import Any

from gram_mlx._learner.learner import Learner
from gram_mlx._learner.reading import READING, Files

_SETTINGS = (
    *("n_components", "gamma", "scaling", "random_state", "track_rows", "like", "task"),
    *("keep_examples", "keep_inputs", "tune", "alpha", "balance"),
)


def inputs(args: argparse.Namespace, *paths: str) -> Files | None:
    """`paths`, or else the command's inputs if it has any, with the flags for reading them."""
    reading = {name: getattr(args, name, None) for name in READING}
    return Files(*(paths or args.inputs), **reading) if paths or args.inputs else None


def load(args: argparse.Namespace) -> Learner:
    return Learner.load(args.model, **backend(args))


def backend(args: argparse.Namespace) -> dict[str, Any]:
    return {"backend": args.backend} if args.backend else {}


def settings(args: argparse.Namespace) -> dict[str, Any]:
    return {name: value for name in _SETTINGS if (value := getattr(args, name, None)) is not None}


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
