"""e5's prefix, and texts that an encoder reads only in part."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from gram_mlx import GramClassifier, Learner
from gram_mlx._cli import main
from gram_mlx._data.embedding.cache import FILE_NAME, cache_folder
from gram_mlx.encoders import TextEncoder
from gram_mlx.encoders._kinds import TEXT

ROWS = {"my card is lost": "card", "where is my card": "card", "will it rain": "weather"}


def write(rows):
    lines = [f"{text},{label}\n" for text, label in rows.items()]
    Path("rows.csv").write_text("".join(["text,label\n", *lines]), encoding="utf-8")


@pytest.mark.filterwarnings("ignore:.* texts are largely")
@pytest.mark.parametrize(
    ("name", "card", "prefix"),
    [
        ("multilingual-e5-base", "", "query: "),
        ("mine", 'Each input text should start with "query: " or "passage: ".', "query: "),
        ("nomic-embed-text-v1.5", "", "classification: "),
        ("mine", "Use 'search_document: ' to index, or 'classification: '.", "classification: "),
        ("multilingual-e5-large-instruct", "", ""),
        ("table5-small", "", ""),
    ],
)
def test_a_known_model_gets_its_prefix(small_bert, name, card, prefix):
    shutil.copytree(small_bert, name)
    Path(name, "README.md").write_text(card)
    encoder = TextEncoder.from_tag(TextEncoder(name).tag)
    again = "" if prefix == "query: " else prefix  # e5 never gets two
    whole = [f"{prefix}rain", f"{again}query: rain", f"{again}passage: rain"]
    expected = TextEncoder(small_bert).encode(whole)
    np.testing.assert_array_equal(
        encoder.encode([" rain", "query: rain", "passage: rain"]), expected
    )


@pytest.mark.parametrize("moves", [False, True])
def test_a_model_made_without_the_prefix_keeps_its_way(small_bert, moves):
    shutil.copytree(small_bert, "e5-small")
    released = json.loads(TextEncoder("e5-small").tag) | {"preprocessing": "strip-nfc-v1"}
    X, y = TextEncoder(small_bert).encode(ROWS), [*ROWS.values()]
    GramClassifier(64, encoder=json.dumps(released)).fit(X[:1], y[:1]).save("m")
    if moves:
        Path("e5-small").rename("e5-small-v2")
    write(ROWS)
    assert main(["learn", "m", "rows.csv", *(["--encoder", "e5-small-v2"] if moves else [])]) == 0
    assert GramClassifier.load("m").digest() == GramClassifier(64).fit(X, y).digest()


def test_a_prefix_is_given_once_and_kept(small_bert, capsys):
    write(ROWS)
    new = ["--components", "64", "--encoder", str(small_bert), "--prefix", "new "]
    assert main(["learn", "m", "rows.csv", *new]) == 0
    expected = TextEncoder(small_bert).encode(["new rain"])
    np.testing.assert_array_equal(Learner.load("m").vectors(["rain"]), expected)
    assert main(["predict", "m", "rows.csv", "--prefix", "new "]) == 0
    assert main(["predict", "m", "rows.csv", "--prefix", ""]) != 0
    assert "prefix is 'new ', which cannot change. Leave --prefix out" in capsys.readouterr().err


@pytest.mark.filterwarnings("ignore:X has only")
def test_a_model_that_was_truncated_keeps_its_width(small_bert):
    shutil.copytree(small_bert, "bert")
    Path("bert/config_sentence_transformers.json").write_text('{"truncate_dim": 8}')
    encoder = TextEncoder("bert")
    X = encoder.encode(ROWS)
    for width in (64, 8, 64):  # They share the embedding cache.
        GramClassifier(64, encoder=encoder.tag).fit(X[:, :width], [*ROWS.values()]).save("m")
        np.testing.assert_array_equal(Learner.load("m").vectors([*ROWS]), X[:, :width])


def test_texts_past_the_limit_are_counted(small_bert, device):
    encoder, fits = TextEncoder(small_bert, device=device), "rain " * 10
    with pytest.warns(UserWarning, match=r"2 of 3 texts are cut .* The first is item 1"):
        X = encoder.encode([fits, f"{fits} today", f"{fits} card"])
    np.testing.assert_allclose(X[1:], X[[0, 0]], atol=1e-6)


@pytest.fixture(scope="module")
def minilm():
    return TextEncoder()


@pytest.mark.parametrize("text", ["พรุ่งนี้ฝนจะตกหนัก 12", "我的卡丢了怎么办", "카드를 잃어버렸어요"])
def test_an_unknown_script_names_a_multilingual_encoder(minilm, text):
    with pytest.warns(UserWarning, match="1 of 2 texts is largely .*paraphrase-multilingual"):
        minilm.encode(["hello", text])


@pytest.mark.filterwarnings("error")
def test_known_text_gets_no_warning(minilm):
    minilm.encode(["", "thanks 👍", "Où est ma carte ?", "half a pair \ud83d", "word " * 254])


def test_a_command_warns_again_when_the_vectors_are_cached(small_bert, capsys):
    write(ROWS | {"rain " * 11: "weather", "ฝนตก": "weather"})
    for model in ("first", "second"):
        arguments = ["learn", model, "rows.csv", "--components", "64", "--encoder", str(small_bert)]
        assert main(arguments) == 0
        said = capsys.readouterr().err
        assert said.count("1 of 5 texts is cut") == said.count("1 of 5 texts is largely") == 1
        assert "The first is rows.csv:5" in said


def test_a_purge_leaves_no_hash_of_a_flagged_text(small_bert, tmp_path):
    learner, key = Learner(small_bert, n_components=8), TEXT.content_hash(" ฝนตก\n")
    with pytest.warns(UserWarning, match="largely"):
        learner.learn(["ฝนตก", "rain"], ["a", "b"])
    file = cache_folder() / FILE_NAME
    assert key in file.read_bytes()
    learner.forget(label="a")
    learner.save(tmp_path / "model")
    assert key not in file.read_bytes()
