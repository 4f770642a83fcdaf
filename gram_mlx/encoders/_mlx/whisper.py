"""Whisper's encoder (Radford et al., 2022), on segments shorter than its usual 30 s."""

from pathlib import Path
from typing import Any

import mlx.core as mx
import mlx.nn as nn
import numpy as np

from gram_mlx._engine.kernels.mlx import usable_device
from gram_mlx.encoders._mlx import attend, evaluated, fill, read_weights
from gram_mlx.encoders._weights import WHISPER


class Layer(nn.Module):
    def __init__(self, config: dict[str, Any]):
        super().__init__()
        width, inner = config["d_model"], config["encoder_ffn_dim"]
        self.heads = config["encoder_attention_heads"]
        self.query, self.value, self.mix = (nn.Linear(width, width) for _ in range(3))
        self.key = nn.Linear(width, width, bias=False)
        self.up, self.down = nn.Linear(width, inner), nn.Linear(inner, width)
        self.norm1, self.norm2 = nn.LayerNorm(width), nn.LayerNorm(width)

    def __call__(self, x: mx.array) -> mx.array:
        h = self.norm1(x)
        x = x + self.mix(attend(self.query(h), self.key(h), self.value(h), self.heads))
        return x + self.down(nn.gelu(self.up(self.norm2(x))))


class Whisper(nn.Module):
    """Spectrograms (n, frames, bands) to the states (1 + layers, n, frames / 2, width)."""

    def __init__(self, config: dict[str, Any]):
        super().__init__()
        width = config["d_model"]
        self.conv1 = nn.Conv1d(config["num_mel_bins"], width, 3, padding=1)
        self.conv2 = nn.Conv1d(width, width, 3, stride=2, padding=1)
        self.position = nn.Embedding(config["max_source_positions"], width)
        self.layers = [Layer(config) for _ in range(config["encoder_layers"])]

    def __call__(self, spectrograms: mx.array) -> mx.array:
        states = [nn.gelu(self.conv2(nn.gelu(self.conv1(spectrograms))))]
        x = states[0] + self.position.weight[: states[0].shape[1]]
        for layer in self.layers:
            states.append(x := layer(x))
        return mx.stack(states)


class MlxWhisper:
    def __init__(self, config: dict[str, Any], path: Path):
        with usable_device():
            self._network = Whisper(config)
            weights = read_weights(path, WHISPER)
            for name in ("conv1.weight", "conv2.weight"):  # MLX has the channels last.
                weights[name] = weights[name].swapaxes(1, 2)
            fill(self._network, weights)

    def __call__(self, spectrograms: np.ndarray, weights: np.ndarray) -> np.ndarray:
        with usable_device():
            states = self._network(mx.array(spectrograms))
            (pooled,) = evaluated([(states * mx.array(weights)[:, :, None]).sum(axis=(1, 2))])
        return pooled.ravel()
