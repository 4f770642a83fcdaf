"""Measure the default `unsure` threshold, from one class to many, on classes never taught."""

import argparse
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from gram_mlx import GramClassifier

from .data import BANKING, CIFAR, Data
from .quality import validation
from .report import table

CLASS_COUNTS = (1, 2, 3, 5, 10, 20, 40)
SHOTS = (10, None)
#: The last row teaches all classes but these.
UNTAUGHT = 10
MOST_ROWS = 1500


def top_scores(
    data: Data, classes: int, shots: int | None, size: int, seed: int
) -> tuple[np.ndarray, np.ndarray]:
    """How far above the threshold the known test rows score, and those of untaught classes."""
    random = np.random.default_rng(seed)
    taught = random.permutation(np.unique(data.y_train))[:classes]
    rows = np.concatenate(
        [random.permutation(np.flatnonzero(data.y_train == c))[:shots] for c in taught]
    )
    classifier = GramClassifier(size).fit(data.x_train[rows], data.y_train[rows])
    is_known = np.isin(data.y_test, taught)
    known, untaught = (
        classifier._model.scores(random.permutation(data.x_test[side])[:MOST_ROWS])[1].max(axis=1)
        for side in (is_known, ~is_known)
    )
    return known - classifier.unsure_threshold_, untaught - classifier.unsure_threshold_


def measure(data: Data, size: int) -> Iterator[Sequence[object]]:
    most = len(np.unique(data.y_train)) - UNTAUGHT
    for classes in [*(count for count in CLASS_COUNTS if count < most), most]:
        cells = []
        for shots in SHOTS:
            seeds = range(10 if classes <= 5 else 3)
            draws = [top_scores(data, classes, shots, size, seed) for seed in seeds]
            known, untaught = map(np.concatenate, zip(*draws, strict=True))
            at_best = np.mean(untaught < np.quantile(known, 0.1))
            cells += [f"{np.mean(untaught < 0):.0%} / {np.mean(known < 0):.0%}", f"{at_best:.0%}"]
        yield classes, *cells


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.unsure", description=__doc__)
    parser.add_argument("features", nargs="*", type=Path, default=[BANKING, CIFAR])
    parser.add_argument("--validation", action="store_true", help="leave the test set alone")
    parser.add_argument("--components", type=int, default=4000, metavar="R")
    args = parser.parse_args(argv)
    header = ["classes"]
    for shots in SHOTS:
        header += [f"{shots or 'all'} a class: untaught / taught", "untaught at 10% of taught"]
    for path in args.features:
        data = validation(Data.read(path)) if args.validation else Data.read(path)
        print(f"{path.stem}\n\n{table(header, measure(data, args.components))}\n", flush=True)


if __name__ == "__main__":
    main()
