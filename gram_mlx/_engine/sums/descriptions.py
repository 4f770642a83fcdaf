"""Texts that describe classes or tags. Each is one more row of the fit, but it is no example.

They are few, so they stay out of the triangle, and the solver adds them to it.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from gram_mlx._engine.features.labels import Label
from gram_mlx._engine.features.rows import Batch, Rows, objects
from gram_mlx._engine.sums.task import Task

#: A description's target for its class. At 1, a few examples do worse than the names alone.
TARGET = 2


@dataclass(frozen=True, eq=False)
class Descriptions:
    """Immutable. A class has each text at most once."""

    #: For each class or tag and each of its texts, that text's one row.
    rows: Mapping[tuple[Label, str], Rows] = field(default_factory=dict)

    @classmethod
    def of(cls, pairs: list[tuple[Label, str]], rows: Rows) -> "Descriptions":
        return cls({pair: rows[at : at + 1] for at, pair in enumerate(pairs)})

    def __len__(self) -> int:
        return len(self.rows)

    @cached_property
    def pairs(self) -> list[tuple[Label, str]]:
        return sorted(self.rows)

    @cached_property
    def labels(self) -> frozenset[Label]:
        return frozenset(label for label, _ in self.rows)

    def batch(self, task: Task) -> Batch:
        """In the order of `pairs`, labelled as examples would be. There must be some."""
        rows = Rows.join([self.rows[pair] for pair in self.pairs])
        return Batch(rows, objects(task.label_of(label) for label, _ in self.pairs))

    def targets(self, task: Task, columns: list[Label]) -> np.ndarray:
        return TARGET * task.dense(self.batch(task).labels, columns)

    def plus(self, other: "Descriptions") -> "Descriptions":
        return Descriptions({**other.rows, **self.rows}) if other else self

    def renamed(self, new_name: Callable[[Label], Label | None]) -> "Descriptions":
        """Those of a label with no new name are dropped."""
        named = ((new_name(label), text, row) for (label, text), row in self.rows.items())
        return Descriptions({(new, text): row for new, text, row in named if new is not None})

    def without(self, labels: set[Label]) -> "Descriptions":
        return self.renamed(lambda label: None if label in labels else label)
