"""No acknowledged change is lost, and nothing else opens the model as if there were none."""

import errno
import os
import shutil
import signal
import time
from contextlib import closing
from pathlib import Path
from unittest import mock

import numpy as np
import pytest

from benchmarks import serving
from gram_mlx import GramClassifier, Learner, ModelFileError
from gram_mlx._cli import main
from gram_mlx._server import served
from gram_mlx._system import journal

JOURNAL = Path("m.gram.journal")


@pytest.fixture
def changed(serve, blobs):
    """A server whose model's file lacks a change of each kind."""
    server = serve()
    server("/learn", **{key: values[:25] for key, values in blobs.items()})
    server("/learn", **{key: values[25:] for key, values in blobs.items()})
    server("/correct", ids=["r0"], labels=["b"])
    server("/forget", ids=["r29"])
    server("/relabel", mapping={"a": "b", "b": "a"})  # Made twice, this would undo itself.
    return server


def crash():
    """Copy the files as a kill would leave them now, and give the copy's path."""
    os.mkdir("after")
    for name in Path().glob("m.gram*"):
        shutil.copy(name, "after")
    return "after/m.gram"


def test_the_next_server_has_every_change(serve, changed):
    after = serve(path=crash())
    assert after.labels() == changed.labels()
    assert Learner.load("after/m.gram").digest() == changed.model.learner.digest()
    assert not Path("after", JOURNAL).exists()


def test_after_a_crash_nothing_else_opens_or_replaces_the_model(changed, blobs):
    path = crash()
    other = GramClassifier(64).fit(blobs["examples"], blobs["labels"])
    for attempt in (Learner.load, GramClassifier.load, other.save):
        with pytest.raises(ModelFileError, match=r"Run `gram-mlx serve after/m\.gram`"):
            attempt(path)


def test_a_reader_gets_a_running_server_to_save(changed):
    assert Learner.load("m.gram").digest() == changed.model.learner.digest()


def test_other_writers_are_told(serve, changed):
    copy = Learner.load("m.gram")
    os.symlink("m.gram", "link.gram")
    for attempt in (copy.save, lambda path: Learner.open(path).__enter__(), served.ServedModel):
        with pytest.raises(ModelFileError, match=f"being served by process {os.getpid()}"):
            attempt("link.gram")
    changed.stop()
    copy.save("m.gram")


@pytest.mark.parametrize("saved", [False, True])
def test_a_crash_during_a_save_makes_no_change_twice(serve, changed, saved):
    moment = "delete" if saved else "is_replaced"  # Just after the file is replaced, or before.
    with mock.patch.object(journal.Journal, moment) as stop:
        stop.side_effect = lambda: (stop.call_count > 1 or saved) and not crash()
        changed.model.save()
    assert Path("after", JOURNAL).exists()
    for _ in range(2):  # The model is moved away, and the journal must outlive the attempt.
        os.rename("after/m.gram", "moved.gram")
        with pytest.raises(ModelFileError):
            serve(path="after/m.gram")
        os.rename("moved.gram", "after/m.gram")
    assert serve(path="after/m.gram").labels() == changed.labels()


def test_any_flipped_bit_is_refused(changed):
    path, data = crash(), JOURNAL.read_bytes()
    ends = [at for at, byte in enumerate(data) if byte == ord("\n")]
    with closing(journal.Journal(path)) as copy:
        for at in [*range(80), *range(80, len(data), 23), *ends]:
            flipped = data[at] ^ (1 << at % 8)
            copy.path.write_bytes(data[:at] + bytes([flipped]) + data[at + 1 :])
            with pytest.raises(ModelFileError):
                copy.recover()


@pytest.mark.parametrize("fate", ["overwritten", "deleted"])
def test_the_picture_that_was_labelled_is_the_one_that_is_learned(serve, photos, fate):
    server = serve("photos", encoder=photos, cache=False)
    server.answer(["photos/g1.png"], ["green"])
    server.answer(["photos/r0.png"], ["red"])
    digest = server.model.learner.digest()
    server.kill()
    shutil.copy("photos/b2.png", "photos/r0.png")
    if fate == "deleted":
        os.unlink("photos/r0.png")
    assert serve("photos", encoder=photos, cache=False).model.learner.digest() == digest
    assert not Path(".m.gram.inputs").exists()


def test_if_the_file_is_replaced_while_served_both_versions_survive(serve, changed, blobs):
    labels = changed.labels()
    GramClassifier(256).fit(blobs["examples"], blobs["labels"]).save("other.gram")
    theirs = Learner.load("other.gram").digest()
    os.replace("other.gram", "m.gram")
    changed.error("/forget", ids=["r1"])
    changed.stop()
    assert Learner.load("m.gram").digest() == theirs
    (ours,) = Path().glob("m-served-*.gram")
    assert serve(path=ours).labels() == labels


def test_no_output_takes_the_place_of_a_journal(changed, blobs, capsys):
    changed.stop()
    np.save("x.npy", blobs["examples"])
    assert main(["predict", "m.gram", "x.npy", "--out", str(JOURNAL)])
    assert not JOURNAL.exists()


def test_a_half_written_change_is_dropped(serve, changed):
    before = changed.labels()
    changed("/forget", ids=["r1"])
    path = crash()
    os.truncate(f"{path}.journal", JOURNAL.stat().st_size - 5)
    assert serve(path=path).labels() == before


def test_a_journal_is_not_applied_to_another_model_or_passed_over(serve, changed, blobs):
    path = crash()
    GramClassifier(256).fit(blobs["examples"], blobs["labels"]).save("other.gram")
    shutil.copy("other.gram", path)
    with pytest.raises(ModelFileError, match="not there now"):
        serve(path=path)
    Path(f"{path}.journal").write_bytes(b"\0\0\n" + JOURNAL.read_bytes())
    with pytest.raises(ModelFileError, match="damaged"):
        serve(path=path)


@pytest.mark.parametrize(
    ("call", "error"),
    [("os.pwrite", errno.ENOSPC), ("os.open", errno.EMFILE), ("os.fsync", errno.EIO)],
)
def test_an_error_means_that_nothing_changed(serve, changed, blobs, call, error):
    before, digest = changed.labels(), changed.model.learner.digest()
    failure = OSError(error, os.strerror(error))
    with mock.patch(call, side_effect=failure):
        with mock.patch.object(Learner, "load", side_effect=failure):
            changed.error("/forget", 503, ids=["r1"])
        assert changed.labels() == before
    assert changed.model.learner.digest() == digest
    changed("/forget", ids=["r2"])
    assert serve(path=crash()).labels().keys() == before.keys() - {"r2"}


def test_a_refused_change_leaves_no_trace(serve, changed):
    changed.model.save()
    changed.error("/forget", ids=["absent"])
    changed("/forget", ids=["r1"], dry_run=True)
    assert not JOURNAL.exists()


def test_when_idle_it_saves_and_no_file_holds_a_forgotten_text(serve, words, monkeypatch):
    server = serve(encoder=words, keep_inputs=True)
    server("/learn", examples=["ripe fruit", "steel tool"], labels=["fruit", "tool"])
    (name,) = server("/learn", examples=["a secret plum"], labels=["fruit"])["ids"]
    assert b"secret plum" in JOURNAL.read_bytes()
    assert JOURNAL.stat().st_mode & 0o777 == 0o600
    server("/forget", ids=[name])
    monkeypatch.setattr(served, "IDLE", 0)
    deadline = time.monotonic() + 30
    while JOURNAL.exists() and time.monotonic() < deadline:
        time.sleep(0.02)
    assert not JOURNAL.exists()
    left = b"".join(path.read_bytes() for path in Path().rglob("*") if path.is_file())
    assert b"secret plum" not in left
    assert name.encode() not in left


def test_a_read_only_model_answers_but_does_not_learn(serve, changed, blobs):
    changed.stop()
    os.chmod("m.gram", 0o444)
    server = serve()
    assert server("/predict", examples=blobs["examples"][20:21])["predictions"][0]["label"] == "c"
    assert "may not be written" in server.error("/forget", ids=["r1"])


def test_real_kills_lose_nothing(serve, tmp_path):
    acknowledged, lost = serving.kills(tmp_path / "m.gram", rounds=2)
    assert acknowledged >= 2
    assert lost == 0


def test_the_command_takes_its_token_and_saves_when_stopped(serve, blobs, monkeypatch):
    monkeypatch.setenv("GRAM_MLX_TOKEN", "given")
    with serving.serving("m.gram", "--components", 64) as (process, address):
        assert address.startswith("http://127.0.0.1:")
        assert "given" not in address
        with closing(serving.Client(address)) as call:
            call("/learn", **blobs)
            call("/forget", label="a")
        process.send_signal(signal.SIGTERM)
        assert process.wait(60) == 0
    assert Learner.load("m.gram").info().counts == {"b": 10, "c": 10}
