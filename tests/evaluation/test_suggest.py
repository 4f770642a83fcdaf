"""What to label next."""

import csv
import json
from pathlib import Path

import numpy as np
import pytest
from support import blobs

from benchmarks.data import Data
from benchmarks.labelling import curve
from gram_mlx import Learner, Suggestion, audit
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


def test_suggested_labels_beat_random_ones_and_the_audit_stays_right(shared_data):
    data = Data.read(shared_data / "banking77-minilm.npz")
    last = curve(data, 2000, 0, 3, "suggest")[-1]
    assert last.accuracy > curve(data, 2000, 0, 4, "random")[-1].accuracy
    assert last.on_all < last.low < last.accuracy < last.high


def test_with_no_model_the_picks_are_varied():
    X, y = blobs(8, 60, 12)
    X, y = np.r_[X[:60], X[60::4]], np.r_[y[:60], y[60::4]]
    learner = Learner(n_components=100)
    chosen = learner.suggest(X, 10)
    assert {y[int(each.id)] for each in chosen} == set(range(8))
    assert {each.guess for each in chosen} == {None}
    assert learner.learn(chosen, [y[int(each.id)] for each in chosen]).added == 10


@pytest.mark.parametrize("n", [1, 10])
def test_every_fifth_pick_is_random_and_the_model_remembers_which(n, tmp_path):
    (X, y), learner = blobs(3, 100, 2), Learner(n_components=100, tune=False)
    drawn = []
    for _ in range(20 // n):
        chosen = learner.suggest(X, n)
        places = [int(each.id) for each in chosen]
        learner.learn(X[places], y[places], places)
        drawn += [each.id for each in chosen if each.random]
    learner.save(tmp_path / "m")
    found = Learner.load(tmp_path / "m").audit()
    assert len(drawn) == 4
    assert np.array(found.ids)[found.counted].tolist() == drawn
    assert found.accuracy == (found.predictions == found.labels)[found.counted].mean()
    assert "on 4 of 20 examples" in str(found)
    assert "picked 16 examples for being hard" in str(found)
    places = list(map(int, found.ids))
    assert learner.audit(X[places], y[places]).metrics == found.metrics
    assert audit(learner.estimator, X[places], y[places]).metrics == found.metrics

    learner.correct(drawn[:1], [7])
    learner.sync(X[places], y[places], places)
    learner.rebuild(n_components=50)
    found = learner.audit()
    assert sorted(np.array(found.ids)[found.counted]) == sorted(drawn)


def test_the_labels_of_the_random_picks_do_not_sway_the_hard_ones():
    X, y = blobs(3, 100, 2)
    first, later = Learner().suggest(X, 30), []
    for shift in (0, 1):
        learner = Learner(n_components=100, tune=False)
        learner.learn(first, [(y[int(each.id)] + shift * each.random) % 3 for each in first])
        later.append(
            [[each.id for each in learner.suggest(X, 10, random=on)] for on in (True, False)]
        )
    assert later[0][0] == later[1][0]
    assert later[0][1] != later[1][1]


def test_random_picks_are_the_same_whatever_was_picked_before():
    (X, y), drawn = blobs(3, 100, 2), []
    for start in (0, 1):
        learner = Learner(n_components=100, tune=False)
        learner.learn(X[start::30] + 0.1, y[start::30])
        for _ in range(4):
            chosen = learner.suggest(X, 50)
            learner.learn(chosen, [y[int(each.id)] for each in chosen])
        drawn.append([each.id for each in chosen if each.random])
    assert len(drawn[0]) == 10
    assert drawn[0] == drawn[1]


def test_with_no_random_picks_the_audit_says_that_it_is_too_low():
    (X, y), learner = blobs(3, 30, 2), Learner(n_components=100, tune=False)
    chosen = learner.suggest(X, 20, random=False)
    learner.learn(chosen, [y[int(each.id)] for each in chosen])
    assert "none at random, so the figures are too low" in str(learner.audit())


def test_unsure_is_tuned_on_the_random_picks():
    (X, y), learner = blobs(3, 20, 12), Learner(n_components=300, tune=False)
    chosen = [Suggestion(str(at), row, None, random=at % 2 == 0) for at, row in enumerate(X)]
    learner.learn(chosen, np.where(np.arange(60) % 6 == 1, (y + 1) % 3, y))
    found = learner.audit(tune_unsure=0.95)
    tops = learner.estimator.decision_function(X[::2]).max(axis=1)
    assert found.accuracy > 0.95 > (found.predictions == found.labels).mean()
    assert learner.info().threshold < tops.min()


def test_the_sheet_keeps_ids_odd_names_and_picks_with_no_model_at_first(cli):
    numbers = np.random.default_rng(0).normal(size=(60, 2)).round(3)
    with open("inbox.csv", "w", newline="") as file:
        rows = [[f"-T{at}", *row, f"'=note {at}"] for at, row in enumerate(numbers)]
        csv.writer(file).writerows([["ticket", "=height", "picked", "note"], *rows])
    flags = "inbox.csv --id-column ticket --ignore-column note --carry note --count 10"
    drawn = []
    for name in ("first.csv", "second.csv"):
        assert ("no model" in cli(f"suggest m {flags} --out {name}").err) == (name == "first.csv")
        sheet = filled_in(name, lambda row: "up" if float(row["'=height"]) > 0 else "down")
        assert all(row["note"] == f"'=note {row['id'][3:]}" for row in sheet)
        drawn += [row["id"][1:] for row in sheet if row["suggested_picked"] == "random"]
        assert cli.json(f"learn m {name} --components 100")["added"] == 10
    learner = Learner.load("m")
    assert list(learner.info().columns) == ["=height", "picked"]
    found = learner.audit()
    assert np.array(found.ids)[found.counted].tolist() == drawn
    assert cli.json("audit m")["estimated_from"] == len(drawn) == 4
    assert not list(Path().glob(".*.csv*"))

    records = [json.loads(line) for line in cli(f"suggest m {flags} --json").out.splitlines()]
    assert len(records) == 10
    assert list(records[0]) == [
        "id",
        "=height",
        "picked",
        "label",
        "guess",
        "suggested_picked",
        "note",
    ]
    assert not {record["id"] for record in records} & set(found.ids)


def test_learn_takes_back_vectors(cli, vectors):
    X, y = vectors("old.npz", ["a", "b"])
    new, _ = vectors("new.npz", ["c"])
    cli("learn m old.npz --components 200")
    cli("suggest m new.npz --count 3 --out next.csv")
    assert "next.csv" in cli.error("suggest m new.npz --out next.csv")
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
