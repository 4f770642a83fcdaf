"""A job is one function of `ours` or `peers`, run in a process of its own."""

import importlib
import json
import os
import subprocess
import sys
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from .data import Work
from .meter import Meter

ROOT = Path(__file__).resolve().parents[1]
_THREAD_LIMITS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "VECLIB_MAXIMUM_THREADS")


@dataclass(frozen=True)
class Job:
    #: Jobs of one name are one job, which serves every comparison that names it.
    name: str
    #: "module.function". It takes a Meter, the Work and then `arguments`.
    function: str
    work: Work
    arguments: dict[str, Any] = field(default_factory=dict)
    #: With None it may use them all.
    cores: int | None = None

    def run(self) -> dict[str, Any]:
        """The job's readings, or {"error": why} if it fails, as a peer short of memory will."""
        command = ("-m", __name__, json.dumps(asdict(self)))
        limits = dict.fromkeys(_THREAD_LIMITS, str(self.cores)) if self.cores else {}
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


def _run_here(job: dict[str, Any]) -> Meter:
    if job["cores"] and sys.platform == "linux":
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: job["cores"]])
    module, function = job["function"].split(".")
    measure = getattr(importlib.import_module(f"benchmarks.{module}"), function)
    meter = Meter()
    measure(meter, Work(**job["work"]), **job["arguments"])
    if "mlx.core" in sys.modules:
        meter["mlx_peak_mb"] = sys.modules["mlx.core"].get_peak_memory() / 1e6
    return meter


if __name__ == "__main__":
    print(json.dumps(_run_here(json.loads(sys.argv[1]))))
