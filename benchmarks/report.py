"""The readings as Markdown tables."""

import math
import statistics
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from . import suites as s

#: For each job's name, the readings of each repeat.
Runs = dict[str, list[dict[str, Any]]]

PHASES = {
    "learn and solve, s": "learn_and_solve_s",
    "features": "features_s",
    "rank update": "rank_update_s",
    "solve": "solve_s",
    "predict": "predict_s",
    "save": "save_s",
    "peak RSS, MB": "learn_peak_mb",
    "MLX peak, MB": "mlx_peak_mb",
}
CONTENDERS = (
    *(s.OURS, s.SKLEARN, s.SKLEARN_COPY, s.PYTORCH, s.BARE),
    *(s.OURS_GPU, s.MLX_FULL, s.MLX_TF32),
)


def render(results: dict[str, Any]) -> str:
    hardware = results["hardware"]
    versions = ", ".join(f"{name} {version}" for name, version in hardware["versions"].items())
    parts = [
        "# Benchmark results",
        "{processor}, {cores} cores, {memory_gb} GB, {system}".format(**hardware)
        + f"; GPU: {results['gpu'] or 'none'}. {versions}.",
        f"Data: {results['data']}. R = {results['n_components']:,}. "
        "A figure is the median of its repeats, with their range in brackets. "
        "A ratio is of two medians, the peer's over ours; contenders take turns.",
    ]
    if runs := results["suites"].get("peers"):
        parts += ["## Targets", table(("work", "measured", "target", "result"), _targets(runs))]
        parts += ["## Phases", table(("contender", *PHASES, "accuracy"), _phases(runs))]
    if runs := results["suites"].get("sweep"):
        header = ("R", "accuracy", "learn and solve, s", "peak RSS, MB", "its rise", "formula")
        parts += ["## Choosing R", table(header, _sweep(runs))]
    for suite, title in (("growth", "Ten times the job"), ("inputs", "Ten times the input")):
        if runs := results["suites"].get(suite):
            header = ("what grows", "size", "time, s", "ratio", "peak RSS, MB", "ratio")
            parts += [f"## {title}", table(header, _pairs(runs))]
    parts += [
        f"**{name or 'Writing an input'} failed**: {run['error']}"
        for runs in results["suites"].values()
        for name, repeats in runs.items()
        for run in repeats
        if "error" in run
    ]
    return "\n\n".join(parts) + "\n"


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join(f"| {' | '.join(map(str, line))} |" for line in lines)


def readings(runs: Runs, job: str, name: str) -> list[Any]:
    return [run[name] for run in runs.get(job, []) if name in run]


def median(runs: Runs, job: str, name: str) -> float:
    """NaN if the job did not run, or failed."""
    return statistics.median(readings(runs, job, name) or [math.nan])


def _figure(value: float) -> str:
    return "" if math.isnan(value) else f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def _times(ratio: float) -> str:
    """Rounded down, so that a near miss does not read as the target."""
    return f"{math.floor(round(100 * ratio, 6)) / 100:.2f}"


def _percent(value: float) -> str:
    return "" if math.isnan(value) else f"{value:.2%}"


def _spread(runs: Runs, job: str, name: str) -> str:
    values, middle = readings(runs, job, name), _figure(median(runs, job, name))
    low, high = (_figure(end(values, default=math.nan)) for end in (min, max))
    return middle if low == high else f"{middle} ({low} to {high})"


def _targets(runs: Runs) -> Iterator[tuple[str, ...]]:
    def verdict(value: float, met: bool) -> str:
        return "not measured" if math.isnan(value) else "met" if met else "**missed**"

    def ratio(work: str, least: float, peer: str, ours: str, *names: str) -> tuple[str, ...]:
        """`names` are the peer's reading and ours, or one for both."""
        theirs, own = median(runs, peer, names[0]), median(runs, ours, names[-1])
        unit = "MB" if names[0].endswith("_mb") else "s"
        value, target = theirs / own, f"{least:g} x"
        if math.isnan(value):
            return work, "", target, verdict(value, False)
        pairs = zip(readings(runs, peer, names[0]), readings(runs, ours, names[-1]), strict=False)
        turns = sorted(a / b for a, b in pairs)
        shown = f"{_times(value)} x ({_figure(theirs)} / {_figure(own)} {unit})"
        if unit == "s" and len(turns) > 1:
            shown += f"; by turn {_times(turns[0])} to {_times(turns[-1])}"
        return work, shown, target, verdict(value, value >= least)

    def at_most(work: str, most: float, value: float) -> tuple[str, ...]:
        return work, _figure(value), f"at most {most:g}", verdict(value, value <= most)

    for peer, least in ((s.SKLEARN, 1.15), (s.PYTORCH, 2.2)):
        yield ratio(f"learn and solve, against {peer}", least, peer, s.OURS, "learn_and_solve_s")
    yield at_most("its peak RSS, MB", 1200, median(runs, s.OURS, "learn_peak_mb"))
    for peer in (s.SKLEARN, s.SKLEARN_COPY):
        yield ratio(f"its peak RSS, against {peer}", 6, peer, s.OURS, "learn_peak_mb")
    yield ratio("rank update, against bare ssyrk", 0.85, s.BARE, s.OURS, "rank_update_s")
    work = "add a class of 20 and predict, against a fresh solve"
    yield ratio(work, 10, s.OURS, s.OURS, "solve_s", "add_class_s")
    yield at_most("its largest weight error", 1e-8, median(runs, s.OURS, "update_error"))
    work = "5 examples a class, fit and predict, against scikit-learn"
    yield ratio(work, 1, s.FEW_SKLEARN, s.FEW_OURS, "fit_and_predict_s")
    work = "1,000 one-row calls and a digest, against one call"
    yield ratio(work, 0.5, s.SINGLE_ROWS, s.SINGLE_ROWS, "one_call_s", "many_calls_s")
    yield ratio("predict the test set, against scikit-learn", 1, s.SKLEARN, s.OURS, "predict_s")
    yield ratio("predict one row, against scikit-learn", 1, s.SKLEARN, s.OURS, "predict_one_s")
    extra_work = median(runs, s.OPEN, "solves") + median(runs, s.OPEN, "panels_read")
    seconds = _figure(median(runs, s.OPEN, "load_s"))
    yield at_most(f"open a file and predict ({seconds} s): solves and panels read", 0, extra_work)
    for peer, least in ((s.MLX_FULL, 3), (s.MLX_TF32, 2)):
        yield ratio(f"accumulate on a GPU, against {peer}", least, peer, s.OURS_GPU, "accumulate_s")
    on_gpu = readings(runs, s.OURS_GPU, "digest")
    digests = len({*on_gpu, *readings(runs, s.OURS, "digest")}) if on_gpu else math.nan
    yield at_most("different digests on the GPU and the CPU", 1, digests)


def _phases(runs: Runs) -> Iterator[Sequence[str]]:
    for job in filter(runs.__contains__, CONTENDERS):
        cells = [_spread(runs, job, name) for name in PHASES.values()]
        yield job, *cells, _percent(median(runs, job, "accuracy"))


def _sweep(runs: Runs) -> Iterator[Sequence[str]]:
    names = ("accuracy", "learn_and_solve_s", "learn_peak_mb", "start_mb", "formula_mb")
    for job in runs:
        accuracy, seconds, peak, start, formula = (median(runs, job, name) for name in names)
        figures = map(_figure, (seconds, peak, peak - start, formula))
        yield f"{int(job):,}", _percent(accuracy), *figures


def _pairs(runs: Runs) -> Iterator[Sequence[str]]:
    kinds: dict[str, list[str]] = {}
    for job in filter(None, runs):
        kinds.setdefault(job.partition(s.SIZED)[0], []).append(job)
    for kind, jobs in kinds.items():
        row = [kind, " to ".join(f"{int(job.partition(s.SIZED)[2]):,}" for job in jobs)]
        for name in ("total_s", "process_peak_mb"):
            values = [median(runs, job, name) for job in jobs]
            row += [" to ".join(map(_figure, values)), _figure(values[-1] / values[0])]
        yield row
