"""Examples that are in memory already: texts, pictures or vectors."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from gram_mlx._features.arrays import as_matrix, slices, to_host
from gram_mlx._readers.examples import BATCH_ROWS, Examples, Source, listing, tidy
from gram_mlx._readers.labels import from_python
from gram_mlx._readers.options import Options
from gram_mlx._readers.targets import Targets
from gram_mlx._sums.targets import TASKS


@dataclass(frozen=True)
class Listed:
    """Texts (str), pictures (Path or PIL) or vectors, with a label and an id for each."""

    examples: Any
    labels: Any = None
    ids: Any = None
    #: How `suggest` picked each.
    picks: list[str | None] | None = None
    #: What results call the examples that have no id. By default, their positions.
    shown_as: list[Any] | None = None


class ListedSource(Source):
    def __init__(self, listed: Listed, options: Options):
        super().__init__("the examples", options)
        self._items = items = self._read_items(listed.examples)
        self.size = len(items)
        ids, self._picks = listed.ids, listed.picks
        self.has_ids = ids is not None
        if ids is None:
            are_paths = isinstance(items, list) and all(isinstance(item, Path) for item in items)
            ids = items if are_paths else [None] * self.size
        ids = [] if isinstance(ids, str) or not isinstance(ids, Iterable) else list(to_host(ids))
        if len(ids) != self.size:
            raise ValueError(f"there are {self.size:,} examples. Give a list of as many ids.")
        self._is_named = [not _is_missing(name) for name in ids]
        names = zip(ids, self._is_named, listed.shown_as or range(self.size), strict=True)
        self._ids = [str(name if is_named else other) for name, is_named, other in names]
        if listed.labels is not None:
            self._labels = self._read_labels(listed.labels)
        elif options.needs_labels:
            raise ValueError("the examples have no labels. Give one for each, or one `label`.")
        else:
            self._labels = [Targets(options).of(options.label, "`label`")] * self.size

    def batches(self) -> Iterator[Examples]:
        for part in slices(len(self._items), BATCH_ROWS):
            yield Examples(
                self._ids[part],
                self._items[part],
                self._labels[part],
                picks=self._picks and self._picks[part],
                is_named=self._is_named[part],
            )

    def _read_items(self, examples: Any) -> Any:
        if isinstance(examples, str | bytes | dict) or not hasattr(examples, "__iter__"):
            raise ValueError("the examples must be a list. Put a single one in brackets.")
        if getattr(examples, "ndim", 1) != 2:
            examples = list(examples)
            if not examples:
                raise ValueError("there are no examples. Give at least one.")
            if any(isinstance(item, str | os.PathLike) or _is_picture(item) for item in examples):
                return self._texts_or_pictures(examples)
        self.kind, names = "vectors", list(getattr(examples, "columns", ()))
        if len(names) > 1 and all(isinstance(name, str) for name in names):
            names = list(self.options.expected.feature_names or names)
            if missing := [name for name in names if name not in examples.columns]:
                raise ValueError(f"the examples lack the model's columns {listing(missing)}")
            self.kind, self.feature_names, examples = "table", names, examples[names]
        return as_matrix(examples)

    def _texts_or_pictures(self, items: list[Any]) -> list[Any]:
        are_paths = self.options.expected.kind == "images" and not self.options.literal
        is_text = isinstance(items[0], str) and not are_paths
        self.kind = "text" if is_text else "images"
        for at, item in enumerate(items):
            is_path = isinstance(item, os.PathLike) or (are_paths and isinstance(item, str))
            if not (isinstance(item, str) if is_text else is_path or _is_picture(item)):
                raise ValueError(
                    f"example {at} is {item!r:.40}, among {'texts' if is_text else 'pictures'}. "
                    "Give only texts (str), or only pictures (Path or PIL)."
                )
            items[at] = tidy(item) if is_text else Path(item) if is_path else item
        return items

    def _read_labels(self, given: Any) -> list[Any]:
        task, classes = TASKS[self.options.task or "classes"], self.options.expected.classes
        labels, self.label_types = from_python(task, given, len(self._items), classes)
        if not task.has_classes:
            self.target_names = list(map(str, getattr(given, "columns", ()))) or None
        return labels


def _is_missing(name: Any) -> bool:
    """None, or a gap in a data frame's column of ids."""
    return name is None or (not isinstance(name, str) and str(name) in ("nan", "<NA>"))


def _is_picture(item: Any) -> bool:
    return hasattr(item, "getbands") or getattr(item, "ndim", 0) == 3
