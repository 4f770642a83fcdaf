"""Measure the head's accuracy on vectors, untuned and tuned, beside linear models."""

import argparse
import tempfile
import time
import warnings
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.linear_model import LogisticRegression, RidgeCV
from sklearn.metrics import f1_score
from sklearn.model_selection import StratifiedKFold
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_limits

from gram_mlx import GramClassifier, GramRegressor, GramTagger, Learner

from . import sets
from .data import CIFAR, Data, unit_rows
from .report import Row, Tables, parser_for, print_tables

#: Each size of training set, and how many are drawn.
SIZES = {"8 a class": 3, "500": 3, "all": 1}
#: The peer's values of C, for rows of unit length and for standardised columns.
STRENGTHS = {"l2": np.logspace(-1, 4, 11), "standard": np.logspace(-3, 2, 11)}
RARE_DRAWS = 10
MANY_CLASSES = ("digits", "Fashion-MNIST", "Banking77", "CIFAR-100")
#: Raw texts on which `unsure` is measured, with the default encoder.
UNSURE_TEXTS = ("Banking77", "SIB-200, English")


def chosen_sets(args: argparse.Namespace, known: sets.Sets) -> Iterator[tuple[str, str, Data]]:
    for name, (scaling, read) in known.items():
        if name in (args.sets or known):
            data = read()
            yield name, scaling, data.validation() if args.validation else data


def drawn(data: Data, size: str, seed: int) -> Data:
    if size == "8 a class":
        return data.sample(seed=seed).shots(8)
    return data if size == "all" else data.sample(int(size), seed)


def ours(kind: Any, data: Data, scaling: str, args: argparse.Namespace, **settings: Any) -> Any:
    model = kind(args.components, scaling=scaling, keep_examples=True, **settings)
    return model.fit(data.x_train, data.y_train)


def scaled(data: Data, scaling: str) -> tuple[np.ndarray, np.ndarray]:
    scale = unit_rows if scaling == "l2" else StandardScaler().fit(data.x_train).transform
    return scale(data.x_train), scale(data.x_test)


def logistic(data: Data, scaling: str) -> np.ndarray:
    """Its probabilities for the test rows. C rises until the cross-validated log loss does."""
    (x, x_test), y = scaled(data, scaling), data.y_train
    splits = StratifiedKFold(5 if len(y) <= 5000 else 3, shuffle=True, random_state=0)
    best, least = 0.0, np.inf
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The least populated class")
        folds = [
            (LogisticRegression(max_iter=1000, warm_start=True), *s) for s in splits.split(x, y)
        ]
    for strength in STRENGTHS[scaling]:
        loss = 0.0
        for model, train, test in folds:
            model.set_params(C=strength).fit(x[train], y[train])
            loss += figures(model.predict_proba(x[test]), model.classes_, y[test])[1]
        if loss < least:
            best, least = strength, loss
        elif strength > 5 * best:
            break
    return LogisticRegression(C=best, max_iter=1000).fit(x, y).predict_proba(x_test)


def calibration_error(probabilities: np.ndarray, right: np.ndarray) -> float:
    """The expected gap between top probability and accuracy, over 15 bins of equal width."""
    confidence = probabilities.max(axis=1)
    gaps = np.bincount((confidence * 15).clip(max=14).astype(int), confidence - right)
    return float(np.abs(gaps).sum() / len(right))


def figures(shares: np.ndarray, classes: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Accuracy, log loss and calibration error, on the rows of the classes that were taught."""
    known = np.isin(y, classes)
    shares, own = shares[known], classes.searchsorted(y[known])
    right, loss = shares.argmax(axis=1) == own, -np.log(shares[np.arange(len(own)), own] + 1e-15)
    return np.array([100 * right.mean(), loss.mean(), 100 * calibration_error(shares, right)])


def classes(args: argparse.Namespace) -> Iterator[Row]:
    """Each cell is accuracy in % / log loss / calibration error in points."""
    large = []
    for name, scaling, whole in chosen_sets(args, sets.CLASSES):
        for size, draws in SIZES.items():
            runs, chosen = [], []
            for seed in range(draws):
                data = drawn(whole, size, seed)
                path = args.scratch / f"peer {name} {size} {seed} {args.validation}.npy"
                if not path.exists():
                    np.save(path, logistic(data, scaling))
                model = ours(GramClassifier, data, scaling, args)
                untuned = model.predict_proba(data.x_test)
                answers = (
                    untuned,
                    model.set_params(tune=True).predict_proba(data.x_test),
                    np.load(path),
                )
                runs.append([figures(each, model.classes_, data.y_test) for each in answers])
                chosen.append((model.alpha_, model.balance_))
            means = np.mean(runs, axis=0)
            large += [means] * (size != "8 a class")
            cells = ("{:.1f} / {:.3f} / {:.1f}".format(*each) for each in means)
            rows = f"{len(data.y_train):,}" if size == "all" else size
            yield name, rows, *cells, "{:g}, {:g}".format(*np.median(chosen, axis=0))
    *both, peer = np.array(large).transpose(1, 2, 0)
    for title, low, high in (("mean", np.mean, np.mean), ("worst", np.min, np.max)):
        cells = (
            f"{low(each[0] - peer[0]):+.1f} / {high(each[1] / peer[1]):.2f}x / {high(each[2]):.1f}"
            for each in both
        )
        yield f"{title}, against the peer", "500 and all", *cells, f"{high(peer[2]):.1f}", ""


def with_few(data: Data, label: Any, others: int, seed: int) -> Data:
    """Five rows of `label`, and `others` of the other classes together."""
    order = np.random.default_rng(seed).permutation(len(data.y_train))
    is_rare = data.y_train[order] == label
    return data.trained_on(np.r_[order[is_rare][:5], order[~is_rare][:others]])


def rare_f1(data: Data, label: Any, scaling: str, args: argparse.Namespace) -> list[float]:
    model, truth = ours(GramClassifier, data, scaling, args), data.y_test == label
    untuned = model.predict(data.x_test)
    return [
        f1_score(truth, each == label)
        for each in (untuned, model.set_params(tune=True).predict(data.x_test))
    ]


def rare(args: argparse.Namespace) -> Iterator[Row]:
    """F1 of a class of five: among up to nine others of hundreds, and against 300 of the rest."""
    for name, scaling, whole in chosen_sets(args, {n: sets.CLASSES[n] for n in MANY_CLASSES}):
        among, against = [], []
        for seed in range(RARE_DRAWS):
            taught = np.random.default_rng(seed).permutation(np.unique(whole.y_train))[:10]
            data = whole.only(taught)
            among.append(rare_f1(with_few(data, taught[0], 2000, seed), taught[0], scaling, args))
            data = replace(
                whole, y_train=whole.y_train == taught[0], y_test=whole.y_test == taught[0]
            )
            data = with_few(data, True, 300, seed)
            x, x_test = scaled(data, scaling)
            peer = LogisticRegression(class_weight="balanced").fit(x, data.y_train).predict(x_test)
            against.append([*rare_f1(data, True, scaling, args), f1_score(data.y_test, peer)])
        yield name, *(" / ".join(f"{f1:.2f}" for f1 in np.mean(r, 0)) for r in (among, against))


def flagged(
    model: GramClassifier, data: Data, classes: int, shots: int | None, seed: int
) -> list[float]:
    """Teach some classes. The share of test rows that are unsure: of the others, and of those."""
    random = np.random.default_rng(seed)
    taught = random.permutation(np.unique(data.y_train))[:classes]
    few = data.only(taught).sample(seed=seed).shots(shots)
    model.fit(few.x_train, few.y_train)
    is_known = np.isin(data.y_test, taught)
    sides = (random.permutation(data.x_test[side])[:1000] for side in (~is_known, is_known))
    return [model.unsure(rows).mean() for rows in sides]


def encoded(texts: str) -> Data:
    data, vectors = sets.TEXTS[texts](), Learner().vectors
    x, x_test = vectors(list(data.x_train)), vectors(list(data.x_test))
    return Data(x, data.y_train.astype(str), x_test, data.y_test.astype(str))


def unsure(args: argparse.Namespace) -> Iterator[Row]:
    """A tuned model of up to 30 examples a class. Each cell is untaught / taught, of five draws."""
    known = {name: sets.CLASSES[name] for name in MANY_CLASSES}
    known |= {f"{name}, the pair": ("l2", partial(encoded, name)) for name in UNSURE_TEXTS}
    for name, _, data in chosen_sets(args, known):
        model, cells = GramClassifier(args.components, tune=True), []
        for count in (1, 2, 5, 50):
            if count < len(np.unique(data.y_train)):
                draws = [flagged(model, data, count, 30, seed) for seed in range(5)]
                cells.append("{:.0%} / {:.0%}".format(*np.mean(draws, axis=0)))
        yield name, *cells


def tags(args: argparse.Namespace) -> Iterator[Row]:
    """Micro F1. The peer, one-vs-rest, gets the C and the threshold that suit the test rows."""
    for name, scaling, data in chosen_sets(args, {"Debtags": ("l2", sets.debtags)}):
        model, test = ours(GramTagger, data, scaling, args), (data.x_test, data.y_test)
        scores, peers = [model.score(*test), model.set_params(tune=True).score(*test)], []
        for strength in (1, 3, 10, 30, 100):
            peer = OneVsRestClassifier(LogisticRegression(C=strength, max_iter=1000))
            with threadpool_limits(1):  # It is slower with more.
                shares = peer.fit(data.x_train, data.y_train).predict_proba(data.x_test).ravel()
            peers += [f1_score(data.y_test.ravel(), shares >= cut) for cut in np.arange(2, 24) / 40]
        yield name, *(f"{100 * score:.1f}" for score in (*scores, max(peers)))


def numbers(args: argparse.Namespace) -> Iterator[Row]:
    """R², times 100."""
    for name, scaling, whole in chosen_sets(args, sets.NUMBERS):
        for size in ("50", "500", "all"):
            data = drawn(whole, size, 0)
            model, test = ours(GramRegressor, data, scaling, args), (data.x_test, data.y_test)
            scores = [model.score(*test), model.set_params(tune=True).score(*test)]
            steps = [StandardScaler()] if scaling == "standard" else []
            peer = make_pipeline(*steps, RidgeCV(np.logspace(-3, 3, 13)))
            scores.append(peer.fit(data.x_train.astype(float), data.y_train).score(*test))
            cells = (f"{100 * score:.1f}" for score in scores)
            yield name, f"{len(data.y_train):,}", *cells, f"{model.alpha_:g}"


def seconds(args: argparse.Namespace) -> Iterator[Row]:
    """To learn and save, on CIFAR-100."""
    whole = Data.read(CIFAR)

    def timed(data: Data, tune: bool) -> float:
        started, path = time.perf_counter(), args.scratch / "timed.gram"
        learner = Learner(n_components=args.components, tune=tune)
        learner.learn(data.x_train, data.y_train)
        learner.save(path)
        taken = time.perf_counter() - started
        path.unlink()
        return taken

    timed(drawn(whole, "600", 0), False)  # This one pays for the imports.
    for rows in args.rows:
        untuned, tuned = (timed(drawn(whole, str(rows), 0), tune) for tune in (False, True))
        yield f"{rows:,}", *(f"{each:.2f}" for each in (untuned, tuned))


TABLES: Tables = {
    "classes": (classes, ("data", "rows", "untuned", "tuned", "logistic", "alpha, balance")),
    "rare": (rare, ("data", "new class: untuned / tuned", "5 and 300: untuned / tuned / logistic")),
    "unsure": (unsure, ("data", "1 class", "2", "5", "50")),
    "tags": (tags, ("data", "untuned", "tuned", "logistic")),
    "numbers": (numbers, ("data", "rows", "untuned", "tuned", "linear ridge", "alpha")),
    "seconds": (seconds, ("rows", "untuned", "tuned")),
}


def main(argv: list[str] | None = None) -> None:
    parser = parser_for("tuning", __doc__, TABLES)
    parser.add_argument("--components", type=int, default=10_000, metavar="R")
    parser.add_argument("--sets", nargs="+", metavar="NAME", help="as the tables name them")
    parser.add_argument("--validation", action="store_true", help="leave the test sets alone")
    parser.add_argument(
        "--rows", nargs="+", type=int, default=[500, 2000, 9000, 50_000], help="to time"
    )
    parser.add_argument("--scratch", type=Path, help="keep the peer's answers here")
    args = parser.parse_args(argv)
    with tempfile.TemporaryDirectory() as folder:
        args.scratch = args.scratch or Path(folder)
        print_tables(TABLES, args)


if __name__ == "__main__":
    main()
