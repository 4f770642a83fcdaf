"""The protocol: the tasks that a seed draws or the file gives, and the metrics of a pass.

Every arm shares the tasks, their rows and their orders. Every metric is a fraction of 1.
"""

import math
from collections.abc import Iterable, Sequence
from typing import Any, Protocol

import numpy as np

from gram_mlx.experiment._data import Dataset, held_out, shuffled_classes
from gram_mlx.experiment._record import PLURALS
from gram_mlx.experiment._settings import ORDERS, Settings

VALIDATION_SHARE = 0.1

#: The indices of the training rows that come in one task.
TaskRows = np.ndarray


class Learner(Protocol):
    """What the protocol asks of a learner. `GramClassifier` is one."""

    def partial_fit(self, x: np.ndarray, y: np.ndarray, /) -> object: ...

    def predict(self, x: np.ndarray, /) -> np.ndarray: ...


class Stream:
    """The training rows, split into tasks."""

    def __init__(self, data: Dataset, settings: Settings, seed: int) -> None:
        # Draw in the same sequence under all settings, so that no setting changes another's draw.
        rng = np.random.default_rng(seed)
        classes = rng.permutation(len(data.classes))
        if settings.class_order is not None:
            classes = np.array(settings.class_order)
        self.tasks = data.task_classes() or np.split(classes, np.cumsum(settings.task_sizes[:-1]))
        orders = _more_orders([list(range(settings.tasks))], ORDERS, rng)
        self._class_rows = shuffled_classes(data.y_train, rng)
        self._task_of_row = (
            _assign_rows(self._class_rows, self.tasks, settings.blurry, rng)
            if data.task_train is None
            else data.task_train
        )
        #: Different orders of the tasks. The first is the one that every arm follows.
        self.orders = _more_orders(orders, settings.orders, rng)[: settings.orders]
        self.all_rows = np.arange(len(data.y_train))
        self.validation_rows = held_out(self._class_rows, VALIDATION_SHARE)

    def few_rows(self, shots: int) -> np.ndarray:
        return np.concatenate([rows[:shots] for rows in self._class_rows])

    def by_task(self, rows: np.ndarray, order: int = 0) -> list[TaskRows]:
        """`rows` by task. A task that has none of them, as in a blurry stream, is left out."""
        parts = (rows[self._task_of_row[rows] == task] for task in self.orders[order])
        return [part for part in parts if len(part)]

    def tuning_tasks(self, rows: np.ndarray) -> list[TaskRows]:
        return self.by_task(np.setdiff1d(rows, self.validation_rows))

    def validation_accuracy(self, learner: Any, data: Dataset) -> float:
        rows = self.validation_rows
        return accuracy(learner.predict(data.x_train[rows]), data.y_train[rows])

    def teach_and_test(
        self, learner: Learner, data: Dataset, tasks: Iterable[TaskRows]
    ) -> dict[str, Any]:
        """Teach every task, and after each test on all the classes that the learner has met.

        Where the test rows have tasks, it is tested on the tasks that it has met instead, and
        the figures are for each task in place of each class.
        """
        of_train, of_test, parts, unit = data.y_train, data.y_test, self.tasks, "class"
        if data.task_test is not None:
            of_train, of_test, unit = self._task_of_row, data.task_test, "task"
            parts = list(np.arange(len(self.tasks))[:, None])
        totals = np.bincount(of_test)
        seen, met, right = np.zeros(len(totals), bool), [], []
        for rows in tasks:
            teach(learner, data, [rows])
            seen[of_train[rows]] = True
            tested = seen[of_test]
            is_right = learner.predict(data.x_test[tested]) == data.y_test[tested]
            right.append(np.bincount(of_test[tested][is_right], minlength=len(totals)))
            met.append(seen.copy())
        return summarise(np.array(right), totals, parts, np.array(met), unit)


def teach(learner: Learner, data: Dataset, tasks: Iterable[TaskRows]) -> None:
    for rows in tasks:
        learner.partial_fit(data.x_train[rows], data.y_train[rows])


def final_accuracy(learner: Learner, data: Dataset, tasks: Iterable[TaskRows]) -> float:
    teach(learner, data, tasks)
    return accuracy(learner.predict(data.x_test), data.y_test)


def _assign_rows(
    class_rows: list[np.ndarray], tasks: list[np.ndarray], blurry: int, rng: np.random.Generator
) -> np.ndarray:
    """Each row's task. `blurry` percent of a class, rounded down, go evenly to the other tasks."""
    task_of_row = np.empty(sum(map(len, class_rows)), np.intp)
    for own, classes in enumerate(tasks):
        others = np.delete(np.arange(len(tasks)), own)
        for rows in (class_rows[label] for label in classes):
            moved = rng.choice(rows, len(rows) * blurry // 100, replace=False)
            task_of_row[rows] = own
            task_of_row[moved] = np.resize(rng.permutation(others), len(moved))
    return task_of_row


def _more_orders(orders: list[list[int]], count: int, rng: np.random.Generator) -> list[list[int]]:
    n_tasks, orders = len(orders[0]), list(orders)
    while len(orders) < min(count, math.factorial(n_tasks)):
        order = rng.permutation(n_tasks).tolist()
        if order not in orders:
            orders.append(order)
    return orders


def accuracy(predicted: np.ndarray, truth: np.ndarray) -> float:
    return float(np.mean(predicted == truth))


def summarise(
    right: np.ndarray,
    totals: np.ndarray,
    tasks: Sequence[np.ndarray],
    met: np.ndarray,
    unit: str = "class",
) -> dict[str, Any]:
    """The figures of one pass through the tasks.

    Parameters
    ----------
    right : (T, C) test examples of each class predicted rightly after each task; 0 until taught.
    totals : (C,) test examples of each class.
    tasks : the classes of each task, in the order taught.
    met : (T, C) whether the learner has had a row of each class by the end of each task.
    unit : "class", or "task" if each of the C columns stands for a task.
    """
    matrix, curve = [], []
    for step, (row, seen) in enumerate(zip(right, met, strict=True), start=1):
        matrix.append([float(row[task].sum() / totals[task].sum()) for task in tasks[:step]])
        curve.append(float(row[seen].sum() / totals[seen].sum()))
    forgetting = (right.max(axis=0) - right[-1]) / totals
    # The last task's classes are tested once, so they cannot fall and would dilute the mean.
    older = forgetting[list(dict.fromkeys(np.concatenate(tasks[:-1])))]
    return {
        "final_accuracy": curve[-1],
        "average_incremental_accuracy": float(np.mean(curve)),
        "accuracy_after_task": curve,
        "accuracy_matrix": matrix,
        f"{unit}_accuracy": (right[-1] / totals).tolist(),
        f"{unit}_forgetting": forgetting.tolist(),
        "mean_forgetting": float(older.mean()),
        "worst_forgetting": float(older.max()),
        f"{PLURALS[unit]}_below_best": int(np.count_nonzero(older)),
        f"older_{PLURALS[unit]}": len(older),
    }
