"""The results as text: the Markdown report, and for a paper a CSV and a LaTeX table."""

import csv
import io
import re
import textwrap
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from tabulate import LATEX_ESCAPE_RULES, tabulate

from gram_mlx.experiment._record import FEW_SHOT_ARMS, JOINT_FITS, NAMES, PLURALS, Record, orders

_LATEX = str.maketrans({**LATEX_ESCAPE_RULES, "|": r"\textbar{}", '"': "''", "±": r"$\pm$"})

# An underscore between letters is no markup, and class names are full of them.
_MARKDOWN = re.compile(r"[\\`*<>\[\]|&$~]|(?<![^\W_])_|_(?![^\W_])")


def files(record: Record) -> dict[str, str]:
    """The content of each, by its name."""
    return {
        "report.md": render(record),
        "accuracy_matrix.csv": matrix_csv(record),
        "table.tex": latex_table(record),
    }


def render(record: Record) -> str:
    """Markdown that also reads well in a terminal."""
    kind = "Incremental" if "tasks" in record["data"] else "Class-incremental"
    sections = {
        f"# {kind} experiment": _setting,
        "## Accuracy, %": _accuracy,
        "## Time and bytes": _costs,
        "## The Gram learner against the joint fit": _agreement,
        "## Task orders": _orders,
        "## Forgetting": _forgetting,
        "## The Gram learner's accuracy on each task, %": _matrix,
        "## Data efficiency: final accuracy, %": _data_efficiency,
        "## Tuning": _tuning,
        "## Limits": _limits,
    }
    texts = {title: section(record) for title, section in sections.items()}
    return "\n\n".join(f"{title}\n\n{text}" for title, text in texts.items() if text) + "\n"


def _setting(record: Record) -> str:
    data, settings, finished = record["data"], record["settings"], len(record["seeds"])
    split = "" if data["split_given"] else " (a fifth of each class, drawn with a fixed seed)"
    return _paragraph(
        f"Features {_escaped(data['name'])}: {_protocol(record)}; "
        f"{data['width']:,} columns, {data['train_rows']:,} training rows and "
        f"{data['test_rows']:,} test rows{split}. Preset `{settings['preset']}`: "
        f"R = {settings['n_components']:,}, scaling {settings['scaling']}, "
        f"gamma {settings['gamma']:g}, alpha {settings['alpha']:g}, "
        f"balance {settings['balance']:g}. Seeds finished: {finished} of {settings['seeds']}. "
        "Figures are means over the seeds, ± their standard deviation where there are several."
    )


def _accuracy(record: Record) -> str:
    rows = []
    for arm in record.arms():
        final = record.by_seed(arm, "final_accuracy")
        average = ""
        if arm in record.learners():
            average = _spread(record.by_seed(arm, "average_incremental_accuracy"))
        rows.append([NAMES[arm], _spread(final), average, _listed(map(_percent, final))])
    finals = {arm: record.by_seed(arm, "final_accuracy").mean() for arm in record.arms()}
    leads = {arm: final - finals["gram"] for arm, final in finals.items() if arm not in JOINT_FITS}
    ahead = [f"{NAMES[arm]} by {_percent(lead)}" for arm, lead in leads.items() if lead > 1e-12]
    note = f"Ahead of the Gram learner at the end, in points: {'; '.join(ahead)}." if ahead else ""
    return _table(["", "final", "average incremental", "final, by seed"], rows, note)


def _agreement(record: Record) -> str:
    rows = [
        [
            NAMES[arm],
            _listed(record.by_seed(arm, "predictions_that_differ")),
            f"{record.by_seed(arm, 'largest_weight_difference').max():.1e}",
            f"{record.by_seed(arm, 'largest_weight').max():.2f}",
        ]
        for arm in JOINT_FITS
    ]
    header = ["", "predictions that differ, by seed", "largest weight gap", "largest weight"]
    return _table(header, rows)


def _orders(record: Record) -> str:
    rows = []
    for seed in record["seeds"]:
        row = [seed["seed"], len({order["digest"] for order in seed["orders"]})]
        for arm in ("gram", "backprop"):
            accuracies = [order[arm] for order in orders(seed, arm)]
            row += [len(accuracies), _percent(np.ptp(accuracies))]
        rows.append(row)
    header = ["seed", "digests", "Gram orders", "spread", "backprop orders", "spread"]
    note = "Spread is the best final accuracy minus the worst, in points. "
    if any(seed.get("backprop_orders") for seed in record["seeds"]):
        note += "Only the first seed teaches the Gram learner in every order. "
    note += "Final digests:"
    finals = [f"- seed {seed['seed']}: `{seed['gram']['digest']}`" for seed in record["seeds"]]
    return "\n".join([_table(header, rows, note), "", *finals])


def _forgetting(record: Record) -> str:
    unit, rows = record.forgetting_unit(), []
    units = PLURALS[unit]
    for arm in record.learners():
        fallen = record.by_seed(arm, f"{unit}_forgetting")
        seed, label = np.unravel_index(fallen.argmax(), fallen.shape)
        worst = _percent(fallen[seed, label])
        if fallen.any():
            worst += f" ({_escaped(record['data'][units][label])}, seed {seed})"
        below = _listed(record.by_seed(arm, f"{units}_below_best"))
        counts = f"{below} of {record.by_seed(arm, f'older_{units}')[0]}"
        rows.append([NAMES[arm], _spread(record.by_seed(arm, "mean_forgetting")), worst, counts])
    note = (
        f"How far a {unit} ended below its own best accuracy, in points, over the {units} taught "
        "before the last task."
    )
    return _table(["", "mean", f"worst {unit}", f"{units} below their best, by seed"], rows, note)


def _matrix(record: Record) -> str:
    n_tasks = record["settings"]["tasks"]
    rows = []
    for step in range(n_tasks):
        means = record.by_seed("gram", "accuracy_matrix", step).mean(axis=0)
        cells = [_percent(mean, digits=1) for mean in means]
        rows.append([step + 1, *cells, *[""] * (n_tasks - len(cells))])
    return _table(["after task", *range(1, n_tasks + 1)], rows)


def _data_efficiency(record: Record) -> str:
    settings = record["settings"]
    rows = []
    for index, shots in enumerate(settings["shots"]):
        scores = [_spread(record.by_seed("data_efficiency", index, arm)) for arm in FEW_SHOT_ARMS]
        rows.append([shots, *scores, _listed(record.by_seed("data_efficiency", index, "steps"))])
    scores = [_spread(record.by_seed(arm, "final_accuracy")) for arm in FEW_SHOT_ARMS]
    rows.append(["all", *scores, _listed(record.by_seed("backprop", "steps"))])
    note = ""
    if left_out := settings["shots_left_out"]:
        note = f"Left out, as the smallest class has fewer training examples: {_listed(left_out)}."
    header = ["examples a class", *(NAMES[arm] for arm in FEW_SHOT_ARMS), "its steps, by seed"]
    return _table(header, rows, note)


def _limits(record: Record) -> str:
    settings = record["settings"]
    limits = [
        "Equal to the joint fit does not mean that nothing is forgotten. The readout is solved "
        "again after each task, so an old class can lose rows to a new one.",
        "The gap to the controls mixes head, optimiser and order. It does not isolate order.",
        "The features are 7-bit roundings of the cosines. The unrounded joint fit shows the cost "
        "at these settings; it is larger at very small gamma and alpha.",
        "The statistics belong to one encoder and one feature map. Change either and they are "
        "void.",
        "The readout is small but the learner is not: its sums grow as the square of R, and a "
        "solve needs as much memory again.",
    ]
    if settings.get("baselines"):
        limits.append(
            "The baselines are the heads only, on frozen features. Their papers also train or "
            "adapt the encoder, so these are not the figures that the papers report."
        )
    if settings["scaling"] == "standard":
        limits.append(
            "Standard scaling sees the whole training pool before the first task, in every arm "
            "and with any number of examples a class, so this preset is not strictly online."
        )
    return "\n".join(_paragraph(f"- {limit}", indent="  ") for limit in limits)


def _costs(record: Record) -> str:
    """Empty for the oldest records, which measured none."""
    rows = []
    for arm in record.arms("seconds"):
        tuned = arm in record.arms("tuning_seconds")
        seconds, size = (record.by_seed(arm, key).mean() for key in ("seconds", "bytes"))
        tuning = _amount(record.by_seed(arm, "tuning_seconds").mean()) if tuned else ""
        rows.append([NAMES[arm], _amount(seconds), tuning, _amount(size / 1e6)])
    if not rows:
        return ""
    machine = record["environment"]
    checks = sum(record.by_seed(arm, "check_seconds").mean() for arm in JOINT_FITS)
    note = (
        f"On {_escaped(machine['processor'])} (cores: {machine['cores']}), with the "
        f"{machine['backend']} back end. The time covers learning each task and the test after "
        "it. The bytes are what an arm must keep to predict and to learn another task. The two "
        f"joint fits are checks that start from the Gram learner, and took {_amount(checks)} s."
    )
    if "logistic" in record.arms():
        note += " Logistic regression is fitted and tested once, and must keep every row."
    return _table(["", "learn and test, s", "tuning, s", "kept, MB"], rows, note)


def _tuning(record: Record) -> str:
    parts = [
        _paragraph(
            "Final accuracy, %, on a tenth of the training rows, held out. Each head is then "
            "trained again on all the rows with its best setting. No test row has a part in the "
            "choice. The Gram learner is not tuned: it has the preset's settings."
        ),
        _search(record, "backprop", "steps a task", "step_search", "steps"),
    ]
    for arm in record.arms("search"):
        parts.append(_search(record, arm, record["seeds"][0][arm]["tuned"], "search", "value"))
    if "logistic" in record.arms() and not record.by_seed("logistic", "converged").all():
        parts.append("Logistic regression reached its limit of iterations before it converged.")
    if "ranpac" in record.arms():
        rows = [
            [seed["seed"], _listed(f"{ridge:g}" for ridge in seed["ranpac"]["ridges"])]
            for seed in record["seeds"]
        ]
        parts.append("RanPAC runs its own search, on each task's rows.")
        parts.append(_table(["seed", "ridge after each task"], rows))
    return "\n\n".join(parts)


def _search(record: Record, arm: str, setting: str, key: str, value: str) -> str:
    searches = [
        {tried[value]: tried["validation_accuracy"] for tried in seed[arm][key]}
        for seed in record["seeds"]
    ]
    values = sorted(set().union(*searches))
    rows = [
        [f"seed {seed}", *(_percent(search[v], digits=1) if v in search else "" for v in values)]
        for seed, search in enumerate(searches)
    ]
    return _table([f"{NAMES[arm]}: {setting}", *(f"{v:g}" for v in values)], rows)


def matrix_csv(record: Record) -> str:
    """A row for each arm, seed and task learned. Accuracies are fractions of 1."""
    n_tasks = record["settings"]["tasks"]
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    tasks = [f"task_{task + 1}" for task in range(n_tasks)]
    writer.writerow(["arm", "seed", "after_task", "classes_so_far", *tasks])
    for arm in record.learners():
        for seed in record["seeds"]:
            for step, row in enumerate(seed[arm]["accuracy_matrix"]):
                so_far, blanks = seed[arm]["accuracy_after_task"][step], [""] * (n_tasks - len(row))
                writer.writerow([arm, seed["seed"], step + 1, so_far, *row, *blanks])
    return text.getvalue()


def latex_table(record: Record) -> str:
    """A `table` environment, for `\\input` in a document that loads booktabs."""
    columns = {
        "Final (%)": ("final_accuracy", _spread),
        "Average (%)": ("average_incremental_accuracy", _spread),
        "Forgetting": ("mean_forgetting", _spread),
        "Time (s)": ("seconds", lambda seconds: _amount(seconds.mean())),
        "Kept (MB)": ("bytes", lambda sizes: _amount(sizes.mean() / 1e6)),
    }
    columns = {title: column for title, column in columns.items() if record.arms(column[0])}
    rows = [["Head", *columns]]
    for arm in (arm for arm in record.arms() if arm not in JOINT_FITS):
        cells = (
            show(record.by_seed(arm, key)) if arm in record.arms(key) else "--"
            for key, show in columns.values()
        )
        rows.append([NAMES[arm], *cells])
    sides = ["left", *["right"] * len(columns)]
    grid = tabulate(rows, "firstrow", "latex_booktabs", disable_numparse=True, colalign=sides)
    lines = [
        r"% Needs \usepackage{booktabs}",
        r"\begin{table}",
        r"\centering",
        rf"\caption{{{_caption(record).translate(_LATEX)}}}",
        grid.replace("±", r"$\pm$"),
        r"\end{table}",
    ]
    return "\n".join(lines) + "\n"


def _caption(record: Record) -> str:
    name, seeds = " ".join(record["data"]["name"].split()), len(record["seeds"])
    runs = "One seed" if seeds == 1 else f"Mean ± standard deviation of {seeds} seeds"
    return (
        f"Heads on the frozen features of {name}: {_protocol(record)}, "
        f"{record['settings']['n_components']:,} random features. {runs}."
    )


def _protocol(record: Record) -> str:
    """In words. The oldest records have neither a class order nor a blurry share."""
    settings, sizes = record["settings"], [len(task) for task in record["seeds"][0]["tasks"]]
    words = f"{len(record['data']['classes']):,} classes in {len(sizes)} tasks"
    if "tasks" in record["data"]:
        return f"{words} that the file gives"
    if len(set(sizes)) > 1:
        words += f" of {_listed(sizes)}"
    if settings.get("class_order"):
        words += ", in a fixed order"
    if blurry := settings.get("blurry"):
        words += f", blurry ({blurry}% of a class's rows come in other tasks)"
    return words


def _percent(fraction: float, digits: int = 2) -> str:
    return f"{100 * fraction:.{digits}f}"


def _spread(fractions: np.ndarray) -> str:
    mean = _percent(fractions.mean())
    return mean if len(fractions) == 1 else f"{mean} ± {_percent(fractions.std(ddof=1))}"


def _amount(value: float) -> str:
    """Three digits, or the whole number if that has more. Never an exponent."""
    if value >= 100:
        return f"{value:,.0f}"
    return np.format_float_positional(value, precision=3, fractional=False, trim="-")


def _listed(items: Iterable[Any]) -> str:
    return ", ".join(map(str, items))


def _escaped(text: str) -> str:
    """The user's text on one line, with nothing that Markdown would act on."""
    return _MARKDOWN.sub(r"\\\g<0>", " ".join(text.split()))


def _paragraph(text: str, indent: str = "") -> str:
    return textwrap.fill(text, 100, subsequent_indent=indent, break_on_hyphens=False)


def _table(header: Sequence[Any], rows: Sequence[Sequence[Any]], note: str = "") -> str:
    grid = tabulate(rows, list(map(str, header)), tablefmt="github", disable_numparse=True)
    return f"{grid}\n\n{_paragraph(note)}".rstrip()
