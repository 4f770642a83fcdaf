"""Any model that sentence-transformers can load."""

import sys
import threading
from pathlib import PurePosixPath

import numpy as np

from gram_mlx._system.extras import require
from gram_mlx.encoders._batching import GPU, Budget, batches, in_order
from gram_mlx.encoders._bert import Tokens, known_text
from gram_mlx.encoders._repository import Repository
from gram_mlx.encoders._torch import (
    NO_CODE,
    OWN_ATTENTION,
    refuse_missing_weights,
    refuse_own_code,
    transformers_quietly,
)


class AnySentences:
    """Texts come with the ``prompt`` before them, if there is one."""

    def __init__(self, files: Repository, device: str, prompt: str | None):
        library = require("sentence_transformers", "text")
        refuse_own_code(files, "text")
        modules = files.settings("modules.json")
        first = modules[0]["path"] if modules else ""
        # Without these, the library would quietly make do with defaults.
        needed = ["tokenizer.json", "tokenizer_config.json"]
        for module in modules:
            if not module["type"].endswith("Normalize"):
                needed += [str(PurePosixPath(module["path"], "config.json"))]
        folder = files.folder(*needed, weights_in=first)
        with transformers_quietly("text"):
            model = library.SentenceTransformer(
                str(folder), device=device, model_kwargs=dict(OWN_ATTENTION), **NO_CODE
            )
            if (network := model.transformers_model) is not None:
                # sentence-transformers does not pass on the report of what was loaded.
                _, report = type(network).from_pretrained(
                    network.name_or_path,
                    config=network.config,
                    output_loading_info=True,
                    subfolder=first,
                    **NO_CODE,
                )
                refuse_missing_weights(report["missing_keys"], network.config.to_dict())
        self._model, self._prompt = model.float().eval(), prompt
        self._budget = Budget(2048, 64) if device == "cpu" else GPU
        self._lock = threading.Lock()  # The tokenizer keeps its last call's settings.
        self.limit = min(model.max_seq_length or sys.maxsize, sys.maxsize)
        # A model of static embeddings has a bare tokenizer of the tokenizers library.
        self._is_static = not callable(model.tokenizer)

    def tokenize(self, texts: list[str]) -> Tokens:
        tokenizer = self._model.tokenizer
        with self._lock:
            if self._is_static:
                return [one.ids for one in tokenizer.encode_batch(texts, add_special_tokens=False)]
            return tokenizer(texts, truncation=False, verbose=False)["input_ids"]

    def read_back(self, tokens: list[int]) -> str | None:
        tokenizer = self._model.tokenizer
        if self._is_static:
            return known_text(tokenizer, tokens)
        if tokenizer.unk_token_id not in tokens:
            return None
        return tokenizer.decode(tokens, skip_special_tokens=True)

    def encode(self, texts: list[str], tokens: Tokens) -> np.ndarray:
        groups = list(batches([min(len(ids), self.limit) for ids in tokens], self._budget))
        with self._lock:
            parts = [
                self._model.encode(
                    [texts[at].removeprefix(self._prompt or "") for at in batch],
                    prompt=self._prompt,
                    batch_size=len(batch),
                    show_progress_bar=False,
                )
                for batch in groups
            ]
        return in_order(parts, groups).astype(np.float32)
