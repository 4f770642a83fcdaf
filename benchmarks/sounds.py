"""Measure sounds: accuracy beside logistic regression on the same vectors, and encoding speed."""

import argparse
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import soundfile

from gram_mlx import Learner
from gram_mlx.encoders import AudioEncoder

from .data import SHARED, Data
from .report import table
from .tuning import logistic

#: Each set's folder, and what gives a clip's fold: a half of ESC-10, or the speaker of a digit.
SETS = {
    "ESC-10, two folds": ("sounds", lambda path: path.parts[-3]),
    "spoken digits, by speaker": ("spoken-digits", lambda path: path.stem.split("_")[1]),
}


def one_class_at_a_time(data: Data, components: int) -> np.ndarray:
    learner = Learner(n_components=components)
    for label in np.unique(data.y_train):
        learner.learn(data.x_train[data.y_train == label], data.y_train[data.y_train == label])
    return np.array(learner.predict(data.x_test))


def measure(folder: Path, components: int) -> Iterator[Sequence[object]]:
    encoder = AudioEncoder()
    encoder.encode([(np.zeros(16_000), 16_000)])  # This loads the network.
    for name, (inner, fold_of) in SETS.items():
        paths = sorted(p for p in (folder / inner).glob("**/*.*") if p.parent.name != inner)
        started = time.perf_counter()
        x = encoder.encode(paths)
        speed = sum(soundfile.info(p).duration for p in paths) / (time.perf_counter() - started)
        y, folds = (np.array(list(map(of, paths))) for of in (lambda p: p.parent.name, fold_of))
        right = np.zeros(3)
        for fold in np.unique(folds):
            data = Data(x[folds != fold], y[folds != fold], x[folds == fold], y[folds == fold])
            answers = [one_class_at_a_time(data, components)]
            answers += [np.unique(y)[logistic(data, s).argmax(axis=1)] for s in ("l2", "standard")]
            right += [np.sum(each == data.y_test) for each in answers]
        yield name, len(paths), *(f"{each / len(paths):.1%}" for each in right), f"{speed:.0f}"


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.sounds", description=__doc__)
    parser.add_argument("--data", type=Path, default=SHARED, metavar="FOLDER")
    parser.add_argument("--components", type=int, default=10_000, metavar="R")
    args = parser.parse_args(argv)
    header = ("data", "clips", "ours", "logistic, l2", "logistic, standardised", "x real time")
    print(table(header, measure(args.data, args.components)))


if __name__ == "__main__":
    main()
