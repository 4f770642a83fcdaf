"""Scores as predictions, for classes, tags and numbers."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from gram_mlx._embedding.stream import Inputs
from gram_mlx._features.arrays import slices
from gram_mlx._learner.results import Prediction
from gram_mlx._model import Model
from gram_mlx._solve.readout import probabilities

ROWS_AT_ONCE = 512  # a score for each class, and there may be 100,000 classes


def labels(model: Model, inputs: Inputs) -> list[Any]:
    if model.task.name == "classes":
        return [label for chunk in inputs for label in model.labels(chunk.X).tolist()]
    return [prediction.label for prediction in predictions(model, inputs, 1, ())]


def predictions(
    model: Model, inputs: Inputs, top: int, carried: tuple[str, ...]
) -> Iterator[Prediction]:
    read = {"classes": _classes, "tags": _tags, "numbers": _numbers}[model.task.name]
    for chunk in inputs:
        cells = chunk.carried or [()] * len(chunk.ids)
        for part in slices(len(chunk.ids), ROWS_AT_ONCE):
            answers = read(model, chunk.X[part], top)
            for name, row, answer in zip(chunk.ids[part], cells[part], answers, strict=True):
                yield Prediction(name, **answer, columns=dict(zip(carried, row, strict=True)))


def _classes(model: Model, X: np.ndarray, top: int) -> Iterator[dict[str, Any]]:
    classes, scores = model.scores(X)
    unsure = (scores.max(axis=1) < model.unsure_below).tolist()
    ranked = _ranked(classes, scores, probabilities(scores), max(2, top))
    for best, is_unsure in zip(ranked, unsure, strict=True):
        yield {
            "label": best[0][0],
            "probability": best[0][1],
            "runner_up": best[1][0] if len(best) > 1 else None,
            "unsure": is_unsure,
            "top": best[:top],
        }


def _tags(model: Model, X: np.ndarray, top: int) -> Iterator[dict[str, Any]]:
    tags, scores = model.scores(X)
    chosen = scores >= model.unsure_below
    for row, best in zip(chosen, _ranked(tags, scores, scores, top), strict=True):
        yield {"label": tuple(tags[row].tolist()), "top": best}


def _numbers(model: Model, X: np.ndarray, top: int) -> Iterator[dict[str, Any]]:
    for row in model.scores(X)[1].tolist():
        yield {"label": row[0] if len(row) == 1 else tuple(row)}


def _ranked(
    names: np.ndarray, scores: np.ndarray, values: np.ndarray, top: int
) -> Iterator[list[tuple[Any, float]]]:
    """For each row, the names with the highest scores, and their values."""
    order = np.argsort(-scores, axis=1, kind="stable")[:, :top]
    rows = zip(names[order].tolist(), np.take_along_axis(values, order, 1).tolist(), strict=True)
    return (list(zip(*row, strict=True)) for row in rows)
