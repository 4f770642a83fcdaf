"""The pictures and sounds that a table's cells name."""

import os
import re
from pathlib import Path
from urllib.parse import unquote

from gram_mlx._data.readers.options import Options

_LABEL_STUDIO = re.compile(r"(\w+://[^/]+)?/data/(local-files/?\?d=|(?P<upload>(?=upload/)))")


def find_file(cell: str, table_path: str, options: Options) -> Path:
    """The file that a cell names, or where it should have been."""
    folder = Path(options.media_folder or Path(table_path).parent)
    path = folder / os.path.expanduser(cell)
    if os.path.exists(path):
        return path
    cell = cell.replace("\\", "/")
    others = (folder.joinpath(*parts) for parts in _path_endings(cell, folder, options))
    return next(filter(os.path.exists, others), folder / cell if "\\" in str(path) else path)


def _path_endings(cell: str, folder: Path, options: Options) -> list[list[str]]:
    """The ends of a path from elsewhere that may lead from ``folder`` to the file.

    Not every end will do: cats/1.jpg, if it is missing, must not become the 1.jpg of dogs.
    """
    if served := _LABEL_STUDIO.match(cell):
        parts = unquote(cell[served.end() :]).split("/")
        if served["upload"] is not None:  # Label Studio gives each upload a name of its own.
            return [parts[at:] for at in range(len(parts))]
    elif options.media_folder:
        parts = (unquote(cell.partition("?")[0]) if "://" in cell else cell).split("/")
    else:
        return []
    name = os.path.basename(os.path.abspath(folder))
    return [parts] * bool(served) + [parts[at + 1 :] for at, x in enumerate(parts) if x == name]
