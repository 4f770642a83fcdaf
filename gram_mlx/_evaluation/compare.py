"""What got worse: two models, or one before and after an update, on the same labelled rows."""

from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np

from gram_mlx._engine.features.arrays import read_only
from gram_mlx._engine.features.labels import Label, as_labels, require_one_kind, rows_by_label

_CLASSES_SHOWN = 10


@dataclass(frozen=True, eq=False)
class Comparison:
    """The result of `compare`. Printing it gives a summary.

    Attributes
    ----------
    accuracy_before, accuracy_after : float
    per_class : dict
        For each true label, its accuracy (before, after). The largest fall comes first.
    broken : ndarray
        Indices of the rows that went from right to wrong.
    fixed : ndarray
        Indices of the rows that went from wrong to right.
    taken_by : dict
        For each true label with broken rows, how many of them each other class took.
    """

    accuracy_before: float
    accuracy_after: float
    per_class: dict[Label, tuple[float, float]]
    broken: np.ndarray
    fixed: np.ndarray
    taken_by: dict[Label, dict[Label, int]]

    def __str__(self) -> str:
        worse = [(label, old, new) for label, (old, new) in self.per_class.items() if new < old]
        lines = [
            f"accuracy {self.accuracy_before:.1%} -> {self.accuracy_after:.1%}; "
            f"rows broken {len(self.broken)}, fixed {len(self.fixed)}; "
            f"classes worse {len(worse)} of {len(self.per_class)}"
        ]
        for label, old, new in worse[:_CLASSES_SHOWN]:
            takers = ", ".join(f"{taker} ({n})" for taker, n in self.taken_by[label].items())
            lines.append(f"  {label}: {old:.1%} -> {new:.1%}, taken by {takers}")
        if len(worse) > _CLASSES_SHOWN:
            lines.append(f"  and {len(worse) - _CLASSES_SHOWN} more")
        return "\n".join(lines)


def compare(before: Any, after: Any, X: Any, y: Any) -> Comparison:
    """Compare two models on labelled rows.

    Parameters
    ----------
    before, after : classifier or array of shape (n,)
        Each is a fitted classifier, or its predictions for X. To watch one model across an
        update, keep `before = clf.predict(X)`, update it, and pass `before` and `clf`.
    X : array of shape (n, d)
    y : array of shape (n,)
        The true labels. A row whose label a model lacks counts as wrong for that model.
    """
    if before is after and hasattr(before, "predict"):
        raise ValueError(
            "before and after are the same model, since updates work in place. "
            "Keep before = clf.predict(X) from before the update, and pass that."
        )
    truth = as_labels(y, len(X))
    old, new = (
        as_labels(side.predict(X) if hasattr(side, "predict") else side, len(truth))
        for side in (before, after)
    )
    if not len(truth):
        raise ValueError("There are no rows to compare. Pass at least one.")
    require_one_kind([truth[0], old[0], new[0]])
    was_right, is_right = old == truth, new == truth
    broken = np.flatnonzero(was_right & ~is_right)
    accuracies = {
        label: (float(was_right[rows].mean()), float(is_right[rows].mean()))
        for label, rows in sorted(rows_by_label(truth).items())
    }
    return Comparison(
        accuracy_before=float(was_right.mean()),
        accuracy_after=float(is_right.mean()),
        per_class=dict(sorted(accuracies.items(), key=lambda item: item[1][1] - item[1][0])),
        broken=read_only(broken),
        fixed=read_only(np.flatnonzero(is_right & ~was_right)),
        taken_by={
            label: dict(Counter(new[broken[rows]]).most_common())
            for label, rows in sorted(rows_by_label(truth[broken]).items())
        },
    )
