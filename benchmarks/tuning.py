"""Measure a tuned model beside an untuned one, and beside cross-validated logistic regression."""

import argparse
import tempfile
import time
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.linear_model import LogisticRegression, RidgeCV
from sklearn.metrics import f1_score
from sklearn.model_selection import StratifiedKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from gram_mlx import GramClassifier, GramRegressor, GramTagger, Learner

from . import sets, tags
from .data import Data, unit_rows
from .quality import calibration_error, validation
from .report import table

#: Each size of training set, and how many are drawn.
SIZES = {"8 a class": 3, "500": 3, "all": 1}
#: The peer's values of C, for rows of unit length and for standardised columns.
STRENGTHS = {"l2": np.logspace(-1, 4, 11), "standard": np.logspace(-3, 2, 11)}
RARE_DRAWS = 10
MANY_CLASSES = ("digits", "Fashion-MNIST", "Banking77", "CIFAR-100")

Row = Sequence[object]


def chosen_sets(args: argparse.Namespace, known: sets.Sets) -> Iterator[tuple[str, str, Data]]:
    for name, (scaling, read) in known.items():
        if name in (args.sets or known):
            data = read(args.scratch)
            yield name, scaling, validation(data) if args.validation else data


def trained_on(data: Data, rows: np.ndarray) -> Data:
    return replace(data, x_train=data.x_train[rows], y_train=data.y_train[rows])


def drawn(data: Data, size: str, seed: int) -> Data:
    order = np.random.default_rng(seed).permutation(len(data.y_train))
    if size == "8 a class":
        return trained_on(data, order).shots(8)
    return data if size == "all" else trained_on(data, order[: int(size)])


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
    return trained_on(data, np.r_[order[is_rare][:5], order[~is_rare][:others]])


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
            train, test = np.isin(whole.y_train, taught), np.isin(whole.y_test, taught)
            data = Data(
                whole.x_train[train], whole.y_train[train], whole.x_test[test], whole.y_test[test]
            )
            among.append(rare_f1(with_few(data, taught[0], 2000, seed), taught[0], scaling, args))
            data = replace(
                whole, y_train=whole.y_train == taught[0], y_test=whole.y_test == taught[0]
            )
            data = with_few(data, True, 300, seed)
            x, x_test = scaled(data, scaling)
            peer = LogisticRegression(class_weight="balanced").fit(x, data.y_train).predict(x_test)
            against.append([*rare_f1(data, True, scaling, args), f1_score(data.y_test, peer)])
        yield name, *(" / ".join(f"{f1:.2f}" for f1 in np.mean(r, 0)) for r in (among, against))


def unsure(args: argparse.Namespace) -> Iterator[Row]:
    """The share flagged, of untaught classes / of taught, with 30 examples of each of five."""
    for name, scaling, whole in chosen_sets(args, {n: sets.CLASSES[n] for n in MANY_CLASSES}):
        runs = []
        for seed in range(5):
            taught = np.random.default_rng(seed).permutation(np.unique(whole.y_train))[:5]
            data = trained_on(whole, np.isin(whole.y_train, taught)).shots(30)
            models = [ours(GramClassifier, data, scaling, args)]
            models += [
                ours(GramClassifier, data, scaling, args, alpha=a).set_params(tune=True)
                for a in (0.01, 1, 10)
            ]
            is_known = np.isin(data.y_test, taught)
            sides = [data.x_test[~is_known][::5], data.x_test[is_known][:1000]]
            runs.append([[model.unsure(side).mean() for side in sides] for model in models])
        yield name, *("{:.0%} / {:.0%}".format(*pair) for pair in np.mean(runs, axis=0))


def others(args: argparse.Namespace) -> Iterator[Row]:
    """Micro F1 for tags, and R² for numbers."""
    known = {"Debtags": ("l2", lambda folder: tags.debtags(folder / "debtags.npz")), **sets.NUMBERS}
    for name, scaling, whole in chosen_sets(args, known):
        is_tagged = whole.y_train.ndim == 2
        for size in ("50", "500", "all"):
            data = drawn(whole, size, 0)
            model = ours(GramTagger if is_tagged else GramRegressor, data, scaling, args)
            test = data.x_test, data.y_test
            scores = [model.score(*test), model.set_params(tune=True).score(*test)]
            if not is_tagged:
                steps = [StandardScaler()] if scaling == "standard" else []
                peer = make_pipeline(*steps, RidgeCV(np.logspace(-3, 3, 13)))
                scores.append(peer.fit(data.x_train.astype(float), data.y_train).score(*test))
            cells = [f"{100 * score:.1f}" for score in scores] + [""] * is_tagged
            yield name, f"{len(data.y_train):,}", *cells, f"{model.alpha_:g}"


def seconds(args: argparse.Namespace) -> Iterator[Row]:
    """To learn and save, on CIFAR-100."""
    whole = sets.CLASSES["CIFAR-100"][1](args.scratch)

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
        yield f"{rows:,}", *(f"{each:.2f}" for each in (untuned, tuned, 1.25 * untuned + 2))


TABLES = {
    "classes": (classes, ("data", "rows", "untuned", "tuned", "logistic", "alpha, balance")),
    "rare": (rare, ("data", "new class: untuned / tuned", "5 and 300: untuned / tuned / logistic")),
    "unsure": (unsure, ("data", "untuned", "tuned, given alpha 0.01", "1", "10")),
    "others": (others, ("data", "rows", "untuned", "tuned", "linear ridge", "alpha")),
    "seconds": (seconds, ("rows", "untuned", "tuned", "a quarter more, plus 2 s")),
}


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.tuning", description=__doc__)
    parser.add_argument("--only", nargs="+", choices=TABLES, default=TABLES, help="tables to make")
    parser.add_argument("--sets", nargs="+", choices={*sets.CLASSES, *sets.NUMBERS, "Debtags"})
    parser.add_argument("--validation", action="store_true", help="leave the test sets alone")
    parser.add_argument("--components", type=int, default=10_000, metavar="R")
    parser.add_argument(
        "--rows", nargs="+", type=int, default=[500, 2000, 9000, 50_000], help="to time"
    )
    parser.add_argument("--scratch", type=Path, help="keep vectors and the peer's answers here")
    args = parser.parse_args(argv)
    with tempfile.TemporaryDirectory() as folder:
        args.scratch = args.scratch or Path(folder)
        for name in args.only:
            measure, header = TABLES[name]
            print(f"{name}\n\n{table(header, measure(args))}\n", flush=True)


if __name__ == "__main__":
    main()
