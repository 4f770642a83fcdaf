"""What a cell holds besides plain words: a vector, a list, or the path of a picture."""

import json
import math
import re
from collections.abc import Sequence
from typing import Literal

from gram_mlx._readers.numbers import is_missing, is_number, parse_plain
from gram_mlx.encoders._pictures import SUFFIXES as PICTURE_SUFFIXES

Content = Literal["nothing", "numbers", "vectors", "pictures", "words"]

# As JSON, Python, NumPy, PyTorch and PostgreSQL print a vector.
_WRAPPING = re.compile(r"\b(?:array|tensor|np\.float\d+)\(|\b(?:dtype|device)=[\w.:']+|[][(){},;]")
_ENTRY = re.compile(r"""'((?:[^'\\]|\\.)*)'|"((?:[^"\\]|\\.)*)"|(-?\d+(?:\.\d*)?)""")
_FEWEST_BARE = 4  # without brackets, fewer numbers may be one number or a text


class Vector(str):
    """A cell whose numbers need no parsing."""

    values: list[float]

    def __new__(cls, values: Sequence[float | None]) -> "Vector":
        cell = super().__new__(cls, f"[{', '.join(map(str, values[:8]))}]")
        cell.values = [math.nan if value is None else value for value in values]
        return cell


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
    if 2 * sum(map(_is_picture, present)) > len(present):
        return "pictures"
    return "words"


def repeats(values: Sequence[str]) -> bool:
    return 2 * len(set(values)) <= len(values)


def parse_vector(cell: str) -> list[float]:
    """Its numbers, with NaN for gaps. The error says what is wrong."""
    if isinstance(cell, Vector):
        return cell.values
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
    if cell[:1] + cell[-1:] not in ("[]", "{}", "()"):
        return None
    try:
        entries = json.loads(cell, parse_int=str, parse_float=str)
    except (ValueError, RecursionError):
        inside = re.sub(r"np\.\w+\((.*?)\)", r"\1", cell[1:-1])
        if _ENTRY.sub("", inside).strip(", \n") or (cell[0] == "(" and "'" not in cell):
            return None
        return [re.sub(r"\\(['\"\\])", r"\1", "".join(parts)) for parts in _ENTRY.findall(inside)]
    is_flat = isinstance(entries, list) and all(isinstance(entry, str) for entry in entries)
    return entries if is_flat else None


def _is_vector(cell: str) -> bool:
    entries = [entry for entry in _WRAPPING.sub(" ", cell).split() if entry != "..."]
    entries = [entry for entry in entries if not is_missing(entry)]
    is_bare = not cell.endswith(("]", ")", "}"))
    if is_bare and (len(entries) < _FEWEST_BARE or "." not in cell):
        return False
    return bool(parse_plain(entries))


def _is_picture(cell: str) -> bool:
    name = cell.partition("?")[0] if "://" in cell else cell
    return "." + name.rpartition(".")[2].lower() in PICTURE_SUFFIXES and "." in name
