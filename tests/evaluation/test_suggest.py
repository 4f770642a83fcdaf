"""What to label next."""

import csv

import numpy as np
import pytest
from support import blobs

from benchmarks.data import Data
from benchmarks.labelling import curve
from gram_mlx import Learner
from gram_mlx._evaluation import active_learning


def filled_in(path, label_of):
    with open(path, newline="", encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    assert {row["label"] for row in rows} == {""}
    with open(path, "w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, rows[0])
        writer.writeheader()
        writer.writerows(row | {"label": label_of(row)} for row in rows)
    return rows


def test_picks_are_uncertain_unlike_each_other_and_new():
    (X, y), learner = blobs(6, 40, 12), Learner(n_components=500)
    learner.learn(X[:120:2], y[:120:2])
    pool = np.r_[X, X[200:]]
    assert sorted(y[int(each.id)] for each in learner.suggest(pool, 3)) == [3, 4, 5]
    everything = sorted(int(each.id) for each in learner.suggest(pool, 1000))
    assert everything == [*range(1, 120, 2), *range(120, 240)]
    with pytest.raises(ValueError, match="has learned all"):
        learner.suggest(X[:120:2])
    with pytest.raises(ValueError, match="1 or more"):
        learner.suggest(pool, 0)


@pytest.mark.parametrize("task", ["tags", "numbers"])
def test_tags_and_numbers_ask_about_what_they_have_not_seen(task):
    (X, y), learner = blobs(3, 60, 14), Learner(n_components=500, task=task)
    learner.learn(X[:120:2], [[int(c)] for c in y[:120:2]] if task == "tags" else y[:120:2] + 0.5)
    assert y[int(learner.suggest(X, 1)[0].id)] == 2


def test_more_candidates_than_are_compared_at_once():
    X, y = blobs(6, 800, 12)
    picks = active_learning.varied(X.astype(np.float32), np.ones(len(X), np.float32), y, 30)
    assert len(set(picks)) == 30
    assert set(y[picks]) == set(y)


def test_600_suggested_labels_beat_800_random_ones(shared_data):
    data = Data.read(shared_data / "banking77-minilm.npz")
    assert (
        curve(data, 2000, 0, 3, suggested=True)[-1] > curve(data, 2000, 0, 4, suggested=False)[-1]
    )


def test_learn_takes_back_vectors(cli, vectors):
    X, y = vectors("old.npz", ["a", "b"])
    new, _ = vectors("new.npz", ["c"])
    cli("learn m old.npz --components 200")
    cli("suggest m new.npz --count 3 --out next.csv")
    assert "may hold labels" in cli.error("suggest m new.npz --out next.csv")
    rows = [int(row["id"].partition(":")[2]) for row in filled_in("next.csv", lambda _: "c")]
    cli("learn m next.csv")
    expected = Learner(n_components=200)
    expected.learn(np.r_[X, new[rows]], [*y, *"ccc"])
    assert cli.digest("m") == expected.digest()


def test_learn_takes_back_a_table(cli, tmp_path):
    numbers = np.random.default_rng(0).normal(size=(40, 2)).round(3)
    lines = [f"{a},{b},{'up' if a > 0 else 'down'}\n" for a, b in numbers]
    (tmp_path / "old.csv").write_text("".join(["height,guess,label\n", *lines[:20]]))
    (tmp_path / "all.csv").write_text("".join(["height,guess,label\n", *lines]))
    cli("learn m old.csv --components 200")
    cli("suggest m all.csv --count 5 --out next.csv")
    filled_in("next.csv", lambda row: "up" if float(row["height"]) > 0 else "down")
    assert cli.json("learn m next.csv")["added"] == 5
    assert cli.json("learn m all.csv")["added"] == 15


def test_learn_takes_back_pictures(cli, photos, tiny_dino, tmp_path):
    (photos / "blue").rename(tmp_path / "inbox")
    (tmp_path / "work").mkdir()
    cli("learn m photos --components 200 --encoder", tiny_dino)
    cli("suggest m inbox --count 2 --out work/next.csv")
    filled_in("work/next.csv", lambda _: "blue")
    cli("learn m work/next.csv")
    assert "Passed over 2" in cli("suggest m inbox").err
