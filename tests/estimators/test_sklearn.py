import copy

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.datasets import load_digits
from sklearn.decomposition import PCA
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import (
    check_dataframe_column_names_consistency,
    parametrize_with_checks,
)
from support import blobs, small

from gram_mlx import GramRegressor, GramTagger

PARTIAL_FIT_CHECKS = {
    "check_estimators_partial_fit_n_features",
    "check_n_features_in_after_fitting",
}


@parametrize_with_checks([small(200), small(200, tune=True), GramTagger(200), GramRegressor(200)])
def test_estimator_checks(estimator, check):
    # These give partial_fit a few columns, and it then asks how they are to be scaled.
    if check.func.__name__ in PARTIAL_FIT_CHECKS:
        estimator = clone(estimator).set_params(scaling="l2")
    check(estimator)


def test_column_name_checks():
    check_dataframe_column_names_consistency("GramClassifier", small(scaling="l2"))


def test_grid_search_over_a_pipeline():
    X, y = load_digits(return_X_y=True)
    pipeline = make_pipeline(PCA(40, random_state=0), small(300))
    grid = {"gramclassifier__alpha": [0.1, 1e4], "gramclassifier__scaling": ["l2", "standard"]}
    search = GridSearchCV(pipeline, grid, cv=2, error_score="raise").fit(X, y)
    assert search.best_params_["gramclassifier__alpha"] == 0.1
    assert search.best_score_ > 0.9


def test_calibration_on_held_out_rows():
    frozen = FrozenEstimator(small(200).fit(*blobs(3, 50, 4)))
    calibrated = CalibratedClassifierCV(frozen).fit(*blobs(3, 50, 4, seed=1))
    assert calibrated.score(*blobs(3, 50, 4, seed=2)) > 0.9


@pytest.mark.parametrize("duplicate", [copy.copy, copy.deepcopy])
def test_a_copy_goes_its_own_way(duplicate):
    X, y = blobs(3, 20, 3)
    original = small().fit(X[:40], y[:40])
    digest, scores = original.digest(), original.decision_function(X)
    twin = duplicate(original).partial_fit(X[40:], y[40:])
    assert twin.digest() == small().fit(X, y).digest()
    assert original.digest() == digest
    np.testing.assert_array_equal(original.decision_function(X), scores)
