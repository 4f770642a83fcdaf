"""`Learner` in scikit-learn's own tools, on raw inputs."""

import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.metrics import f1_score, r2_score
from sklearn.model_selection import GridSearchCV, cross_val_predict, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, MultiLabelBinarizer

from gram_mlx import Learner

pytestmark = pytest.mark.filterwarnings("error")
WORDS = ["red", "green", "big", "small"]
TEXTS = [f"a {WORDS[at % 2]} and {WORDS[2 + at // 2 % 2]} thing {at}" for at in range(36)]
LABELS = {
    "classes": [text.split()[1] for text in TEXTS],
    "tags": [["red"] * ("red" in text) + ["big"] * ("big" in text) for text in TEXTS],
    "numbers": [2.5 * ("red" in text) + ("big" in text) for text in TEXTS],
}


class Words:
    tag = "words"

    def encode(self, items):
        texts = [x.read_text() if isinstance(x, Path) else x for x in items]
        return np.array([[word in text for word in WORDS] + [len(text) / 99] for text in texts])


def as_paths():
    for at, text in enumerate(TEXTS):
        Path(f"{at}.png").write_text(text)
    return [Path(f"{at}.png") for at in range(len(TEXTS))]


def as_frame():
    colours, sizes = zip(*(text.split()[1:4:2] for text in TEXTS), strict=True)
    sizes = [9.5 * (size == "big") + at / 99 for at, size in enumerate(sizes)]
    return pd.DataFrame({"colour": colours, "size": sizes}, index=range(100, 136))


def new(task="classes", **settings):
    return Learner(Words(), task=task, **{"n_components": 64} | settings)


@pytest.mark.parametrize("task", LABELS)
@pytest.mark.parametrize("make", [lambda: TEXTS, lambda: pd.Series(TEXTS), as_paths, as_frame])
def test_cross_validation(task, make):
    learner = Learner(task=task, n_components=64) if make is as_frame else new(task)
    assert cross_val_score(learner, make(), LABELS[task], cv=3, error_score="raise").min() > 0.9


@pytest.mark.parametrize("task", LABELS)
def test_a_search_over_a_pipeline(task):
    lower = FunctionTransformer(lambda texts: [text.lower() for text in texts])
    grid = {"learner__n_components": [1, 64], "learner__alpha": [0.01]}
    search = GridSearchCV(make_pipeline(lower, new(task)), grid, cv=3, error_score="raise")
    search.fit([text.upper() for text in TEXTS], LABELS[task])
    expected = new(task, alpha=0.01).fit(TEXTS, LABELS[task])
    assert search.best_estimator_[-1].digest() == expected.digest()
    assert search.predict(["A BIG RED ONE"]) == expected.predict(["a big red one"])


def test_scorers_that_need_probabilities():
    y = np.array(LABELS["classes"])
    assert cross_val_score(new(), TEXTS, y, cv=3, scoring="roc_auc").min() == 1
    assert cross_val_predict(new(), TEXTS, y, cv=3, method="predict_proba").shape == (36, 2)


def test_score_is_scikit_learns_figure():
    tagger, regressor = (new(task).fit(TEXTS, LABELS[task]) for task in ("tags", "numbers"))
    tags, numbers = (LABELS[task][1:] + LABELS[task][:1] for task in ("tags", "numbers"))
    matrix = MultiLabelBinarizer(classes=["big", "red"]).fit_transform
    expected = f1_score(matrix(tags), matrix(tagger.predict(TEXTS)), average="micro")
    assert tagger.score(TEXTS, tags) == pytest.approx(expected)
    expected = r2_score(numbers, regressor.predict(TEXTS))
    assert regressor.score(TEXTS, numbers) == pytest.approx(expected)


def test_fit_starts_afresh_or_changes_nothing():
    learner = new().fit(TEXTS[:4], list("wxyz")).fit(TEXTS, LABELS["classes"])
    with pytest.raises(ValueError, match="label"):
        learner.fit(TEXTS, ["too few"])
    assert learner.digest() == new().fit(TEXTS, LABELS["classes"]).digest()


@pytest.mark.parametrize("way", ["as made", "loaded", "pickled", "like"])
def test_a_clone_has_the_settings_and_no_examples(way):
    original = learner = new("tags", gamma=2, alpha=0.5).fit(TEXTS, LABELS["tags"])
    if way == "like":
        learner = pickle.loads(pickle.dumps(Learner(Words(), like=learner)))
    elif way != "as made":
        learner.save("m.gram")
        learner = Learner.load("m.gram", Words())
        learner = pickle.loads(pickle.dumps(learner)) if way == "pickled" else learner
    copy = clone(learner.set_params(**learner.get_params()))
    assert copy.classes == []
    assert copy.fit(TEXTS, LABELS["tags"]).info() == original.info()


def test_set_params_on_a_fitted_learner():
    learner = new().fit(TEXTS, LABELS["classes"]).set_params(alpha=3, n_components=32)
    assert (learner.info().settings["alpha"], learner.info().settings["n_components"]) == (3, 64)
    assert learner.fit(TEXTS, LABELS["classes"]).info().settings["n_components"] == 32
    with pytest.raises(ValueError, match="alpah"):
        learner.set_params(alpah=1)
