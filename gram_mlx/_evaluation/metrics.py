"""How well predictions agree with labels. `METRICS` has an object for each task."""

import math
from abc import ABC, abstractmethod
from collections import Counter
from dataclasses import dataclass, field
from itertools import compress
from typing import Any, NamedTuple

import numpy as np

from gram_mlx._engine.features.arrays import slices
from gram_mlx._engine.features.labels import Label
from gram_mlx._engine.features.rows import objects

#: Figures by name. An undefined one, such as the precision of a class never predicted, is None.
Figures = dict[str, Any]

#: When a figure has no value.
UNDEFINED = {
    "accuracy": "where there is no example",
    "answered_accuracy": "where nothing is answered",
    "precision": "where nothing is predicted",
    "recall": "where there is no example",
    "average_precision": "where there is no example",
    "mean_average_precision": "where no example has a tag",
    "micro_precision": "where no tag is predicted",
    "micro_recall": "where no example has a tag",
    "micro_f1": "where no tag is labelled or predicted",
    "macro_f1": "where no example has a tag",
    "r2": "where all the labels are equal",
}

_Z_95 = 1.959964
_FEWEST_FOR_INTERVAL = 10
#: A number is a mistake when its error is over this many times the typical error.
_MISTAKE_ERRORS = 2.0
_SCORES_AT_ONCE = 2**20


class Outputs(NamedTuple):
    """What a model said of some examples."""

    #: Its classes, tags or targets.
    columns: np.ndarray
    #: A row for each example, as `Metrics.condense` gives it.
    values: np.ndarray
    #: The score that a tag must reach.
    threshold: float | None = None
    #: For each example, whether the model would decline to answer. None if that is not known.
    unsure: np.ndarray | None = None
    #: For numbers, half the width of each one's interval.
    half_widths: np.ndarray | None = None


@dataclass(frozen=True, kw_only=True)
class Measures:
    overall: Figures
    #: The overall figures of the best fixed answer, which ignores the example.
    baseline: Figures
    per_label: dict[Label, Figures]
    confusions: list[tuple[Label, Label, int]] = field(default_factory=list)
    labels: np.ndarray
    predictions: np.ndarray
    #: The positions of the wrong examples, and of those to list, in order of falling `severity`.
    mistakes: np.ndarray
    worst: np.ndarray
    severity: np.ndarray
    #: For each example, or for each of its targets, on a scale that is the same for every model.
    losses: np.ndarray


class Metrics(ABC):
    task: str
    #: What a column of the scores stands for.
    noun: str
    #: The overall figures with their meanings. The first is the headline.
    meanings: tuple[tuple[str, str], ...]
    #: The overall figure that has a 95% interval, and the name of that interval.
    estimated: tuple[str, str]
    #: The figures shown for each label, and the one of them by which two models are compared.
    columns: tuple[str, ...]
    compared: str
    #: What one of `Measures.worst` is called, and how to read its `cells`.
    worst_noun, legend = "mistake", ""

    @property
    def main(self) -> str:
        return self.meanings[0][0]

    def condense(self, scores: np.ndarray) -> np.ndarray:
        """As much of the (n, C) scores as `measure` needs."""
        return scores

    @abstractmethod
    def measure(self, labels: np.ndarray, outputs: Outputs) -> Measures: ...

    def worsening(self, now: Measures, before: Measures) -> np.ndarray:
        """For each example (n, 1), or each target: above 0 if it got worse, below 0 if better."""
        return (now.losses - before.losses)[:, None]

    @abstractmethod
    def cells(self, measures: Measures, at: int, before: Measures | None = None) -> Figures:
        """One example's label beside its prediction, and that of an older model, by heading."""

    @abstractmethod
    def as_json(self, label: Any) -> Any:
        """Classes and tags are text here, whatever their type in the model."""


class ClassMetrics(Metrics):
    task, noun = "classes", "class"
    meanings = (
        ("accuracy", "The share of examples that get their own class."),
        ("macro_f1", "The mean of the classes' F1. A rare class counts as much as a common one."),
        ("answered", "The share of examples on which the model is not unsure."),
        ("answered_accuracy", "The share of those that get their own class."),
    )
    estimated = ("accuracy", "interval")
    columns = ("examples", "precision", "recall", "interval", "f1")
    compared = "accuracy"

    def condense(self, scores: np.ndarray) -> np.ndarray:
        """The winning column, and a severity: a mistake is worse the higher its score."""
        return np.column_stack([scores.argmax(axis=1), scores.max(axis=1)])

    def measure(self, labels: np.ndarray, outputs: Outputs) -> Measures:
        winners, severity = outputs.values.T
        predictions = outputs.columns[winners.astype(int)]
        pairs = list(zip(labels.tolist(), predictions.tolist(), strict=True))
        wrong = np.array([label != guess for label, guess in pairs])
        given, predicted = Counter(labels.tolist()), Counter(predictions.tolist())
        hits = Counter(label for label, _ in compress(pairs, ~wrong))
        per_class = {
            label: {
                "examples": given[label],
                **_accuracy(hits[label], given[label]),
                **_retrieval(hits[label], given[label], predicted[label]),
            }
            for label in sorted(given | predicted, key=str)
        }
        overall = _accuracy(hits.total(), len(labels)) | {"macro_f1": _mean(per_class, "f1")}
        classes, is_mistake = set(outputs.columns.tolist()), wrong
        is_unknown = np.array([label not in classes for label, _ in pairs])
        if outputs.unsure is not None:
            answered, known = ~outputs.unsure, ~is_unknown
            # Declining to answer is the right thing to do with an input of no class.
            is_mistake = wrong & (answered | known)
            overall |= {
                "answered": float(answered.mean()),
                "answered_accuracy": _share(~wrong[answered]),
                "known_accuracy": _share(~wrong[known]),
                "unknown": int(is_unknown.sum()),
                "unknown_caught": int((is_unknown & outputs.unsure).sum()),
            }
        commonest, mistakes = max(given.values()) / len(labels), _ranked(severity, is_mistake)
        confusions = Counter(compress(pairs, is_mistake)).most_common()
        return Measures(
            overall=overall,
            baseline={"accuracy": commonest, "macro_f1": _f1_of_always(commonest) / len(given)},
            per_label=per_class,
            confusions=[(*pair, times) for pair, times in confusions],
            labels=labels,
            predictions=predictions,
            mistakes=mistakes,
            worst=mistakes,
            severity=severity,
            losses=wrong.astype(float),
        )

    def cells(self, measures: Measures, at: int, before: Measures | None = None) -> Figures:
        return {"label": str(measures.labels[at]), "predicted": str(measures.predictions[at])}

    def as_json(self, label: Any) -> str:
        return str(label)


class TagMetrics(Metrics):
    task, noun = "tags", "tag"
    meanings = (
        (
            "mean_average_precision",
            "How well a tag's scores put its examples before the rest, averaged over the tags. "
            "It ignores the threshold, and a rare tag counts as much as a common one.",
        ),
        ("micro_precision", "The share of the predicted tags that are right."),
        ("micro_recall", "The share of the labelled tags that are predicted."),
        (
            "micro_f1",
            "The harmonic mean of those two. It depends on the threshold, and common tags count "
            "most, so it can be far from the mean average precision.",
        ),
        ("macro_f1", "The mean of the tags' own F1. A rare tag counts as much as a common one."),
    )
    estimated = ("micro_f1", "micro_f1_interval")
    columns = ("examples", "predicted", "precision", "recall", "f1", "average_precision")
    compared = "f1"
    legend = "A missing tag is labelled but not predicted, and an extra one the reverse."

    def condense(self, scores: np.ndarray) -> np.ndarray:
        return scores.astype(np.float32)

    def measure(self, labels: np.ndarray, outputs: Outputs) -> Measures:
        """An example's severity is how far the score of its worst tag is past the threshold."""
        from sklearn.metrics import average_precision_score

        known, threshold = outputs.columns.tolist(), outputs.threshold or 0.0
        unknown = sorted({tag for row in labels for tag in row} - set(known), key=str)
        tags, scores = [*known, *unknown], outputs.values
        given, counts = tag_matrix(labels, tags), np.zeros((3, len(tags)), int)
        losses, sizes, severity = np.empty((3, len(labels)))
        predictions: list[tuple[Label, ...]] = []
        padding = [(0, 0), (0, len(unknown))]  # A tag that the model lacks is never predicted.
        for part in slices(len(labels), 1 + _SCORES_AT_ONCE // (1 + len(tags))):
            has, predicted = given[part], np.pad(scores[part] >= threshold, padding)
            margins = np.pad(scores[part], padding) - threshold
            counts += [each.sum(axis=0) for each in (has & predicted, has, predicted)]
            losses[part] = (has != predicted).sum(axis=1)
            sizes[part] = has.sum(axis=1) + predicted.sum(axis=1)
            severity[part] = np.where(has, -margins, margins).max(axis=1, initial=-1)
            predictions += [tuple(known[at] for at in np.flatnonzero(row)) for row in predicted]

        def average_precision(at: int) -> float | None:
            own = scores[:, at] if at < len(known) else np.zeros(len(labels))
            return float(average_precision_score(given[:, at], own)) if counts[1, at] else None

        per_tag = {
            tag: {
                "examples": int(counts[1, at]),
                "predicted": int(counts[2, at]),
                **_retrieval(*counts[:, at].tolist()),
                "average_precision": average_precision(at),
            }
            for at, tag in enumerate(tags)
            if counts[:, at].any()
        }
        mistakes = _ranked(severity, losses > 0)
        pooled = _retrieval(*counts.sum(axis=1).tolist())
        return Measures(
            overall={
                "mean_average_precision": _mean(per_tag, "average_precision"),
                **{f"micro_{name}": value for name, value in pooled.items()},
                # Micro F1 is 1 - (missing + extra) / (labelled + predicted).
                "micro_f1_interval": _ratio_interval(losses[:, None], sizes[:, None], lowest=0),
                "macro_f1": _mean(per_tag, "f1"),
                **_accuracy(len(labels) - len(mistakes), len(labels)),
            },
            baseline=self._baseline(counts[1][counts[1] > 0], len(labels)),
            per_label=per_tag,
            labels=labels,
            predictions=objects(predictions),
            mistakes=mistakes,
            worst=mistakes,
            severity=severity,
            losses=losses,
        )

    def cells(self, measures: Measures, at: int, before: Measures | None = None) -> Figures:
        label, predicted = measures.labels[at], measures.predictions[at]
        return {
            "agreed": tuple(str(tag) for tag in label if tag in predicted),
            "missing": tuple(str(tag) for tag in label if tag not in predicted),
            "extra": tuple(str(tag) for tag in predicted if tag not in label),
            "older model": label_text(before.predictions[at]) if before else "",
        }

    def as_json(self, label: Any) -> list[str]:
        return list(map(str, label))

    @staticmethod
    def _baseline(counts: np.ndarray, examples: int) -> Figures:
        """For micro F1 the best fixed answer is the k commonest tags, and for macro F1 all."""
        if not len(counts):
            return {}
        hits, shares = np.sort(counts)[::-1].cumsum().tolist(), counts / examples
        return {
            "mean_average_precision": float(shares.mean()),
            "micro_f1": max(2 * some / (hits[-1] + k * examples) for k, some in enumerate(hits, 1)),
            "macro_f1": float(_f1_of_always(shares).mean()),
        }


class NumberMetrics(Metrics):
    task, noun = "numbers", "target"
    meanings = (
        ("r2", "The share of the variance that is explained. Below 0, the mean would do better."),
        ("mean_absolute_error", "The mean size of an error, in the target's units."),
        ("root_mean_squared_error", "Like that, but large errors count for more."),
        ("largest_error", "That of the worst example."),
        ("coverage", "The share of labels that lie within the model's 90% intervals."),
        ("answered", "The share of examples on which the model is not unsure."),
    )
    estimated = ("r2", "r2_interval")
    columns = ("r2", "mean_absolute_error", "root_mean_squared_error", "largest_error")
    compared = "r2"
    worst_noun, legend = "largest error", "An error is the prediction minus the label."

    def measure(self, labels: np.ndarray, outputs: Outputs) -> Measures:
        """An example's severity is its largest error, over the typical error of that target."""
        given, predicted = np.array(labels.tolist(), float), outputs.values
        if given.shape != predicted.shape:
            raise ValueError(
                f"The model predicts {predicted.shape[1]} numbers, and the examples have "
                f"{given.shape[1]}. Give the same targets."
            )
        errors, deviations = np.abs(predicted - given), given - given.mean(axis=0)
        rmse, spread = _root_mean_square(errors), _root_mean_square(deviations)
        spread[given.min(axis=0) == given.max(axis=0)] = 0  # Not the rounding error of the mean.
        per_target: dict[Label, Figures] = {}
        for at, name in enumerate(outputs.columns.tolist()):
            ratio = float(rmse[at]) / float(spread[at]) if spread[at] else None
            per_target[name] = {
                "r2": None if ratio is None else 1 - ratio * ratio,
                "mean_absolute_error": float(errors[:, at].mean()),
                "root_mean_squared_error": float(rmse[at]),
                "largest_error": float(errors[:, at].max()),
            }
        # A model that is worse than the mean must not make its own errors look ordinary.
        typical = np.where(spread, np.minimum(rmse, spread), rmse)
        severity = (errors / np.where(typical, typical, 1)).max(axis=1)

        with np.errstate(over="ignore"):
            squares = [
                (part[:, spread > 0] / spread[spread > 0]) ** 2 for part in (errors, deviations)
            ]
        overall = {
            "r2": _mean(per_target, "r2"),
            "r2_interval": _ratio_interval(squares[0], squares[1]),
        }
        if outputs.half_widths is not None and outputs.unsure is not None:
            overall["coverage"] = float((errors <= outputs.half_widths).mean())
            overall["answered"] = float((~outputs.unsure).mean())
        baseline = {"r2": 0.0}
        if len(per_target) == 1:  # Several targets have no unit in common.
            overall |= next(iter(per_target.values()))
            given, predicted = given[:, 0], predicted[:, 0]
            baseline["mean_absolute_error"] = float(np.abs(given - np.median(given)).mean())
            baseline["root_mean_squared_error"] = float(spread[0])
            baseline["largest_error"] = float(np.ptp(given / 2))
        return Measures(
            overall=overall,
            baseline=baseline,
            per_label=per_target,
            labels=given,
            predictions=predicted,
            mistakes=_ranked(severity, severity > _MISTAKE_ERRORS),
            worst=_ranked(severity, severity > 0),
            severity=severity,
            losses=errors,
        )

    def worsening(self, now: Measures, before: Measures) -> np.ndarray:
        """Every error changes a little, so only changes beyond the older mean error count."""
        usual = before.losses.mean(axis=0)
        growth = (now.losses - before.losses) / np.where(usual, usual, 1)
        return np.where(np.abs(now.losses - before.losses) > usual, growth, 0)

    def cells(self, measures: Measures, at: int, before: Measures | None = None) -> Figures:
        """Of several targets, the one that is furthest off, or that got worse by most."""
        usual = [each["root_mean_squared_error"] or 1 for each in measures.per_label.values()]
        sizes = self.worsening(measures, before)[at] if before else measures.losses[at] / usual
        target = int(sizes.argmax())

        def value(values: np.ndarray) -> float:
            return float(np.atleast_1d(values[at])[target])

        error = value(measures.predictions) - value(measures.labels)
        return {
            "target": str(list(measures.per_label)[target]),
            "label": label_text(value(measures.labels)),
            "predicted": label_text(value(measures.predictions)),
            "error": f"{'+' if error > 0 else ''}{_number(error)}",
            "older model": label_text(value(before.predictions)) if before else "",
        }

    def as_json(self, label: Any) -> Any:
        return label.tolist()


METRICS = {each.task: each for each in (ClassMetrics(), TagMetrics(), NumberMetrics())}


def tag_matrix(labels: np.ndarray, tags: list[Label]) -> np.ndarray:
    """Whether each example has each of these tags."""
    index = {tag: at for at, tag in enumerate(tags)}
    matrix = np.zeros((len(labels), len(tags)), bool)
    for row, own in zip(matrix, labels, strict=True):
        row[[index[tag] for tag in own if tag in index]] = True
    return matrix


def wilson_interval(hits: int, trials: int) -> tuple[float, float]:
    """A 95% interval for a share, which stays sensible for few trials and at 0 or 100%."""
    centre = hits + _Z_95**2 / 2
    reach = _Z_95 * math.sqrt(hits * (trials - hits) / trials + _Z_95**2 / 4)
    total = trials + _Z_95**2
    return max(0.0, (centre - reach) / total), min(1.0, (centre + reach) / total)


def heading(name: str) -> str:
    """What a reader sees a figure called."""
    special = {
        "interval": "95% interval",
        "answered_accuracy": "accuracy when answered",
        "r2": "R²",
    }
    return special.get(name) or name.replace("_", " ").replace("f1", "F1")


def figure_text(figures: Figures, name: str) -> str:
    value = figures.get(name)
    if value is None:
        return "-"
    if name in ("examples", "predicted"):
        return f"{value:,}"
    if name == "r2_interval":
        return " to ".join(figure_text({"r2": end}, "r2") for end in value)
    if name.endswith("interval"):
        return f"{100 * value[0]:.1f} to {value[1]:.1%}"
    if name == "r2":
        return f"{value:.3f}" if value > -1000 else f"{value:.3g}"
    return _number(value) if name.endswith("error") else f"{value:.1%}"


def label_text(label: Any) -> str:
    """A class, a set of tags, a number or several."""
    if isinstance(label, tuple | np.ndarray):
        return ", ".join(map(label_text, label)) or "(none)"
    return _number(label, 7) if isinstance(label, float) else str(label)


def _number(value: float, digits: int = 4) -> str:
    return f"{value:.0f}" if 10**digits <= abs(value) < 1e12 else f"{value:.{digits}g}"


def _ranked(severity: np.ndarray, included: np.ndarray) -> np.ndarray:
    order = np.argsort(-severity, kind="stable")
    return order[included[order]]


def _root_mean_square(columns: np.ndarray) -> np.ndarray:
    # hypot does not overflow where a sum of squares would.
    return np.hypot.reduce(columns, initial=0) / math.sqrt(len(columns))


def _ratio_interval(
    losses: np.ndarray, sizes: np.ndarray, lowest: float = -math.inf
) -> tuple[float, float] | None:
    """A 95% interval for 1 - sum(losses) / sum(sizes), averaged over the columns of the two.

    The standard error is by the delta method. The interval is symmetric in the logarithm of the
    ratio, whose distribution is less skewed than the ratio's own.
    """
    from scipy.special import stdtrit

    rows = len(losses)
    if rows < _FEWEST_FOR_INTERVAL or not 0 < losses.sum() < math.inf:
        return None
    ratios = losses.mean(axis=0) / sizes.mean(axis=0)
    influence = ((losses - ratios * sizes) / sizes.mean(axis=0)).mean(axis=1) / ratios.mean()
    factor = math.exp(stdtrit(rows - 1, 0.975) * influence.std(ddof=1) / math.sqrt(rows))
    return max(lowest, 1 - float(ratios.mean()) * factor), 1 - float(ratios.mean()) / factor


def _accuracy(hits: int, trials: int) -> Figures:
    if not trials:
        return {"accuracy": None, "interval": None}
    return {"accuracy": hits / trials, "interval": wilson_interval(hits, trials)}


def _share(are_true: np.ndarray) -> float | None:
    return float(are_true.mean()) if len(are_true) else None


def _retrieval(hits: int, given: int, predicted: int) -> Figures:
    return {
        "precision": hits / predicted if predicted else None,
        "recall": hits / given if given else None,
        "f1": 2 * hits / (given + predicted) if given + predicted else None,
    }


def _f1_of_always(share: Any) -> Any:
    """The F1 of always predicting a label that this share of the examples have."""
    return 2 * share / (1 + share)


def _mean(per_label: dict[Label, Figures], name: str) -> float | None:
    """Over the labels that have examples."""
    values = [each[name] for each in per_label.values() if each.get("examples", 1)]
    values = [value for value in values if value is not None]
    return sum(values) / len(values) if values else None
