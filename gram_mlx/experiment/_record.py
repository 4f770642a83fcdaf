"""`metrics.json`: the whole record of a run, from which the report and the plots are made."""

import json
import re
from pathlib import Path
from typing import Any

import numpy as np

from gram_mlx._system.atomic import replacing
from gram_mlx._system.extras import upgrade_advice

FILE_NAME = "metrics.json"
FORMAT_VERSION = 1

# The arms, with the names that readers see.
NAMES = {
    "gram": "Gram learner",
    "joint": "joint fit, same features",
    "joint_unrounded": "joint fit, unrounded",
    "nearest_mean": "nearest class mean",
    "backprop": "sequential backprop",
    "ranpac": "RanPAC head",
    "acil": "ACIL head",
    "slda": "streaming LDA",
    "logistic": "logistic, all at once",
}
JOINT_FITS = ("joint", "joint_unrounded")
#: These also learn from a few examples a class.
FEW_SHOT_ARMS = ("gram", "nearest_mean", "backprop")
PLURALS = {"class": "classes", "task": "tasks"}

Metrics = dict[str, Any]

_LIST_OF_NUMBERS = re.compile(r"\[\n[-+.,e\d\s]+\]")


def write(metrics: Metrics, folder: Path) -> None:
    text = json.dumps(metrics, indent=1, allow_nan=False)
    text = _LIST_OF_NUMBERS.sub(lambda match: json.dumps(json.loads(match[0])), text)  # one line
    with replacing(folder / FILE_NAME) as draft:
        draft.write_text(text + "\n", encoding="utf-8")


def read(folder: Path) -> Metrics:
    path = folder / FILE_NAME
    if not path.is_file():
        raise FileNotFoundError(f"there is no {path}. Name the folder that a run wrote to.")
    try:
        metrics = json.loads(path.read_bytes())
        version = metrics["experiment_format"]
    except (ValueError, KeyError, TypeError) as error:
        raise ValueError(
            f"{path} is damaged, or is not this experiment's. Run the experiment again."
        ) from error
    if version != FORMAT_VERSION:
        raise ValueError(
            f"{path} has format {version}, and this release reads format {FORMAT_VERSION}. "
            f"{upgrade_advice()}"
        )
    return metrics


def by_seed(metrics: Metrics, *path: str | int) -> np.ndarray:
    """The value at `path` in each seed's results, stacked along a first axis."""
    values = metrics["seeds"]
    for key in path:
        values = [value[key] for value in values]
    return np.array(values)


def arms(metrics: Metrics, having: str = "final_accuracy") -> list[str]:
    """The arms of this run that have a figure. A record of release 0.1 has no times or bytes."""
    return [arm for arm in NAMES if having in metrics["seeds"][0].get(arm, ())]


def learners(metrics: Metrics) -> list[str]:
    """The arms that learned task by task."""
    return arms(metrics, "accuracy_matrix")


def forgetting_unit(metrics: Metrics) -> str:
    """What forgetting was measured on: each "class", or each "task" if the test rows have one."""
    return "task" if "task_forgetting" in metrics["seeds"][0]["gram"] else "class"


def orders(seed: dict[str, Any], arm: str) -> list[dict[str, Any]]:
    """The task orders in which one seed taught this arm."""
    return [order for order in seed["orders"] + seed.get("backprop_orders", []) if arm in order]
