"""Share work among the cores, with one thread and a one-thread BLAS on each.

NumPy's element-wise passes use one core, and the others would idle between products. Like
scikit-learn's KMeans, this holds the process's BLAS to one thread while it runs. BLAS's own threads
spin for a tenth of a second after each call and slow ours, so products are shared out here too.

Apple's Accelerate cannot be held, or asked for its limit. It threads each product itself.
"""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import contextmanager, nullcontext
from functools import cache
from itertools import pairwise
from typing import Any, TypeVar

from gram_mlx._system.hardware import cores

Item = TypeVar("Item")

_THREAD_LIMITS = ("VECLIB_MAXIMUM_THREADS", "OMP_NUM_THREADS")
#: Held while BLAS is limited. Of two callers that overlapped, one would restore the limit of 1.
_sharing = threading.RLock()


def workers(blas: Any = None, environment: Mapping[str, str] = os.environ) -> int:
    """As many as BLAS may use, so that OMP_NUM_THREADS and joblib's limits hold.

    `blas` is threadpoolctl's view of the BLAS libraries, by default those of this process.
    """
    if not threading.main_thread().is_alive():
        return 1  # Python is exiting, and refuses new thread pools.
    if libraries := (_blas() if blas is None else blas).lib_controllers:
        limits = [library.num_threads or 1 for library in libraries]
    else:
        values = (environment.get(name, "").partition(",")[0].strip() for name in _THREAD_LIMITS)
        limits = [int(value) for value in values if value.isdecimal() and int(value)]
    return min([cores(), *limits])


def product_workers(blas: Any = None) -> int:
    """`workers` for large matrix products: one, with a BLAS that we cannot hold to a thread."""
    return workers(blas) if (_blas() if blas is None else blas).lib_controllers else 1


def shares(length: int, parts: int) -> list[slice]:
    """A range in equal parts. None is empty."""
    edges = sorted({length * part // parts for part in range(parts + 1)})
    return [slice(*pair) for pair in pairwise(edges)]


def product_shares(length: int) -> list[slice]:
    return shares(length, product_workers())


def for_each(work: Callable[[Item], object], items: Sequence[Item]) -> None:
    """Call `work` on every item, in any order.

    After a second Ctrl-C a call may still be running, so `work` must write only to new arrays.
    """
    pending, count = iter(items), min(workers(), len(items)) if len(items) > 1 else 1

    def work_through() -> None:
        try:
            for item in pending:
                work(item)
        finally:
            deque(pending, maxlen=0)  # After a failure, the other threads stop too.

    with thread_pool(count - 1) as pool:
        together(pool, [work_through] * count)


def together(pool: Executor, tasks: Sequence[Callable[[], object]]) -> None:
    """Run `tasks` at once. This thread takes the first, which saves it a wait and a wake-up."""
    others = [pool.submit(task) for task in tasks[1:]]
    tasks[0]()
    for other in others:
        other.result()


@contextmanager
def thread_pool(count: int) -> Iterator[Executor]:
    """Threads that start their tasks in order. With none, a task runs as it is submitted."""
    if not count:
        yield _ThisThread()
        return
    with one_blas_thread():
        pool = ThreadPoolExecutor(count)
        try:
            yield pool
        finally:
            pool.shutdown(cancel_futures=True)


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """Also for a small product that is not worth waking BLAS's threads for."""
    if workers() == 1:  # It is so already, perhaps for another caller, who need not be waited for.
        yield
        return
    with _sharing if _blas().lib_controllers else nullcontext(), _blas().limit(limits=1):
        yield


class _ThisThread(Executor):
    def submit(self, task: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
        future: Future[Any] = Future()
        future.set_result(task(*args, **kwargs))
        return future


@cache
def _blas() -> Any:
    import numpy  # noqa: F401  # Only a library that is loaded can be found.
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")
