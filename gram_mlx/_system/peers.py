"""Exchanges among the ranks of an MLX group, on NumPy arrays, bytes and JSON."""

import json
import threading
from collections.abc import Callable
from concurrent.futures import Future
from functools import cache
from typing import Any, TypeVar

import numpy as np

from gram_mlx._system import device
from gram_mlx._system.extras import require

#: The version of the messages, sent first in every exchange.
_PROTOCOL = 0x6772616D_0003

#: What a rank tells the others about itself, as JSON.
Report = dict[str, Any]
Result = TypeVar("Result")


class Peers:
    """MLX does not check that the ranks' shapes agree, so the callers of `sum` must."""

    def __init__(self, group: Any) -> None:
        self._mx = mx = require("mlx.core", "cpu")
        try:
            # Without strict, a failure to connect would quietly give a group of one.
            self._group = mx.distributed.init(strict=True) if group is None else group
        except RuntimeError as error:
            raise ConnectionError(
                f"There is no group of ranks ({error}). Start the script with mlx.launch."
            ) from error

    @property
    def rank(self) -> int:
        return self._group.rank()

    def sum(self, array: np.ndarray) -> np.ndarray:
        return self._run(self._mx.distributed.all_sum, array)

    def gather(self, message: bytes) -> list[bytes]:
        """Every rank's `message`."""
        all_gather = self._mx.distributed.all_gather
        protocols, lengths = self._run(all_gather, np.array([[_PROTOCOL, len(message)]])).T
        if (protocols != _PROTOCOL).any():
            raise ValueError("The ranks run different releases of gram-mlx. Install one on all.")
        padded = np.frombuffer(message.ljust(lengths.max()), np.uint8)
        messages = self._run(all_gather, padded[None])
        return [row[:length].tobytes() for row, length in zip(messages, lengths, strict=True)]

    def agree(self, step: Callable[[], Report | None]) -> list[Report]:
        """Every rank's result of `step`. If it fails on one, all raise, so none is left waiting."""
        try:
            report = step() or {}
        except (ValueError, OSError, RuntimeError, MemoryError) as error:
            report = {"error": str(error)}
        reports = [json.loads(message) for message in self.gather(json.dumps(report).encode())]
        for rank, report in enumerate(reports):
            if "error" in report:
                raise ValueError(f"Rank {rank} cannot merge: {report['error']}")
        return reports

    def _run(self, collective: Callable[..., Any], array: np.ndarray) -> np.ndarray:
        mx = self._mx
        try:
            result = collective(mx.array(array), group=self._group, stream=_exchange_stream())
            # Started here, since MLX would make a lasting stream and thread for the waiting one.
            mx.async_eval(result)
            return _interruptibly(lambda: device.to_numpy(result)).view(array.dtype)
        except RuntimeError as error:
            raise ConnectionError(
                f"A peer failed during the merge ({error}). This rank's model is unchanged: "
                "save it, and merge again once all ranks are up."
            ) from error


@cache
def _exchange_stream() -> Any:
    """One for the process. A stalled exchange blocks it, and not the stream that does the sums."""
    mx = require("mlx.core", "cpu")
    return mx.new_thread_unsafe_stream(mx.cpu)


def _interruptibly(work: Callable[[], Result]) -> Result:
    """Run `work` in another thread, since Ctrl-C cannot end MLX's wait for a stalled peer."""
    future: Future[Result] = Future()

    def run() -> None:
        try:
            future.set_result(work())
        except Exception as error:
            future.set_exception(error)

    thread = threading.Thread(target=run, daemon=True)
    thread.start()
    thread.join()
    return future.result()
