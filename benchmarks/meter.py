"""Clocks and memory readings, for use inside a job's process."""

import itertools
import resource
import statistics
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any
from unittest import mock

from .data import Data

SHOTS = (5, 50)


class Meter(dict[str, Any]):
    """One job's readings by name. Names of times end in `_s`, and names of sizes in `_mb`."""

    @contextmanager
    def phase(self, name: str) -> Iterator[None]:
        """Add the time of the block to the phase."""
        started = time.perf_counter()
        yield
        self[f"{name}_s"] = self.get(f"{name}_s", 0) + time.perf_counter() - started

    def typical(self, name: str, call: Callable[[], object], times: int) -> None:
        """The median time of a call that is too short to time once."""
        samples = [Meter() for _ in range(times)]
        for sample in samples:
            with sample.phase(name):
                call()
        self[f"{name}_s"] = statistics.median(sample[f"{name}_s"] for sample in samples)

    def watching(self, name: str, owner: type, method: str) -> AbstractContextManager[Any]:
        """Add the time of every call of a method to the phase."""
        real = getattr(owner, method)

        def timed(*args: Any) -> Any:
            with self.phase(name):
                return real(*args)

        return mock.patch.object(owner, method, timed)

    def predictions(self, predict: Callable[[Any], Any], x: Any, y: Any) -> None:
        """Accuracy, and the time to predict all of `x` and one row of it."""
        self["accuracy"] = float((predict(x) == y).mean())
        self.typical("predict", lambda: predict(x), times=3)
        rows = itertools.cycle(x[:: max(1, len(x) // 500), None])
        self.typical("predict_one", lambda: predict(next(rows)), times=200)

    def few_shots(self, fit: Callable[[Data], Callable], data: Data) -> None:
        """Fit on a few examples of each class, and predict the whole test set."""
        fit(data.shots(1))(data.x_test[:100])  # Imports and first calls are not the job.
        for count in SHOTS:
            few = data.shots(count)
            with self.phase(f"{count}_shots"):
                predicted = fit(few)(data.x_test)
            self[f"{count}_shots_accuracy"] = float((predicted == data.y_test).mean())

    def by_size(self, fit: Callable[[Data], Callable], data: Data, sizes: Iterable[int]) -> None:
        """Fit samples of each size, and predict one row, which makes a lazy solve happen."""
        fit(data.sample(1100))(data.x_test[:1])  # Imports and first calls are not the job.
        for size in sizes:
            sample = data.sample(size)
            with self.phase(f"{size}_rows"):
                fit(sample)(data.x_test[:1])

    def memory(self, name: str) -> None:
        """The peak resident size of the process so far."""
        unit = 1 if sys.platform == "darwin" else 1024
        self[f"{name}_mb"] = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e6
