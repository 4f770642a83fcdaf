"""Scores as predictions, for classes, tags and numbers."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from gram_mlx._data.embedding.embedder import Stream
from gram_mlx._data.readers.examples import Examples
from gram_mlx._engine.features.arrays import slices
from gram_mlx._engine.features.rows import Rows
from gram_mlx._engine.model import Model
from gram_mlx._engine.model.predictor import Predictor
from gram_mlx._evaluation.frames import FrameStyle
from gram_mlx._learner.results import Prediction
from gram_mlx._system.wording import add_columns

ROWS_AT_ONCE = 512  # a score for each class, and there may be 100,000 classes


def labels(predictor: Predictor, stream: Stream) -> list[Any]:
    found = []
    if predictor.task.is_exclusive:
        for examples in stream:
            rows = predictor.readout.feature_map.quantise(examples.vectors)
            found += predictor.labels(rows).tolist()
        return found
    for *_, scores in _scored(predictor, stream):
        found += predictor.task.answers(predictor.classes, scores, predictor.threshold)
    return found


def probabilities(predictor: Predictor, stream: Stream) -> np.ndarray:
    parts = _scored(predictor, stream)
    return np.concatenate([predictor.probabilities(scores) for *_, scores in parts])


def predictions(predictor: Predictor, stream: Stream, top: int) -> Iterator[Prediction]:
    carried = stream.inputs.options.carry
    for examples, part, rows, scores in _scored(predictor, stream):
        ids = examples.ids[part]
        cells = examples.carried[part] if examples.carried else [()] * len(ids)
        answers = predictor.task.answers(predictor.classes, scores, predictor.threshold)
        spans = examples.spans[part] if examples.spans else [(None, None)] * len(ids)
        found = zip(ids, answers, _details(predictor, rows, scores, top), cells, spans, strict=True)
        for name, label, details, row, (start, end) in found:
            columns = dict(zip(carried, row, strict=True))
            yield Prediction(name, label, **details, columns=columns, start=start, end=end)


def answer_cells(
    prediction: Prediction, task: str, targets: Sequence[str] | None
) -> dict[str, Any]:
    """The fields that the task has, by the name of their column in a file or a frame."""
    if task == "tags":
        return {"tags": prediction.label}
    if task == "classes":
        names = "label", "probability", "runner_up", "unsure"
        return {name: getattr(prediction, name) for name in names}
    values = prediction.label if isinstance(prediction.label, tuple) else (prediction.label,)
    numbered = [f"value_{at + 1}" for at in range(len(values))] if values[1:] else ["value"]
    cells = dict(zip(targets or numbered, values, strict=True))
    if prediction.interval is None:
        return cells
    intervals = prediction.interval if values[1:] else [prediction.interval]
    more: dict[str, Any] = {}
    for name, (low, high) in zip(cells, intervals, strict=True):
        more |= {f"{name}_low": low, f"{name}_high": high}
    return add_columns(cells, more | {"unsure": prediction.unsure}, "predicted_")


def frame(found: Iterable[Prediction], model: Model, style: FrameStyle) -> Any:
    task, targets, predictions = model.task.name, model.target_names, list(found)
    # With no prediction, a blank one still names the columns.
    blank = Prediction("", (None,) * len(model.counts()))
    rows = [
        add_columns(answer_cells(each, task, targets), each.columns, "input_")
        for each in predictions or [blank]
    ]
    columns = {name: [row[name] for row in rows[: len(predictions)]] for name in rows[0]}
    if task == "tags":
        columns["tags"] = list(map(list, columns["tags"]))
    if any(each.id != str(at) for at, each in enumerate(predictions)):
        columns = add_columns({"id": [each.id for each in predictions]}, columns, "predicted_")
    return style.frame(columns)


def _scored(
    predictor: Predictor, stream: Stream
) -> Iterator[tuple[Examples, slice, Rows, np.ndarray]]:
    for examples in stream:
        rows = predictor.readout.feature_map.quantise(examples.vectors)
        for part in slices(len(examples), ROWS_AT_ONCE):
            yield examples, part, rows[part], predictor.scores(rows[part])


def _details(
    predictor: Predictor, rows: Rows, scores: np.ndarray, top: int
) -> list[dict[str, Any]]:
    """For each row, the fields of its `Prediction` that its task has."""
    if predictor.error_bars:
        widths, unsure = predictor.half_widths(rows)
        ends = np.stack([scores - widths, scores + widths], axis=2).tolist()
        return [
            {"interval": tuple(map(tuple, each) if each[1:] else each[0]), "unsure": is_unsure}
            for each, is_unsure in zip(ends, unsure.tolist(), strict=True)
        ]
    if not predictor.task.has_classes:
        return [{}] * len(scores)
    if not predictor.task.is_exclusive:
        return [{"top": best} for best in _ranked(predictor.classes, scores, scores, top)]
    ranked = _ranked(predictor.classes, scores, predictor.probabilities(scores), max(2, top))
    return [
        {
            "probability": best[0][1],
            "runner_up": best[1][0] if len(best) > 1 else None,
            "unsure": is_unsure,
            "top": best[:top],
        }
        for best, is_unsure in zip(ranked, predictor.unsure(scores).tolist(), strict=True)
    ]


def _ranked(
    names: np.ndarray, scores: np.ndarray, values: np.ndarray, top: int
) -> Iterator[list[tuple[Any, float]]]:
    """For each row, the names with the highest scores, and their values."""
    order = np.argsort(-scores, axis=1, kind="stable")[:, :top]
    rows = zip(names[order].tolist(), np.take_along_axis(values, order, 1).tolist(), strict=True)
    return (list(zip(*row, strict=True)) for row in rows)
