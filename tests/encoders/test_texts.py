"""Prefixes, long texts, unknown scripts, and pairs of encoders."""

import csv
import json
import pickle
import shutil
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from tiny_encoders import make_bert

from gram_mlx import EncoderError, GramClassifier, InputWarning, Learner
from gram_mlx._cli import main
from gram_mlx.encoders import TextEncoder
from gram_mlx.encoders._pair import NEUTRAL_SENTENCES

ROWS = {"my card is lost": "card", "where is my card": "card", "will it rain": "weather"}


def write(rows):
    lines = [f"{text},{label}\n" for text, label in rows.items()]
    Path("rows.csv").write_text("".join(["text,label\n", *lines]), encoding="utf-8")


@pytest.mark.filterwarnings("ignore:Some texts are largely")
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
    encoder = TextEncoder.from_tag(TextEncoder("bert").tag.replace("-whole", ""))
    X = encoder.encode(ROWS)
    for width in (64, 8, 64):  # They share the embedding cache.
        GramClassifier(64, encoder=encoder.tag).fit(X[:, :width], [*ROWS.values()]).save("m")
        np.testing.assert_array_equal(Learner.load("m").vectors([*ROWS]), X[:, :width])


@pytest.mark.filterwarnings("error")
def test_a_long_text_is_read_whole_with_its_prefix_in_each_chunk(tmp_path, device):
    encoder = TextEncoder(make_bert(tmp_path / "b", normalise=False), device=device, prefix="new ")
    chunks = ["my card is lost where is", "will it rain today will it rain"]
    first, second, whole = encoder.encode([*chunks, " ".join(chunks)])
    np.testing.assert_allclose(whole, (9 * first + 10 * second) / 19, atol=1e-5)


def test_a_book_takes_a_few_times_its_own_size(tmp_path):
    encoder = TextEncoder(make_bert(tmp_path / "bert", width=8), device="cpu")
    (expected,) = encoder.encode([passage := "will it rain today sunny " * 2])
    book = passage * 20_000
    tracemalloc.start()
    (vector,) = encoder.encode([book])
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    np.testing.assert_allclose(vector, expected, atol=1e-6)
    assert peak < 20 * len(book)


@pytest.mark.parametrize("named", ["not", "by its folder", "as an object"])
def test_a_saved_model_goes_on_cutting_until_it_is_rebuilt(small_bert, named):
    old = TextEncoder.from_tag(TextEncoder(small_bert).tag.replace("-whole", ""))
    learner = Learner(old, n_components=64, keep_inputs=True)
    learner.learn([*ROWS], [*ROWS.values()])
    learner.save("m")
    moved = shutil.copytree(small_bert, "moved")
    given = {"not": None, "by its folder": moved, "as an object": TextEncoder(moved)}[named]
    learner, fits = Learner.load("m", given), "rain " * 10
    with pytest.warns(InputWarning, match="cuts long texts"):
        short, long = learner.vectors([fits, f"{fits} card"])
    np.testing.assert_array_equal(short, long)
    learner.rebuild(encoder=moved)
    assert not np.allclose(*learner.vectors([fits, f"{fits} card"]), atol=1e-3)


@pytest.fixture
def pair(small_bert, tmp_path, monkeypatch):
    """Two folders, and an empty cache for their centres."""
    monkeypatch.setattr("huggingface_hub.constants.HF_ASSETS_CACHE", str(tmp_path / "assets"))
    monkeypatch.setattr(
        "huggingface_hub.utils._cache_assets.HF_ASSETS_CACHE",
        str(tmp_path / "assets"),
        raising=False,
    )
    return small_bert, make_bert(tmp_path / "e5-small", normalise=False, width=32)


@pytest.mark.filterwarnings("ignore:Some texts are largely")
def test_each_part_of_a_pair_is_centred_and_has_unit_length(pair, sentences, device):
    texts, halves = [*sentences[::50], "rain " * 30], []
    for folder in pair:
        part = TextEncoder(folder)
        centred = part.encode(texts) - part.encode(NEUTRAL_SENTENCES).mean(axis=0)
        halves.append(centred / np.linalg.norm(centred, axis=1, keepdims=True))
    encoder = TextEncoder(f"{pair[0]}+{pair[1]}", device=device)
    for copy in (encoder, TextEncoder.from_tag(encoder.tag), pickle.loads(pickle.dumps(encoder))):
        vectors = copy.encode(texts)
        assert (copy.tag, vectors.dtype) == (encoder.tag, np.float32)
        np.testing.assert_allclose(vectors, np.hstack(halves) / 2**0.5, atol=1e-4)


def test_the_centres_are_kept_and_a_damaged_one_is_made_again(pair, tmp_path, monkeypatch):
    name = f"{pair[0]}+{pair[1]}"
    expected = TextEncoder(name).encode(["rain"])
    first, second = (tmp_path / "assets").rglob("*.npz")
    first.write_bytes(first.read_bytes()[:-9])
    content = bytearray(second.read_bytes())
    content[250] ^= 1
    second.write_bytes(content)
    np.testing.assert_array_equal(TextEncoder(name).encode(["rain"]), expected)
    written = [path.stat().st_mtime_ns for path in (first, second)]
    np.testing.assert_array_equal(TextEncoder(name).encode(["rain"]), expected)
    assert [path.stat().st_mtime_ns for path in (first, second)] == written


def test_a_model_of_a_pair_follows_its_folders(pair):
    write(ROWS)
    assert (
        main(["learn", "m", "rows.csv", "--components", "64", "--encoder", f"{pair[0]}+e5-small"])
        == 0
    )
    expected = Learner.load("m").vectors(["sunny"])
    Path("e5-small").rename("e5-small-v2")
    np.testing.assert_array_equal(
        Learner.load("m", f"{pair[0]}+e5-small-v2").vectors(["sunny"]), expected
    )
    with pytest.raises(ValueError, match="do not mix"):
        Learner.load("m", f"e5-small-v2+{pair[0]}").vectors(["sunny"])


def test_a_plus_in_a_folders_name_makes_no_pair(small_bert):
    encoder = TextEncoder(shutil.copytree(small_bert, "c++"))
    assert TextEncoder.from_tag(encoder.tag).encode(["rain"]).shape == (1, 64)
    with pytest.raises(EncoderError, match="no pair"):
        TextEncoder(f"{small_bert}+")


@pytest.fixture(scope="module")
def default():
    return TextEncoder(device="cpu")


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("card", ["บัตรของฉันหาย", "我的卡丢了", "Meine Karte ist verloren"])
def test_the_default_reads_other_languages(default, card):
    ours, same, other = default.encode([card, "I lost my card", "Will it rain today?"])
    assert ours @ same > ours @ other + 0.2


@pytest.mark.parametrize("text", ["พรุ่งนี้ฝนจะตกหนัก 12", "我的卡丢了怎么办"])
def test_only_a_script_that_the_chosen_encoder_lacks_is_warned_of(text, recwarn):
    english = TextEncoder("sentence-transformers/all-MiniLM-L6-v2")
    english.encode(["", "thanks 👍", "Où est ma carte ?", "half a pair \ud83d", "word " * 300])
    assert not recwarn
    with pytest.warns(InputWarning, match="does not know"):
        english.encode(["hello", text])


@pytest.mark.slow
@pytest.mark.parametrize(("case", "least"), [("long-documents", 1), ("text-pairs", 0.85)])
def test_the_default_reads_to_the_end_and_compares_two_texts(default, shared_data, case, least):
    folder = shared_data.parent / "cases" / case
    learner = Learner(default, n_components=2000)
    learner.learn(folder / "train.csv")
    with open(folder / "test.csv", newline="") as file:
        labels = [row["label"] for row in csv.DictReader(file)]
    assert np.mean(np.equal(learner.predict(folder / "test.csv"), labels)) >= least
