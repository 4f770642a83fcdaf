"""Files as the examples of a call, with how to read them."""

import os
from dataclasses import fields
from typing import Any

from gram_mlx._data.readers.listed import as_frame, is_dicts
from gram_mlx._data.readers.options import Options

_NOT_THE_USERS = {"labels", "split", "has_labels_beside", "expected"}
READING = tuple(field.name for field in fields(Options) if field.name not in _NOT_THE_USERS)


class Files:
    """Files and folders of examples, for any method of `Learner` that takes examples.

    Parameters
    ----------
    *paths : str or path
        What the commands take as inputs: pictures, folders of them, tables or arrays. Or one
        data frame or list of dicts, which is read like the same table in a file.
    **reading
        The commands' flags for reading, such as `text_column="body"` or `label="roses"`.
        Those that may be repeated are plural and take a list: `ignore_columns=["date"]`.

    Examples
    --------
    >>> learner.learn(Files("monday.csv", "tuesday.csv", text_column="body"))  # doctest: +SKIP
    """

    def __init__(self, *paths: Any, **reading: Any) -> None:
        self.table = None
        if len(paths) == 1 and (is_dicts(paths[0]) or as_frame(paths[0]) is not None):
            self.table, paths = paths[0], ()
        elif not paths or not all(isinstance(path, str | os.PathLike) for path in paths):
            raise ValueError('Files takes one or more paths, as in Files("a.csv", "b.csv").')
        if unknown := sorted(reading.keys() - set(READING)):
            raise TypeError(f"Files has no option {unknown[0]!r}. It has {', '.join(READING)}.")
        self.paths = [os.fspath(path) for path in paths]
        self.reading: dict[str, Any] = {
            name: [value]
            if name.endswith(("_columns", "carry")) and isinstance(value, str)
            else value
            for name, value in reading.items()
            if value is not None
        }

    def __repr__(self) -> str:
        options = [f"{name}={value!r}" for name, value in self.reading.items()]
        inputs = list(map(repr, self.paths)) or [f"<{type(self.table).__name__}>"]
        return f"Files({', '.join([*inputs, *options])})"


def as_files(examples: Any) -> Files | None:
    """A lone path names a file. None for examples that are in memory."""
    if isinstance(examples, Files):
        return examples if examples.paths else None
    return Files(examples) if isinstance(examples, str | os.PathLike) else None


def files_read(examples: Any) -> list[str]:
    """Every file that a call reads, and so must not write."""
    files = as_files(examples)
    if files is None:
        return []
    return [*files.paths, *filter(None, [files.reading.get("label_file")])]
