"""The solve's fast paths, at the sizes where one gives way to another."""

import numpy as np
import pytest
from support import blobs, run_python, small, weights_of


def error(classifier, X, y):
    z = np.c_[classifier.feature_map_.transform(X), np.ones(len(X))]
    right = np.linalg.solve(z.T @ z + 0.1 * np.eye(len(z.T)), z.T @ (y[:, None] == np.unique(y)))
    return np.abs(weights_of(classifier) - right.T).max()


def test_a_dual_grows_past_a_panel():
    X, y = blobs(3, 560, 3)
    classifier, known = small(1700), 0
    for rows in (3, 512, 513, 1680):
        classifier.partial_fit(X[known:rows], y[known:rows])
        assert error(classifier, X[:rows], y[:rows]) < 1e-8
        known = rows


@pytest.mark.parametrize("size", [1025, 1100])
def test_updates_of_a_float32_factor_with_few_rows_and_with_many(size):
    X, y = blobs(4, 300, 3)
    classifier, known = small(size), 0
    for rows in (1130, 1131, 1155, 1200):
        classifier.partial_fit(X[known:rows], y[known:rows])
        assert error(classifier, X[:rows], y[:rows]) < 1e-8
        known = rows


def test_a_model_is_solved_without_scipys_linear_algebra():
    code = """
        import sys
        import numpy as np
        from gram_mlx import Learner
        learner = Learner(n_components=64)
        learner.learn(np.eye(32), list(range(32)))
        print(learner.predict(np.eye(32))[5], "scipy.linalg" in sys.modules)
    """
    assert run_python(code) == "5 False"
