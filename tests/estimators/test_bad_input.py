"""Bad input is refused with its cause, and changes nothing."""

import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_array
from sklearn.exceptions import NotFittedError
from support import blobs, small

X, y = blobs(3, 4, 3)


def spoilt(value):
    changed = X.copy()
    changed[5, 2] = value
    return changed


BAD_BATCHES = [
    (spoilt(np.nan), y, "NaN at row 5, column 2"),
    (spoilt(-np.inf), y, "infinity at row 5, column 2"),
    (X[:0], y[:0], "no rows"),
    ([], [], "no rows"),
    (X[0], y, "Reshape your data"),
    (X[:, :, None], y, "Reshape your data"),
    ([[1, 2], [3]], [0, 1], "all of one length"),
    (["some", "text"], [0, 1], "encoders"),
    (X + 1j, y, "Complex"),
    (csr_array(X), y, "sparse"),
    (np.ma.masked_less(X, 0), y, "masked"),
    (pd.DataFrame(spoilt(np.nan)).convert_dtypes(), y, "not a table of numbers|NaN"),
    (X, y[1:], "12 rows but y has shape"),
    (X, np.eye(12), "12 rows but y has shape"),
    (X, "abcdefghijkl", "12 rows but y has shape"),
    (X, None, "y is None"),
    (X, [*y[1:], "a"], "mix integers .* and strings"),
    (X, [*y[1:], True], "mix integers .* and booleans"),
    (X, [*y[1:], None], "Row 11 of y is None"),
    (X, [*y[1:], np.nan], "Row 11 of y is nan"),
    (X, pd.Series([*"abcdefghijk", None]), "Row 11 of y"),
    (X, y + 0.5, "continuous"),
    (X, [b"a"] * 12, "integers or strings"),
    (X, [2**63] * 12, "past 64 bits"),
    (X, ["a\0"] * 12, "NUL"),
    (X, ["a" * 1001] * 12, "longer than 1,000"),
]


@pytest.mark.parametrize("method", ["fit", "partial_fit", "forget", "tune_alpha", "score"])
@pytest.mark.parametrize("scaling", ["l2", "standard"])
def test_a_bad_batch_changes_nothing(method, scaling):
    classifier = small(scaling=scaling).fit(X, y)
    before = classifier.digest(), classifier.get_params()
    for bad_x, bad_y, cause in BAD_BATCHES:
        with pytest.raises(ValueError, match=cause):
            getattr(classifier, method)(bad_x, bad_y)
    assert (classifier.digest(), classifier.get_params()) == before


@pytest.mark.parametrize("method", ["fit", "partial_fit"])
def test_a_bad_first_batch_leaves_the_model_unfitted(method):
    classifier = small()
    with pytest.raises(ValueError, match="NaN"):
        getattr(classifier, method)(spoilt(np.nan), y)
    assert vars(classifier) == vars(small())


def test_a_bad_row_is_found_far_into_a_batch():
    many = np.ones((5000, 32))
    many[4321, 7] = np.inf
    with pytest.raises(ValueError, match="row 4321, column 7"):
        small().fit(many, np.zeros(5000))


def test_a_row_that_overflows_the_scaler_is_named():
    classifier = small(scaling="standard").fit(X * 1e-20, y)
    with pytest.raises(ValueError, match="Row 5 of X is so large"):
        classifier.predict(spoilt(1e300))


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("n_components", [0, -1, 10.5, "10", None, True, 200_001]),
        ("gamma", [0, 9e-4, 1001, np.nan, "scale", 10**400]),
        ("alpha", [0, -1, np.inf, np.nan, None, [1.0]]),
        ("scaling", ["none", None]),
        ("balance", [-0.1, 1.1, True]),
        ("encoder", [3, len]),
        ("track_rows", ["yes", None]),
        ("backend", ["gpu", None]),
        ("random_state", [None, -1, 2**32, 0.5, np.random.RandomState(0)]),
    ],
)
def test_a_setting_out_of_range_is_named(name, values):
    for value in values:
        with pytest.raises(ValueError, match=f"^{name} must be"):
            small().set_params(**{name: value}).fit(X, y)


@pytest.mark.parametrize(
    "change",
    [
        {"n_components": 65},
        {"gamma": 1},
        {"scaling": "standard"},
        {"encoder": "other"},
        {"track_rows": False},
        {"random_state": 1},
    ],
)
def test_a_changed_feature_map_stops_learning_but_not_saving(change, tmp_path):
    classifier = small().fit(X, y)
    digest = classifier.digest()
    classifier.set_params(**change)
    for method in (classifier.partial_fit, classifier.forget):
        with pytest.raises(ValueError, match=f"now {next(iter(change))} is .*Set that back"):
            method(X, y)
    classifier.save(tmp_path / "model")
    assert classifier.load(tmp_path / "model").digest() == digest
    assert classifier.fit(X, y).digest() == small().set_params(**change).fit(X, y).digest()


def test_standard_scaling_needs_its_scaler_first_and_keeps_it():
    classifier = small(scaling="standard")
    with pytest.raises(ValueError, match="call fit_scaler"):
        classifier.partial_fit(X, y)
    with pytest.raises(ValueError, match="No column varies"):
        classifier.fit_scaler(X[:1])
    classifier.fit_scaler(X)
    with pytest.raises(NotFittedError):
        classifier.predict(X)
    assert classifier.partial_fit(X, y).digest() == small(scaling="standard").fit(X, y).digest()
    with pytest.raises(ValueError, match="has learned under its scaler"):
        classifier.fit_scaler(X * 2)
    with pytest.raises(ValueError, match="needs no scaler"):
        small(scaling="l2").fit_scaler(X)


def test_columns_in_another_order_are_refused_even_after_loading(tmp_path):
    table = pd.DataFrame(X, columns=[f"c{index}" for index in range(32)])
    small().fit(table, y).save(tmp_path / "model")
    classifier = small().load(tmp_path / "model")
    with pytest.raises(ValueError, match="same order"):
        classifier.partial_fit(table[table.columns[::-1]], y)
    with pytest.raises(ValueError, match="another order"):
        classifier.merge(small().fit(table[table.columns[::-1]], y))
