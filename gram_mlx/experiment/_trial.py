"""Every arm of the experiment, for one seed. No test row is used to tune anything."""

import copy
import math
import warnings
from collections.abc import Callable
from functools import cached_property, partial
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression

from gram_mlx import GramClassifier
from gram_mlx.experiment._data import Dataset
from gram_mlx.experiment._heads import Acil, BackpropHead, NearestMean, RanPac, StreamingLda
from gram_mlx.experiment._joint import JointRidge, Transform, approximate_inverse, unrounded
from gram_mlx.experiment._record import Checkpoint, Progress, Result, kept_bytes, timed
from gram_mlx.experiment._settings import Settings
from gram_mlx.experiment._stream import Learner, Stream, accuracy, final_accuracy, teach

#: The Gram learner's orders after the first seed. Each is a whole pass over the rows, and its
#: digest is a function of integers, so another seed has little to add. Backprop gets every order.
LATER_GRAM_ORDERS = 2

STEP_COUNTS = (1, 3, 10, 30, 100, 300)
LONGER_STEP_COUNTS = (1_000, 3_000)  # each tried only while more steps keep winning
LOGISTIC_ITERATIONS = 1_000

#: The least and the greatest power of ten.
Powers = tuple[int, int]


class Trial:
    """The seed draws the feature map, the tasks, their orders, the few-shot rows and the batches.

    All arms see the same tasks and the same rows. The Gram learner scales `data` itself, and the
    others get `scaled`. No stage draws from another's random numbers, so any may be skipped.
    """

    def __init__(
        self, data: Dataset, scaled: Dataset, settings: Settings, seed: int, progress: Progress
    ) -> None:
        self.data, self.scaled, self.settings = data, scaled, settings
        self.seed, self.progress = seed, progress
        self.stream = Stream(data, settings, seed)

    def run(self, checkpoint: Checkpoint) -> Result:
        def done(name: str, work: Callable[..., Result], *arguments: Any) -> Result:
            return checkpoint.stage(f"seed {self.seed}: {name}", partial(work, *arguments))

        result: Result = {"seed": self.seed, "tasks": [task.tolist() for task in self.stream.tasks]}
        result |= done("gram", self._gram_and_joint_fits)
        for arm in ["nearest_mean", "backprop", *self.settings.baselines]:
            result[arm] = done(arm, getattr(self, f"_{arm}"))
        result["data_efficiency"] = [
            done(f"{shots} shots", self._few_shots, shots)
            for shots in self.progress.over(self.settings.shots, "data efficiency")
        ]
        first = {
            "order": self.stream.orders[0],
            "gram": result["gram"]["final_accuracy"],
            "digest": result["gram"]["digest"],
            "backprop": result["backprop"]["final_accuracy"],
        }
        steps, count = result["backprop"]["steps"], len(self.stream.orders)
        shared = count if self.seed == 0 else min(count, LATER_GRAM_ORDERS)
        result["orders"] = [first] + [
            done(f"order {number}", self._reordered, number, first, steps)
            for number in range(1, shared)
        ]
        result["backprop_orders"] = [
            done(f"order {number}", self._reordered_backprop, number, steps)
            for number in range(shared, count)
        ]
        return result

    @cached_property
    def _untaught(self) -> GramClassifier:
        settings = self.settings
        model = GramClassifier(
            n_components=settings.n_components,
            gamma=settings.gamma,
            alpha=settings.alpha,
            scaling=settings.scaling,
            balance=settings.balance,
            backend=settings.backend,
            random_state=self.seed,
        )
        return model.fit_scaler(self.data.x_train) if settings.scaling == "standard" else model

    def _new_gram(self) -> GramClassifier:
        return copy.deepcopy(self._untaught)  # copying is quicker than fitting the scaler again

    def _gram_and_joint_fits(self) -> Result:
        model = self._new_gram()
        tasks = self.progress.over(self.stream.by_task(self.stream.all_rows), "Gram learner")
        gram, seconds = timed(self.stream.teach_and_test, model, self.data, tasks)
        predicted = model.predict(self.data.x_test)
        weights = np.vstack([model.coef_.T, model.intercept_])
        inverse = partial(approximate_inverse, model._model)

        def compare(transform: Transform, data: Dataset, solve: Callable[..., Any]) -> Result:
            """A joint fit's accuracy, and its distance from the task-wise learner."""
            joint = JointRidge(transform, data.x_train, data.y_train, self.settings.alpha)
            solution, seconds = timed(solve, joint, weights, inverse)
            jointly = joint.predict(solution, data.x_test, self.settings.balance)
            return {
                "final_accuracy": accuracy(jointly, data.y_test),
                "predictions_that_differ": int(np.count_nonzero(jointly != predicted)),
                "largest_weight_difference": float(np.abs(solution - weights).max()),
                "largest_weight": float(np.abs(solution).max()),
                "check_seconds": seconds,
            }

        self.progress.say("joint fit")
        joint = compare(model.feature_map_.transform, self.data, JointRidge.solve_exactly)
        self.progress.say("joint fit on unrounded cosines")
        near = compare(unrounded(model.feature_map_), self.scaled, JointRidge.solve_approximately)
        gram |= {"digest": model.digest(), "seconds": seconds, "bytes": kept_bytes(model)}
        return {"gram": gram, "joint": joint, "joint_unrounded": near}

    def _few_shots(self, shots: int) -> Result:
        rows = self.stream.few_rows(shots)
        tasks = self.stream.by_task(rows)
        steps, search = self._choose_steps(rows)
        return {
            "shots": shots,
            "gram": final_accuracy(self._new_gram(), self.data, tasks),
            "nearest_mean": final_accuracy(NearestMean(*self._shape), self.scaled, tasks),
            "backprop": final_accuracy(self._new_backprop(steps), self.scaled, tasks),
            "steps": steps,
            "step_search": search,
        }

    def _reordered(self, number: int, first: Result, steps: int) -> Result:
        tasks = self.stream.by_task(self.stream.all_rows, order=number)
        stage = f"task order {number + 1} of {len(self.stream.orders)}"
        model = self._new_gram()
        teach(model, self.data, self.progress.over(tasks, stage))
        digest, gram = model.digest(), first["gram"]
        if digest != first["digest"]:  # Equal digests are equal sums, which were solved already.
            gram = accuracy(model.predict(self.data.x_test), self.data.y_test)
        return {**self._reordered_backprop(number, steps), "gram": gram, "digest": digest}

    def _reordered_backprop(self, number: int, steps: int) -> Result:
        tasks = self.stream.by_task(self.stream.all_rows, order=number)
        return {
            "order": self.stream.orders[number],
            "backprop": final_accuracy(self._new_backprop(steps), self.scaled, tasks),
        }

    @property
    def _shape(self) -> tuple[int, int]:
        return len(self.scaled.classes), self.scaled.x_train.shape[1]

    def _nearest_mean(self) -> Result:
        return self._timed_pass(NearestMean(*self._shape), "nearest class mean")

    def _backprop(self) -> Result:
        self.progress.say("tuning backprop")
        (steps, search), seconds = timed(self._choose_steps, self.stream.all_rows)
        result = self._timed_pass(self._new_backprop(steps), "backprop")
        return {**result, "steps": steps, "step_search": search, "tuning_seconds": seconds}

    def _ranpac(self) -> Result:
        head = RanPac(*self._shape, self.settings.n_components, self.seed)
        result = self._timed_pass(head, "RanPAC")
        result["seconds"] -= head.search_seconds
        return {**result, "ridges": head.ridges, "tuning_seconds": head.search_seconds}

    def _acil(self) -> Result:
        new = partial(Acil, *self._shape, self.settings.n_components, self.seed)
        return self._tuned_pass(new, "ridge", "ACIL", first=(-3, 1), limits=(-8, 8))

    def _slda(self) -> Result:
        new = partial(StreamingLda, *self._shape, self.seed)
        return self._tuned_pass(new, "shrinkage", "streaming LDA", first=(-6, 0), limits=(-8, 0))

    def _logistic(self) -> Result:
        """The reference that is not incremental: it gets all the rows at once."""
        self.progress.say("logistic regression")
        x, y = self.scaled.x_train, self.scaled.y_train
        rows = np.setdiff1d(self.stream.all_rows, self.stream.validation_rows)

        def score(c: float) -> float:
            return self.stream.validation_accuracy(fit_logistic(x[rows], y[rows], c), self.scaled)

        tuning = search("C", score, first=(0, 2), limits=(-4, 6))
        model, fitting = timed(fit_logistic, x, y, tuning["chosen"])
        predicted, testing = timed(model.predict, self.scaled.x_test)
        return {
            "final_accuracy": accuracy(predicted, self.scaled.y_test),
            "seconds": fitting + testing,
            "bytes": kept_bytes((model, x, y)),  # To add a class, it needs every row again.
            "converged": bool(model.n_iter_.max() < LOGISTIC_ITERATIONS),
            **tuning,
        }

    def _new_backprop(self, steps: int) -> BackpropHead:
        return BackpropHead(*self._shape, steps, self.seed)

    def _choose_steps(self, rows: np.ndarray) -> tuple[int, list[Result]]:
        """The steps a task that end the whole sequence best on held-out training rows."""
        tasks = self.stream.tuning_tasks(rows)
        scores: dict[int, float] = {}
        best = STEP_COUNTS[0]
        for steps in STEP_COUNTS + LONGER_STEP_COUNTS:
            if steps in LONGER_STEP_COUNTS and best != max(scores):
                break
            head = self._new_backprop(steps)
            teach(head, self.scaled, tasks)
            scores[steps] = self.stream.validation_accuracy(head, self.scaled)
            best = max(scores, key=scores.__getitem__)
            # Stop once past a clear peak: more steps only forget more, and cost the most time.
            variance = scores[best] * (1 - scores[best]) / len(self.stream.validation_rows)
            if steps >= 100 and scores[steps] < scores[best] - 2 * math.sqrt(variance):
                break
        return best, [{"steps": n, "validation_accuracy": score} for n, score in scores.items()]

    def _timed_pass(self, learner: Learner, name: str) -> Result:
        tasks = self.progress.over(self.stream.by_task(self.stream.all_rows), name)
        result, seconds = timed(self.stream.teach_and_test, learner, self.scaled, tasks)
        return {**result, "seconds": seconds, "bytes": kept_bytes(learner)}

    def _tuned_pass(
        self,
        new: Callable[[float], Learner],
        setting: str,
        name: str,
        first: Powers,
        limits: Powers,
    ) -> Result:
        """The setting matters only to predict, so the search teaches just one head."""
        head, tasks = new(1.0), self.stream.tuning_tasks(self.stream.all_rows)
        _, seconds = timed(teach, head, self.scaled, self.progress.over(tasks, f"tuning {name}"))

        def score(head: Learner, value: float) -> float:
            setattr(head, setting, value)
            return self.stream.validation_accuracy(head, self.scaled)

        tuning = search(setting, partial(score, head), first, limits)
        tuning["tuning_seconds"] += seconds
        del head  # So that two large heads are never in memory at once.
        return self._timed_pass(new(tuning["chosen"]), name) | tuning


def search(setting: str, score: Callable[[float], float], first: Powers, limits: Powers) -> Result:
    """Try the powers of ten in the range `first`, and widen it while an end wins outright.

    Of equal scores it takes the middle one, which is the farthest from a worse setting.
    """
    scores: dict[int, float] = {}
    seconds, powers = 0.0, list(range(first[0], first[1] + 1))
    while powers:
        for power in powers:
            scores[power], spent = timed(score, 10.0**power)
            seconds += spent
        best = sorted(power for power in scores if scores[power] == max(scores.values()))
        neighbours = [best[0] - 1, best[0] + 1] if len(best) == 1 else []
        powers = [p for p in neighbours if p not in scores and limits[0] <= p <= limits[1]]
    return {
        "tuned": setting,
        "chosen": 10.0 ** best[len(best) // 2],
        "search": [{"value": 10.0**p, "validation_accuracy": scores[p]} for p in sorted(scores)],
        "tuning_seconds": seconds,
    }


def fit_logistic(x: np.ndarray, y: np.ndarray, c: float) -> LogisticRegression:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)  # The record says so instead.
        return LogisticRegression(C=c, max_iter=LOGISTIC_ITERATIONS).fit(x, y)
