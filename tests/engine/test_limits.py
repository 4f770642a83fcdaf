"""Past a limit, or past the memory there is, the refusal comes at once."""

import sys
import tracemalloc
from unittest import mock

import numpy as np
import oracle
import pytest
from safetensors.numpy import load_file
from support import blobs, each_backend, run_python, small

from gram_mlx import GramClassifier
from gram_mlx._system import limits

X, y = blobs(3, 10, 3)


def test_too_wide():
    with pytest.raises(ValueError, match="100,001 columns and the limit is 100,000"):
        GramClassifier().fit(np.ones((1, 100_001)), [0])


def test_too_many_classes():
    classifier = small(4, scaling="l2").fit(X, y)
    with pytest.raises(ValueError, match="100,001 classes and the limit is 100,000"):
        classifier.partial_fit(np.ones((100_000, 32), np.int8), np.arange(1, 100_001))
    assert len(classifier.classes_) == 3


@pytest.mark.filterwarnings("ignore:The models share")
def test_too_many_rows_and_exact_sums_up_to_there():
    classifier = small(8, track_rows=False).fit(X[:1], y[:1])
    for _ in range(40):
        classifier.merge(classifier)
    with pytest.raises(ValueError, match="rows and the limit is 1,099,511,627,776"):
        classifier.partial_fit(X[:1], y[:1])
    z = np.rint(classifier.feature_map_.transform(X[:1]) / classifier.feature_map_.unit)
    (panel,) = classifier._model.summed("be read")[1]
    np.testing.assert_array_equal(panel, z.T @ z * 2**40)


def test_new_classes_that_would_not_fit_are_refused():
    with mock.patch("gram_mlx._engine.model.model.usable_memory", return_value=10**8):
        classifier = small(1000, scaling="l2").fit(X, y)
    with pytest.raises(ValueError, match=r"5,000 classes the model needs 0\.15 GB"):
        classifier.partial_fit(np.ones((5000, 32)), np.arange(5000))


@pytest.mark.skipif(sys.platform != "linux", reason="macOS does not enforce ulimit -v")
def test_under_a_memory_cap_the_suggested_size_works():
    code = r"""
        import re, resource
        import numpy as np
        from gram_mlx import GramClassifier

        X, y = np.random.default_rng(0).standard_normal((4200, 32)), np.arange(4200) % 2
        GramClassifier(600).fit(X, y).predict(X)  # BLAS reserves its buffers on first use.
        in_use = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (in_use + 200 * 10**6,) * 2)
        try:
            GramClassifier().fit(X, y)
        except ValueError as error:
            print(error)
            size = int(re.search(r"n_components=(\d+) would fit", str(error))[1])
        print(size, GramClassifier(size).fit(X, y).score(X, y))
    """
    message, result = run_python(code).splitlines()
    assert "needs 0.65 GB, and 0.20 GB is available" in message
    size, accuracy = map(float, result.split())
    assert size > 3000
    assert accuracy > 0.6


def test_peak_memory_follows_the_formula():
    rows, labels = blobs(4, 2100, 3)
    tracemalloc.start()
    try:
        classifier = small(3000, backend="blas").fit(rows[:4200], labels[:4200])
        classifier.predict(rows[:1])
        classifier.partial_fit(rows[4200:], labels[4200:]).predict(rows)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak == pytest.approx(limits.peak_bytes(3000, 32, 4), rel=0.1)


def nearly_full(**settings):
    """A model one row short of the most that int32 holds, with a sum at the very bound."""
    classifier, power = small(64, track_rows=False, **settings), small(64, track_rows=False)
    power.fit(X[:1], y[:1]).digest()
    for bit in reversed(f"{limits.INT32_ROWS - 1:b}"):
        if bit == "1":
            classifier.merge(power)
        power.merge(power)
    return classifier


@each_backend
@pytest.mark.parametrize("how", ["partial_fit", "merge"])
def test_the_triangle_is_int32_until_it_could_overflow(how, backend, tmp_path):
    classifier = nearly_full(backend=backend)
    z = oracle.integer_features(X[:1], *oracle.map_of(classifier))
    assert np.abs(z).max() == 63
    for extra, dtype in enumerate([np.int32, np.int64, np.int64]):
        other = small(64, track_rows=False).fit(X[:1], y[:1])
        other.digest()
        classifier.merge(other) if how == "merge" else classifier.partial_fit(X[:1], y[:1])
        classifier.save(tmp_path / "model")
        saved = load_file(tmp_path / "model")["gram.0"]
        assert saved.dtype == dtype
        np.testing.assert_array_equal(saved, z.T @ z * (limits.INT32_ROWS + extra))
        classifier = GramClassifier.load(tmp_path / "model").set_params(backend=backend)
