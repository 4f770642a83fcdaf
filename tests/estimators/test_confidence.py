"""Probabilities, "none of these", and tuning on held-out rows."""

import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from support import ROOT, blobs, counting_factorisations, small

from benchmarks.data import Data
from benchmarks.tuning import calibration_error, flagged
from gram_mlx import GramClassifier, Learner
from gram_mlx._system.tuning import Calibration


@given(
    arrays(int, st.tuples(st.integers(1, 4), st.integers(1, 9)), elements=st.integers(-999, 999))
)
def test_probabilities_sum_to_one_and_keep_the_order_of_scores(thousandths):
    shares = Calibration(3.5, 0.01).of_classes(thousandths / 1000)
    np.testing.assert_allclose(shares.sum(axis=1), 1)
    order = np.sign(thousandths[:, :, None] - thousandths[:, None])
    np.testing.assert_array_equal(np.sign(shares[:, :, None] - shares[:, None]), order)


def test_an_untuned_model_is_not_sure_of_noisy_classes():
    (X, y), (X_new, y_new) = blobs(2, 250, 1.2), blobs(2, 1000, 1.2, seed=1)
    peer = log_loss(y_new, LogisticRegression(C=0.1).fit(X, y).predict_proba(X_new))
    assert log_loss(y_new, small(2000).fit(X, y).predict_proba(X_new)) < 1.3 * peer


@pytest.mark.parametrize("size", [100, 600], ids=["primal", "dual"])
def test_untuned_probabilities_follow_from_the_residuals_by_any_path(size, tmp_path):
    X, y = blobs(4, 80, 2)
    model = small(size, balance=0).fit(X[2:], np.r_[1, y[3:]])
    model.predict(X)
    model.forget(X[2:3], [1]).partial_fit(X[:3], y[:3])
    for labels in (y, y.clip(1)):
        scores, classes = model.decision_function(X), len(model.classes_)
        residuals = (targets := labels[:, None] == model.classes_) - scores
        error = (targets * residuals).sum() ** 2 / (len(y) * np.square(residuals).sum())
        floor = float(f"{error:.2g}") * min(len(y) / classes, 100) ** (1 / 3) / classes
        powers = (scores.clip(0) + floor) ** (3 + (classes - 10) / 160)
        shares = model.predict_proba(X)
        np.testing.assert_allclose(shares, powers / powers.sum(axis=1, keepdims=True), atol=1e-6)
        model.save(tmp_path / "m", readout_only=True)
        for copy in (model.load(tmp_path / "m"), pickle.loads(pickle.dumps(model))):
            np.testing.assert_allclose(copy.predict_proba(X), shares, atol=1e-7)
        model.relabel({model.classes_[0]: 1})


def test_a_stored_model_keeps_its_probabilities_until_it_changes(tmp_path):
    learner = Learner.load(ROOT / "tests" / "fixtures" / "v2-more" / "classes-many-kept.gram")
    X = np.random.default_rng(0).standard_normal((9, learner.info().width))
    learner.save(tmp_path / "again")
    model = GramClassifier.load(tmp_path / "again")
    cubes = model.decision_function(X).clip(1e-3) ** 3
    stored = cubes / cubes.sum(axis=1, keepdims=True)
    np.testing.assert_allclose(model.predict_proba(X), stored, atol=1e-7)
    label = model.classes_[:1]
    model.partial_fit(X[:1], label).forget(X[:1], label)
    assert np.abs(model.predict_proba(X) - stored).max() > 0.01


def test_calibration_error_on_a_case_worked_by_hand():
    shares = np.array([[0.9, 0.1], [0.1, 0.9], [0.6, 0.4], [1, 0]])
    # The gaps are 0.4 for two rows, 0.4 for one, and none for the last.
    assert calibration_error(shares, np.array([True, False, True, True])) == pytest.approx(0.3)


@pytest.mark.parametrize("name", ["cifar100-dinov2-small.npz", "banking77-minilm.npz"])
@pytest.mark.parametrize("shots", [5, 25, None])
@pytest.mark.slow
def test_calibration_on_real_features(shared_data, name, shots):
    data = Data.read(shared_data / name).shots(shots)
    classifier = small(4000).fit(data.x_train, data.y_train)
    shares = classifier.predict_proba(data.x_test)
    assert calibration_error(shares, shares.argmax(axis=1) == data.y_test) <= 0.05


def test_the_tuned_threshold_is_the_lowest_that_reaches_the_accuracy():
    classifier, (X, y) = small(500).fit(*blobs(6, 60, 4)), blobs(8, 200, 4, seed=1)
    right, top = classifier.predict(X) == y, classifier.decision_function(X).max(axis=1)
    answered = ~classifier.tune_unsure(X, y, accuracy=0.95).unsure(X)
    assert right.mean() < 0.75
    assert answered.sum() == max((top >= t).sum() for t in top if right[top >= t].mean() >= 0.95)
    X, y = blobs(8, 200, 4, seed=2)
    answered = ~classifier.unsure(X)
    assert classifier.score(X[answered], y[answered]) == pytest.approx(0.95, abs=0.03)


@pytest.mark.parametrize(("accuracy", "cause"), [(0.9, "No threshold gives"), (95, "from 0 to 1")])
def test_an_accuracy_out_of_reach_changes_nothing(accuracy, cause):
    X, y = blobs(3, 10, 8)
    classifier = small().fit(X, y)
    before = classifier.unsure_threshold_
    with pytest.raises(ValueError, match=cause):
        classifier.tune_unsure(X, y + 1, accuracy)
    assert classifier.unsure_threshold_ == before


@pytest.mark.filterwarnings("ignore:The best alpha")
def test_tune_alpha_factorises_less_often_than_its_grid_and_keeps_the_winner():
    classifier, held_out = small(300).fit(*blobs(6, 100, 3)), blobs(6, 100, 3, seed=1)
    with counting_factorisations() as spy:
        classifier.tune_alpha(*held_out)
        tried = spy.call_count
        classifier.predict(held_out[0])
    assert spy.call_count == tried <= 5


@pytest.mark.parametrize(
    ("shift", "alphas", "cause"), [(0, [], "empty"), (0, [1, -1], "alpha must"), (9, [1], "knows")]
)
def test_bad_tuning_changes_nothing(shift, alphas, cause):
    X, y = blobs(3, 10, 8)
    classifier = small().fit(X, y)
    with pytest.raises(ValueError, match=cause):
        classifier.tune_alpha(X, y + shift, alphas)
    assert classifier.alpha == 0.1


@pytest.mark.parametrize("classes", [1, 2, 5])
@pytest.mark.parametrize("rows", [10, 100])
def test_a_far_blob_is_unsure_and_the_taught_ones_are_not(classes, rows):
    classifier, (X, y) = small(1000).fit(*blobs(classes, rows, 8)), blobs(classes + 1, 200, 8, 1)
    unsure = classifier.unsure(X)
    assert unsure[y == classes].mean() >= 0.6
    assert unsure[y < classes].mean() <= 0.1


@pytest.mark.parametrize("name", ["cifar100-dinov2-small.npz", "banking77-minilm.npz"])
@pytest.mark.parametrize(("classes", "shots"), [(1, 10), (2, 10), (2, None)])
@pytest.mark.slow
def test_the_default_threshold_on_real_features(shared_data, name, classes, shots):
    data = Data.read(shared_data / name)
    draws = [flagged(GramClassifier(4000), data, classes, shots, seed) for seed in range(10)]
    untaught, known = np.mean(draws, axis=0)
    assert untaught >= 0.6
    assert known <= 0.1


def test_the_default_threshold_follows_the_classes_and_a_tuned_one_stays(tmp_path):
    X, y = blobs(6, 20, 4)
    plain, tuned = (small().fit(X[:40], y[:40]) for _ in range(2))
    before = plain.unsure_threshold_, tuned.tune_unsure(X, y, 0.5).unsure_threshold_
    after = []
    for classifier in (plain, tuned):
        classifier.save(tmp_path / "m")
        after.append(classifier.load(tmp_path / "m").partial_fit(X[40:], y[40:]).unsure_threshold_)
    assert after[0] < before[0] - 0.1
    assert after[1] == before[1]
