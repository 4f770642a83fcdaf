"""A call that is interrupted, or whose back end fails, leaves the model before or after it."""

import contextvars
import copy
import itertools
import random
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
from support import blobs, each_backend, small, small_blocks, weights_of

import gram_mlx
from gram_mlx._engine.kernels import select

X, y = blobs(6, 8, 3)
PACKAGE = str(Path(gram_mlx.__file__).parent)

OPERATIONS = {
    "partial_fit": lambda model: model.partial_fit(X[30:], y[30:]),
    "small partial_fit": lambda model: model.partial_fit(X[47:], y[47:]).predict(X),
    "forget": lambda model: model.forget(X[4:24], y[4:24]),
    "merge": lambda model: model.merge(small(16, keep_examples=True).fit(X[30:], y[30:])),
    "relabel": lambda model: model.relabel({0: 1, 2: 9}),
    "correct labels": lambda model: model._model.update(
        model._model.batch(X[:20], y[:20]), model._model.batch(X[8:40], y[8:40] + 1)
    ),
    "fit": lambda model: model.fit(X[30:], y[30:]),
}


@pytest.fixture(autouse=True)
def _many_edges():
    with small_blocks():
        yield


def starting_model(backend="blas"):
    """One with a factor, a solution and a waiting row, so that there is plenty to spoil."""
    model = small(16, backend=backend, keep_examples=True).fit(X[:29], y[:29])
    model.predict(X)
    return model.partial_fit(X[29:30], y[29:30])


def outcome(model):
    held = model.has_learned(X, y).tolist(), sorted(model._model.kept().labels)
    return model.digest(), held, weights_of(model)


def is_one_of(model, outcomes):
    *exact, weights = outcome(model)
    return any(exact == list(o[:2]) and np.abs(weights - o[2]).max() < 1e-8 for o in outcomes)


def interrupted(call, model, at):
    """Run `call`, with a Ctrl-C before line number `at` of ours. Returns how many lines ran."""
    lines = itertools.count()

    def trace(frame, event, _):
        if not frame.f_code.co_filename.startswith(PACKAGE):
            return None
        if event == "line" and next(lines) == at:
            raise KeyboardInterrupt
        return trace

    previous = sys.gettrace()
    sys.settrace(trace)
    try:
        # In a context of its own, in case the interrupt lands on the exit of np.errstate.
        contextvars.copy_context().run(call, model)
    except KeyboardInterrupt:
        pass
    finally:
        sys.settrace(previous)
    return next(lines)


@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
@each_backend
@pytest.mark.parametrize("name", OPERATIONS)
def test_ctrl_c_at_random_points(name, backend, trials):
    operation, finished = OPERATIONS[name], starting_model(backend)
    lines = interrupted(operation, finished, at=-1)
    before, after = outcome(starting_model()), outcome(finished)
    chooser = random.Random(0)
    points = trials(300 if backend == "blas" else 40)
    digests = set()
    for at in [0, -1, *chooser.sample(range(lines), min(lines, points))]:
        model = starting_model(backend)
        interrupted(operation, model, at)
        # A second Ctrl-C, which may land while the first is being cleaned up.
        interrupted(type(model).digest, model, chooser.randrange(150))
        assert is_one_of(model, [before, after]), f"interrupted at line {at}"
        digests.add(model.digest())
    assert digests == {before[0], after[0]}


@each_backend
@pytest.mark.parametrize("name", ["partial_fit", "forget"])
def test_a_back_end_that_dies_midway_and_stays_dead(name, backend):
    real = select(backend)

    class Dying:
        block_rows = 7

        def __init__(self, calls_left):
            self.calls_left = calls_left
            self.release, self.features = real.release, real.features
            self.row_products = real.row_products

        def spend(self):
            self.calls_left -= 1
            if self.calls_left < 0:
                raise RuntimeError("the command buffer was killed")

        def block(self, *args):
            self.spend()
            block = real.block(*args)
            return mock.Mock(
                added_to=lambda *args: (self.spend() or new for new in block.added_to(*args)),
                sums=lambda *args: self.spend() or block.sums(*args),
            )

    before = outcome(starting_model())
    after = outcome(OPERATIONS[name](starting_model()))
    for calls in range(12):
        model = starting_model(backend)
        model.digest()
        with mock.patch("gram_mlx._engine.kernels.select", return_value=Dying(calls)):
            with pytest.raises(RuntimeError, match="killed"):
                OPERATIONS[name](model)
            assert is_one_of(model, [before])
        assert is_one_of(OPERATIONS[name](model), [after])


@each_backend
def test_threads_that_learn_and_predict_get_the_serial_result(backend):
    model, start = small(16, backend=backend), threading.Barrier(6)

    def work(label):
        start.wait()
        for row in np.flatnonzero(y == label):
            model.partial_fit(X[[row, row]], y[[row, row]])
            assert set(model.predict(X)) <= set(range(6))
            assert copy.copy(model).has_learned(X[[row]], y[[row]])
            model.forget(X[[row]], y[[row]])

    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(6) as pool:
            list(pool.map(work, range(6)))
    finally:
        sys.setswitchinterval(interval)
    assert is_one_of(model, [outcome(small(16).fit(X, y))])
