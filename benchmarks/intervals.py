"""Measure the 90% intervals, beside split conformal prediction round gradient boosting."""

import argparse
import math
from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd
from sklearn.ensemble import HistGradientBoostingRegressor

from gram_mlx import Learner

from .report import table
from .tables import PROBLEMS, for_peers, split

NAMES = ("abalone", "California housing", "bike sharing", "reviews' Rating")
#: The peer calibrates on this share of the rows, and learns from the rest.
CALIBRATION_SHARE = 0.25

Row = Sequence[object]


def ours(train: pd.DataFrame, test: pd.DataFrame, components: int) -> tuple[float, ...]:
    """The share of labels covered, the mean width, and the share of rows that are unsure."""
    learner = Learner(task="numbers", n_components=components)
    learner.learn(train, "label")
    found = learner.predict_frame(test.drop(columns="label"))
    low, high = found["label_low"], found["label_high"]
    return test["label"].between(low, high).mean(), (high - low).mean(), found["unsure"].mean()


def peer(
    x: np.ndarray, y: np.ndarray, x_test: np.ndarray, y_test: np.ndarray
) -> tuple[float, float]:
    held = round(CALIBRATION_SHARE * len(y))
    model = HistGradientBoostingRegressor(random_state=0).fit(x[held:], y[held:])
    errors = np.sort(np.abs(model.predict(x[:held]) - y[:held]))
    reach = errors[math.ceil(0.9 * (held + 1)) - 1]
    return float(np.mean(np.abs(model.predict(x_test) - y_test) <= reach)), 2 * reach


def measure(args: argparse.Namespace) -> Iterator[Row]:
    for name in args.only:
        train, test, _ = PROBLEMS[name]()
        if args.validate:
            train, test, _ = split(train, "numbers")
        x = pd.get_dummies(for_peers(pd.concat([train, test]))).to_numpy(float)
        x_test, y, y_test = x[len(train) :], train["label"].to_numpy(), test["label"].to_numpy()
        for rows in sorted({min(rows, len(train)) for rows in args.rows}):
            results = []
            for seed in range(args.seeds if rows < len(train) else 1):
                at = np.random.default_rng(seed).permutation(len(train))[:rows]
                theirs = peer(x[at], y[at], x_test, y_test)
                results.append([*ours(train.iloc[at], test, args.components), *theirs])
            covered, width, unsure, their_covered, their_width = np.array(results).T
            yield (
                *(name, f"{rows:,}", f"{covered.mean():.1%}"),
                f"{covered.min():.1%} to {covered.max():.1%}" if len(covered) > 1 else "",
                *(f"{their_covered.mean():.1%}", f"{width.mean() / their_width.mean():.2f}"),
                f"{unsure.mean():.1%}",
            )


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.intervals", description=__doc__)
    parser.add_argument("--only", nargs="+", choices=NAMES, default=NAMES, help="tables to use")
    parser.add_argument("--rows", nargs="+", type=int, default=[500, 100_000], help="to learn from")
    parser.add_argument("--components", type=int, default=10_000, metavar="R")
    parser.add_argument("--seeds", type=int, default=5, help="draws of the rows")
    parser.add_argument(
        "--validate", action="store_true", help="test on a third of the training rows"
    )
    header = ("table", "rows", "covered", "by draw", "peer covers", "width / peer's", "unsure")
    print(table(header, measure(parser.parse_args(argv))))


if __name__ == "__main__":
    main()
