"""Measure a model that changes while it serves: the time of a change, and how it follows drift."""

import argparse
import itertools
import threading
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
from sklearn.linear_model import LogisticRegression, SGDClassifier
from threadpoolctl import threadpool_limits

from gram_mlx import Learner

from .data import CIFAR, Data, Work, slices, unit_rows
from .meter import Meter
from .report import Row, Tables, parser_for, print_tables

SIZES = (2000, 9000, 50_000)
CHANGES = ("correct", "add", "forget", "explain")
#: Logistic regression's C. Of 10, 100 and 1,000, it is the most accurate on 2,000 unit rows.
STRENGTH = 10
STEPS = 9

CLASSES, BATCH, SEEDS = 10, 50, 3
SWAPPED = np.array([1, 0, 3, 2, *range(4, CLASSES)])
#: SGD is given the best of these penalties, by its mean over the columns.
ALPHAS = (1e-6, 1e-5, 1e-4, 1e-3, 1e-2)
KEEP_LAST = 500
#: Accuracy is measured when so many examples have come since the labels were swapped.
AFTER = (0, 250, 500, 2000)

Learn = Callable[[np.ndarray, np.ndarray], object]
Predict = Callable[[np.ndarray], object]


def measure(data: Data, components: int, seconds: float) -> Meter:
    """The model has predicted, and each change is followed by a prediction, which pays for it."""
    meter, x, y, asked = Meter(), data.x_train, data.y_train.tolist(), data.x_test[:1]
    learner = Learner(n_components=components)
    learner.learn(x, y, ids=range(len(y)))
    learner.predict(asked)
    fresh, held, labels = itertools.count(1), itertools.count(), itertools.cycle(sorted(set(y)))

    def correct() -> None:
        row = next(held) % len(y)
        y[row] = next(label for label in labels if label != y[row])
        learner.correct([row], [y[row]])

    def add() -> None:
        row = next(fresh)
        learner.learn(data.x_test[[row]], data.y_test[[row]], ids=[f"new {row}"])

    def forget() -> None:
        y.pop()
        learner.forget(ids=[len(y)])

    def then_predict(change: Callable[[], None]) -> None:
        change()
        learner.predict(asked)

    for change in (correct, add, forget):
        meter.typical(change.__name__, partial(then_predict, change), STEPS)
    meter.typical("explain", lambda: learner.explain(data.x_test[next(fresh)]), times=3)
    meter.typical("idle", lambda: learner.predict(asked), times=300)
    meter["busy_s"] = _tail_latency(lambda: learner.predict(asked), correct, seconds)
    # With small matrices, BLAS's threads slow the peer down. It gets the better of the two times.
    meter["refit_s"] = min(_refit_seconds(data, threads) for threads in (1, None))
    return meter


def _refit_seconds(data: Data, threads: int | None) -> float:
    x, started = unit_rows(data.x_train), time.perf_counter()
    with threadpool_limits(threads):
        LogisticRegression(C=STRENGTH, max_iter=1000).fit(x, data.y_train).predict(x[:1])
    return time.perf_counter() - started


def _tail_latency(read: Callable[[], object], write: Callable[[], None], seconds: float) -> float:
    """The 99th percentile of `read`, while another thread calls `write` without pause."""
    end = time.perf_counter() + seconds
    times: list[float] = []

    def keep_writing() -> None:
        while time.perf_counter() < end:
            write()

    writer = threading.Thread(target=keep_writing)
    writer.start()
    while not times or writer.is_alive():
        started = time.perf_counter()
        read()
        times.append(time.perf_counter() - started)
    return float(np.percentile(times, 99))


def read(args: argparse.Namespace) -> Data:
    features = args.features or (CIFAR if CIFAR.exists() else None)
    return Work(str(features) if features else None, "", rows=max(args.sizes)).data()


def speed(args: argparse.Namespace) -> Iterator[Row]:
    """Each change's time, and how many times faster it is than refitting logistic regression."""
    for data in map(read(args).sample, args.sizes):
        meter = measure(data, args.components, args.seconds)
        refit, times = meter["refit_s"], (meter[f"{name}_s"] for name in CHANGES)
        changes = (f"{1000 * seconds:.0f} ms, {refit / seconds:.1f} x" for seconds in times)
        predictions = (f"{1000 * meter[name]:.2g}" for name in ("idle_s", "busy_s"))
        yield f"{len(data.y_train):,}", f"{refit:.3g}", *changes, *predictions


def ours(components: int, keep_last: int | None) -> tuple[Learn, Predict]:
    learner = Learner(n_components=components)

    def learn(x: np.ndarray, y: np.ndarray) -> None:
        learner.learn(x, y)
        if keep_last:
            learner.forget(keep_last=keep_last)

    return learn, learner.predict


def sgd(alpha: float) -> tuple[Learn, Predict]:
    peer = SGDClassifier(alpha=alpha, random_state=0)
    return lambda x, y: peer.partial_fit(x, y, classes=range(CLASSES)), peer.predict


def accuracies(data: Data, make: Callable[[], tuple[Learn, Predict]]) -> np.ndarray:
    """The accuracy on the test rows, under the labels that hold at the time, over three orders."""
    is_train, is_test = data.y_train < CLASSES, data.y_test < CLASSES
    x, y = unit_rows(data.x_train[is_train]), data.y_train[is_train]
    x_test, y_test = unit_rows(data.x_test[is_test]), data.y_test[is_test]
    swap, found = len(y) // 2 // BATCH * BATCH, []
    for seed in range(SEEDS):
        (learn, predict), order = make(), np.random.default_rng(seed).permutation(len(y))
        for part in slices(swap + max(AFTER), BATCH):
            names = np.arange(CLASSES) if part.start < swap else SWAPPED
            learn(x[order[part]], names[y[order[part]]])
            if part.stop - swap in AFTER:
                found.append(np.mean(predict(x_test) == names[y_test]))
    return np.reshape(found, (SEEDS, -1)).mean(axis=0)


def drift(args: argparse.Namespace) -> Iterator[Row]:
    """Ten classes come in batches, in random order. Halfway, two pairs swap their labels."""
    data, size = read(args), args.components
    results = {
        "keep all": accuracies(data, partial(ours, size, None)),
        f"keep the last {KEEP_LAST}": accuracies(data, partial(ours, size, KEEP_LAST)),
        "SGDClassifier": max((accuracies(data, partial(sgd, a)) for a in ALPHAS), key=np.mean),
    }
    for name, found in results.items():
        yield name, *(f"{100 * each:.1f}" for each in found)


TABLES: Tables = {
    "speed": (speed, ("examples", "refit, s", *CHANGES, "predict, ms", "its p99 beside a writer")),
    "drift": (drift, ("examples since the swap", *(f"{count:,}" for count in AFTER))),
}


def main(argv: list[str] | None = None) -> None:
    parser = parser_for("live", __doc__, TABLES)
    parser.add_argument("--components", type=int, default=10_000, metavar="R")
    parser.add_argument("--sizes", type=int, nargs="+", default=SIZES, metavar="ROWS")
    parser.add_argument("--features", type=Path, help="an .npz as the experiment takes")
    parser.add_argument("--seconds", type=float, default=3, help="of predicting beside a writer")
    print_tables(TABLES, parser.parse_args(argv))


if __name__ == "__main__":
    main()
