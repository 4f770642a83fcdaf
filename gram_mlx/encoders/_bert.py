"""What a BERT sentence encoder's files say, so that our own network can run it."""

import math
import re
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from gram_mlx._system.extras import require
from gram_mlx.encoders import _networks
from gram_mlx.encoders._repository import Repository
from gram_mlx.encoders._runtime import Runner

# A tokenizer needs a hundred times a text's size, so it gets a few passages at a time. A passage
# ends with a word, so the tokens are those of the whole text.
_PASSAGE = re.compile(r".{1,10000}[ \n]*[^ \n]{0,100000}", re.DOTALL)
_PASSAGES_AT_A_TIME = 128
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
    #: The most tokens of a text that are read at once, its start and end tokens included.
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
    """A tokenizer before our own network. Texts come with the `prefix` before them."""

    def __init__(self, bert: BertFiles, device: str | None, prefix: str):
        self.bert, self.tokenizer = bert, bert.tokenizer
        self.network = _networks.bert(bert.config, bert.weights, bert.pooling)
        self._run = Runner(self.network, device)
        #: How many tokens open each chunk of a long text: the start token and the prefix.
        self.opening = min(len(self.tokenizer.encode(prefix.rstrip()).ids) - 1, bert.limit // 2)

    def encode(self, texts: list[str], reads_whole: bool) -> tuple[np.ndarray, bool]:
        tokens, limit = self._tokenize(texts), self.bert.limit
        if reads_whole:
            chunks = [self._chunks(ids) for ids in tokens]
        else:
            chunks = [[np.append(ids[:-1][: limit - 1], ids[-1])] for ids in tokens]
        pooled = self._run([chunk for each in chunks for chunk in each])
        vectors = weighted_means(pooled, [[len(chunk) for chunk in each] for each in chunks])
        if self.bert.normalises:
            vectors /= np.linalg.norm(vectors, axis=1, keepdims=True).clip(1e-12)
        return vectors, not reads_whole and max(map(len, tokens)) > limit

    def _tokenize(self, texts: list[str]) -> list[np.ndarray]:
        start, end = self.tokenizer.encode("").ids
        parts: list[list[Any]] = [[[start]] for _ in texts]
        passages = ((at, m[0]) for at, text in enumerate(texts) for m in _PASSAGE.finditer(text))
        while some := list(islice(passages, _PASSAGES_AT_A_TIME)):
            owners, strings = zip(*some, strict=True)
            found = self.tokenizer.encode_batch_fast(strings, add_special_tokens=False)
            for at, encoding in zip(owners, found, strict=True):
                parts[at].append(np.array(encoding.ids, np.int32))
        return [np.concatenate([*each, [end]], dtype=np.int32) for each in parts]

    def _chunks(self, ids: np.ndarray) -> list[np.ndarray]:
        """As few as fit the network, of like length. Each opens and ends as the text does."""
        if len(ids) <= self.bert.limit:
            return [ids]
        opening, body, end = np.split(ids, [self.opening, -1])
        count = math.ceil(len(body) / (self.bert.limit - self.opening - 1))
        pieces = np.split(body, np.arange(1, count) * len(body) // count)
        return [np.concatenate([opening, piece, end]) for piece in pieces]


def weighted_means(vectors: np.ndarray, sizes: list[list[int]]) -> np.ndarray:
    """The vectors of chunks, to those of texts. `sizes` has the tokens in each text's chunks."""
    weights = np.concatenate(sizes, dtype=np.float64)[:, None]
    starts = np.cumsum([0, *map(len, sizes[:-1])])
    totals = np.add.reduceat(vectors * weights, starts)
    return (totals / np.add.reduceat(weights, starts)).astype(np.float32)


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
