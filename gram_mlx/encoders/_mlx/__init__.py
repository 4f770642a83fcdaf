"""The default encoders in MLX. Here is what they share: loading, attention and evaluation."""

from collections.abc import Iterable, Mapping
from pathlib import Path

import mlx.core as mx
import mlx.nn as nn
import numpy as np

from gram_mlx.encoders._weights import WeightNames


def read_weights(path: Path, names: WeightNames) -> dict[str, mx.array]:
    stored = mx.load(str(path), format="safetensors")
    return {ours: stored[theirs] for ours, theirs in names.translate(stored).items()}


def fill(network: nn.Module, weights: Mapping[str, mx.array]) -> None:
    """Load every weight, and no other. Evaluating them lets other threads use them."""
    network.load_weights([(name, array.astype(mx.float32)) for name, array in weights.items()])
    network.eval()
    mx.eval(network.parameters())


def attend(
    queries: mx.array, keys: mx.array, values: mx.array, heads: int, mask: mx.array | None = None
) -> mx.array:
    """softmax(QK' / sqrt(d)) V for each head. Each input is (batch, tokens, width)."""
    q, k, v = (mx.unflatten(x, -1, (heads, -1)).swapaxes(1, 2) for x in (queries, keys, values))
    mixed = mx.fast.scaled_dot_product_attention(q, k, v, scale=q.shape[-1] ** -0.5, mask=mask)
    return mixed.swapaxes(1, 2).flatten(2)


def evaluated(batches: Iterable[mx.array]) -> list[np.ndarray]:
    """The values of lazy batches. The next one's graph is built while the device works."""
    results: list[mx.array] = []
    # TF32 would move a vector by 1e-3, and a model would not recognise a row that it learned.
    with mx.config.scoped_update(MLX_ENABLE_TF32=0):
        for batch in batches:
            mx.async_eval(batch)
            mx.eval(results[-1:])
            results.append(batch)
        mx.eval(results)
    return [np.array(result) for result in results]
