"""Classify raw texts with default settings: by encoder, by names and examples, and against SetFit.

The first run encodes for about half an hour of processor time. Later ones use the cache.
The table `setfit` is made only on request, since it needs SetFit.
"""

import argparse
import tempfile
import time
from collections.abc import Iterator, Sequence
from functools import cache
from typing import Any

import numpy as np
from sklearn.decomposition import KernelPCA
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegressionCV
from sklearn.metrics import f1_score
from sklearn.pipeline import make_pipeline

from gram_mlx import Learner
from gram_mlx.encoders import TextEncoder
from gram_mlx.encoders._text import CUT, DEFAULT, WHOLE

from .data import Data
from .report import Row, Tables, parser_for, print_tables
from .sets import MINILM, TEXTS

E5, MULTILINGUAL = DEFAULT.split("+")
SHOTS = (1, 8, 50)
DRAWS = 3
#: So many classes of a set take their turn as the new one.
NEW_CLASSES = 7
#: SetFit's time grows with the classes, so it gets this many of the largest of these sets.
SETFIT_CLASSES = {"SST-2": 2, "ratings": 5, "Banking77": 10, "SIB-200, English": 7}


@cache
def encoder(name: str) -> TextEncoder:
    """MiniLM cuts long texts, as sentence-transformers does."""
    made = TextEncoder(name)
    return TextEncoder.from_tag(made.tag.replace(WHOLE, CUT)) if name == MINILM else made


def taught(data: Data, names: Sequence[str] = (), name: str = DEFAULT, **given: Any) -> Learner:
    learner = Learner(encoder(name), **given)
    if len(names):
        learner.describe(list(names))
    if len(data.y_train):
        learner.learn(list(data.x_train), list(data.y_train))
    return learner


def answers(learner: Learner, data: Data) -> np.ndarray:
    """Unlike `predict`, `vectors` keeps what it encodes in the cache."""
    return np.array(learner.predict(learner.vectors(list(data.x_test))))


def accuracy(learner: Learner, data: Data) -> float:
    return 100 * float(np.mean(answers(learner, data) == data.y_test))


def by_encoder(args: argparse.Namespace) -> Iterator[Row]:
    for name, data in args.data.items():
        scores = [
            accuracy(taught(data, name=each), data) for each in (DEFAULT, E5, MULTILINGUAL, MINILM)
        ]
        yield name, len(data.y_train), *(f"{score:.1f}" for score in [*scores, tf_idf(data)])


def tf_idf(data: Data) -> float:
    """The better, on the test rows, of words and of character n-grams. C is cross-validated."""
    scores = []
    for units in ({}, {"analyzer": "char_wb", "ngram_range": (2, 5), "min_df": 2}):
        model = make_pipeline(
            TfidfVectorizer(sublinear_tf=True, **units),
            # With fewer rows than features, their kernel's root gives the same fit far sooner.
            KernelPCA(kernel="linear"),
            LogisticRegressionCV(Cs=[1, 10, 100, 1000], cv=3, scoring="accuracy", max_iter=300),
        )
        scores.append(100 * model.fit(data.x_train, data.y_train).score(data.x_test, data.y_test))
    return max(scores)


def by_names(args: argparse.Namespace) -> Iterator[Row]:
    for name, data in args.data.items():
        names = sorted(set(data.y_train))
        cells = [f"{accuracy(taught(data.shots(0), names), data):.1f}"]
        for shots in SHOTS:
            draws = [data.sample(seed=seed).shots(shots) for seed in range(DRAWS)]
            draws = draws[:1] if len(draws[0].y_train) == len(data.y_train) else draws
            means = (np.mean([accuracy(taught(d, n), d) for d in draws]) for n in ((), names))
            cells.append("{:.1f} / {:.1f}".format(*means))
        yield name, *cells


def new_class(args: argparse.Namespace) -> Iterator[Row]:
    """Each class in turn joins all the rows of the others, by its name or by its first example."""
    for name, data in args.data.items():
        scores = []
        for new in np.random.default_rng(0).permutation(sorted(set(data.y_train)))[:NEW_CLASSES]:
            others, first = data.y_train != new, np.argmax(data.y_train == new)
            by_name = taught(data.trained_on(others), [str(new)])
            by_example = taught(data.trained_on(others | (np.arange(len(others)) == first)))
            found = (answers(learner, data) == new for learner in (by_name, by_example))
            scores.append([f1_score(data.y_test == new, each) for each in found])
        yield name, *(f"{score:.2f}" for score in np.mean(scores, axis=0))


def against_setfit(args: argparse.Namespace) -> Iterator[Row]:
    """Processor time counts from a loaded encoder to a model that answers, with no cache."""
    for name in [name for name in SETFIT_CLASSES if name in args.data]:
        data = few_classes(args.data[name], SETFIT_CLASSES[name])
        (ours, our_time), (theirs, their_time) = with_names(data), setfit(data)
        yield (
            name,
            SETFIT_CLASSES[name],
            *(f"{x:.1f}" for x in (ours, theirs, our_time, their_time)),
        )


def few_classes(data: Data, count: int) -> Data:
    labels, sizes = np.unique(data.y_train, return_counts=True)
    return data.only(labels[np.argsort(-sizes)[:count]]).sample().shots(8)


def with_names(data: Data) -> tuple[float, float]:
    names = sorted(set(data.y_train))
    score = accuracy(taught(data, names), data)
    encoder(DEFAULT).encode(["This loads the networks."])
    started = time.process_time()
    taught(data, names, cache=False).predict(list(data.x_test[:1]))
    return score, time.process_time() - started


def setfit(data: Data) -> tuple[float, float]:
    """As in its paper: one epoch over 20 rounds of pairs, in batches of 16."""
    from datasets import Dataset
    from setfit import SetFitModel, Trainer, TrainingArguments

    train, test = ([f"query: {text}" for text in half] for half in (data.x_train, data.x_test))
    model = SetFitModel.from_pretrained(E5, device="cpu")
    with tempfile.TemporaryDirectory() as folder:
        settings = TrainingArguments(
            folder, num_iterations=20, save_strategy="no", report_to="none"
        )
        rows = Dataset.from_dict({"text": train, "label": list(data.y_train)})
        started = time.process_time()
        Trainer(model, settings, rows).train()
        seconds = time.process_time() - started
    return 100 * float(np.mean(np.array(model.predict(test)) == data.y_test)), seconds


TABLES: Tables = {
    "encoders": (
        by_encoder,
        ("accuracy", "rows", "the default", "e5", "multilingual MiniLM", "MiniLM, cut", "TF-IDF"),
    ),
    "names": (
        by_names,
        ("accuracy", "names alone", *(f"{shots} a class: without / with names" for shots in SHOTS)),
    ),
    "new": (new_class, ("F1 of a new class", "by its name", "by one example")),
    "setfit": (
        against_setfit,
        ("8 a class", "classes", "ours, with names", "SetFit", "processor s: ours", "SetFit"),
    ),
}


def main(argv: list[str] | None = None) -> None:
    parser = parser_for("texts", __doc__, TABLES)
    parser.set_defaults(only=["encoders", "names", "new"])
    parser.add_argument("--sets", nargs="+", choices=TEXTS, default=[*TEXTS])
    parser.add_argument("--validation", action="store_true", help="leave the test rows alone")
    args = parser.parse_args(argv)
    args.data = {name: TEXTS[name]() for name in args.sets}
    if args.validation:
        args.data = {name: data.validation(every=3) for name, data in args.data.items()}
    print_tables(TABLES, args)


if __name__ == "__main__":
    main()
