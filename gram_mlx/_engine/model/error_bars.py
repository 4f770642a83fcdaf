"""A regressor's 90% intervals, and its sense of being far from its examples.

Both are further readouts of the same features, so they need neither the examples nor the sums.
`_evaluation/intervals.py` fits them.
"""

from dataclasses import dataclass

import numpy as np

from gram_mlx._engine.features.feature_map import FeatureMap
from gram_mlx._engine.features.labels import Label
from gram_mlx._engine.features.rows import Rows
from gram_mlx._engine.solve.readout import Readout

#: The share of new examples whose label an interval should hold.
COVERAGE = 0.9
#: A running model fits its error bars again once it has grown by this share.
STALE_GROWTH = 0.2


@dataclass(frozen=True, eq=False)
class ErrorBars:
    #: A column for each target, whose score is the logarithm of the interval's half width. The
    #: last column scores novelty: about 0 among the examples, and about 1 far from them all.
    readout: Readout
    #: For each target, the half width that holds 90% of the labels themselves.
    spreads: np.ndarray
    #: (2, d): a row with a scaled entry outside these has novelty 1. They catch a table's extreme
    #: number, or a gap where the examples have none, which both leave a row near the others.
    limits: np.ndarray
    #: The novelty above which a row is unsure.
    threshold: float
    #: How many examples the model held.
    rows: int

    @classmethod
    def of(
        cls,
        feature_map: FeatureMap,
        weights: np.ndarray,
        alpha: float,
        spreads: np.ndarray,
        limits: np.ndarray,
        threshold: float,
        rows: int,
    ) -> "ErrorBars":
        """`alpha` and `rows` are those of the model whose errors they describe."""
        columns: dict[Label, int] = dict.fromkeys(range(weights.shape[1]), rows)
        return cls(Readout(feature_map, columns, weights, alpha), spreads, limits, threshold, rows)

    def half_widths(self, rows: Rows, backend: str) -> tuple[np.ndarray, np.ndarray]:
        """The (n, T) half widths, and which rows are unsure.

        Far from the examples the model knows nothing, so the width grows to that of the labels.
        """
        scores = self.readout.scores(rows, 0, backend)
        scaled, (low, high) = self.readout.feature_map.scaled(rows), self.limits
        is_extreme = ((scaled < low) | (scaled > high)).any(axis=1, keepdims=True)
        novelty = np.maximum(np.abs(scores[:, -1:]), is_extreme)
        with np.errstate(over="ignore"):
            widths = np.hypot(np.exp(scores[:, :-1]), novelty.clip(max=1) * self.spreads)
        return widths, novelty[:, 0] > self.threshold
