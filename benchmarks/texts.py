"""Classify raw texts with default settings: by encoder, by names and examples, and against SetFit.

The first run encodes for about half an hour of processor time. Later ones use the cache.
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
from .report import table
from .sets import MINILM, TEXTS

E5, MULTILINGUAL = DEFAULT.split("+")
SHOTS = (1, 8, 50)
DRAWS = 3
#: So many classes of a set take their turn as the new one.
NEW_CLASSES = 7
#: SetFit's time grows with the classes, so it gets this many of the largest of these sets.
SETFIT_CLASSES = {"SST-2": 2, "ratings": 5, "Banking77": 10, "SIB-200, English": 7}

Table = Iterator[Sequence[object]]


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


def by_encoder(sets: dict[str, Data]) -> Table:
    yield "accuracy", "rows", "the default", "e5", "multilingual MiniLM", "MiniLM, cut", "TF-IDF"
    for name, data in sets.items():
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


def by_names(sets: dict[str, Data]) -> Table:
    yield "accuracy", "names alone", *(f"{shots} a class: without / with names" for shots in SHOTS)
    for name, data in sets.items():
        names = sorted(set(data.y_train))
        cells = [f"{accuracy(taught(data.shots(0), names), data):.1f}"]
        for shots in SHOTS:
            draws = [data.sample(seed=seed).shots(shots) for seed in range(DRAWS)]
            draws = draws[:1] if len(draws[0].y_train) == len(data.y_train) else draws
            means = (np.mean([accuracy(taught(d, n), d) for d in draws]) for n in ((), names))
            cells.append("{:.1f} / {:.1f}".format(*means))
        yield name, *cells


def new_class(sets: dict[str, Data]) -> Table:
    """Each class in turn joins all the rows of the others, by its name or by its first example."""
    yield "F1 of a new class", "by its name", "by one example"
    for name, data in sets.items():
        scores = []
        for new in np.random.default_rng(0).permutation(sorted(set(data.y_train)))[:NEW_CLASSES]:
            others, first = data.y_train != new, np.argmax(data.y_train == new)
            by_name = taught(data.trained_on(others), [str(new)])
            by_example = taught(data.trained_on(others | (np.arange(len(others)) == first)))
            found = (answers(learner, data) == new for learner in (by_name, by_example))
            scores.append([f1_score(data.y_test == new, each) for each in found])
        yield name, *(f"{score:.2f}" for score in np.mean(scores, axis=0))


def against_setfit(sets: dict[str, Data]) -> Table:
    """Processor time counts from a loaded encoder to a model that answers, with no cache."""
    yield "8 a class", "classes", "ours, with names", "SetFit", "processor s: ours", "SetFit"
    for name in [name for name in SETFIT_CLASSES if name in sets]:
        data = few_classes(sets[name], SETFIT_CLASSES[name])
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


PARTS = {"encoders": by_encoder, "names": by_names, "new": new_class, "setfit": against_setfit}


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.texts", description=__doc__)
    parser.add_argument(
        "--only", nargs="+", choices=PARTS, default=[*PARTS][:-1], help="setfit needs SetFit"
    )
    parser.add_argument("--sets", nargs="+", choices=TEXTS, default=[*TEXTS])
    parser.add_argument("--validation", action="store_true", help="leave the test rows alone")
    args = parser.parse_args(argv)
    sets = {name: TEXTS[name]() for name in args.sets}
    if args.validation:
        sets = {name: data.validation(every=3) for name, data in sets.items()}
    for part in args.only:
        header, *rows = PARTS[part](sets)
        print(table(list(map(str, header)), rows), end="\n\n", flush=True)


if __name__ == "__main__":
    main()
