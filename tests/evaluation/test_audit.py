"""What an audit finds, what it refuses, and tuning from it."""

import numpy as np
import pytest
from support import blobs, small

from benchmarks.audit import corrupted, logistic, precision_of
from benchmarks.data import Data
from gram_mlx import GramClassifier, GramTagger, Learner, audit


@pytest.mark.parametrize("classes", [2, 8])
@pytest.mark.parametrize("width", [32, 1100])
def test_wrong_labels_come_first_with_their_true_label(classes, width):
    X, y = blobs(classes, 40, 7)
    X = np.pad(X, [(0, 0), (0, width - 32)])
    given = corrupted(y, 0)
    wrong = np.flatnonzero(given != y)
    found = audit(small(500).fit(X, given), X, given)
    assert sorted(found.mistakes[: len(wrong)]) == list(wrong)
    assert sorted(np.argsort(-found.suspicion)[: len(wrong)]) == list(wrong)
    np.testing.assert_array_equal(found.predictions[wrong], y[wrong])


@pytest.mark.parametrize("name", ["cifar100-dinov2-small.npz", "banking77-minilm.npz"])
@pytest.mark.slow
def test_suspects_are_as_good_as_those_of_logistic_regression(shared_data, name):
    data = Data.read(shared_data / name).shots(100)
    X, y = data.x_train[data.y_train < 30], data.y_train[data.y_train < 30]
    given = corrupted(y, 0)
    ours = audit(small(2000).fit(X, given), X, given).suspicion
    theirs = logistic(X, given, 10)
    assert precision_of(ours, given != y) >= precision_of(theirs, given != y) - 0.02


@pytest.mark.parametrize(
    ("X", "y", "accuracy"),
    [
        (np.eye(32)[:5], [0] * 5, 1),
        (np.eye(32)[:5], range(5), 0),
        (np.ones((4, 32)), [0, 0, 0, 1], 0.75),
    ],
    ids=["one class", "a class a row", "one point"],
)
@pytest.mark.filterwarnings("error")
def test_degenerate_models(X, y, accuracy):
    found = audit(small(keep_examples=True).fit(X, list(y)))
    assert found.accuracy == accuracy
    assert np.isfinite(found.suspicion).all()


def test_what_cannot_be_audited(tmp_path):
    X, y = blobs(3, 5, 8)
    classifier = small().fit(X, y)
    classifier.save(tmp_path / "m", readout_only=True)
    for arguments, cause in [
        ((classifier,), "keeps 0 of 15"),
        ((classifier, X), "both X and y"),
        ((classifier, X + 1, y), "does not hold 15"),
        ((classifier, X, y[::-1]), "does not hold 10"),
        ((classifier, X[[0, 1, 0]], y[:3]), "such as row 2"),
        ((small().fit(X[:1], y[:1]), X[:1], y[:1]), "one example"),
        ((small(track_rows=False).fit(X, y), X, y), "track_rows"),
        ((GramClassifier.load(tmp_path / "m"), X, y), "readout-only"),
        ((Learner(),), "own method"),
        ((small(), X, y), "not fitted"),
    ]:
        with pytest.raises(ValueError, match=cause):
            audit(*arguments)


def test_alpha_is_tuned_with_no_held_out_rows():
    X, y = blobs(4, 30, 2)
    alphas = [1e-4, 1, 1e4]
    accuracies = [audit(small(120, alpha=alpha).fit(X, y), X, y).accuracy for alpha in alphas]
    assert accuracies[1] > accuracies[0] + 0.1
    classifier = small(120, alpha=1e-4, keep_examples=True).fit(X, y).tune_alpha(alphas=alphas)
    assert classifier.alpha == alphas[np.argmax(accuracies)]


def test_unsure_is_tuned_with_no_held_out_rows():
    classifier = small(500, keep_examples=True).fit(*blobs(6, 200, 2.5)).tune_unsure(accuracy=0.95)
    X, y = blobs(6, 400, 2.5, seed=1)
    answered = ~classifier.unsure(X)
    assert classifier.score(X, y) < 0.87
    assert classifier.score(X[answered], y[answered]) == pytest.approx(0.95, abs=0.025)


def test_the_tuned_tag_threshold_has_the_best_f1():
    X, _ = blobs(3, 40, 2)
    tagger = GramTagger(100, keep_examples=True).fit(X, X[:, :4] > 1).tune_threshold()
    best = audit(tagger).metrics["micro_f1"]
    others = []
    for threshold in np.linspace(0.1, 0.9, 17):
        tagger._model.configure(threshold=threshold)
        others.append(audit(tagger).metrics["micro_f1"])
    assert best - 0.03 < max(others) <= best


@pytest.mark.parametrize("tunes", [True, False])
def test_examples_of_known_classes_never_lower_the_threshold(tunes):
    (X, y), (X_new, y_new) = blobs(5, 40, 6), blobs(6, 300, 6, seed=1)
    learner = Learner(n_components=500, tune=tunes)
    learner.learn(X, y)
    usual, strangers = learner.info().threshold, X_new[y_new == 5]
    caught = learner.estimator.unsure(strangers).sum()
    assert caught > 200
    learner.audit(tune_unsure=0.95)
    assert learner.info().threshold == usual
    assert learner.estimator.unsure(strangers).sum() == caught
    assert (
        learner.estimator.tune_unsure(X_new[y_new < 5], y_new[y_new < 5]).unsure_threshold_ == usual
    )


def test_a_raised_threshold_can_come_back_to_the_usual_one():
    learner = Learner(n_components=500)
    learner.learn(*blobs(6, 100, 2.5))
    usual = learner.info().threshold
    learner.audit(tune_unsure=0.99)
    assert learner.info().threshold > usual
    learner.audit(tune_unsure=0.5)
    assert learner.info().threshold == usual


def test_a_learner_tunes_all_or_nothing_and_its_estimator_follows():
    X, y = blobs(4, 30, 2)
    learner = Learner(n_components=120, tune=False)
    learner.learn(np.r_[X, X], np.r_[y, (y + 1) % 4])
    estimator = learner.estimator
    with pytest.raises(ValueError, match="No threshold gives"):
        learner.audit(tune=True, tune_unsure=1)
    assert (estimator.tune, estimator.alpha_) == (False, 0.1)

    learner.audit(tune=True)
    assert estimator.tune
    assert estimator.alpha_ == learner.info().settings["alpha"] > 0.1


def test_the_estimator_may_be_given_by_name():
    X, y = blobs(3, 10, 8)
    assert audit(estimator=small().fit(X, y), X=X, y=y).accuracy == 1
