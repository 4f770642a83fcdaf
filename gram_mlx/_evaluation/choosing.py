"""What to label next: of the rows that the model is least sure of, a few that stand for the rest.

The least certain rows alone are a poor choice, for they crowd together and are often noise.
"""

import heapq
import math

import numpy as np

from gram_mlx._evaluation.points import as_points
from gram_mlx._features.feature_map import FeatureMap
from gram_mlx._features.rows import Rows

#: Candidates for each row that is chosen. This and the next were chosen on validation rows.
CANDIDATES_EACH = 20
#: Two rows at the mean squared distance have a likeness of exp(-this).
_SHARPNESS = 4.0
_MOST_COMPARED = 4096


def choose(feature_map: FeatureMap, rows: Rows, guesses: np.ndarray, n: int) -> np.ndarray:
    """The indices of `n` of the candidates `rows`, which come least certain first.

    Many candidates are compared in parts, which keep the rows of one of `guesses` together.
    """
    weights = 1 - np.arange(len(rows), dtype=np.float32) / len(rows)
    parts = np.array_split(
        np.argsort(guesses, kind="stable"), math.ceil(len(rows) / _MOST_COMPARED)
    )
    picks = [
        (-gain, part[at])
        for part in parts
        for gain, at in _cover(as_points(feature_map, rows[part]), weights[part], n)
    ]
    return np.array([at for _, at in sorted(picks)[:n]], np.intp)


def _cover(points: np.ndarray, weights: np.ndarray, n: int) -> list[tuple[float, int]]:
    """Greedy facility location: each pick adds most to every point's likeness to its nearest pick.

    A point's gain can only fall as others are picked, so only the best so far is reckoned again.
    """
    likeness = _likeness(points)
    covered = np.zeros(len(points), np.float32)
    queue = [(-gain, at) for at, gain in enumerate((likeness @ weights).tolist())]
    heapq.heapify(queue)
    picks: list[tuple[float, int]] = []
    while queue and len(picks) < n:
        _, at = heapq.heappop(queue)
        gain = float(np.maximum(likeness[at] - covered, 0) @ weights)
        if queue and gain < -queue[0][0]:
            heapq.heappush(queue, (-gain, at))
        else:
            picks.append((gain, at))
            np.maximum(covered, likeness[at], out=covered)
    return picks


def _likeness(points: np.ndarray) -> np.ndarray:
    points = points - points.mean(axis=0)
    squares = np.square(points).sum(axis=1)
    exponents = points @ points.T
    exponents -= squares / 2
    exponents -= squares[:, None] / 2
    exponents *= _SHARPNESS / (squares.mean() or 1)
    return np.exp(exponents, out=exponents)
