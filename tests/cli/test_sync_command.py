"""Models that follow their files, and forget without cache or encoder."""

import os
import pty
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from sklearn.datasets import load_wine

from gram_mlx import GramClassifier
from gram_mlx._system.encoder_tag import Tag


@pytest.fixture
def learn(cli, photos, tiny_dino):
    return lambda line: cli(f"learn {line} --components 64 --encoder", tiny_dino)


@pytest.fixture
def alone(cli, photos, tiny_dino):
    """The model `m` of the photos, whose cache and encoder are gone, and `rest` without red."""
    shutil.copytree(tiny_dino, "dino")
    cli("learn m photos --components 64 --encoder dino")
    cli("learn rest photos/green photos/blue --components 64 --encoder dino")
    shutil.rmtree("dino")
    shutil.rmtree("cache")


def test_sync_follows_additions_deletions_moves_renames_and_copies(cli, learn, photos):
    (photos / "blue/3.png").rename("late.png")
    learn("m photos")
    Path("late.png").rename(photos / "blue/3.png")
    (photos / "red/0.png").unlink()
    (photos / "red/1.png").rename(photos / "green/was-red.png")
    (photos / "red/2.png").rename(photos / "red/renamed.png")
    shutil.copy(photos / "green/0.png", photos / "green/copy.png")
    Path("intact/blue").mkdir(parents=True)
    shutil.copy(photos / "blue/0.png", "intact/blue")
    (photos / "blue/0.png").write_bytes(b"damaged")

    before = Path("m").read_bytes()
    foreseen = cli.json("sync m photos --dry-run")
    assert Path("m").read_bytes() == before
    result = cli.json("sync m photos")
    assert result == foreseen | {"dry_run": False}
    assert sorted(map(str, (tuple(edit.values()) for edit in result["edits"]))) == [
        "('photos/blue/3.png', None, 'blue')",
        "('photos/green/copy.png', None, 'green')",
        "('photos/green/was-red.png', 'red', 'green')",
        "('photos/red/0.png', 'red', None)",
    ]
    learn("fresh photos intact")
    assert cli.digest("m") == cli.digest("fresh")
    assert cli.json("forget m --id photos/red/renamed.png --dry-run")["forgotten"] == 1

    inode = Path("m").stat().st_ino
    assert "0 added; 0 removed; 0 moved; 11 unchanged; 1 skipped." in cli("sync m photos").out
    assert Path("m").stat().st_ino == inode


@pytest.mark.usefixtures("alone")
@pytest.mark.parametrize(
    "line",
    [
        "sync m photos/green photos/blue --yes",
        "forget m --label red",
        "forget m photos/red",
        "forget m --yes photos/red",
        "forget m photos/red stranger.png --ignore-missing",
        "forget m " + " ".join(f"--id photos/red/{number}.png" for number in range(4)),
    ],
)
def test_removing_needs_no_cache_and_no_encoder(cli, line):
    Path("stranger.png").write_bytes(Path("photos/red/0.png").read_bytes() + b"\0")
    assert cli.json(line)["removed_classes"] == ["red"]
    assert cli.digest("m") == cli.digest("rest")
    assert b"photos/red" not in Path("m").read_bytes()


@pytest.mark.usefixtures("alone")
def test_a_deleted_file_or_folder_is_forgotten_by_its_name(cli):
    shutil.rmtree("photos/red")
    assert "No such file" in cli.error("forget m photos/re")
    assert cli.json("forget m ./photos/red/0.png")["forgotten"] == 1
    assert cli.json("forget m photos/red/")["forgotten"] == 3
    for again in ("photos/red", "--label red"):
        assert cli.json(f"forget m {again} --ignore-missing")["forgotten"] == 0
    assert cli.digest("m") == cli.digest("rest")


@pytest.mark.usefixtures("alone")
def test_a_damaged_picture_is_passed_over_unless_it_was_learned(cli):
    Path("photos/red/cut.jpg").write_bytes(b"cut")
    assert cli.json("forget m photos/red")["skipped"] == 1
    Path("photos/blue/0.png").write_bytes(b"cut")
    assert "photos/blue/0.png" in cli.error("forget m photos/blue")
    assert cli.digest("m") == cli.digest("rest")


def unmount(folder):
    shutil.rmtree(folder)
    folder.mkdir()


def dangle(folder):
    shutil.rmtree(folder)
    folder.symlink_to(folder.with_name(".unplugged"))


def blank(folder):
    for file in folder.iterdir():
        file.write_bytes(b"")


def evict(folder):
    (folder / "0.png").rename(folder / ".0.png.icloud")


@pytest.mark.parametrize(
    ("fault", "inputs"),
    [
        (unmount, "photos/blue photos/red"),
        (shutil.rmtree, "photos/blue photos/red"),
        (dangle, "photos"),
    ],
)
def test_an_input_that_cannot_be_read_removes_nothing(cli, learn, photos, fault, inputs):
    learn(f"m {inputs}")
    before = Path("m").read_bytes()
    fault(photos / "red")
    assert "photos/red" in cli.error(f"sync m {inputs} --yes")
    assert Path("m").read_bytes() == before


@pytest.mark.parametrize("fault", [blank, evict])
@pytest.mark.parametrize("folder", ["photos", "../{}/photos"])
def test_a_file_that_cannot_be_read_stays_while_a_deleted_one_goes(
    cli, learn, photos, fault, folder
):
    learn("m photos")
    fault(photos / "red")
    (photos / "blue/0.png").unlink()
    edits = cli.json("sync m", folder.format(photos.parent.name))["edits"]
    assert [edit["id"] for edit in edits] == ["photos/blue/0.png"]


def test_a_label_beside_one_input_does_not_take_the_whole_class(cli, learn):
    learn("m photos")
    assert "3 more than you named" in cli.error("forget m photos/red/0.png --label red")
    assert cli.json("forget m photos/red --label red")["forgotten"] == 4


def test_a_script_cannot_empty_a_model_without_a_yes(cli, vectors):
    vectors("all.npz", ["a", "b"])
    vectors("other.npz", ["c"])
    cli("learn m all.npz --components 64")
    before = Path("m").read_bytes()
    assert "--yes" in cli.error("sync m other.npz")
    assert Path("m").read_bytes() == before
    assert cli.json("sync m other.npz --yes")["removed"] == 20
    assert cli.json("forget m --keep-last 4")["forgotten"] == 6


@pytest.mark.parametrize("flag", ["", "--no-keep-examples"])
def test_learning_again_follows_a_picture_that_has_moved(cli, learn, photos, flag):
    learn(f"m photos {flag}")
    (photos / "red/0.png").rename(photos / "green/9.png")
    result = cli.json("learn m photos")
    assert (result["added"], result["moved"], result["already_known"]) == (0, 1, 11)
    learn("fresh photos")
    assert cli.digest("m") == cli.digest("fresh")


def test_a_model_that_keeps_no_examples_forgets_those_that_it_is_given(cli, learn):
    learn("rest photos/green photos/blue")
    learn("m photos --no-keep-examples")
    assert "only 0 of the 4" in cli.error("forget m --label red")
    assert cli.json("forget m photos --label red")["forgotten"] == 4
    assert cli.digest("m") == cli.digest("rest")


def test_examples_can_be_left_out_or_dropped_later(cli, vectors):
    X, y = vectors("1.npz", ["a", "b"], ids=[f"secret-{row}" for row in range(20)])
    assert "--no-keep-examples" in cli("learn m 1.npz --components 64").err
    assert cli("learn bare 1.npz --components 64 --no-keep-examples").err == ""
    assert cli("learn bare 1.npz").err == ""
    assert "drop-examples" in cli.error("learn m 1.npz --no-keep-examples")
    assert cli.json("info m")["examples_kept"] == 20
    assert cli.json("drop-examples m")["dropped"] == 20
    for model in ("m", "bare"):
        assert b"secret" not in Path(model).read_bytes()
        assert "keeps 0 of 20" in cli.error("sync", model, "1.npz")
        assert "never by id" in cli.error("forget", model, "--id", "secret-0")
        cli("forget", model, "1.npz", "--label", "a")
        assert cli.digest(model) == GramClassifier(64).fit(X[10:], y[10:]).digest()


def test_tables_share_their_scales_by_like_and_sync_fits_new_ones(cli):
    wine = load_wine(as_frame=True).frame
    wine[::2].to_csv("one.csv", index=False)
    wine[1::2].to_csv("two.csv", index=False)
    cli("learn m one.csv --components 64")
    cli("learn apart two.csv --components 64")
    assert "other scales" in cli.error("merge both m apart")
    assert "weighs its columns otherwise" in cli.error("learn apart two.csv --like m")
    assert "--components 64" in cli.error("learn n two.csv --like m --components 65")
    cli("learn n two.csv --like m")
    cli("sync apart two.csv --like m")
    assert cli.digest("apart") == cli.digest("n")
    cli("merge both m n")
    cli("learn m two.csv")
    assert cli.digest("both") == cli.digest("m")

    result = cli.json("sync m one.csv two.csv")
    assert (result["rescaled"], result["already_known"]) == (True, len(wine))
    cli("learn fresh two.csv one.csv --components 64")
    assert cli.digest("m") == cli.digest("fresh") != cli.digest("both")


def on_a_terminal(line, answer):
    """The exit status, and all that the terminal showed."""
    ours, theirs = pty.openpty()
    os.write(ours, answer)
    command = [sys.executable, "-m", "gram_mlx", *line.split()]
    status = subprocess.call(command, stdin=theirs, stdout=theirs, stderr=theirs, timeout=100)
    shown = os.read(ours, 10_000).decode()
    os.close(ours)
    os.close(theirs)
    return status, shown


@pytest.mark.parametrize(
    ("line", "answer", "asks", "left"),
    [
        ("forget m all.npz --label a", b"\n", "none of 'a'", 30),
        ("forget m --label a", b"y\n", "10 of the model's 30 examples, and leaves none of 'a'", 20),
        ("sync m few.npz", b"\x04", "removes 24 of the model's 30 examples. Go on?", 30),
        ("sync m few.npz --yes", b"n\n", None, 6),
        ("forget m one.npz", b"n\n", None, 29),
    ],
)
def test_a_terminal_is_asked_before_a_large_loss(cli, vectors, line, answer, asks, left):
    X, y = vectors("all.npz", ["a", "b", "c"])
    np.savez("one.npz", x=X[:1], y=y[:1])
    np.savez("few.npz", x=X[::5], y=y[::5])
    cli("learn m all.npz --components 64")
    status, shown = on_a_terminal(line, answer)
    assert ("[y/N]" in shown) == bool(asks)
    assert (asks or "") in shown
    assert (status, cli.json("info m")["examples"]) == (int(left == 30), left)


@pytest.mark.parametrize("flag", ["", "--no-keep-examples"])
def test_pictures_that_another_device_rounded_otherwise_are_no_strangers(cli, learn, flag):
    learn("here photos")
    cli("embed photos --out all.npz --encoder", Tag.parse(cli.json("info here")["encoder"]).name)
    arrays = dict(np.load("all.npz"))
    noise = np.random.default_rng(0).choice([-1.5e-5, 1.5e-5], arrays["x"].shape)
    np.savez("there.npz", **arrays | {"x": arrays["x"] + noise * arrays["x"].std()})
    cli(f"learn m there.npz --components 64 {flag}")
    assert cli.digest("m") != cli.digest("here")
    assert cli.json("learn m photos")["already_known"] == 12
    assert cli.json("forget m photos")["examples"] == 0
