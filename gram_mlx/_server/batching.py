"""Answer together the single vectors that arrive together.

One prediction reads all the weights from memory, so several cost little more than one.
"""

from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor

import numpy as np

from gram_mlx._server.schemas import Predict, Predictions

_Waiting = tuple[Predict, Future[Predictions]]


def can_batch(body: Predict) -> bool:
    """One vector, with the default arguments."""
    is_vector = len(body.examples) == 1 and isinstance(body.examples[0], np.ndarray)
    return is_vector and body.model_fields_set == {"examples"}


class Batcher:
    """No request waits for others to come: a batch is what came during the last one."""

    def __init__(self, predict: Callable[[Predict], Predictions]) -> None:
        self._predict = predict
        self._waiting: deque[_Waiting] = deque()
        self._worker = ThreadPoolExecutor(1)

    def submit(self, body: Predict) -> Future[Predictions]:
        future: Future[Predictions] = Future()
        future.set_running_or_notify_cancel()  # A client that leaves must not fail the batch.
        self._waiting.append((body, future))
        self._worker.submit(self._answer_waiting)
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
