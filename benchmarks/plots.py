"""The readings as pictures. Needs the `plot` extra."""

from pathlib import Path
from typing import Any

import numpy as np

from gram_mlx._system.extras import require

from .data import Work
from .report import Runs, median, readings
from .suites import OURS, PEAK, PYTORCH, SKLEARN, TOTAL, sample_sizes, sweep_jobs

OURS_COLOUR, PEER_COLOUR = "#1f6fb4", "#9aa3ad"
COSTS = {TOTAL: "learn and solve, s", PEAK: "peak RSS, MB"}
CONTENDERS = (OURS, f"{OURS}, BLAS", SKLEARN, PYTORCH)


def draw(results: dict[str, Any], work: Work, folder: Path) -> None:
    """Each picture whose jobs ran."""
    machine = results["gpu"] or "{processor}, {cores} cores".format(**results["hardware"])
    for name, picture in (("peers", _peers), ("sizes", _sizes), ("sweep", _sweep)):
        figure = require("matplotlib.figure", "plot").Figure((9, 2.9), layout="constrained")
        picture(figure, results["runs"], work)
        if not figure.axes:
            continue
        figure.suptitle(f"{results['data']}; {machine}", fontsize="medium")
        for axes in figure.axes:
            axes.spines[["top", "right"]].set_visible(False)
        figure.savefig(folder / f"{name}.png", dpi=110)


def _peers(figure: Any, runs: Runs, work: Work) -> None:
    jobs = [job for job in CONTENDERS[::-1] if readings(runs, job, PEAK)]
    if len(jobs) < 2:
        return
    colours = [OURS_COLOUR if job.startswith(OURS) else PEER_COLOUR for job in jobs]
    for axes, name in zip(figure.subplots(1, 2, sharey=True), COSTS, strict=True):
        bars = axes.barh(jobs, [median(runs, job, name) for job in jobs], color=colours)
        axes.bar_label(bars, fmt="{:,.1f}" if name.endswith("_s") else "{:,.0f}", padding=3)
        axes.set_xlabel(COSTS[name])
        axes.margins(x=0.15)


def _sizes(figure: Any, runs: Runs, work: Work) -> None:
    sources = {size: (", by size", f"{size}_rows_s") for size in sample_sizes(work)}
    sources[work.rows] = ("", TOTAL)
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


def _sweep(figure: Any, runs: Runs, work: Work) -> None:
    ran = [job for job in sweep_jobs(work) if readings(runs, job.name, PEAK)]
    jobs, sizes = [job.name for job in ran], [job.work.n_components for job in ran]
    if len(jobs) < 2:
        return
    panels = {"accuracy": "accuracy, %"} | COSTS
    for axes, name in zip(figure.subplots(1, 3), panels, strict=True):
        values = [median(runs, job, name) * (100 if name == "accuracy" else 1) for job in jobs]
        axes.semilogx(sizes, values, "o-", color=OURS_COLOUR)
        for size, value in zip(sizes, values, strict=True):
            text = f"{value:,.0f}" if value >= 100 else f"{value:.1f}"
            axes.annotate(text, (size, value), (5, 6), textcoords="offset points", ha="right")
        axes.set_xticks(sizes, [f"{size / 1000:g}k" for size in sizes])
        axes.minorticks_off()
        axes.set(xlabel="R", ylabel=panels[name])
        axes.margins(x=0.17, y=0.15)
