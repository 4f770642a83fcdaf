"""Figures say what they were measured on, and what a model would do in use."""

import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from support import blobs

from gram_mlx import GramTagger, Learner, audit


def learned(X, y, **settings):
    learner = Learner(n_components=300, **settings)
    learner.learn(X, y)
    return learner


def page_of(found, folder):
    found.save_report(folder / "r.html")
    return (folder / "r.html").read_text(encoding="utf-8")


def test_inputs_of_no_class_that_are_caught_are_no_mistakes(tmp_path):
    learner, (X, y) = learned(*blobs(4, 60, 6)), blobs(5, 100, 6, seed=1)
    found = learner.evaluate(X, y)
    unsure = np.array([each.unsure for each in learner.predictions(X)])
    right = np.array(learner.predict(X)) == y
    caught = unsure[y == 4].sum()
    assert caught > 70
    assert (found.metrics["unknown"], found.metrics["unknown_caught"]) == (100, caught)
    assert found.metrics["answered"] == (~unsure).mean()
    assert found.metrics["answered_accuracy"] == right[~unsure].mean()
    assert found.metrics["known_accuracy"] == right[y < 4].mean()
    assert len(found.mistakes) == (~right).sum() - caught
    for text in str(found), page_of(found, tmp_path):
        assert f"catches {caught} of the 100" in text
        assert f"answers {(~unsure).mean():.1%}" in text


def test_a_tag_that_is_only_predicted_shows(tmp_path):
    X, y = blobs(2, 20, 9)
    learner = learned(X, [[["a", "extra"], ["b"]][at] for at in y], task="tags")
    found = learner.evaluate(X + 0.01, [[["a"], ["b"]][at] for at in y])
    assert found.per_label["extra"] == {
        **{"examples": 0, "predicted": 20, "precision": 0, "f1": 0},
        **{"recall": None, "average_precision": None},
    }
    assert "micro F1 80.0%" in found.summary
    for text in str(found), page_of(found, tmp_path):
        assert "recall is undefined where there is no example" in text


def test_classes_that_the_test_lacks_are_named():
    X, y = blobs(5, 10, 9)
    found = learned(X, np.array(list("abcde"))[y]).evaluate(
        X[:20] + 0.01, list("a" * 10 + "b" * 10)
    )
    assert "2 of 5 classes" in found.summary
    assert "'c', 'd', 'e'" in str(found)


def test_numbers_are_compared_by_target_whatever_their_names():
    pd = pytest.importorskip("pandas")
    X = np.random.default_rng(0).normal(size=(500, 3))
    y = pd.DataFrame(X[:, :2] * [1, 1000], columns=["small", "large"])
    y += np.random.default_rng(1).normal(size=y.shape) * [0.1, 100]
    spoiled = y + [0, 2000] * (X[:, 2:] > 1)
    older = learned(X[:250], y[:250].to_numpy(), task="numbers", scaling="standard", alpha=0.1)
    newer = learned(X[:250], spoiled[:250], task="numbers", scaling="standard", alpha=0.1)
    result = newer.evaluate(X[250:], y[250:], against=older)._as_json()
    large, small = result["per_target"]
    assert (small["label"], small["worse"], small["better"], small["gain"]) == ("small", 0, 0, 0)
    assert large["gain"] < -10
    assert len(result["broken"]) == large["worse"] > 2 * large["better"]
    assert older.evaluate(X[250:], y[250:], against=newer)._as_json()["fixed"] > 40


def test_an_audit_of_part_of_the_data_counts_each_row_once():
    X, y = blobs(3, 10, 9)
    learner = learned(X, y)
    assert learner.audit(X[9:], y[9:]).notes == (
        "The audit covers 21 of the model's 30 examples. The others shape the predictions, but "
        "are not in the input.",
    )
    with pytest.warns(UserWarning, match="has 3 that"):
        found = learner.audit(X, np.r_[[1] * 3, y[3:]])
    assert (len(found.ids), found.skipped, len(found.notes)) == (27, 0, 1)


def test_a_skipped_file_is_named_with_the_reason(cli, photos, tiny_dino):
    cli("learn m photos --components 100 --encoder", tiny_dino)
    (photos / "red" / "broken.png").write_bytes(b"no picture")
    for command in "evaluate", "audit":
        cli(f"{command} m photos --report r.html")
        assert "broken.png" in Path("r.html").read_text(encoding="utf-8")


def test_a_tuned_threshold_shows_with_what_it_achieves():
    learner = learned(*blobs(6, 400, 2.5))
    assert learner.audit().unsure is None
    found = learner.audit(tune_unsure=0.97)
    assert found.metrics["answered_accuracy"] == pytest.approx(0.97, abs=0.002)
    assert f"{learner.info().threshold:.3g}" in str(found)
    assert f"answers {found.metrics['answered']:.1%}" in str(found)


def test_an_undefined_figure_is_explained_and_a_backtick_is_text(tmp_path):
    X, y = blobs(2, 10, 9)
    found = learned(X, X[:, 0], task="numbers").evaluate(X[:3] + 1, [5, 5, 5])
    assert "undefined where all the labels are equal" in str(found)
    found = learned(X, y.astype(str)).evaluate(X[:1] + 0.01, ["a`b`c"])
    assert "lacks &#39;a`b`c&#39;" in page_of(found, tmp_path)


@pytest.mark.slow
def test_an_audit_of_many_tags_holds_little_more_than_their_scores():
    random = np.random.default_rng(0)
    X, tags = random.normal(size=(12_000, 32)), random.integers(0, 500, (12_000, 2)).astype(str)
    tagger = GramTagger(64, keep_examples=True).fit(X, tags.tolist())
    tagger.predict(X[:1])
    tracemalloc.start()
    audit(tagger)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 12 * 12_000 * 500
