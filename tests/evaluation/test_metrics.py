"""`evaluate`'s figures, against scikit-learn's and SciPy's."""

import numpy as np
import pytest
from scipy.stats import binomtest
from sklearn import metrics as reference
from support import blobs

from gram_mlx import Learner
from gram_mlx._engine.features.rows import objects
from gram_mlx._evaluation import metrics


def column(found, name):
    return [figures[name] for figures in found.per_label.values()]


@pytest.mark.parametrize(("hits", "trials"), [(0, 1), (1, 1), (7, 10), (931, 1000)])
def test_the_interval_is_wilsons(hits, trials):
    expected = binomtest(hits, trials).proportion_ci(method="wilson")
    assert metrics.wilson_interval(hits, trials) == pytest.approx(tuple(expected), abs=1e-6)


def test_classes():
    learner, (X, y) = Learner(n_components=100), blobs(5, 30, 2, seed=1)
    learner.learn(*blobs(4, 30, 2))
    found = learner.evaluate(X, y)
    predicted = learner.estimator.predict(X)
    expected = reference.precision_recall_fscore_support(y, predicted, zero_division=np.nan)
    for name, values in zip(["precision", "recall", "f1", "examples"], expected, strict=True):
        np.testing.assert_allclose(np.array(column(found, name), float), values)
    assert found.metrics["macro_f1"] == pytest.approx(expected[2].mean())
    assert found.accuracy == learner.estimator.score(X, y)
    wrong = (predicted != y) & ~(found.unsure & (y == 4))
    assert sorted(found.mistakes) == list(np.flatnonzero(wrong))
    matrix = reference.confusion_matrix(y[wrong], predicted[wrong], labels=range(5))
    assert all(matrix[label, other] == times for label, other, times in found.confusions)
    assert found.confusions[0][2] == matrix.max()
    assert found.learned == 0


def test_tags():
    (X, _), learner = blobs(3, 60, 2), Learner(n_components=200, task="tags")
    given = X[:, :4] > 1
    tags = [np.array(list("abcd"))[row].tolist() for row in given]
    learner.learn(X[::2], tags[::2])
    found, tagger = learner.evaluate(X[1::2], tags[1::2]), learner.estimator
    expected = reference.average_precision_score(given[1::2], tagger.decision_function(X[1::2]))
    assert found.metrics["mean_average_precision"] == pytest.approx(expected)
    for average in ("micro", "macro"):
        expected = reference.f1_score(given[1::2], tagger.predict(X[1::2]), average=average)
        assert found.metrics[f"{average}_f1"] == pytest.approx(expected)
    found = learner.evaluate(X[1:4:2], [["new"], []])
    assert found.per_label["new"]["recall"] == 0


@pytest.mark.parametrize("unit", [1, 1e200])
def test_numbers_are_in_their_own_units(unit):
    X, learner = (
        np.random.default_rng(0).normal(size=(200, 20)),
        Learner(n_components=200, task="numbers"),
    )
    y = X[:, :2] * [1, 1000]
    learner.learn(X[::2], y[::2] * unit)
    found = learner.evaluate(X[1::2], y[1::2] * unit)
    pair = y[1::2], learner.estimator.predict(X[1::2]) / unit
    assert found.metrics["r2"] == pytest.approx(reference.r2_score(*pair))
    for name in ("mean_absolute_error", "root_mean_squared_error"):
        expected = getattr(reference, name)(*pair, multioutput="raw_values")
        np.testing.assert_allclose(column(found, name), expected * unit)
    assert learner.evaluate(X[1:2], y[1:2]).metrics["r2"] is None


@pytest.mark.parametrize("keep", [True, False])
def test_learned_rows_are_warned_of(keep):
    learner, (X, y) = Learner(keep_examples=keep, n_components=100, tune=False), blobs(3, 10, 2)
    learner.learn(X[::3], y[::3])
    with pytest.warns(UserWarning, match="learned 10 of these 30"):
        assert learner.evaluate(X, y).learned == 10


@pytest.mark.parametrize("task", ["tags", "numbers"])
def test_the_intervals_of_tags_and_numbers_cover_the_figure_of_the_population(task):
    random, judge = np.random.default_rng(0), metrics.METRICS[task]
    truth = random.normal(size=(12_000, 2))
    scores = truth + random.normal(size=truth.shape) * [0.5, 1]
    labels = objects(tuple(np.flatnonzero(row > 0.5) if task == "tags" else row) for row in truth)
    name, interval = judge.estimated

    def figures(part):
        return judge.measure(labels[part], metrics.Outputs(np.arange(2), scores[part], 0.5)).overall

    whole = figures(slice(None))[name]
    intervals = [figures(slice(at, at + 60))[interval] for at in range(0, 12_000, 60)]
    assert 0.9 <= np.mean([low <= whole <= high for low, high in intervals]) < 0.99
