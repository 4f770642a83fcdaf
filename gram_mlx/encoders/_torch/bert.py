"""BERT on a CPU, with no padding at all.

The tokens of a batch's texts stand in one matrix, and only attention looks at the texts apart. So
texts of any lengths share the products, and transformers need not be imported.
"""

import platform
from itertools import groupby

import numpy as np
import torch
from safetensors.torch import load_file
from torch.nn import functional

from gram_mlx.encoders._batching import packed_batches
from gram_mlx.encoders._bert import BertFiles, Tokens
from gram_mlx.encoders._weights import BERT

BATCH_TOKENS = 1024
# With MKL, a row's last bits depend on how many rows the batch has. With oneDNN they do not.
_HAS_ONEDNN = torch.backends.mkldnn.is_available() and platform.machine() == "x86_64"


class Linear:
    def __init__(self, weights: dict[str, torch.Tensor], *names: str):
        """The layers with these names, side by side."""
        self._weight = torch.cat([weights.pop(f"{name}.weight") for name in names])
        self._bias = torch.cat([weights.pop(f"{name}.bias") for name in names])
        if _HAS_ONEDNN:
            self._weight = torch.ops.mkldnn._reorder_linear_weight(self._weight, BATCH_TOKENS)

    def __call__(self, x: torch.Tensor) -> torch.Tensor:
        if _HAS_ONEDNN:
            return torch.ops.mkldnn._linear_pointwise(x, self._weight, self._bias, "none", [], "")
        return functional.linear(x, self._weight, self._bias)


class Norm:
    def __init__(self, weights: dict[str, torch.Tensor], name: str, eps: float):
        self._arguments = weights.pop(f"{name}.weight"), weights.pop(f"{name}.bias"), eps

    def __call__(self, x: torch.Tensor) -> torch.Tensor:
        return functional.layer_norm(x, x.shape[1:], *self._arguments)


class Layer:
    def __init__(self, weights: dict[str, torch.Tensor], name: str, heads: int, eps: float):
        self._heads = heads
        self._qkv = Linear(weights, f"{name}.query", f"{name}.key", f"{name}.value")
        self._mix, self._up, self._down = (
            Linear(weights, f"{name}.{part}") for part in ("mix", "up", "down")
        )
        self._norm1, self._norm2 = (Norm(weights, f"{name}.norm{n}", eps) for n in (1, 2))

    def __call__(self, x: torch.Tensor, runs: list[tuple[int, int]]) -> torch.Tensor:
        mixed = []
        for run in _split_runs(self._qkv(x), runs):
            q, k, v = run.unflatten(2, (3, self._heads, -1)).permute(2, 0, 3, 1, 4)
            heads = functional.scaled_dot_product_attention(q, k, v)
            mixed.append(heads.transpose(1, 2).reshape(-1, x.shape[1]))
        x = self._norm1(self._mix(torch.cat(mixed)).add_(x))
        return self._norm2(self._down(functional.gelu(self._up(x))).add_(x))


class PackedBert:
    """Lists of tokens to pooled vectors."""

    def __init__(self, bert: BertFiles):
        config, self._pooling = bert.config, bert.pooling
        stored = load_file(bert.weights)
        weights = {ours: stored[theirs].float() for ours, theirs in BERT.translate(stored).items()}
        eps = config.get("layer_norm_eps", 1e-12)
        try:
            self._word, self._position, self._token_type = (
                weights.pop(f"{name}.weight") for name in ("word", "position", "token_type")
            )
            self._norm = Norm(weights, "norm", eps)
            self._layers = [
                Layer(weights, f"layers.{at}", config["num_attention_heads"], eps)
                for at in range(config["num_hidden_layers"])
            ]
        except KeyError as error:
            raise ValueError(f"its weights lack {error}") from None

    @torch.inference_mode()
    def __call__(self, tokens: Tokens) -> np.ndarray:
        vectors = np.empty((len(tokens), self._word.shape[1]), np.float32)
        for batch in packed_batches([len(ids) for ids in tokens], BATCH_TOKENS):
            vectors[batch] = self._pooled([tokens[at] for at in batch]).numpy()
        return vectors

    def _pooled(self, tokens: Tokens) -> torch.Tensor:
        runs = [(len(list(run)), length) for length, run in groupby(map(len, tokens))]
        words = torch.from_numpy(np.concatenate(tokens))
        places = torch.from_numpy(np.concatenate([np.arange(len(ids)) for ids in tokens]))
        x = self._norm(self._word[words] + self._token_type[0] + self._position[places])
        for layer in self._layers:
            x = layer(x, runs)
        is_cls = self._pooling == "cls"
        return torch.cat([run[:, 0] if is_cls else run.mean(dim=1) for run in _split_runs(x, runs)])


def _split_runs(x: torch.Tensor, runs: list[tuple[int, int]]) -> list[torch.Tensor]:
    """A view of shape (texts, length, width) for each run of texts that have one length."""
    parts = x.split([texts * length for texts, length in runs])
    return [part.unflatten(0, run) for part, run in zip(parts, runs, strict=True)]
