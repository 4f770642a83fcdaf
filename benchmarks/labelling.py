"""Measure the labels that `Learner.suggest` saves, and whether the audit stays right meanwhile."""

import argparse
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np

from gram_mlx import Learner

from .data import BANKING, CIFAR, Data
from .report import table

POOL = 10_000
ROUND = 200
#: Random picks go on for longer, to show how many labels they need for the same accuracy.
ROUNDS, RANDOM_ROUNDS = 6, 14


class Round(NamedTuple):
    accuracy: float
    #: The audit's estimate and interval, and plain leave-one-out on all the examples.
    estimate: float = np.nan
    low: float = np.nan
    high: float = np.nan
    on_all: float = np.nan


def curve(
    data: Data, size: int, seed: int, rounds: int, way: Literal["suggest", "hard", "random"]
) -> list[Round]:
    """The first round is random, and the same for all ways. "hard" is `suggest(random=False)`."""
    pool = np.random.default_rng(seed).permutation(len(data.y_train))[:POOL]
    x, y = data.x_train[pool], data.y_train[pool]
    learner, results = Learner(n_components=size, random_state=seed), []
    for done in range(rounds):
        picks = list(range(done * ROUND, (done + 1) * ROUND))
        if done and way != "random":
            picks = [int(each.id) for each in learner.suggest(x, ROUND, random=way == "suggest")]
        learner.learn(x[picks], y[picks])
        result = Round(float(np.mean(np.array(learner.predict(data.x_test)) == data.y_test)))
        if way == "suggest":
            found = learner.audit()
            (low, high), on_all = (
                found.metrics["interval"],
                np.mean(found.predictions == found.labels),
            )
            result = Round(result.accuracy, found.metrics["accuracy"], low, high, float(on_all))
        results.append(result)
    return results


def savings(ours: np.ndarray, hard: np.ndarray, random: np.ndarray) -> Iterator[Sequence[object]]:
    """Each array holds the test accuracy of each seed after each round."""
    spent = ROUND * np.arange(1, RANDOM_ROUNDS + 1)
    reached = np.maximum.accumulate(random.mean(axis=0))

    def saved(runs: np.ndarray, at: int) -> str:
        over = "over " if runs[:, at].mean() > reached[-1] else ""
        return f"{over}{1 - spent[at] / np.interp(runs[:, at].mean(), reached, spent):.0%}"

    for at in range(1, ROUNDS):
        accuracies = (
            f"{100 * runs[:, at].mean():.1f} ± {runs[:, at].std():.1%}" for runs in (ours, random)
        )
        yield f"{spent[at]:,}", *accuracies, saved(ours, at), saved(hard, at)


def coverage(runs: np.ndarray) -> Iterator[Sequence[object]]:
    """`runs` holds the `Round` of each seed after each round."""
    for at in range(1, ROUNDS):
        accuracy, estimate, low, high, on_all = runs[:, at].T
        yield (
            f"{ROUND * (at + 1):,}",
            *(f"{values.mean():.1%}" for values in (accuracy, estimate)),
            f"{100 * (high - low).mean():.1f}",
            f"{np.count_nonzero((low <= accuracy) & (accuracy <= high))} of {len(runs)}",
            f"{on_all.mean():.1%}",
        )


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.labelling", description=__doc__)
    parser.add_argument("features", nargs="*", type=Path, default=[BANKING, CIFAR])
    parser.add_argument("--components", type=int, default=4000, metavar="R")
    parser.add_argument("--seeds", type=int, default=3)
    args = parser.parse_args(argv)
    for path in args.features:
        data, size, seeds = Data.read(path), args.components, range(args.seeds)
        ours = np.array([curve(data, size, seed, ROUNDS, "suggest") for seed in seeds])
        header = ["labels", "test", "audit", "interval, points", "covers", "leave-one-out on all"]
        print(f"{path.stem}\n\n{table(header, coverage(ours))}\n", flush=True)
        hard = np.array([curve(data, size, seed, ROUNDS, "hard") for seed in seeds])
        random = np.array([curve(data, size, seed, RANDOM_ROUNDS, "random") for seed in seeds])
        header = ["labels", "suggested", "random", "saved", "saved with no random picks"]
        rows = savings(ours[..., 0], hard[..., 0], random[..., 0])
        print(f"{table(header, rows)}\n", flush=True)


if __name__ == "__main__":
    main()
