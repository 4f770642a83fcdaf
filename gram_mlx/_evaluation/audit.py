"""Estimate a model's accuracy by leave-one-out, and rank the labels that look wrong."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from gram_mlx._engine.features.arrays import slices
from gram_mlx._engine.features.feature_map import FeatureMap
from gram_mlx._engine.features.rows import Batch, Rows
from gram_mlx._engine.model import Model
from gram_mlx._evaluation import leave_one_out
from gram_mlx._evaluation.active_learning import narrow_points, unbiased, with_picks
from gram_mlx._evaluation.copies import Copies
from gram_mlx._evaluation.evaluation import Evaluation, column_names
from gram_mlx._evaluation.metrics import (
    METRICS,
    Measures,
    Outputs,
    figure_text,
    heading,
    label_text,
)
from gram_mlx._evaluation.report import MOST_PAIRS, Report, Section, ShownExample
from gram_mlx._system.wording import count

# The weights in `_suspicion`, chosen on the training rows of Banking77 and CIFAR-100.
_NOVELTY_WEIGHT, _MARGIN_WEIGHT, _MISTAKE_WEIGHT = 0.4, 0.25, 1.0
#: The covariance gets this many times its mean variance added, and distances are divided by it.
_SHRINKAGE = 4.0
#: A class's mean is drawn to the mean of all rows, as if by this many rows there.
_PRIOR_ROWS = 0.5
_NUMBERS_AT_ONCE = 2**20
#: Whether a row would be unsure takes its leverage, which is slow to find for more rows than this.
_MOST_ROWS_FOR_UNSURE = 2048
#: The examples that the report shows of one group of copies.
_SHOWN_COPIES = 4


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Audit(Evaluation):
    """The result of `audit`: an `Evaluation` in which no prediction has seen its own example.

    Its `mistakes` are the suspects, the most suspect first, and the prediction of each is its
    likelier label.

    Attributes
    ----------
    sources : list of str or None
        Where each example was read, such as `tickets.csv:5`. `correct` and `forget` take `ids`.
    suspicion : ndarray
        A number for each example. The higher it is, the likelier that the label is wrong.
    duplicates : list of ndarray
        The positions of each group of copies or near copies. Each group is left out together,
        unless it is over half of a class, or of rows of a table, which are separate cases.
        `metrics["accuracy_without_duplicates"]` is that of the examples in no group.
    counted : ndarray of bool
        The examples that `accuracy` and `metrics` come from: all or, once `suggest` has picked
        some for being hard, a random sample of the others. All else covers every example.
    """

    sources: list[str | None]
    suspicion: np.ndarray
    duplicates: list[np.ndarray]
    counted: np.ndarray

    _method = "leave-one-out "

    def _as_json(self) -> dict[str, Any]:
        result = super()._as_json()
        mistakes = result.pop("mistakes")
        return result | {
            "suspects": [
                each
                | {"suspicion": round(float(self.suspicion[at]), 4), "source": self.sources[at]}
                for each, at in zip(mistakes, self.mistakes, strict=True)
            ],
            "duplicates": [[self.ids[at] for at in group] for group in self.duplicates],
            "estimated_from": self._counted(),
        }

    def _counted(self) -> int:
        return int(self.counted.sum())

    def _listed(self) -> list[int]:
        groups = self._disputed_first()[:MOST_PAIRS]
        return sorted({*super()._listed(), *(at for each in groups for at in each[:_SHOWN_COPIES])})

    def _frame_columns(self) -> dict[str, Any]:
        more: dict[str, Any] = {"suspicion": self.suspicion}
        if any(self.sources):
            more["source"] = self.sources
        if self.duplicates:
            more["group"] = np.arange(len(self.ids))
            for group in self.duplicates:
                more["group"][group] = group[0]
        return super()._frame_columns() | more

    def _report(self) -> Report:
        report, groups = super()._report(), self._disputed_first()[:MOST_PAIRS]
        if not groups:
            return report
        duplicates = Section(
            "duplicates",
            "Copies",
            [{"copies": f"{len(each):,}", "labels": self._labels_in(each)} for each in groups],
            len(self.duplicates),
            "Groups of equal or nearly equal examples. Those whose labels disagree come first.",
            numbers=("copies",),
            examples=[list(map(self._example, each[:_SHOWN_COPIES])) for each in groups],
            id_heading="group",
        )
        return replace(report, sections=[*report.sections, duplicates])

    def _example(self, at: int) -> ShownExample:
        return super()._example(at)._replace(source=self.sources[at])

    def _labels_in(self, group: Any) -> tuple[str, ...]:
        return tuple(dict.fromkeys(map(label_text, self.labels[group])))

    def _disputed_first(self) -> list[list[int]]:
        groups = (group.tolist() for group in self.duplicates)
        return sorted(groups, key=lambda group: len(self._labels_in(group)) == 1)

    def _cells(self, at: int, before: Measures | None) -> dict[str, Any]:
        cells = super()._cells(at, before) | {"suspicion": f"{self.suspicion[at]:.2f}"}
        return {"likelier" if name == "predicted" else name: cells[name] for name in cells}

    def _mistakes_section(self) -> Section:
        section = replace(super()._mistakes_section(), id_heading="suspect")
        if self.task == "numbers":
            return section
        legend = "The other examples disagree with these labels; further down, more are just hard."
        return replace(section, title="Suspects", legend=f"{legend} {section.legend}")


def audit(estimator: Any, X: Any = None, y: Any = None) -> Audit:
    """Predict each learned row as if it had been forgotten, and rank the labels that look wrong.

    The model is left as it is.

    Parameters
    ----------
    estimator : GramClassifier, GramTagger or GramRegressor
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
    if not hasattr(estimator, "_targets"):
        raise ValueError(
            f"audit takes a GramClassifier, GramTagger or GramRegressor, not {estimator!r:.40}. "
            "A Learner has its own method `audit`."
        )
    if (X is None) != (y is None):
        raise ValueError("Pass both X and y, or neither to audit the examples that are kept.")
    model = estimator._fitted(X)
    with model.lock:
        if X is None:
            return audit_batch(model, leave_one_out.kept(model))
        batch = model.batch_as_learned(X, estimator._targets(model, y), "audit")
        if not (held := _is_held(model, batch)).all():
            raise ValueError(
                f"The model does not hold {np.count_nonzero(~held):,} of these rows, such as row "
                f"{held.argmin()}, under that label or that often. Pass the very rows and labels "
                "that it learned; has_learned(X, y) picks them out. For new rows, use score."
            )
        return audit_batch(model, with_picks(model, batch))


def _is_held(model: Model, batch: Batch) -> np.ndarray:
    """For each row, whether the model has a copy of it that no earlier row has claimed."""
    remaining: dict[tuple[int, Any], int] = {}
    held = np.empty(len(batch), bool)
    names = zip(batch.rows.hashes().tolist(), batch.labels, strict=True)
    for at, (name, copies) in enumerate(zip(names, model.copies(batch).tolist(), strict=True)):
        remaining[name] = remaining.get(name, copies) - 1
        held[at] = remaining[name] >= 0
    return held


def audit_batch(model: Model, batch: Batch, with_unsure: bool = False) -> Audit:
    """The model, whose lock is held, must hold the rows.

    A large audit of classes tells which rows are unsure only `with_unsure`, which is slower.
    """
    leave_one_out.require_possible(model)
    metrics, alpha = METRICS[model.task.name], model.readout().alpha
    threshold, unsure, copies = model.unsure_below, None, Copies.of(model, batch)
    if model.task.is_exclusive:  # Finding the winning class needs few leverages.
        left_out = leave_one_out.predictions(model, batch, alpha, copies)
        columns = model.readout().classes
        suspicion = _suspicion(model.feature_map, batch.rows, left_out)
        labels, values = columns[left_out.own], np.column_stack([left_out.predicted, suspicion])
        if with_unsure or len(batch) <= _MOST_ROWS_FOR_UNSURE:
            unsure = leave_one_out.best(model, batch, alpha, copies)[1] < threshold
    else:
        labels, columns = batch.labels, column_names(model)
        values = leave_one_out.scores(model, batch, alpha, copies)
    measures = sample = metrics.measure(labels, Outputs(columns, values, threshold, unsure))
    counted = unbiased(batch)
    if not counted.all():
        own = None if unsure is None else unsure[counted]
        sample = metrics.measure(labels[counted], Outputs(columns, values[counted], threshold, own))

    duplicates = copies.listed(batch)
    if duplicates and "accuracy" in sample.overall:
        alone = np.setdiff1d(np.flatnonzero(counted), np.concatenate(duplicates))
        right = measures.losses[alone] == 0
        sample.overall["accuracy_without_duplicates"] = float(right.mean()) if len(right) else None
    found = Audit._of(
        metrics,
        replace(measures, overall=sample.overall, baseline=sample.baseline),
        columns,
        unsure=unsure,
        ids=[str(at) if name is None else name for at, name in enumerate(batch.ids)],
        learned=len(batch),
        sources=batch.sources.tolist(),
        suspicion=measures.severity,
        duplicates=duplicates,
        counted=counted,
    )
    notes = _picks_note(found, batch), _copies_note(found, copies), _lone_note(found, model)
    return replace(found, notes=tuple(filter(None, notes)))


def _picks_note(found: Audit, batch: Batch) -> str:
    if not (hard := int((batch.picks == "hard").sum())):
        return ""
    picked = f"The suggestions picked {count(hard, 'example')} for being hard"
    if "random" not in batch.picks:
        return f"{picked} and none at random, so the figures are too low."
    (name, interval), confidence = found._kind.estimated, ""
    if found.metrics[interval]:
        figure = figure_text(found.metrics, interval)
        confidence = f": with 95% confidence, {heading(name)} is {figure}"
    return (
        f"{picked}, so the overall figures come from a random sample of {found._counted():,} "
        f"others{confidence}. Those for each {found._kind.noun} include the hard ones, and tend "
        "to be too low."
    )


def _copies_note(found: Audit, copies: Copies) -> str:
    is_grouped, sentences = copies.is_grouped(), []
    if together := int(is_grouped.sum()):
        sentences.append(
            f"Copies and near copies, {count(together, 'example')} in all, were left out together."
        )
    if singly := sum(int((~is_grouped[group]).sum()) for group in found.duplicates):
        sentences.append(
            f"{count(singly, 'example')} that equal others count as separate cases, which "
            "flatters the model if they are really copies."
        )
        if (rest := found.metrics.get("accuracy_without_duplicates")) is not None:
            sentences.append(f"Of those with no copy, {rest:.1%} are right.")
    if disputed := sum(len(found._labels_in(group)) > 1 for group in found.duplicates):
        sentences.append(f"The labels disagree in {count(disputed, 'group')} of copies.")
    return " ".join(sentences)


def _lone_note(found: Audit, model: Model) -> str:
    counts = model.class_counts()
    if not (lone := sum(counts.get(label) == 1 for label in found.per_label)):
        return ""
    return (
        f"{count(lone, found._kind.noun)} with only one example: when that is left out, "
        "nothing remains to learn from. Add examples, or check the spelling."
    )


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
