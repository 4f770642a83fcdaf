"""Both back ends give the vectors of transformers, and a model goes from one to the other."""

import csv
import json
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import numpy as np
import pytest
from tiny_encoders import make_bert, make_dino

from gram_mlx import EncoderError, GramClassifier
from gram_mlx._system import device as mlx_device
from gram_mlx.encoders import AudioEncoder, ImageEncoder, TextEncoder
from gram_mlx.encoders._runtime import Budget, like_lengths

pytestmark = pytest.mark.filterwarnings("ignore:Some texts are largely", "ignore:.* cuts long")
AWKWARD = ["", "My CARD  is\tlost?", "café 👍 [SEP]", "will it rain today " * 5]


def assert_same(ours, theirs):
    assert (ours.shape, ours.dtype) == (theirs.shape, np.float32)
    lengths = np.linalg.norm(theirs, axis=1)
    assert (np.linalg.norm(ours - theirs, axis=1) / lengths).max() < 1e-4  # cosine > 1 - 1e-8


def as_released(folder, device=None):
    """With the tag of a saved model, which cuts long texts as the library does."""
    return TextEncoder.from_tag(TextEncoder(folder).tag.replace("-whole", ""), device=device)


@pytest.fixture(scope="module")
def sentence_transformer(transformers):
    from sentence_transformers import SentenceTransformer

    return cache(lambda name: SentenceTransformer(str(name), device="cpu"))


def dinov2_by_transformers(transformers, name, pictures):
    import torch

    squares = np.stack([picture.resize((224, 224), 3) for picture in pictures]) / 255
    scaled = (squares - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
    pixels = torch.tensor(scaled, dtype=torch.float32).permute(0, 3, 1, 2)
    return transformers.AutoModel.from_pretrained(name)(pixels).pooler_output.detach().numpy()


@pytest.mark.parametrize(
    ("name", "prefix"),
    [
        ("sentence-transformers/all-MiniLM-L6-v2", ""),
        ("intfloat/e5-small-v2", "query: "),
        ("sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2", ""),
    ],
)
def test_real_texts(sentence_transformer, name, prefix, device, shared_data):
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
        {"pooling": None, "prefix": "bert."},
    ],
    ids=["mean", "cls", "bare"],
)
def test_a_models_own_pooling_and_limit(
    sentence_transformer, tmp_path, device, sentences, settings
):
    folder, texts = make_bert(tmp_path / "bert", **settings), sentences[::9] + AWKWARD
    expected = sentence_transformer(folder).encode(texts)
    assert_same(as_released(folder, device).encode(texts), expected)
    assert_same(TextEncoder(folder, device=device).encode(texts[:-1]), expected[:-1])


@pytest.mark.parametrize("settings", [{}, {"hidden_act": "relu"}], ids=["ours", "pytorch"])
def test_a_long_text_is_the_mean_of_its_chunks(sentence_transformer, tmp_path, device, settings):
    folder = make_bert(tmp_path / "bert", normalise=False, **settings)
    halves = ["my card is lost my card is lost", "will it rain it will it rain it"]
    chunks = sentence_transformer(folder).encode([f"query: {half}" for half in halves])
    encoder = TextEncoder(folder, device="cpu" if settings else device, prefix="query: ")
    ours, theirs = encoder.encode([" ".join(halves)]), chunks.mean(axis=0, keepdims=True)
    assert_same(ours / np.linalg.norm(ours), theirs / np.linalg.norm(theirs))


def test_a_model_that_sentence_transformers_saved(sentence_transformer, small_bert, device):
    model = sentence_transformer.__wrapped__(small_bert)
    model.max_seq_length = 5
    model.bfloat16().save("saved")
    assert_same(as_released("saved", device).encode(AWKWARD), model.float().encode(AWKWARD))


@pytest.mark.parametrize(
    ("settings", "file", "change"),
    [
        ({"pooling": "max_tokens"}, "config.json", {}),
        ({"hidden_act": "relu"}, "config.json", {}),
        ({}, "tokenizer_config.json", {"do_lower_case": False}),
        ({}, "config_sentence_transformers.json", {"prompts": {"a": "my "}}),
    ],
)
def test_other_settings_go_to_pytorch(
    sentence_transformer, tmp_path, sentences, settings, file, change
):
    folder, texts = make_bert(tmp_path / "bert", **settings), sentences[::5] + AWKWARD
    old = json.loads((folder / file).read_text()) if (folder / file).exists() else {}
    default = {"default_prompt_name": "a"} if "prompts" in change else {}
    (folder / file).write_text(json.dumps(old | change | default))
    expected = sentence_transformer(folder).encode(texts)
    assert_same(as_released(folder).encode(texts), expected)
    assert_same(TextEncoder(folder).encode(texts[:-1]), expected[:-1])
    with pytest.raises(ValueError, match="PyTorch will run it"):
        TextEncoder(folder, device="mlx").encode(texts)


@pytest.mark.parametrize(
    "settings",
    [
        {"image_size": 224, "qkv_bias": False},
        {"use_swiglu_ffn": True, "patch_size": 30},
        {"prefix": "dinov2."},
    ],
)
def test_the_kinds_of_dinov2(transformers, tmp_path, device, pictures, settings):
    folder = make_dino(tmp_path / "dino", **settings)
    expected = dinov2_by_transformers(transformers, folder, pictures)
    assert_same(ImageEncoder(folder, device=device).encode(pictures), expected)


def test_missing_weights_are_refused(tmp_path, device, pictures):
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
def test_the_library_may_not_make_up_weights(transformers, tmp_path, more, cause):
    config = make_bert(tmp_path / "bert", pooling="max_tokens") / "config.json"
    config.write_text(json.dumps(json.loads(config.read_text()) | more | {"num_hidden_layers": 3}))
    with pytest.raises(EncoderError, match=rf"its weights lack encoder.layer.2.*{cause}"):
        TextEncoder(config.parent).encode(["my"])


@pytest.mark.parametrize(("settings", "width"), [({}, 64), ({"hidden_act": "relu"}, 8)])
def test_a_truncated_model_has_one_width(transformers, tmp_path, settings, width):
    folder = make_bert(tmp_path / "bert", **settings)
    (folder / "config_sentence_transformers.json").write_text('{"truncate_dim": 8}')
    assert TextEncoder(folder).encode(AWKWARD).shape == (len(AWKWARD), width)


@pytest.mark.parametrize("pools_prompt", [True, False])
def test_a_models_classification_prompt(sentence_transformer, tmp_path, pools_prompt):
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
    assert_same(TextEncoder.from_tag(released).encode(texts), library.encode(texts))


def test_static_embeddings(transformers, small_bert, sentences):
    import sentence_transformers as library
    from sentence_transformers.sentence_transformer.modules import StaticEmbedding
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_file(str(small_bert / "tokenizer.json"))
    model = library.SentenceTransformer(modules=[StaticEmbedding(tokenizer, embedding_dim=8)])
    model.save("static", create_model_card=False)
    texts = [*sentences[:9], "rain " * 600, "ฝนตก"]
    with pytest.warns(UserWarning, match="characters that .* does not know"):
        assert_same(TextEncoder("static").encode(texts), model.encode(texts))


def test_a_model_without_examples_forgets_under_another_runtime(small_bert, device, sentences):
    X, y = TextEncoder(small_bert, device="cpu").encode(sentences), np.arange(len(sentences)) % 3
    # The runtimes' own differences are too small to be sure of moving a row of so narrow a model.
    X *= 1 + np.random.default_rng(0).normal(0, 2e-6, X.shape).astype(np.float32)
    model = GramClassifier(64).fit(X, y)
    again = TextEncoder(small_bert, device=device).encode(sentences)
    rounded = (model.feature_map_.transform(rows) for rows in (X, again))
    assert not np.array_equal(*rounded)
    assert model.has_learned(again, y).all()
    assert model.forget(again[9:], y[9:]).digest() == GramClassifier(64).fit(X[:9], y[:9]).digest()


@pytest.fixture(params=["texts", "pictures", "sounds"])
def case(request, small_bert, small_dino, small_whisper, sentences, pictures):
    """What makes an encoder for a device, and examples of several sizes."""
    random = np.random.default_rng(0)
    sounds = [(random.normal(0, 0.1, samples), 16_000) for samples in (5000, 60_000, 9000)]
    kind, folder, examples = {
        "texts": (TextEncoder, small_bert, sentences[::3]),
        "pictures": (ImageEncoder, small_dino, pictures),
        "sounds": (AudioEncoder, small_whisper, sounds),
    }[request.param]
    return lambda device=None: kind(folder, device=device), examples


@pytest.fixture
def gpu(monkeypatch):
    """MLX's default device passes for a GPU."""
    pytest.importorskip("mlx.core")
    monkeypatch.setattr(mlx_device, "has_gpu", lambda: True)


def test_the_back_ends_agree_with_the_padding_of_a_gpu(case, gpu):
    make, examples = case
    assert_same(make("mlx").encode(examples), make("cpu").encode(examples))


def test_on_the_cpu_a_vector_does_not_depend_on_its_neighbours(case):
    make, examples = case
    encoder = make("cpu")
    alone = [encoder.encode([example])[0] for example in examples]
    np.testing.assert_array_equal(encoder.encode(examples), alone)


def test_the_cpu_takes_over_from_a_gpu_that_fails_unless_it_was_named(case, gpu):
    from mlx_faults import failing

    make, examples = case
    named, encoder = make("mlx"), make()
    expected = named.encode(examples)
    with failing() as record:
        encoder.encode(examples[:1])
    assert record.products
    with failing(3, onward=True), pytest.warns(UserWarning, match="CPU takes over") as warned:
        results = [each.encode(examples) for each in (encoder, encoder, make())]
    assert len(warned) == 1
    for vectors in results:
        assert_same(vectors, expected)
    with failing(3), pytest.raises(RuntimeError, match="MLX failed"):
        named.encode(examples)


def test_a_hidden_gpu_leaves_the_work_to_the_cpu(case, monkeypatch):
    mx = pytest.importorskip("mlx.core")
    monkeypatch.setattr(mx, "default_device", lambda: mx.Device(mx.gpu))
    monkeypatch.setattr(mx, "device_count", lambda device: 0)
    make, examples = case
    np.testing.assert_array_equal(make().encode(examples), make("cpu").encode(examples))
    for name in ("mlx", "mps", "cuda:0"):
        with pytest.raises(ValueError, match="sees no GPU"):
            make(name).encode(examples)


@pytest.mark.parametrize("size", [0, 5, 2000, -1])
def test_weights_that_are_cut_short_are_refused(tmp_path, size):
    weights = make_bert(tmp_path / "bert") / "model.safetensors"
    weights.write_bytes(weights.read_bytes()[:size])
    with pytest.raises(EncoderError, match="cannot load the encoder"):
        TextEncoder(weights.parent).encode(["my"])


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
    padded = list(like_lengths(lengths.tolist(), budget))
    assert sorted(np.concatenate(padded)) == [*range(500)]
    for batch in padded:
        size = lengths[batch].max() * len(batch)
        assert len(batch) == 1 or size <= budget.tokens
        assert size - lengths[batch].sum() <= budget.padding
