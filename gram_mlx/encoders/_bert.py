"""What a BERT sentence encoder's files say, so that our own network can run it."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from gram_mlx._system.extras import require
from gram_mlx.encoders import _networks
from gram_mlx.encoders._repository import Repository
from gram_mlx.encoders._runtime import Runner

Tokens = list[list[int]]

_MODULES = (["Transformer", "Pooling"], ["Transformer", "Pooling", "Normalize"])
_LIBRARY_SETTINGS = "config_sentence_transformers.json"
_TOKENIZERS = ("Bert", "XLMRoberta", "PreTrainedTokenizerFast", "TokenizersBackend")
_POOLINGS = {"pooling_mode_mean_tokens": "mean", "pooling_mode_cls_token": "cls"}
# What sentence_bert_config.json may hold beside the length, with the values that change nothing.
_PLAIN = {
    "do_lower_case": False,
    "transformer_task": "feature-extraction",
    "modality_config": {"text": {"method": "forward", "method_output_name": "last_hidden_state"}},
    "module_output_name": "token_embeddings",
}


@dataclass(frozen=True)
class BertFiles:
    config: dict[str, Any]
    weights: Path
    tokenizer: Any
    #: The most tokens of a text that are read, its start and end tokens included.
    limit: int
    #: "mean" or "cls".
    pooling: str
    normalises: bool

    @classmethod
    def read(cls, files: Repository, is_prompted: bool) -> "BertFiles | None":
        """None for a model with any setting that is not understood here."""
        config = files.settings("config.json")
        if not _is_plain_bert(config):
            return None
        pooling, normalises, limit = "mean", False, None
        if modules := files.settings("modules.json"):
            kinds = [re.sub(r"^sentence_transformers\..*\.", "", one["type"]) for one in modules]
            if kinds not in _MODULES or modules[0]["path"]:
                return None
            settings = files.settings("sentence_bert_config.json")
            limit = settings.pop("max_seq_length", None)
            if any(value and value != _PLAIN.get(key) for key, value in settings.items()):
                return None
            pooler = files.settings(f"{modules[1]['path']}/config.json")
            if is_prompted and not pooler.get("include_prompt", True):
                return None
            if not is_prompted and library_settings(files).get("default_prompt_name"):
                return None
            pooling = _pooling(pooler)
            normalises = "Normalize" in kinds
        tokenizer_settings = files.settings("tokenizer_config.json")
        tokenizer = _tokenizer(files, tokenizer_settings) if pooling in _POOLINGS.values() else None
        weights = tokenizer and files.file("model.safetensors")
        if not weights:
            return None
        positions = config["max_position_embeddings"]
        limit = min(limit or tokenizer_settings.get("model_max_length") or positions, positions)
        return cls(config, weights, tokenizer, limit, pooling, normalises)


class BertSentences:
    """A tokenizer before our own network."""

    def __init__(self, bert: BertFiles, device: str | None):
        self._bert = bert
        self._network = Runner(_networks.bert(bert.config, bert.weights, bert.pooling), device)
        self.limit = bert.limit

    def tokenize(self, texts: list[str]) -> Tokens:
        return [encoding.ids for encoding in self._bert.tokenizer.encode_batch_fast(texts)]

    def read_back(self, tokens: list[int]) -> str | None:
        return known_text(self._bert.tokenizer, tokens)

    def encode(self, texts: list[str], tokens: Tokens) -> np.ndarray:
        # A text that is cut keeps its end token.
        vectors = self._network(
            [np.array([*ids[: min(len(ids), self.limit) - 1], ids[-1]]) for ids in tokens]
        )
        if self._bert.normalises:
            vectors /= np.linalg.norm(vectors, axis=1, keepdims=True).clip(1e-12)
        return vectors


def known_text(tokenizer: Any, tokens: list[int]) -> str | None:
    """The text less its unknown tokens, or None if it has none."""
    unknown = {tokenizer.token_to_id(name) for name in ("[UNK]", "<unk>")}
    return None if unknown.isdisjoint(tokens) else tokenizer.decode(tokens)


def library_settings(files: Repository) -> dict[str, Any]:
    """The model's prompts, and its other settings for sentence-transformers."""
    # Many models have no such file. If the rest is in the hub's cache, do not go online to ask.
    if files.has_local_weights() and not files.is_local(_LIBRARY_SETTINGS):
        return {}
    return files.settings(_LIBRARY_SETTINGS) if files.settings("modules.json") else {}


def _is_plain_bert(config: dict[str, Any]) -> bool:
    return (
        (config.get("model_type"), config.get("hidden_act")) == ("bert", "gelu")
        and config.get("position_embedding_type", "absolute") == "absolute"
        and not any(config.get(key) for key in ("auto_map", "is_decoder", "quantization_config"))
    )


def _pooling(settings: dict[str, Any]) -> str:
    """The mode, as sentence-transformers 6 writes it or as earlier versions did."""
    chosen = [key for key, value in settings.items() if key.startswith("pooling_mode_") and value]
    return str(settings.get("pooling_mode") or "+".join(_POOLINGS.get(key, key) for key in chosen))


def _tokenizer(files: Repository, settings: dict[str, Any]) -> Any:
    """The model's tokenizer.json, unless transformers would build something else."""
    is_known = settings.get("tokenizer_class", "Bert").startswith(_TOKENIZERS)
    path = is_known and settings.get("truncation_side") != "left" and files.file("tokenizer.json")
    if not path:
        return None
    tokenizer = require("tokenizers", "encoders").Tokenizer.from_file(str(path))
    tokenizer.no_padding()
    tokenizer.no_truncation()
    for setting, attribute in [
        ("do_lower_case", "lowercase"),
        ("strip_accents", "strip_accents"),
        ("tokenize_chinese_chars", "handle_chinese_chars"),
    ]:
        wanted = settings.get(setting)
        if wanted is not None and getattr(tokenizer.normalizer, attribute, wanted) != wanted:
            return None
    return tokenizer if len(tokenizer.encode("").ids) == 2 else None
