"""MLX and PyTorch give the vectors of transformers, and a model goes from one to the other."""

import csv
import json
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import numpy as np
import pytest

from gram_mlx import EncoderError, GramClassifier
from gram_mlx.encoders import ImageEncoder, TextEncoder
from gram_mlx.encoders._batching import Budget, packed_batches, padded_batches

pytestmark = pytest.mark.filterwarnings("ignore:.* texts (is|are) ")
AWKWARD = ["", "My CARD  is\tlost?", "café 👍 [SEP]", "will it rain today " * 5]


def assert_same(ours, theirs):
    assert (ours.shape, ours.dtype) == (theirs.shape, np.float32)
    lengths = np.linalg.norm(theirs, axis=1)
    assert (np.linalg.norm(ours - theirs, axis=1) / lengths).max() < 1e-4  # cosine > 1 - 1e-8


@cache
def sentence_transformer(name):
    return pytest.importorskip("sentence_transformers").SentenceTransformer(str(name), device="cpu")


def dinov2_by_transformers(transformers, name, pictures):
    import torch

    squares = np.stack([picture.resize((224, 224), 3) for picture in pictures]) / 255
    scaled = (squares - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
    pixels = torch.tensor(scaled, dtype=torch.float32).permute(0, 3, 1, 2)
    return transformers.AutoModel.from_pretrained(name)(pixels).pooler_output.detach().numpy()


@pytest.mark.parametrize(
    ("name", "prefix"),
    [("sentence-transformers/all-MiniLM-L6-v2", ""), ("intfloat/e5-small-v2", "query: ")],
)
def test_real_texts(name, prefix, device, shared_data):
    with open(shared_data / "banking77" / "test.csv", newline="") as file:
        texts = [row["text"].strip() for row in csv.DictReader(file)][::1600] + AWKWARD[2:3]
    expected = sentence_transformer(name).encode([prefix + text for text in texts])
    assert_same(TextEncoder(name, device=device).encode(texts), expected)


@pytest.mark.slow
def test_a_real_photo(transformers, device, shared_data):
    from PIL import Image

    photo = Image.open(min((shared_data / "flowers" / "test").glob("*/*.jpg")))
    photo.info.pop("icc_profile", None)
    expected = dinov2_by_transformers(transformers, "facebook/dinov2-small", [photo])
    assert_same(ImageEncoder(device=device).encode([photo]), expected)


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"pooling": "cls_token", "normalise": False},
        {"pooling": None, "kind": "BertForMaskedLM"},
    ],
    ids=["mean", "cls", "bare"],
)
def test_a_models_own_pooling_and_limit(make_bert, tmp_path, device, sentences, settings):
    folder, texts = make_bert(tmp_path / "bert", **settings), sentences[::9] + AWKWARD
    expected = sentence_transformer(folder).encode(texts)
    assert_same(TextEncoder(folder, device=device).encode(texts), expected)


def test_a_model_that_sentence_transformers_saved(small_bert, device):
    model = sentence_transformer.__wrapped__(small_bert)
    model.max_seq_length = 5
    model.bfloat16().save("saved")
    assert_same(TextEncoder("saved", device=device).encode(AWKWARD), model.float().encode(AWKWARD))


@pytest.mark.parametrize(
    ("settings", "file", "change"),
    [
        ({"pooling": "max_tokens"}, "config.json", {}),
        ({"hidden_act": "relu"}, "config.json", {}),
        ({}, "tokenizer_config.json", {"do_lower_case": False}),
        ({}, "config_sentence_transformers.json", {"prompts": {"a": "my "}}),
    ],
)
def test_other_settings_go_to_pytorch(make_bert, tmp_path, sentences, settings, file, change):
    folder, texts = make_bert(tmp_path / "bert", **settings), sentences[::5] + AWKWARD
    old = json.loads((folder / file).read_text()) if (folder / file).exists() else {}
    default = {"default_prompt_name": "a"} if "prompts" in change else {}
    (folder / file).write_text(json.dumps(old | change | default))
    assert_same(TextEncoder(folder).encode(texts), sentence_transformer(folder).encode(texts))
    with pytest.raises(ValueError, match="PyTorch will run it"):
        TextEncoder(folder, device="mlx").encode(texts)


@pytest.mark.parametrize(
    "settings",
    [
        {"image_size": 224, "qkv_bias": False},
        {"use_swiglu_ffn": True, "patch_size": 30},
        {"kind": "Dinov2ForImageClassification"},
    ],
)
def test_the_kinds_of_dinov2(transformers, make_dino, tmp_path, device, pictures, settings):
    folder = make_dino(tmp_path / "dino", **settings)
    expected = dinov2_by_transformers(transformers, folder, pictures)
    assert_same(ImageEncoder(folder, device=device).encode(pictures), expected)


def test_missing_weights_are_refused(make_bert, make_dino, tmp_path, device, pictures):
    for kind, make, examples in (
        (TextEncoder, make_bert, ["my"]),
        (ImageEncoder, make_dino, pictures),
    ):
        config = make(tmp_path / kind.__name__) / "config.json"
        config.write_text(json.dumps(json.loads(config.read_text()) | {"num_hidden_layers": 3}))
        with pytest.raises(ValueError, match=r"(?s)cannot load the encoder.*layers?\.2"):
            kind(config.parent, device=device).encode(examples)


@pytest.mark.parametrize(
    ("more", "cause"), [({"auto_map": {"AutoModel": "own.Own"}}, "code of its own"), ({}, "")]
)
def test_the_library_may_not_make_up_weights(make_bert, tmp_path, more, cause):
    config = make_bert(tmp_path / "bert", pooling="max_tokens") / "config.json"
    config.write_text(json.dumps(json.loads(config.read_text()) | more | {"num_hidden_layers": 3}))
    with pytest.raises(EncoderError, match=rf"its weights lack encoder.layer.2.*{cause}"):
        TextEncoder(config.parent).encode(["my"])


@pytest.mark.parametrize(("settings", "width"), [({}, 64), ({"hidden_act": "relu"}, 8)])
def test_a_truncated_model_has_one_width(make_bert, tmp_path, settings, width):
    folder = make_bert(tmp_path / "bert", **settings)
    (folder / "config_sentence_transformers.json").write_text('{"truncate_dim": 8}')
    # Any device but "cpu" goes through sentence-transformers, as a GPU does.
    first, second = (TextEncoder(folder, device=on).encode(AWKWARD) for on in ("cpu", "cpu:0"))
    assert first.shape == (len(AWKWARD), width)
    assert_same(first, second)


@pytest.mark.parametrize("pools_prompt", [True, False])
def test_a_models_classification_prompt(make_bert, tmp_path, pools_prompt):
    folder, texts = make_bert(tmp_path / "bert"), ["my card", "query: will it rain"]
    prompts = {"prompts": {"Classification": "query: ", "a": "new "}, "default_prompt_name": "a"}
    (folder / "config_sentence_transformers.json").write_text(json.dumps(prompts))
    pooling = folder / "1_Pooling" / "config.json"
    pooling.write_text(
        json.dumps(json.loads(pooling.read_text()) | {"include_prompt": pools_prompt})
    )
    library, encoder = sentence_transformer(folder), TextEncoder(folder)
    for ours in (encoder, TextEncoder.from_tag(encoder.tag)):
        assert_same(ours.encode(texts), library.encode(texts, prompt_name="Classification"))
    # A model that was saved before prompts were applied goes on without.
    released = json.dumps(json.loads(encoder.tag) | {"preprocessing": "strip-nfc-v1"})
    assert TextEncoder(folder, prefix="").tag == released
    assert_same(TextEncoder.from_tag(released).encode(texts), library.encode(texts))


def test_static_embeddings(small_bert, sentences):
    library = pytest.importorskip("sentence_transformers")
    from sentence_transformers.sentence_transformer.modules import StaticEmbedding
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_file(str(small_bert / "tokenizer.json"))
    model = library.SentenceTransformer(modules=[StaticEmbedding(tokenizer, embedding_dim=8)])
    model.save("static", create_model_card=False)
    texts = [*sentences[:9], "rain " * 600, "ฝนตก"]
    with pytest.warns(UserWarning, match="1 of 11 texts is largely"):
        assert_same(TextEncoder("static").encode(texts), model.encode(texts))


def test_a_model_without_examples_forgets_under_another_runtime(small_bert, device, sentences):
    X, y = sentence_transformer(small_bert).encode(sentences), np.arange(len(sentences)) % 3
    # The runtimes' own differences are too small to be sure of moving a row of so narrow a model.
    X *= 1 + np.random.default_rng(0).normal(0, 2e-6, X.shape).astype(np.float32)
    model = GramClassifier(64).fit(X, y)
    again = TextEncoder(small_bert, device=device).encode(sentences)
    rounded = (model.feature_map_.transform(rows) for rows in (X, again))
    assert not np.array_equal(*rounded)
    assert model.has_learned(again, y).all()
    assert model.forget(again[9:], y[9:]).digest() == GramClassifier(64).fit(X[:9], y[:9]).digest()


def test_threads_share_an_encoder(small_bert, small_dino, device, sentences, pictures):
    for encoder, examples in [
        (TextEncoder(small_bert, device=device), sentences[:30]),
        (ImageEncoder(small_dino, device=device), pictures),
    ]:
        with ThreadPoolExecutor(3) as pool:
            results = list(pool.map(encoder.encode, [examples] * 6))
        np.testing.assert_array_equal(results, [encoder.encode(examples)] * 6)


@pytest.mark.parametrize("budget", [Budget(64, 0), Budget(256, 16), Budget(4096, 500)])
def test_batches_hold_each_text_once_and_little_padding(budget):
    lengths = np.random.default_rng(0).geometric(0.05, 500)
    padded = list(padded_batches(lengths.tolist(), budget))
    packed = list(packed_batches(lengths.tolist(), budget.tokens))
    assert sorted(np.concatenate(padded)) == sorted(np.concatenate(packed)) == [*range(500)]
    assert all(len(batch) == 1 or lengths[batch].sum() <= budget.tokens for batch in packed)
    for batch in padded:
        size = lengths[batch].max() * len(batch)
        assert len(batch) == 1 or size <= budget.tokens
        assert size - lengths[batch].sum() <= budget.padding
