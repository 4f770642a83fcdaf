"""Share work among the cores, with one thread and a one-thread BLAS on each.

NumPy's element-wise passes use one core, and the others would idle between products. Like
scikit-learn's KMeans, this holds the process's BLAS to one thread while it runs.

Apple's Accelerate cannot be held, or asked for its limit. It threads each product itself.
"""

import os
import threading
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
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
    if libraries := (_blas() if blas is None else blas).lib_controllers:
        limits = [library.num_threads or 1 for library in libraries]
    else:
        values = (environment.get(name, "").partition(",")[0].strip() for name in _THREAD_LIMITS)
        limits = [int(value) for value in values if value.isdecimal() and int(value)]
    return min([cores(), *limits])


def shares(length: int, each: int = 1) -> list[slice]:
    """A range in equal parts, `each` for every worker. None is empty."""
    parts = workers() * each
    edges = sorted({length * part // parts for part in range(parts + 1)})
    return [slice(*pair) for pair in pairwise(edges)]


def product_shares(length: int, each: int = 1, blas: Any = None) -> list[slice]:
    """`shares` of one matrix product. It stays whole for a BLAS that we cannot hold to a thread."""
    can_hold = (_blas() if blas is None else blas).lib_controllers
    return shares(length, each) if can_hold else [slice(0, length)]


def for_each(work: Callable[[Item], object], items: Sequence[Item]) -> None:
    """Call `work` on every item, in any order.

    After a second Ctrl-C a call may still be running, so `work` must write only to new arrays.
    """
    if len(items) <= 1 or workers() == 1:
        for item in items:
            work(item)
        return
    pending, helpers = iter(items), min(workers(), len(items)) - 1

    def work_through() -> None:
        try:
            for item in pending:
                work(item)
        finally:
            deque(pending, maxlen=0)  # After a failure, the other threads stop too.

    lock = _sharing if _blas().lib_controllers else nullcontext()
    with lock, _blas().limit(limits=1), ThreadPoolExecutor(max(1, helpers)) as pool:
        # This thread works too, so that a short job need not wait for another to start.
        others = [pool.submit(work_through) for _ in range(helpers)]
        work_through()
        for other in others:
            other.result()


@cache
def _blas() -> Any:
    import numpy  # noqa: F401  # Only a library that is loaded can be found.
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")
