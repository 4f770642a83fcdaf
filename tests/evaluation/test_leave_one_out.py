"""An audit equals really forgetting each row and predicting it."""

import tracemalloc

import numpy as np
import pytest
from support import blobs, small

from gram_mlx import GramRegressor, GramTagger, audit
from gram_mlx._evaluation import leave_one_out


def uneven(seed=0):
    """Overlapping classes of 25, 12, 3, 2, 1 and 1 rows."""
    X, y = blobs(6, 25, 3, seed)
    rows = [25 * c + at for c, n in enumerate([25, 12, 3, 2, 1, 1]) for at in range(n)]
    rows = np.random.default_rng(seed).permutation(rows)
    return X[rows], np.array(list("abcdef"))[y[rows]]


def by_forgetting(estimator, X, y, ask):
    answers = []
    for at in range(len(X)):
        row = slice(at, at + 1)
        answers.append(ask(estimator.forget(X[row], y[row]), X[row]))
        estimator.partial_fit(X[row], y[row])
    return answers


@pytest.mark.parametrize(
    ("size", "alpha", "balance"),
    [(20, 0.1, 0), (20, 0.1, 1), (300, 0.1, 0.5), (300, 1e-6, 0.5), (300, 10, 1), (43, 0.01, 0.5)],
)
def test_labels_and_top_scores_are_those_of_forgetting(size, alpha, balance):
    X, y = uneven()
    classifier = small(size, alpha=alpha, balance=balance).fit(X, y)
    digest, found = classifier.digest(), audit(classifier, X, y)
    assert classifier.digest() == digest
    model = classifier._model
    labels, top = leave_one_out.best(model, model.batch(X, y), alpha)

    answers = by_forgetting(
        classifier, X, y, lambda c, x: (c.predict(x)[0], c.decision_function(x).max())
    )
    expected, expected_top = map(np.array, zip(*answers, strict=True))
    assert 0.1 < (expected == y).mean() < 0.95
    np.testing.assert_array_equal(found.predictions, expected)
    np.testing.assert_array_equal(labels, expected)
    np.testing.assert_allclose(top, expected_top, rtol=1e-5, atol=1e-6)
    assert found.accuracy == (expected == y).mean()
    assert sorted(found.mistakes) == list(np.flatnonzero(expected != y))


def test_screening_agrees_with_every_leverage_across_blocks():
    X, y = blobs(4, 1100, 2.5)
    y[-600:] = 4 + np.arange(600) // 3
    classifier = small(1100).fit(X, y)
    model = classifier._model
    expected, _ = leave_one_out.best(model, model.batch(X, y), 0.1)
    assert (expected != classifier.predict(X)).sum() > 200
    np.testing.assert_array_equal(audit(classifier, X, y).predictions, expected)
    np.testing.assert_array_equal(audit(classifier, X[::7], y[::7]).predictions, expected[::7])


def test_tags_are_those_of_forgetting():
    X, _ = blobs(3, 12, 3)
    tags = [[name for name, value in zip("abc", row, strict=False) if value > 1.5] for row in X]
    tags[0] = [*tags[0], "once"]
    tagger = GramTagger(100).fit(X, tags)
    found = audit(tagger, X, tags)
    expected = by_forgetting(tagger, X, tags, lambda t, x: tuple(t.classes_[t.predict(x)[0] == 1]))
    assert found.predictions.tolist() == expected
    assert found.per_label["once"]["recall"] == 0


@pytest.mark.parametrize("targets", [1, 2])
def test_numbers_are_those_of_forgetting_and_a_slip_of_the_pen_comes_first(targets):
    X = np.random.default_rng(0).normal(size=(60, 3))
    y = (1e6 + 100 * X[:, :targets]).squeeze()
    y[7] += 1000
    regressor = GramRegressor(200, scaling="standard").fit(X, y)
    found = audit(regressor, X, y)
    expected = by_forgetting(regressor, X, y, lambda r, x: r.predict(x)[0])
    np.testing.assert_allclose(found.predictions, expected, rtol=0, atol=1e-4)
    assert found.mistakes[0] == found.suspicion.argmax() == 7
    assert found.accuracy is None


def test_memory_stays_flat_in_the_rows():
    peaks = []
    for rows in (2000, 8000):
        classifier = small(1000, keep_examples=True).fit(*blobs(3, rows, 2))
        classifier.predict(np.ones((1, 32)))
        tracemalloc.start()
        audit(classifier)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    # The features of a row alone would take 1,000 bytes.
    assert (peaks[1] - peaks[0]) / (3 * 6000) < 500
