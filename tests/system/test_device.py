"""MLX's failures are noticed, and reach the job that they spoiled and no other."""

import multiprocessing
import sys

import pytest

mx = pytest.importorskip("mlx.core")

from mlx_faults import failing  # noqa: E402

from gram_mlx._system import device  # noqa: E402


def square():
    return mx.ones((2, 2)) @ mx.ones((2, 2))


@device.job
def squared():
    return device.to_numpy(square()).tolist()


def test_a_failed_operation_raises_and_the_next_job_is_right():
    with failing(0):
        with pytest.raises(device.DeviceError):
            squared()
        assert squared() == [[2, 2], [2, 2]]


def test_a_failure_that_nobody_waited_for_belongs_to_its_own_job():
    with failing(0):
        with pytest.raises(device.DeviceError):
            device.run(lambda: mx.async_eval(square()))
        assert squared() == [[2, 2], [2, 2]]


def test_a_job_may_call_another_and_its_own_errors_come_through():
    assert device.run(squared) == [[2, 2], [2, 2]]
    with pytest.raises(ZeroDivisionError):
        device.run(lambda: 1 / 0)


@pytest.mark.skipif(sys.platform != "linux", reason="macOS does not allow this fork")
def test_a_forked_child_raises_where_mlx_would_hang():
    def child():
        with pytest.raises(device.DeviceError):
            squared()

    squared()
    process = multiprocessing.get_context("fork").Process(target=child, daemon=True)
    process.start()
    process.join(30)
    assert process.exitcode == 0
