"""Examples that are in memory already: texts, pictures or vectors."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from gram_mlx._features.arrays import as_matrix, slices
from gram_mlx._readers.examples import BATCH_ROWS, Batch, Source, listing, tidy
from gram_mlx._readers.options import Options
from gram_mlx._readers.targets import Targets
from gram_mlx._sums.targets import TASKS


@dataclass(frozen=True)
class Listed:
    """Texts (str), pictures (Path or PIL) or vectors, with a label and an id for each."""

    examples: Any
    labels: Any = None
    ids: Any = None


class ListedSource(Source):
    def __init__(self, listed: Listed, options: Options):
        super().__init__("the examples", options)
        self._items = items = self._read_items(listed.examples)
        self.size = len(items)
        ids = listed.ids
        if ids is None and all(isinstance(item, Path) for item in items):
            ids = items
        self.has_ids = ids is not None
        self._ids = list(map(str, ids if self.has_ids else range(self.size)))
        if isinstance(ids, str) or len(self._ids) != self.size:
            raise ValueError(f"there are {self.size:,} examples. Give a list of as many ids.")
        if listed.labels is not None:
            self._labels = self._read_labels(listed.labels)
        elif options.needs_labels:
            raise ValueError("the examples have no labels. Give one for each, or one --label.")
        else:
            self._labels = [Targets(options).of(options.label, "--label")] * self.size

    def batches(self) -> Iterator[Batch]:
        for part in slices(len(self._items), BATCH_ROWS):
            yield Batch(self._ids[part], self._items[part], self._labels[part])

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
        task = self.options.task or "classes"
        labels = TASKS[task].labels(given, len(self._items)).tolist()
        if task == "numbers":
            self.target_names = list(map(str, getattr(given, "columns", ()))) or None
            return labels
        if task == "tags":
            self.label_type = next((type(tags[0]) for tags in labels if tags), str)
            return [tuple(sorted(map(str, tags))) for tags in labels]
        self.label_type = type(labels[0])
        return list(map(str, labels))


def _is_picture(item: Any) -> bool:
    return hasattr(item, "getbands") or getattr(item, "ndim", 0) == 3
