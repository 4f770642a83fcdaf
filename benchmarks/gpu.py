"""Check gram-mlx on this machine's GPU, and time it beside its CPU, PyTorch and plain MLX.

Run it as `python -m benchmarks.gpu`. It writes gpu.md and gpu.json, which are what to send with a
report from a Mac. It exits with 1 if a digest or a check is wrong, whatever the times.
"""

import argparse
import json
import sys
import time
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from gram_mlx import _doctor
from gram_mlx._cli.doctor import in_words
from gram_mlx._system import device

from . import report
from .data import CIFAR, Work
from .meter import Job
from .report import TOTAL, Comparison

ON_GPU, ON_CPU, COLD = "gram-mlx, MLX", "gram-mlx, CPU", "gram-mlx, auto, new process"
#: The long stream is the training set this many times over: by default, a million rows.
MOST_PASSES = 20
#: A slow GPU gets fewer passes, to keep our share of the stream to this. Each peer does twice
#: our arithmetic, so the three take about five times as long.
STREAM_SECONDS = 20
#: No job starts later than this, so that the whole ends within five minutes.
LAST_START_SECONDS = 240


def main(argv: list[str] | None = None) -> int:
    started, args = time.monotonic(), _parse(argv)
    features = CIFAR if CIFAR.exists() and not args.rows else None
    args.out.mkdir(parents=True, exist_ok=True)
    path = str(features) if features else None
    work = Work(path, "", args.components, args.rows or Work.rows)
    doctor = _doctor.examine(size=min(args.components, 4000))
    if "mlx" in doctor["absent"]:
        print(f"MLX cannot run: {doctor['absent']['mlx']}", file=sys.stderr)
        return 1
    runs: report.Runs = {}

    def run(comparisons: list[Comparison]) -> list[Comparison]:
        for job in (job for each in comparisons for job in (each.under, each.over) if job):
            if job.name not in runs and time.monotonic() - started < LAST_START_SECONDS:
                print(job.name, file=sys.stderr)
                runs[job.name] = [job.run()]
        return comparisons

    comparisons = run(one_pass(work, "native" if "native" in doctor["backends"] else "blas"))
    # With the solve, since that also sums the rows that were waiting for a full block.
    if seconds := report.readings(runs, ON_GPU, TOTAL):
        passes = max(1, min(MOST_PASSES, int(STREAM_SECONDS / seconds[0])))
        comparisons += run(long_stream(work, passes))

    data = features.stem if features else f"{work.rows:,} made-up rows"
    results = {"doctor": doctor, "data": data, "n_components": args.components, "runs": runs}
    text = render(results, comparisons)
    (args.out / "gpu.json").write_text(json.dumps(results, indent=1) + "\n")
    (args.out / "gpu.md").write_text(text)
    print(text)
    return 0 if doctor["ok"] and digests_agree(runs) else 1


def one_pass(work: Work, cpu_backend: str) -> list[Comparison]:
    """The targets are for an H100 or H200."""
    gpu = Job(ON_GPU, "learn", work, {"backend": "mlx", "warm": True})
    cpu = Job(ON_CPU, "learn", work, {"backend": cpu_backend})
    return [
        Comparison("learn and solve", TOTAL, gpu, at_most=0.8),
        Comparison("predict the test set", "predict_s", gpu, at_most=0.05),
        Comparison("learn and solve", TOTAL, cpu, gpu),
        Comparison("the same, with the GPU's start", TOTAL, cpu, Job(COLD, "learn", work)),
    ]


def long_stream(work: Work, passes: int) -> list[Comparison]:
    title, length = f"{passes} passes", {"passes": passes}
    ours = Job(f"{ON_GPU}, {title}", "learn", work, length | {"backend": "mlx", "warm": True})
    torch = Job("PyTorch stream", "pytorch_stream", work, length | {"gpu": True})
    plain = Job("plain MLX, float32", "mlx_stream", work, length)
    comparisons = [Comparison(f"accumulate {title}", "accumulate_s", plain, ours, at_least=4)]
    if find_spec("torch"):
        comparisons.append(Comparison(f"learn {title}, solve", TOTAL, torch, ours, at_least=1.5))
    return comparisons


def digests_agree(runs: report.Runs) -> bool:
    """A job that failed has no digest, and so agrees with none."""
    digests = [report.readings(runs, job, "digest") for job in (ON_CPU, ON_GPU, COLD)]
    return bool(digests[0]) and all(digest == digests[0] for digest in digests)


def render(results: dict[str, Any], comparisons: list[Comparison]) -> str:
    doctor, runs = results["doctor"], results["runs"]
    device = doctor["backends"]["mlx"]["device"]
    if not any(name in device for name in ("H100", "H200")):
        comparisons = [replace(each, at_least=None, at_most=None) for each in comparisons]
    jobs = [[name, *_cells(run)] for name, (run,) in runs.items()]
    header = ["job", "learn and solve, s", "accumulate", "predict", "PyTorch on", "factor"]
    parts = [
        f"# gram-mlx with MLX on {device}",
        f"Data: {results['data']}. R = {results['n_components']:,}. Each job ran once, in a "
        "process of its own, and on MLX or PyTorch after a pass to warm up.",
        "The CPU and MLX give one digest." if digests_agree(runs) else "**THE DIGESTS DIFFER.**",
        report.table(
            ("work", "of", "readings", "ratio", "target", "result"),
            (report.compared(runs, each) for each in comparisons),
        ),
        report.table([*header, "accuracy", "digest"], jobs),
        *(f"**{name} failed**: {run['error']}" for name, (run,) in runs.items() if "error" in run),
        f"## gram-mlx doctor\n\n```text\n{in_words(doctor)}\n```",
    ]
    return "\n\n".join(parts) + "\n"


def _cells(run: dict[str, Any]) -> list[str]:
    phases = (TOTAL, "accumulate_s", "predict_s")
    return [
        *(f"{run[phase]:.3g}" if phase in run else "" for phase in phases),
        run.get("device", ""),
        run.get("solver", ""),
        f"{run['accuracy']:.2%}" if "accuracy" in run else "",
        run.get("digest", "")[:8],
    ]


def _parse(argv: list[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.gpu", description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("results/benchmarks"), metavar="DIR")
    parser.add_argument("--components", type=int, default=Work.n_components, metavar="R")
    parser.add_argument("--rows", type=int, help="how many training rows to make up")
    args = parser.parse_args(argv)
    if args.components < 10 or (args.rows is not None and args.rows < 100):
        parser.error("give at least 10 components and 100 rows")
    if args.components > 2000 and not device.has_gpu():
        parser.error(
            "MLX has no GPU here (`gram-mlx doctor` says why), and its CPU device would take "
            "hours. To try the benchmark on that device, give --rows 1500 --components 1100."
        )
    return args


if __name__ == "__main__":
    sys.exit(main())
