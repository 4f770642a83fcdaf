"""Every arm of the experiment, for one seed."""

import copy
import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from gram_mlx import GramClassifier
from gram_mlx.experiment._controls import BackpropHead, Learner, NearestMean
from gram_mlx.experiment._data import Dataset, held_out, shuffled_classes
from gram_mlx.experiment._joint import JointRidge, Transform, blocks, fit_joint
from gram_mlx.experiment._metrics import accuracy, right_by_class, summarise
from gram_mlx.experiment._progress import Progress
from gram_mlx.experiment._settings import ORDERS, Settings

VALIDATION_SHARE = 0.1
STEP_COUNTS = (1, 3, 10, 30, 100, 300)
LONGER_STEP_COUNTS = (1_000, 3_000)  # each tried only while more steps keep winning

Result = dict[str, Any]


class Trial:
    """The seed draws the feature map, the tasks, their orders, the few-shot rows and the batches.

    All arms see the same tasks and the same rows.
    """

    def __init__(self, data: Dataset, settings: Settings, seed: int, progress: Progress) -> None:
        self.data, self.settings, self.seed, self.progress = data, settings, seed, progress
        self.n_classes = len(data.classes)
        rng = np.random.default_rng(seed)
        self.tasks = np.array_split(rng.permutation(self.n_classes), settings.tasks)
        self.orders = draw_orders(settings.tasks, rng)
        self.class_rows = shuffled_classes(data.y_train, rng)
        self.validation_rows = held_out(self.class_rows, VALIDATION_SHARE)
        self.all_rows = np.arange(len(data.y_train))
        self.untaught = GramClassifier(
            n_components=settings.n_components,
            gamma=settings.gamma,
            alpha=settings.alpha,
            scaling=settings.scaling,
            balance=settings.balance,
            random_state=seed,
        )
        if settings.scaling == "standard":
            self.untaught.fit_scaler(data.x_train)

    def run(self) -> Result:
        model = self._new_gram()
        gram = self._follow(model, self.data, self.progress.over(self.tasks, "Gram learner"))
        gram["digest"] = model.digest()
        feature_map, predicted = model.feature_map_, model.predict(self.data.x_test)
        weights = np.vstack([model.coef_.T, model.intercept_])
        del model  # its triangle and factor need not sit beside the joint fit's matrix

        joint = self._joint(feature_map.transform, "joint fit")
        unrounded = self._joint(feature_map._unrounded, "joint fit on unrounded cosines")
        scaled = self.data.mapped(lambda x: feature_map._scaled(x).astype(np.float32))
        self.progress.say("controls")
        steps, search = self._choose_steps(scaled, self.all_rows)
        backprop = self._follow(self._new_backprop(steps), scaled, self.tasks)
        return {
            "seed": self.seed,
            "tasks": [task.tolist() for task in self.tasks],
            "gram": gram,
            "joint": self._compare(joint, weights, predicted),
            "joint_unrounded": self._compare(unrounded, weights, predicted),
            "nearest_mean": self._follow(self._new_nearest_mean(), scaled, self.tasks),
            "backprop": {**backprop, "steps": steps, "step_search": search},
            "data_efficiency": [
                self._few_shots(scaled, shots)
                for shots in self.progress.over(self.settings.shots, "data efficiency")
            ],
            "orders": [
                _order_result(self.orders[0], gram, backprop["final_accuracy"]),
                *(self._reordered(scaled, steps, number) for number in range(1, len(self.orders))),
            ],
        }

    def _new_gram(self) -> GramClassifier:
        return copy.deepcopy(self.untaught)  # copying is quicker than fitting the scaler again

    def _new_nearest_mean(self) -> NearestMean:
        return NearestMean(self.n_classes, self.data.x_train.shape[1])

    def _new_backprop(self, steps: int) -> BackpropHead:
        return BackpropHead(self.n_classes, self.data.x_train.shape[1], steps, self.seed)

    def _follow(self, learner: Learner, data: Dataset, tasks: Iterable[np.ndarray]) -> Result:
        """Teach the tasks, and after each test on all the classes taught so far."""
        taught, right = [], []
        for task in tasks:
            _teach(learner, data, self.all_rows, [task])
            taught.append(task)
            seen = np.isin(data.y_test, np.concatenate(taught))
            predicted = learner.predict(data.x_test[seen])
            right.append(right_by_class(predicted, data.y_test[seen], self.n_classes))
        return summarise(np.array(right), np.bincount(data.y_test), taught)

    def _joint(self, transform: Transform, stage: str) -> JointRidge:
        x, y = self.data.x_train, self.data.y_train
        return fit_joint(
            transform,
            ((x[rows], y[rows]) for rows in self.progress.over(blocks(len(y)), stage)),
            n_components=self.settings.n_components,
            n_classes=self.n_classes,
            alpha=self.settings.alpha,
        )

    def _compare(self, joint: JointRidge, weights: np.ndarray, predicted: np.ndarray) -> Result:
        """The joint fit's accuracy, and its distance from the task-wise learner."""
        jointly = joint.predict(self.data.x_test, self.settings.balance)
        return {
            "final_accuracy": accuracy(jointly, self.data.y_test),
            "predictions_that_differ": int(np.count_nonzero(jointly != predicted)),
            "largest_weight_difference": float(np.abs(joint.weights - weights).max()),
            "largest_weight": float(np.abs(joint.weights).max()),
        }

    def _choose_steps(self, scaled: Dataset, rows: np.ndarray) -> tuple[int, list[Result]]:
        """The steps a task that end the whole sequence best on held-out training rows."""
        rows = np.setdiff1d(rows, self.validation_rows)
        x, y = scaled.x_train[self.validation_rows], scaled.y_train[self.validation_rows]
        scores: dict[int, float] = {}
        best = STEP_COUNTS[0]
        for steps in STEP_COUNTS + LONGER_STEP_COUNTS:
            if steps in LONGER_STEP_COUNTS and best != max(scores):
                break
            head = self._new_backprop(steps)
            _teach(head, scaled, rows, self.tasks)
            scores[steps] = accuracy(head.predict(x), y)
            best = max(scores, key=scores.__getitem__)
        return best, [{"steps": n, "validation_accuracy": score} for n, score in scores.items()]

    def _few_shots(self, scaled: Dataset, shots: int) -> Result:
        rows = np.concatenate([rows[:shots] for rows in self.class_rows])
        steps, search = self._choose_steps(scaled, rows)
        return {
            "shots": shots,
            "gram": _final_accuracy(self._new_gram(), self.data, rows, self.tasks),
            "nearest_mean": _final_accuracy(self._new_nearest_mean(), scaled, rows, self.tasks),
            "backprop": _final_accuracy(self._new_backprop(steps), scaled, rows, self.tasks),
            "steps": steps,
            "step_search": search,
        }

    def _reordered(self, scaled: Dataset, steps: int, number: int) -> Result:
        tasks = [self.tasks[index] for index in self.orders[number]]
        shown = self.progress.over(tasks, f"task order {number + 1} of {len(self.orders)}")
        model = self._new_gram()
        gram = {
            "final_accuracy": _final_accuracy(model, self.data, self.all_rows, shown),
            "digest": model.digest(),
        }
        backprop = _final_accuracy(self._new_backprop(steps), scaled, self.all_rows, tasks)
        return _order_result(self.orders[number], gram, backprop)


def draw_orders(n_tasks: int, rng: np.random.Generator) -> list[list[int]]:
    """Different orders of the tasks. These were drawn at random, so the first is as drawn."""
    orders = [list(range(n_tasks))]
    while len(orders) < min(ORDERS, math.factorial(n_tasks)):
        order = rng.permutation(n_tasks).tolist()
        if order not in orders:
            orders.append(order)
    return orders


def _teach(learner: Learner, data: Dataset, rows: np.ndarray, tasks: Iterable[np.ndarray]) -> None:
    for task in tasks:
        current = rows[np.isin(data.y_train[rows], task)]
        learner.partial_fit(data.x_train[current], data.y_train[current])


def _final_accuracy(
    learner: Learner, data: Dataset, rows: np.ndarray, tasks: Iterable[np.ndarray]
) -> float:
    _teach(learner, data, rows, tasks)
    return accuracy(learner.predict(data.x_test), data.y_test)


def _order_result(order: list[int], gram: Result, backprop: float) -> Result:
    return {
        "order": order,
        "gram": gram["final_accuracy"],
        "digest": gram["digest"],
        "backprop": backprop,
    }
