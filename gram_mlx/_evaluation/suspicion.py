"""How likely each row's class is to be wrong, from witnesses that err in different ways.

The model itself follows its examples too closely to be the only judge: a few odd neighbours turn
it. A second, smoother ridge would cost as much as the first. A linear discriminant is smoother
still, and costs d**2 a row. The third witness is how unlike the rest of its class a row is.
"""

import numpy as np

from gram_mlx._evaluation.leave_one_out import Verdicts
from gram_mlx._evaluation.points import as_points
from gram_mlx._features.arrays import slices
from gram_mlx._features.feature_map import FeatureMap
from gram_mlx._features.rows import Rows

# Chosen on the training rows of Banking77 and CIFAR-100.
_NOVELTY_WEIGHT, _LEAD_WEIGHT, _MISTAKE_WEIGHT = 0.4, 0.25, 1.0
#: The covariance gets this many times its mean variance added, and distances are divided by it.
_SHRINKAGE = 4.0
#: A class's mean is drawn to the middle of all rows, as if by this many rows there.
_PRIOR_ROWS = 0.5
_NUMBERS_AT_ONCE = 2**20


def of_classes(feature_map: FeatureMap, rows: Rows, said: Verdicts) -> np.ndarray:
    """A number a row, in standard deviations from the mean of the rows. Higher is worse."""
    surprise = _surprise(feature_map, rows, np.unique(said.own, return_inverse=True)[1])
    return _standard(
        _standard(surprise)
        + _NOVELTY_WEIGHT * _standard(said.novelty)
        - _LEAD_WEIGHT * _standard(said.lead.clip(-1, 1))
        + _MISTAKE_WEIGHT * (said.predicted != said.own)
    )


def _surprise(feature_map: FeatureMap, rows: Rows, columns: np.ndarray) -> np.ndarray:
    """-log p(class | row) under a linear discriminant whose class means leave the row out."""
    counts = np.bincount(columns)
    parts = slices(len(rows), max(1, min(1024, _NUMBERS_AT_ONCE // len(counts))))
    width = as_points(feature_map, rows[:1]).shape[1]
    sums, scatter = np.zeros((len(counts), width)), np.zeros((width, width))
    for part in parts:
        points = as_points(feature_map, rows[part]).astype(float)
        present, at = np.unique(columns[part], return_inverse=True)
        sums[present] += (np.arange(len(present))[:, None] == at) @ points
        scatter += points.T @ points
    middle = sums.sum(axis=0) / len(rows)
    sums -= counts[:, None] * middle
    weights = counts + _PRIOR_ROWS
    scatter -= len(rows) * np.outer(middle, middle) + sums.T @ (sums / weights[:, None])
    variances, axes = np.linalg.eigh(scatter / len(rows))
    if variances.mean() <= 0:  # All rows are one point.
        return np.zeros(len(rows))
    whiten = (axes / np.sqrt(variances.clip(0) + _SHRINKAGE * variances.mean())).astype(np.float32)
    means = (sums / weights[:, None]).astype(np.float32) @ whiten

    surprise = np.empty(len(rows))
    for part in parts:
        points = (as_points(feature_map, rows[part]) - middle.astype(np.float32)) @ whiten
        own, weight = columns[part], weights[columns[part], None]
        others_mean = (weight * means[own] - points) / (weight - 1)
        logits = 2 * points @ means.T - np.square(means).sum(axis=1)
        own_logit = ((2 * points - others_mean) * others_mean).sum(axis=1)
        logits[np.arange(len(own)), own] = own_logit
        top = logits.max(axis=1)
        total = np.exp((logits - top[:, None]) / _SHRINKAGE).sum(axis=1)
        surprise[part] = np.log(total) + (top - own_logit) / _SHRINKAGE
    return surprise


def _standard(values: np.ndarray) -> np.ndarray:
    """A witness whose values differ by no more than rounding has nothing to say."""
    spread = values.std()
    return (values - values.mean()) / spread if spread > 1e-5 else np.zeros(len(values))
