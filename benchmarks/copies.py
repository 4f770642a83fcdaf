"""Measure the audit's rule for near copies: on sets that have them, and on sets that do not."""

import argparse
import io
import time
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from typing import Any
from unittest import mock

import numpy as np
import pandas as pd
from PIL import Image

from gram_mlx import Audit, GramClassifier, audit
from gram_mlx.encoders import ImageEncoder, TextEncoder

from .data import BANKING, CIFAR, SHARED, Data
from .report import table

TEXTS, TEST_TEXTS = 300, 600
#: Flowers are too easy to show a difference, so this share of their labels is shuffled.
SHUFFLED = 0.4

Row = Sequence[object]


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
    for path in (BANKING, CIFAR):
        data = Data.read(path).sample(args.rows)
        classifier = GramClassifier(args.components, keep_examples=True)
        tested = classifier.fit(data.x_train, data.y_train).score(data.x_test, data.y_test)
        turns = [[audited(classifier, each) for each in (False, True)] for _ in range(args.repeats)]
        (alone, _), (together, _) = turns[0]
        before, after = np.median([[seconds for _, seconds in turn] for turn in turns], axis=0)
        grouped = sum(map(len, together.duplicates)) / len(data.y_train)
        shares = (f"{share:.2%}" for share in (alone.accuracy, together.accuracy, tested, grouped))
        yield path.stem, *shares, f"{before:.1f}", f"{after / before:.2f}"


HEADER = ("data", "each alone", "the audit", "new examples")
TABLES = {
    "copies": (with_copies, HEADER),
    "published": (as_published, (*HEADER, "in groups", "alone, s", "times as long")),
}


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.copies", description=__doc__)
    parser.add_argument("--only", nargs="+", choices=TABLES, default=TABLES, help="tables to make")
    parser.add_argument("--components", type=int, default=10_000, metavar="R")
    parser.add_argument("--encoder", nargs=1, default=[], help="for texts, in place of the default")
    parser.add_argument("--rows", type=int, default=50_000, help="of each published set, at most")
    parser.add_argument("--repeats", type=int, default=3, help="turns of the timings")
    args = parser.parse_args(argv)
    for name in args.only:
        measure, header = TABLES[name]
        print(f"{name}\n\n{table(header, measure(args))}\n", flush=True)


if __name__ == "__main__":
    main()
