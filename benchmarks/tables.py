"""Measure whole rows and their error bars, beside a linear model and gradient boosting."""

import argparse
import json
import math
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegressionCV, RidgeCV
from sklearn.metrics import accuracy_score, r2_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, OrdinalEncoder, StandardScaler

from gram_mlx import Files, Learner

from .data import SHARED
from .report import Row, Tables, parser_for, print_tables
from .sets import MINILM, minilm

TEXTS = ["Title", "Review Text"]
#: The intervals' peer calibrates on this share of the rows, and learns from the rest.
CALIBRATION_SHARE = 0.25


class Problem(NamedTuple):
    """The target is the column "label"."""

    train: pd.DataFrame
    test: pd.DataFrame
    task: str = "classes"


def headerless(name: str) -> pd.DataFrame:
    frame = pd.read_csv(SHARED / "tables" / name, header=None, skipinitialspace=True)
    return frame.set_axis([*(f"x{at}" for at in frame.columns[:-1]), "label"], axis=1)


def split(frame: pd.DataFrame, task: str) -> Problem:
    train = frame.sample(frac=2 / 3, random_state=0)
    return Problem(train, frame.drop(train.index), task)


def adult() -> Problem:
    test = headerless("adult-test.csv")
    return Problem(headerless("adult-train.csv"), test.assign(label=test["label"].str.rstrip(".")))


def housing() -> Problem:
    frame = pd.read_csv(SHARED / "tables" / "california_housing.csv")
    return split(frame.rename(columns={"MedHouseVal": "label"}), "numbers")


def bikes() -> Problem:
    frame = pd.read_csv(SHARED / "tables" / "bike_sharing.csv", parse_dates=["date"])
    frame = frame.drop(columns=["instant", "casual", "registered"])
    return split(frame.rename(columns={"cnt": "label"}), "numbers")


def reviews(*without: str, target: str = "Recommended IND", task: str = "classes") -> Problem:
    halves = (pd.read_csv(SHARED / "reviews" / f"{half}.csv") for half in ("train", "test"))
    train, test = (
        half.drop(columns=["Unnamed: 0", "Clothing ID", *without])
        .dropna(subset="Review Text")
        .rename(columns={target: "label"})
        for half in halves
    )
    return Problem(train, test, task)


PROBLEMS = {
    "Adult": adult,
    "German credit": lambda: split(headerless("german.csv"), "classes"),
    "abalone": lambda: split(headerless("abalone.csv"), "numbers"),
    "California housing": housing,
    "bike sharing": bikes,
    "reviews": reviews,
    "reviews without Rating": lambda: reviews("Rating"),
    "reviews' Rating": lambda: reviews("Recommended IND", target="Rating", task="numbers"),
}


def score(problem: Problem, predicted: Any) -> float:
    """Accuracy or R², times 100."""
    if problem.task == "numbers":
        return 100 * r2_score(problem.test["label"], predicted)
    return 100 * accuracy_score(problem.test["label"].astype(str), np.array(predicted, str))


def ours(problem: Problem, components: int, **reading: Any) -> float:
    learner = Learner(MINILM, task=problem.task, n_components=components)
    with tempfile.TemporaryDirectory() as folder:
        train, test = Path(folder, "train.csv"), Path(folder, "test.csv")
        problem.train.to_csv(train, index=False)
        problem.test.drop(columns="label").to_csv(test, index=False)
        learner.learn(Files(train, **reading))
        return score(problem, learner.predict(test))


def for_peers(frame: pd.DataFrame) -> pd.DataFrame:
    """The peers get the same embeddings of texts as we do, and the same parts of dates."""
    columns: dict[str, Any] = {}
    for name, column in frame.drop(columns="label").items():
        if name in TEXTS:
            vectors = minilm(column.fillna("none"))
            columns |= {f"embedding {name} {at}": values for at, values in enumerate(vectors.T)}
        elif column.dtype.kind == "M":
            parts = ("hour", "day_of_week", "day", "month")
            columns |= {part: getattr(column.dt, part).to_numpy() for part in parts}
            columns["time"] = column.astype("int64").to_numpy()
        else:
            columns[name] = (column if column.dtype.kind in "if" else column.fillna("")).to_numpy()
    return pd.DataFrame(columns)


def peers(problem: Problem) -> list[float]:
    train, test = for_peers(problem.train), for_peers(problem.test)
    categories = [name for name in train if train[name].dtype.kind not in "if"]
    numbers = [name for name in train if name not in categories and "embedding" not in name]
    one_hot = make_column_transformer(
        (OneHotEncoder(handle_unknown="ignore", sparse_output=False), categories),
        (make_pipeline(SimpleImputer(add_indicator=True), StandardScaler()), numbers),
        remainder="passthrough",
    )
    ordinal = OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=np.nan)
    coded = make_column_transformer((ordinal, categories), remainder="passthrough")
    if problem.task == "numbers":
        linear, boosting = RidgeCV(np.logspace(-3, 3, 13)), HistGradientBoostingRegressor
    else:
        linear = LogisticRegressionCV(Cs=np.logspace(-2, 2, 9), max_iter=1000)
        boosting = HistGradientBoostingClassifier
    trees = boosting(categorical_features=list(range(len(categories))) or None, random_state=0)
    models = make_pipeline(one_hot, linear), make_pipeline(coded, trees)
    return [score(problem, m.fit(train, problem.train["label"]).predict(test)) for m in models]


def quality(args: argparse.Namespace) -> Iterator[Row]:
    kept = json.loads(args.peers.read_text()) if args.peers and args.peers.exists() else {}
    results = []
    for name in args.tables:
        problem = PROBLEMS[name]()
        if name not in kept:
            kept[name] = peers(problem)
            if args.peers:
                args.peers.write_text(json.dumps(kept))
        results.append([*kept[name], ours(problem, args.components)])
        yield name, f"{len(problem.train):,}", *(f"{figure:.1f}" for figure in results[-1])
    yield "mean", "", *(f"{figure:.1f}" for figure in np.mean(results, axis=0))


def noise(args: argparse.Namespace) -> Iterator[Row]:
    """The reviews' text, alone and beside six random numbers and six random categories."""
    random, halves = np.random.default_rng(0), []
    for half in reviews()[:2]:
        numbers = {f"n{at}": random.normal(size=len(half)) for at in range(6)}
        codes = {f"c{at}": random.integers(3 + 8 * at, size=len(half)) for at in range(6)}
        words = {name: [f"kind{code}" for code in column] for name, column in codes.items()}
        halves.append(half[["Review Text", "label"]].assign(**numbers, **words))
    train, test = halves
    for rows, draws in ((200, 10), (len(train), 1)):
        problems = [Problem(train[at * rows :][:rows], test) for at in range(draws)]
        alone = np.array([ours(p, args.components, text_column="Review Text") for p in problems])
        beside = np.array([ours(p, args.components) for p in problems])
        figures = alone.mean(), beside.mean(), (alone - beside).max()
        yield f"{rows:,}", draws, *(f"{figure:.1f}" for figure in figures)


def speed(args: argparse.Namespace) -> Iterator[Row]:
    """`gram-mlx learn` on Adult, and on ten copies of it that differ in one column."""
    train = adult().train
    for copies in args.copies:
        frame = pd.concat(train.assign(x2=train["x2"] + copy) for copy in range(copies))
        with tempfile.TemporaryDirectory() as folder:
            frame.to_csv(Path(folder, "adult.csv"), index=False)
            started = time.perf_counter()
            command = ["learn", "adult.gram", "adult.csv", "--components", str(args.components)]
            job = subprocess.Popen(
                [sys.executable, "-m", "gram_mlx", *command], cwd=folder, stdout=subprocess.DEVNULL
            )
            _, status, usage = os.wait4(job.pid, 0)
            seconds = time.perf_counter() - started
        if status:
            raise RuntimeError("`gram-mlx learn` failed")
        started = time.perf_counter()
        columns = for_peers(frame)
        columns = columns.astype(dict.fromkeys(columns.select_dtypes(exclude="number"), "category"))
        HistGradientBoostingClassifier().fit(columns, frame["label"])
        boosting = time.perf_counter() - started
        megabytes = usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)
        yield f"{len(frame):,}", f"{seconds:.1f}", f"{megabytes:,.0f}", f"{boosting:.1f}"


def our_intervals(train: pd.DataFrame, test: pd.DataFrame, components: int) -> tuple[float, ...]:
    """The share of labels covered, the mean width, and the share of rows that are unsure."""
    learner = Learner(MINILM, task="numbers", n_components=components)
    learner.learn(train, "label")
    found = learner.predict_frame(test.drop(columns="label"))
    low, high = found["label_low"], found["label_high"]
    return test["label"].between(low, high).mean(), (high - low).mean(), found["unsure"].mean()


def conformal(
    x: np.ndarray, y: np.ndarray, x_test: np.ndarray, y_test: np.ndarray
) -> tuple[float, float]:
    held = round(CALIBRATION_SHARE * len(y))
    model = HistGradientBoostingRegressor(random_state=0).fit(x[held:], y[held:])
    errors = np.sort(np.abs(model.predict(x[:held]) - y[:held]))
    reach = errors[math.ceil(0.9 * (held + 1)) - 1]
    return float(np.mean(np.abs(model.predict(x_test) - y_test) <= reach)), 2 * reach


def intervals(args: argparse.Namespace) -> Iterator[Row]:
    """The 90% intervals, beside split conformal prediction round gradient boosting."""
    for name in args.tables:
        train, test, task = PROBLEMS[name]()
        if task != "numbers":
            continue
        if args.validation:
            train, test, _ = split(train, task)
        x = pd.get_dummies(for_peers(pd.concat([train, test]))).to_numpy(float)
        x_test, y, y_test = x[len(train) :], train["label"].to_numpy(), test["label"].to_numpy()
        for rows in sorted({min(rows, len(train)) for rows in args.rows}):
            results = []
            for seed in range(5 if rows < len(train) else 1):
                at = np.random.default_rng(seed).permutation(len(train))[:rows]
                theirs = conformal(x[at], y[at], x_test, y_test)
                results.append([*our_intervals(train.iloc[at], test, args.components), *theirs])
            covered, width, unsure, their_covered, their_width = np.array(results).T
            yield (
                *(name, f"{rows:,}", f"{covered.mean():.1%}"),
                f"{covered.min():.1%} to {covered.max():.1%}" if len(covered) > 1 else "",
                *(f"{their_covered.mean():.1%}", f"{width.mean() / their_width.mean():.2f}"),
                f"{unsure.mean():.1%}",
            )


TABLES: Tables = {
    "quality": (quality, ("table", "rows", "linear model", "gradient boosting", "gram-mlx")),
    "noise": (noise, ("rows", "draws", "the text alone", "with 12 useless columns", "worst loss")),
    "intervals": (
        intervals,
        ("table", "rows", "covered", "by draw", "peer covers", "width / peer's", "unsure"),
    ),
    "speed": (speed, ("rows", "gram-mlx learn, s", "peak memory, MB", "boosting's fit, s")),
}


def main(argv: list[str] | None = None) -> None:
    parser = parser_for("tables", __doc__, TABLES)
    parser.add_argument("--components", type=int, default=10_000, metavar="R")
    parser.add_argument("--tables", nargs="+", choices=PROBLEMS, default=PROBLEMS, metavar="NAME")
    parser.add_argument("--copies", nargs="+", type=int, default=(1, 10), help="of Adult, to time")
    parser.add_argument("--peers", type=Path, metavar="FILE.json", help="keep their scores here")
    parser.add_argument("--rows", nargs="+", type=int, default=[500, 100_000], help="for intervals")
    parser.add_argument("--validation", action="store_true", help="of intervals, on training rows")
    print_tables(TABLES, parser.parse_args(argv))


if __name__ == "__main__":
    main()
