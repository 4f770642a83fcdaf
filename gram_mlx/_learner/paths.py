"""Never write over a file by mistake."""

import logging
import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager

from gram_mlx._system import journal
from gram_mlx._system.atomic import StrPath, locked

_BYTES_LOOKED_AT = 1 << 20


@contextmanager
def writing(path: StrPath) -> Iterator[None]:
    """Hold this from loading to saving, or the later of two writers would undo the earlier."""
    waiting = f"Waiting for another command that changes {path}."
    with locked(path, on_wait=lambda: logging.getLogger("gram_mlx").info(waiting)):
        journal.check_writable(path)
        yield


def is_among(path: StrPath, others: Iterable[StrPath]) -> bool:
    """Whether `path` is one of `others`, under any name: through a link, or in another case."""
    return os.path.exists(path) and any(
        os.path.exists(other) and os.path.samefile(path, other) for other in others
    )


def first_of(names: Sequence[str]) -> str:
    """For a message. It is not cut short, since the end of a path says most."""
    return f"{names[0]} (and {len(names) - 1:,} more)" if names[1:] else names[0]


def check_output(path: StrPath, inputs: Iterable[StrPath], signature: bytes | None = None) -> None:
    """Refuse to replace an input, or a binary file that does not start with `signature`.

    Trying to load the file would not do: a damaged model may still be worth repairing.
    """
    if is_among(path, inputs):
        raise ValueError(f"The output would replace {path}, which is an input. Use another name.")
    if journal.is_journal(path):
        raise ValueError(f"{path} is the name of a served model's journal. Use another name.")
    if not os.path.isfile(path):
        return
    with open(path, "rb") as file:
        start = file.read(_BYTES_LOOKED_AT)
    if b"\0" in start and not (signature and start.startswith(signature)):
        raise ValueError(
            f"The output would replace {path}, which is a model or another file of data. "
            "Use another name, or delete it first."
        )
