"""The presets, and the settings of one run."""

from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np

from gram_mlx.experiment._data import Dataset

# Spelled out, so that a preset means the same experiment in every release.
PRESETS: dict[str, dict[str, Any]] = {
    "default": {"scaling": "l2", "gamma": 0.5, "alpha": 0.1, "balance": 0.5},
    "original": {"scaling": "standard", "gamma": 0.5, "alpha": 10.0, "balance": 0.0},
}
TASKS = 10
ORDERS = 4
SHOTS = (5, 10, 25, 100)
COMPONENTS = 10_000
DIGITS_COMPONENTS = 1_000  # keeps a first run to seconds


@dataclass(frozen=True)
class Settings:
    preset: str
    scaling: str
    gamma: float
    alpha: float
    balance: float
    n_components: int
    tasks: int
    seeds: int
    shots: list[int]
    shots_left_out: list[int]  # more than the smallest class has


def plan(data: Dataset, preset: str, n_components: int, tasks: int | None, seeds: int) -> Settings:
    """Check the user's choices against the data, and fill in the rest."""
    if preset not in PRESETS:
        raise ValueError(f"there is no preset {preset!r}. Choose {' or '.join(PRESETS)}.")
    n_classes = len(data.classes)
    if tasks is None:
        # A task of one class teaches cross-entropy no contrast, which is unfair to backprop.
        tasks = max(2, min(TASKS, n_classes // 2))
    tasks = _whole_number("tasks", tasks, least=2)
    if tasks > n_classes:
        raise ValueError(
            f"{tasks} tasks need {tasks} classes, and {data.name} has {n_classes}. "
            f"Ask for at most {n_classes} tasks."
        )
    smallest = np.bincount(data.y_train).min()
    return Settings(
        preset=preset,
        **PRESETS[preset],
        n_components=_whole_number("components", n_components, least=1),
        tasks=tasks,
        seeds=_whole_number("seeds", seeds, least=1),
        shots=[shots for shots in SHOTS if shots <= smallest],
        shots_left_out=[shots for shots in SHOTS if shots > smallest],
    )


def _whole_number(name: str, value: object, least: int) -> int:
    if not isinstance(value, Integral) or int(value) < least:
        raise ValueError(f"the number of {name} is {value!r}. Give a whole number from {least} up.")
    return int(value)
