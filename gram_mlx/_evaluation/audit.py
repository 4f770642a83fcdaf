"""Judge a model by its own examples, each left out in turn, with no test set."""

from collections import defaultdict
from dataclasses import dataclass
from typing import Any

import numpy as np

from gram_mlx._evaluation import evaluation, leave_one_out, suspicion
from gram_mlx._evaluation.evaluation import Evaluation
from gram_mlx._features.rows import Batch
from gram_mlx._model import Model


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
    """

    suspicion: np.ndarray
    duplicates: list[np.ndarray]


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
        return audit_batch(model, batch)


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
    ids = [str(at) if name is None else name for at, name in enumerate(batch.ids)]
    alpha, columns = model.options.alpha, list(model.counts())
    if model.task.name == "classes":
        said = leave_one_out.verdicts(model, batch, alpha)
        badness = suspicion.of_classes(model.feature_map, batch.rows, said)
        classes = model.readout().classes
        found = evaluation.of_classes(classes[said.own], classes[said.predicted], badness, ids)
    elif model.task.name == "tags":
        scores = leave_one_out.scores(model, batch, alpha)
        found, badness = evaluation.of_tags(batch.labels, columns, scores, model.unsure_below, ids)
    else:
        scores, names = leave_one_out.scores(model, batch, alpha), evaluation.target_names(model)
        found, badness = evaluation.of_numbers(batch.labels, names, scores, ids)

    duplicates = _duplicates(batch)
    if duplicates and found.accuracy is not None:
        alone = np.setdiff1d(np.arange(len(batch)), np.concatenate(duplicates))
        right = ~np.isin(alone, found.mistakes)
        found.metrics["accuracy_without_duplicates"] = float(right.mean()) if len(alone) else None
    fields: dict[str, Any] = vars(found) | {"learned": len(batch)}
    return Audit(**fields, suspicion=badness, duplicates=duplicates)


def _duplicates(batch: Batch) -> list[np.ndarray]:
    """Rows with one vector, or with one content hash, whatever rounding the encoder gave each."""
    vector_of: dict[bytes, int] = {}
    places = defaultdict(list)
    for at, (vector, key) in enumerate(zip(batch.rows.hashes().tolist(), batch.keys, strict=True)):
        places[vector if key is None else vector_of.setdefault(key, vector)].append(at)
    return [np.array(group) for group in places.values() if len(group) > 1]
