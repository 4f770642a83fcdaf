import numpy as np
import oracle
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from sklearn.linear_model import Ridge
from support import BACKENDS, blobs, small_blocks

from gram_mlx import GramRegressor

X, _ = blobs(3, 100, 3)
Y = np.c_[np.sin(X[:, 0]), X[:, 1] * X[:, 2]]


@given(
    targets=arrays(float, (12, 2), elements=st.floats(allow_nan=False, allow_infinity=False)),
    order=st.permutations(range(12)),
    backend=st.sampled_from(BACKENDS),
)
def test_any_finite_targets_give_the_reference_digest_in_any_order(targets, order, backend):
    with small_blocks():
        regressor = GramRegressor(9, backend=backend)
        for rows in (order[:5], order[5:]):
            regressor.partial_fit(X[rows], targets[rows])
        expected = oracle.digest_of_numbers(X[:12], targets.tolist(), *oracle.map_of(regressor))
        assert regressor.digest() == expected


@pytest.mark.parametrize("shift", [0, 1e6, -(64.0**3)])
@pytest.mark.parametrize("size", [100, 400, 1100])
def test_it_agrees_with_ridge_wherever_the_targets_sit(size, shift):
    """400 is solved in the dual, and 1,100, with its triangle made, in refined float32."""
    regressor = GramRegressor(size).fit(X[:-4], Y[:-4] + shift)
    if size == 1100:
        regressor.digest()
    for rows in (len(X) - 4, len(X)):
        ridge = Ridge(0.1).fit(regressor.feature_map_.transform(X[:rows]), Y[:rows] + shift)
        np.testing.assert_allclose(regressor.coef_, ridge.coef_, atol=1e-8, rtol=0)
        np.testing.assert_allclose(regressor.intercept_, ridge.intercept_, atol=1e-8, rtol=0)
        regressor.partial_fit(X[-4:], Y[-4:] + shift)


@pytest.mark.parametrize("unit", [1e-200, 1e200])
def test_the_units_of_the_targets_do_not_matter(unit):
    plain, scaled = (GramRegressor(1100).fit(X, Y * factor) for factor in (1, unit))
    scaled.digest()
    np.testing.assert_allclose(scaled.predict(X) / unit, plain.predict(X), atol=1e-8)


@pytest.mark.parametrize("keep_examples", [False, True])
def test_forgetting_an_outlier_leaves_no_trace(keep_examples, tmp_path):
    regressor = GramRegressor(100, keep_examples=keep_examples).fit(X, Y[:, 0])
    regressor.save(tmp_path / "never")
    regressor.partial_fit(-X[:1], [1e30]).save(tmp_path / "spoilt")
    assert np.abs(regressor.predict(X)).max() > 1e20
    regressor.forget(-X[:1], [1e30]).save(tmp_path / "forgot")
    assert (tmp_path / "forgot").read_bytes() == (tmp_path / "never").read_bytes()


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("size", [100, 400])
def test_targets_too_large_to_solve_can_be_saved_and_forgotten(size, tmp_path):
    huge = np.repeat([1.7e308, -1.7e308], 50)
    regressor = GramRegressor(size).fit(X[:100], Y[:100, 0]).partial_fit(X[150:250], huge)
    with pytest.raises(ValueError, match="overflows float64"):
        regressor.predict(X)
    regressor.save(tmp_path / "model")
    regressor = GramRegressor.load(tmp_path / "model").forget(X[150:250], huge)
    assert regressor.digest() == GramRegressor(size).fit(X[:100], Y[:100, 0]).digest()


def test_shapes_follow_the_number_of_targets():
    one, two = GramRegressor(50).fit(X, Y[:, 0]), GramRegressor(50).fit(X, Y)
    assert (one.predict(X).shape, one.coef_.shape, np.shape(one.intercept_)) == ((300,), (50,), ())
    assert (two.predict(X).shape, two.coef_.shape, two.intercept_.shape) == (
        (300, 2),
        (2, 50),
        (2,),
    )
    np.testing.assert_allclose(two.predict(X)[:, 0], one.predict(X), atol=1e-12)


@pytest.mark.parametrize(
    ("y", "cause"),
    [
        ([[1, 2]], "2 rows but y has shape"),
        ([[1, 2], [3, np.nan]], "NaN or infinity at row 1"),
        ([[1, 2], [3, None]], "NaN or infinity at row 1"),
        ([["1", "2"], ["3", "4"]], "not real numbers"),
        ([[1, 2], [3]], "not real numbers"),
        ([1, 2], "mix 1 and 2 targets"),
        (pd.DataFrame({"b": [1, 2], "a": [3, 4]}), r"learned \['a', 'b'\]"),
    ],
)
def test_bad_targets_change_nothing(y, cause):
    regressor = GramRegressor(20).fit(X, pd.DataFrame(Y, columns=["a", "b"]))
    digest = regressor.digest()
    with pytest.raises(ValueError, match=cause):
        regressor.partial_fit(X[:2], y)
    assert regressor.digest() == digest
