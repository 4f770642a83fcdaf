"""Measure `GramTagger` beside tuned one-vs-rest logistic regression, and its default threshold."""

import argparse
import csv
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import average_precision_score, f1_score
from sklearn.multiclass import OneVsRestClassifier
from sklearn.preprocessing import MultiLabelBinarizer
from threadpoolctl import threadpool_limits

from gram_mlx import GramTagger

from .data import BANKING, CIFAR, SHARED, Data, unit_rows
from .quality import validation
from .report import table

STRENGTHS = (1, 3, 10, 30, 100)
THRESHOLDS = (0.2, 0.25, 0.3, 0.35, 0.4, 0.5)
PEER_THRESHOLDS = np.arange(0.05, 0.6, 0.025)

Row = Sequence[object]


def debtags(vectors: Path | None) -> Data:
    """Descriptions of packages as MiniLM's vectors, which the .npz `vectors` keeps between runs."""
    rows = {}
    for half in ("train", "test"):
        with open(SHARED / "debtags" / f"{half}.csv", newline="", encoding="utf-8") as file:
            rows[half] = list(csv.DictReader(file))
    if vectors and vectors.exists():
        x = dict(np.load(vectors))
    else:
        from gram_mlx.encoders import TextEncoder

        encoder = TextEncoder("sentence-transformers/all-MiniLM-L6-v2")
        x = {half: encoder.encode([row["text"] for row in rows[half]]) for half in rows}
        if vectors:
            np.savez(vectors, train=x["train"], test=x["test"])
    tags = {half: [row["tags"].split(", ") for row in rows[half]] for half in rows}
    matrix = MultiLabelBinarizer().fit(tags["train"]).transform
    return Data(x["train"], matrix(tags["train"]), x["test"], matrix(tags["test"]))


def intent_words() -> Data:
    """Banking77, tagged with each word of its intent's name that another intent shares."""
    data, words = Data.read(BANKING), [name.split("_") for name in np.load(BANKING)["classes"]]
    matrix = MultiLabelBinarizer().fit_transform(words)
    matrix = matrix[:, matrix.sum(axis=0) > 1]
    return Data(data.x_train, matrix[data.y_train], data.x_test, matrix[data.y_test])


def blends() -> Data:
    """Sums of one to three of CIFAR-100's vectors, tagged with the class of each."""
    data, random = Data.read(CIFAR), np.random.default_rng(0)
    groups = np.split(random.permutation(len(data.y_train)), random.integers(1, 4, 10_000).cumsum())
    x = np.array([unit_rows(data.x_train[group]).sum(axis=0) for group in groups[:-1]])
    y = MultiLabelBinarizer().fit_transform([data.y_train[group] for group in groups[:-1]])
    return Data(x, y, x[:0], y[:0])


def micro_f1(y: np.ndarray, scores: np.ndarray, threshold: float) -> float:
    return float(f1_score(y.ravel(), scores.ravel() >= threshold))


def logistic(data: Data, strength: float) -> np.ndarray:
    model = OneVsRestClassifier(LogisticRegression(C=strength, max_iter=1000))
    with threadpool_limits(1):  # It is slower with more.
        return model.fit(data.x_train, data.y_train).predict_proba(data.x_test)


def peer(args: argparse.Namespace) -> Iterator[Row]:
    """The peer gets its best C for each figure, and its best threshold, from the test rows."""
    data = debtags(args.vectors)
    y, tagger = data.y_test, GramTagger(args.components).fit(data.x_train, data.y_train)
    scores = tagger.decision_function(data.x_test)
    ours = average_precision_score(y, scores), micro_f1(y, scores, tagger.threshold_)
    yield "GramTagger, defaults", *(f"{figure:.1%}" for figure in ours)
    runs = {strength: logistic(data, strength) for strength in STRENGTHS}
    precision, first = max((average_precision_score(y, runs[c]), c) for c in runs)
    f1, second, cut = max((micro_f1(y, runs[c], t), c, t) for c in runs for t in PEER_THRESHOLDS)
    yield (
        "one-vs-rest logistic regression",
        f"{precision:.1%} (C = {first})",
        f"{f1:.1%} (C = {second}, threshold {cut:.3g})",
    )


def threshold(args: argparse.Namespace) -> Iterator[Row]:
    """Micro F1 on validation rows, after learning a few of the other training rows, and many."""
    sets = {"debtags": debtags(args.vectors), "Banking77 words": intent_words(), "blends": blends()}
    for name, whole in sets.items():
        data = validation(whole)
        order = np.random.default_rng(0).permutation(len(data.y_train))
        for rows in (order[:300], order[:3000]):
            tagger = GramTagger(args.components).fit(data.x_train[rows], data.y_train[rows])
            scores = tagger.decision_function(data.x_test)
            figures = (micro_f1(data.y_test, scores, value) for value in THRESHOLDS)
            yield name, f"{len(rows):,}", *(f"{figure:.1%}" for figure in figures)


TABLES = {
    "peer": (peer, ("debtags", "mean average precision", "micro F1")),
    "threshold": (threshold, ("data", "rows", *map(str, THRESHOLDS))),
}


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.tags", description=__doc__)
    parser.add_argument("--only", nargs="+", choices=TABLES, default=TABLES, help="tables to make")
    parser.add_argument("--components", type=int, default=10_000, metavar="R")
    parser.add_argument("--vectors", type=Path, metavar="FILE.npz", help="keep debtags' here")
    args = parser.parse_args(argv)
    for name in args.only:
        measure, header = TABLES[name]
        print(f"{name}\n\n{table(header, measure(args))}\n", flush=True)


if __name__ == "__main__":
    main()
