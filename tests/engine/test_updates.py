"""A solution that is updated in place, against the joint fit of the rows that are left."""

from contextlib import contextmanager
from unittest import mock

import numpy as np
import pytest
from support import blobs, weights_of

from gram_mlx import GramClassifier, GramRegressor, GramTagger
from gram_mlx._engine.solve import solver
from gram_mlx._engine.solve.refined import FLOAT32, FLOAT64

each_form = pytest.mark.parametrize("size", [160, 400], ids=["primal", "dual"])
DRAW_LABEL = {
    # The last class and the last tag are so rare that they come and go.
    GramClassifier: lambda random: int(random.choice(4, p=[0.4, 0.3, 0.297, 0.003])),
    GramTagger: lambda random: np.flatnonzero(random.random(3) < [0.5, 0.3, 0.003]).tolist(),
    GramRegressor: lambda random: (random.normal(size=2) + np.array([0, 1e4])).tolist(),
}


@contextmanager
def counting_fresh_solves():
    with mock.patch.object(solver, "_factorisation", wraps=solver._factorisation) as spy:
        yield spy


def change(estimator, remove, add):
    """Forget some rows and learn others in one step. Each argument is X and y."""
    model = estimator._model
    empty = model.batch(*(add or remove))[:0]
    model.update(*(model.batch(*part) if part else empty for part in (remove, add)))


def dense(estimator, y):
    if isinstance(estimator, GramRegressor):
        return np.array(y)
    return np.array([np.isin(estimator.classes_, label) for label in y], float)


def normal_matrix(estimator, X):
    z = np.c_[estimator.feature_map_.transform(X), np.ones(len(X))]
    penalty = np.full(len(z.T), estimator.alpha)
    penalty[-1] *= not isinstance(estimator, GramRegressor)
    return z, z.T @ z + np.diag(penalty)


def error(estimator, X, y):
    (z, matrix), targets = normal_matrix(estimator, X), dense(estimator, y)
    offsets = targets.mean(axis=0) * isinstance(estimator, GramRegressor)
    reference = np.linalg.solve(matrix, z.T @ (targets - offsets))
    reference[-1] += offsets
    return np.abs(estimator._model.readout().weights - reference).max()


@each_form
@pytest.mark.parametrize(
    ("kind", "alpha", "method", "steps"),
    [
        (GramClassifier, 0.1, FLOAT32, 1000),
        (GramClassifier, 0.003, FLOAT32, 150),
        (GramTagger, 0.1, FLOAT64, 150),
        (GramRegressor, 0.1, FLOAT32, 150),
    ],
)
def test_mixed_steps_stay_at_the_joint_fit_with_one_factorisation(size, kind, alpha, method, steps):
    random = np.random.default_rng(0)
    X = list(random.normal(size=(200, 32)))
    y = [DRAW_LABEL[kind](random) for _ in X]
    estimator = kind(size, alpha=alpha).fit(X, y)
    with (
        counting_fresh_solves() as spy,
        mock.patch.multiple(solver, _ROWS_IN_ALL=100, _method=lambda *_: method),
    ):
        for step in range(steps):
            action, at = (
                random.choice(["add", "copy", "forget", "correct"]),
                random.integers(len(X)),
            )
            row = random.normal(size=32) if action == "add" else X[at]
            remove = ([X.pop(at)], [y.pop(at)]) if action in ("forget", "correct") else None
            add = None if action == "forget" else ([row], [DRAW_LABEL[kind](random)])
            X, y = (X + add[0], y + add[1]) if add else (X, y)
            change(estimator, remove, add)
            if step % 4:
                estimator.predict(X[:1])
        assert error(estimator, X, y) < 1e-8
    assert (spy.call_count, estimator._model.solution.method) == (1, method)


@each_form
def test_a_class_appears_and_vanishes_in_place(size):
    X, y = blobs(3, 70, 3)
    classifier = GramClassifier(size).fit(X, y)
    with counting_fresh_solves() as spy:
        for label in (y[0], -1, 7, 1):
            change(classifier, (X[:1], y[:1]), (X[:1], [label]))
            y[0] = label
            assert error(classifier, X, y) < 1e-10
            assert list(classifier.classes_) == sorted(set(y))
    assert spy.call_count == 1


@each_form
@pytest.mark.parametrize("alpha", [1e-4, 1e-3])
def test_forgetting_a_row_of_high_leverage_costs_no_digits(size, alpha):
    X, y = blobs(3, 56, 3)
    classifier = GramClassifier(size, alpha=alpha).fit(X[1:], y[1:])
    classifier.predict(X[:1])
    classifier.partial_fit(X[:1], y[:1]).predict(X[:1])
    for row in range(3):
        assert error(classifier.forget(X[[row]], y[[row]]), X[row + 1 :], y[row + 1 :]) < 1e-8


def test_updates_of_a_dual_with_a_small_alpha_keep_their_digits():
    """Rows near a plane make the kernel ill-conditioned, and the dual then divides by alpha."""
    random = np.random.default_rng(0)
    X = random.normal(size=(430, 4)) @ random.normal(size=(4, 32))
    y = X[:, :1] ** 2
    regressor = GramRegressor(500, alpha=1e-4).fit(X[:400], y[:400])
    with counting_fresh_solves() as spy:
        for row in range(400, 430):
            regressor.partial_fit(X[[row]], y[[row]]).predict(X[:1])
    assert spy.call_count == 1
    fresh = GramRegressor(500, alpha=1e-4).fit(X, y)
    assert np.abs(regressor.coef_ - fresh.coef_).max() < 1e-8


@each_form
def test_a_wild_target_leaves_no_error_once_it_is_corrected(size):
    X, y = blobs(3, 70, 3)
    regressor = GramRegressor(size).fit(X, np.r_[1e13, y[1:]])
    regressor.predict(X[:1])
    change(regressor, (X[:1], [1e13]), (X[:1], y[:1]))
    assert error(regressor, X, y[:, None]) < 1e-8


@each_form
def test_discarding_the_updates_gives_the_bits_of_a_fresh_solve(size):
    X, y = blobs(3, 70, 3)
    classifier = GramClassifier(size).fit(X[::-1], y[::-1])
    classifier.predict(X[:1])
    updated = weights_of(classifier.forget(X[:2], y[:2]))
    fresh = weights_of(GramClassifier(size).fit(X[2:], y[2:]))
    assert 0 < np.abs(updated - fresh).max() < 1e-10
    classifier._model.solution.discard_updates()
    np.testing.assert_array_equal(weights_of(classifier), fresh)


@pytest.mark.parametrize(("classes", "form"), [(2, "Dual"), (80, "Primal")])
def test_just_below_r_rows_the_cheaper_form_depends_on_the_classes(classes, form):
    X, y = np.random.default_rng(0).normal(size=(1050, 32)), np.arange(1050) % classes
    classifier = GramClassifier(1100).fit(X, y)
    with mock.patch.object(solver, form, wraps=getattr(solver, form)) as spy:
        assert error(classifier, X, y) < 1e-8
    assert spy.call_count == 1


@each_form
@pytest.mark.parametrize("kind", DRAW_LABEL)
def test_votes_add_up_to_the_scores_before_and_after_a_change(size, kind):
    random = np.random.default_rng(0)
    X = random.normal(size=(300, 32))
    y = [DRAW_LABEL[kind](random) for _ in X]
    estimator = kind(size).fit(X[:-2], y[:-2])
    model, asked = estimator._model, np.r_[X[5:6], -X[:1]]
    for held in (slice(-2), slice(2, None)):
        z, matrix = normal_matrix(estimator, X[held])
        statistics, examples = model.statistics("explain"), model.feature_map.quantise(X[held])
        for row, features in zip(asked, normal_matrix(estimator, asked)[0], strict=True):
            rows = model.feature_map.quantise([row])
            votes = model.solution.votes(statistics, rows, examples, estimator.alpha, "auto")
            np.testing.assert_allclose(votes, z @ np.linalg.solve(matrix, features), atol=1e-10)
            scores = weights_of(estimator) @ features
            np.testing.assert_allclose(votes @ dense(estimator, y[held]), scores, atol=1e-7)
        if held.stop:
            change(estimator, (X[:2], y[:2]), (X[-2:], y[-2:]))
