"""Run a model, and perhaps an older one, over a stream of labelled examples."""

import warnings
from dataclasses import replace
from typing import Any

import numpy as np

from gram_mlx._embedding import provenance
from gram_mlx._embedding.stream import Inputs
from gram_mlx._evaluation import evaluation, wording
from gram_mlx._evaluation.evaluation import MOST_MISTAKES, Evaluation
from gram_mlx._features.rows import objects
from gram_mlx._learner.holdings import Holdings
from gram_mlx._learner.recognising import labelled, own_label, own_labels
from gram_mlx._learner.thumbnails import shown
from gram_mlx._model import Model
from gram_mlx._readers.examples import listing


def require_comparable(model: Model, old: Model, name: str) -> None:
    if model.task is not old.task:
        raise ValueError(f"{name} predicts {old.task.name}, not {model.task.name}. Name another.")
    if model.settings.encoder and old.settings.encoder:
        provenance.require_same(model.settings.encoder, old.settings.encoder, f"{name} uses")
    names = {model.feature_names, old.feature_names} - {None}
    if model.feature_map.width != old.feature_map.width or len(names) > 1:
        raise ValueError(f"{name} takes other columns than the model. Evaluate each by itself.")
    targets = {model.target_names, old.target_names} - {None}
    if model.task.name == "numbers" and (
        model.counts().keys() != old.counts().keys() or len(targets) > 1
    ):
        raise ValueError(f"{name} predicts other targets than the model. Evaluate each by itself.")


def evaluate(inputs: Inputs, models: list[Model]) -> Evaluation:
    """`models` is the one to evaluate, and perhaps the one before it."""
    model = models[0]
    held = Holdings(model) if model.settings.track_rows and not model.readout_only else None
    ids: list[str] = []
    items: list[Any] = []
    labels, learned = [], 0
    answers: list[list[Any]] = [[] for _ in models]
    for chunk in inputs:
        ids += chunk.ids
        items += chunk.items or [None] * len(chunk.ids)
        labels.append(own_labels(inputs, chunk))
        if held:
            learned += int(labelled(held, inputs, chunk)[1].sum())
        for each, said in zip(models, answers, strict=True):
            said.append(each.best(chunk.X) if inputs.task == "classes" else each.scores(chunk.X)[1])

    found, *before = (
        _judged(each, inputs, np.concatenate(labels), said, ids)
        for each, said in zip(models, answers, strict=True)
    )
    found = replace(
        found,
        learned=learned,
        skipped=inputs.skipped.counts.total(),
        before=before[0] if before else None,
        _examples={at: shown(items[at]) for at in found.mistakes[:MOST_MISTAKES].tolist()},
    )
    untaught = sorted(found.per_label.keys() - model.counts().keys(), key=str)
    if untaught and inputs.task != "numbers":
        warnings.warn(f"the model lacks {listing(untaught)}, which count as wrong", stacklevel=3)
    for caveat in wording.caveats(found):
        warnings.warn(caveat, stacklevel=3)
    return found


def _judged(
    model: Model, inputs: Inputs, labels: np.ndarray, answers: list[Any], ids: list[str]
) -> Evaluation:
    columns = list(model.counts())
    if inputs.task == "numbers":
        if len(labels[0]) != len(columns):
            raise ValueError(
                f"The model predicts {len(columns)} numbers, and the examples have "
                f"{len(labels[0])}. Give the same targets."
            )
        names = evaluation.target_names(model)
        return evaluation.of_numbers(labels, names, np.concatenate(answers), ids)[0]
    # An older model may spell a class in another way, as "0" for 0.
    own = {name: own_label(inputs, name) for name in columns}
    if inputs.task == "tags":
        scores, tags = np.concatenate(answers), list(own.values())
        return evaluation.of_tags(labels, tags, scores, model.unsure_below, ids)[0]
    predicted, top = map(np.concatenate, zip(*answers, strict=True))
    return evaluation.of_classes(labels, objects(map(own.get, predicted.tolist())), top, ids)
