"""Run a job in a process of its own, and read its clocks and memory."""

import importlib
import itertools
import json
import os
import resource
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from threadpoolctl import threadpool_info

from gram_mlx._engine.features import compiled

from .data import Data, Work

ROOT = Path(__file__).resolve().parents[1]
_THREAD_LIMITS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "VECLIB_MAXIMUM_THREADS")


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

    def predictions(self, predict: Callable[[Any], Any], x: Any, y: Any) -> None:
        """Accuracy, and the time to predict all of `x` and one row of it."""
        self["accuracy"] = float((predict(x) == y).mean())
        self.typical("predict", lambda: predict(x), times=3)
        rows = itertools.cycle(x[:: max(1, len(x) // 500), None])
        self.typical("predict_one", lambda: predict(next(rows)), times=200)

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


@dataclass(frozen=True)
class Job:
    #: Jobs of one name are one job, which serves every comparison that names it.
    name: str
    #: A function of `contenders`. It takes a Meter, the Work and then `arguments`.
    function: str
    work: Work
    arguments: dict[str, Any] = field(default_factory=dict)
    #: With None it may use them all.
    cores: int | None = None

    def run(self) -> dict[str, Any]:
        """The job's readings, or {"error": why} if it fails, as a peer short of memory will."""
        command = ("-m", "benchmarks.meter", json.dumps(asdict(self)))
        limits = dict.fromkeys(_THREAD_LIMITS, str(self.cores)) if self.cores else {}
        if self.work.avx2:
            limits |= _avx2_variables()
        try:
            printed = python(*command, **limits)
        except RuntimeError as error:
            return {"error": str(error)}
        return json.loads(printed.splitlines()[-1])


def python(*arguments: object, **variables: str) -> str:
    """What a new interpreter prints. It starts in the checkout, with `variables` set."""
    done = subprocess.run(
        [sys.executable, *map(str, arguments)],
        cwd=ROOT,
        env=os.environ | variables | {"PYTHONPATH": str(ROOT)},
        capture_output=True,
        text=True,
    )
    if done.returncode:
        last_words = done.stderr.strip().rpartition("\n")[2]
        raise RuntimeError(f"exit status {done.returncode}: {last_words}")
    return done.stdout


def _avx2_variables() -> dict[str, str]:
    """The settings that keep OpenBLAS and NumPy from using AVX-512."""
    found = np.show_config(mode="dicts")["SIMD Extensions"]["found"]
    wider = [name for name in found if name.startswith(("AVX512", "X86_V4"))]
    return {"OPENBLAS_CORETYPE": "Haswell", "NPY_DISABLE_CPU_FEATURES": " ".join(wider)}


def _run_here(job: dict[str, Any]) -> Meter:
    if job["cores"] and sys.platform == "linux":
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: job["cores"]])
    if job["work"]["avx2"]:
        compiled.extension.instruction_sets = lambda: ["avx2", "plain"]
    measure = getattr(importlib.import_module("benchmarks.contenders"), job["function"])
    meter = Meter()
    measure(meter, Work(**job["work"]), **job["arguments"])
    meter["instruction_set"] = next(iter(compiled.instruction_sets()), "none")
    meter["blas_kernels"] = sorted(
        {each.get("architecture") for each in threadpool_info()} - {None}
    )
    if "mlx.core" in sys.modules:
        meter["mlx_peak_mb"] = sys.modules["mlx.core"].get_peak_memory() / 1e6
    return meter


if __name__ == "__main__":
    print(json.dumps(_run_here(json.loads(sys.argv[1]))))
