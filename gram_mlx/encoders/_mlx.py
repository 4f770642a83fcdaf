"""The back end that runs a network on MLX's default device."""

import mlx.core as mx
import mlx.nn as nn
import numpy as np

from gram_mlx._system import device
from gram_mlx.encoders._networks import Network, Weights

#: Within a job, a batch's graph is built while the last one runs. Ctrl-C waits for a job's end.
BATCHES_A_JOB = 8


class MlxOperations:
    """`Operations` on one batch. `mask` is true for its real tokens, if it has padding.

    `weights` are on the device. `tables` stay on the host, since a batch needs few of their rows.
    """

    def __init__(self, weights: dict[str, mx.array], tables: Weights, mask: mx.array | None):
        self._weights, self._tables, self._mask = weights, tables, mask

    def weight(self, name: str) -> mx.array:
        return self._weights[name]

    def lookup(self, ids: np.ndarray, name: str) -> mx.array:
        return mx.array(self._tables[name][ids])

    def positions(self, x: mx.array, name: str) -> mx.array:
        return self.weight(name)[: x.shape[1]]

    def linear(self, x: mx.array, name: str, bias: bool = True) -> mx.array:
        weight = self.weight(f"{name}.weight").T
        return mx.addmm(self.weight(f"{name}.bias"), x, weight) if bias else x @ weight

    def norm(self, x: mx.array, name: str, epsilon: float) -> mx.array:
        scale, bias = self.weight(f"{name}.weight"), self.weight(f"{name}.bias")
        return mx.fast.layer_norm(x, scale, bias, epsilon)

    def gelu(self, x: mx.array) -> mx.array:
        return nn.gelu(x)

    def silu(self, x: mx.array) -> mx.array:
        return nn.silu(x)

    def attention(self, q: mx.array, k: mx.array, v: mx.array, heads: int, width: int) -> mx.array:
        q, k, v = (mx.unflatten(x, -1, (heads, -1)).swapaxes(1, 2) for x in (q, k, v))
        mask = None if self._mask is None else self._mask[:, None, None, :]
        scale = (width / heads) ** -0.5
        mixed = mx.fast.scaled_dot_product_attention(q, k, v, scale=scale, mask=mask)
        return mixed.swapaxes(1, 2).flatten(2)

    def add(self, x: mx.array, y: mx.array) -> mx.array:
        return x + y

    def multiply(self, x: mx.array, y: mx.array) -> mx.array:
        return x * y

    def gather(self, x: mx.array, tokens: np.ndarray) -> mx.array:
        return mx.take(x, mx.array(tokens.astype(np.int32)), axis=1)

    def pad(self, x: mx.array, before: int, after: int) -> mx.array:
        return mx.pad(x, [(0, 0), (before, after), (0, 0)])

    def reshape(self, x: mx.array, *shape: int) -> mx.array:
        return x.reshape(len(x), *shape)

    def concatenate(self, parts: list[mx.array]) -> mx.array:
        return mx.concatenate(parts, axis=-1)

    def mean(self, x: mx.array) -> mx.array:
        if self._mask is None:
            return x.mean(axis=1)
        return (x * self._mask[:, :, None]).sum(axis=1) / self._mask.sum(axis=1, keepdims=True)


class MlxRuntime:
    """Batches to a network's outputs. `used` are the weights to put on the device."""

    @device.job
    def __init__(self, network: Network, used: Weights) -> None:
        self._network = network
        self._weights = {name: mx.array(np.ascontiguousarray(a)) for name, a in used.items()}
        mx.eval(self._weights)

    def __call__(self, batches: list[list[np.ndarray]]) -> list[np.ndarray]:
        results = []
        for start in range(0, len(batches), BATCHES_A_JOB):
            results += self._evaluate(batches[start : start + BATCHES_A_JOB])
        if len(batches) > 1:
            device.run(mx.clear_cache)  # Metal keeps a buffer of every size that it has seen.
        return results

    @device.job
    def _evaluate(self, job: list[list[np.ndarray]]) -> list[np.ndarray]:
        outputs: list[mx.array] = []
        # TF32 would move a vector by 1e-3, and a model would not recognise a row that it learned.
        with mx.config.scoped_update(MLX_ENABLE_TF32=0):
            for batch in job:
                mx.async_eval(output := self._forward(batch))
                mx.eval(outputs[-1:])
                outputs.append(output)
            return [device.to_numpy(output) for output in outputs]

    def _forward(self, batch: list[np.ndarray]) -> mx.array:
        network, lengths = self._network, np.array([len(example) for example in batch])
        is_real = np.arange(lengths.max()) < lengths[:, None]
        padded: np.ndarray = np.zeros((*is_real.shape, *batch[0].shape[1:]), network.dtype)
        for row, example in zip(padded, batch, strict=True):
            row[: len(example)] = example
        mask = None if is_real.all() else mx.array(is_real)
        inputs = padded if network.dtype is np.int64 else mx.array(padded)  # Ids go to `lookup`.
        return network.forward(MlxOperations(self._weights, network.weights, mask), inputs)
