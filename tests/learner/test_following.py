"""Whatever a model held, `sync` leaves the model that a fresh `learn` makes."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gram_mlx import GramRegressor, GramTagger, Learner

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

POOL = np.random.default_rng(0).normal(size=(6, 32))
LABELS = {
    "classes": st.sampled_from("abc"),
    "tags": st.lists(st.sampled_from("abc"), unique=True, max_size=2),
    "numbers": st.sampled_from([0.5, -2.0, 1e6]),
}


def data_sets(task):
    """Few vectors, labels and ids, so that copies and clashes are common."""
    row = st.tuples(st.integers(0, 5), LABELS[task], st.sampled_from("stuvwxyz"))
    rows = st.lists(row, min_size=2, max_size=8, unique_by=lambda row: row[2])
    rows = rows.filter(lambda rows: rows[0][0] != rows[1][0])
    return rows.map(lambda rows: (POOL[[r[0] for r in rows]], *list(zip(*rows, strict=True))[1:]))


@pytest.mark.parametrize("scaling", ["l2", "standard"])
@pytest.mark.parametrize("task", LABELS)
@settings(max_examples=15)
@given(st.data())
def test_sync_equals_a_fresh_learn(task, scaling, drawn):
    learner, held = Learner(task=task, n_components=8, scaling=scaling), 0
    for X, labels, ids in drawn.draw(st.lists(data_sets(task), min_size=2, max_size=3)):
        change = learner.sync(X, list(labels), ids, confirm=True)
        fresh = Learner(task=task, n_components=8, scaling=scaling)
        fresh.learn(X, list(labels), ids)
        assert learner.digest() == fresh.digest()
        assert change.added + change.moved + change.already_known == len(X) == change.examples
        assert change.removed + change.moved + change.already_known == held
        assert learner.forget(ids=set(ids), dry_run=True).removed == (held := len(X))
        assert learner.sync(X, list(labels), ids).edits == []


def test_a_tagger_learns_forgets_and_drops_a_tag(data):
    X, y, ids = data
    tags = [[label, "even"] if row % 2 == 0 else [label] for row, label in enumerate(y.tolist())]
    learner = Learner(task="tags", n_components=256)
    assert learner.learn(X, tags, ids).new_classes == ["a", "b", "c", "even"]
    assert learner.digest() == GramTagger(256).fit(X, tags).digest()
    assert [found[0] for found in learner.predict(X)] == y.tolist()
    assert learner.forget(label="a").removed == 10
    assert learner.relabel({"even": None, "b": "bee"}).removed_classes == ["b", "even"]
    assert learner.digest() == GramTagger(256).fit(X[10:], [["bee"]] * 10 + [["c"]] * 10).digest()


@pytest.mark.parametrize("keep", [True, False])
@pytest.mark.parametrize("columns", [0, slice(2)])
def test_a_regressor_learns_nothing_twice_and_forgets(data, keep, columns):
    X = data[0]
    y = X[:, columns] * 3.5
    learner = Learner(task="numbers", n_components=64, keep_examples=keep, tune=False)
    learner.learn(X[:20], y[:20])
    assert learner.learn(X, y).already_known == 20
    assert learner.forget(X[:5], y[:5]).removed == 5
    joint = GramRegressor(64).fit(X[5:], y[5:])
    assert learner.digest() == joint.digest()
    np.testing.assert_allclose(learner.predict(X), joint.predict(X))
    with pytest.raises(ValueError, match="no classes"):
        learner.relabel({0: 1})
