"""A fixed order of the classes: by a seed, from a file, or from a list."""

import ast
import csv
import os
from collections import Counter
from collections.abc import Iterable
from numbers import Integral
from pathlib import Path
from typing import Any

import numpy as np

from gram_mlx._readers.text_files import File
from gram_mlx.experiment._data import Dataset, some

ClassOrder = int | str | os.PathLike[str] | Iterable[Any] | None

_FORM = "every class once, by label or by name, one a line or with commas between"


def resolve(order: ClassOrder, data: Dataset) -> list[int] | None:
    """The codes of the classes, in the order to teach them. None leaves it to each seed."""
    if order is None:
        return None
    if isinstance(order, str | os.PathLike):
        return _codes(_read(Path(order)), data, os.fspath(order))
    if isinstance(order, Iterable):
        return _codes([str(entry) for entry in order], data, "the class order")
    if isinstance(order, bool) or not isinstance(order, Integral) or not 0 <= int(order) < 2**32:
        raise ValueError(
            f"the class order is {order!r}. Give a seed from 0 to {2**32 - 1:,}, such as 1993, "
            f"or a file that lists {_FORM}."
        )
    # The legacy generator, which NumPy has frozen, gives the orders that papers print.
    return np.random.RandomState(int(order)).permutation(len(data.classes)).tolist()


def _read(path: Path) -> list[str]:
    if not path.is_file():
        raise FileNotFoundError(
            f"there is no class order file {path}. Give a seed such as 1993, "
            f"or a file that lists {_FORM}."
        )
    text = "".join(File(str(path)).lines()).strip()
    try:
        if text.startswith("["):  # as copied from a paper's code, or saved as JSON
            return [str(entry) for entry in ast.literal_eval(text)]
        rows = csv.reader(text.splitlines(), skipinitialspace=True)
        return [cell.strip() for row in rows for cell in row if cell.strip()]
    except (ValueError, SyntaxError, csv.Error) as error:
        raise ValueError(f"{path} cannot be read as a list. Give {_FORM}.") from error


def _codes(entries: list[str], data: Dataset, source: str) -> list[int]:
    by_label, by_name = (
        {name: code for code, name in enumerate(names)} for names in (data.labels, data.classes)
    )
    if set(entries) == by_label.keys() == by_name.keys() and by_label != by_name:
        raise ValueError(
            f"{source} could list the labels or the names in `classes`, which are the same "
            "numbers in another order. Leave `classes` out of the features."
        )
    codes = max(by_label, by_name, key=lambda known: len(known.keys() & entries))
    faults = {
        f"holds classes that {data.name} lacks": [name for name in entries if name not in codes],
        "repeats classes": [name for name, times in Counter(entries).items() if times > 1],
        "leaves out classes": sorted(codes.keys() - set(entries)),
    }
    for fault, names in faults.items():
        if names:
            raise ValueError(f"{source} {fault}: {some(np.array(names))}. Give {_FORM}.")
    if len(entries) < len(data.classes):
        raise ValueError(f"{data.name} gives two classes one name. List the labels in {source}.")
    return [codes[entry] for entry in entries]
