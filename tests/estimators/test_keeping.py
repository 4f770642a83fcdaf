"""merge, forget, has_learned, relabel, compare and readout-only files."""

import pickle
from unittest import mock

import numpy as np
import pytest
from sklearn.exceptions import NotFittedError
from support import blobs, counting_factorisations, each_backend, small, weights_of

from gram_mlx import GramClassifier, compare

X, y = blobs(4, 15, 4)


@pytest.mark.parametrize(
    ("settings", "difference"),
    [
        ({"random_state": 1}, "random_state is 1, not 0"),
        ({"gamma": 2}, "gamma is 2.0, not 0.5"),
        ({"n_components": 65}, "n_components is 65, not 64"),
        ({"encoder": "e5"}, "encoder is 'e5', not None"),
        ({"scaling": "standard"}, "scaling is 'standard', not 'l2'"),
        ({"track_rows": False}, "track_rows is False, not True"),
    ],
)
def test_merge_names_the_setting_that_differs(settings, difference):
    ours, theirs = small().fit(X, y), small(**settings).fit(-X, y)
    for target in (ours, small(scaling="l2")):
        with pytest.raises(ValueError, match=difference):
            target.merge(theirs)
    assert ours.digest() == small().fit(X, y).digest()


def test_merge_refuses_another_scaler_width_or_label_type():
    with pytest.raises(ValueError, match="scaler comes from another pool"):
        small(scaling="standard").fit(X, y).merge(small(scaling="standard").fit(X[1:], y[1:]))
    with pytest.raises(ValueError, match="width is 64, not 32"):
        small().fit(X, y).merge(small().fit(np.c_[X, X], y))
    with pytest.raises(ValueError, match="mix"):
        small().fit(X, y).merge(small().fit(-X, y.astype(str)))
    with pytest.raises(ValueError, match=r"GramClassifier\.load"):
        small().fit(X, y).merge("model.safetensors")


@each_backend
def test_merged_models_stay_apart(backend):
    theirs = small(backend=backend).fit(X[:30], y[:30])
    ours = small(backend=backend).merge(theirs).partial_fit(X[30:], y[30:])
    assert ours.digest() == small().fit(X, y).digest()
    assert theirs.digest() == small().fit(X[:30], y[:30]).digest()


def test_merge_warns_of_shared_rows_and_counts_them_twice():
    with pytest.warns(UserWarning, match="share 10 rows"):
        merged = small().fit(X[:40], y[:40]).merge(small().fit(X[30:], y[30:]))
    assert merged.forget(X[30:40], y[30:40]).digest() == small().fit(X, y).digest()


def test_forget_says_why_it_refuses_each_row():
    classifier = small().fit(X, y)
    with pytest.raises(ValueError, match="Nothing was forgotten") as refusal:
        classifier.forget([X[0], -X[0], X[1], X[0]], [0, 0, 3, 0])
    assert (
        "row 1 was never learned, or is already forgotten; "
        "row 2 was learned under another label, 0, not 3; "
        "row 3 is given more times than it was learned."
    ) in str(refusal.value)
    assert classifier.has_learned(X, y).all()


@pytest.mark.parametrize("keep_examples", [False, True])
@pytest.mark.parametrize("size", [24, 400])
def test_nothing_of_a_forgotten_row_stays_in_the_file(tmp_path, size, keep_examples):
    labels = np.array(["a", "b", "c", "secret"])[y]
    classifier = small(size, keep_examples=keep_examples).fit(X[:44], labels[:44])
    classifier.predict(X)
    classifier.partial_fit(X[44:], labels[44:]).predict(X)
    classifier.forget(X[40:], labels[40:]).save(tmp_path / "forgot")
    small(size, keep_examples=keep_examples).fit(X[:40], labels[:40]).save(tmp_path / "never")
    assert (tmp_path / "forgot").read_bytes() == (tmp_path / "never").read_bytes()


def test_a_model_can_forget_everything_and_go_on(tmp_path):
    small().fit(X, y).forget(X, y).save(tmp_path / "model")
    classifier = GramClassifier.load(tmp_path / "model")
    with pytest.raises(NotFittedError, match="holds no rows"):
        classifier.predict(X)
    labels = y.astype(str)
    assert classifier.partial_fit(X, labels).digest() == small().fit(X, labels).digest()


def test_hashes_survive_moving_between_their_two_runs():
    with mock.patch("gram_mlx._engine.sums.ledger._RECENT_HASHES", 4):
        classifier = small()
        for row in range(50):
            assert not classifier.has_learned(X[row:], y[row:]).any()
            classifier.partial_fit(X[row : row + 1], y[row : row + 1])
        classifier.forget(X[:50:2], y[:50:2])
    assert np.flatnonzero(classifier.has_learned(X, y)).tolist() == list(range(1, 50, 2))


@pytest.mark.parametrize("method", ["forget", "has_learned"])
def test_untracked_rows_cannot_be_asked_about(method):
    with pytest.raises(ValueError, match=f"{method} needs the row hashes.*track_rows=True"):
        getattr(small(track_rows=False).fit(X, y), method)(X, y)


@pytest.mark.parametrize(
    "names", [{0: 9}, {0: 1}, {0: 1, 1: 0}, {}, {0: "d", 1: "c", 2: "c", 3: "a"}]
)
def test_relabel_is_training_under_the_new_names_without_a_solve(names):
    expected = small().fit(X, [names.get(label, label) for label in y])
    classifier = small().fit(X, y)
    classifier.predict(X)
    with counting_factorisations() as spy:
        weights = weights_of(classifier.relabel(names))
    assert spy.call_count == 0
    assert classifier.digest() == expected.digest()
    assert np.abs(weights - weights_of(expected)).max() < 1e-8


@pytest.mark.parametrize(
    ("names", "cause"),
    [({0: 5, 7: 1}, "no class 7"), ({0: "a"}, "mix"), ({0: None}, "None"), ([0, 1], "mapping")],
)
def test_a_bad_relabelling_changes_nothing(names, cause):
    classifier = small().fit(X, y)
    with pytest.raises(ValueError, match=cause):
        classifier.relabel(names)
    assert classifier.digest() == small().fit(X, y).digest()


def test_compare_on_a_case_worked_by_hand():
    truth = ["cat", "cat", "cat", "cat", "dog", "dog", "lynx"]
    before = ["cat", "cat", "cat", "cat", "dog", "cat", "cat"]
    after = ["cat", "lynx", "dog", "lynx", "dog", "cat", "lynx"]
    report = compare(before, after, X[:7], truth)
    assert (report.accuracy_before, report.accuracy_after) == (5 / 7, 3 / 7)
    assert list(report.per_class.items()) == [
        ("cat", (1, 0.25)),
        ("dog", (0.5, 0.5)),
        ("lynx", (0, 1)),
    ]
    assert (report.broken.tolist(), report.fixed.tolist()) == ([1, 2, 3], [6])
    assert report.taken_by == {"cat": {"lynx": 2, "dog": 1}}
    assert "cat: 100.0% -> 25.0%, taken by lynx (2), dog (1)" in str(report)


def test_compare_one_model_across_an_update():
    classifier = small(300).fit(X, y)
    before, old = classifier.predict(X), small(300).fit(X, y)
    classifier.partial_fit(np.tile(X[:3], (9, 1)), [7] * 27)
    assert compare(before, classifier, X, y).taken_by == {0: {7: 3}}
    assert compare(old, classifier, X, y).broken.tolist() == [0, 1, 2]
    with pytest.raises(ValueError, match="same model"):
        compare(classifier, classifier, X, y)
    with pytest.raises(ValueError, match="mix"):
        compare(old, classifier, X, y.astype(str))


def test_a_readout_only_file_predicts_alike_and_refuses_the_rest(tmp_path):
    full = small(300).fit(X[5:], y[5:]).tune_unsure(X, y, accuracy=1)
    full.save(tmp_path / "full")
    full.save(tmp_path / "readout", readout_only=True)
    assert (tmp_path / "readout").stat().st_size < (tmp_path / "full").stat().st_size / 10
    GramClassifier.load(tmp_path / "readout").save(tmp_path / "again")
    light = pickle.loads(pickle.dumps(GramClassifier.load(tmp_path / "again")))
    for method in ("predict", "decision_function", "predict_proba", "unsure"):
        np.testing.assert_array_equal(getattr(light, method)(-X), getattr(full, method)(-X))
    assert (light.digest(), light.unsure_threshold_) == (full.digest(), full.unsure_threshold_)
    for refused in (
        lambda: light.partial_fit(X, y),
        lambda: light.forget(X, y),
        lambda: light.has_learned(X, y),
        lambda: light.merge(full),
        lambda: full.merge(light),
        lambda: light.relabel({0: 9}),
        lambda: light.tune_alpha(X, y),
        lambda: light.set_params(alpha=1).predict(X),
    ):
        with pytest.raises(ValueError, match=r"readout-only.*Use the full model"):
            refused()
    np.testing.assert_array_equal(light.set_params(alpha=0.1).predict(X), full.predict(X))
