"""The stages of a run: showing them, measuring them, and resuming after the last one done."""

import json
import pickle
import sys
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from tqdm import tqdm

from gram_mlx._system.atomic import replacing

CHECKPOINT_NAME = "unfinished.json"

Result = dict[str, Any]

Value = TypeVar("Value")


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


def timed(work: Callable[[], Value]) -> tuple[Value, float]:
    """The result, and the seconds that it took."""
    start = time.perf_counter()
    return work(), time.perf_counter() - start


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
