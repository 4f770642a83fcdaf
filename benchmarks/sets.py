"""Real labelled sets of vectors: clean and noisy, even and lopsided, embeddings and tables."""

import gzip
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.datasets import load_diabetes, load_digits

from .data import BANKING, CIFAR, SHARED, Data

#: Where Debian's package dataset-fashion-mnist puts its files.
FASHION = Path("/usr/share/datasets/fashion-mnist")
#: Cross-validating logistic regression on all 60,000 would outlast the rest of the benchmark.
FASHION_ROWS = 12_000


def split(x: Any, y: Any) -> Data:
    """A third of the rows, at random, for testing."""
    x, y = np.asarray(x, np.float32), np.asarray(y)
    test = np.random.default_rng(0).permutation(len(y)) < len(y) // 3
    return Data(x[~test], y[~test], x[test], y[test])


def reviews(target: str, scratch: Path) -> Data:
    """The reviews' texts as MiniLM's vectors, which `scratch` keeps between runs."""
    frames = {half: pd.read_csv(SHARED / "reviews" / f"{half}.csv") for half in ("train", "test")}
    if not (path := scratch / "reviews.npz").exists():
        from gram_mlx.encoders import TextEncoder

        encoder = TextEncoder("sentence-transformers/all-MiniLM-L6-v2")
        train, test = (encoder.encode(list(f["Review Text"].fillna("-"))) for f in frames.values())
        np.savez(path, train=train, test=test)
    x, y = np.load(path), {half: frame[target].to_numpy() for half, frame in frames.items()}
    return Data(x["train"], y["train"], x["test"], y["test"])


def fashion(scratch: Path) -> Data:
    def read(name: str, header: int) -> np.ndarray:
        return np.frombuffer(gzip.decompress((FASHION / name).read_bytes()), np.uint8)[header:]

    parts = []
    for half in ("train", "t10k"):
        parts.append(read(f"{half}-images-idx3-ubyte.gz", 16).reshape(-1, 784)[:FASHION_ROWS])
        parts.append(read(f"{half}-labels-idx1-ubyte.gz", 8)[:FASHION_ROWS].astype(int))
    return Data(*parts)


def table(name: str, header: int | None, scratch: Path) -> Data:
    """A table whose last column is the target, with its categories one-hot."""
    frame = pd.read_csv(SHARED / "tables" / name, header=header)
    y = frame.pop(frame.columns[-1])
    return split(pd.get_dummies(frame), y.tolist())


#: Each set's `scaling`, and what reads it, given a folder for vectors that take long to make.
Sets = dict[str, tuple[str, Callable[[Path], Data]]]

CLASSES: Sets = {
    "SST-2": ("l2", lambda _: Data.read(SHARED / "sst2-minilm.npz")),
    "reviews": ("l2", partial(reviews, "Recommended IND")),
    "ratings": ("l2", partial(reviews, "Rating")),
    "German credit": ("standard", partial(table, "german.csv", None)),
    "Adult": ("standard", partial(table, "adult-train.csv", None)),
    "digits": ("l2", lambda _: split(*load_digits(return_X_y=True))),
    "Fashion-MNIST": ("l2", fashion),
    "Banking77": ("l2", lambda _: Data.read(BANKING)),
    "CIFAR-100": ("l2", lambda _: Data.read(CIFAR)),
}
NUMBERS: Sets = {
    "ratings": CLASSES["ratings"],
    "diabetes": ("standard", lambda _: split(*load_diabetes(return_X_y=True))),
    "abalone": ("standard", partial(table, "abalone.csv", None)),
    "housing": ("standard", partial(table, "california_housing.csv", 0)),
}
