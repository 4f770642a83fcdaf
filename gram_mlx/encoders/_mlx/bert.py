"""BERT (Devlin et al., 2019), which MiniLM and e5 are."""

from typing import Any

import mlx.core as mx
import mlx.nn as nn
import numpy as np

from gram_mlx._engine.kernels.mlx import has_gpu, usable_device
from gram_mlx.encoders._batching import CPU, GPU, padded_batches
from gram_mlx.encoders._bert import BertFiles, Tokens
from gram_mlx.encoders._mlx import attend, evaluated, fill, read_weights
from gram_mlx.encoders._weights import BERT


class Layer(nn.Module):
    def __init__(self, config: dict[str, Any]):
        super().__init__()
        width, inner = config["hidden_size"], config["intermediate_size"]
        eps = config.get("layer_norm_eps", 1e-12)
        self.heads = config["num_attention_heads"]
        self.query, self.key, self.value, self.mix = (nn.Linear(width, width) for _ in range(4))
        self.up, self.down = nn.Linear(width, inner), nn.Linear(inner, width)
        self.norm1, self.norm2 = nn.LayerNorm(width, eps), nn.LayerNorm(width, eps)

    def __call__(self, x: mx.array, mask: mx.array) -> mx.array:
        mixed = attend(self.query(x), self.key(x), self.value(x), self.heads, mask)
        x = self.norm1(x + self.mix(mixed))
        return self.norm2(x + self.down(nn.gelu(self.up(x))))


class Bert(nn.Module):
    """Tokens (n, length), and a mask that is true for the real ones, to (n, length, width)."""

    def __init__(self, config: dict[str, Any]):
        super().__init__()
        width = config["hidden_size"]
        self.word = nn.Embedding(config["vocab_size"], width)
        self.position = nn.Embedding(config["max_position_embeddings"], width)
        self.token_type = nn.Embedding(config.get("type_vocab_size", 2), width)
        self.norm = nn.LayerNorm(width, config.get("layer_norm_eps", 1e-12))
        self.layers = [Layer(config) for _ in range(config["num_hidden_layers"])]

    def __call__(self, ids: mx.array, mask: mx.array) -> mx.array:
        x = self.word(ids) + self.token_type.weight[0] + self.position.weight[: ids.shape[1]]
        x = self.norm(x)
        for layer in self.layers:
            x = layer(x, mask[:, None, None, :])
        return x


class MlxBert:
    """Lists of tokens to pooled vectors."""

    def __init__(self, bert: BertFiles):
        self._pooling = bert.pooling
        with usable_device():
            self._network = Bert(bert.config)
            fill(self._network, read_weights(bert.weights, BERT))

    def __call__(self, tokens: Tokens) -> np.ndarray:
        batches = list(padded_batches([len(ids) for ids in tokens], GPU if has_gpu() else CPU))
        with usable_device():
            parts = evaluated(self._pooled([tokens[at] for at in batch]) for batch in batches)
        if len(batches) > 1:
            mx.clear_cache()  # Metal keeps a buffer of every size that it has seen.
        return np.concatenate(parts)[np.argsort(np.concatenate(batches))]

    def _pooled(self, tokens: Tokens) -> mx.array:
        lengths = np.array([len(ids) for ids in tokens])
        is_real = np.arange(lengths.max()) < lengths[:, None]
        padded = np.zeros(is_real.shape, np.int32)
        padded[is_real] = np.concatenate(tokens)
        mask = mx.array(is_real)
        states = self._network(mx.array(padded), mask)
        if self._pooling == "cls":
            return mx.contiguous(states[:, 0])  # A view would keep every token's state alive.
        return (states * mask[:, :, None]).sum(axis=1) / mask.sum(axis=1, keepdims=True)
