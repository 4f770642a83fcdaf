"""Never write over a file by mistake."""

import logging
import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

from gram_mlx._system import journal
from gram_mlx._system.atomic import StrPath, locked


@contextmanager
def writing(path: StrPath) -> Iterator[None]:
    """Make other writers of a model's file wait. Hold this from loading it to saving it."""
    waiting = f"Waiting for another command that changes {path}."
    with locked(path, on_wait=lambda: logging.getLogger("gram_mlx").info(waiting)):
        journal.check_writable(path)
        yield


def is_among(path: StrPath, others: Iterable[StrPath]) -> bool:
    """Whether `path` is one of `others`, under any name: through a link, or in another case."""
    return os.path.exists(path) and any(
        os.path.exists(other) and os.path.samefile(path, other) for other in others
    )


def check_output(
    path: StrPath,
    inputs: Iterable[StrPath] = (),
    may_replace: Callable[[StrPath], bool] | None = None,
) -> None:
    """Refuse to write over anything but an empty file, or one that passes `may_replace`."""
    if not os.path.isdir(folder := os.path.dirname(path) or "."):
        raise FileNotFoundError(f"There is no folder {folder} for {path}. Make it first.")
    if is_among(path, inputs):
        raise ValueError(f"The output would replace {path}, which is an input. Use another name.")
    if journal.is_journal(path):
        raise ValueError(f"{path} is the name of a served model's journal. Use another name.")
    if os.path.isfile(path) and os.path.getsize(path) and not (may_replace and may_replace(path)):
        raise ValueError(f"{path} exists, and would be lost. Use another name, or delete it first.")


def head_of(path: StrPath, size: int = 1 << 20) -> bytes:
    """Enough of a file to tell its kind."""
    with open(path, "rb") as file:
        return file.read(size)
