"""How a new model is made, and whether an existing one agrees with what was asked for."""

import logging
from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any

import numpy as np

from gram_mlx._data.embedding.embedder import Stream
from gram_mlx._data.readers.examples import Examples, listing
from gram_mlx._data.readers.options import Expected
from gram_mlx._data.tables.schema import Schema
from gram_mlx._engine.features.arrays import read_only
from gram_mlx._engine.features.feature_map import FeatureMap
from gram_mlx._engine.features.scaler import NARROWEST_EMBEDDING, Scaler, are_nearly_alike
from gram_mlx._engine.model import Model
from gram_mlx._engine.sums.targets import TASKS
from gram_mlx._system import settings
from gram_mlx._system.settings import FREE, Settings

#: The encoder is not among them: a Learner finds the model's tag for itself.
FROZEN = tuple(name for name in settings.FROZEN if name != "encoder")

log = logging.getLogger("gram_mlx")


@dataclass(frozen=True)
class NewModel:
    """What the user asked for. `given` holds the settings that they named, and no defaults."""

    given: dict[str, Any]
    task: str | None = None
    like: Model | None = None
    tune: bool = True
    keep_inputs: bool = False

    def __post_init__(self) -> None:
        if unknown := sorted(self.given.keys() - {*FROZEN, *FREE}):
            known = ", ".join([*FROZEN, *FREE])
            raise TypeError(f"There is no setting {unknown[0]!r}. There are {known}.")
        if self.task not in (None, *TASKS):
            raise ValueError(f"task must be one of {listing(TASKS)}, not {self.task!r}.")
        if not self.settings().keep_examples and self.keep_inputs:
            raise ValueError("`keep_inputs=True` needs a model that keeps its examples.")

    def settings(self) -> Settings:
        return Settings().updated(**self.given, tune=self.tune, keep_inputs=self.keep_inputs)

    def check(self, model: Model, name: str) -> None:
        """Refuse a model whose frozen settings are not the given ones."""
        for setting in FROZEN:
            frozen = getattr(model.settings, setting)
            if self.given.get(setting, frozen) != frozen:
                shown = f'"{frozen}"' if isinstance(frozen, str) else frozen
                raise ValueError(
                    f"{name} was created with `{setting}={shown}`, which cannot change. Leave "
                    "that setting out, or use `rebuild`."
                )
        if self.task not in (None, model.task.name):
            raise ValueError(
                f"{name} learns {model.task.name}, not {self.task}. Start a new model."
            )
        if not self.like:
            return
        ours = self.like.settings
        if takes_rows(model) and takes_rows(self.like):  # `sync` may give it the other's columns.
            ours = replace(ours, encoder=model.settings.encoder)
        if difference := ours.differences(model.settings):
            raise ValueError(f"{name} is not like the other model: its {difference}.")

    def check_scaler(self, model: Model) -> None:
        if not self.like:
            return
        if takes_rows(model) and self.like.settings.encoder != model.settings.encoder:
            raise ValueError(
                "The model exists, and weighs its columns otherwise than the one that it is to be "
                "like. `sync` with `like` gives it those weights."
            )
        if self.like.feature_map.fingerprint != model.feature_map.fingerprint:
            raise ValueError(
                "The model exists, and has another scaler than the one that it is to be like. "
                "`sync` with `like` gives it that scaler."
            )

    def made_like(self, other: Model, name: str) -> Model:
        """A model with no rows, which can be merged with `other`. It tunes only if that does."""
        self.check(other, name)
        theirs = other.settings
        settings = theirs.untuned().updated(
            **self.given,
            tune=self.tune and theirs.tuning.is_on,
            keep_inputs=self.keep_inputs or theirs.keep_inputs,
        )
        return Model.around(settings, other.feature_map, other.task)

    def made_for(self, stream: Stream) -> tuple[Model, Iterable[Examples]]:
        """A model with no rows, and all the stream's examples, some of which it had to read."""
        if stream.kind == "rows":
            if self.given.get("scaling") == "l2":
                raise ValueError('Whole rows cannot have `scaling="l2"`. Leave that setting out.')
            return _with_names(_model_of_rows(stream, self.settings()), stream), stream
        rest, inputs = iter(stream), stream.inputs
        head = [next(rest)]
        width = head[0].vectors.shape[1]
        chosen = self.settings().updated(encoder=stream.tag)
        is_measured = stream.tag is None and _look_like_measurements(head[0])
        if is_measured and "scaling" not in self.given:
            chosen = replace(chosen, scaling="standard")
        scaler = None
        if chosen.scaling == "standard":
            head += rest
            scaler = _fit_scaler(head)
            log.info(
                f'Using scaling="standard": the {sum(map(len, head)):,} rows of this import fix '
                "each column's mean and spread, until a `sync`."
            )
            if dead := np.flatnonzero(scaler.gain == 0).tolist():
                names = listing((stream.schema.feature_names or range(width))[at] for at in dead)
                log.info(f"These columns hardly vary here, so the model will ignore them: {names}.")
        model = Model.create(chosen, width, scaler, inputs.task)
        return _with_names(model, stream), chain(head, rest)

    def expected_by_sync(self, expected: Expected) -> Expected:
        """`sync` gives whole rows the columns that a new model would have."""
        if expected.kind != "rows":
            return expected
        if not (like := self.like):
            return expected.reopened()
        width, schema = like.feature_map.width, Schema.of(like.columns)
        return replace(expected, encoder=like.settings.encoder, width=width, schema=schema)

    def refitted(
        self, model: Model, stream: Stream, examples: Iterable[Examples]
    ) -> tuple[Model | None, Iterable[Examples]]:
        """An empty model scaled as a fresh one of `examples` would be, and them, to be read again.

        The model is None if that is how `model`, which has a scaler, scales them already.
        """
        if stream.kind == "rows":
            fresh = _model_of_rows(stream, model.settings)
            return None if fresh.columns == model.columns else fresh, examples
        found, own = list(examples), model.feature_map.scaler
        if takes_rows(model):  # These are its own vectors of whole rows.
            return None, found
        scaler = self.like.feature_map.scaler if self.like else _fit_scaler(found)
        assert own
        assert scaler
        if np.array_equal(own.mean, scaler.mean) and np.array_equal(own.gain, scaler.gain):
            return None, found
        return model.emptied(replace(model.feature_map, scaler=scaler)), found


def takes_rows(model: Model) -> bool:
    return Schema.of(model.columns).is_rows


def _with_names(model: Model, stream: Stream) -> Model:
    model.configure(
        feature_names=stream.schema.feature_names,
        columns=stream.schema.to_json(),
        target_names=tuple(stream.inputs.target_names or ()) or None,
    )
    return model


def _model_of_rows(stream: Stream, settings: Settings) -> Model:
    """The blocks' gains have scaled the vectors, so the model's scaler leaves them as they are."""
    if stream.tag is None:
        stream.fit()
        log.info("This import fixes the columns' roles, scales and weights, until a `sync`.")
    assert stream.width
    scaler = Scaler(read_only(np.zeros(stream.width)), read_only(np.ones(stream.width)))
    settings = replace(
        settings, scaling="standard", encoder=stream.tag, columns=stream.schema.to_json()
    )
    return Model.create(settings, stream.width, scaler, stream.inputs.task)


def _look_like_measurements(examples: Examples) -> bool:
    """Whether `scaling="l2"` would ruin these vectors. One class alone may rightly be tight."""
    width = examples.vectors.shape[1]
    if width < NARROWEST_EMBEDDING:
        return True
    directions = FeatureMap.draw(Settings(1), width, None).quantise(examples.vectors).directions
    return len(set(examples.labels)) > 1 and are_nearly_alike(directions, Settings.gamma)


def _fit_scaler(examples: Iterable[Examples]) -> Scaler:
    return Scaler.fit(np.concatenate([part.vectors for part in examples]))
