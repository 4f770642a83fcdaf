import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from gram_mlx import Files, GramClassifier, Learner
from gram_mlx._data.readers.examples import BATCH_ROWS


def taught(X, y, ids=None, **given):
    learner = Learner(n_components=64, **given)
    learner.learn(X, y, ids)
    return learner


def fit_digest(X, y):
    return GramClassifier(64).fit(X, y).digest()


def test_it_is_the_classifier_of_the_same_rows(data):
    X, y, ids = data
    learner = taught(X[:20], y[:20], ids[:20], tune=False)
    change = learner.learn(X[10:], y[10:], ids[10:])
    assert (change.added, change.already_known, change.new_classes) == (10, 10, ["c"])
    joint = GramClassifier(64).fit(X, y)
    assert learner.digest() == joint.digest()
    assert learner.predict(X) == joint.predict(X).tolist()

    found = list(learner.predictions(X, ids, top=3))
    assert [each.id for each in found] == ids
    assert [each.unsure for each in found] == joint.unsure(X).tolist()
    best_first = -np.sort(-joint.predict_proba(X))
    np.testing.assert_allclose([[p for _, p in each.top] for each in found], best_first, atol=1e-6)
    assert all(each.top[1][0] == each.runner_up != each.label for each in found)


def test_its_defaults_are_those_of_the_classifier(data):
    learner = Learner(tune=False)
    learner.learn(*data)
    usual = GramClassifier(scaling="l2", keep_examples=True).get_params()
    assert learner.info().settings.items() <= usual.items()


@pytest.mark.parametrize("labels", [[3, -1], [True, False], ["3", "007"]])
def test_labels_keep_their_type(data, labels):
    X = data[0][[0, 29]]
    predicted = taught(X, labels).predict(X)
    assert (predicted, list(map(type, predicted))) == (labels, list(map(type, labels)))


def test_the_classifier_is_the_same_model_and_either_opens_the_file(data):
    X, y, ids = data
    learner = taught(X[:10], y[:10], ids[:10])
    learner.estimator.partial_fit(X[10:20], y[10:20]).set_params(alpha=2)
    learner.learn(X[20:], y[20:])
    assert learner.estimator.digest() == fit_digest(X, y)
    learner.save("m")
    GramClassifier.load("m").save("n")
    info = Learner.load("n").info()
    assert (info.examples_kept, info.settings["alpha"]) == (30, 2)
    learner.drop_examples()
    assert (learner.estimator.keep_examples, learner.info().examples_kept) == (False, 0)


def test_it_imports_scikit_learn_only_for_the_classifier():
    code = """
import sys, numpy as np, gram_mlx
learner = gram_mlx.Learner(n_components=64)
learner.learn(np.eye(32), list("ab" * 16))
learner.predict(np.eye(32)), learner.forget(label="a"), learner.save("m")
print("sklearn" in sys.modules, learner.estimator is not None, "sklearn" in sys.modules)
"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False True True\n"


@pytest.mark.parametrize("keep", [True, False])
@pytest.mark.parametrize("method", ["learn", "open"])
def test_a_fault_in_a_late_row_changes_nothing(data, keep, method):
    learner = taught(*data, keep_examples=keep)
    learner.save("m")
    X = np.random.default_rng(1).normal(size=(BATCH_ROWS + 1, 32))
    np.savez("good.npz", x=X[:-1], y=["d"] * BATCH_ROWS)
    np.savez("wide.npz", x=np.ones((1, 33)), y=["d"])
    X[-1, 0] = np.nan

    def fail(learner):
        with pytest.raises(ValueError, match="NaN"):
            learner.learn(X, ["d"] * len(X))
        with pytest.raises(ValueError, match="33 numbers"):
            learner.learn(Files("good.npz", "wide.npz"))
        assert learner.digest() == fit_digest(*data[:2])

    if method == "learn":
        fail(learner)
    else:
        with Learner.open("m") as opened:
            fail(opened)


def test_open_saves_only_a_change_that_ended_well(data):
    X, y, _ = data
    with Learner.open("m", n_components=64) as learner:
        learner.learn(X[:20], y[:20])
    inode = Path("m").stat().st_ino

    def change_and_fail():
        with Learner.open("m") as learner:
            learner.learn(X, y)
            raise KeyError

    with pytest.raises(KeyError):
        change_and_fail()
    with Learner.open("m") as learner:
        learner.learn(X[:20], y[:20])
    assert Path("m").stat().st_ino == inode
    assert Learner.load("m").digest() == fit_digest(X[:20], y[:20])


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: Learner(components=5), TypeError, "no setting 'components'.*n_components"),
        (lambda: Learner(alpha=-1), ValueError, "alpha must be"),
        (lambda: Learner(task="tag"), ValueError, "'tags'"),
        (lambda: Learner().predict(["hello"]), ValueError, "no examples yet"),
        (lambda: Learner().save("m"), ValueError, "no examples yet"),
        (lambda: Learner().learn("a text", "its label"), ValueError, "in a list"),
        (lambda: Learner().learn(np.eye(32)), ValueError, "label"),
        (lambda: Learner().learn(np.eye(32), "ab" * 16), ValueError, "label"),
        (lambda: Learner().learn(np.eye(32), ["a"] * 32, ["one"]), ValueError, "ids"),
        (lambda: Learner().learn(np.eye(2), [["a"], ["b"]]), ValueError, 'task="tags"'),
        (lambda: Learner().learn(np.eye(2), np.array([1, 2.5])), ValueError, 'task="numbers"'),
        (lambda: Learner().learn(["cat.jpg"], ["cat"]), ValueError, "pathlib.Path"),
        (lambda: Learner().merge(GramClassifier()), ValueError, "estimator.merge"),
        (lambda: Files("a.csv", column="x"), TypeError, "text_column"),
        (lambda: Files(["a.csv"]), ValueError, "one or more paths"),
    ],
)
def test_a_mistake_names_its_remedy(call, error, message):
    Path("cat.jpg").touch()
    with pytest.raises(error, match=message):
        call()


def test_keep_last_goes_by_when_each_was_learned_or_corrected(data):
    X, y, ids = data
    learner = taught(*data)
    assert learner.forget(keep_last=99).removed == 0
    learner.sync(X[::-1], y[::-1], ids[::-1])
    learner.correct(["r29"], ["a"])
    learner.save("m.gram")
    learner = Learner.load("m.gram")
    assert learner.forget(keep_last=13).removed_classes == ["c"]
    assert learner.digest() == fit_digest(X[[*range(12), 29]], [*y[:12], "a"])
    with pytest.raises(ValueError, match="keep_last"):
        taught(X, y, keep_examples=False).forget(keep_last=5)


def test_forget_by_id_takes_one_copy_and_by_example_all(data):
    X, y, ids = data
    learner = taught(np.r_[X, X[:2]], [*y, "a", "b"], [*ids, 100, 101])
    assert learner.forget(ids=[100]).edits == [("100", "a", None)]
    assert learner.forget(X[1:2]).removed == 2
    with pytest.raises(ValueError, match=r": 100\. .*ignore_missing=True"):
        learner.forget(ids=["r0", 100])
    assert learner.forget(ids=["r0", 100], ignore_missing=True).skipped == 1
    assert learner.digest() == fit_digest(X[2:], y[2:])


@pytest.mark.parametrize("how", [{"dry_run": True}, {"confirm": lambda change: False}])
def test_a_dry_run_or_a_refusal_tells_the_change_and_does_not_make_it(data, how):
    X, y, _ = data
    learner = taught(*data)
    for change in (learner.forget(label="a", **how), learner.sync(X[10:], y[10:], **how)):
        assert (change.removed, change.removed_classes, change.examples) == (10, ["a"], 20)
        assert not change.applied
    assert learner.digest() == fit_digest(X, y)


def test_a_model_that_keeps_only_some_forgets_both_kinds_and_says_what_sync_needs(data):
    X, y, ids = data
    learner = taught(X[5:], y[5:], ids[5:])
    learner.merge(taught(X[:6], y[:6], keep_examples=False))
    assert (learner.info().examples, learner.info().examples_kept) == (30, 25)
    assert learner.learn(X, y).already_known == 30
    with pytest.raises(ValueError, match=r"keeps 25 of 30.*`like`"):
        learner.sync(X, y)
    with pytest.raises(ValueError, match="only 5 of the 10"):
        learner.forget(label="a")
    assert learner.forget(ids=["r29"]).removed == 1
    assert learner.forget(X[:6], label="a").removed == 10
    assert learner.digest() == fit_digest(X[10:29], y[10:29])


def test_models_whose_labels_differ_in_type_merge_and_the_other_stays(data):
    X = data[0]
    learner, other = taught(X[:20], [0] * 10 + [1] * 10), taught(X[20:], ["1"] * 5 + ["x"] * 5)
    first = Learner()
    first.merge(learner)
    assert first.merge(other).new_classes == ["x"]
    other.merge(learner)
    assert first.digest() == other.digest() == fit_digest(X, ["0"] * 10 + ["1"] * 15 + ["x"] * 5)
    assert list(learner.info().counts) == [0, 1]


def test_texts_are_known_by_content_and_the_encoder_loads_once(monkeypatch):
    pytest.importorskip("transformers")
    learner = Learner(n_components=500)
    learner.learn(["I lost my card", "Where is my refund?"], ["card", "refund"])
    # The encoder ignores case, so this is a new example with an old vector.
    assert learner.learn(["i lost my card", "I lost my card "], ["card"] * 2).added == 1
    assert learner.forget(["I lost my card"]).removed == 1

    monkeypatch.setitem(sys.modules, "huggingface_hub", None)
    monkeypatch.setitem(sys.modules, "transformers", None)
    assert learner.predict(["My card was stolen", "money back"]) == ["card", "refund"]
    with pytest.raises(ValueError, match="in a list"):
        learner.predict("stolen")


def test_a_file_of_format_1_learns_forgets_and_starts_a_model_like_it():
    shutil.copy(Path(__file__).parents[1] / "fixtures/v1/l2.safetensors", "m")
    old = Learner.load("m")
    info = old.info()
    X = np.random.default_rng(0).normal(size=(4, info.width))
    columns = pd.DataFrame(X, columns=info.feature_names) if info.feature_names else X
    labels = [next(iter(info.counts))] * 4
    with Learner.open("m") as learner:
        assert learner.learn(columns, labels).added == 4
    twin = Learner(like="m")
    twin.learn(columns, labels)
    twin.merge(old)
    with Learner.open("m") as learner:
        assert (learner.digest(), learner.info().examples_kept) == (twin.digest(), 0)
        learner.forget(columns)
    assert Learner.load("m").digest() == old.digest()
