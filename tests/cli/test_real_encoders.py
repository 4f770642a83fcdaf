"""The default encoders, from the Hugging Face hub."""

import csv
import json
import re
from pathlib import Path

import numpy as np
import pytest

from gram_mlx import GramClassifier
from gram_mlx.encoders import ImageEncoder, TextEncoder

pytest.importorskip("onnxruntime")
pytest.importorskip("PIL")

TEXTS = {
    "card": ["My card has not arrived", "Where is my new card?", "The card is still in the post"],
    "007": ["What is the weather tomorrow?", "Will it rain today?", "Is it sunny outside?"],
}


@pytest.fixture(scope="module")
def pair():
    return TextEncoder()


@pytest.fixture(scope="module")
def dino():
    return ImageEncoder()


def test_texts_are_learned_predicted_and_forgotten(cli, pair):
    rows = [(text, label) for label, texts in TEXTS.items() for text in texts]
    with open("train.csv", "w", newline="") as file:
        csv.writer(file, delimiter=";").writerows([("Text", "Label"), *rows])
    assert cli("learn m train.csv --components 500").err.startswith(
        "train.csv: text from 'Text'; labels from 'Label'\n"
    )
    texts, labels = zip(*rows, strict=True)
    assert cli.digest("m") == GramClassifier(500).fit(pair.encode(texts), labels).digest()

    Path("new.csv").write_text("text\nIs snow forecast?\nI never got the card\n")
    lines = cli("predict m new.csv").out.splitlines()[1:]
    assert [line.split(",")[:2] for line in lines] == [["new.csv:2", "007"], ["new.csv:3", "card"]]
    assert cli.json("forget m --label 007")["forgotten"] == 3


def test_the_tag_pins_the_revision(pair):
    tag = json.loads(pair.tag)
    assert re.fullmatch(r"[0-9a-f]{40}\+[0-9a-f]{40}", tag["revision"])
    parts = zip(tag["name"].split("+"), tag["revision"].split("+"), strict=True)
    assert TextEncoder("+".join(map("@".join, parts))).tag == pair.tag
    assert TextEncoder.from_tag(pair.tag).tag == pair.tag
    with pytest.raises(ValueError, match="not the tag of any ImageEncoder"):
        ImageEncoder.from_tag(pair.tag)


def test_on_a_cpu_a_text_gets_the_same_bits_whatever_it_is_encoded_with():
    pair = TextEncoder(device="cpu")
    texts = [f"{'very ' * (at % 5)}late card {at}" for at in range(60)] + ["", "long " * 199]
    together = pair.encode(texts)
    for at in (0, 33, 59, 60, 61):
        np.testing.assert_array_equal(pair.encode([texts[at]])[0], together[at])


def test_on_a_cpu_a_picture_gets_the_same_bits_whatever_it_is_encoded_with():
    dino = ImageEncoder(device="cpu")
    pictures = list(np.random.default_rng(0).integers(0, 256, (3, 20, 30, 3), np.uint8))
    np.testing.assert_array_equal(dino.encode(pictures[1:2])[0], dino.encode(pictures)[1])


@pytest.mark.parametrize("items", ["one string", [], [None]])
def test_encode_takes_a_list(pair, dino, items):
    with pytest.raises(ValueError, match="list of one or more"):
        pair.encode(items)
    with pytest.raises(ValueError, match=r"list of one or more|not a picture"):
        dino.encode(items)


def test_eight_orientations_of_one_picture_agree(dino, shared_data):
    X = dino.encode(sorted((shared_data / "exif").glob("*.jpg")))
    X /= np.linalg.norm(X, axis=1, keepdims=True)
    assert X.shape == (8, 384)
    assert (X @ X.T).min() > 0.99


@pytest.mark.slow
def test_flowers_in_two_imports(cli, shared_data):
    kinds = sorted((shared_data / "flowers" / "train").iterdir())
    cli("learn m --components 2000", *kinds[:3])
    cli("learn m", *kinds[3:])
    result = cli.json("evaluate m", shared_data / "flowers" / "test")
    assert result["examples"] == 50
    assert result["accuracy"] >= 0.9
