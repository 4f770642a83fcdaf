"""A job is one function of `ours`, `peers` or `growth`, run in a process of its own."""

import importlib
import json
import subprocess
import sys
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from .data import Work
from .meter import Meter


@dataclass(frozen=True)
class Job:
    name: str
    #: "module.function". It takes a Meter, the Work and then `arguments`.
    function: str
    work: Work
    arguments: dict[str, Any] = field(default_factory=dict)

    def run(self) -> dict[str, Any]:
        """The job's readings, or {"error": why} if it fails, as a peer short of memory will."""
        done = subprocess.run(
            [sys.executable, "-m", __name__, json.dumps(asdict(self))],
            cwd=Path(__file__).resolve().parents[1],
            capture_output=True,
            text=True,
        )
        if done.returncode:
            last_words = done.stderr.strip().rpartition("\n")[2]
            return {"error": f"exit status {done.returncode}: {last_words}"}
        return json.loads(done.stdout.splitlines()[-1])


def _run_here(job: dict[str, Any]) -> Meter:
    module, function = job["function"].split(".")
    measure = getattr(importlib.import_module(f"benchmarks.{module}"), function)
    meter = Meter()
    measure(meter, Work(**job["work"]), **job["arguments"])
    meter.memory("process_peak")
    if "mlx.core" in sys.modules:
        meter["mlx_peak_mb"] = sys.modules["mlx.core"].get_peak_memory() / 1e6
    return meter


if __name__ == "__main__":
    print(json.dumps(_run_here(json.loads(sys.argv[1]))))
