import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from sklearn.datasets import load_wine

from gram_mlx import GramClassifier
from gram_mlx._data.readers.examples import BATCH_ROWS
from gram_mlx._system.atomic import locked

NEW = "learn m --components 64"


def test_imports_add_up_to_one_fit_and_a_repeat_adds_nothing(cli, vectors):
    first, second = vectors("1.npz", ["a", "b"]), vectors("2.npz", ["c"])
    assert cli(NEW, "1.npz").out.splitlines() == [
        "Added 20 examples; 0 already known; 0 skipped.",
        "New classes: 'a', 'b'.",
        "Created m with 20 examples in 2 classes.",
    ]
    result = cli.json("learn m 1.npz 2.npz")
    assert (result["added"], result["already_known"], result["new_classes"]) == (10, 20, ["c"])
    X, y = map(np.concatenate, zip(first, second, strict=True))
    assert cli.digest("m") == GramClassifier(64).fit(X, y).digest()

    inode = Path("m").stat().st_ino
    assert cli("learn m 2.npz 1.npz").out.startswith("Added nothing; 30 already known")
    assert Path("m").stat().st_ino == inode


def test_repeats_inside_one_import_are_learned_even_across_batches(cli, vectors):
    X, y = vectors("1.npz", ["a", "b"], rows=BATCH_ROWS // 2)
    np.savez("twice.npz", x=np.r_[X, X], y=np.r_[y, y])
    assert cli.json(NEW, "twice.npz")["added"] == 2 * BATCH_ROWS
    assert cli.digest("m") == GramClassifier(64).fit(np.r_[X, X], np.r_[y, y]).digest()


def test_a_table_of_measurements_is_matched_by_column_name(cli):
    wine = load_wine(as_frame=True).frame
    wine[::2].to_csv("train.csv")
    wine[1::2].iloc[:, ::-1].rename(columns=str.upper).to_csv("test.csv", sep=";", decimal=",")
    cli("learn m train.csv --components 300")
    assert cli.json("evaluate m test.csv")["accuracy"] > 0.9
    wine.drop(columns="ash").to_csv("short.csv")
    assert "lacks the model's column 'ash'" in cli.error("predict m short.csv")


def test_a_model_with_integer_labels_meets_a_table(cli):
    GramClassifier(64, scaling="standard").fit([[0, 1], [1, 0]], [7, 3]).save("m")
    Path("ok.csv").write_text("w,h,label\n0,2,7\n5,5,-12\n")
    assert cli.json("learn m ok.csv")["new_classes"] == [-12]
    Path("bond.csv").write_text("w,h,label\n0,3,007\n")
    assert "are now text" in cli("learn m bond.csv").err
    assert GramClassifier.load("m").classes_.tolist() == ["-12", "007", "3", "7"]


@pytest.mark.parametrize(
    ("taught", "typed"),
    [([False, True], "TRUE"), (["a", "rose\u0301 "], "rosé"), (["1", "2"], "2")],
)
def test_typed_labels_join_the_classes_that_python_made(cli, vectors, taught, typed):
    GramClassifier(64).fit(*vectors("1.npz", taught)).save("m")
    cli("learn m 1.npz --label", typed)
    assert GramClassifier.load("m").classes_.tolist() == taught[1:]


def test_labels_that_differ_only_in_case_get_a_warning(cli, vectors):
    vectors("1.npz", ["cat", "Cat"])
    assert "' are separate classes" in cli(NEW, "1.npz").err


def test_vectors_of_another_encoder_are_refused(cli, vectors):
    vectors("ours.npz", ["a", "b"], encoder="ours")
    vectors("theirs.npz", ["c"], encoder="theirs")
    vectors("bare.npz", ["d"])
    assert "made by theirs" in cli.error(NEW, "ours.npz", "theirs.npz")
    cli(NEW, "ours.npz")
    for command in ("learn", "predict", "evaluate", "forget"):
        assert "made by theirs, but the model's encoder is ours" in cli.error(
            command + " m theirs.npz"
        )
    assert "Drop --encoder" in cli.error("learn m theirs.npz --encoder ours")
    assert "--encoder ours" in cli.error("learn m bare.npz")
    assert "warning: bare.npz does not name its encoder" in cli("predict m bare.npz").err
    assert cli.json("learn m bare.npz --encoder ours")["added"] == 10


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("learn m good.npz nan.npz", "nan.npz, row 9"),
        ("learn m good.npz wide.npz", "33 numbers, where 32 are expected"),
        ("learn m good.npz absent.csv", "absent.csv: No such file"),
        ("learn m good.npz sheet.docx", "not a kind of input"),
        ("learn m good.npz --components 65", "created with --components 64"),
        ("learn m good.npz --alpha -1", "alpha must be"),
        ("learn m texts.csv", "cannot encode text by itself"),
        ("learn good.npz m", "not a gram-mlx model"),
        ("learn absent/m good.npz", "folder does not exist"),
    ],
)
def test_a_refused_import_changes_nothing(cli, vectors, line, message):
    X, y = vectors("good.npz", ["c"])
    np.savez("wide.npz", x=np.c_[X, X[:, 0]], y=y)
    X[-1, -1] = np.nan
    np.savez("nan.npz", x=X, y=y)
    Path("sheet.docx").touch()
    Path("texts.csv").write_text("text,label\nhello,a\n")
    vectors("1.npz", ["a", "b"])
    cli(NEW, "1.npz")
    before = Path("m").read_bytes()
    assert message in cli.error(line)
    assert Path("m").read_bytes() == before


def test_alpha_changes_without_new_examples(cli, vectors):
    X, y = vectors("1.npz", ["a", "b"])
    cli(NEW, "1.npz")
    cli("learn m 1.npz --alpha 5")
    expected = GramClassifier(64, alpha=5).fit(X, y).coef_
    np.testing.assert_allclose(GramClassifier.load("m").coef_, expected, atol=1e-10)


def test_a_model_without_row_hashes_learns_with_a_warning_and_cannot_forget(cli, vectors):
    GramClassifier(64, track_rows=False).fit(*vectors("1.npz", ["a", "b"])).save("m")
    outcome = cli("learn m 1.npz")
    assert "Added 20" in outcome.out
    assert "repeats go unnoticed" in outcome.err
    assert "track_rows=False" in cli.error("forget m 1.npz")


def test_commands_that_change_one_model_at_once_wait_and_all_take_effect(cli, vectors):
    parts = [vectors(f"{label}.npz", [label]) for label in "abcd"]
    cli(NEW, "a.npz", "d.npz")
    lines = ["learn m b.npz", "learn m c.npz", "forget m d.npz", "relabel m a z"]
    with locked("m"):
        commands = [
            subprocess.Popen(
                [sys.executable, "-m", "gram_mlx", *line.split()],
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                text=True,
            )
            for line in lines
        ]
        notices = [command.stderr.readline() for command in commands]
    for command in commands:
        command.communicate()
    assert notices == ["Waiting for another command that changes m.\n"] * 4
    assert [command.returncode for command in commands] == [0] * 4
    X = np.concatenate([X for X, _ in parts[:3]])
    assert cli.digest("m") == GramClassifier(64).fit(X, np.repeat(list("zbc"), 10)).digest()


def test_a_dry_run_shows_the_reading_and_writes_nothing(cli):
    Path("t.csv").write_text("w,h,label\n0,1,a\n5,1,b\n0,2,a\n6,1,b\n7,7,\n")
    (found,) = cli.json("learn m t.csv --dry-run")["inputs"]
    assert (found["classes"], found["skipped"]) == ({"a": 2, "b": 2}, {"no label": 1})
    assert "t.csv:2" in cli("learn m t.csv --dry-run").out
    assert [path.name for path in Path().iterdir()] == ["t.csv"]


def test_a_dry_run_quotes_a_text_on_screen_but_not_in_json(cli):
    pytest.importorskip("huggingface_hub")
    Path("t.csv").write_text("text,label\nlost card,a\nlate refund,b\n")
    (found,) = cli.json("learn m t.csv --dry-run")["inputs"]
    assert found["first"][0] == {"id": "t.csv:2", "example": "lost card", "label": "a"}
    assert "t.csv:2: 'lost card' -> 'a'" in cli("learn m t.csv --dry-run").out
