"""BERT, DINOv2 and Whisper's encoder, each written once against a few operations.

Layers have the names that transformers gives them, so the hub's own files load as they are.
"""

import json
import math
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import numpy as np

Config = dict[str, Any]
#: A back end's own array, usually of shape (examples, tokens, width).
Tensor = Any
Weights = dict[str, np.ndarray]

_FLOATS = {"F64": "<f8", "F32": "<f4", "F16": "<f2", "BF16": "<u2"}
_OLD_NAMES = {"gamma": "weight", "beta": "bias"}


class Operations(Protocol):
    """What a back end offers. A `name` is that of a weight, or of a layer's weight and bias."""

    def weight(self, name: str) -> Tensor: ...

    def lookup(self, ids: Tensor, name: str) -> Tensor:
        """The rows of a table."""

    def positions(self, x: Tensor, name: str) -> Tensor:
        """As many of a table's first rows as `x` has tokens."""

    def linear(self, x: Tensor, name: str, bias: bool = True) -> Tensor: ...

    def norm(self, x: Tensor, name: str, epsilon: float) -> Tensor: ...

    def gelu(self, x: Tensor) -> Tensor: ...

    def silu(self, x: Tensor) -> Tensor: ...

    def attention(self, q: Tensor, k: Tensor, v: Tensor, heads: int, width: int) -> Tensor:
        """softmax(QK' / sqrt(d)) V for each head, side by side."""

    def add(self, x: Tensor, y: Tensor) -> Tensor: ...

    def multiply(self, x: Tensor, y: Tensor) -> Tensor: ...

    def gather(self, x: Tensor, tokens: np.ndarray) -> Tensor:
        """The tokens at these places."""

    def pad(self, x: Tensor, before: int, after: int) -> Tensor:
        """`x` between tokens of zeros."""

    def reshape(self, x: Tensor, *shape: int) -> Tensor:
        """Give each example this shape."""

    def concatenate(self, parts: list[Tensor]) -> Tensor:
        """Along the last axis."""

    def mean(self, x: Tensor) -> Tensor:
        """Over each example's tokens."""


class Network(NamedTuple):
    forward: Callable[[Operations, Tensor], Tensor]
    weights: Weights
    #: The type of an example's numbers, and its shape, with None for a length that varies.
    dtype: type
    shape: tuple[int | None, ...]


def bert(config: Config, path: Path, pooling: str) -> Network:
    """BERT (Devlin et al., 2019), which MiniLM and e5 are. Token ids to their "mean" or "cls"."""
    heads, width = config["num_attention_heads"], config["hidden_size"]
    epsilon = config.get("layer_norm_eps", 1e-12)
    weights = _read_weights(path, r"(bert\.)?")
    weights["first_type"] = weights["embeddings.token_type_embeddings.weight"][0]

    def layer(ops: Operations, x: Tensor, name: str) -> Tensor:
        q, k, v = (ops.linear(x, f"{name}.attention.self.{p}") for p in ("query", "key", "value"))
        h = ops.linear(ops.attention(q, k, v, heads, width), f"{name}.attention.output.dense")
        x = ops.norm(ops.add(h, x), f"{name}.attention.output.LayerNorm", epsilon)
        h = ops.gelu(ops.linear(x, f"{name}.intermediate.dense"))
        h = ops.linear(h, f"{name}.output.dense")
        return ops.norm(ops.add(h, x), f"{name}.output.LayerNorm", epsilon)

    def forward(ops: Operations, ids: Tensor) -> Tensor:
        x = ops.add(ops.lookup(ids, "embeddings.word_embeddings.weight"), ops.weight("first_type"))
        x = ops.add(x, ops.positions(x, "embeddings.position_embeddings.weight"))
        x = ops.norm(x, "embeddings.LayerNorm", epsilon)
        for at in range(config["num_hidden_layers"]):
            x = layer(ops, x, f"encoder.layer.{at}")
        return ops.gather(x, np.array(0)) if pooling == "cls" else ops.mean(x)

    return Network(forward, weights, np.int64, (None,))


def dinov2(config: Config, path: Path, side: int) -> Network:
    """DINOv2 (Oquab et al., 2023). Pixels (side, side, 3) to the class token's state."""
    heads, width = config["num_attention_heads"], config["hidden_size"]
    epsilon, layers = config["layer_norm_eps"], config["num_hidden_layers"]
    is_gated, has_bias = config.get("use_swiglu_ffn", False), config.get("qkv_bias", True)
    patch, grid = config["patch_size"], side // config["patch_size"]
    pixels = np.arange(side * side).reshape(side, side)[: grid * patch, : grid * patch]
    patches = pixels.reshape(grid, patch, grid, patch).swapaxes(1, 2).reshape(grid**2, -1)

    weights = _read_weights(path, r"(dinov2\.)?")
    trained = weights["embeddings.position_embeddings"][0]
    class_token = trained[:1] + weights["embeddings.cls_token"][0]
    weights["positions"] = np.concatenate([class_token, _resized(trained[1:], grid)])
    _flatten_kernel(weights, projection := "embeddings.patch_embeddings.projection")
    for name in [name for name in weights if ".weights_in." in name]:
        halves = (name.replace("weights_in", half) for half in ("gate", "up"))
        weights.update(zip(halves, np.split(weights[name], 2), strict=True))

    def feed_forward(ops: Operations, x: Tensor, name: str) -> Tensor:
        if is_gated:
            h = ops.multiply(ops.silu(ops.linear(x, f"{name}.gate")), ops.linear(x, f"{name}.up"))
            return ops.linear(h, f"{name}.weights_out")
        return ops.linear(ops.gelu(ops.linear(x, f"{name}.fc1")), f"{name}.fc2")

    def layer(ops: Operations, x: Tensor, name: str, is_last: bool) -> Tensor:
        h = ops.norm(x, f"{name}.norm1", epsilon)
        k, v = (
            ops.linear(h, f"{name}.attention.attention.{p}", has_bias) for p in ("key", "value")
        )
        if is_last:  # Only the class token's state is wanted.
            x, h = ops.gather(x, np.array([0])), ops.gather(h, np.array([0]))
        q = ops.linear(h, f"{name}.attention.attention.query", has_bias)
        h = ops.linear(ops.attention(q, k, v, heads, width), f"{name}.attention.output.dense")
        x = ops.add(x, ops.multiply(h, ops.weight(f"{name}.layer_scale1.lambda1")))
        h = feed_forward(ops, ops.norm(x, f"{name}.norm2", epsilon), f"{name}.mlp")
        return ops.add(x, ops.multiply(h, ops.weight(f"{name}.layer_scale2.lambda1")))

    def forward(ops: Operations, pictures: Tensor) -> Tensor:
        x = _convolve(ops, ops.reshape(pictures, side * side, 3), patches, projection)
        x = ops.add(ops.pad(x, 1, 0), ops.weight("positions"))
        for at in range(layers):
            x = layer(ops, x, f"encoder.layer.{at}", is_last=at == layers - 1)
        return ops.reshape(ops.norm(x, "layernorm", epsilon), width)

    return Network(forward, weights, np.float32, (side, side, 3))


def whisper(config: Config, path: Path, frames: int) -> Network:
    """Whisper's encoder (Radford et al., 2022), on segments shorter than its usual 30 s.

    A spectrogram (frames, bands) to the states before and after each layer, side by side:
    (frames / 2, (1 + layers) * width).
    """
    heads, width, epsilon = config["encoder_attention_heads"], config["d_model"], 1e-5
    windows = np.arange(frames)[:, None] + np.arange(3)
    weights = _read_weights(path, r"(model\.)?encoder\.")
    _flatten_kernel(weights, "conv1")
    _flatten_kernel(weights, "conv2")

    def layer(ops: Operations, x: Tensor, name: str) -> Tensor:
        h = ops.norm(x, f"{name}.self_attn_layer_norm", epsilon)
        q, k, v = (ops.linear(h, f"{name}.self_attn.{p}_proj", bias=p != "k") for p in "qkv")
        h = ops.linear(ops.attention(q, k, v, heads, width), f"{name}.self_attn.out_proj")
        x = ops.add(x, h)
        h = ops.norm(x, f"{name}.final_layer_norm", epsilon)
        return ops.add(x, ops.linear(ops.gelu(ops.linear(h, f"{name}.fc1")), f"{name}.fc2"))

    def forward(ops: Operations, spectrograms: Tensor) -> Tensor:
        x = ops.gelu(_convolve(ops, ops.pad(spectrograms, 1, 1), windows, "conv1"))
        states = [x := ops.gelu(_convolve(ops, ops.pad(x, 1, 1), windows[::2], "conv2"))]
        x = ops.add(x, ops.positions(x, "embed_positions.weight"))
        for at in range(config["encoder_layers"]):
            states.append(x := layer(ops, x, f"layers.{at}"))
        return ops.concatenate(states)

    return Network(forward, weights, np.float32, (frames, config["num_mel_bins"]))


def _read_weights(path: Path, prefix: str) -> Weights:
    """The weights whose names match the pattern `prefix`, in float32 and named without it.

    The safetensors package would copy them all, and most of a multilingual model is a table of
    words of which a text needs a few rows.
    """
    content = np.asarray(np.memmap(path, mode="r"))
    start = 8 + int.from_bytes(content[:8], "little")
    if start > len(content):
        raise ValueError(f"{path.name} is damaged")
    weights = {}
    for name, entry in json.loads(content[8:start].tobytes()).items():
        if (match := re.match(prefix, name)) and entry.get("dtype") in _FLOATS:
            first, end = entry["data_offsets"]
            if start + end > len(content):
                raise ValueError(f"{path.name} is cut short")
            array = content[start + first : start + end].view(_FLOATS[entry["dtype"]])
            if entry["dtype"] == "BF16":  # the upper half of a float32
                array = (array.astype(np.uint32) << 16).view(np.float32)
            layer, dot, part = name[match.end() :].rpartition(".")
            name = layer + dot + _OLD_NAMES.get(part, part)
            weights[name] = np.require(array.reshape(entry["shape"]), np.float32, "A")
    return weights


def _convolve(ops: Operations, x: Tensor, windows: np.ndarray, name: str) -> Tensor:
    """A convolution as one product. Each row of `windows` lists the tokens under the kernel."""
    return ops.linear(ops.reshape(ops.gather(x, windows), len(windows), -1), name)


def _flatten_kernel(weights: Weights, name: str) -> None:
    """(out, channels, *window) to the (out, window * channels) that `_convolve` needs."""
    kernel = weights[f"{name}.weight"]
    weights[f"{name}.weight"] = np.moveaxis(kernel, 1, -1).reshape(len(kernel), -1)


def _resized(positions: np.ndarray, grid: int) -> np.ndarray:
    """The embeddings of a square grid's positions for another grid, by PyTorch's bicubic rule."""
    trained = math.isqrt(len(positions))
    centres = (np.arange(grid)[:, None] + 0.5) * trained / grid - 0.5
    nearest = np.floor(centres).astype(int) + np.arange(-1, 3)
    d, a = np.abs(centres - nearest), -0.75
    shares = np.where(d <= 1, ((a + 2) * d - a - 3) * d * d + 1, a * (((d - 5) * d + 8) * d - 4))
    square = positions.reshape(trained, trained, -1)
    for _ in range(2):  # Resize the rows and transpose, twice.
        square = np.einsum("ik,ikjw->jiw", shares, square[nearest.clip(0, trained - 1)])
    return square.reshape(grid**2, -1).astype(np.float32)
