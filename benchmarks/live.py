"""Small changes to a model that is serving, beside refitting logistic regression.

Run it as `python -m benchmarks.live`. Each size is a default `Learner` that has already predicted,
and each change is followed by a prediction, which pays for the update.
"""

import argparse
import itertools
import sys
import threading
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
from sklearn.linear_model import LogisticRegression
from threadpoolctl import threadpool_limits

from gram_mlx import Learner

from .data import CIFAR, Data, Work, unit_rows
from .meter import Meter
from .report import table

SIZES = (2000, 9000, 50_000)
#: How many times faster than the refit each is meant to be.
TARGETS = {"correct": 20, "add": 15, "forget": 15, "explain": 5}
#: A prediction's 99th percentile beside a writer is meant to be within this many idle medians.
LATENCY_TARGET = 25
#: Logistic regression's C. Of 10, 100 and 1,000, it is the most accurate on 2,000 unit rows.
STRENGTH = 10
STEPS = 9


def measure(data: Data, components: int, seconds: float) -> Meter:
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


def render(meters: dict[int, Meter]) -> str:
    def row(title: str, target: str, cell: Callable[[Meter], str]) -> list[str]:
        return [title, *map(cell, meters.values()), target]

    def beside(name: str, over: str, under: str) -> Callable[[Meter], str]:
        return lambda m: f"{1000 * m[f'{name}_s']:.0f} ms, {m[f'{over}_s'] / m[f'{under}_s']:.1f} x"

    rows = [row("refit logistic regression", "", lambda meter: f"{meter['refit_s']:.3g} s")]
    for name, least in TARGETS.items():
        rows.append(row(f"{name} one", f"at least {least}", beside(name, "refit", name)))
    rows += [
        row("predict one, idle", "", lambda meter: f"{1000 * meter['idle_s']:.3g} ms"),
        row("its p99 beside a writer", f"at most {LATENCY_TARGET}", beside("busy", "busy", "idle")),
    ]
    return table(["examples", *(f"{size:,}" for size in meters), "target"], rows)


def main(argv: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.live", description=__doc__)
    parser.add_argument("--sizes", type=int, nargs="+", default=SIZES, metavar="ROWS")
    parser.add_argument("--components", type=int, default=Work.n_components, metavar="R")
    parser.add_argument("--features", type=Path, help="an .npz as the experiment takes")
    parser.add_argument("--seconds", type=float, default=3, help="of predicting beside a writer")
    args = parser.parse_args(argv)
    features = args.features or (CIFAR if CIFAR.exists() else None)
    data = Work(str(features) if features else None, "", rows=max(args.sizes)).data()
    samples = map(data.sample, args.sizes)
    print(render({len(s.y_train): measure(s, args.components, args.seconds) for s in samples}))
    return 0


if __name__ == "__main__":
    sys.exit(main())
