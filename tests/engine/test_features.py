"""The integer features against the real cosines and the Gaussian kernel."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist
from sklearn.datasets import load_iris, load_wine
from sklearn.model_selection import cross_val_score
from support import blobs, small

from gram_mlx._engine.features.compiled import Step, instruction_sets
from gram_mlx._engine.features.labels import as_labels

maps = {
    "seed": st.integers(0, 2**32 - 1),
    "width": st.integers(32, 400),
    "gamma": st.floats(1e-3, 4),
    "scaling": st.sampled_from(["l2", "standard"]),
}


def rows_and_map(seed, width, gamma, scaling, size):
    X = np.random.default_rng(seed).standard_normal((12, width)) * 7 + 2
    classifier = small(size, gamma=gamma, scaling=scaling, random_state=seed).fit(X, [0] * 12)
    if scaling == "l2":
        scaled = X / np.linalg.norm(X, axis=1, keepdims=True)
    else:
        scaled = (X - X.mean(axis=0)) / X.std(axis=0) / np.sqrt(width)
    return X, scaled, classifier.feature_map_


@given(**maps)
def test_features_are_the_cosines_within_the_documented_bound(seed, width, gamma, scaling):
    X, scaled, feature_map = rows_and_map(seed, width, gamma, scaling, size=200)
    omega = feature_map.weights / 32 * np.sqrt(2 * gamma)
    cosines = np.cos(scaled @ omega.T + feature_map.phases / 2**32 * 2 * np.pi)
    errors = np.abs(feature_map.transform(X) / np.sqrt(2 / 200) - cosines)
    # Six sigma of the angle that rounding the direction adds, and what rounding the step adds.
    lengths = np.linalg.norm(scaled, axis=1, keepdims=True)
    angle = 6 * lengths * np.sqrt(2 * gamma * width / 12) / 2047 + 3e-4
    assert (errors <= 0.5 / 63 + np.pi / 4096 + angle).all()


@given(**maps)
def test_inner_products_are_the_gaussian_kernel(seed, width, gamma, scaling):
    X, scaled, feature_map = rows_and_map(seed, width, gamma, scaling, size=4000)
    features = feature_map.transform(X)
    kernel = np.exp(-gamma * cdist(scaled, scaled, "sqeuclidean"))
    # Each of the R terms has a variance of at most 1.
    assert np.abs(features @ features.T - kernel).max() < 5 / np.sqrt(4000)


def test_l2_ignores_the_length_of_a_row_however_extreme():
    X, y = blobs(2, 5, 3)
    digests = {small().fit(X * 2.0**power, y).digest() for power in (-1000, 0, 1000)}
    assert len(digests) == 1


def test_standard_does_not_clip_a_far_row():
    X, y = blobs(2, 50, 3)
    feature_map = small(2000, scaling="standard", gamma=0.01).fit(X, y).feature_map_
    far = np.array([X[0] * 30, X[0] * 36])
    kernel = np.exp(-0.01 * np.square((far[0] - far[1]) / X.std(axis=0)).mean())
    first, second = feature_map.transform(far)
    assert kernel < 0.85
    assert first @ second == pytest.approx(kernel, abs=0.08)


def test_standard_suits_a_table():
    X, y = load_wine(return_X_y=True)
    assert cross_val_score(small(300, scaling="standard"), X, y).mean() > 0.95


def test_l2_refuses_one_column():
    X, y = load_iris(return_X_y=True)
    with pytest.raises(ValueError, match='scaling="standard"'):
        small(scaling="l2").fit(X[:, :1], y)


@pytest.mark.parametrize("cell", [np.array, list, tuple])
def test_a_column_with_a_vector_in_each_cell_is_learned(cell):
    X, y = blobs(2, 5, 3)
    table = pd.DataFrame({"embedding": [cell(row) for row in X]}, index=range(20, 10, -1))
    digest = small().fit(X, y).digest()
    assert small().fit(table[["embedding"]], y).digest() == digest
    for column in (table["embedding"], table["embedding"].to_numpy()):
        classifier = small().fit(column, y)
        assert classifier.digest() == digest
        assert classifier.predict(column).tolist() == y.tolist()


@pytest.mark.parametrize("odd", [None, np.nan, np.ones(31), "[1, 2]"])
def test_a_column_of_vectors_with_an_odd_cell_is_refused(odd):
    column = pd.Series([np.ones(32), odd, np.ones(32)])
    with pytest.raises(ValueError, match="one vector a row, all of one length"):
        small().fit(column, [0, 1, 2])


def test_a_bad_row_is_named_however_far_down():
    X = np.ones((40_000, 64), np.float16)
    X[[39_000, 39_500], 3] = np.inf, np.nan
    with pytest.raises(ValueError, match="infinity at row 39000, column 3"):
        small().fit(X, np.zeros(len(X), int))


@pytest.mark.parametrize(
    ("y", "labels"),
    [
        (np.array([3, -1], np.int8), [3, -1]),
        (np.array([3, 2**63 - 1], np.uint64), [3, 2**63 - 1]),
        (np.array([[True], [False]]), [True, False]),
        (np.array([1.0, -0.0]), [1, 0]),
        ([np.int32(4), np.int32(4)], [4, 4]),
        ([np.str_("a"), np.str_("b")], ["a", "b"]),
        ([1, 2.0], [1, 2]),
    ],
)
def test_labels_become_plain_values(y, labels):
    assert repr(as_labels(y, 2).tolist()) == repr(labels)


@pytest.mark.parametrize(
    ("y", "fault"),
    [
        ([1, True], "mix"),
        ([1.0, 1.5], "Row 1 of y"),
        (["a", "b\0"], "Row 1 of y"),
        ([{}, {}], "Row 0 of y"),
        (np.array([0, 2**63], np.uint64), "Row 1 of y"),
    ],
)
def test_a_bad_label_is_named(y, fault):
    with pytest.raises(ValueError, match=fault):
        as_labels(y, 2)


@pytest.mark.parametrize("wrong", range(len(instruction_sets()) + 1))
def test_a_step_passes_over_instruction_sets_that_are_wrong(wrong):
    names = instruction_sets()
    step = Step(
        in_numpy=lambda: (np.ones(1), "numpy"),
        in_c=lambda name: (np.ones(1) * (name not in names[:wrong]), name),
        trial=lambda function: [function()[0]],
    )
    assert step()[1] == [*names, "numpy"][wrong]
