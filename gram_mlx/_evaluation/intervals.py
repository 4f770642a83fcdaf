"""Fit a regressor's error bars to the leave-one-out residuals of a sample of its examples.

A second ridge fit predicts how large an error is, and the residuals then say by how much to
multiply that for 90% of them to fit: conformal prediction, with leave-one-out in place of a
held-out set. `benchmarks/tables.py` measures the result.
"""

import math
from collections.abc import Callable
from contextlib import suppress

import numpy as np

from gram_mlx._engine.features.arrays import slices
from gram_mlx._engine.model import Model
from gram_mlx._engine.model.error_bars import COVERAGE, ErrorBars
from gram_mlx._engine.sums.numbers import TargetsTooLargeError
from gram_mlx._evaluation import leave_one_out
from gram_mlx._evaluation.sample import Sample

#: With fewer, even the largest residual would hold too few new labels.
_FEWEST_ROWS = 10
#: The fit of the errors' sizes takes the best of these. The last gives all rows one width.
_SIZE_ALPHAS = (0.3, 1.0, 3.0, 10.0, 30.0, 100.0, 1e4)
#: This share of the mean error is added to each, so that a lucky one has no huge logarithm.
_FLOOR = 0.25
#: That and the ridge both flatten the differences in size, which this power restores.
_STRETCH = 1.3
_NOVELTY_ALPHA = 0.1
#: A row is unsure at this many times the novelty of the hundredth most novel of the examples,
#: and at the latest halfway to having nothing in common with them.
_NOVELTY_MARGIN, _MOST_NOVELTY = 2.0, 0.5

#: From the least and the greatest of each entry of the examples, `ErrorBars.limits`.
Limits = Callable[[np.ndarray], np.ndarray]


def refresh(model: Model, exact: bool, limits: Limits) -> None:
    """Bring them up to date, if the model can have any. Unless `exact`, it may grow a bit."""
    if model.task.has_classes or not model.settings.keep_examples or model.rows() < _FEWEST_ROWS:
        return
    with model.lock, suppress(TargetsTooLargeError):
        if model.current_error_bars(exact) is None:
            model.error_bars = _fit(model, limits) if model.keeps_all() else None


def _fit(model: Model, limits: Limits) -> ErrorBars | None:
    sample, alpha = Sample(model), model.settings.alpha
    labels = model.task.dense(sample.batch.labels, list(model.counts()))
    with np.errstate(all="ignore"):
        if sample.is_whole:
            centred = labels - np.median(labels, axis=0)  # Large offsets would cost digits.
            errors = np.abs(sample.left_out(centred, alpha) - centred)
        else:
            errors = np.abs(
                leave_one_out.scores(model, sample.batch, alpha, sample.copies) - labels
            )
        columns = [_log_half_width(sample, each) for each in errors.T]
        spreads = np.quantile(np.abs(labels - labels.mean(axis=0)), COVERAGE, axis=0)

    # With no bias, a fit to a target of 1 is near 1 among the examples, and falls to 0 elsewhere.
    ones = np.ones((len(labels), 1))
    novelty = np.abs(1 - sample.left_out(ones, _NOVELTY_ALPHA, has_bias=False))
    threshold = min(_NOVELTY_MARGIN * float(np.quantile(novelty, 0.99)), _MOST_NOVELTY)
    weights = np.hstack([*columns, -sample.weights(ones, _NOVELTY_ALPHA, has_bias=False)])
    weights[-1, -1] = 1
    if not (np.isfinite(weights).all() and np.isfinite(spreads).all()):
        return None
    bounds = limits(_extent(model))
    return ErrorBars.of(model.feature_map, weights, alpha, spreads, bounds, threshold, model.rows())


def _extent(model: Model) -> np.ndarray:
    """The least and the greatest of each scaled entry, with room for the rounding of a row."""
    rows, ends = model.kept().rows, []
    for part in slices(len(rows), 1024):
        scaled = model.feature_map.scaled(rows[part])
        rounding = np.linalg.norm(scaled, axis=1, keepdims=True) / model.feature_map.levels
        ends += [(scaled - rounding).min(axis=0), (scaled + rounding).max(axis=0)]
    return np.array([np.min(ends, axis=0), np.max(ends, axis=0)])


def _log_half_width(sample: Sample, errors: np.ndarray) -> np.ndarray:
    """The (R + 1, 1) weights that predict it, for one target."""
    tiny = np.finfo(float).tiny  # A constant target has no error at all.
    sizes = _STRETCH * np.log(errors + _FLOOR * errors.mean() + tiny)[:, None]
    fits = {alpha: sample.left_out(sizes, alpha) for alpha in _SIZE_ALPHAS}
    alpha = min(fits, key=lambda each: np.square(fits[each] - sizes).sum())
    ratios = np.sort(np.log(errors + tiny) - fits[alpha][:, 0])
    weights = sample.weights(sizes, alpha)
    weights[-1] += ratios[math.ceil(COVERAGE * (len(ratios) + 1)) - 1]
    return weights
