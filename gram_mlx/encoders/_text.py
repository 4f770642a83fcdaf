"""Sentence encoders."""

import os
import re
import unicodedata
import warnings
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from gram_mlx._system.errors import InputWarning
from gram_mlx.encoders._base import HubEncoder
from gram_mlx.encoders._bert import BertFiles, BertSentences, Tokens, library_settings
from gram_mlx.encoders._repository import Repository
from gram_mlx.encoders._torch import torch_device

PLAIN = "strip-nfc-v1"
PREFIXED = f"{PLAIN} prefix="
#: The model's own classification prompt. Unlike a prefix it replaces a default prompt, and the
#: model may leave it out of the pooling.
PROMPTED = f"{PLAIN} prompt="
E5_PREFIXES = ("query: ", "passage: ")
# Nothing in the settings of these models asks for their prefix. Each is known by a pattern in its
# name or, in a folder, in its model card. The instruction-tuned e5 models take no such prefix.
_KNOWN_PREFIXES = {
    "query: ": (
        r"(?i)(?<![a-z0-9])e5[-_](small|base|large)(?![-_]instruct)",
        rb'should start with "query: "',
    ),
    "classification: ": (
        r"(?i)nomic[-_]embed[-_]text",
        rb"(?s)\A(?=.*search_document: )(?=.*['\"]classification: )",
    ),
}
_TEXTS_AT_A_TIME = 4096  # Their tokens are held in memory.

#: What may be wrong with a text. The cache stores these numbers.
CUT, UNKNOWN = 1, 2
MULTILINGUAL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"

_WARNINGS = {
    CUT: (
        "cut at the encoder's token limit, so texts that differ only after it get one vector. "
        "Put what matters first, split them, or use an encoder with a higher limit"
    ),
    UNKNOWN: (
        "largely in characters that the encoder does not know, so different texts get one "
        f"vector. Start a model with a multilingual encoder, such as {MULTILINGUAL}"
    ),
}


class Sentences(Protocol):
    """A loaded model."""

    limit: int

    def tokenize(self, texts: list[str]) -> Tokens:
        """All the tokens of each text, also those past the limit."""

    def read_back(self, tokens: list[int]) -> str | None:
        """The text less its unknown tokens, or None if it has none."""

    def encode(self, texts: list[str], tokens: Tokens) -> np.ndarray: ...


class TextEncoder(HubEncoder):
    """A frozen sentence encoder, and a scikit-learn transformer.

    It follows the model's own pooling and token limit. BERT models, such as MiniLM and e5, need
    only the ``encoders`` extra. With the ``text`` extra, PyTorch runs any other model.

    Parameters
    ----------
    name : str or path
        A model on the Hugging Face hub, or a folder that holds one.
    revision : str, optional
        A branch, tag or commit on the hub. By default the one in the hub's local cache, or else
        the newest.
    device : str, optional
        "mlx" for MLX's default device, or "cpu". By default MLX where it has a GPU, and else the
        CPU. A model that PyTorch runs takes PyTorch's devices.
    prefix : str, optional
        What is put before each text. By default the model's classification prompt if it has one,
        "query: " for e5 models, "classification: " for nomic-embed-text, and otherwise nothing.

    Examples
    --------
    >>> TextEncoder().encode(["I lost my card", "Will it rain?"]).shape
    (2, 384)
    """

    _kind = "text"
    _preprocessings = re.compile(f"{PLAIN}|({PREFIXED}|{PROMPTED}).+", re.DOTALL)

    def __init__(
        self,
        name: str | os.PathLike[str] = "sentence-transformers/all-MiniLM-L6-v2",
        *,
        revision: str | None = None,
        device: str | None = None,
        prefix: str | None = None,
    ):
        if not isinstance(prefix, str | None):
            raise ValueError(f'prefix must be a string, "" for none, not {prefix!r}')
        self.prefix = prefix
        super().__init__(name, revision, device)

    def encode(self, texts: Iterable[str]) -> np.ndarray:
        """The vectors of texts. It warns of those that are cut, or in an unknown script.

        Parameters
        ----------
        texts : iterable of str

        Returns
        -------
        ndarray of shape (n, width), float32
        """
        # A table iterates over the names of its columns.
        items = [] if isinstance(texts, str) or hasattr(texts, "columns") else list(texts)
        if not items:
            raise ValueError("encode takes a list of one or more strings, such as ['my text']")
        for at, text in enumerate(items):
            if not isinstance(text, str):
                raise ValueError(
                    f"encode takes a list of one or more strings, and item {at} is {text!r:.40}"
                )
        parts, problems = [], TextProblems()
        for start in range(0, len(items), _TEXTS_AT_A_TIME):
            vectors, flags = self._encode_flagged(items[start : start + _TEXTS_AT_A_TIME])
            parts.append(vectors)
            for at, flag in enumerate(flags, start):
                problems.add(flag, f"item {at}")
        problems.warn(stacklevel=3)
        return np.concatenate(parts)

    def _encode_flagged(self, texts: list[str]) -> tuple[np.ndarray, list[int]]:
        """The vectors, and for each text the sum of what is wrong with it."""
        model: Sentences = self._network
        prefix = self._prefix
        # A text that starts with one of e5's prefixes does not get another.
        is_e5 = self._tag.preprocessing.removeprefix(PREFIXED) in E5_PREFIXES
        written = E5_PREFIXES if is_e5 else ()
        texts = [clean_text(text) for text in texts]
        whole = [text if text.startswith(written) else prefix + text for text in texts]
        tokens = model.tokenize(whole)
        flags = []
        for text, whole_text, ids in zip(texts, whole, tokens, strict=True):
            flag = CUT if len(ids) > model.limit else 0
            known = model.read_back(ids)
            if known is not None and _size(whole_text) - _size(known) > _size(text) / 3:
                flag += UNKNOWN
            flags.append(flag)
        return model.encode(whole, tokens), flags

    def _was_truncated_to(self, width: int) -> bool:
        """Earlier releases applied a BERT model's ``truncate_dim`` on PyTorch's GPUs."""
        files = self._files or Repository(self._tag.name, self._tag.revision, self._extra)
        return library_settings(files).get("truncate_dim") == width

    def _width(self) -> int:
        return self.encode([""]).shape[1]

    def _preprocessing(self, files: Repository) -> str:
        if self.prefix is None and (prompt := _classification_prompt(files)):
            return PROMPTED + prompt
        prefix = _known_prefix(files) if self.prefix is None else self.prefix
        return PREFIXED + prefix if prefix else PLAIN

    @classmethod
    def _arguments(cls, preprocessing: str | None) -> dict[str, Any]:
        if preprocessing and preprocessing.startswith(PROMPTED):
            return {"prefix": None}
        return {"prefix": (preprocessing or "").partition("=")[2]}

    @property
    def _prefix(self) -> str:
        return self._tag.preprocessing.partition("=")[2]

    def _load(self, files: Repository) -> Sentences:
        prompt = self._prefix if self._tag.preprocessing.startswith(PROMPTED) else None
        bert = BertFiles.read(files, is_prompted=prompt is not None)
        if bert:
            return BertSentences(bert, self.device)
        from gram_mlx.encoders._torch.sentences import AnySentences

        return AnySentences(files, torch_device(self.device, "text"), prompt)


class TextProblems:
    """Counts the texts that an encoder could read only in part, to warn once of each kind."""

    def __init__(self) -> None:
        self._texts = 0
        self._counts: Counter[int] = Counter()
        self._first: dict[int, str] = {}

    def add(self, flags: int, where: str) -> None:
        """Count one text, with the sum of what is wrong with it."""
        self._texts += 1
        for problem in _WARNINGS:
            if flags & problem:
                self._counts[problem] += 1
                self._first.setdefault(problem, where)

    def warn(self, stacklevel: int = 2) -> None:
        for problem, count in self._counts.items():
            verb = "is" if count == 1 else "are"
            warnings.warn(
                f"{count:,} of {self._texts:,} texts {verb} {_WARNINGS[problem]}. "
                f"The first is {self._first[problem]}.",
                InputWarning,
                stacklevel=stacklevel,
            )


def clean_text(text: str) -> str:
    """``text`` as it is encoded: stripped, composed, and with "?" for half a surrogate pair."""
    return unicodedata.normalize("NFC", text.strip()).encode(errors="replace").decode()


def _size(text: str) -> int:
    """The number of characters, whether or not a tokenizer has split them or taken accents off."""
    parts = unicodedata.normalize("NFD", "".join(text.split()))
    return sum(unicodedata.category(part) != "Mn" for part in parts)


def _classification_prompt(files: Repository) -> str | None:
    prompts = library_settings(files).get("prompts") or {}
    return next((text for name, text in prompts.items() if name.lower() == "classification"), None)


def _known_prefix(files: Repository) -> str:
    name, card = files.name, b""
    if files.is_folder:
        folder, readme = Path(files.name), files.file("README.md")
        # In the hub's cache, the name stands two levels up.
        name = folder.parents[1].name if folder.parent.name == "snapshots" else folder.name
        card = readme.read_bytes() if readme else b""
    for prefix, (in_name, in_card) in _KNOWN_PREFIXES.items():
        if re.search(in_name, name) or re.search(in_card, card):
            return prefix
    return ""
