"""The presets, and the settings of one run, checked against its data."""

import ast
import csv
import os
from collections import Counter
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from numbers import Integral
from pathlib import Path
from typing import Any

import numpy as np

from gram_mlx._data.readers.examples import listing
from gram_mlx._data.readers.text_files import File
from gram_mlx._system.settings import BACKENDS
from gram_mlx.experiment._data import Dataset

# Spelled out, so that a preset means the same experiment in every release.
PRESETS: dict[str, dict[str, Any]] = {
    "default": {"scaling": "l2", "gamma": 0.5, "alpha": 0.1, "balance": 0.5},
    "original": {"scaling": "standard", "gamma": 0.5, "alpha": 10.0, "balance": 0.0},
}
BASELINES = ("ranpac", "acil", "slda", "logistic")
TASKS = 10
ORDERS = 4
SHOTS = (5, 10, 25, 100)
COMPONENTS = 10_000
DIGITS_COMPONENTS = 1_000  # keeps a first run to seconds

ClassOrder = int | str | os.PathLike[str] | Iterable[Any] | None

_ORDER_FORM = "every class once, by label or by name, one a line or with commas between"


@dataclass(frozen=True)
class Settings:
    preset: str
    scaling: str
    gamma: float
    alpha: float
    balance: float
    n_components: int
    tasks: int
    task_sizes: list[int]  # classes a task
    class_order: list[int] | None  # None where each seed draws its own
    blurry: int  # the percentage of a class's rows that come in other tasks than its own
    seeds: int
    orders: int
    shots: list[int]
    shots_left_out: list[int]  # more than the smallest class has
    baselines: list[str]
    backend: str


def plan(
    data: Dataset,
    *,
    n_components: int,
    preset: str = "default",
    tasks: int | Iterable[int] | None = None,
    class_order: ClassOrder = None,
    blurry: int = 0,
    seeds: int = 1,
    orders: int = ORDERS,
    baselines: str | Iterable[str] = (),
    backend: str = "auto",
) -> Settings:
    """Check the user's choices against the data, and fill in the rest."""
    if preset not in PRESETS:
        raise ValueError(f"there is no preset {preset!r}. Choose {' or '.join(PRESETS)}.")
    if backend not in BACKENDS:
        raise ValueError(f"there is no back end {backend!r}. Choose from {', '.join(BACKENDS)}.")
    if not isinstance(blurry, Integral) or not 0 <= blurry < 100:
        raise ValueError(f"blurry is {blurry!r}. Give a whole percentage from 0 to 99, such as 10.")
    if data.tasks and (tasks is not None or class_order is not None or blurry):
        raise ValueError(
            f"{data.name} gives its own tasks, so `tasks`, `class_order` and `blurry` do not "
            "apply. Drop them, or leave the tasks out of the file."
        )
    task_sizes = _task_sizes(tasks, data)
    smallest = np.bincount(data.y_train).min()
    return Settings(
        preset=preset,
        **PRESETS[preset],
        n_components=_whole_number("components", n_components, least=1),
        tasks=len(task_sizes),
        task_sizes=task_sizes,
        class_order=class_order_codes(class_order, data),
        blurry=int(blurry),
        seeds=_whole_number("seeds", seeds, least=1),
        orders=_whole_number("orders", orders, least=1),
        shots=[shots for shots in SHOTS if shots <= smallest],
        shots_left_out=[shots for shots in SHOTS if shots > smallest],
        baselines=chosen("baseline", baselines, BASELINES),
        backend=backend,
    )


def chosen(kind: str, names: str | Iterable[str], choices: Collection[str]) -> list[str]:
    """Those of `choices` that a list, a text with commas or the word "all" names."""
    listed = names.split(",") if isinstance(names, str) else names
    wanted = {str(name).strip().lower() for name in listed} - {""}
    if unknown := sorted(wanted - {*choices, "all"}):
        raise ValueError(
            f"there is no {kind} {unknown[0]!r}. Choose from {', '.join(choices)}, "
            "with commas between, or all."
        )
    return [name for name in choices if name in wanted or "all" in wanted]


def _task_sizes(tasks: int | Iterable[int] | None, data: Dataset) -> list[int]:
    if data.tasks:
        return list(map(len, data.task_classes()))
    n_classes = len(data.classes)
    if isinstance(tasks, Iterable) and not isinstance(tasks, str):
        sizes = [_whole_number("classes in a task", size, least=1) for size in tasks]
        _whole_number("tasks", len(sizes), least=2)
        if sum(sizes) != n_classes:
            raise ValueError(
                f"the tasks hold {sum(sizes)} classes in all, and {data.name} has {n_classes}. "
                f"Give sizes that add up to {n_classes}."
            )
        return sizes
    # Cross-entropy learns nothing from a task of one class, which would be unfair to backprop.
    usual = max(2, min(TASKS, n_classes // 2))
    count = _whole_number("tasks", usual if tasks is None else tasks, least=2)
    if count > n_classes:
        raise ValueError(
            f"{count} tasks need {count} classes, and {data.name} has {n_classes}. "
            f"Ask for at most {n_classes} tasks."
        )
    return [len(task) for task in np.array_split(np.arange(n_classes), count)]


def _whole_number(name: str, value: object, least: int) -> int:
    if not isinstance(value, Integral) or int(value) < least:
        raise ValueError(f"the number of {name} is {value!r}. Give a whole number from {least} up.")
    return int(value)


def class_order_codes(order: ClassOrder, data: Dataset) -> list[int] | None:
    """The codes of the classes, in the order to teach them. None leaves it to each seed."""
    if order is None:
        return None
    if isinstance(order, str | os.PathLike):
        return _codes(_read_order(Path(order)), data, os.fspath(order))
    if isinstance(order, Iterable):
        return _codes([str(entry) for entry in order], data, "the class order")
    if isinstance(order, bool) or not isinstance(order, Integral) or not 0 <= int(order) < 2**32:
        raise ValueError(
            f"the class order is {order!r}. Give a seed from 0 to {2**32 - 1:,}, such as 1993, "
            f"or a file that lists {_ORDER_FORM}."
        )
    # The legacy generator, which NumPy has frozen, gives the orders that papers print.
    return np.random.RandomState(int(order)).permutation(len(data.classes)).tolist()


def _read_order(path: Path) -> list[str]:
    if not path.is_file():
        raise FileNotFoundError(
            f"there is no class order file {path}. Give a seed such as 1993, "
            f"or a file that lists {_ORDER_FORM}."
        )
    text = "".join(File(str(path)).lines()).strip()
    try:
        if text.startswith("["):  # as copied from a paper's code, or saved as JSON
            return [str(entry) for entry in ast.literal_eval(text)]
        rows = csv.reader(text.splitlines(), skipinitialspace=True)
        return [cell.strip() for row in rows for cell in row if cell.strip()]
    except (ValueError, SyntaxError, csv.Error) as error:
        raise ValueError(f"{path} cannot be read as a list. Give {_ORDER_FORM}.") from error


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
            raise ValueError(f"{source} {fault}: {listing(names)}. Give {_ORDER_FORM}.")
    if len(entries) < len(data.classes):
        raise ValueError(f"{data.name} gives two classes one name. List the labels in {source}.")
    return [codes[entry] for entry in entries]
