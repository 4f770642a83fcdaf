"""The one way into MLX, `run`, and the one way out, `to_numpy`.

An operation can fail as it runs, as when macOS kills a command buffer. MLX then reports it once, to
whichever evaluation on that stream comes next, and leaves garbage in the outputs. And a thread that
has used MLX can abort the process by ending. So all our MLX work is done by one thread that never
ends, a job at a time, and no job is over until its stream is idle and has reported no failure.
"""

import atexit
import threading
import warnings
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from functools import cache, partial, wraps
from queue import SimpleQueue
from typing import Any, ParamSpec, TypeVar

import numpy as np

from gram_mlx._system.extras import MissingExtraError, require

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

_jobs: SimpleQueue[tuple[Callable[[], Any], Future[Any]]] = SimpleQueue()
_submitting = threading.RLock()
#: The failures after which the CPU took over.
_failures: list[str] = []


class DeviceError(RuntimeError):
    """An MLX operation failed, and nothing that its job made can be trusted."""


def run(work: Callable[[], Result]) -> Result:
    """The result of `work`, done on MLX's thread. Raises `DeviceError` if any operation failed.

    `work` must evaluate every MLX array that it keeps or returns. After Ctrl-C it still runs to its
    end, so it should be short, and change nothing that others can see.
    """
    future: Future[Result] = Future()
    with _submitting:
        thread = _thread()
        if not thread.is_alive():
            raise DeviceError('MLX cannot run in a forked process. Start it by "spawn"')
        if threading.current_thread() is not thread:
            _jobs.put((work, future))
    return work() if threading.current_thread() is thread else future.result()


def job(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """A decorator: each call of `function` goes through `run`."""

    @wraps(function)
    def call(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        return run(partial(function, *args, **kwargs))

    return call


def to_numpy(array: Any, copy: bool = True) -> np.ndarray:
    """An MLX array's values. NumPy's own conversion would swallow a failure, and return garbage.

    Call it inside a job, unless the array is already evaluated or was built by the calling thread.
    """
    _mlx().eval(array)
    return np.array(array) if copy else np.asarray(array)


def give_up(error: Exception) -> None:
    """Leave the GPU alone from now on, unless it is asked for by name. This warns once."""
    _failures.append(str(error))
    if len(_failures) == 1:
        warnings.warn(f"{error}. The CPU takes over, and gives the same results.", stacklevel=2)


def has_failed() -> bool:
    return bool(_failures)


@cache
def has_mlx() -> bool:
    try:
        _mlx()
    except MissingExtraError:
        return False
    return True


def has_gpu() -> bool:
    """Whether MLX is installed, and its default device is a GPU that this process can see."""
    return name() not in (None, "cpu")


def gpu_is_hidden() -> bool:
    """Where a sandbox hides the GPU, it is still MLX's default device, and all work on it fails."""
    mx = _mlx()
    return mx.default_device().type == mx.gpu and mx.device_count(mx.gpu) == 0


def name() -> str | None:
    """The name of MLX's GPU, or "cpu". None where MLX is not installed."""
    if not has_mlx():
        return None
    mx = _mlx()
    if mx.default_device().type == mx.cpu or gpu_is_hidden():
        return "cpu"
    return str(mx.device_info().get("device_name", "gpu"))


def _mlx() -> Any:
    return require("mlx.core", "cpu")


@cache
def _thread() -> threading.Thread:
    _mlx()
    thread = threading.Thread(target=_serve, name="gram-mlx", daemon=True)
    thread.start()
    atexit.register(_finish)
    return thread


def _serve() -> None:
    while True:
        _complete(*_jobs.get())


def _complete(work: Callable[[], Result], future: Future[Result]) -> None:
    try:
        try:
            result = work()
        finally:
            _mlx().synchronize()  # Or a failure of this job might be reported to the next.
        future.set_result(result)
    except RuntimeError as error:
        future.set_exception(DeviceError(f"MLX failed on its device ({error})"))
    except BaseException as error:
        future.set_exception(error)


def _finish() -> None:
    """At exit, wait for the jobs under way, and take no more from other threads."""
    _submitting.acquire()
    with suppress(DeviceError):
        run(lambda: None)
