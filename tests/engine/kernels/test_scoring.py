"""Predicting on MLX's device gives what the host gives."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from support import blobs, needs_mlx, run_python, small

from gram_mlx._engine import kernels
from gram_mlx._engine.kernels import probe
from gram_mlx._engine.kernels.base import Digits
from gram_mlx._engine.solve.readout import Readout


def readout_and_rows(size, rows, weights):
    X, _ = blobs(1, rows, 3)
    feature_map = small(size).fit(X[:1], [0]).feature_map_
    counts = {label: 1 + label // 2 for label in range(weights.shape[1])}
    return Readout(feature_map, counts, weights, 0.1), feature_map.quantise(X)


@needs_mlx
@pytest.mark.parametrize(("size", "rows"), [(40, 4200), (4200, 20)])
def test_scores_have_the_precision_of_float64(size, rows):
    scales = np.array([1, 1e-200, 1e200, 0])
    weights = np.random.default_rng(0).standard_normal((size + 1, 4)) * scales
    readout, rows = readout_and_rows(size, rows, weights)
    found, right = readout.scores(rows, 0.5, kernels.select("mlx")), readout.scores(rows, 0.5)
    assert (np.abs(found - right) <= 1e-13 * scales).all()


@needs_mlx
@pytest.mark.parametrize("gap", [1, 1e-6, 1e-10, 0])
@pytest.mark.parametrize("scale", [1, 1e60])
def test_labels_are_the_hosts_however_narrow_the_margin(gap, scale):
    random = np.random.default_rng(0)
    weights = random.standard_normal((601, 1)) + gap * random.standard_normal((601, 2))
    readout, rows = readout_and_rows(600, 200, weights * scale)
    if gap:  # Neither class leads on average.
        readout.weights[-1] -= readout.scores(rows, 0).mean(axis=0)
    right, top = readout.best(rows, 0.5)
    assert len(set(right)) == (2 if gap else 1)
    device = kernels.select("mlx")
    assert np.array_equal(readout.labels(rows, 0.5, device), right)
    labels, scores = readout.best(rows, 0.5, device)
    assert np.array_equal(labels, right)
    np.testing.assert_allclose(scores, top, rtol=0, atol=1e-13 * scale)


@given(arrays(float, (5, 3), elements=st.floats(-1e300, 1e300)))
def test_digits_are_small_and_lose_nothing_beside_their_columns_largest(matrix):
    digits = Digits.of(matrix)
    assert np.abs(digits.places.astype(int)).max() <= 64
    error = np.abs(digits.combined(digits.places) - matrix)
    assert (error <= 2.0**-53 * np.abs(matrix).max(axis=0)).all()


@needs_mlx
def test_the_probe_refuses_a_device_that_scores_in_tf32():
    device = kernels.select("mlx")

    class AlwaysTf32:
        def times(self, feature_map, chunks, matrix):
            if matrix.dtype == np.float32:
                matrix = matrix.astype(np.float16).astype(np.float32)  # 11 bits, as in TF32.
            return device.times(feature_map, chunks, matrix)

    shapes = probe.Shapes(32, ((0, 1), (1, 2), probe.REAL.cuts[-1]), (1,))
    assert probe.scores_well(device, shapes)
    assert not probe.scores_well(AlwaysTf32(), shapes)


def test_a_few_rows_are_predicted_without_mlx_or_a_probe(tmp_path):
    X, y = blobs(2, 5, 3)
    small().fit(X, y).save(tmp_path / "model")
    code = """
        import sys
        import numpy as np
        from gram_mlx import GramClassifier
        from gram_mlx._engine import kernels
        GramClassifier.load(sys.argv[1]).predict(np.ones((100, 32)))
        print("mlx" in sys.modules, kernels.probe_native.cache_info().misses)
    """
    assert run_python(code, tmp_path / "model") == "False 0"


@pytest.mark.filterwarnings("error")
def test_a_readout_bears_labels_with_no_rows_and_no_labels():
    readout, rows = readout_and_rows(8, 3, np.ones((9, 2)))
    unused = Readout(readout.feature_map, {"a": 0, "b": 2}, readout.weights, 0.1)
    assert np.array_equal(unused.scores(rows, 0), readout.scores(rows, 0))
    assert unused.renamed({"b": "c"}).counts == {"c": 2}
    assert unused.renamed({}).scores(rows, 0).shape == (3, 0)
