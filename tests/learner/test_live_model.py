"""A model in a running program: corrected, copied and rebuilt, while other threads predict."""

import copy
import pickle
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from gram_mlx import Learner


def taught(X, y, ids=None, n_components=64, **given):
    learner = Learner(n_components=n_components, **given)
    learner.learn(X, y, ids)
    return learner


def test_correct_is_one_step_and_says_what_moved(data):
    X, y, ids = data
    learner = taught(X, y, ids)
    assert not learner.correct("r0", "b", dry_run=True).applied
    change = learner.correct(["r0", "r1", "r29"], ["d", "a", "b"])
    assert (change.moved, change.already_known, change.new_classes) == (2, 1, ["d"])
    assert change.edits == [("r0", "a", "d"), ("r29", "c", "b")]
    y[[0, 29]] = "d", "b"
    assert learner.digest() == taught(X, y).digest()


@pytest.mark.parametrize(
    ("task", "ids", "labels", "message"),
    [
        ("classes", ["r0", "nobody"], ["b", "b"], "no example with the id nobody"),
        ("classes", ["r0", "r0"], ["b", "c"], "r0 is given two labels"),
        ("classes", ["r0", "r1"], ["b"], "one label for each"),
        ("classes", ["r0"], [" "], "is blank"),
        ("classes", ["r0"], [None], "is None"),
        ("numbers", ["r0"], [[1.0, 2.0]], "would mix 1 and 2 targets"),
    ],
)
def test_a_bad_correction_changes_nothing(data, task, ids, labels, message):
    X, y, own = data
    learner = taught(X, y if task == "classes" else X[:, 0], own, task=task)
    before = learner.digest()
    with pytest.raises(ValueError, match=message):
        learner.correct(ids, labels)
    assert learner.digest() == before


@pytest.mark.parametrize("size", [16, 64])
def test_the_saved_weights_are_those_of_a_fresh_solve(data, size):
    X, y, ids = data
    learner = taught(X, y, ids, size)
    for name in ("r3", "r14", "r25"):
        learner.predict(X)
        learner.forget(ids=name)
    learner.predict(X)
    learner.save("used")
    rest = np.delete(np.arange(30), [3, 14, 25])
    taught(X[rest], y[rest], np.array(ids)[rest], size).save("fresh")
    assert Path("used").read_bytes() == Path("fresh").read_bytes()


def test_predictions_do_not_wait_for_a_writer_and_then_see_its_change(data):
    X, y, ids = data
    learner = taught(X, y, ids)
    with ThreadPoolExecutor(1) as reader:

        def predicted():
            return reader.submit(learner.predict, X[:1]).result(timeout=60)

        def confirm(change):
            seen.append(predicted())
            return True

        seen = [predicted()]
        learner.forget(label="a", confirm=confirm)
        learner.forget(label="b", confirm=confirm)
        assert seen[:2] == [["a"], ["a"]]
        assert seen[2] != ["a"]
        assert predicted() == learner.predict(X[:1]) == ["c"]


def test_a_reader_sees_all_of_a_change_or_none(data):
    X, y, ids = data
    learner = taught(X, y, ids)

    def swap():
        for labels in ["ba", "ab"] * 10:
            learner.correct(ids[:20], np.repeat(list(labels), 10))
            assert learner.predict(X[[0, 10]]) == list(labels)

    with ThreadPoolExecutor(1) as pool:
        writer, seen = pool.submit(swap), {"ab"}
        while not writer.done():
            seen.add("".join(learner.predict(X[[0, 10]])))
        writer.result()
    assert seen <= {"ab", "ba"}


def test_a_prediction_follows_a_change_through_the_estimator(data):
    X, y, _ = data
    learner = taught(X[:20], y[:20])
    assert learner.predict(X[29:]) != ["c"]
    learner.estimator.partial_fit(X[20:], y[20:])
    assert learner.predict(X[29:]) == ["c"]
    np.testing.assert_array_equal(learner.predict_proba(X), learner.estimator.predict_proba(X))
    assert learner.classes == ["a", "b", "c"]


@pytest.mark.parametrize("copied", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_a_copy_is_the_same_model_and_goes_its_own_way(data, copied):
    learner = taught(*data, alpha=2, backend="blas")
    twin = copied(learner)
    assert twin.info() == learner.info()
    twin.forget(label="a")
    assert (twin.classes, learner.classes) == (["b", "c"], ["a", "b", "c"])
    assert copied(Learner(task="tags")).task == "tags"


@pytest.mark.parametrize("scaling", ["l2", "standard"])
@pytest.mark.parametrize("change", [{"n_components": 20}, {"gamma": 1.7, "random_state": 3}])
def test_rebuild_gives_the_model_of_a_fresh_learn(data, scaling, change):
    taught(*data, scaling=scaling).save("m")
    learner = Learner.load("m")
    view = learner.estimator
    learner.rebuild(**change)
    fresh = taught(*data, scaling=scaling, **change)
    assert learner.digest() == view.digest() == fresh.digest()
    assert (learner.info(), learner.examples()) == (fresh.info(), fresh.examples())


def test_rebuild_fits_the_scaler_again_from_kept_cells(data):
    X, y, ids = data
    table = pd.DataFrame(X[:, :4], columns=list("pqrs"))
    learner = taught(table[:12], y[:12], ids[:12], keep_inputs=True)
    learner.learn(table[12:], y[12:], ids[12:])
    assert learner.examples()[0].example == table.iloc[0].to_dict()
    learner.rebuild()
    assert learner.digest() == taught(table, y).digest()


@pytest.mark.parametrize(
    ("keep", "change", "message"),
    [
        (False, {"gamma": 1}, "keeps 0 of 30"),
        (True, {"encoder": "other"}, r"another encoder needs .* r0 \(and 29 more\).*keep_inputs"),
        (True, {"n_components": 0}, "n_components must be"),
    ],
)
def test_rebuild_says_what_it_lacks_and_changes_nothing(data, keep, change, message):
    learner = taught(*data, keep_examples=keep, tune=False)
    before = learner.digest()
    with pytest.raises(ValueError, match=message):
        learner.rebuild(**change)
    assert learner.digest() == before
