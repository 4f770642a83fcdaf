"""A model of the same examples under other settings, from its kept vectors or its kept inputs."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from gram_mlx._data.embedding.embedder import Embedder
from gram_mlx._data.readers.listed import Listed
from gram_mlx._data.readers.options import Expected
from gram_mlx._data.tables.schema import Schema
from gram_mlx._engine.features.rows import Rows
from gram_mlx._engine.model import Model
from gram_mlx._learner import describing, learning
from gram_mlx._learner.label_space import LabelSpace
from gram_mlx._learner.new_model import FROZEN, NewModel
from gram_mlx._learner.reading import Reader, expected_by
from gram_mlx._system.settings import FREE, Settings
from gram_mlx._system.wording import first_of
from gram_mlx.encoders._kinds import kind_of


def rebuilt(model: Model, given: dict[str, Any], reader: Reader, has_new_encoder: bool) -> Model:
    """`model` is left as it is."""
    model.require_all_kept("rebuild")
    frozen = {name: value for name, value in NewModel(given).given.items() if name in FROZEN}
    settings, kept = model.settings.updated(**frozen), model.kept()
    can_refit = model.feature_map.scaler and None not in kept.inputs.tolist()
    if not model.rows():
        fresh = _from_descriptions(model, settings, reader)
    elif has_new_encoder or settings.scaling != model.settings.scaling or can_refit:
        items = _kept_inputs(model, "another encoder" if has_new_encoder else "another scaling")
        fresh = _from_inputs(model, items, settings, reader, has_new_encoder)
    else:
        fresh = _from_vectors(model, settings)
    describing.carry_over(model, fresh, reader)
    fresh.configure(**{name: value for name, value in given.items() if name in FREE})
    return fresh


def _from_descriptions(model: Model, settings: Settings, reader: Reader) -> Model:
    """A model that has no examples takes its width from the texts that describe its classes."""
    wanted = NewModel(settings.named(*FROZEN))
    found = describing.new_model(wanted, _with_encoder(reader, model), model.described_as()[0][1])
    settings = replace(settings, encoder=found.settings.encoder)
    return Model.around(settings, found.feature_map, model.task)


def _with_encoder(reader: Reader, model: Model) -> Reader:
    """A reader for a new model, with the encoder of `model` unless another was given."""
    embedder = reader.embedder
    embedder = embedder if embedder.given else Embedder(model.settings.encoder, embedder.uses_cache)
    return Reader(embedder, model.task.name)


def _from_vectors(model: Model, settings: Settings) -> Model:
    """The same examples under another feature map. A row's direction does not depend on it."""
    old, kept = model.feature_map, model.kept()
    fresh = Model.create(settings, old.width, old.scaler, model.task)
    if fresh.feature_map.levels != old.levels:
        raise ValueError(
            "Nothing was rebuilt: vectors this wide are rounded anew for each feature map. "
            "Learn the data into a new model."
        )
    steps = kept.rows.steps
    if settings.gamma != old.gamma:
        if old.scaler and None in kept.lengths.tolist():
            raise ValueError(
                "Nothing was rebuilt: another gamma needs the lengths of the scaled vectors, and "
                "the model lacks some. Run `sync` on its data once, which gives it them."
            )
        lengths = kept.lengths.astype(float) if old.scaler else np.ones(len(kept))
        steps = fresh.feature_map.steps(lengths)
    fresh.add(replace(kept, rows=Rows(kept.rows.directions, steps)))
    return fresh


def _from_inputs(
    model: Model, items: list[Any], settings: Settings, reader: Reader, has_new_encoder: bool
) -> Model:
    kept, task = model.kept(), model.task
    # As lists, the tags 0 and 1 would pass for a row of a 0/1 matrix.
    is_tagger = task.has_classes and not task.is_exclusive
    labels = list(map(set, kept.labels)) if is_tagger else kept.labels.tolist()
    sources = [source or at for at, source in enumerate(kept.sources)]
    given = Listed(items, labels, kept.ids.tolist(), kept.picks.tolist(), sources)
    expected = _expected(model, has_new_encoder)
    stream = _with_encoder(reader, model).open(given, expected, "required", "train")

    wanted = settings.named(*FROZEN, *FREE)
    data = learning.training_data_for(stream, NewModel(wanted, keep_inputs=True), None)
    learning.plan_learning(data).apply()
    fresh = data.index.model

    if task.has_classes:  # They keep their spelling and their type.
        space = LabelSpace(model)
        fresh.relabel({name: space.require(name) for name in fresh.counts()})
    fresh.configure(
        **settings.named("target_names", "label_type", "threshold"),
        tuning=settings.tuning.after(model.rows()),
        columns=fresh.columns if stream.kind == "rows" else model.columns,
    )
    return fresh


def _expected(model: Model, has_new_encoder: bool) -> Expected:
    """How a new model is to read the inputs that `model` keeps."""
    schema = expected_by(model).schema
    schema = replace(schema, encoders={}) if has_new_encoder else schema
    return Expected(schema=schema, takes_vectors=not schema.is_rows, is_open=schema.is_rows)


def _kept_inputs(model: Model, why: str) -> list[Any]:
    """The kept inputs, if all are there and still what was learned."""
    kept, schema = model.kept(), Schema.of(model.columns)
    if absent := [name for name, item in zip(kept.ids, kept.inputs, strict=True) if item is None]:
        raise ValueError(
            f"Nothing was rebuilt: {why} needs the examples themselves, and the model lacks "
            f"{first_of(absent)}. Run `sync` on its data with `keep_inputs=True` first."
        )
    changed = [
        str(item)
        for item, key in zip(kept.inputs, kept.keys, strict=True)
        if isinstance(item, Path) and (kind := kind_of(item)) and kind.content_hash(item) != key
    ]
    if changed:
        raise ValueError(
            f"Nothing was rebuilt: {first_of(changed)} is gone, or has changed since it was "
            "learned. Put it back, or run `sync` first."
        )
    return [schema.with_paths(item) if isinstance(item, dict) else item for item in kept.inputs]
