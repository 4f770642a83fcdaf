"""A table's cells. Delimited text has only strings, and every other format keeps its types.

A cell is None if it is blank, or else a str, a bool, a number, a date, time or duration, a list, a
dict, or a picture or sound: a path, bytes or a decoded object.
"""

import datetime
import json
import os
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from decimal import Decimal
from itertools import filterfalse, islice
from pathlib import Path
from typing import Any, Literal

import numpy as np

from gram_mlx._data.tables.numbers import common_unit, is_amount_in, is_missing, parse_plain
from gram_mlx._system.limits import MAX_WIDTH
from gram_mlx.encoders._kinds import InputKind, kind_of, kind_of_file

Cell = Any
#: Cells, or an array where a frame or Parquet stores numbers as one.
Column = Sequence[Cell] | np.ndarray
Content = Literal["nothing", "numbers", "vectors", "files", "words"]

MAX_FIELD = 1_000_000  # characters
DATE_TYPES = (datetime.date, datetime.time, datetime.timedelta)

# As JSON, Python, NumPy, PyTorch and PostgreSQL print a vector.
_WRAPPING = re.compile(r"\b(?:array|tensor|np\.float\d+)\(|\b(?:dtype|device)=[\w.:']+|[][(){},;]")
_ENTRY = re.compile(r"""'((?:[^'\\]|\\.)*)'|"((?:[^"\\]|\\.)*)"|(-?\d+(?:\.\d*)?|True|False)""")
_FEWEST_BARE = 4  # without brackets, fewer numbers may be one number or a text


def tidy(text: str) -> str:
    """``text`` without outer spaces, and with one spelling for accents.

    macOS writes the é of a folder's name as two characters, and most other programs as one.
    """
    return unicodedata.normalize("NFC", text.strip())


def as_cell(value: Any) -> Cell:
    """A value from any library, in Python's own types."""
    if isinstance(value, str):
        return value.strip() or None
    if value is None or type(value) in (int, bool, bytes, list):
        return value
    if type(value) is float or isinstance(value, DATE_TYPES):
        return value if value == value else None  # NaN and NaT differ from themselves.
    if isinstance(value, dict) and value.keys() == {"bytes", "path"}:  # Hugging Face's files
        return as_cell(value["bytes"] or value["path"])
    if isinstance(value, os.PathLike):
        return Path(value)
    if kind_of(value) or isinstance(value, dict):
        return value
    if isinstance(value, np.datetime64 | np.timedelta64):
        value = value.astype(f"{type(value).__name__}[us]")
    if hasattr(value, "tolist"):
        return as_cell(value.tolist())
    if isinstance(value, tuple | set | frozenset):
        return list(value)
    if isinstance(value, Decimal):
        return as_cell(float(value))
    return None if type(value).__name__ == "NAType" else str(value)


def as_cells(values: Column) -> Sequence[Cell]:
    """`as_cell` for a column."""
    if isinstance(values, np.ndarray):
        cells: list[Cell] = values.tolist()
        return as_cells(cells) if np.isnan(values).any() else cells
    if set(map(type, values)) <= {int, float, bool, type(None)}:
        return [value if value == value else None for value in values]
    return list(map(as_cell, values))


def as_text(cell: Cell) -> str:
    """The cell as a label, an id, a category or a text. A blank is ""."""
    if isinstance(cell, str):
        return cell
    if cell is None or isinstance(cell, bytes):
        return ""
    if isinstance(cell, list | dict):
        try:
            return json.dumps(cell, ensure_ascii=False, default=str)
        except RecursionError:
            raise ValueError("A cell has lists within lists, too deep to read.") from None
    if isinstance(cell, datetime.datetime):
        return str(cell).removesuffix(" 00:00:00")
    return str(cell).removesuffix(".0") if isinstance(cell, float) else str(cell)


def content(cells: Sequence[Cell]) -> Content:
    """What most of a column holds. Most, not all: a slip is then reported with its row."""
    if all(map(_is_empty, cells)):
        return "nothing"
    filled = filterfalse(_is_empty, cells)
    present = list(islice((x for x in filled if not (isinstance(x, str) and is_missing(x))), 25))
    if bool not in map(type, present) and parse_plain(present):
        return "numbers"
    texts = [cell for cell in present if isinstance(cell, str)]
    unit = common_unit(Counter(texts))
    numbers = sum(type(x) in (int, float) or isinstance(x, datetime.timedelta) for x in present)
    if 2 * (numbers + sum(is_amount_in(unit, text) for text in texts)) >= len(present):
        return "numbers"
    if 2 * sum(map(_is_vector, present)) > len(present):
        return "vectors"
    return "files" if 2 * sum(map(bool, map(_file_kind, present))) > len(present) else "words"


def kind_of_files(cells: Iterable[Cell]) -> InputKind:
    """Whether a column whose content is "files" holds pictures or sounds."""
    return Counter(filter(None, map(_file_kind, cells))).most_common(1)[0][0]


def is_nested(cell: Cell) -> bool:
    entries = cell if isinstance(cell, list) else ()
    return isinstance(cell, dict) or any(isinstance(entry, list | dict) for entry in entries)


def repeats(cells: Sequence[Cell]) -> bool:
    return 2 * len(set(map(as_text, cells))) <= len(cells)


def parse_vector(cell: Cell) -> np.ndarray:
    """Its numbers, with NaN for gaps. An error is the end of a sentence about the cell."""
    if (cell.count(",") if isinstance(cell, str) else 0) > MAX_WIDTH:
        raise ValueError(f"has more than {MAX_WIDTH:,} numbers, which is the limit. Reduce it")
    if isinstance(cell, str):
        cell = parse_plain(cell.strip("[]").split(",")) or _printed_entries(cell)
    try:
        vector = np.array(cell, np.float64)
    except (TypeError, ValueError, OverflowError):
        vector = np.array(np.inf)
    if vector.ndim != 1 or np.isinf(vector).any():
        raise ValueError("is not a vector of finite numbers. Correct it")
    return vector


def parse_list(cell: Cell) -> list[str] | None:
    """The entries of a list, also as JSON, Python or NumPy print it. None if it is no list."""
    if isinstance(cell, list):
        return list(map(as_text, cell))
    if not isinstance(cell, str) or cell[:1] + cell[-1:] not in ("[]", "{}", "()"):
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


def _printed_entries(text: str) -> list[str | None]:
    entries = _WRAPPING.sub(" ", text).split()
    if "..." in entries:
        raise ValueError(
            "is a vector that was printed with ... in place of most of its numbers. Save the "
            "table again, with lists in that column (.tolist()), or as Parquet"
        )
    return [None if is_missing(entry) else entry for entry in entries]


def _is_empty(cell: Cell) -> bool:
    if isinstance(cell, bytes):
        return kind_of(cell) is None
    return cell is None or (isinstance(cell, str | list) and cell in ("[]", []))


def _is_vector(cell: Cell) -> bool:
    if isinstance(cell, list):
        return all(isinstance(entry, int | float | np.number | None) for entry in cell[:25])
    if not isinstance(cell, str):
        return False
    entries = [x for x in _WRAPPING.sub(" ", cell).split() if x != "..." and not is_missing(x)]
    is_bare = not cell.endswith(("]", ")", "}"))
    if is_bare and (len(entries) < _FEWEST_BARE or "." not in cell):
        return False
    return bool(parse_plain(entries))


def _file_kind(cell: Cell) -> InputKind | None:
    if isinstance(cell, str):
        return kind_of_file(cell.partition("?")[0] if "://" in cell else cell)
    return None if isinstance(cell, list) else kind_of(cell)
