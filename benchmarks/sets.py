"""Real labelled sets: vectors that are clean and noisy, even and lopsided; and raw texts."""

import csv
import gzip
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.datasets import load_diabetes, load_digits
from sklearn.preprocessing import MultiLabelBinarizer

from gram_mlx import Learner

from .data import BANKING, CIFAR, SHARED, Data

MINILM = "sentence-transformers/all-MiniLM-L6-v2"
#: Where Debian's package dataset-fashion-mnist puts its files.
FASHION = Path("/usr/share/datasets/fashion-mnist")
#: Cross-validating logistic regression on all 60,000 would outlast the rest of the benchmark.
FASHION_ROWS = 12_000
STARS = {1: "terrible", 2: "bad", 3: "okay", 4: "good", 5: "excellent"}


def split(x: Any, y: Any) -> Data:
    """A third of the rows, at random, for testing."""
    x, y = np.asarray(x, np.float32), np.asarray(y)
    test = np.random.default_rng(0).permutation(len(y)) < len(y) // 3
    return Data(x[~test], y[~test], x[test], y[test])


def halves(folder: str, columns: list[str]) -> list[pd.DataFrame]:
    return [pd.read_csv(SHARED / folder / f"{half}.csv")[columns] for half in ("train", "test")]


def minilm(texts: Iterable[str]) -> np.ndarray:
    """The embedding cache keeps the vectors between runs."""
    return Learner(MINILM).vectors(list(texts))


def reviews(target: str) -> Data:
    train, test = halves("reviews", ["Review Text", target])
    x, x_test = (minilm(half["Review Text"].fillna("-")) for half in (train, test))
    return Data(x, train[target].to_numpy(), x_test, test[target].to_numpy())


def debtags() -> Data:
    train, test = halves("debtags", ["text", "tags"])
    tags, test_tags = (half["tags"].str.split(", ") for half in (train, test))
    matrix = MultiLabelBinarizer().fit(tags).transform
    return Data(minilm(train["text"]), matrix(tags), minilm(test["text"]), matrix(test_tags))


def fashion() -> Data:
    def read(name: str, header: int) -> np.ndarray:
        return np.frombuffer(gzip.decompress((FASHION / name).read_bytes()), np.uint8)[header:]

    parts = []
    for half in ("train", "t10k"):
        parts.append(read(f"{half}-images-idx3-ubyte.gz", 16).reshape(-1, 784)[:FASHION_ROWS])
        parts.append(read(f"{half}-labels-idx1-ubyte.gz", 8)[:FASHION_ROWS].astype(int))
    return Data(*parts)


def table(name: str, header: int | None) -> Data:
    """A table whose last column is the target, with its categories one-hot."""
    frame = pd.read_csv(SHARED / "tables" / name, header=header)
    y = frame.pop(frame.columns[-1])
    return split(pd.get_dummies(frame), y.tolist())


#: Each set's `scaling`, and what reads it.
Sets = dict[str, tuple[str, Callable[[], Data]]]
CLASSES: Sets = {
    "SST-2": ("l2", lambda: Data.read(SHARED / "sst2-minilm.npz")),
    "reviews": ("l2", partial(reviews, "Recommended IND")),
    "ratings": ("l2", partial(reviews, "Rating")),
    "German credit": ("standard", partial(table, "german.csv", None)),
    "Adult": ("standard", partial(table, "adult-train.csv", None)),
    "digits": ("l2", lambda: split(*load_digits(return_X_y=True))),
    "Fashion-MNIST": ("l2", fashion),
    "Banking77": ("l2", lambda: Data.read(BANKING)),
    "CIFAR-100": ("l2", lambda: Data.read(CIFAR)),
}
NUMBERS: Sets = {
    "ratings": CLASSES["ratings"],
    "diabetes": ("standard", lambda: split(*load_diabetes(return_X_y=True))),
    "abalone": ("standard", partial(table, "abalone.csv", None)),
    "housing": ("standard", partial(table, "california_housing.csv", 0)),
}


def sample(frame: pd.DataFrame, count: int) -> pd.DataFrame:
    """Rows at random. A larger sample holds every smaller one."""
    frame = frame.dropna()
    return frame.iloc[np.random.default_rng(0).permutation(len(frame))[:count]]


def texts(train: pd.DataFrame, test: pd.DataFrame) -> Data:
    """From two tables of texts and labels."""
    return Data(*(frame[name].to_numpy(object) for frame in (train, test) for name in frame))


def sst2() -> Data:
    train, test = halves("sst2", ["text", "label"])
    return texts(sample(train, 1000), sample(test, 900))


def ratings() -> Data:
    """The stars are given as words, so that the classes have names."""
    frames = halves("reviews", ["Review Text", "Rating"])
    return texts(*(sample(frame.assign(Rating=frame.Rating.map(STARS)), 600) for frame in frames))


def banking() -> Data:
    frames = halves("banking77", ["text", "category"])
    return texts(*(sample(frame, len(frame)).groupby("category").head(10) for frame in frames))


def sib(language: str) -> Data:
    """The same sentences in every language. The small `dev` part joins the test rows."""

    def read(part: str) -> pd.DataFrame:
        path = SHARED / "sib-200" / f"{language}-{part}.tsv"
        frame = pd.read_csv(path, sep="\t", quoting=csv.QUOTE_NONE)
        return frame.sort_values("index_id")[["text", "category"]]

    return texts(sample(read("train"), 500), pd.concat([read("dev"), read("test")]))


def news() -> Data:
    path = SHARED / "german-news" / "articles.csv"
    frame = pd.read_csv(path, sep=";", quotechar="'", names=["label", "text"])
    frame = sample(frame[["text", "label"]], 400)
    return texts(frame[::2], frame[1::2])


#: Raw texts, in samples that two cores encode within minutes.
TEXTS: dict[str, Callable[[], Data]] = {
    "SST-2": sst2,
    "ratings": ratings,
    "Banking77": banking,
    "SIB-200, English": partial(sib, "eng_Latn"),
    "SIB-200, German": partial(sib, "deu_Latn"),
    "SIB-200, Chinese": partial(sib, "zho_Hans"),
    "SIB-200, Arabic": partial(sib, "arb_Arab"),
    "German news": news,
}
