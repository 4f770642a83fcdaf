"""The factors behind the solve, each against dense float64 algebra."""

from contextlib import contextmanager
from unittest import mock

import numpy as np
import oracle
import pytest
from support import blobs, needs_mlx, small, small_blocks, weights_of

from gram_mlx import GramRegressor, GramTagger
from gram_mlx._engine.solve import refined
from gram_mlx._engine.solve.refined import FLOAT32, FLOAT64, GPU_FLOAT32
from gram_mlx.experiment._joint import approximate_inverse

each_factor = pytest.mark.parametrize(
    "method", [FLOAT32, pytest.param(GPU_FLOAT32, marks=needs_mlx)]
)
each_form = pytest.mark.parametrize("size", [100, 400], ids=["primal", "dual"])


@contextmanager
def solving_by(method):
    """Use this factor however small the model, and cut its matrix into many panels."""
    with (
        mock.patch("gram_mlx._engine.solve.solver._method", return_value=method),
        mock.patch("gram_mlx._engine.solve.dual.PANEL_ROWS", 64),
        small_blocks(block_rows=4096, panel_rows=24),
    ):
        yield


def method_of(classifier):
    return classifier._model.solution.method


def error(classifier, X, y):
    reference = oracle.ridge(classifier.feature_map_.transform(X), y, classifier.alpha)
    return np.abs(weights_of(classifier) - reference).max()


@each_factor
@pytest.mark.parametrize("size", [1, 23, 24, 25, 130, 300])
@pytest.mark.parametrize("alpha", [1e-3, 0.1, 100])
def test_a_float32_factor_is_refined_to_the_joint_fit(method, size, alpha):
    X, y = blobs(4, 60, 3)
    y[-8:] = 9
    with solving_by(method):
        classifier = small(size, alpha=alpha).fit(X[:-8], y[:-8])
        assert error(classifier, X[:-8], y[:-8]) < 1e-8
        assert error(classifier.partial_fit(X[-8:], y[-8:]), X, y) < 1e-8
    assert method_of(classifier) == method


@each_factor
def test_refinement_is_what_gives_the_last_digits(method):
    X, y = blobs(4, 100, 3)
    with solving_by(method):
        model = small(130).fit(X, y)._model
        z = np.c_[model.feature_map.transform(X), np.ones(len(X))]
        unrefined = approximate_inverse(model, z.T @ np.eye(4)[y])
    assert 1e-8 < np.abs(unrefined - model.readout().weights).max() < 1e-2


@each_factor
@pytest.mark.filterwarnings("ignore:The solve on the GPU")
@pytest.mark.parametrize("alpha", [1e-6, 1e-7, 1e-8])
def test_the_float64_factor_takes_over_where_float32_cannot_cope(method, alpha):
    """Ten distinct rows, each many times: all but ten eigenvalues are alpha, below the noise."""
    X, y = (np.repeat(part, 300, axis=0) for part in blobs(2, 5, 3))
    with solving_by(method):
        classifier = small(100, alpha=alpha).fit(X, y)
        weights = weights_of(classifier)
    assert method_of(classifier) == FLOAT64
    scores = classifier.feature_map_.transform(X) @ weights[:, :-1].T + weights[:, -1]
    np.testing.assert_allclose(scores, np.eye(2)[y], atol=1e-6)


@pytest.mark.parametrize(("alpha", "bound"), [(1e-4, 1e-5), (1e-2, 1e-8)])
def test_rows_that_are_nearly_the_same_cost_digits_in_the_weights_alone(alpha, bound):
    rng = np.random.default_rng(0)
    X, y = 1 + 0.01 * rng.standard_normal((5000, 32)), rng.integers(3, size=5000)
    classifier = small(1100, alpha=alpha).fit(X, y)
    features = classifier.feature_map_.transform(X)
    difference = weights_of(classifier) - oracle.ridge(features, y, alpha)
    assert np.abs(difference).max() < bound
    assert np.abs(features @ difference[:, :-1].T + difference[:, -1]).max() < 1e-8


@each_form
@pytest.mark.parametrize("fault", ["nan", "half", "zeros"])
def test_a_gpu_factor_that_misbehaves_is_replaced_with_one_warning(size, fault):
    class Faulty:
        def __init__(self, gram):
            self.real = refined.FACTORS[FLOAT32](gram)

        def solve(self, rows):
            return self.real.solve(rows) * {"nan": np.nan, "half": 0.5, "zeros": 0}[fault]

    X, y = blobs(3, 50, 3)
    classifier = small(size).fit(X[1:], y[1:])
    with solving_by(GPU_FLOAT32), mock.patch.dict(refined.FACTORS, {GPU_FLOAT32: Faulty}):
        with pytest.warns(RuntimeWarning, match="GPU") as warned:
            assert error(classifier, X[1:], y[1:]) < 1e-8
        assert error(classifier.partial_fit(X[:1], y[:1]), X, y) < 1e-8
    assert (len(warned), method_of(classifier)) == (1, FLOAT64)


@pytest.mark.parametrize(("size", "alpha"), [(1030, 1e-3), (1030, 0.1), (1200, 1e-3), (1200, 0.1)])
def test_a_model_of_real_width_solves_in_float32(size, alpha):
    X, y = blobs(5, 220, 3)
    classifier = small(size, alpha=alpha).fit(X, y)
    z = np.c_[classifier.feature_map_.transform(X), np.ones(len(X))]
    reference = np.linalg.solve(z.T @ z + alpha * np.eye(size + 1), z.T @ np.eye(5)[y])
    assert np.abs(weights_of(classifier) - reference.T).max() < 1e-8
    assert method_of(classifier) == FLOAT32


@pytest.mark.parametrize("kind", [GramTagger, GramRegressor])
@pytest.mark.parametrize(("size", "later"), [(200, 0), (200, 10), (80, 0), (80, 4)])
def test_leverage_of_any_row_by_every_route(kind, size, later):
    X, y = blobs(3, 40, 3)
    estimator = kind(size).fit(X[later:], y[later:])
    estimator.predict(X)
    if later:
        estimator.partial_fit(X[:later], y[:later])
    asked = np.r_[X[:9], -X[:9]]
    z, q = (np.c_[estimator.feature_map_.transform(A), np.ones(len(A))] for A in (X, asked))
    penalty = np.diag([0.1] * size + [0.1 if kind is GramTagger else 0])
    expected = np.einsum("ij,ji->i", q, np.linalg.solve(z.T @ z + penalty, q.T))
    leverage = estimator._model.leverage(estimator.feature_map_.quantise(asked))
    np.testing.assert_allclose(leverage, expected, atol=1e-10)


@each_form
@each_factor
def test_leverage_from_a_float32_factor(size, method):
    X, y = blobs(3, 100, 3)
    found = {}
    for way in (method, FLOAT64):
        with solving_by(way):
            model = small(size).fit(X, y)._model
            found[way] = model.leverage(model.feature_map.quantise(np.r_[X, -X]))
        assert model.solution.method == way
    np.testing.assert_allclose(found[method], found[FLOAT64], rtol=1e-4)
