"""gram-mlx's side of each comparison."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

import gram_mlx
from gram_mlx import GramClassifier

from .data import Data, Work, slices
from .meter import Meter

TAGS, TARGETS, NEW_CLASSES = 100, 10, 3


def learn(
    meter: Meter, work: Work, backend: str = "auto", passes: int = 1, warm: bool = False
) -> None:
    """Learn the training set `passes` times over, solve and predict."""
    data = work.data()
    if warm:
        first = GramClassifier(work.n_components, backend=backend).fit(data.x_train, data.y_train)
        first.predict(data.x_test)
        del first
    meter.memory("start")
    classifier = GramClassifier(work.n_components, backend=backend)
    _learn_and_solve(meter, classifier, data.x_train, data.y_train, passes)
    meter.predictions(classifier.predict, data.x_test, data.y_test)
    meter["solver"] = classifier._model.solution.method
    meter["digest"] = classifier.digest()


def learn_tags(meter: Meter, work: Work) -> None:
    """Each row has one to three of the tags, as a list of names."""
    x = work.data().x_train
    draws = np.random.default_rng(0).integers(TAGS, size=(len(x), 3))
    tags = [[f"tag {n}" for n in set(draw[: 1 + row % 3])] for row, draw in enumerate(draws)]
    _learn_and_solve(meter, gram_mlx.GramTagger(work.n_components), x, tags)


def learn_numbers(meter: Meter, work: Work) -> None:
    """The targets use every bit of a float64."""
    x = work.data().x_train
    numbers = np.random.default_rng(0).standard_normal((len(x), TARGETS))
    _learn_and_solve(meter, gram_mlx.GramRegressor(work.n_components), x, numbers)


def few_shots(meter: Meter, work: Work) -> None:
    meter.few_shots(_fitter(work), work.data())


def by_size(meter: Meter, work: Work, sizes: list[int]) -> None:
    meter.by_size(_fitter(work), work.data(), sizes)


def add_classes(meter: Meter, work: Work, file: str) -> None:
    """Add classes, one at a time, to a model that has just been solved. Then save it.

    The model holds a quarter more rows than R. Past R, their number no longer matters to this.
    """
    data = work.data().sample(work.n_components * 5 // 4)
    classifier = GramClassifier(work.n_components).fit(data.x_train, data.y_train)
    classifier.predict(data.x_test[:1])
    with meter.phase("add_class"):
        for number in range(NEW_CLASSES):
            _add_class(classifier, data, number)
    meter["add_class_s"] /= NEW_CLASSES
    with meter.phase("save"):
        classifier.save(Path(work.scratch, file))


def add_to_loaded(meter: Meter, work: Work, file: str) -> None:
    """Open the file of `add_classes` and predict a row. Then add one more class."""
    data = work.data()
    with meter.phase("load_and_add"):
        with meter.phase("load"):
            classifier = GramClassifier.load(Path(work.scratch, file))
            classifier.predict(data.x_test[:1])
        _add_class(classifier, data, NEW_CLASSES)
    meter["digest"] = classifier.digest()


def single_rows(meter: Meter, work: Work, size: int) -> None:
    """Learn 1,000 rows in calls of `size`, and predict."""
    data = work.data()
    x, y = data.x_train[:1000], data.y_train[:1000]

    def in_calls() -> None:
        classifier = GramClassifier(work.n_components)
        for rows in slices(len(x), size):
            classifier.partial_fit(x[rows], y[rows])
        classifier.predict(x[:1])

    meter.typical("calls", in_calls, times=3)


def _fitter(work: Work) -> Callable[[Data], Callable]:
    return lambda data: GramClassifier(work.n_components).fit(data.x_train, data.y_train).predict


def _learn_and_solve(meter: Meter, estimator: Any, x: np.ndarray, y: Any, passes: int = 1) -> None:
    """The solve is lazy: the first prediction pays for it, and for rows short of a block."""
    with meter.phase("learn_and_solve"):
        with meter.phase("accumulate"):
            for _ in range(passes):
                estimator.partial_fit(x, y)
        with meter.phase("solve"):
            estimator.predict(x[:1])
    meter.memory("learn_peak")


def _add_class(classifier: GramClassifier, data: Data, number: int) -> None:
    """Learn 20 rows like no others, and predict them."""
    unlike = np.roll(data.x_test[:20], 1 + number, axis=1)
    label = classifier.classes_[-1]
    new = label + "+" if isinstance(label, str) else label + 1
    classifier.partial_fit(unlike, [new] * len(unlike)).predict(unlike)
