"""Small random encoders, in folders like those on the hub. Every weight matters to the vectors."""

import json

import numpy as np
import pytest
from safetensors.numpy import save_file

WORDS = "my card is lost late where the new will it rain today sunny query passage : ?"


class Checkpoint:
    def __init__(self, prefix="", noise=0.2):
        self._prefix, self._noise, self._random = prefix, noise, np.random.default_rng(0)
        self.weights = {}

    def add(self, name, *shape, mean=0):
        array = self._random.normal(mean, self._noise, shape).astype(np.float32)
        self.weights[self._prefix + name] = array

    def layer(self, name, *shape, bias=True):
        """A product, or with one size a normalisation."""
        self.add(f"{name}.weight", *shape, mean=len(shape) == 1)
        if bias:
            self.add(f"{name}.bias", shape[0])

    def save(self, folder, config):
        write_json(folder / "config.json", config)
        save_file(self.weights, folder / "model.safetensors", {"format": "pt"})
        return folder


def write_json(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(content))


def make_bert(folder, pooling="mean_tokens", normalise=True, prefix="", width=64, **more):
    """It knows `WORDS`, and reads 12 tokens at a time."""
    tokenizers = pytest.importorskip("tokenizers")
    names = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *WORDS.split()]
    file = Checkpoint(prefix)
    for table, rows in {"word": len(names), "position": 20, "token_type": 2}.items():
        file.add(f"embeddings.{table}_embeddings.weight", rows, width)
    file.layer("embeddings.LayerNorm", width)
    for name in ("encoder.layer.0", "encoder.layer.1"):
        for part in ("self.query", "self.key", "self.value", "output.dense"):
            file.layer(f"{name}.attention.{part}", width, width)
        file.layer(f"{name}.attention.output.LayerNorm", width)
        file.layer(f"{name}.intermediate.dense", 48, width)
        file.layer(f"{name}.output.dense", width, 48)
        file.layer(f"{name}.output.LayerNorm", width)
    config = {"model_type": "bert", "hidden_act": "gelu", "vocab_size": len(names)}
    config |= {"hidden_size": width, "intermediate_size": 48, "max_position_embeddings": 20}
    file.save(folder, config | {"num_hidden_layers": 2, "num_attention_heads": 4} | more)
    vocabulary = {name: at for at, name in enumerate(names)}
    tokenizers.BertWordPieceTokenizer(vocabulary).save(str(folder / "tokenizer.json"))
    settings = {"tokenizer_class": "BertTokenizer", "do_lower_case": True}
    write_json(folder / "tokenizer_config.json", settings)
    if pooling is None:
        return folder
    parts = [("", "Transformer"), ("1_Pooling", "Pooling"), ("2_Normalize", "Normalize")]
    modules = [
        {"idx": at, "name": str(at), "path": path, "type": f"sentence_transformers.models.{of}"}
        for at, (path, of) in enumerate(parts if normalise else parts[:2])
    ]
    modes = {"pooling_mode_mean_tokens": False, f"pooling_mode_{pooling}": True}
    write_json(folder / "modules.json", modules)
    write_json(folder / "sentence_bert_config.json", {"max_seq_length": 12, "do_lower_case": False})
    write_json(folder / "1_Pooling/config.json", {"word_embedding_dimension": width, **modes})
    return folder


def make_dino(folder, prefix="", noise=0.2, **more):
    config = {"model_type": "dinov2", "hidden_act": "gelu", "layer_norm_eps": 1e-6, "mlp_ratio": 4}
    config |= {"hidden_size": 32, "patch_size": 32, "image_size": 352}
    config |= {"num_hidden_layers": 2, "num_attention_heads": 2} | more
    file, patch = Checkpoint(prefix, noise), config["patch_size"]
    file.add("embeddings.cls_token", 1, 1, 32)
    file.add("embeddings.position_embeddings", 1, 1 + (config["image_size"] // patch) ** 2, 32)
    file.layer("embeddings.patch_embeddings.projection", 32, 3, patch, patch)
    file.layer("layernorm", 32)
    for at in range(config["num_hidden_layers"]):
        name = f"encoder.layer.{at}"
        for part in ("query", "key", "value"):
            file.layer(
                f"{name}.attention.attention.{part}", 32, 32, bias=more.get("qkv_bias", True)
            )
        file.layer(f"{name}.attention.output.dense", 32, 32)
        for number in (1, 2):
            file.layer(f"{name}.norm{number}", 32)
            file.add(f"{name}.layer_scale{number}.lambda1", 32, mean=1)
        if more.get("use_swiglu_ffn"):
            file.layer(f"{name}.mlp.weights_in", 176, 32)
            file.layer(f"{name}.mlp.weights_out", 32, 88)
        else:
            file.layer(f"{name}.mlp.fc1", 128, 32)
            file.layer(f"{name}.mlp.fc2", 32, 128)
    return file.save(folder, config)


def make_whisper(folder):
    """It has no weights for its decoder."""
    file = Checkpoint("model.encoder.")
    file.layer("conv1", 16, 80, 3)
    file.layer("conv2", 16, 16, 3)
    file.add("embed_positions.weight", 1500, 16)
    for name in ("layers.0", "layers.1"):
        for part in ("q", "k", "v", "out"):
            file.layer(f"{name}.self_attn.{part}_proj", 16, 16, bias=part != "k")
        file.layer(f"{name}.self_attn_layer_norm", 16)
        file.layer(f"{name}.final_layer_norm", 16)
        file.layer(f"{name}.fc1", 24, 16)
        file.layer(f"{name}.fc2", 16, 24)
    config = {"model_type": "whisper", "vocab_size": 4, "d_model": 16, "num_mel_bins": 80}
    for side in ("encoder", "decoder"):
        config |= {f"{side}_layers": 2, f"{side}_attention_heads": 2, f"{side}_ffn_dim": 24}
    config |= {f"{name}_token_id": 0 for name in ("pad", "bos", "eos", "decoder_start")}
    return file.save(folder, config)
