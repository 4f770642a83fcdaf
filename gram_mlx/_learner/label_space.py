"""A model's classes are all text, all integers or all booleans. Readers give labels as text.

Which of the three they are depends on the labels that were given, and not on their order: they
are booleans or integers if some came as such and all can be, and otherwise text. Once a boolean
has come, 1 is True and 0 is False, as in Python.
"""

import logging
from collections.abc import Collection, Mapping
from functools import cached_property
from itertools import islice
from typing import Any

import numpy as np

from gram_mlx._data.readers.examples import listing
from gram_mlx._data.readers.labels import INTEGER, Speller, spelling
from gram_mlx._data.tables.cells import tidy
from gram_mlx._engine.features.labels import Label, as_label
from gram_mlx._engine.features.rows import objects
from gram_mlx._engine.model import Model
from gram_mlx._learner.changes import classes_changed
from gram_mlx._learner.results import Change

_BOOLEANS = {"True": True, "1": True, "False": False, "0": False}

log = logging.getLogger("gram_mlx")


class LabelSpace:
    """The classes of a model, and the type that new ones take.

    `given` is bool or int if a label of that type has come, or is about to.
    """

    def __init__(self, model: Model, kind: type | None = None, given: type | None = None) -> None:
        self._task, self._classes = model.task, list(model.class_counts())
        self._type = kind or (type(self._classes[0]) if self._classes else str)
        self._given = given or given_type(model)
        self._exact = {str(label): label for label in self._classes}

    def find(self, name: Label) -> Label | None:
        """The class that `name` names, if the model has it."""
        if (exact := self._exact.get(str(name))) is not None:
            return exact
        return self._exact.get(self.speller.name(self._typed(name)))

    def require(self, name: Label) -> Label:
        found = self.find(name)
        if found is None:
            classes = listing(self._classes) or "none"
            raise ValueError(f"the model has no class {name!r}. It has {classes}.")
        return found

    def convert(self, name: Label) -> Label:
        """`name` as a class, old or new. It is text if the model's type cannot hold it."""
        return self._typed(name) if (known := self.find(name)) is None else known

    def labels(self, labels: Collection[Any]) -> np.ndarray:
        """Rows' labels, as readers give them, in the model's own values. None stays None."""
        own = {label: self._task.renamed(label, self.convert) for label in set(labels) - {None}}
        return objects(map(own.get, labels))

    def _typed(self, name: Label) -> Label:
        typed = _as_type(spelling(name), self._type, self._given)
        return tidy(str(name)) if typed is None or typed == spelling(name) else typed

    @cached_property
    def speller(self) -> Speller:
        return Speller(self._task, self._exact)


def given_type(model: Model, types: Collection[type | None] = ()) -> type | None:
    """The model's `label_type`, once it has labels of these types too.

    A model that has lost all its classes starts afresh.
    """
    for first in islice(model.class_counts(), 1):
        types = {*types, model.label_type, type(first)}
    return next((kind for kind in (bool, int) if kind in types), None)


def ready_for(
    model: Model, names: Collection[Label], types: Collection[type | None]
) -> tuple[Model, LabelSpace, type | None]:
    """`model`, or a copy whose classes have the type that they will share with these `names`.

    Also the space of that type, and the model's `label_type` once it has learned them.
    """
    given = given_type(model, types)
    kind = _common_type(given, [*model.class_counts(), *names])
    if changes := _retyped(model, kind, given):
        (model := model.copy()).relabel(changes)
    return model, LabelSpace(model, kind, given), given


def restore_label_type(model: Model) -> None:
    """After a class has gone or been renamed, the others may be able to have their first type."""
    given = given_type(model)
    if changes := _retyped(model, _common_type(given, model.class_counts()), given):
        model.relabel(changes)


def _common_type(given: type | None, names: Collection[Label]) -> type:
    for kind in {bool: (bool, int), int: (int,)}.get(given, ()):  # type: ignore[arg-type]
        if all(_as_type(str(name), kind, given) is not None for name in names):
            return kind
    return str


def _as_type(text: str, kind: type, given: type | None) -> Label | None:
    if given is bool and text in _BOOLEANS:
        label: Label = kind(_BOOLEANS[text])
        return label
    if kind is int and INTEGER.fullmatch(text) and -(2**63) <= int(text) < 2**63:
        return int(text)
    return text if kind is str else None


def _retyped(model: Model, kind: type, given: type | None) -> dict[Label, Any]:
    """A mapping for `relabel`, or none if the classes are of this `kind` already."""
    names = {label: _as_type(str(label), kind, given) for label in model.class_counts()}
    if all(type(old) is kind and old == new for old, new in names.items()):
        return {}
    nouns = {str: "text", int: "integers", bool: "booleans"}
    log.info(f"A model's labels are all of one type, so its classes are now {nouns[kind]}.")
    return names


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
    moved = sum(before[old] for old in names)
    return Change(moved=moved, examples=model.rows(), **classes_changed(before, model.counts()))
