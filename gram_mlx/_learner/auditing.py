"""Gather the examples for an audit: those that the model keeps, or those given that it holds."""

import os
import warnings
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from gram_mlx._embedding.embedding import content_key
from gram_mlx._embedding.stream import Inputs
from gram_mlx._evaluation import leave_one_out
from gram_mlx._evaluation.audit import Audit, is_held
from gram_mlx._evaluation.evaluation import MOST_MISTAKES
from gram_mlx._features.rows import Batch, objects
from gram_mlx._learner.holdings import Holdings
from gram_mlx._learner.recognising import labelled
from gram_mlx._learner.thumbnails import shown
from gram_mlx._model import Model
from gram_mlx._system.encoder_tag import Tag
from gram_mlx._system.settings import number


@dataclass(frozen=True)
class Examples:
    batch: Batch
    #: Each row's text or picture, or None. For the kept examples there is no such array.
    items: np.ndarray | None = None
    are_pictures: bool = False
    skipped: int = 0

    def shown_in(self, found: Audit) -> Audit:
        worst = {at: shown(self._item(at)) for at in found.mistakes[:MOST_MISTAKES].tolist()}
        return replace(found, _examples=worst, skipped=self.skipped)

    def _item(self, at: int) -> Any:
        """A kept picture is found by its id, if that file is still what was learned."""
        if self.items is not None:
            return self.items[at]
        name = self.batch.ids[at]
        if self.are_pictures and name and os.path.isfile(name) and os.access(name, os.R_OK):
            return Path(name) if content_key(Path(name)) == self.batch.keys[at] else None
        return None


def check_request(model: Model, accuracy: float | None, threshold: bool) -> None:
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


def kept_examples(model: Model) -> Examples:
    tag = Tag.parse(model.settings.encoder)
    return Examples(leave_one_out.kept(model), are_pictures=bool(tag and tag.kind == "images"))


def learned_examples(held: Holdings, inputs: Inputs) -> Examples:
    """A repeat of an example that the model holds once is passed over, as in `learn`."""
    model, batches, items = held.model, [], []
    strangers, first = 0, None
    for chunk in inputs:
        batch, is_known = labelled(held, inputs, chunk)
        strangers += int((~is_known).sum())
        if first is None and not is_known.all():
            first = chunk.ids[is_known.argmin()]
        batches.append(batch[is_known])
        items.append(objects(chunk.items or [None] * len(batch))[is_known])
    batch = Batch.join(batches)
    if not len(batch):
        raise ValueError(
            "The model has learned none of these examples under these labels. "
            "Use `evaluate` for new examples, or `sync` to make the model learn these."
        )
    if strangers:
        warnings.warn(
            f"the audit leaves out {strangers:,} of the examples, such as {first}, which the model "
            "lacks or holds under another label. Run `sync` first to audit them all.",
            stacklevel=3,
        )
    once = is_held(model, batch)
    skipped = inputs.skipped.counts.total() + int(strangers + np.count_nonzero(~once))
    return Examples(batch[once], np.concatenate(items)[once], skipped=skipped)
