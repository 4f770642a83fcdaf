"""The report: Markdown that also reads well in a terminal."""

import textwrap
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from gram_mlx.experiment._record import LEARNERS, Metrics, by_seed

FILE_NAME = "report.md"
JOINT_FITS = {"joint": "joint fit, same features", "joint_unrounded": "joint fit, unrounded"}


def render(metrics: Metrics) -> str:
    sections = [
        "# Class-incremental experiment",
        _setting(metrics),
        "## Accuracy, %",
        _accuracy(metrics),
        "## The Gram learner against the joint fit",
        _agreement(metrics),
        "## Task orders",
        _orders(metrics),
        "## Forgetting",
        _forgetting(metrics),
        "## The Gram learner's accuracy on each task, %",
        _matrix(metrics),
        "## Data efficiency: final accuracy, %",
        _data_efficiency(metrics),
        "## Backprop's steps a task",
        _steps(metrics),
        "## Limits",
        _limits(metrics),
    ]
    return "\n\n".join(sections) + "\n"


def _setting(metrics: Metrics) -> str:
    data, settings, finished = metrics["data"], metrics["settings"], len(metrics["seeds"])
    split = "" if data["split_given"] else " (a fifth of each class, drawn with a fixed seed)"
    return _paragraph(
        f"{data['name']}: {len(data['classes']):,} classes in {settings['tasks']} tasks, "
        f"{data['width']:,} columns, {data['train_rows']:,} training rows and "
        f"{data['test_rows']:,} test rows{split}. Preset `{settings['preset']}`: "
        f"R = {settings['n_components']:,}, scaling {settings['scaling']}, "
        f"gamma {settings['gamma']:g}, alpha {settings['alpha']:g}, "
        f"balance {settings['balance']:g}. Seeds finished: {finished} of {settings['seeds']}. "
        "Figures are means over the seeds, ± their standard deviation where there are several."
    )


def _accuracy(metrics: Metrics) -> str:
    names = {"gram": LEARNERS["gram"], **JOINT_FITS, **LEARNERS}
    rows = []
    for arm, name in names.items():
        final = by_seed(metrics, arm, "final_accuracy")
        average = ""
        if arm in LEARNERS:
            average = _spread(by_seed(metrics, arm, "average_incremental_accuracy"))
        rows.append([name, _spread(final), average, _listed(map(_percent, final))])
    return _table(["", "final", "average incremental", "final, by seed"], rows)


def _agreement(metrics: Metrics) -> str:
    rows = [
        [
            name,
            _listed(by_seed(metrics, arm, "predictions_that_differ")),
            f"{by_seed(metrics, arm, 'largest_weight_difference').max():.1e}",
            f"{by_seed(metrics, arm, 'largest_weight').max():.2f}",
        ]
        for arm, name in JOINT_FITS.items()
    ]
    header = ["", "predictions that differ, by seed", "largest weight gap", "largest weight"]
    return _table(header, rows)


def _orders(metrics: Metrics) -> str:
    rows = []
    for seed in metrics["seeds"]:
        orders = seed["orders"]
        digests = sorted({order["digest"] for order in orders})
        spreads = [_percent(np.ptp([o[arm] for o in orders])) for arm in ("gram", "backprop")]
        shown = _listed(digest[:12] for digest in digests)
        rows.append([seed["seed"], len(orders), *spreads, len(digests), shown])
    header = ["seed", "orders", "Gram spread", "backprop spread", "digests", "beginning"]
    note = "Spread is the best final accuracy minus the worst, in points."
    return _table(header, rows, note)


def _forgetting(metrics: Metrics) -> str:
    rows = []
    for arm, name in LEARNERS.items():
        fallen = by_seed(metrics, arm, "class_forgetting")
        seed, label = np.unravel_index(fallen.argmax(), fallen.shape)
        worst = _percent(fallen[seed, label])
        if fallen.any():
            worst += f" ({metrics['data']['classes'][label]}, seed {seed})"
        below, older = (
            by_seed(metrics, arm, key) for key in ("classes_below_best", "older_classes")
        )
        counts = f"{_listed(below)} of {older[0]}"
        rows.append([name, _spread(by_seed(metrics, arm, "mean_forgetting")), worst, counts])
    note = (
        "How far a class ended below its own best accuracy, in points, over the classes taught "
        "before the last task."
    )
    return _table(["", "mean", "worst class", "classes below their best, by seed"], rows, note)


def _matrix(metrics: Metrics) -> str:
    n_tasks = metrics["settings"]["tasks"]
    rows = []
    for step in range(n_tasks):
        means = by_seed(metrics, "gram", "accuracy_matrix", step).mean(axis=0)
        cells = [_percent(mean, digits=1) for mean in means]
        rows.append([step + 1, *cells, *[""] * (n_tasks - len(cells))])
    return _table(["after task", *range(1, n_tasks + 1)], rows)


def _data_efficiency(metrics: Metrics) -> str:
    settings = metrics["settings"]
    rows = []
    for index, shots in enumerate(settings["shots"]):
        scores = [_spread(by_seed(metrics, "data_efficiency", index, arm)) for arm in LEARNERS]
        rows.append([shots, *scores, _listed(by_seed(metrics, "data_efficiency", index, "steps"))])
    scores = [_spread(by_seed(metrics, arm, "final_accuracy")) for arm in LEARNERS]
    rows.append(["all", *scores, _listed(by_seed(metrics, "backprop", "steps"))])
    note = ""
    if left_out := settings["shots_left_out"]:
        note = f"Left out, as the smallest class has fewer training examples: {_listed(left_out)}."
    return _table(["examples a class", *LEARNERS.values(), "its steps, by seed"], rows, note)


def _steps(metrics: Metrics) -> str:
    searches = [
        {tried["steps"]: tried["validation_accuracy"] for tried in seed["backprop"]["step_search"]}
        for seed in metrics["seeds"]
    ]
    counts = sorted(set().union(*searches))
    rows = [
        [seed, *(_percent(search[n], digits=1) if n in search else "" for n in counts)]
        for seed, search in enumerate(searches)
    ]
    note = (
        "Final accuracy, %, on a tenth of the training rows, held out. The head is then trained "
        "again on all the rows with the best count. No test row has a part in the choice."
    )
    return _table(["seed", *counts], rows, note)


def _limits(metrics: Metrics) -> str:
    settings = metrics["settings"]
    limits = [
        "Equal to the joint fit does not mean that nothing is forgotten. The readout is solved "
        "again after each task, so an old class can lose rows to a new one.",
        "The gap to the controls mixes head, optimiser and order. It does not isolate order.",
        "The features are 7-bit roundings of the cosines. The unrounded joint fit shows the cost "
        "at these settings; it is larger at very small gamma and alpha.",
        "The statistics belong to one encoder and one feature map. Change either and they are "
        "void.",
        "The readout is small but the learner is not: its triangle takes "
        f"{4 * settings['n_components'] ** 2 / 1e6:,g} MB at this R, and the solve at least as "
        "much again.",
    ]
    if settings["scaling"] == "standard":
        limits.append(
            "Standard scaling sees the whole training pool before the first task, in every arm "
            "and with any number of examples a class, so this preset is not strictly online."
        )
    return "\n".join(_paragraph(f"- {limit}", indent="  ") for limit in limits)


def _percent(fraction: float, digits: int = 2) -> str:
    return f"{100 * fraction:.{digits}f}"


def _spread(fractions: np.ndarray) -> str:
    mean = _percent(fractions.mean())
    return mean if len(fractions) == 1 else f"{mean} ± {_percent(fractions.std(ddof=1))}"


def _listed(items: Iterable[Any]) -> str:
    return ", ".join(map(str, items))


def _paragraph(text: str, indent: str = "") -> str:
    return textwrap.fill(text, 100, subsequent_indent=indent, break_on_hyphens=False)


def _table(header: Sequence[Any], rows: Sequence[Sequence[Any]], note: str = "") -> str:
    cells = [[_cell(value) for value in row] for row in [header, *rows]]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    cells.insert(1, ["-" * width for width in widths])
    lines = ["| " + " | ".join(map(str.ljust, row, widths)) + " |" for row in cells]
    return "\n".join([*lines, "", _paragraph(note)]).rstrip()


def _cell(value: Any) -> str:
    """A class's name is the user's text, and a bar or line break in it would break the table."""
    return " ".join(str(value).split()).replace("|", r"\|")
