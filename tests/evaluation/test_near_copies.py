"""Near copies are left out together, and merely similar examples are not."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from support import blobs, small

from gram_mlx import GramRegressor, GramTagger, Learner, audit
from gram_mlx._evaluation import copies, leave_one_out, sample


def tripled(X, y, noise=0.15):
    """Rows 3k to 3k + 2 are slightly different copies of row k."""
    X = np.repeat(X, 3, axis=0)
    return X + np.random.default_rng(7).normal(0, noise, X.shape), np.repeat(y, 3, axis=0)


def by_forgetting(estimator, X, y):
    answers = []
    for at in range(0, len(X), 3):
        rows = slice(at, at + 3)
        answers.append(estimator.forget(X[rows], y[rows]).predict(X[rows]))
        estimator.partial_fit(X[rows], y[rows])
    return np.concatenate(answers)


@pytest.mark.parametrize("size", [60, 2000])
@pytest.mark.parametrize("late", [0, 4])
def test_the_audit_is_that_of_forgetting_each_group(size, late):
    """Rows that come late are in the solver as updates."""
    X, y = tripled(*blobs(3, 12, 1.5))
    values = np.c_[X[:, 0] + y, 100 * X[:, 5]]
    for estimator, labels in (small(size), y), (GramRegressor(size, scaling="l2"), values):
        estimator.fit(X[late // 2 :], labels[late // 2 :]).predict(X[:1])
        if late:
            estimator.partial_fit(X[: late // 2], labels[: late // 2])
        found = audit(estimator, X, labels)
        assert np.array_equal(found.duplicates, np.arange(len(X)).reshape(-1, 3))
        np.testing.assert_allclose(
            found.predictions, by_forgetting(estimator, X, labels), atol=1e-5
        )


@pytest.mark.parametrize("balance", [0, 1])
def test_screening_agrees_with_leaving_out_every_group(balance):
    X, y = tripled(*blobs(4, 200, 3))
    X, y = X[:-500], y[:-500]
    classifier = small(600, balance=balance).fit(X, y)
    expected, _ = leave_one_out.best(classifier._model, classifier._model.batch(X, y), 0.1)
    assert (expected != classifier.predict(X)).sum() > 50
    np.testing.assert_array_equal(audit(classifier, X, y).predictions, expected)


def test_tags_and_copies_outside_the_audited_rows():
    X, y = tripled(*blobs(3, 12, 1.5))
    tags = np.eye(3, dtype=int)[y]
    tagger = GramTagger(300, keep_examples=True).fit(X, tags)
    found = audit(tagger, X[::3], tags[::3])
    expected = by_forgetting(tagger, X, tags)[::3]
    assert found.predictions.tolist() == [tuple(np.flatnonzero(row)) for row in expected]


def test_the_estimate_is_that_without_the_copies_in_any_order():
    X, y = tripled(*blobs(4, 60, 1.5))
    classifier, order = small(2000).fit(X, y), np.random.default_rng(0).permutation(len(X))
    found = audit(classifier, X, y)
    assert classifier.score(X, y) > 0.99
    once = audit(small(2000, keep_examples=True).fit(X[::3], y[::3]))
    assert found.accuracy == pytest.approx(once.accuracy, abs=0.05)
    shuffled = audit(classifier, X[order], y[order])
    np.testing.assert_array_equal(shuffled.predictions, found.predictions[order])


@pytest.mark.parametrize("sample_rows", [1500, 200])
def test_tuning_is_not_fooled(monkeypatch, sample_rows):
    monkeypatch.setattr(sample, "MOST_ROWS", sample_rows)
    learner, (X, y) = Learner(n_components=1000), blobs(2, 500, 1, seed=1)
    learner.learn(*tripled(*blobs(2, 80, 1)))
    accuracy = np.mean(learner.predict(X) == y)
    assert learner.predict_proba(X).max(axis=1).mean() == pytest.approx(accuracy, abs=0.1)
    assert learner.info().settings["alpha"] > 0.1


def test_a_doubtful_copy_counts_only_where_clear_ones_abound():
    random = np.random.default_rng(0)
    X, y = random.normal(size=(120, 400)), np.arange(120) % 4
    doubtful = X[:10] + random.normal(0, 0.8, (10, 400))  # At about 0.35 of the mean distance.
    clear = X[60:] + random.normal(0, 0.1, (60, 400))
    for rows, labels, groups in (
        (doubtful, y[:10], 0),
        (np.r_[doubtful, clear], y[np.r_[:10, 60:120]], 70),
    ):
        classifier = small(300, keep_examples=True).fit(np.r_[X, rows], np.r_[y, labels])
        assert len(audit(classifier).duplicates) == groups


def test_the_frames_of_a_video_are_one_group():
    random = np.random.default_rng(0)
    starts, steps = random.normal(size=(8, 1, 64)), random.normal(0, 0.08, (8, 60, 64))
    X, y = (starts + steps.cumsum(axis=1)).reshape(-1, 64), np.arange(480) // 240
    found = audit(small(300).fit(X, y), X, y)
    assert np.array_equal(found.duplicates, np.arange(480).reshape(8, 60))


def test_a_large_class_is_searched_in_parts(monkeypatch):
    monkeypatch.setattr(copies, "_PART_ROWS", 100)
    X, y = tripled(*blobs(2, 120, 1.5), noise=0.02)
    found = audit(small().fit(X, y), X, y)
    assert sum(map(len, found.duplicates)) > 0.9 * len(X)
    assert all(len({*(group // 3)}) == 1 for group in found.duplicates)


@pytest.mark.parametrize("rows", [4, 10, 60])
def test_a_tight_class_is_no_set_of_copies(rows):
    X, y = blobs(3, rows, 100)
    y[0] = 1
    found = audit(small(300).fit(X, y), X, y)
    assert (found.duplicates, found.mistakes.tolist()) == ([], [0])


def test_equal_rows_of_a_table_are_separate_cases():
    shops = [{"shop": f"shop {at % 20}", "size": "ab"[at % 2]} for at in range(120)]
    learner = Learner(n_components=500)
    learner.learn(shops, [str(at % 20 % 3) for at in range(120)], ids=range(1000, 1120))
    found = learner.audit()
    assert (found.accuracy, len(found.duplicates)) == (1, 20)
    assert "separate cases" in str(found)


def test_copies_whose_labels_disagree_come_first():
    X, y = blobs(4, 20, 1)
    X, y = np.r_[X, X[[0, 79]]], np.r_[y, 0, 0]
    found = audit(small(500).fit(X, y), X, y)
    assert [list(group) for group in found.duplicates] == [[0, 80], [79, 81]]
    assert found.metrics["accuracy_without_duplicates"] == (found.predictions == y)[1:79].mean()
    assert str(found).index("79, 81") < str(found).index("0, 80")


def test_the_report_shows_the_thumbnails_of_a_group(cli, photos, tiny_dino):
    from PIL import Image

    shutil.copytree(photos, "more")
    Image.open(photos / "red" / "0.png").save("more/red/copy.bmp")
    cli("learn m more --components 100 --encoder", tiny_dino)
    groups = cli.json("audit m --report r.html")["duplicates"]
    assert any({"0.png", "copy.bmp"} <= {Path(name).name for name in group} for group in groups)
    section = Path("r.html").read_text(encoding="utf-8").partition('<section id="duplicates">')[2]
    assert section.count("<img") == sum(map(len, groups))
