"""Labels and ids mean the same however they are given, and in whatever order."""

import sys
from itertools import permutations
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from gram_mlx import GramClassifier, GramTagger, Learner

X = np.random.default_rng(0).normal(size=(8, 32))
MATRIX = [[1, 0, 1], [0, 1, 0], [0, 0, 1], [1, 1, 0]]


def new(**given):
    return Learner(n_components=16, **given)


@pytest.mark.parametrize(
    ("labels", "classes"),
    [
        (["1.0", "2.0", "1.5", "1.0"], ["1", "1.5", "2"]),
        (["TRUE", "true", "False", "no"], ["False", "True", "no"]),
        ([1, 2, "x", "2.0"], ["1", "2", "x"]),
        ([1, "2", "3.0", 3], [1, 2, 3]),
        ([True, "false", 1, "0"], [False, True]),
        ([7, "007", 7.0, "7"], ["007", "7"]),
    ],
)
def test_one_model_for_any_order_and_split(labels, classes):
    digests = set()
    for order in map(list, permutations(range(4))):
        split, merged, rest = new(), new(), new()
        for learner, part in [
            (split, order[:2]),
            (split, order[2:]),
            (merged, order[:1]),
            (rest, order[1:]),
        ]:
            learner.learn(X[part], [labels[at] for at in part])
        merged.merge(rest)
        for learner in (split, merged):
            assert (learner.classes, type(learner.classes[0])) == (classes, type(classes[0]))
            digests.add(learner.digest())
    assert len(digests) == 1


def test_integers_come_back_when_the_text_label_goes():
    learner = new()
    learner.learn(X[:3], [1, 2, "x"], ids=range(3))
    learner.save("m")
    forgetting, correcting = Learner.load("m"), Learner.load("m")
    forgetting.forget(label="x")
    assert forgetting.digest() == GramClassifier(16).fit(X[:2], [1, 2]).digest()
    assert correcting.correct(2, 5).new_classes == [5]
    assert correcting.classes == [1, 2, 5]


def test_a_change_of_type_that_is_not_applied_leaves_the_classes():
    learner = new()
    learner.learn(X[:2], [1, 2], ids=["a", "b"])
    learner.sync(X[:3], [1, 2, "x"], dry_run=True)
    with pytest.raises(ValueError, match="no example with the id c"):
        learner.correct(["a", "c"], ["x", "y"])
    assert learner.classes == [1, 2]


def test_sync_moves_nothing_after_pandas_has_respelled_the_labels():
    table = pd.DataFrame(X[:4]).add_prefix("c").assign(label=["1", "2.5", "TRUE", "1"])
    table.to_csv("data.csv", index=False)
    learner = new(scaling="l2")
    learner.learn("data.csv")
    table.assign(label=["1.0", "2.5", "True", "1.0"]).to_csv("data.csv", index=False)
    assert learner.sync("data.csv").edits == []


def test_a_class_keeps_the_spelling_that_it_is_given():
    learner = new()
    learner.learn(X[:2], ["true", "false"])
    learner.relabel({"True": "true"})
    learner.learn(X[2:3], ["TRUE"])
    assert learner.info().counts == {"False": 1, "true": 2}


@pytest.mark.parametrize(
    "form", [np.array, list, pd.DataFrame, pd.Series, lambda rows: np.array(rows, bool)]
)
def test_a_matrix_of_zeros_and_ones_has_a_tag_a_column(form):
    learner = new(task="tags")
    learner.learn(X[:4], form(MATRIX))
    wanted = GramTagger(16).fit(X[:4], [{0, 2}, {1}, {2}, {0, 1}]).digest()
    assert learner.digest() == GramTagger(16).fit(X[:4], form(MATRIX)).digest() == wanted


def test_a_matrix_follows_the_names_of_its_frame_or_the_model():
    learner = new(task="tags")
    learner.learn(X[:4], pd.DataFrame(MATRIX, columns=["c", "a", "b"]))
    learner.learn(X[4:5], np.array([[1, 0, 0]]))
    assert learner.info().counts == {"a": 3, "b": 2, "c": 2}


@pytest.mark.parametrize(("task", "labels"), [("tags", [["a"]] * 8), ("numbers", range(8))])
def test_reading_the_estimator_changes_nothing(task, labels):
    learner = new(task=task)
    learner.learn(X[:4], list(labels)[:4])
    view = learner.estimator
    assert learner.learn(X[4:], list(labels)[4:]).added == 4
    assert view.digest() == learner.digest() == type(view)(16).fit(X, list(labels)).digest()


@pytest.mark.filterwarnings("error")
def test_missing_ids_are_made_and_a_numpy_id_is_an_id():
    learner = new()
    learner.learn(X[:4], list("abab"), ids=[None, np.nan, 3, None])
    assert [each.id[:3] for each in learner.examples()] == ["ex-", "ex-", "3", "ex-"]
    assert learner.forget(ids=np.int64(3)).removed == 1


def test_nothing_to_predict_gives_no_predictions():
    learner = new()
    learner.learn(X[:2], ["a", "b"])
    assert learner.predict([]) == list(learner.predictions(X[:0])) == []
    assert learner.predict_proba([]).shape == (0, 2)


def test_half_a_character_in_a_label_is_named():
    with pytest.raises(ValueError, match=r"Row 1 .* lone surrogate"):
        new().learn(X[:2], ["a", "caf\udce9"])


def test_a_target_of_minus_zero_in_a_file_is_zero():
    Path("a.csv").write_text("u,v,label\n1,2,-0.0\n2,1,1\n")
    learner = new(task="numbers", keep_examples=False, tune=False)
    learner.learn("a.csv")
    assert learner.forget(np.array([[1.0, 2]]), [0.0]).removed == 1


def test_merging_a_file_of_another_size_speaks_of_merging():
    other = Learner(n_components=8)
    other.learn(X[:2], ["a", "b"])
    other.save("other")
    with pytest.raises(ValueError, match=r"model to merge .*n_components=8"):
        new().merge("other")


def lines_run(call):
    """Work in Python, counted so that it does not depend on the machine."""
    count = 0

    def trace(frame, event, argument):
        nonlocal count
        count += 1
        return trace

    sys.settrace(trace)
    try:
        call()
    finally:
        sys.settrace(None)
    return count


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("case", ["copies", "sets of tags"])
def test_a_second_batch_takes_work_in_proportion_to_its_rows(case):
    def work(rows):
        random = np.random.default_rng(0)
        if case == "copies":
            vectors, labels = random.integers(0, 2, (rows, 3)), random.integers(0, 2, rows)
            learner = new()
        else:
            vectors = random.normal(size=(rows, 32))
            labels = list(map(set, random.integers(0, 200, (rows, 3)).tolist()))
            learner = new(task="tags", keep_examples=False)
        learner.learn(vectors, labels)
        work = lines_run(lambda: learner.learn(vectors, labels))
        assert learner.info().examples == rows
        return work

    assert work(2400) < 2.2 * work(1200)
