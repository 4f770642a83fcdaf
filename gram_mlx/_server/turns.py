"""Which thread answers a request, and when. A request that waits holds no thread."""

import asyncio
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import numpy as np

from gram_mlx._server.schemas import Predict, Predictions

MOST_WRITERS = 128  # That wait for their turn.
_Waiting = tuple[Predict, Future[Predictions]]


class Writers:
    """Changes are made one at a time, in the order in which they came."""

    def __init__(self) -> None:
        self._thread, self._waiting = ThreadPoolExecutor(1), 0

    async def run(self, method: Callable[[Any], Any], body: Any) -> Any:
        if self._waiting >= MOST_WRITERS:
            raise BlockingIOError("Too many changes are waiting. Send this one again later.")
        self._waiting += 1
        try:
            return await asyncio.wrap_future(self._thread.submit(method, body))
        finally:
            self._waiting -= 1


class Predictors:
    """Predictions have threads of their own, which no other request can use up.

    One prediction reads all the weights from memory, so several cost little more than one. The
    single vectors that came while the last ones were answered are therefore answered together.
    """

    def __init__(self, predict: Callable[[Predict], Predictions]) -> None:
        self._predict = predict
        self._waiting: deque[_Waiting] = deque()
        self._batcher, self._others = ThreadPoolExecutor(1), ThreadPoolExecutor(4)

    def submit(self, body: Predict) -> Future[Predictions]:
        is_vector = len(body.examples) == 1 and isinstance(body.examples[0], np.ndarray)
        if not (is_vector and body.model_fields_set == {"examples"}):
            return self._others.submit(self._predict, body)
        future: Future[Predictions] = Future()
        future.set_running_or_notify_cancel()  # A client that leaves must not fail the batch.
        self._waiting.append((body, future))
        self._batcher.submit(self._answer_waiting)
        return future

    def _answer_waiting(self) -> None:
        if batch := [self._waiting.popleft() for _ in range(len(self._waiting))]:
            self._answer(batch)

    def _answer(self, batch: list[_Waiting]) -> None:
        try:
            examples = [body.examples[0] for body, _ in batch]
            found = self._predict(Predict.model_construct(examples=examples)).predictions
        except Exception as error:
            if len(batch) == 1:
                batch[0][1].set_exception(error)
            else:  # Only the request that is at fault should fail.
                for waiting in batch:
                    self._answer([waiting])
            return
        for (_, future), prediction in zip(batch, found, strict=True):
            prediction.id = "0"
            future.set_result(Predictions(predictions=[prediction]))
