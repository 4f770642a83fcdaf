"""Judge a model: on a stream of labelled examples, or by leaving out each of its own."""

import os
import warnings
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from gram_mlx._embedding import encoder_resolver
from gram_mlx._embedding.embedder import Stream
from gram_mlx._evaluation import evaluation, leave_one_out, tuning, wording
from gram_mlx._evaluation.audit import Audit, audit_batch, is_held
from gram_mlx._evaluation.evaluation import MOST_MISTAKES, Evaluation, Shown
from gram_mlx._features.rows import Batch, objects
from gram_mlx._learner.example_index import ExampleIndex
from gram_mlx._learner.label_space import LabelSpace
from gram_mlx._model import Model
from gram_mlx._readers.examples import Examples, listing
from gram_mlx._system.encoder_tag import Tag
from gram_mlx._system.errors import InputWarning
from gram_mlx._system.settings import number
from gram_mlx.encoders._kinds import IMAGES


def require_comparable(model: Model, old: Model, name: str) -> None:
    if model.task is not old.task:
        raise ValueError(f"{name} predicts {old.task.name}, not {model.task.name}. Name another.")
    if model.settings.encoder and old.settings.encoder:
        encoder_resolver.require_same(model.settings.encoder, old.settings.encoder, f"{name} uses")
    names = {model.feature_names, old.feature_names} - {None}
    if model.feature_map.width != old.feature_map.width or len(names) > 1:
        raise ValueError(f"{name} takes other columns than the model. Evaluate each by itself.")
    targets = {model.target_names, old.target_names} - {None}
    if model.task.name == "numbers" and (
        model.counts().keys() != old.counts().keys() or len(targets) > 1
    ):
        raise ValueError(f"{name} predicts other targets than the model. Evaluate each by itself.")


def evaluate(stream: Stream, models: list[Model]) -> Evaluation:
    """`models` is the one to evaluate, and perhaps the one before it."""
    model, space = models[0], LabelSpace(models[0])
    index = ExampleIndex(model) if model.settings.track_rows and not model.readout_only else None
    ids: list[str] = []
    items: list[Any] = []
    labels, learned = [], 0
    answers: list[list[Any]] = [[] for _ in models]
    for examples in stream:
        ids += examples.ids
        items += _items(examples)
        labels.append(space.labels(examples.labels))
        if index:
            learned += int(index.holds(index.batch(examples)).sum())
        for each, said in zip(models, answers, strict=True):
            X = examples.vectors
            said.append(each.best(X) if model.task.is_exclusive else each.scores(X)[1])

    found, *before = (
        _judged(each, space, np.concatenate(labels), said, ids)
        for each, said in zip(models, answers, strict=True)
    )
    found = replace(
        found,
        learned=learned,
        skipped=stream.skipped,
        before=before[0] if before else None,
        _examples={at: _shown(items[at]) for at in found.mistakes[:MOST_MISTAKES].tolist()},
    )
    untaught = sorted(found.per_label.keys() - model.counts().keys(), key=str)
    if untaught and model.task.has_classes:
        message = f"the model lacks {listing(untaught)}, which count as wrong"
        warnings.warn(message, InputWarning, stacklevel=3)
    for caveat in wording.caveats(found):
        warnings.warn(caveat, InputWarning, stacklevel=3)
    return found


def _judged(
    model: Model, space: LabelSpace, labels: np.ndarray, answers: list[Any], ids: list[str]
) -> Evaluation:
    columns = list(model.counts())
    if not model.task.has_classes:
        if len(labels[0]) != len(columns):
            raise ValueError(
                f"The model predicts {len(columns)} numbers, and the examples have "
                f"{len(labels[0])}. Give the same targets."
            )
        names = evaluation.target_names(model)
        return evaluation.of_numbers(labels, names, np.concatenate(answers), ids)[0]
    # An older model may spell a class in another way, as "0" for 0.
    own = {name: space.convert(name) for name in columns}
    if not model.task.is_exclusive:
        scores, tags = np.concatenate(answers), list(own.values())
        return evaluation.of_tags(labels, tags, scores, model.unsure_below, ids)[0]
    predicted, top = map(np.concatenate, zip(*answers, strict=True))
    return evaluation.of_classes(labels, objects(map(own.get, predicted.tolist())), top, ids)


def check_audit(model: Model, accuracy: float | None, threshold: bool) -> None:
    """Refuse what cannot be done, before anything is encoded."""
    leave_one_out.require_possible(model)
    if accuracy is not None:
        if model.task.name != "classes":
            raise ValueError(f"This model predicts {model.task.name}, and has no `unsure` to tune.")
        number("The accuracy to tune for", accuracy, 0, 1)
    if threshold and model.task.name != "tags":
        raise ValueError(
            f"This model predicts {model.task.name}, and only tags have that threshold. "
            "For classes, tune `unsure`."
        )


def audit(
    model: Model, stream: Stream | None, alpha: bool, accuracy: float | None, threshold: bool
) -> Audit:
    """Audit the examples of `stream`, or else those that the model keeps, after any tuning."""
    if stream is None:
        batch, items, skipped = leave_one_out.kept(model), None, 0
    else:
        batch, items, skipped = _learned_examples(model, stream)
    if alpha or threshold or accuracy is not None:
        _tune(model, batch, alpha, accuracy, threshold)
    found = audit_batch(model, batch)
    worst = {
        at: _shown(_kept_item(model, batch, at) if items is None else items[at])
        for at in found.mistakes[:MOST_MISTAKES].tolist()
    }
    return replace(found, _examples=worst, skipped=skipped)


def _learned_examples(model: Model, stream: Stream) -> tuple[Batch, np.ndarray, int]:
    """Those that the model holds, their items, and how many were left out."""
    index, batches, items = ExampleIndex(model), [], []
    unknown: list[str] = []
    for examples in stream:
        batch = replace(index.batch(examples), ids=objects(examples.ids))
        is_known = index.holds(batch)
        unknown += batch.ids[~is_known].tolist()
        batches.append(batch[is_known])
        items.append(objects(_items(examples))[is_known])
    batch = Batch.join(batches)
    if not len(batch):
        raise ValueError(
            "The model has learned none of these examples under these labels. "
            "Use `evaluate` for new examples, or `sync` to make the model learn these."
        )
    if unknown:
        warnings.warn(
            f"the audit leaves out {len(unknown):,} of the examples, such as {unknown[0]}, which "
            "the model lacks or holds under another label. Run `sync` first to audit them all.",
            InputWarning,
            stacklevel=4,
        )
    # A repeat of an example that the model holds once is passed over, as in `learn`.
    once = is_held(model, batch)
    skipped = stream.skipped + len(unknown) + int(np.count_nonzero(~once))
    return batch[once], np.concatenate(items)[once], skipped


def _tune(model: Model, batch: Batch, alpha: bool, accuracy: float | None, threshold: bool) -> None:
    """Nothing is set until all has been found."""
    best = tuning.best_alpha(model, batch, learned=True) if alpha else model.options.alpha
    if accuracy is not None:
        model.threshold = tuning.unsure_threshold(model, batch, accuracy, best, learned=True)
    elif threshold:
        model.threshold = tuning.tag_threshold(model, batch, best, learned=True)
    if threshold or accuracy is not None:
        model.tuning = model.tuning.with_given(["threshold"])
    if alpha:
        model.give(alpha=best)


def _items(examples: Examples) -> list[Any]:
    return examples.items if isinstance(examples.items, list) else [None] * len(examples)


def _kept_item(model: Model, kept: Batch, at: int) -> Any:
    """Its kept input. A picture is also found by its id, if that file is still what was learned."""
    tag, item = Tag.parse(model.settings.encoder), kept.inputs[at] or kept.ids[at]
    if not (tag and tag.kind == "images"):
        return kept.inputs[at]
    if item and os.path.isfile(item) and IMAGES.content_hash(Path(item)) == kept.keys[at]:
        return Path(item)
    return None


def _shown(item: Any) -> Shown:
    """A text as it is, and a picture as a way to get its thumbnail."""
    return item if item is None or isinstance(item, str) else partial(_thumbnail, item)


def _thumbnail(picture: Any) -> bytes | None:
    media = IMAGES.show(picture)
    return media and media.data
