"""An MLX operation that fails as it runs never spoils a model. MLX's CPU device plays the GPU."""

import subprocess
import sys
import warnings
from textwrap import dedent

import numpy as np
import pytest

mx = pytest.importorskip("mlx.core")

from mlx_faults import failing, spoiled  # noqa: E402
from support import blobs, small, small_blocks, weights_of  # noqa: E402

from gram_mlx._engine import kernels  # noqa: E402
from gram_mlx._system import device  # noqa: E402

X, y = blobs(2, 50, 3)
each_form = pytest.mark.parametrize("size", [40, 200], ids=["primal", "dual"])


@pytest.fixture(autouse=True)
def _every_job_goes_to_the_gpu(monkeypatch):
    kernels.probe_scorer()
    monkeypatch.setattr(device, "has_gpu", lambda: True)
    monkeypatch.setattr(kernels, "GPU_JOB_WORK", 1)
    monkeypatch.setattr(kernels, "GPU_START_WORK", 1)
    monkeypatch.setattr("gram_mlx._engine.solve.solver._SMALL", 8)
    monkeypatch.setattr("gram_mlx._engine.solve.dual.PANEL_ROWS", 48)
    monkeypatch.setattr("gram_mlx._engine.kernels.mlx._GROUP_ENTRIES", 1)
    with small_blocks(block_rows=32, panel_rows=160):
        yield


def steps(model):
    """A short life of a model. Each step returns what a user would see."""
    other = small(model.n_components, backend="blas").fit(X[::3], y[::3])
    if model.n_components < len(X):
        other.digest()  # So that a triangle is merged, as well as rows.
    return [
        lambda: model.partial_fit(X[1::3], y[1::3]).class_count_,
        lambda: model.partial_fit(X[2::3], y[2::3]).class_count_,
        lambda: model.merge(other).class_count_,
        lambda: weights_of(model),
        lambda: model.predict(X),
        lambda: model.decision_function(X),
        lambda: model.forget(X[:2], y[:2]).class_count_,
        lambda: weights_of(model),
        lambda: np.frombuffer(model.digest().encode(), np.uint8),
    ]


def reference(size):
    """The CPU's results, and how many products the GPU makes for them."""
    with failing() as record:
        for step in steps(small(size)):
            step()
    assert record.products > 20
    return [step() for step in steps(small(size, backend="blas"))], record.products


def assert_same(found, right):
    for ours, theirs in zip(found, right, strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=0, atol=1e-8)


@each_form
@pytest.mark.parametrize("onward", [False, True], ids=["once", "for good"])
def test_under_auto_the_cpu_takes_over_with_one_warning(size, onward):
    right, products = reference(size)
    for number in range(products):
        with failing(number, onward=onward), warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            found = [step() for step in steps(small(size))]
        assert len(caught) == 1, number
        assert_same(found, right)


@each_form
def test_mlx_by_name_raises_and_the_call_can_be_made_again(size):
    right, products = reference(size)
    for number in range(products):
        found, errors = [], 0
        with failing(number):
            for step in steps(small(size, backend="mlx")):
                try:
                    found.append(step())
                except RuntimeError:
                    errors += 1
                    found.append(step())
        assert errors == 1, number
        assert_same(found, right)


def test_sums_on_a_gpu_that_will_run_nothing_more_are_not_lost(monkeypatch):
    def refuse(work):
        raise device.DeviceError("further submissions are ignored")

    with failing():
        model = small(40).fit(X[::2], y[::2])
        monkeypatch.setattr(device, "run", refuse)
        with pytest.warns(UserWarning, match="CPU"):
            digest = model.partial_fit(X[1::2], y[1::2]).digest()
    assert digest == small(40, backend="blas").fit(X, y).digest()


def test_a_failure_in_the_probe_gives_way_too(monkeypatch):
    monkeypatch.setattr(kernels, "probe_mlx", kernels.probe_mlx.__wrapped__)
    with failing(0, onward=True), pytest.warns(UserWarning, match="CPU") as caught:
        digest = small(40).fit(X, y).digest()
    assert (len(caught), digest) == (1, small(40, backend="blas").fit(X, y).digest())


@pytest.mark.parametrize("dtype", [mx.float32, mx.bfloat16], ids=str)
def test_a_users_own_array_that_fails_is_not_learned(dtype):
    with pytest.raises(RuntimeError):
        small(backend="blas").fit(spoiled(mx.array(X).astype(dtype)), y)


def test_a_process_that_used_mlx_from_threads_exits_cleanly(trials):
    code = """
        import threading
        from concurrent.futures import ThreadPoolExecutor
        import numpy as np
        from gram_mlx import GramClassifier

        def learn(_=None):
            GramClassifier(32, backend="mlx").fit(np.eye(40), range(40)).predict(np.eye(40))

        def learn_forever():
            while True:
                learn()

        with ThreadPoolExecutor(2) as pool:
            list(pool.map(learn, range(2)))
        threading.Thread(target=learn_forever, daemon=True).start()
        threading.Thread(target=learn).start()
    """
    for _ in range(trials(10)):
        assert subprocess.run([sys.executable, "-c", dedent(code)], timeout=60).returncode == 0
