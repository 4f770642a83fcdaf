"""The cache and the encoder's identity, on a tiny DINOv2 in a folder."""

import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

from gram_mlx import GramClassifier
from gram_mlx._data.embedding import embedder
from gram_mlx._data.embedding.cache import FILE_NAME, Cache
from gram_mlx.encoders import ImageEncoder

CACHE = Path("cache", FILE_NAME)


@pytest.fixture
def learn(cli, photos, tiny_dino):
    return lambda line: cli.json(f"learn {line} --components 64 --encoder", tiny_dino)


@pytest.fixture
def encoded(monkeypatch):
    """Every picture that reaches the real encoder, by path."""
    seen, encode_each = [], ImageEncoder._encode_each

    def watch(self, images):
        seen.extend(images := list(images))
        return encode_each(self, images)

    monkeypatch.setattr(ImageEncoder, "_encode_each", watch)
    return seen


def cached():
    with closing(sqlite3.connect(CACHE)) as database:
        return [blob for (blob,) in database.execute("SELECT vector FROM vectors")]


def test_the_command_equals_the_library(cli, learn, photos, tiny_dino):
    learn("m photos/red photos/blue")
    cli("learn m photos/green")
    files, encoder = sorted(photos.glob("*/*")), ImageEncoder(tiny_dino)
    X, y = encoder.encode(files), [file.parent.name for file in files]
    assert cli.digest("m") == GramClassifier(64).fit(X, y).digest()
    assert GramClassifier.load("m").encoder == encoder.tag


def test_clutter_and_damage_are_skipped_and_the_rest_is_learned(cli, learn, photos):
    (photos / "red" / "cut.jpg").write_bytes((photos / "red" / "0.png").read_bytes()[:50])
    for name in (".DS_Store", "LICENSE.txt", "red/._IMG_1.JPG", "red/IMG_2.MOV"):
        (photos / name).touch()
    result = learn("m photos")
    assert (result["added"], result["skipped"]) == (12, 5)
    outcome = cli("predict m photos")
    assert len(outcome.out.splitlines()) == 1 + 12
    assert "Skipped 1 (damaged, or not a picture): photos/red/cut.jpg" in outcome.err
    assert "no example that can be used" in cli.error("predict m photos/red/cut.jpg")


def test_the_cache_goes_by_content(cli, learn, photos, encoded):
    learn("m photos")
    (photos / "red" / "0.png").rename(photos / "red" / "moved.png")
    shutil.copy(
        Path(__file__).parents[1] / "fixtures/pictures/quarters.heic", photos / "red" / "1.png"
    )
    assert cli.json("sync m photos")["added"] == 1
    assert encoded[12:] == [Path("photos/red/1.png")]


def test_an_interrupted_import_resumes(cli, learn, tiny_dino, encoded, monkeypatch):
    put = Cache.put

    def put_then_interrupt(self, vectors):
        put(self, vectors)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(embedder, "SAVE_PICTURES", 5)
        patch.setattr(Cache, "put", put_then_interrupt)
        assert cli.run("learn m photos --components 64 --encoder", tiny_dino).status == 130
    assert not Path("m").exists()
    encoded.clear()
    assert learn("m photos")["added"] == 12
    assert len(encoded) == 7


def flip_a_bit():
    content = bytearray(CACHE.read_bytes())
    content[content.index(cached()[0]) + 3] ^= 0x40
    CACHE.write_bytes(content)


@pytest.mark.parametrize(
    "lose", [CACHE.unlink, flip_a_bit, lambda: CACHE.write_text("not a database " * 100)]
)
def test_a_lost_or_damaged_cache_does_no_harm(cli, learn, lose):
    learn("m photos")
    lose()
    assert cli.json("learn m photos")["already_known"] == 12
    assert cli.json("forget m photos/red/3.png")["forgotten"] == 1


def test_no_cache_writes_nothing(learn):
    assert learn("m photos --no-cache")["added"] == 12
    assert not Path("cache").exists()


def test_a_forgotten_class_leaves_no_trace_in_the_cache(cli, learn, photos):
    learn("never photos/green photos/blue")
    others = set(cached())
    learn("m photos")
    reds = set(cached()) - others
    shutil.rmtree(photos)
    assert cli.json("forget m --label red")["forgotten"] == len(reds) == 4
    assert cli.digest("m") == cli.digest("never")
    assert set(cached()) == others
    assert not any(blob in CACHE.read_bytes() for blob in reds)


def test_forget_keeps_the_entries_that_another_class_needs(cli, learn):
    learn("m photos")
    shutil.copytree("photos/red", "warm")
    cli("learn m warm --label warm")
    cli("forget m photos/red")
    assert len(cached()) == 12
    assert cli.json("forget m --label warm")["forgotten"] == 4
    assert len(cached()) == 8


def test_embed_writes_what_learn_forget_and_the_experiment_take(cli, learn, tiny_dino):
    cli("embed photos --out all.npz --encoder", tiny_dino)
    cli("embed photos --test photos --out split.npz --encoder", tiny_dino)
    learn("m photos")
    for name in ("all.npz", "split.npz"):
        assert cli.json("learn m", name)["already_known"] == 12
        assert cli("predict m", name).out == cli("predict m photos").out
    with np.load("split.npz") as arrays:
        assert arrays["classes"][arrays["y_test"]].tolist() == sorted(["red", "green", "blue"] * 4)
    cli("experiment split.npz --out results --components 32 --seeds 1")
    assert Path("results/metrics.json").exists()
    cli("forget m all.npz")
    assert cached() == []


def test_an_encoder_folder_may_move_but_not_change(cli, photos, tiny_dino):
    shutil.copytree(tiny_dino, "dino")
    cli("learn m photos --components 64 --encoder dino")
    Path("dino").rename("moved")
    assert "If it has moved" in cli.error("predict m photos")
    assert cli.json("learn m photos --encoder moved --no-cache")["already_known"] == 12
    weights = Path("moved/model.safetensors")
    weights.write_bytes(weights.read_bytes()[:-1] + b"\x01")
    assert "do not mix" in cli.error("learn m photos --encoder moved")
    Path("moved").rename("dino")
    assert "has changed" in cli.error("predict m photos")


def test_a_model_of_pictures_refuses_texts(cli, learn):
    Path("texts.csv").write_text("text,label\nhello,a\n")
    assert "mix images and text" in cli.error("learn m photos texts.csv")
    learn("m photos")
    assert "does not take text" in cli.error("learn m texts.csv")


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("config.json", '{"model_type": "vit"}', "no preprocessor_config.json"),
        ("model.safetensors", "cut off", "cannot load the encoder"),
    ],
)
def test_a_folder_with_no_sound_dinov2_is_refused(cli, photos, tiny_dino, name, content, message):
    shutil.copytree(tiny_dino, "dino")
    Path("dino", name).write_text(content)
    assert message in cli.error("learn m photos --encoder dino")
