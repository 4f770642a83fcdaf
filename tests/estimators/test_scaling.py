"""By default, measurements are standardised and embeddings are not."""

import pickle

import numpy as np
import pytest
from sklearn.datasets import load_diabetes, load_wine
from support import blobs, small

from gram_mlx import GramRegressor, Learner

pytestmark = pytest.mark.filterwarnings("error")


def wide_measurements():
    """One large column, such as a year, makes the rows nearly alike at unit length."""
    X, y = (part[np.random.default_rng(0).permutation(300)] for part in blobs(3, 100, 4))
    X[:, 31] += 2000
    return X, y


MEASUREMENTS = [load_wine(return_X_y=True), wide_measurements()]


@pytest.mark.parametrize(("X", "y"), MEASUREMENTS)
def test_fit_standardises_measurements(X, y, tmp_path):
    model = small(500).fit(X[::2], y[::2])
    assert model.digest() == small(500, scaling="standard").fit(X[::2], y[::2]).digest()
    assert model.score(X[1::2], y[1::2]) > 0.9
    model.save(tmp_path / "m")
    copies = [
        model.load(tmp_path / "m"),
        pickle.loads(pickle.dumps(model)),
        small(500).merge(model),
    ]
    assert len({each.partial_fit(X[1::2], y[1::2]).digest() for each in [model, *copies]}) == 1


@pytest.mark.parametrize(("X", "y"), MEASUREMENTS)
def test_so_does_a_learner(X, y):
    learner = Learner(n_components=64)
    learner.learn(X, y)
    assert learner.digest() == small(scaling="standard").fit(X, y).digest()


def test_a_regressor_on_measurements_in_their_own_units():
    X, y = load_diabetes(return_X_y=True, scaled=False)
    assert GramRegressor(500, tune=True).fit(X[::2], y[::2]).score(X[1::2], y[1::2]) > 0.4


@pytest.mark.parametrize(("X", "y"), MEASUREMENTS)
@pytest.mark.parametrize("batches", [1, 30])
def test_partial_fit_asks_and_takes_either_answer(X, y, batches):
    def learned(model):
        for part in np.array_split(np.arange(len(y)), batches):
            model.partial_fit(X[part], y[part])
        return model.digest()

    with pytest.raises(ValueError, match="fit_scaler"):
        learned(small())
    assert learned(small().fit_scaler(X)) == small().fit(X, y).digest()
    assert learned(small(scaling="l2")) == small(scaling="l2").fit(X, y).digest()


@pytest.mark.parametrize("gamma", [0.001, 0.5])
def test_embeddings_keep_unit_length_even_if_the_first_class_is_tight(gamma):
    X, y = blobs(3, 150, 100)
    model = small(gamma=gamma)
    for label in range(3):
        model.partial_fit(X[y == label], y[y == label])
    assert model.digest() == small(gamma=gamma).fit(X, y).digest()
    assert model.digest() == small(gamma=gamma, scaling="l2").fit(X, y).digest()
