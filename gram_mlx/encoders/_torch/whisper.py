"""Whisper's encoder (Radford et al., 2022), on segments shorter than its usual 30 s."""

from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors import safe_open
from torch import nn
from torch.nn import functional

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

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        h = self.norm1(x)
        q, k, v = (
            project(h).unflatten(2, (self.heads, -1)).transpose(1, 2)
            for project in (self.query, self.key, self.value)
        )
        x = x + self.mix(
            functional.scaled_dot_product_attention(q, k, v).transpose(1, 2).flatten(2)
        )
        return x + self.down(functional.gelu(self.up(self.norm2(x))))


class Whisper(nn.Module):
    """Spectrograms (n, frames, bands) to the states (1 + layers, n, frames / 2, width)."""

    def __init__(self, config: dict[str, Any]):
        super().__init__()
        width = config["d_model"]
        self.conv1 = nn.Linear(3 * config["num_mel_bins"], width)
        self.conv2 = nn.Linear(3 * width, width)
        self.position = nn.Embedding(config["max_source_positions"], width)
        self.layers = nn.ModuleList(Layer(config) for _ in range(config["encoder_layers"]))

    def forward(self, spectrograms: torch.Tensor) -> torch.Tensor:
        x = functional.gelu(self.conv1(_neighbourhoods(spectrograms, stride=1)))
        states = [functional.gelu(self.conv2(_neighbourhoods(x, stride=2)))]
        x = states[0] + self.position.weight[: states[0].shape[1]]
        for layer in self.layers:
            states.append(x := layer(x))
        return torch.stack(states)


class TorchWhisper:
    def __init__(self, config: dict[str, Any], path: Path, device: str):
        with safe_open(path, "pt") as file:
            names = WHISPER.translate(file.keys())
            weights = {ours: file.get_tensor(theirs) for ours, theirs in names.items()}
        for name in ("conv1.weight", "conv2.weight"):
            weights[name] = weights[name].flatten(1)
        # Initialising would draw from the program's random numbers, so they are put back.
        with torch.random.fork_rng(devices=[]):
            network = Whisper(config)
        network.load_state_dict(weights)
        self._network, self._device = network.to(device), device

    @torch.inference_mode()
    def __call__(self, spectrograms: np.ndarray, weights: np.ndarray) -> np.ndarray:
        states = self._network(torch.from_numpy(spectrograms).to(self._device))
        pooled = torch.from_numpy(weights.ravel()).to(self._device) @ states.flatten(1, 2)
        return pooled.cpu().numpy().ravel()


def _neighbourhoods(x: torch.Tensor, stride: int) -> torch.Tensor:
    """Frames beside their two neighbours, so that a convolution is a matrix product.

    On CUDA, PyTorch would compute the convolution itself in TF32.
    """
    return functional.pad(x, (0, 0, 1, 1)).unfold(1, 3, stride).flatten(2)
