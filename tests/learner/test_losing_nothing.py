"""Neither `sync` nor `save` loses what the user did not ask to lose."""

import os
import pickle
from pathlib import Path

import numpy as np
import pytest

from gram_mlx import GramClassifier, Learner, ModelFileError


def taught(X, y, ids):
    learner = Learner(n_components=64, tune=False)
    learner.learn(X, y, ids)
    return learner


@pytest.mark.parametrize("rest", [slice(20), slice(None, None, 3)], ids=["a class", "most"])
def test_a_large_loss_in_sync_needs_a_yes(data, rest):
    learner, fewer = taught(*data), [each[rest] for each in data]
    with pytest.raises(ValueError, match="confirm"):
        learner.sync(*fewer)
    assert learner.sync(*fewer, dry_run=True).examples == len(fewer[0])
    assert not learner.sync(*fewer, confirm=lambda change: False).applied
    assert learner.digest() == taught(*data).digest()
    learner.sync(*fewer, confirm=True)
    assert learner.digest() == taught(*fewer).digest()


def test_a_renamed_class_and_a_small_loss_need_none(data):
    X, y, ids = data
    change = taught(*data).sync(X[1:], np.char.replace(y, "c", "d")[1:], ids[1:])
    assert (change.removed, change.removed_classes) == (1, ["c"])


@pytest.mark.parametrize("part", [{"ids": ["r0"]}, {"keep_last": 25}])
def test_a_label_beside_some_of_its_examples_does_not_take_the_class(data, part):
    learner = taught(*data)
    with pytest.raises(ValueError, match="`label`"):
        learner.forget(label="a", **part)
    assert learner.forget(label="a", ids=["r10"]).removed == 11


def test_two_versions_with_no_examples_are_not_added_up(data):
    X, y, _ = data
    first = Learner(keep_examples=False, n_components=64)
    first.learn(X[:20], y[:20])
    first.save("m.gram")
    with Learner.open("m.gram") as second:
        second.learn(X[20:], y[20:])
    with pytest.raises(ValueError, match="twice"):
        first.merge("m.gram")
    assert first.info().examples == 20


@pytest.mark.parametrize("step", ["nothing", "rebuild", "pickle", "retype"])
def test_the_later_of_two_programs_cannot_undo_the_earlier(data, step):
    X, _, ids = data
    taught(X[:10], [1] * 10, ids[:10]).save("m.gram")
    first, second = Learner.load("m.gram"), Learner.load("m.gram")
    first.learn(X[10:20], [2] * 10, ids[10:20])
    first.save("m.gram")
    second.learn(X[20:], ["c" if step == "retype" else 3] * 10, ids[20:])
    if step == "rebuild":
        second.rebuild(n_components=64)
    elif step == "pickle":
        second = pickle.loads(pickle.dumps(second))
    with pytest.raises(ModelFileError, match="another name"):
        second.save(Path.cwd() / "m.gram")
    assert Learner.load("m.gram").digest() == first.digest()

    second.save("other.gram")
    second.merge("m.gram")
    second.save("m.gram")
    assert Learner.load("m.gram").info().examples == 30


def test_the_estimators_do_not_either(data):
    X, y, _ = data
    writer = GramClassifier(64).fit(X[:20], y[:20])
    writer.save("m.gram")
    other = GramClassifier.load("m.gram").partial_fit(X[20:], y[20:])
    other.save("m.gram")
    with pytest.raises(ModelFileError):
        writer.save("m.gram")
    assert GramClassifier.load("m.gram").digest() == other.digest()


def test_a_file_that_only_we_have_changed_is_saved_over(data):
    taught(*data).save("m.gram")
    learner = Learner.load("m.gram")
    os.utime("m.gram", (0, 0))
    for name, save in (("r0", learner.save), ("r1", learner.estimator.save), ("r2", learner.save)):
        learner.forget(ids=[name])
        save("m.gram")
    assert Learner.load("m.gram").info().examples == 27
    os.unlink("m.gram")
    learner.save("m.gram")
    taught(*data).save("m.gram")  # A script that makes its model afresh may be run again.
    assert Learner.load("m.gram").info().examples == 30


def held(learner):
    return {each.id: each.label for each in learner.examples()}


@pytest.mark.parametrize("has_ids", [True, False])
def test_two_programs_join_their_corrections_and_removals(data, has_ids):
    X, y, ids = data
    X = np.concatenate([X[:1], X[:1], X[2:]])
    first = taught(X[:20], y[:20], ids[:20] if has_ids else None)
    first.save("m.gram")
    second, expected = Learner.load("m.gram"), held(first)
    ids = list(expected)
    first.correct([ids[0], ids[2]], ["first", "first"])
    first.forget(ids=[ids[3], ids[5]])
    first.learn(X[20:21], ["c"], ["new"])
    first.save("m.gram")
    second.correct([ids[1], ids[2], ids[3]], ["second"] * 3)
    second.forget(ids=[ids[4], ids[5]])
    second.save("other.gram")

    change = second.merge("m.gram")
    assert (change.added, change.removed, change.moved) == (1, 1, 2)
    expected |= {ids[0]: "first", ids[1]: "second", ids[2]: "first", "new": "c"}
    expected = {name: label for name, label in expected.items() if name not in ids[3:6]}
    assert held(second) == expected
    rows = np.delete(X[:21], [3, 4, 5], axis=0)
    joint = Learner(like=second)
    joint.learn(rows, list(expected.values()))
    assert second.digest() == joint.digest()

    second.correct([ids[0]], ["again"])
    second.merge("m.gram")
    second.save("m.gram")
    first.merge("m.gram")
    assert held(first) == expected | {ids[0]: "again"}


def test_the_guard_against_overwriting_puts_no_path_in_a_pickle(data, tmp_path):
    learner = taught(*data)
    learner.save(tmp_path / "private-folder.gram")
    assert b"private-folder" not in pickle.dumps(learner)
