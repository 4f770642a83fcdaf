"""Models of sounds, through Learner and the commands."""

import csv
import io
import math
import shutil
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from cli.conftest import cli  # noqa: F401

from gram_mlx import Learner

soundfile = pytest.importorskip("soundfile")

RATE = 8000
PITCHES = {"low": 200, "high": 2500}


def tone(name, seconds=1.0, detune=1.0):
    return 0.4 * np.sin(2 * np.pi * PITCHES[name] * detune * np.arange(seconds * RATE) / RATE)


class Spectrum:
    """A user's own encoder, which takes paths and samples."""

    tag = "spectrum"

    def encode(self, items):
        sounds = [soundfile.read(item) if isinstance(item, Path) else item for item in items]
        bands = [np.array_split(np.abs(np.fft.rfft(samples)), 32) for samples, _ in sounds]
        return [[band.sum() for band in each] for each in bands]


@pytest.fixture
def clips():
    for name in PITCHES:
        Path("clips", name).mkdir(parents=True)
        for at, suffix in enumerate(["wav", "flac", "ogg", "mp3"]):
            soundfile.write(f"clips/{name}/{at}.{suffix}", tone(name, detune=1 + at / 50), RATE)
    soundfile.write("long.wav", np.r_[tone("low", 20), tone("high", 16)], RATE)


@pytest.fixture
def taught(cli, clips, small_whisper):  # noqa: F811
    cli("learn m.gram clips --components 200 --keep-inputs --encoder", small_whisper)
    return cli


def rows(outcome):
    return list(csv.DictReader(io.StringIO(outcome.out)))


def test_a_folder_a_table_and_samples_give_one_model(taught, small_whisper):
    paths = sorted(Path("clips").glob("*/*"))
    Path("list.csv").write_text("path,label\n" + "".join(f"{p},{p.parent.name}\n" for p in paths))
    taught("learn table.gram list.csv --like m.gram")
    from_samples = Learner(small_whisper, n_components=200)
    for path in reversed(paths):
        from_samples.learn([soundfile.read(path, dtype="float32")], [path.parent.name])
    assert taught.digest("m.gram") == taught.digest("table.gram") == from_samples.digest()
    assert taught.json("info m.gram")["kind"] == "sounds"


def test_what_cannot_be_decoded_is_skipped_and_counted(taught):
    Path("clips/low/cut.wav").write_bytes(b"RIFF")
    Path("clips/low/memo.m4a").write_bytes(b"\0\0\0\x1cftypM4A " + bytes(200))
    outcome = taught("sync m.gram clips --json")
    assert '"skipped": 2' in outcome.out
    assert "damaged, or not a sound" in outcome.err


def test_bat_calls_are_an_error(cli, small_whisper):  # noqa: F811
    for hertz in (22_000, 55_000):
        Path("bats", str(hertz)).mkdir(parents=True)
        call = np.sin(2 * np.pi * hertz * np.arange(25_000) / 250_000) * np.hanning(25_000)
        soundfile.write(f"bats/{hertz}/a.wav", call, 250_000)
    assert "above 8 kHz" in cli.error("learn m.gram bats --encoder", small_whisper)
    assert not Path("m.gram").exists()


def test_a_long_recording_is_predicted_in_windows(taught):
    found = rows(taught("predict m.gram clips/low/0.wav long.wav"))
    spans = [(float(row["start"]), float(row["end"])) for row in found]
    assert spans == [(0, 1), *((at, at + 5) for at in range(0, 30, 5)), (30, 36)]
    assert [row["label"] for row in found] == ["low"] * 5 + ["high"] * 3
    assert [row["end"] for row in rows(taught("predict m.gram long.wav --window 20"))] == [
        "20.0",
        "36.0",
    ]
    assert "--window must be 0.1 seconds" in taught.error("predict m.gram long.wav --window 0")


def test_other_calls_give_one_answer_for_a_long_recording(taught):
    learner = Learner.load("m.gram")
    (whole,) = learner.predictions([Path("long.wav")], window=math.inf)
    assert (whole.start, whole.end) == (0, 36)
    assert learner.predict([Path("long.wav")]) == [whole.label]
    assert learner.learn([Path("long.wav")], ["both"]).added == 1
    taught("predict m.gram long.wav --sort-into sorted")
    assert len(list(Path("sorted").glob("*/long.wav"))) == 1


def test_the_other_commands_take_sounds(taught):
    soundfile.write("new.wav", tone("high", detune=0.99), RATE)
    assert rows(taught("suggest m.gram new.wav"))[0]["guess"] == "high"
    assert "high" in taught("explain m.gram new.wav").out
    assert "high" in rows(taught("find m.gram clips --like new.wav --count 2"))[1]["id"]
    shutil.copy("clips/high/0.wav", "clips/low/misfiled.wav")
    taught("sync m.gram clips")
    taught("audit m.gram --report r.html")
    assert "<audio" in Path("r.html").read_text()
    taught("rebuild m.gram --components 100")
    taught("learn fresh.gram clips --like m.gram")
    assert taught.digest("m.gram") == taught.digest("fresh.gram")


def test_a_users_own_encoder_gets_windows_on_request_and_in_flat_memory(clips):
    learner = Learner(Spectrum(), n_components=200)
    learner.learn("clips")
    assert len(list(learner.predictions("long.wav"))) == 1
    soundfile.write("hour.wav", np.tile((tone("low") * 2**15).astype(np.int16), 3600), RATE)
    tracemalloc.start()
    found = [(each.label, each.end) for each in learner.predictions("hour.wav", window=10)]
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert found == [("low", end) for end in range(10, 3601, 10)]
    assert peak < Path("hour.wav").stat().st_size / 3


def test_only_sounds_have_windows():
    learner = Learner(n_components=50)
    learner.learn(np.eye(40), np.arange(40) % 2)
    assert next(learner.predictions(np.eye(40), window=math.inf)).start is None
    with pytest.raises(ValueError, match="`window` is for sounds"):
        learner.predictions(np.eye(40), window=5)
