"""How well predictions agree with labels: for classes, for tags and for numbers."""

import math
from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from gram_mlx._features.labels import Label

#: A figure that has no meaning, such as the precision of a class never predicted, is None.
Figures = dict[str, Any]

_Z_95 = 1.959964


class Measures(NamedTuple):
    overall: Figures
    per_label: dict[Label, Figures]


def of_classes(labels: Sequence[Label], predictions: Sequence[Label]) -> Measures:
    given, predicted = Counter(labels), Counter(predictions)
    hits = Counter(a for a, b in zip(labels, predictions, strict=True) if a == b)
    per_class = {
        label: {
            "examples": given[label],
            **_accuracy(hits[label], given[label]),
            **_retrieval(hits[label], given[label], predicted[label]),
        }
        for label in sorted(given, key=str)
    }
    overall = _accuracy(hits.total(), len(labels)) | {"macro_f1": _mean(per_class, "f1")}
    return Measures(overall, per_class)


def confusions(
    labels: Sequence[Label], predictions: Sequence[Label]
) -> list[tuple[Label, Label, int]]:
    """(label, what it was taken for, how often), the most frequent first."""
    pairs = Counter((a, b) for a, b in zip(labels, predictions, strict=True) if a != b)
    return [(label, predicted, times) for (label, predicted), times in pairs.most_common()]


def of_tags(
    tags: Sequence[Label], given: np.ndarray, predicted: np.ndarray, scores: np.ndarray
) -> Measures:
    """The arrays have a column for each of `tags`. Means are over the tags that have examples."""
    from sklearn.metrics import average_precision_score

    counts = np.array([(given & predicted).sum(axis=0), given.sum(axis=0), predicted.sum(axis=0)])
    per_tag = {
        tags[at]: {
            "examples": int(counts[1, at]),
            **_retrieval(*counts[:, at].tolist()),
            "average_precision": float(average_precision_score(given[:, at], scores[:, at])),
        }
        for at in np.flatnonzero(counts[1]).tolist()
    }
    pooled = _retrieval(*counts.sum(axis=1).tolist())
    overall = {
        "mean_average_precision": _mean(per_tag, "average_precision"),
        **{f"micro_{name}": value for name, value in pooled.items()},
        "macro_f1": _mean(per_tag, "f1"),
        **_accuracy(int((given == predicted).all(axis=1).sum()), len(given)),
    }
    return Measures(overall, per_tag)


def of_numbers(names: Sequence[Label], given: np.ndarray, predicted: np.ndarray) -> Measures:
    """The arrays have a column for each of `names`. Several targets have no common unit."""
    errors = np.abs(predicted - given)
    per_target: dict[Label, Figures] = {}
    for name, column, error in zip(names, given.T, errors.T, strict=True):
        rmse, spread = root_mean_square(error), root_mean_square(column - column.mean())
        varies = column.min() < column.max()
        per_target[name] = {
            "r2": 1 - (rmse / spread) * (rmse / spread) if varies else None,
            "mean_absolute_error": float(error.mean()),
            "root_mean_squared_error": rmse,
            "largest_error": float(error.max()),
        }
    if len(names) == 1:
        return Measures(dict(per_target[names[0]]), per_target)
    return Measures({"r2": _mean(per_target, "r2")}, per_target)


def root_mean_square(values: np.ndarray) -> float:
    # hypot does not overflow where a sum of squares would.
    return float(np.hypot.reduce(values, initial=0)) / math.sqrt(len(values))


def wilson_interval(hits: int, trials: int) -> tuple[float, float]:
    """A 95% interval for a share, which stays sensible for few trials and at 0 or 100%."""
    centre = hits + _Z_95**2 / 2
    reach = _Z_95 * math.sqrt(hits * (trials - hits) / trials + _Z_95**2 / 4)
    total = trials + _Z_95**2
    return max(0.0, (centre - reach) / total), min(1.0, (centre + reach) / total)


def _accuracy(hits: int, trials: int) -> Figures:
    return {"accuracy": hits / trials, "interval": wilson_interval(hits, trials)}


def _retrieval(hits: int, given: int, predicted: int) -> Figures:
    return {
        "precision": hits / predicted if predicted else None,
        "recall": hits / given if given else None,
        "f1": 2 * hits / (given + predicted) if given + predicted else None,
    }


def _mean(per_label: dict[Label, Figures], name: str) -> float | None:
    values = [figures[name] for figures in per_label.values() if figures[name] is not None]
    return sum(values) / len(values) if values else None
