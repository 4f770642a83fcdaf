"""The commands that correct, list and rebuild a model's examples, and sort files by its answers."""

import csv
import io
import os
import shutil
from pathlib import Path

import pytest

from gram_mlx import Learner
from gram_mlx._data.embedding.cache import Cache, cache_folder


def files_in(folder):
    return sorted(str(path.relative_to(folder)) for path in Path(folder).rglob("*.png"))


def test_correct_and_examples(cli, vectors):
    vectors("1.npz", ["a", "b"], rows=3, ids=[f"t{at}" for at in range(6)])
    cli("learn m 1.npz --components 64")
    before = Path("m").read_bytes()
    assert "t0  a -> b" in cli("correct m t0 b --dry-run").out
    assert "no example with the id t9" in cli.error("correct m t0 b t9 b")
    assert "t1 has no label" in cli.error("correct m t0 b t1")
    assert Path("m").read_bytes() == before
    assert cli.json("correct m t0 b t1 =c")["new_classes"] == ["=c"]
    rows = list(csv.DictReader(io.StringIO(cli("examples m").out)))
    assert [(row["id"], row["label"]) for row in rows[-2:]] == [("t0", "b"), ("t1", "'=c")]


@pytest.mark.parametrize(
    ("task", "typed", "label"),
    [("tags", "x, y", ("x", "y")), ("tags", "[]", ()), ("numbers", "-2.5", -2.5)],
)
def test_a_correction_is_read_as_a_cell_would_be(cli, vectors, task, typed, label):
    vectors("1.npz", [1, 2], rows=3)
    cli(f"learn m 1.npz --components 64 --task {task}")
    cli("correct m", Learner.load("m").examples()[0].id, typed)
    assert Learner.load("m").examples()[-1].label == label


@pytest.mark.parametrize(
    "line", ["relabel m a b", "drop-examples m", "rebuild m --gamma 2", "merge m m n"]
)
def test_a_dry_run_saves_nothing(cli, vectors, line):
    for name, labels in (("m", ["a", "b"]), ("n", ["c", "d"])):
        vectors("1.npz", labels)
        cli(f"learn {name} 1.npz --components 64")
    before = Path("m").read_bytes()
    assert cli.json(line, "--dry-run")["dry_run"]
    assert Path("m").read_bytes() == before
    cli(line)
    assert Path("m").read_bytes() != before


def test_rebuild_with_another_seed_and_size(cli, vectors):
    vectors("1.npz", ["a", "b"])
    cli("learn m 1.npz --components 64 --backend blas")
    assert "--components 64, which cannot change" in cli.error("learn m 1.npz --components 8")
    cli("rebuild m --components 8 --seed 5")
    cli("learn fresh 1.npz --components 8 --seed 5")
    assert Path("m").read_bytes() == Path("fresh").read_bytes()


def test_kept_inputs_rebuild_with_another_encoder_and_leave_when_asked(cli, photos, tiny_dino):
    other = shutil.copytree(tiny_dino, "other")
    config = Path(other, "config.json")
    config.write_text(config.read_text().replace("1e-06", "0.001"))
    cli("learn m photos --components 64 --keep-inputs --encoder", tiny_dino)
    assert f"{photos}/red/0.png" in cli("examples m").out
    (photos / "red/0.png").rename("away.png")
    assert "red/0.png is gone" in cli.error("rebuild m --encoder other")
    Path("away.png").rename(photos / "red/0.png")
    before = cli.digest("m")
    cli("rebuild m --encoder other")
    cli("learn fresh photos --components 64 --encoder other")
    assert cli.digest("m") == cli.digest("fresh") != before

    cli("export m small")
    cli("learn m photos --no-keep-inputs")
    assert all(str(photos).encode() not in Path(name).read_bytes() for name in ("m", "small"))


def test_sort_into_copies_and_never_overwrites(cli, photos, tiny_dino):
    cli("learn m photos --components 500 --alpha 0.001 --encoder", tiny_dino)
    cli("relabel m red ../../up")
    cli("relabel m green _unsure")
    Path("out/blue").mkdir(parents=True)
    Path("out/blue/0.png").write_text("mine")
    originals = files_in("photos")
    assert "Put 12 files" in cli("predict m photos --sort-into out").err
    assert "Put 0 files" in cli("predict m photos --sort-into out").err
    assert sorted(os.listdir("out")) == ["%2E.%2F..%2Fup", "%5Funsure", ".gram-mlx-sorted", "blue"]
    assert files_in("out/blue") == ["0-2.png", "0.png", "1.png", "2.png", "3.png"]
    assert (Path("out/blue/0.png").read_text(), files_in("photos")) == ("mine", originals)

    Path("linked").mkdir()
    Path("linked/blue").symlink_to(photos / "red")
    assert "is a link" in cli.error("predict m photos/blue --sort-into linked")
    cli("predict m photos/blue --sort-into new --link")
    assert Path("new/blue/0.png").readlink() == (photos / "blue/0.png").resolve()


@pytest.mark.parametrize("flag", ["", "--link"])
def test_sorting_again_removes_our_stale_copies_and_nothing_else(cli, photos, tiny_dino, flag):
    cli("learn m photos --components 500 --alpha 0.001 --encoder", tiny_dino)
    cli(f"predict m photos --sort-into out {flag}")
    shutil.copy(photos / "red/0.png", "out/red/mine.png")
    Path("out/red/1.png").unlink()
    Path("out/red/1.png").write_text("edited")
    cli("relabel m red warm")
    cli("relabel m blue cold")
    cli(f"predict m photos --sort-into out {flag}")
    assert files_in("out/red") == ["1.png", "mine.png"]
    assert files_in("out/warm") == files_in("out/cold") == files_in("photos/blue")
    assert not Path("out/blue").exists()


@pytest.mark.parametrize("flag", ["", "--link"])
def test_sorting_into_a_folder_among_the_inputs(cli, photos, tiny_dino, flag):
    cli("learn m photos --components 500 --alpha 0.001 --encoder", tiny_dino)
    first = cli(f"predict m photos --sort-into photos/out {flag}").out
    cli("relabel m red warm")
    again = cli(f"predict m photos --sort-into photos/out {flag}").out
    assert len(again.splitlines()) == len(first.splitlines()) == 13
    assert files_in("photos/out/warm") == files_in("photos/red")
    assert not Path("photos/out/red").exists()
    # Without their originals, the copies are files like any others.
    assert len(cli("predict m photos/out/warm --sort-into photos/out").out.splitlines()) == 5


def test_what_was_sorted_as_unsure_is_no_class(cli, photos, tiny_dino):
    (photos / "red").rename(photos / "_unsure")
    found = cli.json("learn m photos --components 64 --encoder", tiny_dino)
    assert (found["new_classes"], found["skipped"]) == (["blue", "green"], 4)


def test_sort_into_needs_a_model_of_files(cli, vectors):
    vectors("1.npz", ["a", "b"])
    cli("learn m 1.npz --components 64")
    assert "sorts files" in cli.error("predict m 1.npz --sort-into out")
    assert not Path("out").exists()


@pytest.mark.parametrize("keep", ["", "--no-keep-examples"])
@pytest.mark.parametrize("is_interrupted", [False, True])
def test_a_repeated_forget_leaves_no_vector_in_the_cache(
    cli, photos, tiny_dino, monkeypatch, keep, is_interrupted
):
    def interrupt(*_):
        raise KeyboardInterrupt

    cli(f"learn m photos --components 64 {keep} --encoder", tiny_dino)
    key = Learner(tiny_dino, n_components=8)
    key.learn([photos / "red/0.png"], ["red"])
    key = bytes.fromhex(key.examples()[0].key)
    with monkeypatch.context() as patch:
        if is_interrupted:
            patch.setattr(Cache, "purge", interrupt)
        assert cli.run("forget m photos/red/0.png").status == (130 if is_interrupted else 0)
    assert cli.run("forget m photos/red/0.png").status == (0 if is_interrupted else 1)
    assert not any(key in file.read_bytes() for file in cache_folder().glob("*.sqlite"))


def test_help_names_every_command_on_one_screen(cli, capsys):
    with pytest.raises(SystemExit):
        cli("--help")
    lines = capsys.readouterr().out.splitlines()
    assert len(lines) <= 24
    assert max(map(len, lines)) <= 80
    assert "correct" in "".join(lines)
