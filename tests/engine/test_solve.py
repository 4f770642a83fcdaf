"""The weights against a one-shot ridge, by every route that the solver can take."""

import pickle

import numpy as np
import oracle
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import BACKENDS, blobs, counting_factorisations, small, small_blocks, weights_of


def assert_joint(classifier, X, y):
    reference = oracle.ridge(classifier.feature_map_.transform(X), y, classifier.alpha)
    assert np.abs(weights_of(classifier) - reference).max() < 1e-8


@given(
    size=st.integers(1, 90),
    tasks=st.lists(st.integers(1, 25), min_size=1, max_size=6),
    alpha=st.floats(1e-4, 100),
    backend=st.sampled_from(BACKENDS),
    seed=st.integers(0, 100),
)
def test_weights_after_every_task_are_the_joint_ridge(size, tasks, alpha, backend, seed):
    X = np.random.default_rng(seed).standard_normal((sum(tasks), 32))
    y = -np.repeat(np.arange(len(tasks)), tasks) + np.arange(len(X)) % 2
    with small_blocks(block_rows=16, panel_rows=24):
        classifier = small(size, alpha=alpha, backend=backend)
        for rows in np.split(np.arange(len(X)), np.cumsum(tasks)[:-1]):
            classifier.partial_fit(X[rows], y[rows])
            assert_joint(classifier, X[: rows[-1] + 1], y[: rows[-1] + 1])


def test_small_updates_reuse_the_factor_until_there_are_too_many():
    X, y = blobs(12, 20, 3)
    classifier = pickle.loads(pickle.dumps(small(600).fit(X[:160], y[:160])))
    with counting_factorisations() as spy:
        assert_joint(classifier, X[:160], y[:160])
        for stop, factorisations in [(180, 1), (200, 1), (220, 1), (240, 2)]:
            classifier.partial_fit(X[stop - 20 : stop], y[stop - 20 : stop])
            assert_joint(classifier, X[:stop], y[:stop])
            assert spy.call_count == factorisations


def test_up_to_r_rows_need_no_triangle_at_any_alpha():
    X, y = blobs(5, 80, 3)
    classifier = small(400).fit(X, y)
    with counting_factorisations() as spy:
        for alpha in (0.1, 7, 1e-4):
            assert_joint(classifier.set_params(alpha=alpha), X, y)
        assert spy.call_count == 0
        assert_joint(classifier.partial_fit(X[:40], y[:40]), np.r_[X, X[:40]], np.r_[y, y[:40]])
        assert spy.call_count == 1


def test_the_dual_factor_grows_a_row_at_a_time():
    X, y = blobs(3, 50, 3)
    classifier = small(160)
    for row in range(len(X)):
        classifier.partial_fit(X[[row]], y[[row]]).predict(X[:1])
    assert_joint(classifier, X, y)


@pytest.mark.parametrize(("alpha", "factorisations"), [(2.1e-4, 1), (1.9e-4, 2)])
def test_updates_hold_to_1e_8_at_the_worst_conditioning_allowed(alpha, factorisations):
    X, y = blobs(4, 500, 8)
    classifier = small(520, alpha=alpha, gamma=0.1).fit(X[:1970], y[:1970])
    with counting_factorisations() as spy:
        classifier.predict(X[:1])
        assert_joint(classifier.partial_fit(X[1970:], y[1970:]), X, y)
    assert spy.call_count == factorisations


def test_the_solve_is_lazy_and_follows_alpha():
    X, y = blobs(3, 30, 3)
    with counting_factorisations() as spy:
        classifier = small().fit(X, y).partial_fit(X, y)
        assert "coef_" in dir(classifier)
        assert spy.call_count == 0
        classifier.predict(X)
        classifier.set_params(balance=1).predict_proba(X)
        assert spy.call_count == 1
        assert_joint(classifier.set_params(alpha=3), np.r_[X, X], np.r_[y, y])
        assert spy.call_count == 2


@pytest.mark.parametrize("balance", [0, 0.5, 1])
def test_scores_are_ridge_scores_times_the_balance(balance):
    X, y = blobs(3, 400, 3)
    X, y = X[390:], y[390:]
    classifier = small(700, balance=balance).fit(X, y)
    ridge = classifier.feature_map_.transform(X) @ classifier.coef_.T + classifier.intercept_
    expected = ridge * (270 / np.array([10, 400, 400])) ** balance
    np.testing.assert_allclose(classifier.decision_function(X), expected, atol=1e-11)
    np.testing.assert_array_equal(classifier.predict(X), expected.argmax(axis=1))


def test_an_old_prediction_gets_worse_although_the_model_is_the_joint_fit():
    def on_circle(*degrees):
        angles = np.radians(degrees)
        return np.pad(np.c_[np.cos(angles), np.sin(angles)], ((0, 0), (0, 30)))

    odd_cat = on_circle(40)
    classifier = small(500).partial_fit(on_circle(0, 180), ["cat", "dog"])
    assert classifier.predict(odd_cat) == ["cat"]

    classifier.partial_fit(on_circle(50), ["lynx"])
    assert classifier.predict(odd_cat) == ["lynx"]
    assert_joint(classifier, on_circle(0, 180, 50), ["cat", "dog", "lynx"])


def test_arrays_handed_out_cannot_change_the_model():
    X, y = blobs(3, 10, 3)
    classifier = small().fit(X, y)
    scores = classifier.decision_function(X)
    for name in ("coef_", "intercept_", "classes_", "class_count_"):
        getattr(classifier, name)[...] = 9
    classifier.predict(X)[...] = 9
    np.testing.assert_array_equal(classifier.decision_function(X), scores)
    assert set(classifier.predict(X)) == {0, 1, 2}
    assert not classifier.feature_map_.weights.flags.writeable


def test_the_caller_may_reuse_its_arrays():
    X, y = blobs(3, 10, 3)
    expected = small().fit(X, y).digest()
    classifier = small().partial_fit(X, y)
    X[...], y[...] = 1, 1
    assert classifier.digest() == expected


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("alpha", [1e-4, 0.1, 1e42, 1e100])
def test_predict_follows_float64_where_float32_cannot_tell(alpha):
    X, y = blobs(2, 300, 3)
    classifier = small(600, alpha=alpha).fit(X, y)
    # The third class is the first but for a hair, so that many rows are near ties.
    readout = classifier._model.readout()
    noise = 1e-9 * np.random.default_rng(0).standard_normal(601)
    hair = readout.weights[:, 0] * noise
    hair[-1] = -np.median(classifier.feature_map_.transform(X[y == 0]) @ hair[:-1])
    weights = np.c_[readout.weights, readout.weights[:, 0] + hair]
    twins = type(readout)(readout.feature_map, {0: 300, 1: 300, 2: 300}, weights, alpha)
    rows = classifier.feature_map_.quantise(X)
    expected = twins.scores(rows, 0.5).argmax(axis=1)
    assert set(expected) == {0, 1, 2}
    np.testing.assert_array_equal(twins.labels(rows, 0.5), expected)
