"""`explain` and `find`."""

import csv
import json
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.preprocessing import normalize
from support import blobs

from gram_mlx import Files, Learner

X, y = blobs(4, 15, 3)
IDS = [f"e{at}" for at in range(len(y))]
POOL, TRUTH = blobs(4, 50, 3, seed=1)


def learned(labels, size=200, **settings):
    learner = Learner(n_components=size, alpha=0.5, **settings)
    learner.learn(X, labels, IDS)
    return learner


def plain_scores(learner, row):
    estimator = learner.estimator
    features = estimator.feature_map_.transform([row])[0]
    return np.atleast_1d(estimator.coef_ @ features + estimator.intercept_)


@pytest.mark.parametrize("size", [30, 200], ids=["more rows than features", "fewer"])
def test_the_votes_of_a_class_add_up_to_its_score(size):
    learner = learned(y.clip(max=2), size)  # One class is larger, so balance is at work.
    for row in POOL[::40]:
        found, (expected,) = learner.explain(row, top=None), learner.predictions([row])
        assert (found.label, found.runner_up) == (expected.label, expected.runner_up)
        assert found.score == found.scores[found.label]
        for label in (found.label, found.runner_up):
            total = sum(each.vote for each in found.evidence if each.label == label)
            assert total == pytest.approx(plain_scores(learner, row)[label], abs=1e-8)
            assert total == pytest.approx(found.scores[label], abs=1e-8)


def test_the_largest_votes_come_first_for_the_answer_and_then_the_runner_up():
    learner = learned(y)
    found, whole = learner.explain(X[20].tolist(), top=3), learner.explain(X[20:21], top=None)
    assert [each.label for each in found.evidence] == [1] * 3 + [found.runner_up] * 3
    assert found.evidence[0].id == "e20"
    votes = sorted((each.vote for each in whole.evidence if each.label == 1), reverse=True)
    assert [each.vote for each in found.evidence[:3]] == pytest.approx(votes[:3])


def test_correcting_an_example_moves_its_vote():
    learner = learned(y)
    before = learner.explain(POOL[0])
    moved, scores = before.evidence[0], plain_scores(learner, POOL[0])
    learner.correct([moved.id], [before.runner_up])
    scores[[before.label, before.runner_up]] += [-moved.vote, moved.vote]
    np.testing.assert_allclose(plain_scores(learner, POOL[0]), scores, atol=1e-8)
    after = {each.id: each for each in learner.explain(POOL[0], top=None).evidence}[moved.id]
    assert (after.label, after.vote) == (before.runner_up, pytest.approx(moved.vote))


def test_the_votes_of_tags():
    learner = learned([[["a", "b"], ["b"], ["c"], []][at] for at in y], task="tags")
    found = learner.explain(X[0], top=None)
    assert (found.label, found.runner_up) == (("a", "b"), "c")
    for tag, score in zip("abc", plain_scores(learner, X[0]), strict=True):
        total = sum(each.vote for each in found.evidence if tag in each.label)
        assert total == pytest.approx(score, abs=1e-8) == found.scores[tag]


def test_a_number_is_the_mean_of_the_labels_weighted_by_their_votes():
    learner = learned(1000 + X[:, 0], task="numbers")
    found = learner.explain(POOL[0], top=None)
    assert found.score == found.label == pytest.approx(learner.predict(POOL[:1])[0])
    assert sum(each.vote for each in found.evidence) == pytest.approx(1)
    assert sum(each.vote * each.label for each in found.evidence) == pytest.approx(found.score)


def test_what_cannot_be_explained_or_found(tmp_path):
    learner = learned(y)
    learner.export(tmp_path / "small")
    for call, cause in [
        (lambda: learner.explain(X[:2]), "one example"),
        (lambda: learner.explain(X[0], top=0), "1 or more"),
        (lambda: learned(y, keep_examples=False, tune=False).explain(X[0]), "keeps 0 of 60"),
        (lambda: Learner.load(tmp_path / "small").explain(X[0]), "readout-only"),
        (lambda: Learner().explain(X[0]), "no examples"),
        (lambda: learner.find(POOL), "Say what to find"),
        (lambda: learner.find(POOL, X[:1], 1), "not both"),
        (lambda: learner.find(POOL, label="cat"), "no class 'cat'"),
        (lambda: learner.find(POOL, like=[]), "no example"),
        (lambda: learned(X[:, 0], task="numbers").find(POOL, label="price"), "no target"),
    ]:
        with pytest.raises(ValueError, match=cause):
            call()


@pytest.mark.parametrize("has_model", [True, False])
def test_find_ranks_by_the_mean_kernel(has_model):
    learner = learned(y) if has_model else Learner()
    expected = rbf_kernel(normalize(POOL), normalize(X[:3]), gamma=0.5).mean(axis=1)
    found = learner.find(POOL, like=X[:3], n=10)
    places = [int(each.id) for each in found]
    np.testing.assert_allclose(
        [each.score for each in found], np.sort(expected)[:-11:-1], atol=1e-3
    )
    np.testing.assert_allclose(expected[places], np.sort(expected)[:-11:-1], atol=1e-3)
    np.testing.assert_array_equal(found[0].example, POOL[places[0]])
    assert learner.find(POOL, like=POOL[7])[0].id == "7"


def test_find_ranks_by_the_score_of_a_class_a_tag_or_a_target():
    tags = [[int(label)] for label in y]
    for learner, label in [(learned(y), "2"), (learned(tags, task="tags"), 2)]:
        found = learner.find(POOL, label=label, n=10)
        assert {TRUTH[int(each.id)] for each in found} == {2}
        assert found[0].score == pytest.approx(plain_scores(learner, found[0].example)[2])
    learner = learned(X[:, 0], task="numbers")
    assert int(learner.find(POOL)[0].id) == np.argmax(learner.predict(POOL))


def test_find_works_for_a_model_of_one_class():
    learner = Learner(n_components=2000)
    learner.learn(X[y == 3], ["wanted"] * 15)
    for label in (None, "wanted"):
        assert np.mean([TRUTH[int(each.id)] == 3 for each in learner.find(POOL, label=label)]) > 0.8


def test_find_streams_the_pool(tmp_path):
    pool = np.random.default_rng(0).standard_normal((100_000, 32), np.float32)
    pool[77_777] = X[0]
    np.save(tmp_path / "pool.npy", pool)
    learner = learned(y, 30)
    learner.find(POOL, like=X[0])
    tracemalloc.start()
    found = learner.find(Files(tmp_path / "pool.npy"), like=X[0])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert found[0].id.endswith(":77777")
    assert peak < pool.nbytes / 2


def test_the_commands_show_cells(cli):
    lines = [f"r{at},{a:.2f},{b:.2f},{'xy'[y[at]]}\n" for at, (a, b) in enumerate(X[:30, :2])]
    Path("all.csv").write_text("".join(["id,a,b,label\n", *lines]))
    Path("one.csv").write_text("".join(["id,a,b,label\n", lines[20]]))
    cli("learn m all.csv --id-column id --components 200 --keep-inputs")
    found = cli.json("explain m one.csv --top 2")
    assert (found["label"], found["runner_up"], len(found["evidence"])) == ("y", "x", 4)
    first = found["evidence"][0]
    assert list(first["example"].values()) == X[int(first["id"][1:]), :2].round(2).tolist()
    assert f"a: {first['example']['a']}" in cli("explain m one.csv").out
    assert len(cli("explain m all.csv --json").out.splitlines()) == 30

    out = cli("find m all.csv --like one.csv --id-column id --carry label --count 3").out
    header, best, *rest = csv.reader(out.splitlines())
    assert header == ["id", "score", "a", "b", "label"]
    assert (best[:2], best[-1], len(rest)) == (["r20", "1.0"], "y", 2)
    out = cli("find m all.csv --label x --carry label --count 5 --json").out
    assert [json.loads(line)["label"] for line in out.splitlines()] == ["x"] * 5
