"""What a cell holds besides plain words: a vector, a list, or a picture or sound."""

import json
import math
import os
import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal
from urllib.parse import unquote

from gram_mlx._data.readers.numbers import is_missing, is_number, parse_plain
from gram_mlx._data.readers.options import Options
from gram_mlx._system.limits import MAX_WIDTH
from gram_mlx.encoders._kinds import InputKind, kind_of, kind_of_file

Content = Literal["nothing", "numbers", "vectors", "files", "words"]

# As JSON, Python, NumPy, PyTorch and PostgreSQL print a vector.
_WRAPPING = re.compile(r"\b(?:array|tensor|np\.float\d+)\(|\b(?:dtype|device)=[\w.:']+|[][(){},;]")
_ENTRY = re.compile(r"""'((?:[^'\\]|\\.)*)'|"((?:[^"\\]|\\.)*)"|(-?\d+(?:\.\d*)?|True|False)""")
_LABEL_STUDIO = re.compile(r"(\w+://[^/]+)?/data/(local-files/?\?d=|(?P<upload>(?=upload/)))")
_FEWEST_BARE = 4  # without brackets, fewer numbers may be one number or a text


class Vector(str):
    """A cell whose numbers need no parsing."""

    values: list[float]

    def __new__(cls, values: Sequence[float | None]) -> "Vector":
        cell = super().__new__(cls, f"[{', '.join(map(str, values[:8]))}]")
        cell.values = [math.nan if value is None else value for value in values]
        return cell


class Stored(str):
    """A cell that holds a picture or a sound itself, such as the bytes of its file."""

    item: Any

    def __new__(cls, item: Any, name: str | None = None) -> "Stored":
        cell = super().__new__(cls, name or "(stored in the table)")
        cell.item = item
        return cell


def as_cell(value: Any) -> str:
    """The cell for a typed value, as Parquet and data frames hold them."""
    if isinstance(value, str):
        return value.strip()
    if value is None or isinstance(value, int | float):
        return "" if value is None or value != value else str(value)
    if isinstance(value, dict) and value.keys() == {"bytes", "path"}:  # Hugging Face's files
        return Stored(value["bytes"], value["path"]) if value["bytes"] else as_cell(value["path"])
    if isinstance(value, os.PathLike):
        return os.path.abspath(value)
    if not isinstance(value, list) and kind_of(value):
        return Stored(value)
    if hasattr(value, "tolist"):
        return as_cell(value.tolist())
    if isinstance(value, list | tuple) and float in map(type, value[:8]):
        return Vector(value)
    if isinstance(value, list | tuple | dict):
        return json.dumps(value, ensure_ascii=False, default=str)
    return "" if isinstance(value, bytes) or str(value) in ("<NA>", "NaT") else str(value)


def content(values: Sequence[str]) -> Content:
    """What most of a column holds. Most, not all: a slip is then reported with its row."""
    values = [value for value in values if value not in ("", "[]")]
    present = [value for value in values if not is_missing(value)][:25]
    if not values:
        return "nothing"
    if 2 * sum(map(is_number, present)) >= len(present):
        return "numbers"
    if 2 * sum(map(_is_vector, present)) > len(present):
        return "vectors"
    if 2 * sum(map(bool, map(_kind_of_file, present))) > len(present):
        return "files"
    return "words"


def kind_of_files(values: Sequence[str]) -> InputKind:
    """Whether a column whose content is "files" holds pictures or sounds."""
    return Counter(filter(None, map(_kind_of_file, values))).most_common(1)[0][0]


def file_item(cell: str, table_path: str, options: Options) -> Any:
    """The picture or sound that a cell holds, or the path that it names."""
    if isinstance(cell, Stored):
        return cell.item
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


def repeats(values: Sequence[str]) -> bool:
    return 2 * len(set(values)) <= len(values)


def parse_vector(cell: str) -> list[float]:
    """Its numbers, with NaN for gaps. The error says what is wrong."""
    if isinstance(cell, Vector):
        return cell.values
    if cell.count(",") > MAX_WIDTH:
        raise ValueError(f"has more than {MAX_WIDTH:,} numbers, which is the limit. Reduce it")
    entries = cell[1:-1].split(",") if cell[:1] + cell[-1:] == "[]" else [""]
    if values := parse_plain(entries):
        return values
    entries = _WRAPPING.sub(" ", cell).split()
    if "..." in entries:
        raise ValueError(
            "is a vector that was printed with ... in place of most of its numbers. Save the "
            "table again, with lists in that column (.tolist()), or as Parquet"
        )
    values = parse_plain(["0" if is_missing(entry) else entry for entry in entries])
    if values is None:
        raise ValueError("is not a vector of finite numbers. Correct it")
    return [math.nan if is_missing(entry) else x for entry, x in zip(entries, values, strict=True)]


def parse_list(cell: str) -> list[str] | None:
    """The entries of a list as JSON, Python or NumPy print it. None if the cell is no list."""
    if isinstance(cell, Vector):
        return list(map(str, cell.values))
    if cell[:1] + cell[-1:] not in ("[]", "{}", "()"):
        return None
    try:
        entries = json.loads(cell, parse_int=str, parse_float=str)
    except (ValueError, RecursionError):
        inside = re.sub(r"np\.\w+\((.*?)\)", r"\1", cell[1:-1])
        if _ENTRY.sub("", inside).strip(", \n") or (cell[0] == "(" and "'" not in cell):
            return None
        return [re.sub(r"\\(['\"\\])", r"\1", "".join(parts)) for parts in _ENTRY.findall(inside)]
    is_flat = isinstance(entries, list) and all(isinstance(entry, str | bool) for entry in entries)
    return list(map(str, entries)) if is_flat else None


def _is_vector(cell: str) -> bool:
    entries = [entry for entry in _WRAPPING.sub(" ", cell).split() if entry != "..."]
    entries = [entry for entry in entries if not is_missing(entry)]
    is_bare = not cell.endswith(("]", ")", "}"))
    if is_bare and (len(entries) < _FEWEST_BARE or "." not in cell):
        return False
    return bool(parse_plain(entries))


def _kind_of_file(cell: str) -> InputKind | None:
    if isinstance(cell, Stored):
        return kind_of(cell.item) or kind_of_file(cell)
    return kind_of_file(cell.partition("?")[0] if "://" in cell else cell)
