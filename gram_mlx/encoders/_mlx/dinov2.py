"""DINOv2 (Oquab et al., 2023): a vision transformer with layer scale."""

import math
from pathlib import Path
from typing import Any

import mlx.core as mx
import mlx.nn as nn
import numpy as np

from gram_mlx._engine.kernels.mlx import has_gpu, usable_device
from gram_mlx.encoders._mlx import attend, evaluated, fill, read_weights
from gram_mlx.encoders._pictures import SIDE, square_pixels
from gram_mlx.encoders._weights import DINOV2

GPU_BATCH = 32


class Layer(nn.Module):
    def __init__(self, config: dict[str, Any]):
        super().__init__()
        width, eps = config["hidden_size"], config["layer_norm_eps"]
        inner = int(width * config["mlp_ratio"])
        self.heads = config["num_attention_heads"]
        self.is_gated = config.get("use_swiglu_ffn", False)
        if self.is_gated:
            inner = 8 * math.ceil(int(inner * 2 / 3) / 8)
        bias = config.get("qkv_bias", True)
        self.query, self.key, self.value = (nn.Linear(width, width, bias) for _ in range(3))
        self.mix = nn.Linear(width, width)
        self.up = nn.Linear(width, 2 * inner if self.is_gated else inner)
        self.down = nn.Linear(inner, width)
        self.norm1, self.norm2 = nn.LayerNorm(width, eps), nn.LayerNorm(width, eps)
        self.scale1, self.scale2 = mx.ones(width), mx.ones(width)

    def __call__(self, x: mx.array, wanted: int | None = None) -> mx.array:
        """The new states of the first ``wanted`` tokens, or of all."""
        h = self.norm1(x)
        mixed = attend(self.query(h[:, :wanted]), self.key(h), self.value(h), self.heads)
        x = x[:, :wanted] + self.scale1 * self.mix(mixed)
        h = self.up(self.norm2(x))
        if self.is_gated:
            gate, h = mx.split(h, 2, axis=-1)
            return x + self.scale2 * self.down(nn.silu(gate) * h)
        return x + self.scale2 * self.down(nn.gelu(h))


class Dinov2(nn.Module):
    """Pixels (n, 224, 224, 3) to the class token's state (n, width)."""

    def __init__(self, config: dict[str, Any]):
        super().__init__()
        width, self.patch = config["hidden_size"], config["patch_size"]
        self.grid = SIDE // self.patch
        self.patches = nn.Linear(3 * self.patch**2, width)
        self.cls_token = mx.zeros((1, 1, width))
        self.position = mx.zeros((1, 1 + self.grid**2, width))
        self.layers = [Layer(config) for _ in range(config["num_hidden_layers"])]
        self.norm = nn.LayerNorm(width, config["layer_norm_eps"])

    def __call__(self, pixels: mx.array) -> mx.array:
        n, grid, patch = len(pixels), self.grid, self.patch
        # Patches do not overlap, so their convolution is one product.
        tiles = pixels[:, : grid * patch, : grid * patch].reshape(n, grid, patch, grid, patch, 3)
        x = self.patches(tiles.transpose(0, 1, 3, 5, 2, 4).reshape(n, grid**2, -1))
        x = mx.concatenate([mx.repeat(self.cls_token, n, axis=0), x], axis=1) + self.position
        for layer in self.layers[:-1]:
            x = layer(x)
        return self.norm(self.layers[-1](x, wanted=1)[:, 0])


class MlxDinov2:
    def __init__(self, config: dict[str, Any], path: Path):
        self.batch_size = GPU_BATCH if has_gpu() else 1
        with usable_device():
            self._network = Dinov2(config)
            weights = read_weights(path, DINOV2)
            weights["patches.weight"] = weights["patches.weight"].flatten(1)
            position = weights["position"].astype(mx.float32)
            fill(self._network, weights | {"position": _resized(position, self._network.grid)})

    def prepare(self, picture: Any) -> np.ndarray:
        return square_pixels(picture)

    def encode(self, prepared: list[np.ndarray]) -> np.ndarray:
        # In halves, so that the second is copied and its graph built while the first one runs.
        half = GPU_BATCH // 2
        parts = (np.stack(prepared[at : at + half]) for at in range(0, len(prepared), half))
        with usable_device():
            return np.concatenate(evaluated(self._network(mx.array(part)) for part in parts))


def _resized(position: mx.array, grid: int) -> mx.array:
    """The position embeddings, which were trained on another grid, for ours."""
    trained = math.isqrt(position.shape[1] - 1)
    # Upsample rounds the new size down, so the factor must not fall short.
    resize = nn.Upsample(math.nextafter(grid / trained, math.inf), "cubic")
    patches = resize(position[:, 1:].reshape(1, trained, trained, -1))
    return mx.concatenate([position[:, :1], patches.reshape(1, grid**2, -1)], axis=1)
