"""Measure the audit: the wrong labels that it finds, its speed, and its rule for near copies."""

import argparse
import copy
import io
import math
import time
from collections.abc import Iterator
from contextlib import nullcontext
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
import pandas as pd
from PIL import Image
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_predict
from threadpoolctl import threadpool_limits

from gram_mlx import Audit, GramClassifier, audit
from gram_mlx._system.cores import workers
from gram_mlx.encoders import ImageEncoder, TextEncoder

from .data import BANKING, CIFAR, SHARED, Data, unit_rows
from .meter import Meter
from .report import Row, Tables, parser_for, print_tables

WRONG_SHARE = 0.05
#: Logistic regression is given the better of these on each set. 100 is worse on both.
STRENGTHS = (1, 10)
MOST_ROWS = 12_500
TEXTS, TEST_TEXTS = 300, 600
#: Flowers are too easy to show a difference, so this share of their labels is shuffled.
SHUFFLED = 0.4


def corrupted(y: np.ndarray, seed: int) -> np.ndarray:
    """`y` with some labels changed to another class at random."""
    random, classes = np.random.default_rng(seed), y.max() + 1
    rows = random.choice(len(y), round(WRONG_SHARE * len(y)), replace=False)
    given = y.copy()
    given[rows] = (y[rows] + random.integers(1, classes, len(rows))) % classes
    return given


def precision_of(suspicion: np.ndarray, wrong: np.ndarray) -> float:
    """The share of wrong labels among as many top suspects as there are wrong labels."""
    return float(wrong[np.argsort(-suspicion)[: wrong.sum()]].mean())


def logistic(x: np.ndarray, y: np.ndarray, strength: float, jobs: int = 1) -> np.ndarray:
    """Suspicion by the held-out probability of the given label.

    It gets one thread a fold: with the default threads it is several times slower.
    """
    model = LogisticRegression(C=strength, max_iter=1000)
    with threadpool_limits(1):
        shares = cross_val_predict(model, unit_rows(x), y, method="predict_proba", n_jobs=jobs)
    return -shares[np.arange(len(y)), y]


def _rows(path: Path) -> tuple[np.ndarray, np.ndarray]:
    data = Data.read(path)
    step = math.ceil(len(data.y_train) / MOST_ROWS)
    return data.x_train[::step], np.unique(data.y_train[::step], return_inverse=True)[1]


def precision(args: argparse.Namespace) -> Iterator[Row]:
    for path in args.features:
        x, y = _rows(path)
        results = []
        for seed in range(args.seeds):
            given = corrupted(y, seed)
            found = audit(GramClassifier(args.components).fit(x, given), x, given)
            rankings = [found.suspicion, *(logistic(x, given, c, args.jobs) for c in STRENGTHS)]
            results.append([precision_of(ranking, given != y) for ranking in rankings])
        cells = (
            f"{row.mean():.1%} ({row.min():.1%} to {row.max():.1%})" for row in np.array(results).T
        )
        yield path.stem, f"{len(y):,}", *cells


def speed(args: argparse.Namespace) -> Iterator[Row]:
    """On the first set. A model that has predicted has its factor; one from a file has none."""
    x, y = _rows(args.features[0])
    given = corrupted(y, 0)
    solved = GramClassifier(args.components).fit(x, given)
    solved.predict(x[:1])
    logistic(x[::50], np.arange(len(y[::50])) % 2, 1, args.jobs)  # Its processes start here.
    turns = [Meter() for _ in range(args.repeats)]
    for meter in turns:
        loaded = copy.deepcopy(solved)
        with meter.phase("logistic regression, C = 10"):
            logistic(x, given, 10, args.jobs)
        with meter.phase("audit of a model that has predicted"):
            audit(solved, x, given)
        with meter.phase("audit of a model just loaded"):
            audit(loaded, x, given)
    medians = {name: np.median([meter[name] for meter in turns]) for name in turns[0]}
    peer = next(iter(medians.values()))
    for name, seconds in medians.items():
        yield name.removesuffix("_s"), f"{seconds:.1f}", f"{peer / seconds:.1f}"


def audited(classifier: GramClassifier, together: bool) -> tuple[Audit, float]:
    """An audit and its time. The peer is the same audit, leaving each example out alone."""
    alone = mock.patch("gram_mlx._evaluation.copies._has_copies", return_value=False)
    with nullcontext() if together else alone:
        start = time.perf_counter()
        return audit(classifier), time.perf_counter() - start


def edited(text: str, random: np.random.Generator) -> list[str]:
    """With a letter missing, with a word missing, and with a greeting."""
    letter, words = random.integers(len(text)), text.split()
    word = random.integers(len(words))
    shorter = words[:word] + words[word + 1 :] if len(words) > 3 else words
    return [text[:letter] + text[letter + 1 :], " ".join(shorter), f"Hi, {text}"]


def altered(photo: Image.Image, random: np.random.Generator) -> list[Image.Image]:
    """As it is, at half the size in a coarse JPEG, and cropped to 80% of each side."""
    photo.reduce(2).save(smaller := io.BytesIO(), "JPEG", quality=70)
    corner = random.random(2) * 0.2 * photo.size
    return [
        photo,
        Image.open(smaller),
        photo.crop((*corner, *(corner + 0.8 * np.array(photo.size)))),
    ]


def texts(name: str, encoder: Any, random: np.random.Generator) -> Data:
    rows = pd.read_csv(SHARED / name / "train.csv").sample(TEXTS + TEST_TEXTS, random_state=1)
    words, y = rows["text"].tolist(), np.array(rows.iloc[:, 1].tolist())
    x = encoder.encode([copy for text in words[:TEXTS] for copy in edited(text, random)])
    return Data(x, np.repeat(y[:TEXTS], 3), encoder.encode(words[TEXTS:]), y[TEXTS:])


def flowers(random: np.random.Generator) -> Data:
    paths, encoder = sorted(SHARED.glob("flowers*/*/*/*.jpg")), ImageEncoder()
    y = np.array([path.parent.name for path in paths])
    y = np.where(random.random(len(y)) < SHUFFLED, random.permutation(y), y)
    is_train = np.array([path.parts[-3] == "train" for path in paths])
    photos = [Image.open(path).convert("RGB") for path in paths]
    train, test = ([photos[at] for at in np.flatnonzero(side)] for side in (is_train, ~is_train))
    x = encoder.encode([copy for photo in train for copy in altered(photo, random)])
    return Data(x, np.repeat(y[is_train], 3), encoder.encode(test), y[~is_train])


def with_copies(args: argparse.Namespace) -> Iterator[Row]:
    random, encoder = np.random.default_rng(1), TextEncoder(*args.encoder)
    sets = {name: texts(name, encoder, random) for name in ("sst2", "banking77")}
    for name, data in (sets | {"flowers": flowers(random)}).items():
        classifier = GramClassifier(args.components, keep_examples=True)
        classifier.fit(data.x_train, data.y_train)
        figures = [audited(classifier, together)[0].accuracy for together in (False, True)]
        figures.append(classifier.score(data.x_test, data.y_test))
        yield name, *(f"{figure:.1%}" for figure in figures)


def as_published(args: argparse.Namespace) -> Iterator[Row]:
    for path in args.features:
        data = Data.read(path).sample(MOST_ROWS)
        classifier = GramClassifier(args.components, keep_examples=True)
        tested = classifier.fit(data.x_train, data.y_train).score(data.x_test, data.y_test)
        turns = [[audited(classifier, each) for each in (False, True)] for _ in range(args.repeats)]
        (alone, _), (together, _) = turns[0]
        before, after = np.median([[seconds for _, seconds in turn] for turn in turns], axis=0)
        grouped = sum(map(len, together.duplicates)) / len(data.y_train)
        shares = (f"{share:.2%}" for share in (alone.accuracy, together.accuracy, tested, grouped))
        yield path.stem, *shares, f"{before:.1f}", f"{after / before:.2f}"


ESTIMATES = ("data", "each alone", "the audit", "new examples")
TABLES: Tables = {
    "precision": (precision, ("data", "rows", "audit", *(f"logistic, C = {c}" for c in STRENGTHS))),
    "speed": (speed, ("", "seconds", "times as fast")),
    "copies": (with_copies, ESTIMATES),
    "published": (as_published, (*ESTIMATES, "in groups", "alone, s", "times as long")),
}


def main(argv: list[str] | None = None) -> None:
    parser = parser_for("audit", __doc__, TABLES)
    parser.add_argument("--components", type=int, default=10_000, metavar="R")
    parser.add_argument("features", nargs="*", type=Path, default=[BANKING, CIFAR])
    parser.add_argument("--encoder", nargs=1, default=[], help="for texts, in place of the default")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--repeats", type=int, default=3, help="turns of the timings")
    parser.add_argument("--jobs", type=int, default=workers(), help="folds at once")
    print_tables(TABLES, parser.parse_args(argv))


if __name__ == "__main__":
    main()
