"""The joint fit is scikit-learn's ridge, whatever the learner hands it."""

import numpy as np
import pytest
from experiment_support import N_CLASSES, WIDTH, blobs
from sklearn.linear_model import Ridge

from gram_mlx import GramClassifier
from gram_mlx.experiment._joint import BLOCK_ROWS, JointRidge, unrounded

ALPHA = 3.0
X, Y = blobs(BLOCK_ROWS + 100)
Z = np.column_stack([np.tanh(X.astype(float)), np.ones(len(X))])
RIDGE = Ridge(alpha=ALPHA, fit_intercept=False).fit(Z, np.eye(N_CLASSES)[Y])
SOLUTION = RIDGE.coef_.T
INVERSE = np.linalg.inv(Z.T @ Z + ALPHA * np.eye(WIDTH + 1))
JOINT = JointRidge(lambda x: np.tanh(x.astype(float)), X, Y, ALPHA)
INVERSES = {
    "exact": lambda matrix: INVERSE @ matrix,
    "rough": lambda matrix: 1.02 * INVERSE @ matrix,
    "timid": lambda matrix: 1e-9 * INVERSE @ matrix,
    "zero": lambda matrix: 0 * matrix,
    "diverging": lambda matrix: 5 * INVERSE @ matrix,
    "nan": lambda matrix: np.nan * matrix,
    "absent": lambda matrix: None,
}


def test_the_direct_solve_and_its_predictions():
    weights, scores = JOINT.solve_directly(), RIDGE.predict(Z)
    np.testing.assert_allclose(weights, SOLUTION, rtol=0, atol=1e-12)
    assert JOINT.predict(weights, X, balance=0).tolist() == scores.argmax(1).tolist()
    assert JOINT.predict(weights, X, 1).tolist() == (scores / np.bincount(Y)).argmax(1).tolist()


@pytest.mark.parametrize("error", [1e-7, 1e-2])
@pytest.mark.parametrize("inverse", INVERSES.values(), ids=INVERSES)
def test_no_fault_of_the_learner_passes_into_the_joint_fit(inverse, error):
    start = SOLUTION.copy()
    start[3, 2] += error
    assert np.abs(JOINT.solve_exactly(start, inverse) - SOLUTION).max() < 1e-10
    assert np.abs(JOINT.solve_approximately(start, inverse) - SOLUTION).max() < 2e-3 * error


def test_a_learner_that_is_right_is_checked_in_one_pass():
    rows = []

    def counting(x):
        rows.append(len(x))
        return JOINT.transform(x)

    JointRidge(counting, X, Y, ALPHA).solve_exactly(SOLUTION, INVERSES["rough"])
    assert len(X) <= sum(rows) < 1.1 * len(X)


def test_the_unrounded_features_are_what_the_learners_round():
    x = np.random.default_rng(0).normal(size=(50, 40)).astype(np.float32)
    x /= np.linalg.norm(x, axis=1, keepdims=True)
    feature_map = GramClassifier(300, gamma=2).fit(x, np.arange(50) % 2).feature_map_
    steps = np.abs(unrounded(feature_map)(x) - feature_map.transform(x)) / feature_map.unit
    assert 0.2 < steps.mean() < 0.35
    assert steps.max() < 1.5
