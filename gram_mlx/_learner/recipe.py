"""How a new model is made, and whether an existing one agrees with what was asked for."""

import logging
from collections.abc import Iterable
from dataclasses import asdict, dataclass, fields, replace
from itertools import chain
from typing import Any

import numpy as np

from gram_mlx._embedding.stream import Inputs
from gram_mlx._features.scaler import Scaler
from gram_mlx._model import Model
from gram_mlx._readers.examples import Chunk, listing
from gram_mlx._sums.targets import TASKS
from gram_mlx._system.settings import Options, Settings

FROZEN = tuple(field.name for field in fields(Settings) if field.name != "encoder")
FREE = tuple(field.name for field in fields(Options))
NARROWEST_EMBEDDING = 32
_FLAGS = {"n_components": "--components ", "gamma": "--gamma ", "scaling": "--scaling "}

log = logging.getLogger("gram_mlx")


@dataclass(frozen=True)
class Recipe:
    """The settings that the user gave, and no defaults."""

    given: dict[str, Any]
    task: str | None = None
    like: Model | None = None

    def __post_init__(self) -> None:
        if unknown := sorted(self.given.keys() - {*FROZEN, *FREE}):
            known = ", ".join([*FROZEN, *FREE])
            raise TypeError(f"There is no setting {unknown[0]!r}. There are {known}.")
        if self.task not in (None, *TASKS):
            raise ValueError(f"task must be one of {listing(TASKS)}, not {self.task!r}.")
        self._settings(None)
        self.options()

    def options(self, base: Options | None = None) -> Options:
        given = {name: value for name, value in self.given.items() if name in FREE}
        return Options.checked(**asdict(base or Options()) | given)

    def check(self, model: Model, name: str) -> None:
        """Refuse a model whose frozen settings are not the given ones."""
        for setting in FROZEN:
            frozen = getattr(model.settings, setting)
            if self.given.get(setting, frozen) != frozen:
                raise ValueError(
                    f"{name} was created with {_FLAGS.get(setting, f'{setting}=')}{frozen}, which "
                    "cannot change. Leave that setting out, or start a new model."
                )
        if self.task not in (None, model.task.name):
            raise ValueError(
                f"{name} learns {model.task.name}, not {self.task}. Start a new model."
            )
        if self.like and (difference := self.like.settings.differences(model.settings)):
            raise ValueError(f"{name} is not like the other model: its {difference}.")

    def check_scaler(self, model: Model) -> None:
        if self.like and self.like.feature_map.fingerprint != model.feature_map.fingerprint:
            raise ValueError(
                "The model exists, and has another scaler than the one that it is to be like. "
                "`sync` with --like gives it that scaler."
            )

    def copy_of_like(self) -> Model:
        """A model with no rows, which can be merged with `like`."""
        assert self.like is not None
        self.check(self.like, "The model to be like")
        return emptied(self.like, self.like.feature_map.scaler, self.options(self.like.options))

    def new_model(self, inputs: Inputs) -> tuple[Model, Iterable[Chunk]]:
        """A model with no rows, and all the inputs' chunks, some of which it had to read."""
        stream = iter(inputs)
        head = [next(stream)]
        width = head[0].X.shape[1]
        settings = self._settings(inputs.tag)
        is_table = inputs.sources[0].kind == "table"
        is_measured = inputs.tag is None and (is_table or width < NARROWEST_EMBEDDING)
        if is_measured and "scaling" not in self.given:
            settings = replace(settings, scaling="standard")
        scaler = None
        if settings.scaling == "standard":
            head += stream
            scaler = fit_scaler(head)
            rows = sum(len(chunk.ids) for chunk in head)
            log.info(
                f'Using scaling="standard": the {rows:,} rows of this import fix each column\'s '
                "mean and spread, until a `sync`."
            )
            if dead := np.flatnonzero(scaler.gain == 0).tolist():
                names = listing((inputs.feature_names or range(width))[at] for at in dead)
                log.info(f"These columns hardly vary here, so the model will ignore them: {names}.")
        model = Model.create(settings, self.options(), width, scaler, TASKS[inputs.task])
        model.feature_names = tuple(inputs.feature_names or ()) or None
        model.target_names = tuple(inputs.target_names or ()) or None
        return model, chain(head, stream)

    def _settings(self, tag: str | None) -> Settings:
        given = {name: value for name, value in self.given.items() if name in FROZEN}
        return Settings.checked(**asdict(Settings()) | given | {"encoder": tag})


def fit_scaler(chunks: Iterable[Chunk]) -> Scaler:
    return Scaler.fit(np.concatenate([chunk.X for chunk in chunks]))


def emptied(model: Model, scaler: Scaler | None, options: Options) -> Model:
    """A model with no rows, with the settings, names and random features of `model`."""
    feature_map = replace(model.feature_map, scaler=scaler)
    empty = Model.around(model.settings, options, feature_map, model.task)
    empty.feature_names, empty.target_names = model.feature_names, model.target_names
    return empty
