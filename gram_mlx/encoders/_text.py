"""Sentence encoders."""

import copy
import json
import os
import re
import unicodedata
import warnings
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from gram_mlx._system.encoder_tag import Tag
from gram_mlx._system.errors import InputWarning
from gram_mlx.encoders._base import HubEncoder
from gram_mlx.encoders._bert import BertFiles, BertSentences, library_settings
from gram_mlx.encoders._pair import PairFiles, centre_of, is_pair, joined
from gram_mlx.encoders._repository import Repository
from gram_mlx.encoders._runtime import torch_device

DEFAULT = "intfloat/e5-small-v2+sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"

#: How a tag's preprocessing starts. With `CUT`, which saved models have, a text is cut at the
#: network's limit. After `PAIR` comes a list of the parts' own.
WHOLE, CUT, PAIR = "strip-nfc-whole-v1", "strip-nfc-v1", "centred-v1 "
#: What may follow. A prompt is the model's own, for classification. Unlike a prefix it replaces a
#: default prompt, and the model may leave it out of the pooling.
PREFIXED, PROMPTED = " prefix=", " prompt="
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
_SAMPLE = 200  # So many characters tell whether a tokenizer knows a text's script.


class Part:
    """One network with its preprocessing: a whole encoder, or half of a pair."""

    def __init__(self, files: Repository, preprocessing: str, device: str | None):
        self.prefix, self.reads_whole = _prefix_in(preprocessing), preprocessing.startswith(WHOLE)
        self._identity = f"{files.revision} {preprocessing}"
        is_prompt = _is_prompted(preprocessing)
        #: A text that starts with one of these gets no prefix.
        self.own_prefixes = E5_PREFIXES if self.prefix in E5_PREFIXES and not is_prompt else ()
        #: Its `encode` gives the vectors, and whether a text was cut. Its `tokenizer` may be None.
        self.model: Any
        if bert := BertFiles.read(files, is_prompt):
            self.model = BertSentences(bert, device, self.prefix)
        else:
            device = torch_device(device, "text")
            from gram_mlx.encoders._torch import AnySentences

            self.model = AnySentences(files, device, self.prefix, is_prompt)

    def encode(self, texts: list[str]) -> np.ndarray:
        whole = [t if t.startswith(self.own_prefixes) else self.prefix + t for t in texts]
        vectors, is_any_cut = self.model.encode(whole, self.reads_whole)
        if is_any_cut and not self.reads_whole:
            warnings.warn(
                "This model's encoder cuts long texts short. To read them whole, `rebuild` it "
                f'with `encoder="{DEFAULT}"`.',
                InputWarning,
                stacklevel=1,  # so that it is shown once
            )
        return vectors

    @cached_property
    def centre(self) -> np.ndarray:
        return centre_of(self._identity, self.encode)

    def knows(self, text: str) -> bool:
        """Whether the tokenizer knows two thirds of a text's characters."""
        tokenizer, sample = self.model.tokenizer, text[:_SAMPLE]
        if tokenizer is None or sample.isascii():
            return True
        ids = tokenizer.encode(sample).ids
        unknown = {tokenizer.token_to_id(name) for name in ("[UNK]", "<unk>")}
        return unknown.isdisjoint(ids) or _size(tokenizer.decode(ids)) >= _size(sample) * 2 / 3


class TextEncoder(HubEncoder):
    """A frozen sentence encoder, and a scikit-learn transformer.

    The default joins two small BERTs: one hears tone, and the other reads some fifty languages. A
    text of any length is read whole, in chunks. BERT models, such as MiniLM and e5, need only the
    ``encoders`` extra. With the ``text`` extra, PyTorch runs any other model.

    Parameters
    ----------
    name : str or path
        A model on the Hugging Face hub, or a folder that holds one. "A+B" joins two.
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
    (2, 768)
    """

    _kind, _example = "text", ""
    _preprocessings = re.compile(
        rf"({WHOLE}|{CUT})(({PREFIXED}|{PROMPTED}).+)?|{PAIR}\[.+\]", re.DOTALL
    )

    def __init__(
        self,
        name: str | os.PathLike[str] = DEFAULT,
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
        """The vectors of texts.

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
        starts = range(0, len(items), _TEXTS_AT_A_TIME)
        return np.concatenate([self._encode(items[at : at + _TEXTS_AT_A_TIME]) for at in starts])

    def _encode(self, texts: list[str]) -> np.ndarray:
        parts: list[Part] = self._network
        texts = [clean_text(text) for text in texts]
        if not all(any(part.knows(text) for part in reversed(parts)) for text in texts):
            warnings.warn(
                f"Some texts are largely in characters that {self._tag.name} does not know, so "
                "they get much the same vector. Choose an `encoder` for their language.",
                InputWarning,
                stacklevel=1,  # so that it is shown once
            )
        vectors = [part.encode(texts) for part in parts]
        return vectors[0] if len(parts) == 1 else joined(vectors, [part.centre for part in parts])

    def _was_truncated_to(self, width: int) -> bool:
        """Earlier releases applied a BERT model's ``truncate_dim`` on PyTorch's GPUs."""
        cuts = self._tag.preprocessing.startswith(CUT)
        return cuts and library_settings(self._opened()).get("truncate_dim") == width

    @classmethod
    def _open(cls, name: str, revision: str | None) -> Repository | PairFiles:
        return (PairFiles if is_pair(name, revision) else Repository)(name, revision, cls._extra)

    def _preprocessing(self, files: Repository | PairFiles) -> str:
        if isinstance(files, PairFiles):
            return PAIR + json.dumps([self._preprocessing(part) for part in files.parts])
        if self.prefix is None and (prompt := _classification_prompt(files)):
            return WHOLE + PROMPTED + prompt
        prefix = _known_prefix(files) if self.prefix is None else self.prefix
        return WHOLE + PREFIXED + prefix if prefix else WHOLE

    @classmethod
    def _arguments(cls, preprocessing: str | None) -> dict[str, Any]:
        parts = _parts_of(preprocessing or CUT)
        prefixes = {None if _is_prompted(part) else _prefix_in(part) for part in parts}
        return {"prefix": prefixes.pop() if len(prefixes) == 1 else None}

    def _as_saved(self, saved: Tag) -> "TextEncoder":
        if not saved.preprocessing.startswith(CUT):
            return self
        cutting = self._tag._replace(preprocessing=self._tag.preprocessing.replace(WHOLE, CUT, 1))
        encoder = copy.copy(self)
        encoder._tag = cutting
        return encoder

    @property
    def _prefixes(self) -> set[str]:
        return {_prefix_in(part) for part in _parts_of(self._tag.preprocessing)}

    def _load(self, files: Repository | PairFiles) -> list[Part]:
        parts = files.parts if isinstance(files, PairFiles) else [files]
        both = zip(parts, _parts_of(self._tag.preprocessing), strict=True)
        return [Part(part, preprocessing, self.device) for part, preprocessing in both]


def clean_text(text: str) -> str:
    """``text`` as it is encoded: stripped, composed, and with "?" for half a surrogate pair."""
    return unicodedata.normalize("NFC", text.strip()).encode(errors="replace").decode()


def _parts_of(preprocessing: str) -> list[str]:
    is_joined = preprocessing.startswith(PAIR)
    return json.loads(preprocessing.removeprefix(PAIR)) if is_joined else [preprocessing]


def _prefix_in(preprocessing: str) -> str:
    return preprocessing.partition("=")[2]


def _is_prompted(preprocessing: str) -> bool:
    return preprocessing.startswith((WHOLE + PROMPTED, CUT + PROMPTED))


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
