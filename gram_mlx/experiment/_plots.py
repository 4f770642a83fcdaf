"""The figures. They use matplotlib's figure objects, so no window is opened."""

import math
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from gram_mlx._system.extras import require
from gram_mlx.experiment._record import FEW_SHOT_ARMS, NAMES, PLURALS, Record, orders

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

# Okabe and Ito's colours, with a marker each, stay apart for colour-blind readers.
STYLES = {
    "gram": ("#0072b2", "o"),
    "nearest_mean": ("#009e73", "s"),
    "backprop": ("#d55e00", "^"),
    "ranpac": ("#cc79a7", "D"),
    "acil": ("#e69f00", "v"),
    "slda": ("#56b4e9", "P"),
}
#: Each format, with the metadata that would make two drawings of one record differ.
FORMATS: dict[str, dict[str, None]] = {
    "png": {},
    "pdf": {"CreationDate": None},
    "svg": {"Date": None},
}
# Publishers refuse the Type 3 fonts that a PDF gets by default.
_OUTPUT_SETTINGS = {"pdf.fonttype": 42, "svg.hashsalt": "gram-mlx"}
MATRICES_A_ROW = 3
MOST_TASKS_LABELLED = 12


def draw(record: Record, folder: Path, formats: Iterable[str]) -> None:
    """Write every picture, or raise `MissingExtraError` before writing any."""
    new_figure = require("matplotlib.figure", "plot").Figure
    settings = record["settings"]
    title = (
        f"{record['data']['name']}, preset {settings['preset']}, "
        f"R = {settings['n_components']:,}, seeds: {len(record['seeds'])}"
    )
    for name, paint in PICTURES.items():
        figure = new_figure(figsize=(11, 4.2), layout="constrained")
        figure.suptitle(title, parse_math=False, fontsize="medium", color="0.35")
        paint(figure, record)
        with require("matplotlib", "plot").rc_context(_OUTPUT_SETTINGS):
            for suffix in formats:
                figure.savefig(folder / f"{name}.{suffix}", dpi=100, metadata=FORMATS[suffix])


def remove(folder: Path) -> None:
    for name in PICTURES:
        for suffix in FORMATS:
            (folder / f"{name}.{suffix}").unlink(missing_ok=True)


def _accuracy(figure: "Figure", record: Record) -> None:
    by_task, by_shots = figure.subplots(1, 2)
    n_tasks, shots = record["settings"]["tasks"], record["settings"]["shots"]
    steps = np.arange(1, n_tasks + 1)
    for arm in record.learners():
        _curve(by_task, arm, steps, record.by_seed(arm, "accuracy_after_task"))
    for arm in FEW_SHOT_ARMS:
        columns = [record.by_seed("data_efficiency", index, arm) for index in range(len(shots))]
        columns.append(record.by_seed(arm, "final_accuracy"))
        _curve(by_shots, arm, np.arange(len(columns)), np.column_stack(columns))
    joint = 100 * record.by_seed("joint", "final_accuracy").mean()
    by_task.plot(n_tasks, joint, "ko", markersize=12, fillstyle="none", label="joint fit")
    if "logistic" in record["seeds"][0]:
        logistic = 100 * record.by_seed("logistic", "final_accuracy").mean()
        by_task.plot(n_tasks, logistic, "kx", label=NAMES["logistic"])
    by_task.set(title="Accuracy on all that was taught so far, %", xlabel="tasks learned")
    by_task.locator_params(axis="x", integer=True)
    lines, names = by_task.get_legend_handles_labels()
    figure.legend(lines, names, loc="outside right center", frameon=False)
    by_shots.set(title="Final accuracy, %", xlabel="examples a class")
    by_shots.set_xticks(range(len(shots) + 1), [*map(str, shots), "all"])


def _matrices(figure: "Figure", record: Record) -> None:
    n_tasks, arms = record["settings"]["tasks"], record.learners()
    matrices = np.full((len(arms), n_tasks, n_tasks), np.nan)
    for matrix, arm in zip(matrices, arms, strict=True):
        for step in range(n_tasks):
            row = record.by_seed(arm, "accuracy_matrix", step)
            matrix[step, : step + 1] = 100 * row.mean(axis=0)
    lowest = min(np.nanmin(matrices), 99)  # one scale for all, and never an empty one
    n_rows = math.ceil(len(arms) / MATRICES_A_ROW)
    figure.set_figheight(n_rows * figure.get_figheight())
    panels = [figure.add_subplot(n_rows, MATRICES_A_ROW, place + 1) for place in range(len(arms))]
    edges = (0.5, n_tasks + 0.5, n_tasks + 0.5, 0.5)
    for axes, matrix, arm in zip(panels, matrices, arms, strict=True):
        image = axes.imshow(matrix, vmin=lowest, vmax=100, extent=edges)
        axes.set(title=NAMES[arm], xlabel="task tested")
        axes.locator_params(integer=True, nbins=MOST_TASKS_LABELLED)
        axes.spines[["top", "right"]].set_visible(False)
        if n_tasks <= MOST_TASKS_LABELLED:
            for step, task in np.argwhere(~np.isnan(matrix)):
                value = matrix[step, task]
                ink = "black" if value > (lowest + 100) / 2 else "white"
                axes.text(
                    task + 1, step + 1, f"{value:.0f}", ha="center", va="center", color=ink, size=8
                )
    for axes in panels[::MATRICES_A_ROW]:
        axes.set_ylabel("tasks learned")
    figure.colorbar(image, ax=panels, label="accuracy, %", shrink=0.7)


def _forgetting(figure: "Figure", record: Record) -> None:
    by_class, by_order = figure.subplots(1, 2)
    unit = record.forgetting_unit()
    older = [
        np.unique(np.concatenate(seed["tasks"][:-1])) if unit == "class" else slice(-1)
        for seed in record["seeds"]
    ]
    for arm in record.learners():
        falls = record.by_seed(arm, f"{unit}_forgetting")
        fallen = np.sort([row[own] for row, own in zip(falls, older, strict=True)])
        _curve(by_class, arm, np.arange(1, fallen.shape[1] + 1), fallen[:, ::-1])
    by_class.set(
        title=f"Points that a {unit} ended below its own best",
        xlabel=f"{PLURALS[unit]} taught before the last task, worst first",
    )
    by_class.locator_params(axis="x", integer=True)
    by_class.legend(frameon=False)

    for arm in ("gram", "backprop"):
        colour, marker = STYLES[arm]
        for seed in record["seeds"]:
            finals = [100 * order[arm] for order in orders(seed, arm)]
            places = seed["seed"] + np.linspace(-0.25, 0.25, len(finals))
            by_order.plot(places, finals, color=colour, marker=marker)
    by_order.set(title="Final accuracy in each task order, %", xlabel="seed")
    by_order.set_xticks(record.by_seed("seed"))
    _tidy(by_order)


def _curve(axes: "Axes", arm: str, x: np.ndarray, fractions: np.ndarray) -> None:
    """A line through the means over seeds, in a band from the lowest seed to the highest."""
    colour, marker = STYLES[arm]
    y = 100 * fractions
    every = max(1, len(x) // 10)
    axes.plot(x, y.mean(axis=0), color=colour, marker=marker, markevery=every, label=NAMES[arm])
    axes.fill_between(x, y.min(axis=0), y.max(axis=0), color=colour, alpha=0.15, linewidth=0)
    _tidy(axes)


def _tidy(axes: "Axes") -> None:
    axes.grid(axis="y", color="0.9")
    axes.set_axisbelow(True)
    axes.spines[["top", "right"]].set_visible(False)


PICTURES: dict[str, Callable[["Figure", Record], None]] = {
    "accuracy": _accuracy,
    "matrix": _matrices,
    "forgetting": _forgetting,
}
