"""How well predictions agree with labels. `METRICS` has an object for each task."""

import math
from abc import ABC, abstractmethod
from collections import Counter
from dataclasses import dataclass, field
from itertools import compress
from typing import Any, NamedTuple

import numpy as np

from gram_mlx._engine.features.labels import Label
from gram_mlx._engine.features.rows import objects

#: Figures by name. An undefined one, such as the precision of a class never predicted, is None.
Figures = dict[str, Any]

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

_Z_95 = 1.959964
_FEWEST_FOR_INTERVAL = 10
#: A number is a mistake when its error is over this many times the typical error.
_MISTAKE_ERRORS = 2.0


class Outputs(NamedTuple):
    """What a model said of some examples."""

    #: Its classes, tags or targets.
    columns: np.ndarray
    #: A row for each example, as `Metrics.condense` gives it.
    values: np.ndarray
    #: The score that a tag must reach.
    threshold: float | None = None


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
    #: For each example, on a scale that is the same for every model.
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
    #: What one of `Measures.worst` is called, and how to read the cells of `contrast`.
    worst_noun, legend = "mistake", ""

    @property
    def main(self) -> str:
        return self.meanings[0][0]

    def condense(self, scores: np.ndarray) -> np.ndarray:
        """As much of the (n, C) scores as `measure` needs."""
        return scores

    @abstractmethod
    def measure(self, labels: np.ndarray, outputs: Outputs) -> Measures: ...

    @abstractmethod
    def contrast(self, label: Any, predicted: Any, per_label: dict[Label, Figures]) -> Figures:
        """One example's label beside its prediction, as cells by heading."""

    @abstractmethod
    def as_json(self, label: Any) -> Any:
        """Classes and tags are text here, whatever their type in the model."""


class ClassMetrics(Metrics):
    task, noun = "classes", "class"
    meanings = (
        ("accuracy", "The share of examples that get their own class."),
        ("macro_f1", "The mean of the classes' F1. A rare class counts as much as a common one."),
    )
    estimated = ("accuracy", "interval")
    columns = ("examples", "precision", "recall", "interval", "f1")
    compared = "accuracy"

    def condense(self, scores: np.ndarray) -> np.ndarray:
        """The winning column, and a severity: a mistake is worse the higher its score."""
        return np.column_stack([scores.argmax(axis=1), scores.max(axis=1)])

    def measure(self, labels: np.ndarray, outputs: Outputs) -> Measures:
        predictions, severity = (
            outputs.columns[outputs.values[:, 0].astype(int)],
            outputs.values[:, 1],
        )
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
            for label in sorted(given, key=str)
        }
        commonest, mistakes = max(given.values()) / len(labels), _ranked(severity, wrong)
        return Measures(
            overall=_accuracy(hits.total(), len(labels)) | {"macro_f1": _mean(per_class, "f1")},
            baseline={"accuracy": commonest, "macro_f1": _f1_of_always(commonest) / len(given)},
            per_label=per_class,
            confusions=[(*pair, n) for pair, n in Counter(compress(pairs, wrong)).most_common()],
            labels=labels,
            predictions=predictions,
            mistakes=mistakes,
            worst=mistakes,
            severity=severity,
            losses=wrong.astype(float),
        )

    def contrast(self, label: Any, predicted: Any, per_label: dict[Label, Figures]) -> Figures:
        return {"label": label, "predicted": predicted}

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
    columns = ("examples", "precision", "recall", "f1", "average_precision")
    compared = "f1"
    legend = "A missing tag is labelled but not predicted, and an extra one the reverse."

    def measure(self, labels: np.ndarray, outputs: Outputs) -> Measures:
        """An example's severity is how far the score of its worst tag is past the threshold."""
        from sklearn.metrics import average_precision_score

        known, threshold = outputs.columns.tolist(), outputs.threshold or 0.0
        unknown = sorted({tag for row in labels for tag in row} - set(known), key=str)
        index = {tag: at for at, tag in enumerate([*known, *unknown])}
        given = np.zeros((len(labels), len(index)), bool)
        for row, own in zip(given, labels, strict=True):
            row[[index[tag] for tag in own]] = True
        padding = [(0, 0), (0, len(unknown))]  # A tag that the model lacks is never predicted.
        scores = np.pad(outputs.values, padding)
        predicted = np.pad(outputs.values >= threshold, padding)

        counts = np.array([part.sum(axis=0) for part in (given & predicted, given, predicted)])
        per_tag = {
            tag: {
                "examples": int(counts[1, at]),
                **_retrieval(*counts[:, at].tolist()),
                "average_precision": float(average_precision_score(given[:, at], scores[:, at])),
            }
            for tag, at in index.items()
            if counts[1, at]
        }
        losses = (given != predicted).sum(axis=1)
        severity = np.where(given, threshold - scores, scores - threshold).max(axis=1, initial=-1)
        mistakes = _ranked(severity, losses > 0)
        pooled = _retrieval(*counts.sum(axis=1).tolist())
        # Micro F1 is 1 - (missing + extra) / (labelled + predicted).
        sizes = given.sum(axis=1) + predicted.sum(axis=1)
        return Measures(
            overall={
                "mean_average_precision": _mean(per_tag, "average_precision"),
                **{f"micro_{name}": value for name, value in pooled.items()},
                "micro_f1_interval": _ratio_interval(losses[:, None], sizes[:, None], lowest=0),
                "macro_f1": _mean(per_tag, "f1"),
                **_accuracy(len(labels) - len(mistakes), len(labels)),
            },
            baseline=self._baseline(counts[1][counts[1] > 0], len(labels)),
            per_label=per_tag,
            labels=labels,
            predictions=objects(tuple(compress(known, row)) for row in predicted),
            mistakes=mistakes,
            worst=mistakes,
            severity=severity,
            losses=losses,
        )

    def contrast(self, label: Any, predicted: Any, per_label: dict[Label, Figures]) -> Figures:
        return {
            "agreed": tuple(tag for tag in label if tag in predicted),
            "missing": tuple(tag for tag in label if tag not in predicted),
            "extra": tuple(tag for tag in predicted if tag not in label),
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
        losses = (errors / np.where(spread, spread, 1)).max(axis=1)

        with np.errstate(over="ignore"):
            squares = [
                (part[:, spread > 0] / spread[spread > 0]) ** 2 for part in (errors, deviations)
            ]
        overall = {
            "r2": _mean(per_target, "r2"),
            "r2_interval": _ratio_interval(squares[0], squares[1]),
        }
        baseline = {"r2": 0.0}
        if len(per_target) == 1:  # Several targets have no unit in common.
            overall, given, predicted = (
                overall | dict(*per_target.values()),
                given[:, 0],
                predicted[:, 0],
            )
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
            losses=losses,
        )

    def contrast(self, label: Any, predicted: Any, per_label: dict[Label, Figures]) -> Figures:
        """Of several targets, the one that is furthest off for its usual error."""
        given, predicted = np.atleast_1d(label, predicted)
        usual = [figures["root_mean_squared_error"] or 1 for figures in per_label.values()]
        at = int((np.abs(predicted - given) / usual).argmax())
        error = predicted[at] - given[at]
        return {
            "target": list(per_label)[at],
            "label": given[at],
            "predicted": predicted[at],
            "error": f"{'+' if error > 0 else ''}{_number(error)}",
        }

    def as_json(self, label: Any) -> Any:
        return label.tolist()


METRICS = {each.task: each for each in (ClassMetrics(), TagMetrics(), NumberMetrics())}


def wilson_interval(hits: int, trials: int) -> tuple[float, float]:
    """A 95% interval for a share, which stays sensible for few trials and at 0 or 100%."""
    centre = hits + _Z_95**2 / 2
    reach = _Z_95 * math.sqrt(hits * (trials - hits) / trials + _Z_95**2 / 4)
    total = trials + _Z_95**2
    return max(0.0, (centre - reach) / total), min(1.0, (centre + reach) / total)


def figure_text(figures: Figures, name: str) -> str:
    value = figures.get(name)
    if value is None:
        return "-"
    if name == "examples":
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


def plural(number: int, thing: str) -> str:
    if number == 1:
        return f"1 {thing}"
    return f"{number:,} {thing}es" if thing.endswith("s") else f"{number:,} {thing}s"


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
    return {"accuracy": hits / trials, "interval": wilson_interval(hits, trials)}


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
    values = [figures[name] for figures in per_label.values() if figures[name] is not None]
    return sum(values) / len(values) if values else None
