"""Labels that change their meaning: keep every example, keep the last ones, or use SGD.

Ten classes come in batches, in random order. Halfway, two pairs of them swap their labels. The
figures are accuracies on the test rows under the labels that hold at the time, over three orders.
"""

import argparse
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
from sklearn.linear_model import SGDClassifier

from gram_mlx import Learner

from .data import CIFAR, Data, slices, unit_rows
from .report import table

CLASSES, BATCH, SEEDS = 10, 50, 3
SWAPPED = np.array([1, 0, 3, 2, *range(4, CLASSES)])
#: SGD is given the best of these penalties, by its mean over the columns.
ALPHAS = (1e-6, 1e-5, 1e-4, 1e-3, 1e-2)

Learn = Callable[[np.ndarray, np.ndarray], object]
Predict = Callable[[np.ndarray], object]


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


def accuracies(
    data: Data, make: Callable[[], tuple[Learn, Predict]], after: list[int]
) -> np.ndarray:
    """The accuracy when each of these numbers of examples has come since the swap."""
    is_train, is_test = data.y_train < CLASSES, data.y_test < CLASSES
    x, y = unit_rows(data.x_train[is_train]), data.y_train[is_train]
    x_test, y_test = unit_rows(data.x_test[is_test]), data.y_test[is_test]
    swap, found = len(y) // 2 // BATCH * BATCH, []
    for seed in range(SEEDS):
        (learn, predict), order = make(), np.random.default_rng(seed).permutation(len(y))
        for part in slices(swap + max(after), BATCH):
            names = np.arange(CLASSES) if part.start < swap else SWAPPED
            learn(x[order[part]], names[y[order[part]]])
            if part.stop - swap in after:
                found.append(np.mean(predict(x_test) == names[y_test]))
    return np.reshape(found, (SEEDS, -1)).mean(axis=0)


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.drift", description=__doc__)
    parser.add_argument("features", nargs="?", type=Path, default=CIFAR)
    parser.add_argument("--components", type=int, default=10_000, metavar="R")
    parser.add_argument("--keep-last", type=int, default=500, metavar="N")
    parser.add_argument("--after", type=int, nargs="+", default=[0, 250, 500, 2000])
    args = parser.parse_args(argv)
    data, size, last = Data.read(args.features), args.components, args.keep_last
    peers = (accuracies(data, partial(sgd, alpha), args.after) for alpha in ALPHAS)
    results = {
        "keep all": accuracies(data, lambda: ours(size, None), args.after),
        "SGDClassifier": max(peers, key=np.mean),
        f"keep the last {last:,}": accuracies(data, lambda: ours(size, last), args.after),
    }
    rows = ([name, *(f"{100 * each:.1f}" for each in found)] for name, found in results.items())
    print(table(["examples since the swap", *(f"{count:,}" for count in args.after)], rows))


if __name__ == "__main__":
    main()
