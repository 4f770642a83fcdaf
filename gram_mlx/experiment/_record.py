"""`metrics.json`: the whole record of a run, from which the report and the plots are made."""

import json
import re
from pathlib import Path
from typing import Any

import numpy as np

FILE_NAME = "metrics.json"
FORMAT_VERSION = 1

# The arms that learn task by task, with the names that readers see.
LEARNERS = {
    "gram": "Gram learner",
    "nearest_mean": "nearest class mean",
    "backprop": "sequential backprop",
}

Metrics = dict[str, Any]

_LIST_OF_NUMBERS = re.compile(r"\[\n[-+.,e\d\s]+\]")


def write(metrics: Metrics, folder: Path) -> None:
    text = json.dumps(metrics, indent=1, allow_nan=False)
    text = _LIST_OF_NUMBERS.sub(lambda match: json.dumps(json.loads(match[0])), text)  # one line
    # It is rewritten after every seed, and Ctrl-C at that moment must not cost the earlier ones.
    draft = folder / f"{FILE_NAME}.part"
    draft.write_text(text + "\n", encoding="utf-8")
    draft.replace(folder / FILE_NAME)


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
            "Upgrade gram-mlx."
        )
    return metrics


def by_seed(metrics: Metrics, *path: str | int) -> np.ndarray:
    """The value at `path` in each seed's results, stacked along a first axis."""
    values = metrics["seeds"]
    for key in path:
        values = [value[key] for value in values]
    return np.array(values)
