"""Changes that need no new examples: renaming classes, merging models, and rebuilding one."""

import logging
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from gram_mlx._features.labels import as_label
from gram_mlx._features.rows import Batch, Rows
from gram_mlx._learner.label_space import LabelSpace, ready_for
from gram_mlx._learner.paths import first_of
from gram_mlx._learner.results import Change
from gram_mlx._model import Model
from gram_mlx._readers.examples import tidy
from gram_mlx._readers.labels import Speller
from gram_mlx._system.settings import Settings
from gram_mlx.encoders._kinds import kind_of

log = logging.getLogger("gram_mlx")


def relabel(model: Model, mapping: Mapping[Any, Any]) -> Change:
    if not model.task.has_classes:
        raise ValueError("A model of numbers has no classes to rename. Use `correct` or `sync`.")
    if not isinstance(mapping, Mapping):
        raise ValueError(f'relabel takes a mapping such as {{"old": "new"}}, not {mapping!r:.40}.')
    if None in mapping.values() and model.task.is_exclusive:
        raise ValueError("Only a tag can be dropped. Take out a class with `forget` and `label`.")
    before, space = model.counts(), LabelSpace(model)
    names = {space.require(as_label(old, "An old label")): new for old, new in mapping.items()}
    given = {old: as_label(new, "A new label") for old, new in names.items() if new is not None}
    # A class that is renamed to another spelling of its own name takes that spelling.
    converted = {
        old: tidy(str(new))
        if isinstance(old, str) and space.find(new) == old
        else space.convert(new)
        for old, new in given.items()
    }
    if any(type(new) is not type(old) for old, new in converted.items()):
        as_text = {label: str(label) for label in before}
        model.relabel(as_text | names | {old: str(new) for old, new in converted.items()})
        log.info("A model's labels are all of one type, so the others are now text too.")
    else:
        model.relabel(names | converted)
    after = model.counts()
    spelt_before, spelt_after = set(map(str, before)), set(map(str, after))
    return Change(
        moved=sum(before[old] for old in names),
        examples=model.rows(),
        new_classes=[label for label in after if str(label) not in spelt_before],
        removed_classes=[label for label in before if str(label) not in spelt_after],
    )


def merge(model: Model, other: Model) -> tuple[Model, Change]:
    """The model of the examples of both. It is `model` itself, unless its labels change type."""
    model.require_mergeable(other)
    theirs = other.class_counts()
    speller = Speller(model.task, list(map(str, model.class_counts())))
    # Two spellings that are two classes of the other model stay two.
    texts = {label: speller.known(str(label)) for label in theirs}
    types = {other.label_type, *map(type, theirs)}
    result, space, preferred = ready_for(model, list(texts.values()), types)
    names = {label: space.convert(text) for label, text in texts.items()}
    if any(type(old) is not type(new) or old != new for old, new in names.items()):
        other = other.copy()
        other.relabel(names)
    before, added = result.class_counts(), other.rows()
    result.merge(other)
    result.label_type = preferred
    if result.options.keep_examples and not result.keeps_all():
        log.info("Not all of the merged model's examples are kept, so it cannot `sync`.")
    elif not result.options.keep_examples and other.options.keep_examples:
        log.info("The merged model keeps no examples, since the first does not.")
    new_classes = [label for label in result.class_counts() if label not in before]
    return result, Change(added=added, examples=result.rows(), new_classes=new_classes)


def rebuilt_from_vectors(model: Model, settings: Settings) -> Model:
    """The same examples under another feature map. A row's direction does not depend on it."""
    old, kept = model.feature_map, model.kept()
    fresh = Model.create(settings, model.options, old.width, old.scaler, model.task)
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
    fresh.take_attributes(model)
    fresh.add(replace(kept, rows=Rows(kept.rows.directions, steps)))
    return fresh


def adjusted(fresh: Model, old: Model) -> Model:
    """A model that has learned the inputs of `old` anew, with what those do not say."""
    if fresh.task.has_classes:
        space = LabelSpace(old)
        fresh.relabel({name: space.require(name) for name in fresh.counts()})
    fresh.target_names, fresh.label_type = old.target_names, old.label_type
    fresh.threshold, fresh.tuning = old.threshold, old.tuning.after(old.rows())
    fresh.columns = fresh.columns or old.columns
    return fresh


def inputs_to_relearn(kept: Batch, why: str) -> list[Any]:
    """The kept inputs, if all are there and still what was learned."""
    names = [f"example {at}" if name is None else name for at, name in enumerate(kept.ids)]
    if absent := [name for name, item in zip(names, kept.inputs, strict=True) if item is None]:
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
    return list(kept.inputs)
