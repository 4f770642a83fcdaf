"""The same numbers give the same model, whatever holds them."""

import enum

import numpy as np
import pandas as pd
import pytest
from support import blobs, needs_mlx, small

X, y = blobs(3, 6, 3)
X = np.rint(X * 8)  # Small integers, which every type here holds exactly.


def assert_same_model(rows, labels):
    expected = small().fit(X, y)
    classifier = small().fit(rows, labels)
    assert classifier.digest() == expected.digest()
    np.testing.assert_array_equal(classifier.predict(rows), expected.predict(X))
    assert classifier.score(rows, labels) == expected.score(X, y)


@pytest.mark.parametrize("dtype", ["f2", "f4", ">f8", "i1", "i8", object, np.longdouble])
def test_numpy_types(dtype):
    assert_same_model(X.astype(dtype), y.astype(dtype))


def test_layouts_and_lists():
    assert_same_model(np.asfortranarray(X), y.astype(np.uint8))
    assert_same_model(X[::-1].copy()[::-1], tuple(y))
    assert_same_model(X.tolist(), y.tolist())
    assert_same_model(list(X), [enum.IntEnum("Kind", "a b c", start=0)(label) for label in y])


def test_pandas():
    index = np.arange(len(X))[::-1]
    assert_same_model(pd.DataFrame(X, index), pd.Series(y, dtype="category"))
    assert_same_model(pd.DataFrame(X).convert_dtypes(), pd.Series(y, index, dtype="Int64"))


@needs_mlx
@pytest.mark.parametrize("dtype", ["float32", "float16", "bfloat16"])
def test_mlx(dtype):
    import mlx.core as mx

    rows = mx.array(X).astype(getattr(mx, dtype))
    assert_same_model(rows, mx.array(y))
    assert_same_model(list(rows), list(mx.array(y)))


@pytest.mark.parametrize("dtype", ["float64", "float16", "bfloat16"])
def test_torch(dtype):
    torch = pytest.importorskip("torch")
    rows = torch.tensor(X, dtype=getattr(torch, dtype), requires_grad=True)
    assert_same_model(rows, torch.tensor(y))
    assert_same_model(list(rows), list(torch.tensor(y)))


@pytest.mark.parametrize("labels", [[False, True], [-(2**63), 2**63 - 1], ["", "007"]])
def test_labels_keep_their_type_through_a_file(labels, tmp_path):
    small().fit(X[[0, -1]], labels).save(tmp_path / "model")
    predicted = small().load(tmp_path / "model").predict(X[[0, -1]]).tolist()
    assert [(type(label), label) for label in predicted] == [(type(v), v) for v in labels]
