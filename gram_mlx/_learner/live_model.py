"""A Learner's model among threads: writers take turns, and predictions use a snapshot."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple

from gram_mlx._data.tables import blocks
from gram_mlx._data.tables.schema import Schema
from gram_mlx._engine.model import Model, ModelSlot
from gram_mlx._engine.model.predictor import Predictor
from gram_mlx._evaluation import intervals, tuning


class Snapshot(NamedTuple):
    model: Model
    state: tuple[Any, ...]
    predictor: Predictor


class LiveModel(ModelSlot):
    def __init__(self, model: Model | None) -> None:
        super().__init__(model)
        #: Held by whoever changes the model, or needs it to stand still.
        self.lock = threading.RLock()
        #: It is never older than the last change that has ended.
        self._snapshot: Snapshot | None = None
        self._predicting_threads: set[int] = set()

    @contextmanager
    def changing(self) -> Iterator[None]:
        """Keep other writers out. Predictions meanwhile use the snapshot.

        Afterwards the model is solved at once if other threads predict, so that they never wait.
        Otherwise that is left to the next prediction, and a run of changes costs one solve.
        """
        with self.lock:
            try:
                yield
                has_readers = bool(self._predicting_threads - {threading.get_ident()})
                if has_readers and not self._is_current():
                    with suppress(ValueError):  # The prediction that needs this will raise it.
                        self._publish()
            finally:
                if not self._is_current():
                    self._snapshot = None

    def snapshot(self) -> Snapshot:
        """The model as it predicts now or, while another thread has it, as it did before."""
        self._predicting_threads.add(threading.get_ident())
        snapshot = self._snapshot
        if snapshot is None:
            self.lock.acquire()
        elif not self.lock.acquire(blocking=False):
            return snapshot
        try:
            return self._snapshot if self._snapshot and self._is_current() else self._publish()
        finally:
            self.lock.release()

    def _publish(self) -> Snapshot:
        model = self.fitted()
        with model.lock:
            tuning.refresh(model, exact=False)
            refresh_error_bars(model, exact=False)
            self._snapshot = Snapshot(model, model.state(), model.predictor())
        return self._snapshot

    def _is_current(self) -> bool:
        return self._snapshot is not None and self._snapshot.state == self.state()

    def state(self) -> tuple[Any, ...] | None:
        return self.model.state() if self.model else None

    def existing(self) -> Model:
        if self.model is None:
            raise ValueError("The model holds no examples yet. Teach it some with `learn`.")
        return self.model

    def fitted(self) -> Model:
        if (model := self.existing()).is_empty():
            raise ValueError("The model holds no examples. Teach it some with `learn`.")
        return model


def without_history(model: Model) -> Model:
    """`model` with nothing left of its history, in its settings or in rounding errors."""
    with model.lock:
        model.solution.discard_updates()
        tuning.refresh(model, exact=True)
        refresh_error_bars(model, exact=True)
    return model


def refresh_error_bars(model: Model, exact: bool) -> None:
    intervals.refresh(
        model, exact, lambda ends: blocks.limits(Schema.of(model.columns).blocks, ends)
    )
