"""Sharing work among cores changes no result, and leaves BLAS as it was."""

from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import numpy as np
import oracle
import pytest
from support import run_python, small, weights_of
from threadpoolctl import threadpool_info, threadpool_limits

from gram_mlx import _doctor as doctor
from gram_mlx._system import cores, hardware


@pytest.mark.parametrize("count", [1, 3, 64])
def test_any_number_of_workers_gives_the_golden_digest(count):
    with mock.patch("gram_mlx._system.cores.workers", return_value=count):
        assert doctor.golden_digest("blas") == doctor.GOLDEN_DIGEST


@pytest.mark.parametrize("count", [1, 3, 64])
def test_any_number_of_workers_solves_alike(count):
    X, y = np.random.default_rng(0).standard_normal((1300, 32)), np.arange(1300) % 40
    with mock.patch.object(cores, "cores", return_value=count), threadpool_limits(count, "blas"):
        model = small(1100).fit(X, y)
        weights = weights_of(model)
    right = oracle.ridge(model.feature_map_.transform(X), y, model.alpha)
    assert np.abs(weights - right).max() < 1e-8


def test_a_thread_may_go_on_learning_after_the_main_one_has_ended():
    code = """
        import threading
        import numpy as np
        from gram_mlx import GramClassifier

        def learn():
            threading.main_thread().join()
            X = np.eye(600)
            print(GramClassifier(1100).fit(X, range(600)).predict(X)[5])

        threading.Thread(target=learn).start()
    """
    assert run_python(code) == "5"


def test_a_limit_on_blas_limits_the_workers():
    with threadpool_limits(1, "blas"):
        has_limits = any(pool["user_api"] == "blas" for pool in threadpool_info())
        assert cores.workers() == (1 if has_limits else cores.cores())


def test_blas_gets_its_threads_back_after_failures_in_many_threads():
    def fail(_):
        with pytest.raises(ZeroDivisionError):
            cores.for_each(lambda number: 1 / number, [2, 1, 0, 3])

    with threadpool_limits(2, "blas"):
        before = threadpool_info()
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(fail, range(100)))
        assert threadpool_info() == before


def test_a_container_counts_the_cores_that_its_quota_pays_for(tmp_path):
    (tmp_path / "held").write_text("250000 100000\n")
    (tmp_path / "free").write_text("max 100000\n")
    assert hardware.container_cores(str(tmp_path / "held")) == 3
    assert hardware.container_cores(str(tmp_path / "free")) > 10_000
