import json

import numpy as np
import pytest

WORDS = "my card is lost late where the new will it rain today sunny query passage : ?"


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    pytest.importorskip("huggingface_hub")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("GRAM_MLX_CACHE", str(tmp_path / "cache"))


@pytest.fixture(scope="session")
def transformers():
    pytest.importorskip("torch")
    return pytest.importorskip("transformers")


@pytest.fixture(params=["cpu", "mlx"])
def device(request):
    pytest.importorskip({"cpu": "torch", "mlx": "mlx.core"}[request.param])
    return request.param


@pytest.fixture(scope="session")
def scrambled(transformers):
    """Make a model in which every weight matters: new ones have zero biases and unit scales."""
    import torch

    def make(kind, config):
        torch.manual_seed(0)
        model = kind(config).eval()
        with torch.no_grad():
            for weight in model.parameters():
                weight += 0.2 * torch.randn_like(weight)
        return model

    return make


@pytest.fixture(scope="session")
def make_bert(transformers, scrambled):
    """Write a small random sentence encoder, with the settings that the hub's models have."""

    def make(folder, pooling="mean_tokens", normalise=True, kind="BertModel", **more):
        names = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *WORDS.split()]
        vocabulary = {name: at for at, name in enumerate(names)}
        transformers.BertTokenizer(vocab=vocabulary).save_pretrained(folder)
        sizes = {"hidden_size": 64, "intermediate_size": 48, "max_position_embeddings": 20}
        config = transformers.BertConfig(
            vocab_size=len(names), num_hidden_layers=2, num_attention_heads=4, **sizes, **more
        )
        scrambled(getattr(transformers, kind), config).save_pretrained(folder)
        if pooling is None:
            return folder
        parts = [("", "Transformer"), ("1_Pooling", "Pooling"), ("2_Normalize", "Normalize")]
        modules = [
            {"idx": at, "name": str(at), "path": path, "type": f"sentence_transformers.models.{of}"}
            for at, (path, of) in enumerate(parts if normalise else parts[:2])
        ]
        modes = {"pooling_mode_mean_tokens": False, f"pooling_mode_{pooling}": True}
        (folder / "1_Pooling").mkdir()
        for name, content in {
            "modules.json": modules,
            "sentence_bert_config.json": {"max_seq_length": 12, "do_lower_case": False},
            "1_Pooling/config.json": {"word_embedding_dimension": 64, **modes},
        }.items():
            (folder / name).write_text(json.dumps(content))
        return folder

    return make


@pytest.fixture(scope="session")
def small_bert(make_bert, tmp_path_factory):
    return make_bert(tmp_path_factory.mktemp("bert"))


@pytest.fixture(scope="session")
def make_dino(transformers, scrambled):
    def make(folder, kind="Dinov2Model", **more):
        sizes = {"hidden_size": 32, "patch_size": 32, "image_size": 352} | more
        config = transformers.Dinov2Config(num_hidden_layers=2, num_attention_heads=2, **sizes)
        scrambled(getattr(transformers, kind), config).save_pretrained(folder)
        return folder

    return make


@pytest.fixture(scope="session")
def small_dino(make_dino, tmp_path_factory):
    return make_dino(tmp_path_factory.mktemp("dino"))


@pytest.fixture(scope="session")
def small_whisper(transformers, scrambled, tmp_path_factory):
    pytest.importorskip("soundfile")
    sizes = {"layers": 2, "attention_heads": 2, "ffn_dim": 24}
    both = {
        f"{side}_{name}": size for side in ("encoder", "decoder") for name, size in sizes.items()
    }
    tokens = {f"{name}_token_id": 0 for name in ("pad", "bos", "eos", "decoder_start")}
    config = transformers.WhisperConfig(vocab_size=4, d_model=16, **both, **tokens)
    folder = tmp_path_factory.mktemp("whisper")
    scrambled(transformers.WhisperForConditionalGeneration, config).save_pretrained(folder)
    return folder


@pytest.fixture(scope="session")
def sentences():
    """Different texts of 1 to 8 words, all of which the small BERT knows."""
    random, words = np.random.default_rng(0), WORDS.split()[:13]
    return sorted({" ".join(random.choice(words, random.integers(1, 9))) for _ in range(700)})


@pytest.fixture(scope="session")
def pictures():
    pillow = pytest.importorskip("PIL.Image")
    blots = np.random.default_rng(0).integers(0, 256, (3, 5, 7, 3), np.uint8)
    return [pillow.fromarray(blot).resize((90 + 40 * at, 70)) for at, blot in enumerate(blots)]
