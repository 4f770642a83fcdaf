"""An evaluation or an audit in sentences and tables, which the terminal and the page share."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from gram_mlx._evaluation.audit import Audit
from gram_mlx._evaluation.evaluation import Evaluation
from gram_mlx._evaluation.metrics import Figures

#: The heading of each figure, in the order of the columns.
HEADINGS = {
    "examples": "examples",
    "accuracy": "accuracy",
    "interval": "95% interval",
    "precision": "precision",
    "recall": "recall",
    "f1": "F1",
    "average_precision": "average precision",
    "mean_average_precision": "mean average precision",
    "micro_precision": "micro precision",
    "micro_recall": "micro recall",
    "micro_f1": "micro F1",
    "macro_f1": "macro F1",
    "r2": "R²",
    "mean_absolute_error": "mean absolute error",
    "root_mean_squared_error": "root mean squared error",
    "largest_error": "largest error",
}
#: For each task, the figure that matters most, and what its columns are.
MAIN_FIGURE = {"classes": "accuracy", "tags": "mean_average_precision", "numbers": "r2"}
NOUNS = {"classes": "class", "tags": "tag", "numbers": "target"}


@dataclass(frozen=True)
class Table:
    header: list[str]
    rows: list[list[str]]
    #: The columns that hold numbers.
    right: tuple[int, ...] = ()


def figure(name: str, value: Any) -> str:
    if value is None:
        return "-"
    if name == "examples":
        return f"{value:,}"
    if name == "interval":
        return f"{100 * value[0]:.1f} to {value[1]:.1%}"
    if name == "r2":
        return f"{value:.3f}" if value > -1000 else f"{value:.3g}"
    return _number(value) if name.endswith("error") else f"{value:.1%}"


def headline(found: Evaluation) -> str:
    name = MAIN_FIGURE[found.task]
    words = f"leave-one-out {HEADINGS[name]}" if isinstance(found, Audit) else HEADINGS[name]
    text = f"{words[0].upper()}{words[1:]} {figure(name, found.metrics[name])}"
    return f"{text} on {_count(len(found.ids), 'example')}."


def other_figures(found: Evaluation) -> dict[str, str]:
    """Heading and value of each overall figure but the headline's."""
    names = [name for name in HEADINGS if name in found.metrics and name != MAIN_FIGURE[found.task]]
    if found.task == "tags":
        names = [name for name in names if name not in ("accuracy", "interval")]
    return {HEADINGS[name]: figure(name, found.metrics[name]) for name in names}


def caveats(found: Evaluation) -> list[str]:
    """What makes the figures better or worse than those of new examples would be."""
    if not isinstance(found, Audit):
        learned = (
            f"The model has learned {found.learned:,} of these {len(found.ids):,} examples, so "
            "the figures flatter it. Test on new examples, or use `audit`, which needs none."
        )
        return [learned] if found.learned else []
    notes = []
    if found.duplicates:
        copies = _count(sum(map(len, found.duplicates)), "example")
        note = (
            f"{copies} have a duplicate, which stays when one is left out: that flatters the model."
        )
        if (rest := found.metrics.get("accuracy_without_duplicates")) is not None:
            note += f" Of the others, {rest:.1%} are right."
        if split := sum(len(_labels(found, group)) > 1 for group in found.duplicates):
            note += f" The labels disagree in {_count(split, 'set')} of duplicates."
        notes.append(note)
    if lone := sum(figures.get("examples") == 1 for figures in found.per_label.values()):
        notes.append(
            f"{_count(lone, NOUNS[found.task])} with only one example: when that is left out, "
            "nothing remains to learn from. Add examples, or check the spelling."
        )
    return notes


def weakest_first(found: Evaluation) -> list[tuple[Any, Figures]]:
    if found.task == "numbers":
        return list(found.per_label.items())
    return sorted(found.per_label.items(), key=lambda item: item[1]["f1"])


def label_table(found: Evaluation, entries: list[tuple[Any, Figures]]) -> Table:
    """A class's accuracy is its recall, so one column serves for both."""
    present = entries[0][1].keys() - {"accuracy"} if entries else ()
    names = [name for name in HEADINGS if name in present and name != "interval"]
    if "interval" in present:
        names.insert(names.index("recall") + 1, "interval")
    rows = [
        [str(label), *(figure(name, figures[name]) for name in names)] for label, figures in entries
    ]
    header = [NOUNS[found.task], *(HEADINGS[name] for name in names)]
    return Table(header, rows, tuple(range(1, len(header))))


def confusion_table(found: Evaluation, most: int) -> Table:
    rows = [
        [str(label), str(other), f"{times:,}", f"{times / found.per_label[label]['examples']:.0%}"]
        for label, other, times in found.confusions[:most]
    ]
    return Table(["class", "taken for", "examples", "of the class"], rows, (2, 3))


def mistake_table(found: Evaluation, most: int) -> Table:
    shown = found.mistakes[:most]
    rows = [
        [found.ids[at], as_text(found.labels[at]), as_text(found.predictions[at])] for at in shown
    ]
    if not isinstance(found, Audit):
        return Table(["mistake", "label", "predicted"], rows)
    rows = [[*row, f"{found.suspicion[at]:.2f}"] for row, at in zip(rows, shown, strict=True)]
    return Table(["suspect", "label", "likelier", "suspicion"], rows, (3,))


def duplicate_table(found: Audit, most: int) -> Table:
    """Those whose labels disagree come first."""
    groups = sorted(found.duplicates, key=lambda group: -len(_labels(found, group)))[:most]
    rows = [
        [", ".join(found.ids[at] for at in group[:5]), f"{len(group):,}", " / ".join(labels[:5])]
        for group in groups
        for labels in [_labels(found, group)]
    ]
    return Table(["duplicates", "copies", "labels"], rows, (1,))


def text_of(found: Evaluation, at: int, most: int) -> str | None:
    """The start of an example, if it is a text."""
    example = found._examples.get(at)
    if not isinstance(example, str):
        return None
    return example if len(example) <= most else f"{example[: most - 3]}..."


def as_text(label: Any) -> str:
    """A class, a set of tags, a number or several."""
    if isinstance(label, tuple | np.ndarray):
        return ", ".join(map(as_text, label)) or "(none)"
    return _number(label, 7) if isinstance(label, float) else str(label)


def _labels(found: Evaluation, group: np.ndarray) -> list[str]:
    return list(dict.fromkeys(as_text(found.labels[at]) for at in group))


def _number(value: float, digits: int = 4) -> str:
    return f"{value:.0f}" if 10**digits <= abs(value) < 1e12 else f"{value:.{digits}g}"


def _count(number: int, thing: str) -> str:
    if number == 1:
        return f"1 {thing}"
    return f"{number:,} {thing}es" if thing.endswith("s") else f"{number:,} {thing}s"
