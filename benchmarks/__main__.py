"""Measure gram-mlx beside its peers, and write results.json, results.md and plots.

A suite is a list of comparisons, which name the jobs to run.
"""

import argparse
import json
import sys
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from gram_mlx._engine.features.compiled import instruction_sets
from gram_mlx._system import device, hardware
from gram_mlx._system.extras import MissingExtraError

from . import report
from .contenders import TAGS, TARGETS
from .data import CIFAR, Work
from .meter import Job
from .report import OURS, PEAK, PYTORCH, SKLEARN, TOTAL, Comparison

Suite = Iterator[Comparison]


def learn(work: Work) -> Suite:
    ours, peer = _ours(work), Job(SKLEARN, "scikit_learn", work)
    yield Comparison("learn and solve", TOTAL, peer, ours, at_least=2.5)
    yield Comparison("its peak RSS", PEAK, ours, at_most=800)
    yield Comparison("its peak RSS", PEAK, peer, ours)
    yield Comparison("predict the test set", "predict_s", peer, ours, at_least=2)
    yield Comparison("predict one row", "predict_one_s", peer, ours, at_least=1)


def sizes(work: Work) -> Suite:
    rows = {"sizes": sample_sizes(work)}
    ours = Job(f"{OURS}, by size", "by_size", work, rows)
    peer = Job(f"{SKLEARN}, by size", "scikit_learn_by_size", work, rows)
    for size in rows["sizes"]:
        least = 2 if size >= work.n_components / 5 else None
        yield Comparison(f"learn {size:,} rows and solve", f"{size}_rows_s", peer, ours, least)


def sample_sizes(work: Work) -> list[int]:
    """On both sides of R, where the dual gives way to the primal."""
    wanted = [work.n_components * percent // 100 for percent in (5, 20, 50, 90, 200)]
    return [size for size in wanted if size < work.rows]


def update(work: Work) -> Suite:
    solved = Job(f"{OURS}, in memory", "add_classes", work, {"file": "model"})
    loaded = Job(f"{OURS}, loaded", "add_to_loaded", work, {"file": "model"})
    yield Comparison("add a class of 20 and predict", "add_class_s", solved)
    yield Comparison("save", "save_s", solved)
    yield Comparison("load and predict a row", "load_s", loaded)
    yield Comparison("load, add a class of 20 and predict", "load_and_add_s", loaded)


def two_cores(work: Work) -> Suite:
    ours = _ours(work)
    one = replace(ours, name=f"{OURS}, one core", cores=1)
    two = ours if hardware.cores() == 2 else replace(ours, name=f"{OURS}, two cores", cores=2)
    if hardware.cores() > 1:
        yield Comparison("learn and solve, two cores against one", TOTAL, one, two, at_least=1.8)


def tasks(work: Work) -> Suite:
    tagger = Job(f"GramTagger, {TAGS} tags", "learn_tags", work)
    regressor = Job(f"GramRegressor, {TARGETS} targets", "learn_numbers", work)
    for job in (tagger, regressor):
        yield Comparison("time to learn and solve", TOTAL, job, _ours(work), at_most=1.15)
        yield Comparison("of that, time in partial_fit", "accumulate_s", job, _ours(work))


def peers(work: Work) -> Suite:
    """PyTorch, and what an install without a compiler gets."""
    blas = Job(f"{OURS}, BLAS", "learn", work, {"backend": "blas"})
    for job in (Job(PYTORCH, "pytorch_stream", work), blas):
        yield Comparison("learn and solve", TOTAL, job, _ours(work))


def sweep(work: Work) -> Suite:
    for tenths in (1, 2, 4, 20):
        size = work.n_components * tenths // 10
        job = Job(f"{OURS}, R = {size:,}", "learn", replace(work, n_components=size))
        yield Comparison("time to learn and solve", TOTAL, job, _ours(work))


def growth(work: Work) -> Suite:
    """Ten times the job, at two fifths of R. The data is made up."""
    rows = work.rows * 2 // 5
    work = replace(work, features=None, n_components=work.n_components * 2 // 5, rows=rows)
    few = replace(work, classes=max(2, rows // 40))
    base = Job(f"{rows:,} rows in {few.classes:,} classes", "learn", few)
    longer = replace(base, name=f"{10 * rows:,} rows", arguments={"passes": 10})
    wider = Job(f"{10 * few.classes:,} classes", "learn", replace(few, classes=10 * few.classes))
    for job in (longer, wider):
        yield Comparison(f"time at R = {work.n_components:,}", TOTAL, job, base)
        yield Comparison("its peak RSS", PEAK, job, base)
    many, one = (Job(f"calls of {n:,}", "single_rows", work, {"size": n}) for n in (1, 1000))
    yield Comparison("time to learn 1,000 rows", "calls_s", many, one, at_most=2)


def _ours(work: Work) -> Job:
    return Job(OURS, "learn", work)


#: These are run in every turn, and the others in the first alone.
HEADLINE = ("learn", "sizes")
SUITES: dict[str, Callable[[Work], Suite]] = {
    "learn": learn,
    "sizes": sizes,
    "update": update,
    "cores": two_cores,
    "tasks": tasks,
    "peers": peers,
    "sweep": sweep,
    "growth": growth,
}


def jobs_in_turn(names: list[str], work: Work, turns: int) -> Iterator[Job]:
    """Contenders take turns, so that a drift in the machine's speed falls on all alike."""
    for turn in range(turns):
        due = [name for name in names if turn == 0 or name in HEADLINE]
        pairs = [(each.over, each.under) for name in due for each in SUITES[name](work)]
        yield from {job.name: job for pair in pairs for job in pair if job}.values()


def main(argv: list[str] | None = None) -> int:
    gpu = device.name() if device.has_gpu() else None
    args = _parse(argv)
    features = args.features or (CIFAR if CIFAR.exists() and not args.rows else None)
    rows = args.rows or Work.rows
    runs: report.Runs = {}
    results: dict[str, Any] = {
        "hardware": hardware.describe(),
        "gpu": gpu,
        "data": features.stem if features else f"{rows:,} made-up rows",
        "n_components": args.components,
        "runs": runs,
    }
    args.out.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=args.out.resolve()) as scratch:
        path = str(features.resolve()) if features else None
        work = Work(path, scratch, args.components, rows, avx2=args.avx2)
        comparisons = [each for name in args.only for each in SUITES[name](work)]
        for job in jobs_in_turn(args.only, work, args.repeats):
            print(job.name, file=sys.stderr)
            runs.setdefault(job.name, []).append(job.run())
            # After every job, so that a run which is cut short keeps what it measured.
            (args.out / "results.json").write_text(json.dumps(results, indent=1) + "\n")
            (args.out / "results.md").write_text(report.render(results, comparisons))
    print(report.render(results, comparisons))
    try:
        report.draw(results, work.rows, args.out)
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
    parser.add_argument("--avx2", action="store_true", help="hold us, OpenBLAS and NumPy to AVX2")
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
    if args.avx2 and "avx2" not in instruction_sets():
        parser.error("--avx2 needs a processor with AVX2, and the C extension")
    if args.features and not args.features.is_file():
        parser.error(f"there is no file {args.features}")
    return args


if __name__ == "__main__":
    sys.exit(main())
