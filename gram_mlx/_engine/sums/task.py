"""What a kind of target must say for itself. The triangle Z'Z is the same for all of them."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

import numpy as np

from gram_mlx._engine.features.labels import Label, as_labels, require_one_kind, rows_by_label
from gram_mlx._engine.features.rows import Batch

#: What the ledger files a row under.
Group = Any
#: For each column of small integers T, the (R + 1,) int64 sum T'[Z, 1]. None is all zeros.
Sums = dict[Any, np.ndarray]


class Task(ABC):
    name: str
    #: The public class that learns such targets.
    estimator: str
    #: What one column of the readout stands for.
    noun: str
    penalises_bias = True
    #: Whether the columns are classes or tags, which have names and can be counted and renamed.
    has_classes = True
    #: Whether a row is in just one column. Scores then compete: they are balanced, give
    #: probabilities, and can be unsure.
    is_exclusive = False

    @abstractmethod
    def labels(self, y: Any, rows: int) -> np.ndarray:
        """A user's y, checked, as an object array with a label for each row."""

    @abstractmethod
    def require_alike(self, groups: Collection[Group], known: Collection[Group]) -> None:
        """Refuse groups that cannot be in one model with the `known` ones."""

    @abstractmethod
    def counts(self, groups: Mapping[Group, int]) -> dict[Label, int]:
        """The rows behind each column of the readout, in order, given those of each group."""

    @abstractmethod
    def integers(self, labels: np.ndarray) -> tuple[list[Any], np.ndarray]:
        """The targets as (n, k) int8 within the features' range, and a key for each column."""

    @abstractmethod
    def answers(self, columns: np.ndarray, scores: np.ndarray, threshold: float) -> list[Any]:
        """For each row of the (n, C) `scores`, its prediction as `Learner` gives it."""

    @abstractmethod
    def classes_in(self, label: Any) -> tuple[Label, ...]:
        """The classes or tags that a row with this label counts towards."""

    @abstractmethod
    def renamed(self, label: Any, new_name: Callable[[Label], Label | None]) -> Any:
        """`label` with each class or tag in it renamed. A tag with no new name is dropped."""

    def label_of(self, name: Label) -> Any:
        """The label of a row that has this class or tag, and no other."""
        return name if self.is_exclusive else (name,)

    def shown(self, label: Any) -> Any:
        """A row's label in the form of `answers`."""
        return label

    def groups(self, labels: np.ndarray) -> Mapping[Group, Any]:
        """The positions of each group's rows."""
        return rows_by_label(labels)

    def hashes(self, batch: Batch) -> np.ndarray:
        """What tells the rows of one group apart."""
        return batch.rows.hashes()

    def dense(self, labels: np.ndarray, columns: Sequence[Label]) -> np.ndarray:
        """The targets Y as (n, C) float64."""
        keys, integers = self.integers(labels)
        index = {label: at for at, label in enumerate(columns)}
        targets = np.zeros((len(labels), len(columns)))
        targets[:, [index[key] for key in keys]] = integers
        return targets

    def cross(
        self, sums: Sums, total: np.ndarray, columns: Sequence[Label]
    ) -> tuple[np.ndarray, np.ndarray]:
        """(Y - offsets)'[Z, 1] as (C, R + 1) float64, and the (C,) offsets."""
        cross = np.zeros((len(columns), len(total)))
        for row, label in enumerate(columns):
            cross[row] = sums.get(label, 0)
        return cross, np.zeros(len(columns))


class Classes(Task):
    """One class a row: one-hot targets."""

    name = "classes"
    estimator = "GramClassifier"
    noun = "class"
    is_exclusive = True

    def labels(self, y: Any, rows: int) -> np.ndarray:
        return as_labels(y, rows)

    def require_alike(self, groups: Collection[Group], known: Collection[Group]) -> None:
        require_one_kind(groups, known)

    def counts(self, groups: Mapping[Group, int]) -> dict[Label, int]:
        return dict(sorted(groups.items()))

    def integers(self, labels: np.ndarray) -> tuple[list[Any], np.ndarray]:
        groups = self.groups(labels)
        members = np.zeros((len(labels), len(groups)), np.int8)
        for column, rows in enumerate(groups.values()):
            members[rows, column] = 1
        return list(groups), members

    def answers(self, columns: np.ndarray, scores: np.ndarray, threshold: float) -> list[Any]:
        return list(columns[scores.argmax(axis=1)].tolist())

    def classes_in(self, label: Any) -> tuple[Label, ...]:
        return (label,)

    def renamed(self, label: Any, new_name: Callable[[Label], Label | None]) -> Any:
        return new_name(label)
