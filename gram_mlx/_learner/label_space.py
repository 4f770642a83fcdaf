"""A model's classes are all text, all integers or all booleans. Readers give labels as text.

Which of the three they are depends on the labels that were given, and not on their order: they
are booleans or integers if some came as such and all can be, and otherwise text.
"""

import logging
from collections.abc import Collection, Iterable
from functools import cached_property
from typing import Any

import numpy as np

from gram_mlx._data.readers.examples import listing, tidy
from gram_mlx._data.readers.labels import INTEGER, spelling
from gram_mlx._engine.features.labels import Label
from gram_mlx._engine.features.rows import objects
from gram_mlx._engine.model import Model

_BOOLEANS = {"True": True, "1": True, "False": False, "0": False}

log = logging.getLogger("gram_mlx")


class LabelSpace:
    """The classes of a model, and the type that new ones take."""

    def __init__(self, model: Model, kind: type | None = None) -> None:
        self._task, self._classes = model.task, list(model.class_counts())
        self._type = kind or (type(self._classes[0]) if self._classes else str)
        self._exact = {str(label): label for label in self._classes}

    def find(self, name: Label) -> Label | None:
        """The class that `name` names, if the model has it."""
        if (exact := self._exact.get(str(name))) is not None:
            return exact
        if self._type is bool:
            return self._exact.get(str(_BOOLEANS.get(spelling(name))))
        return self._by_spelling.get(spelling(name))

    def require(self, name: Label) -> Label:
        found = self.find(name)
        if found is None:
            classes = listing(self._classes) or "none"
            raise ValueError(f"the model has no class {name!r}. It has {classes}.")
        return found

    def convert(self, name: Label) -> Label:
        """`name` as a class, old or new. It is text if the model's type cannot hold it."""
        if (known := self.find(name)) is not None:
            return known
        typed = None if self._type is str else _as_type(spelling(name), self._type)
        return tidy(str(name)) if typed is None else typed

    def labels(self, labels: Collection[Any]) -> np.ndarray:
        """Rows' labels, as readers give them, in the model's own values. None stays None."""
        own = {label: self._task.renamed(label, self.convert) for label in set(labels) - {None}}
        return objects(map(own.get, labels))

    @cached_property
    def _by_spelling(self) -> dict[str, Label]:
        return {spelling(label): label for label in reversed(self._classes)}


def ready_for(
    model: Model, names: Collection[Label], types: Collection[type | None]
) -> tuple[Model, LabelSpace, type | None]:
    """`model`, or a copy whose classes have the type that they will share with these `names`.

    Also the space of that type, and the model's `label_type` once it has learned them.
    """
    classes = list(model.class_counts())
    preferred = _preferred(model.label_type, {*types, *map(type, classes[:1])})
    kind = _common_type(preferred, [*classes, *names])
    if classes and type(classes[0]) is not kind:
        model = model.copy()
        _retype(model, kind)
    return model, LabelSpace(model, kind), preferred


def settle_type(model: Model) -> None:
    """After a class has gone, the others may be able to have their first type again."""
    classes = list(model.class_counts())
    if model.label_type in (int, bool) and classes and isinstance(classes[0], str):
        _retype(model, _common_type(model.label_type, classes))


def _preferred(before: type | None, types: Collection[type | None]) -> type | None:
    """A model of format 1 or 2 whose classes are text keeps them so."""
    if before is str:
        return str
    return next((kind for kind in (bool, int) if kind is before or kind in types), None)


def _common_type(preferred: type | None, names: Iterable[Label]) -> type:
    if preferred in (None, str):
        return str
    assert preferred
    return preferred if all(_as_type(str(name), preferred) is not None for name in names) else str


def _as_type(text: str, kind: type) -> Label | None:
    if kind is bool:
        return _BOOLEANS.get(text)
    if kind is int:
        return int(text) if INTEGER.fullmatch(text) and -(2**63) <= int(text) < 2**63 else None
    return text


def _retype(model: Model, kind: type) -> None:
    classes = model.class_counts()
    if type(next(iter(classes))) is not kind:
        model.relabel({label: _as_type(str(label), kind) for label in classes})
        names = {str: "text", int: "integers", bool: "booleans"}
        log.info(f"A model's labels are all of one type, so its classes are now {names[kind]}.")
