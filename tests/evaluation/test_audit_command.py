"""The commands `audit` and `evaluate`."""

import numpy as np
import pytest
from support import blobs

from gram_mlx import GramClassifier, Learner


@pytest.fixture
def flawed(cli, vectors):
    """The model m, of which row 3 has a wrong label."""
    X, y = vectors("right.npz", ["a", "b", "c"])
    np.savez("data.npz", x=X, y=np.where(np.arange(30) == 3, "c", y))
    cli("learn m data.npz --components 300")
    return X, y


def test_audit_fix_sync_and_audit_again(cli, flawed):
    result = cli.json("audit m")
    assert result == cli.json("audit m data.npz")
    assert result["accuracy"] == 29 / 30
    assert result["suspects"][0].pop("suspicion") > 3
    (name,) = (each.id for each in Learner.load("m").examples() if each.source == "data.npz:3")
    assert result["suspects"] == [
        {"id": name, "label": "c", "predicted": "a", "source": "data.npz:3"}
    ]
    assert f"{name} (data.npz:3)" in cli("audit m").out
    assert "(data.npz:0)" in cli("explain m data.npz").out
    assert f"{name},c,data.npz:3" in cli("examples m").out
    assert result["confusions"] == [{"label": "c", "predicted": "a", "examples": 1}]
    assert cli("audit m").out.endswith("Leave-one-out accuracy 96.7% on 30 examples.\n")

    outcome = cli("audit m right.npz")
    assert "such as right.npz:3" in outcome.err
    cli("sync m right.npz")
    assert cli.json("audit m")["suspects"] == []


def test_a_model_without_its_examples_needs_them_given(cli, vectors, flawed):
    expected = cli.json("audit m")
    cli("drop-examples m")
    assert "needs the examples" in cli.error("audit m")
    expected["suspects"][0]["id"] = "data.npz:3"  # It has no ids any more.
    assert cli.json("audit m data.npz") == expected
    assert cli.json("audit m data.npz data.npz") == expected
    vectors("new.npz", ["a", "z"], seed=1)
    assert "none of these" in cli.error("audit m new.npz")


def test_tuning_is_saved_only_on_request(cli, tmp_path):
    X, y = blobs(4, 30, 2)
    np.savez("data.npz", x=X, y=y)
    cli("learn m data.npz --components 120 --no-tune")
    before = (tmp_path / "m").read_bytes()
    tuned = cli.json("audit m --tune --tune-unsure 0.9")
    assert (tmp_path / "m").read_bytes() == before
    assert tuned["accuracy"] > cli.json("audit m")["accuracy"]
    cli("audit m --tune --tune-unsure 0.9 --save")
    saved = GramClassifier.load("m")
    assert (saved.alpha_, saved.unsure_threshold_) == (tuned["alpha"], tuned["threshold"])


def test_an_untuned_model_becomes_the_one_that_tunes_itself(cli):
    X, y = blobs(2, 100, 1.5)
    for name, tunes in [("old", False), ("new", True)]:
        with Learner.open(name, n_components=300, tune=tunes) as learner:
            learner.learn(X, y)
    expected = cli.json("audit new")
    assert cli.json("audit old --tune") | {"notes": []} == expected
    assert cli.json("audit old")["alpha"] == 0.1 != expected["alpha"]
    cli("audit old --tune --save")
    assert cli.json("audit old") == expected
    cli("drop-examples old")
    assert "Tuning needs the examples" in cli.error("audit old --tune")


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--save", "needs --tune"),
        ("--tune-unsure 95", "from 0 to 1"),
        ("--report m", "*.html"),
        ("--report nowhere/r.html", "no folder"),
    ],
)
def test_bad_requests(cli, flawed, flags, cause):
    assert cause in cli.error(f"audit m {flags}")


def test_evaluate_lists_mistakes_and_warns_of_learned_rows(cli, flawed, tmp_path):
    X, y = flawed
    np.savez("test.npz", x=np.r_[X[10:14], X[20:22] + 0.1], y=[*y[10:14], "c", "a"])
    result = cli.json("evaluate m test.npz --report r.html")
    assert result["mistakes"] == [{"id": "test.npz:5", "label": "a", "predicted": "c"}]
    assert result["learned"] == 4
    assert [entry["precision"] for entry in result["per_class"]] == [None, 1, 0.5]
    assert "learned 4 of these 6" in cli("evaluate m test.npz").err
    assert "learned 4 of these 6" in (tmp_path / "r.html").read_text(encoding="utf-8")
    cli("export m small")
    exported = cli.json("evaluate small test.npz")
    assert exported == result | {"learned": 0, "notes": exported["notes"]}
    assert "cannot tell" in cli("evaluate small test.npz").out
    assert "readout-only" in cli.error("audit small")


@pytest.mark.parametrize(("task", "figure"), [("tags", "micro_f1"), ("numbers", "r2")])
def test_tags_and_numbers(cli, task, figure):
    X, _ = blobs(3, 100, 3)
    y = (X[:, :3] > 1.5).astype(int) if task == "tags" else X[:, 0]
    for name, rows in [
        ("few", slice(0, None, 30)),
        ("many", slice(0, None, 2)),
        ("test", slice(1, None, 2)),
    ]:
        np.savez(name, x=X[rows], y=y[rows])
    for name in ("few", "many"):
        cli(f"learn {name} {name}.npz --task {task} --components 500")
    tested = cli.json("evaluate many test.npz --against few --max-drop 5")
    assert tested[figure] > tested["before"][figure]
    assert cli.json("audit many")[figure] == pytest.approx(tested[figure], abs=0.1)
    assert "Leave-one-out" in cli("audit many").out
    assert cli.run("evaluate few test.npz --against many --max-drop 5").status == 3
    assert "no `unsure`" in cli.error("audit many --tune-unsure 0.9")
