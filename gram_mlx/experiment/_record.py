"""What a run records: each stage as it goes, so that it can resume, and at last `metrics.json`.

The report and the plots are made from that file alone.
"""

import json
import pickle
import re
import sys
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import reduce
from operator import getitem
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from tqdm import tqdm

from gram_mlx._system.atomic import replacing
from gram_mlx._system.extras import upgrade_advice

FILE_NAME, CHECKPOINT_NAME = "metrics.json", "unfinished.json"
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

Result = dict[str, Any]
Value = TypeVar("Value")

_LIST_OF_NUMBERS = re.compile(r"\[\n[-+.,e\d\s]+\]")


class Record(dict[str, Any]):
    """What `metrics.json` holds."""

    @classmethod
    def read(cls, folder: Path) -> "Record":
        path = folder / FILE_NAME
        if not path.is_file():
            raise FileNotFoundError(f"there is no {path}. Name the folder that a run wrote to.")
        try:
            record = json.loads(path.read_bytes())
            version = record["experiment_format"]
        except (ValueError, KeyError, TypeError) as error:
            raise ValueError(
                f"{path} is damaged, or is not this experiment's. Run the experiment again."
            ) from error
        if version != FORMAT_VERSION:
            raise ValueError(
                f"{path} has format {version}, and this release reads format {FORMAT_VERSION}. "
                f"{upgrade_advice()}"
            )
        return cls(record)

    def write(self, folder: Path) -> None:
        """Each list of numbers gets one line."""
        text = json.dumps(self, indent=1, allow_nan=False)
        text = _LIST_OF_NUMBERS.sub(lambda match: json.dumps(json.loads(match[0])), text)
        with replacing(folder / FILE_NAME) as draft:
            draft.write_text(text + "\n", encoding="utf-8")

    def by_seed(self, *path: str | int) -> np.ndarray:
        """The value at `path` in each seed's results, stacked along a first axis."""
        return np.array([reduce(getitem, path, seed) for seed in self["seeds"]])

    def arms(self, having: str = "final_accuracy") -> list[str]:
        """The arms of this run that have a figure. The oldest records have no times or bytes."""
        return [arm for arm in NAMES if having in self["seeds"][0].get(arm, ())]

    def learners(self) -> list[str]:
        """The arms that learned task by task."""
        return self.arms("accuracy_matrix")

    def forgetting_unit(self) -> str:
        """What forgetting is of: each "class", or each "task" if the test rows have one."""
        return "task" if self.arms("task_forgetting") else "class"


def orders(seed: Result, arm: str) -> list[Result]:
    """The task orders in which one seed taught this arm."""
    return [order for order in seed["orders"] + seed.get("backprop_orders", []) if arm in order]


@dataclass(frozen=True)
class Progress:
    """Progress on stderr: a bar on a terminal, and a line a stage in a log."""

    shown: bool
    prefix: str = ""

    def say(self, message: str) -> None:
        if self.shown:
            print(f"{self.prefix}{message}", file=sys.stderr, flush=True)

    def over(self, items: Sequence[Value], stage: str) -> Iterable[Value]:
        if self.shown and sys.stderr.isatty():
            return tqdm(items, desc=f"{self.prefix}{stage}", unit="step", leave=False)
        self.say(stage)
        return items


class Checkpoint:
    """The results of the stages done so far, in a file, so that a stopped run can be resumed.

    `identity` holds all that a stage's result depends on, as JSON values.
    """

    def __init__(self, folder: Path, identity: dict[str, Any], say: Callable[[str], None]) -> None:
        self._path, self._identity = folder / CHECKPOINT_NAME, identity
        self._stages: dict[str, Result] = {}
        if not self._path.exists():
            return
        try:
            saved = json.loads(self._path.read_bytes())
            other = [key for key, value in identity.items() if saved["identity"].get(key) != value]
            stages = dict(saved["stages"])
        except (ValueError, LookupError, TypeError, AttributeError):
            say(f"starting afresh: {self._path} is damaged")
            return
        if other:
            say(f"starting afresh: the unfinished run in {folder} differs in {', '.join(other)}")
        else:
            say(f"resuming the run in {folder}. Stages done: {len(stages)}")
            self._stages = stages

    def stage(self, name: str, work: Callable[[], Result]) -> Result:
        """The result of `work`, which is called only if no earlier run finished it."""
        if name not in self._stages:
            self._stages[name] = work()
            self._path.parent.mkdir(parents=True, exist_ok=True)
            with replacing(self._path) as draft:
                saved = {"identity": self._identity, "stages": self._stages}
                draft.write_text(json.dumps(saved), encoding="utf-8")
        return self._stages[name]

    def finish(self) -> None:
        self._path.unlink(missing_ok=True)


def timed(work: Callable[..., Value], *arguments: Any) -> tuple[Value, float]:
    """The result, and the seconds that it took."""
    start = time.perf_counter()
    return work(*arguments), time.perf_counter() - start


def kept_bytes(learner: object) -> int:
    """The size of its pickle: all that it needs to predict, and to learn the next task."""
    counter = _ByteCounter()
    pickle.dump(learner, counter, protocol=5)
    return counter.total


class _ByteCounter:
    """A file that counts the bytes written to it, and stores none."""

    total = 0

    def write(self, data: Any) -> None:
        self.total += memoryview(data).nbytes
