"""Measure gram-mlx beside its peers, and write results.json, results.md and plots."""

import argparse
import json
import sys
import tempfile
from pathlib import Path
from typing import Any

from threadpoolctl import threadpool_info

from gram_mlx._engine import kernels
from gram_mlx._system import device, hardware
from gram_mlx._system.extras import MissingExtraError

from . import plots, report
from .data import CIFAR, Work
from .suites import HEADLINE, SUITES, jobs_in_turn


def main(argv: list[str] | None = None) -> int:
    gpu = device.name() if device.has_gpu() else None
    args = _parse(argv)
    features = args.features or (CIFAR if CIFAR.exists() and not args.rows else None)
    rows = args.rows or Work.rows
    runs: report.Runs = {}
    results: dict[str, Any] = {
        "hardware": hardware.describe(),
        "gpu": gpu,
        "instruction_set": getattr(kernels.probe_native().kernel, "instructions", None),
        # OPENBLAS_CORETYPE can hold a peer to slower kernels than the processor has.
        "blas_kernels": [
            each["architecture"] for each in threadpool_info() if "architecture" in each
        ],
        "data": features.stem if features else f"{rows:,} made-up rows",
        "n_components": args.components,
        "runs": runs,
    }
    args.out.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=args.out.resolve()) as scratch:
        work = Work(str(features.resolve()) if features else None, scratch, args.components, rows)
        comparisons = [each for name in args.only for each in SUITES[name](work)]
        for job in jobs_in_turn(args.only, work, args.repeats):
            print(job.name, file=sys.stderr)
            runs.setdefault(job.name, []).append(job.run())
            # After every job, so that a run which is cut short keeps what it measured.
            (args.out / "results.json").write_text(json.dumps(results, indent=1) + "\n")
            (args.out / "results.md").write_text(report.render(results, comparisons))
    print(report.render(results, comparisons))
    try:
        plots.draw(results, work, args.out)
    except MissingExtraError as error:
        print(f"No plots: {error}", file=sys.stderr)
    return int(any("error" in run for turns in runs.values() for run in turns))


def _parse(argv: list[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("--quick", action="store_true", help=f"one turn of {', '.join(HEADLINE)}")
    parser.add_argument("--only", nargs="+", choices=SUITES, help="suites (default: all)")
    parser.add_argument("--repeats", type=int, help="turns of the headline suites (default: 3)")
    parser.add_argument("--out", type=Path, default=Path("results/benchmarks"), metavar="DIR")
    parser.add_argument("--components", type=int, default=Work.n_components, metavar="R")
    source = parser.add_mutually_exclusive_group()
    source.add_argument("--features", type=Path, help="an .npz as the experiment takes")
    source.add_argument("--rows", type=int, help="make up this many training rows")
    args = parser.parse_args(argv)
    if args.repeats is None:
        args.repeats = 1 if args.quick else 3
    if args.only is None:
        args.only = list(HEADLINE if args.quick else SUITES)
    if args.repeats < 1 or args.components < 10 or (args.rows is not None and args.rows < 100):
        parser.error("give at least 1 repeat, 10 components and 100 rows")
    if args.features and not args.features.is_file():
        parser.error(f"there is no file {args.features}")
    return args


if __name__ == "__main__":
    sys.exit(main())
