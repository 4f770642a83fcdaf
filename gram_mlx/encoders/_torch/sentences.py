"""Any model that sentence-transformers can load."""

import copy
import sys
import threading
from pathlib import PurePosixPath

import numpy as np

from gram_mlx._system.extras import require
from gram_mlx.encoders._batching import GPU, Budget, batches, in_order
from gram_mlx.encoders._bert import weighted_means
from gram_mlx.encoders._repository import Repository
from gram_mlx.encoders._torch import (
    NO_CODE,
    OWN_ATTENTION,
    refuse_missing_weights,
    refuse_own_code,
    transformers_quietly,
)

_MOST_CHARACTERS_A_TOKEN = 100


class AnySentences:
    """Texts come with the `prefix` before them, which the model may take as its own prompt."""

    def __init__(self, files: Repository, device: str, prefix: str, is_prompt: bool):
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
        self._model, self._prompt = model.float().eval(), prefix if is_prompt else None
        self._prefix = prefix
        self._default_prompt = "" if is_prompt else model.prompts.get(model.default_prompt_name, "")
        self._budget = Budget(2048, 64) if device == "cpu" else GPU
        self._lock = threading.Lock()  # The tokenizer keeps its last call's settings.
        self._limit = min(model.max_seq_length or sys.maxsize, sys.maxsize)
        # A model of static embeddings has a bare tokenizer of the tokenizers library.
        self._is_static = not callable(model.tokenizer)
        bare = getattr(model.tokenizer, "backend_tokenizer", None)
        self.tokenizer = copy.deepcopy(model.tokenizer if self._is_static else bare)

    def encode(self, texts: list[str], reads_whole: bool) -> tuple[np.ndarray, bool]:
        with self._lock:
            chunks = [self._chunks(t) if reads_whole else [(t, self._size(t))] for t in texts]
            strings, sizes = zip(*(chunk for each in chunks for chunk in each), strict=True)
            groups = list(batches([min(size, self._limit) for size in sizes], self._budget))
            parts = [
                self._model.encode(
                    [strings[at].removeprefix(self._prompt or "") for at in group],
                    prompt=self._prompt,
                    batch_size=len(group),
                    show_progress_bar=False,
                )
                for group in groups
            ]
        vectors, weights = in_order(parts, groups), [[size for _, size in each] for each in chunks]
        means = weighted_means(vectors, weights)
        # A mean is shorter than its vectors, and the model may promise unit length.
        lengths = weighted_means(np.linalg.norm(vectors, axis=1, keepdims=True), weights)
        means *= lengths / np.linalg.norm(means, axis=1, keepdims=True).clip(1e-12)
        return means, max(sizes) > self._limit

    def _chunks(self, text: str) -> list[tuple[str, int]]:
        """The text, halved between words until the parts fit, with the tokens in each."""
        body = text.removeprefix(self._prefix)
        is_far_too_long = len(body) > _MOST_CHARACTERS_A_TOKEN * self._limit
        if not is_far_too_long and ((size := self._size(text)) <= self._limit or len(body) < 2):
            return [(text, size)]
        space = body.rfind(" ", len(body) // 4, len(body) // 2 + 1)
        middle = space if space > 0 else len(body) // 2
        halves = (self._prefix + half.strip() for half in (body[:middle], body[middle:]))
        return [chunk for half in halves for chunk in self._chunks(half)]

    def _size(self, text: str) -> int:
        if self._is_static:  # It has no limit, and pads nothing.
            return 1
        encoded = self._model.tokenizer(self._default_prompt + text, verbose=False)
        return max(1, len(encoded["input_ids"]))
