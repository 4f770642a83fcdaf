"""What is compared, and the readings as Markdown tables and as pictures."""

import argparse
import math
import statistics
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from gram_mlx._system.extras import require

from .meter import Job

#: For each job's name, the readings of each turn.
Runs = dict[str, list[dict[str, Any]]]

Row = Sequence[object]
#: For each of a benchmark's tables, what measures its rows, and its header.
Tables = dict[str, tuple[Callable[[argparse.Namespace], Iterable[Row]], Sequence[str]]]

PHASES = {
    "learn and solve, s": "learn_and_solve_s",
    "accumulate": "accumulate_s",
    "solve": "solve_s",
    "predict": "predict_s",
    "peak RSS, MB": "learn_peak_mb",
    "before learning": "start_mb",
}

OURS_COLOUR, PEER_COLOUR = "#1f6fb4", "#9aa3ad"
OURS, SKLEARN, PYTORCH = "gram-mlx", "scikit-learn", "PyTorch stream"
TOTAL, PEAK = "learn_and_solve_s", "learn_peak_mb"
COSTS = {TOTAL: "learn and solve, s", PEAK: "peak RSS, MB"}
CONTENDERS = (OURS, f"{OURS}, BLAS", SKLEARN, PYTORCH)


@dataclass(frozen=True)
class Comparison:
    """A reading of `over` divided by the same of `under` or, with no `under`, the reading alone."""

    work: str
    reading: str
    over: Job
    under: Job | None = None
    at_least: float | None = None
    at_most: float | None = None


def render(results: dict[str, Any], comparisons: Iterable[Comparison]) -> str:
    hardware, runs = results["hardware"], results["runs"]
    versions = ", ".join(f"{name} {version}" for name, version in hardware["versions"].items())
    rows = [compared(runs, comparison) for comparison in comparisons]
    first = next(iter(runs.values()))[0]
    parts = [
        "# Benchmark results",
        "{processor}, {cores} cores, {memory_gb} GB, {system}".format(**hardware)
        + f"; GPU: {results['gpu'] or 'none'}. {versions}.",
        f"Our instruction set: {first.get('instruction_set')}. "
        f"BLAS's kernels: {', '.join(first.get('blas_kernels', [])) or 'unknown'}.",
        f"Data: {results['data']}. R = {results['n_components']:,}. "
        "A figure is the median of its turns, with their range in brackets.",
        "## Comparisons",
        table(("work", "of", "readings", "ratio", "target", "result"), rows),
        "## Phases",
        table(("job", *PHASES, "accuracy", "digest"), _phases(runs)),
    ]
    failures = {name: run["error"] for name in runs for run in runs[name] if "error" in run}
    parts += [f"**{name} failed**: {error}" for name, error in failures.items()]
    return "\n\n".join(parts) + "\n"


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    from tabulate import tabulate

    return tabulate([list(map(str, row)) for row in rows], header, "github", disable_numparse=True)


def parser_for(module: str, description: str | None, tables: Tables) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(f"python -m benchmarks.{module}", description=description)
    parser.add_argument("--only", nargs="+", choices=tables, default=tables, help="tables to make")
    return parser


def print_tables(tables: Tables, args: argparse.Namespace) -> None:
    for name in args.only:
        measure, header = tables[name]
        print(f"{name}\n\n{table(header, measure(args))}\n", flush=True)


def readings(runs: Runs, job: str, name: str) -> list[Any]:
    return [run[name] for run in runs.get(job, []) if name in run]


def median(runs: Runs, job: str, name: str) -> float:
    """NaN if the job did not run, or failed."""
    return statistics.median(readings(runs, job, name) or [math.nan])


def compared(runs: Runs, comparison: Comparison) -> tuple[str, ...]:
    """A row of the first table. A ratio is of two medians, and its range is of single turns."""
    name, least, most = comparison.reading, comparison.at_least, comparison.at_most
    jobs = [job.name for job in (comparison.over, comparison.under) if job]
    medians = [median(runs, job, name) for job in jobs]
    target = f"at least {least:g}" if least else f"at most {most:g}" if most else ""
    if any(map(math.isnan, medians)):
        return comparison.work, " / ".join(jobs), "", "", target, "not measured"
    value, ratio = medians[0], ""
    if comparison.under:
        value /= medians[1]
        pairs = zip(*(readings(runs, job, name) for job in jobs), strict=False)
        turns = [over / under for over, under in pairs]
        # Rounded away from the target, so that a near miss does not read as a hit.
        rounded = math.ceil if most else math.floor
        ratio = f"{rounded(round(100 * value, 6)) / 100:.2f} x"
        if len(turns) > 1:
            ratio += f" ({min(turns):.2f} to {max(turns):.2f})"
    met = (least or 0) <= value <= (most or math.inf)
    result = "" if not target else "met" if met else "**missed**"
    shown = " / ".join(map(_figure, medians)) + (" MB" if name.endswith("_mb") else " s")
    return comparison.work, " / ".join(jobs), shown, ratio, target, result


def _figure(value: float) -> str:
    return "" if math.isnan(value) else f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def _spread(runs: Runs, job: str, name: str) -> str:
    values, middle = readings(runs, job, name), _figure(median(runs, job, name))
    low, high = (_figure(end(values, default=math.nan)) for end in (min, max))
    return middle if low == high else f"{middle} ({low} to {high})"


def _phases(runs: Runs) -> Iterator[Sequence[str]]:
    for job in runs:
        if readings(runs, job, "learn_and_solve_s"):
            cells = [_spread(runs, job, name) for name in PHASES.values()]
            accuracy = median(runs, job, "accuracy")
            digests = sorted({digest[:8] for digest in readings(runs, job, "digest")})
            yield job, *cells, "" if math.isnan(accuracy) else f"{accuracy:.2%}", " ".join(digests)


def draw(results: dict[str, Any], rows: int, folder: Path) -> None:
    """Each picture whose jobs ran, for a training set of `rows`. It needs the `plot` extra."""
    machine = results["gpu"] or "{processor}, {cores} cores".format(**results["hardware"])
    for name, picture in (("peers", _peers), ("sizes", _sizes)):
        figure = require("matplotlib.figure", "plot").Figure((9, 2.9), layout="constrained")
        picture(figure, results["runs"], rows)
        if not figure.axes:
            continue
        figure.suptitle(f"{results['data']}; {machine}", fontsize="medium")
        for axes in figure.axes:
            axes.spines[["top", "right"]].set_visible(False)
        figure.savefig(folder / f"{name}.png", dpi=110)


def _peers(figure: Any, runs: Runs, rows: int) -> None:
    jobs = [job for job in CONTENDERS[::-1] if readings(runs, job, PEAK)]
    if len(jobs) < 2:
        return
    colours = [OURS_COLOUR if job.startswith(OURS) else PEER_COLOUR for job in jobs]
    for axes, name in zip(figure.subplots(1, 2, sharey=True), COSTS, strict=True):
        bars = axes.barh(jobs, [median(runs, job, name) for job in jobs], color=colours)
        axes.bar_label(bars, fmt="{:,.1f}" if name.endswith("_s") else "{:,.0f}", padding=3)
        axes.set_xlabel(COSTS[name])
        axes.margins(x=0.15)


def _sizes(figure: Any, runs: Runs, rows: int) -> None:
    names = [name for name in runs.get(f"{OURS}, by size", [{}])[0] if name.endswith("_rows_s")]
    sources = {int(name.partition("_")[0]): (", by size", name) for name in names}
    sources[rows] = ("", TOTAL)
    ours, peer = (
        np.array([median(runs, side + suffix, name) for suffix, name in sources.values()])
        for side in (OURS, SKLEARN)
    )
    measured = np.isfinite(peer / ours)
    if measured.sum() < 2:
        return
    sizes, ours, peer = np.array(list(sources))[measured], ours[measured], peer[measured]
    seconds, ratios = figure.subplots(1, 2)
    seconds.loglog(sizes, peer, "o-", color=PEER_COLOUR, label=SKLEARN)
    seconds.loglog(sizes, ours, "o-", color=OURS_COLOUR, label=OURS)
    seconds.set(xlabel="rows", ylabel=COSTS[TOTAL])
    seconds.legend(frameon=False)
    ratios.semilogx(sizes, peer / ours, "o-", color=OURS_COLOUR)
    ratios.axhline(1, color=PEER_COLOUR)
    ratios.set(xlabel="rows", ylabel="times as fast", ylim=(0, 1.15 * max(1, *peer / ours)))
    for axis in (seconds.xaxis, seconds.yaxis, ratios.xaxis):
        axis.set_major_formatter("{x:,g}")
