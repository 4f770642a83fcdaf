import csv
import io
import json
from pathlib import Path

import numpy as np
import pytest

from gram_mlx import GramClassifier


@pytest.fixture
def learned(cli, vectors):
    """The model ``m`` of the classes a, b and c in ``abc.npz``, and that file's X and y."""
    X, y = vectors("abc.npz", ["a", "b", "c"])
    cli("learn m abc.npz --components 256")
    return X, y


def fit_digest(X, y):
    return GramClassifier(256).fit(X, y).digest()


def test_predict_agrees_with_the_library(cli, vectors, learned):
    X, _ = vectors("new.npz", ["a", "c", "k"], rows=200, seed=1)
    model = GramClassifier.load("m")
    ranked = model.classes_[np.argsort(-model.decision_function(X), axis=1)]
    rows = list(csv.DictReader(io.StringIO(cli("predict m new.npz").out)))
    assert [row["id"] for row in rows] == [f"new.npz:{at}" for at in range(600)]
    assert [[row["label"], row["runner_up"]] for row in rows] == ranked[:, :2].tolist()
    assert [row["unsure"] == "true" for row in rows] == model.unsure(X).tolist()
    assert {row["unsure"] for row in rows} == {"true", "false"}
    probabilities = [float(row["probability"]) for row in rows]
    np.testing.assert_allclose(probabilities, model.predict_proba(X).max(axis=1), atol=5e-5)
    assert cli("predict m new.npz --out p.csv").out == ""
    assert Path("p.csv").read_text() == cli("predict m new.npz").out


def test_text_that_looks_like_a_formula_stays_text_in_csv_and_is_exact_in_json(cli, vectors):
    vectors("1.npz", ["=1+1", "@cmd"], rows=1, ids=["-a", "x\r=2"])
    cli("learn m 1.npz --components 64")
    rows = list(csv.reader(io.StringIO(cli("predict m 1.npz").out)))
    assert [(row[0], row[1], row[3]) for row in rows[1:]] == [
        ("'-a", "'=1+1", "'@cmd"),
        ("x\n=2", "'@cmd", "'=1+1"),
    ]
    first = json.loads(cli("predict m 1.npz --json").out.splitlines()[0])
    assert (first["id"], first["label"], first["runner_up"]) == ("-a", "=1+1", "@cmd")


def test_one_integer_class_has_no_runner_up(cli, vectors):
    vectors("1.npz", [-1], rows=1)
    cli("learn m 1.npz --components 64")
    assert cli("predict m 1.npz").out.splitlines()[1] == "1.npz:0,-1,1.0000,,false"


def test_evaluate_lists_what_got_worse_and_sets_the_status(cli, learned):
    X, y = learned
    cli("export m old")
    np.savez("thief.npz", x=np.repeat(X[:3], 20, axis=0), y=["thief"] * 60)
    cli("learn m thief.npz --balance 0 --alpha 0.1")
    result = cli.json("evaluate m abc.npz --against old")
    assert (result["accuracy_before"], result["accuracy"]) == (1, 0.9)
    assert result["accuracy"] == GramClassifier.load("m").score(X, y)
    names = ("label", "examples", "accuracy", "accuracy_before", "taken_by")
    assert [result["per_class"][0][name] for name in names] == ["a", 10, 0.7, 1, {"thief": 3}]
    assert [row["id"] for row in result["broken"]] == ["abc.npz:0", "abc.npz:1", "abc.npz:2"]
    assert "thief (3)" in cli("evaluate m abc.npz --against old --max-drop 30").out
    outcome = cli.run("evaluate m abc.npz --against old --max-drop 29.9")
    assert outcome.status == 3
    assert outcome.err.endswith("Lost more than 29.9 points: 'a'.\n")
    assert "needs --against" in cli.error("evaluate m abc.npz --max-drop 1")


def test_evaluate_counts_an_untaught_class_as_wrong(cli, vectors, learned):
    vectors("test.npz", ["a", "k"], seed=1)
    outcome = cli("evaluate m test.npz")
    assert outcome.out.endswith("Accuracy 50.0% on 20 examples, covering 1 of 3 classes.\n")
    assert "lacks 'k'" in outcome.out


def test_forget_gives_the_model_that_never_saw_them_and_then_refuses(cli, learned):
    X, y = learned
    np.savez("some.npz", x=X[:15], y=y[:15])
    result = cli.json("forget m some.npz")
    assert (result["forgotten"], result["removed_classes"]) == (15, ["a"])
    assert cli.digest("m") == fit_digest(X[15:], y[15:])
    assert "does not hold 15 examples" in cli.error("forget m abc.npz")
    np.savez("wrong.npz", x=X[-1:], y=["b"])
    assert "under that label" in cli.error("forget m wrong.npz")
    assert cli.digest("m") == fit_digest(X[15:], y[15:])


def test_forget_finds_the_labels_and_every_copy_of_an_unlabelled_example(cli, learned):
    X, y = learned
    np.savez("copies.npz", x=X[[0, 0, 0]], y=["z"] * 3)
    cli("learn m copies.npz")
    np.save("one.npy", X[[0, 0]])
    assert cli.json("forget m one.npy")["forgotten"] == 3
    assert cli.digest("m") == fit_digest(X[1:], y[1:])


def test_a_class_that_is_not_kept_goes_only_when_all_its_examples_are_there(cli, learned):
    X, y = learned
    cli("drop-examples m")
    np.save("most.npy", X[1:])
    assert "only 0 of the 10 of 'a'" in cli.error("forget m --label a")
    assert "only 9 of the 10 of 'a'" in cli.error("forget m most.npy --label a")
    assert "no class 'k'. It has 'a', 'b', 'c'" in cli.error("forget m --label k")
    assert cli.digest("m") == fit_digest(X, y)
    cli("forget m abc.npz --label a")
    assert cli.digest("m") == fit_digest(X[10:], y[10:])


def test_a_model_that_forgot_everything_can_learn_again(cli, learned):
    cli("forget m abc.npz")
    assert cli.json("info m")["examples"] == 0
    assert "holds no examples" in cli.error("predict m abc.npz")
    cli("learn m abc.npz")
    assert cli.digest("m") == fit_digest(*learned)


def test_relabel_renames_and_joins(cli, learned):
    assert cli("relabel m a 007").out.startswith("Renamed 'a' to '007'")
    assert cli.json("relabel m b c")["joined"]
    assert cli.digest("m") == fit_digest(learned[0], ["007"] * 10 + ["c"] * 20)


def test_merge_lists_the_labels_that_it_overrules(cli, learned):
    Path("n").write_bytes(Path("m").read_bytes())
    name = cli("examples m").out.splitlines()[1].split(",")[0]
    assert "New classes: 'fixed'" in cli(f"correct m {name} fixed").out
    assert f"{name}  fixed -> " in cli("merge both m n").out
    assert cli.digest("both") == cli.digest("n")


def test_an_id_in_the_place_of_a_file_to_forget(cli, learned):
    name = cli("examples m").out.splitlines()[1].split(",")[0]
    assert "use --id" in cli.error(f"forget m {name}")


def test_merge_gives_the_joint_fit_or_names_the_difference(cli, vectors, learned):
    X, y = map(np.concatenate, zip(learned, vectors("cd.npz", ["c", "d"], seed=1), strict=True))
    cli("learn n cd.npz --components 256")
    cli("merge both m n")
    cli("merge n n m")
    assert cli.digest("both") == cli.digest("n") == fit_digest(X, y)
    cli("learn small cd.npz --components 64")
    assert "n_components is 64, not 256" in cli.error("merge out m small")
    assert "two or more" in cli.error("merge m n")
    assert not Path("out").exists()


def test_an_export_predicts_the_same_and_refuses_to_change(cli, learned):
    cli("export m small")
    cli("export m small")
    assert cli("predict small abc.npz").out == cli("predict m abc.npz").out
    assert "readout only" in cli("info small").out
    for line in ("learn small abc.npz", "forget small abc.npz", "relabel small a b"):
        assert "readout-only" in cli.error(line)


@pytest.mark.parametrize(
    "line",
    [
        "export m m",
        "export m abc.npz",
        "merge m n o",
        "predict m abc.npz --out m",
        "predict m abc.npz --out ./abc.npz",
        "embed abc.npz --out abc.npz",
    ],
)
def test_no_command_writes_over_a_model_or_its_input(cli, learned, line):
    cli("learn n abc.npz --components 64")
    cli("learn o abc.npz --components 64")
    before = Path("m").read_bytes(), Path("abc.npz").read_bytes()
    assert "name" in cli.error(line).lower()
    assert (Path("m").read_bytes(), Path("abc.npz").read_bytes()) == before


def test_info(cli, learned):
    result = cli.json("info m")
    assert result["per_class"] == [{"label": label, "examples": 10} for label in "abc"]
    assert (result["n_components"], result["width"], result["encoder"]) == (256, 32, None)
    assert "30 examples in 3 classes" in cli("info m").out


def test_predict_carries_columns_and_gives_the_top_labels(cli):
    Path("t.csv").write_text(
        "id,note,w,h,label\n7,=hi,0,1,-1\n8,b,5,1,x\n9,c,0,6,-y\n10,d,0,2,-1\n11,e,5,2,x\n"
    )
    cli("learn m t.csv --components 64 --ignore-column note")
    line = "predict m t.csv --carry id --carry note --carry label --top 5"
    first = next(csv.DictReader(io.StringIO(cli(line).out)))
    assert list(first)[5:] == [
        *(f"{name}_{rank}" for rank in (1, 2, 3) for name in ("label", "probability")),
        *("input_id", "note", "input_label"),
    ]
    assert [first[name] for name in ("label", "input_id", "note")] == ["-1", "7", "'=hi"]
    assert {first["label_2"], first["label_3"]} == {"x", "'-y"}
    record = json.loads(cli(line, "--json").out.splitlines()[0])
    assert (record["note"], record["top"][0]["label"]) == ("=hi", "-1")
    assert sum(entry["probability"] for entry in record["top"]) == pytest.approx(1, abs=1e-3)
    assert "1 or more" in cli.error("predict m t.csv --top 0")


def test_out_replaces_neither_a_damaged_model_nor_an_input_under_another_name(cli, learned):
    Path("damaged").write_bytes(b"x" * 100 + Path("m").read_bytes()[100:-100])
    assert "would be lost" in cli.error("predict m abc.npz --out damaged")
    Path("t.csv").write_text(",".join(map(str, range(32))) + "\n" + ",".join(["1.5"] * 32) + "\n")
    Path("same.csv").hardlink_to("t.csv")
    assert "is an input" in cli.error("predict m t.csv --out same.csv")
    Path("twin").hardlink_to("m")
    assert "each once" in cli.error("merge out m twin")


def test_named_columns_are_warned_of_where_the_model_has_no_names(cli):
    GramClassifier(64, scaling="standard").fit([[0, 1], [1, 0]], ["a", "b"]).save("m")
    Path("t.csv").write_text("h,w\n1,0\n")
    assert "taken by position: 'h', 'w'" in cli("predict m t.csv").err
