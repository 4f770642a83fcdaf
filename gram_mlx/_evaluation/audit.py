"""Estimate a model's accuracy by leave-one-out, and rank the labels that look wrong."""

from collections import defaultdict
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from gram_mlx._engine.features.arrays import slices
from gram_mlx._engine.features.feature_map import FeatureMap
from gram_mlx._engine.features.rows import Batch, Rows
from gram_mlx._engine.model import Model
from gram_mlx._evaluation import leave_one_out
from gram_mlx._evaluation.active_learning import narrow_points, unbiased, with_picks
from gram_mlx._evaluation.evaluation import Evaluation, column_names
from gram_mlx._evaluation.metrics import METRICS, Outputs, label_text, plural

# The weights in `_suspicion`, chosen on the training rows of Banking77 and CIFAR-100.
_NOVELTY_WEIGHT, _MARGIN_WEIGHT, _MISTAKE_WEIGHT = 0.4, 0.25, 1.0
#: The covariance gets this many times its mean variance added, and distances are divided by it.
_SHRINKAGE = 4.0
#: A class's mean is drawn to the mean of all rows, as if by this many rows there.
_PRIOR_ROWS = 0.5
_NUMBERS_AT_ONCE = 2**20


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Audit(Evaluation):
    """The result of `audit`: an `Evaluation` in which no prediction has seen its own example.

    Its `mistakes` are the suspects, the most suspect first, and the prediction of each is its
    likelier label.

    Attributes
    ----------
    suspicion : ndarray
        A number for each example. The higher it is, the likelier that the label is wrong.
    duplicates : list of ndarray
        The positions of each set of equal examples. A copy stays when one is left out, so they
        flatter the figures. `metrics["accuracy_without_duplicates"]` then leaves them aside.
    counted : ndarray of bool
        The examples that `accuracy` and `metrics` come from: all or, once `suggest` has picked
        some for being hard, a random sample of the others. All else covers every example.
    """

    suspicion: np.ndarray
    duplicates: list[np.ndarray]
    counted: np.ndarray
    _hard: int
    _has_random_picks: bool

    _method = "leave-one-out "

    def _counted(self) -> int:
        return int(self.counted.sum())

    def _caveats(self) -> list[str]:
        notes = [self._sample_note()] if self._hard else []
        notes += [self._duplicate_note()] if self.duplicates else []
        if lone := sum(figures.get("examples") == 1 for figures in self.per_label.values()):
            notes.append(
                f"{plural(lone, self._terms.noun)} with only one example: when that is left out, "
                "nothing remains to learn from. Add examples, or check the spelling."
            )
        return notes

    def _sample_note(self) -> str:
        picked = f"`suggest` picked {plural(self._hard, 'example')} for being hard"
        if not self._has_random_picks:
            return f"{picked} and none at random, so the figures are too low."
        interval = self._interval()
        return (
            f"{picked}, so the overall figures come from a random sample of {self._counted():,} "
            f"others{f': {interval}' if interval else ''}. Those for each {self._terms.noun} "
            "include the hard ones, and tend to be too low."
        )

    def _duplicate_note(self) -> str:
        copies = plural(sum(map(len, self.duplicates)), "example")
        note = (
            f"{copies} have a duplicate, which stays when one is left out: that flatters the model."
        )
        if (rest := self.metrics.get("accuracy_without_duplicates")) is not None:
            note += f" Of the others, {rest:.1%} are right."
        if split := sum(len(labels) > 1 for _, labels in self._duplicate_sets()):
            note += f" The labels disagree in {plural(split, 'set')} of duplicates."
        return note

    def _duplicate_sets(self) -> list[tuple[list[str], list[str]]]:
        """The ids and the distinct labels of each set. Those whose labels disagree come first."""
        sets = [
            ([self.ids[at] for at in group], [*dict.fromkeys(map(label_text, self.labels[group]))])
            for group in self.duplicates
        ]
        return sorted(sets, key=lambda each: -len(each[1]))

    def _contrast(self, at: int) -> dict[str, Any]:
        cells = super()._contrast(at) | {"suspicion": f"{self.suspicion[at]:.2f}"}
        return {"likelier" if name == "predicted" else name: cells[name] for name in cells}


def audit(classifier: Any, X: Any = None, y: Any = None) -> Audit:
    """Predict each learned row as if it had been forgotten, and rank the labels that look wrong.

    The model is left as it is.

    Parameters
    ----------
    classifier : GramClassifier, GramTagger or GramRegressor
    X : array of shape (n, d), optional
        Rows that it has learned: all, or some. They may be left out where it keeps its examples.
    y : optional
        Their labels, as they were learned.

    Returns
    -------
    Audit

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from gram_mlx import GramClassifier, audit
    >>> X, y = load_iris(return_X_y=True)
    >>> found = audit(GramClassifier(500, scaling="standard").fit(X, y), X, y)
    >>> suspects = found.mistakes[:10]
    """
    if not hasattr(classifier, "_targets"):
        raise ValueError(
            f"audit takes a GramClassifier, GramTagger or GramRegressor, not {classifier!r:.40}. "
            "A Learner has its own method `audit`."
        )
    if (X is None) != (y is None):
        raise ValueError("Pass both X and y, or neither to audit the examples that are kept.")
    model = classifier._fitted(X)
    with model.lock:
        if X is None:
            return audit_batch(model, leave_one_out.kept(model))
        batch = model.batch_as_learned(X, classifier._targets(model, y), "audit")
        if not (held := is_held(model, batch)).all():
            raise ValueError(
                f"The model does not hold {np.count_nonzero(~held):,} of these rows, such as row "
                f"{held.argmin()}, under that label or that often. Pass the very rows and labels "
                "that it learned; has_learned(X, y) picks them out. For new rows, use score."
            )
        return audit_batch(model, with_picks(model, batch))


def is_held(model: Model, batch: Batch) -> np.ndarray:
    """For each row, whether the model has a copy of it that no earlier row has claimed."""
    spare: dict[tuple[int, Any], int] = {}
    held = np.empty(len(batch), bool)
    names = zip(batch.rows.hashes().tolist(), batch.labels, strict=True)
    for at, (name, copies) in enumerate(zip(names, model.copies(batch).tolist(), strict=True)):
        spare[name] = spare.get(name, copies) - 1
        held[at] = spare[name] >= 0
    return held


def audit_batch(model: Model, batch: Batch) -> Audit:
    """The model, whose lock is held, must hold the rows."""
    leave_one_out.require_possible(model)
    metrics, alpha = METRICS[model.task.name], model.readout().alpha
    if model.task.is_exclusive:  # Finding the winning class needs few leverages.
        left_out, columns = leave_one_out.predictions(model, batch, alpha), model.readout().classes
        suspicion = _suspicion(model.feature_map, batch.rows, left_out)
        labels, values = columns[left_out.own], np.column_stack([left_out.predicted, suspicion])
    else:
        labels, columns = batch.labels, column_names(model)
        values = leave_one_out.scores(model, batch, alpha)
    threshold = model.unsure_below
    measures = sample = metrics.measure(labels, Outputs(columns, values, threshold))
    counted = unbiased(batch)
    if not counted.all():
        sample = metrics.measure(labels[counted], Outputs(columns, values[counted], threshold))

    duplicates = _duplicates(batch)
    if duplicates and "accuracy" in sample.overall:
        alone = np.setdiff1d(np.flatnonzero(counted), np.concatenate(duplicates))
        right = measures.losses[alone] == 0
        sample.overall["accuracy_without_duplicates"] = float(right.mean()) if len(right) else None
    return Audit._of(
        metrics,
        replace(measures, overall=sample.overall, baseline=sample.baseline),
        ids=[str(at) if name is None else name for at, name in enumerate(batch.ids)],
        learned=len(batch),
        suspicion=measures.severity,
        duplicates=duplicates,
        counted=counted,
        _hard=int((batch.picks == "hard").sum()),
        _has_random_picks="random" in batch.picks,
    )


def _duplicates(batch: Batch) -> list[np.ndarray]:
    """Rows with one vector, or with one content hash, whatever rounding the encoder gave each."""
    vector_of: dict[bytes, int] = {}
    places = defaultdict(list)
    for at, (vector, key) in enumerate(zip(batch.rows.hashes().tolist(), batch.keys, strict=True)):
        places[vector if key is None else vector_of.setdefault(key, vector)].append(at)
    return [np.array(group) for group in places.values() if len(group) > 1]


def _suspicion(
    feature_map: FeatureMap, rows: Rows, left_out: leave_one_out.Predictions
) -> np.ndarray:
    """How likely each row's class is to be wrong, in standard deviations of the rows.

    The model follows its examples too closely to be the only judge: a few odd neighbours sway it.
    So its margin is joined by two signals that fail in other ways: a linear discriminant, which is
    smoother and costs only d**2 a row, and how unlike the rest of its class the row is.
    """
    columns = np.unique(left_out.own, return_inverse=True)[1]
    return _standardised(
        _standardised(_discriminant_loss(feature_map, rows, columns))
        + _NOVELTY_WEIGHT * _standardised(left_out.novelty)
        - _MARGIN_WEIGHT * _standardised(left_out.lead.clip(-1, 1))
        + _MISTAKE_WEIGHT * (left_out.predicted != left_out.own)
    )


def _discriminant_loss(feature_map: FeatureMap, rows: Rows, columns: np.ndarray) -> np.ndarray:
    """-log p(class | row) under a linear discriminant whose class means leave the row out."""
    counts = np.bincount(columns)
    parts = slices(len(rows), max(1, min(1024, _NUMBERS_AT_ONCE // len(counts))))
    width = narrow_points(feature_map, rows[:1]).shape[1]
    sums, scatter = np.zeros((len(counts), width)), np.zeros((width, width))
    for part in parts:
        points = narrow_points(feature_map, rows[part]).astype(float)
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

    losses = np.empty(len(rows))
    for part in parts:
        points = (narrow_points(feature_map, rows[part]) - middle.astype(np.float32)) @ whiten
        own, weight = columns[part], weights[columns[part], None]
        others_mean = (weight * means[own] - points) / (weight - 1)
        logits = 2 * points @ means.T - np.square(means).sum(axis=1)
        own_logit = ((2 * points - others_mean) * others_mean).sum(axis=1)
        logits[np.arange(len(own)), own] = own_logit
        top = logits.max(axis=1)
        total = np.exp((logits - top[:, None]) / _SHRINKAGE).sum(axis=1)
        losses[part] = np.log(total) + (top - own_logit) / _SHRINKAGE
    return losses


def _standardised(values: np.ndarray) -> np.ndarray:
    """Z-scores. Values that differ only by rounding carry no signal, and give zeros."""
    spread = values.std()
    return (values - values.mean()) / spread if spread > 1e-5 else np.zeros(len(values))
