"""Rename and join a model's classes or tags."""

import logging
from collections.abc import Mapping
from typing import Any

from gram_mlx._data.tables.cells import tidy
from gram_mlx._engine.features.labels import as_label
from gram_mlx._engine.model import Model
from gram_mlx._learner.label_space import LabelSpace, given_type, restore_label_type
from gram_mlx._learner.results import Change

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
    label_type = given_type(model)
    if any(type(new) is not type(old) for old, new in converted.items()):
        as_text = {label: str(label) for label in before}
        model.relabel(as_text | names | {old: str(new) for old, new in converted.items()})
        log.info("A model's labels are all of one type, so the others are now text too.")
    else:
        model.relabel(names | converted)
    model.configure(label_type=label_type)
    restore_label_type(model)
    after = model.counts()
    spelt_before, spelt_after = set(map(str, before)), set(map(str, after))
    return Change(
        moved=sum(before[old] for old in names),
        examples=model.rows(),
        new_classes=[label for label in after if str(label) not in spelt_before],
        removed_classes=[label for label in before if str(label) not in spelt_after],
    )
