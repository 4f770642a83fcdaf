"""The MLX back end, on MLX's default device. Panels stay there between calls.

MLX's CPU device forgives much that a GPU does not, so this file keeps to a few rules:
no float64, no scatter, no arithmetic between unsigned and signed arrays, and every array is
evaluated before it is handed over, since a lazy one cannot cross threads.
"""

from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, nullcontext
from typing import TypeVar
from weakref import WeakKeyDictionary

import mlx.core as mx
import numpy as np

from gram_mlx._engine.features.arrays import slices
from gram_mlx._engine.features.cosines import TABLE_SHIFT
from gram_mlx._engine.features.feature_map import FeatureMap
from gram_mlx._engine.features.rows import Rows
from gram_mlx._engine.kernels.base import Cut, Kernel, Panel, in_groups
from gram_mlx._engine.kernels.digits import DIGITS, Digits
from gram_mlx._system.limits import BLOCK_ROWS, PANEL_ROWS

Arrays = TypeVar("Arrays")

#: Entries of the panels that are evaluated together. Two such groups are under way at once.
_GROUP_ENTRIES = 2**23


def has_gpu() -> bool:
    return mx.default_device().type == mx.gpu and mx.device_count(mx.gpu) > 0


def gpu_is_hidden() -> bool:
    """Where a sandbox hides the GPU, it is still MLX's default device, and all work on it fails."""
    return mx.default_device().type == mx.gpu and not has_gpu()


def usable_device() -> AbstractContextManager[object]:
    """For a `with` block whose MLX work must run: on the default device, or else on the CPU."""
    return mx.stream(mx.cpu) if gpu_is_hidden() else nullcontext()


def device_name() -> str:
    return str(mx.device_info().get("device_name", "gpu")) if has_gpu() else "cpu"


class MlxKernel(Kernel):
    """With `tf32`, MLX may multiply the 7-bit features in TF32. Without, it must use float32."""

    name = "mlx"
    block_rows = BLOCK_ROWS

    def __init__(self, tf32: bool) -> None:
        self.tf32 = tf32
        self._maps: WeakKeyDictionary[FeatureMap, list[mx.array]] = WeakKeyDictionary()

    def block(self, feature_map: FeatureMap, rows: Rows) -> "MlxBlock":
        return MlxBlock(self._features(feature_map, rows), self.tf32)

    def features(self, feature_map: FeatureMap, rows: Rows) -> np.ndarray:
        features = np.empty((len(rows), feature_map.size), np.int8)
        parts = slices(len(rows), BLOCK_ROWS)
        lazy = (self._features(feature_map, rows[part]).T for part in parts)
        narrow = (mx.contiguous(block.astype(mx.int8)) for block in lazy)
        for part, block in zip(parts, _one_ahead(narrow, self.tf32), strict=True):
            features[part] = np.asarray(block)
        return features

    def row_products(self, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        if not (len(left) and len(right)):
            return np.zeros((len(left), len(right)), np.int32)
        products = _exact_product(mx.array(left), mx.array(right).T)
        return np.array(_started(products, self.tf32))

    def times(
        self, feature_map: FeatureMap, chunks: Iterable[Rows], matrix: np.ndarray
    ) -> Iterator[np.ndarray]:
        blocks = (self._features(feature_map, rows).T for rows in chunks)
        if matrix.dtype == np.float32:
            weights, tiles = mx.array(np.ascontiguousarray(matrix)), slices(len(matrix), PANEL_ROWS)
            totals = (sum(block[:, tile] @ weights[tile] for tile in tiles) for block in blocks)
            for total in _one_ahead(totals, tf32=False):
                yield np.array(total).astype(np.float64)
        else:
            digits = Digits.of(matrix)
            places = [mx.array(digits.places[place]) for place in range(DIGITS)]
            products = ([_exact_product(block, place) for place in places] for block in blocks)
            for product in _one_ahead(products, self.tf32):
                yield digits.combined([np.asarray(place) for place in product])

    def release(self) -> None:
        mx.clear_cache()

    def _features(self, feature_map: FeatureMap, rows: Rows) -> mx.array:
        """(R, n) float32. The device works on them while the host goes on."""
        if feature_map not in self._maps:
            parts = [
                mx.array(feature_map.weights).astype(mx.float32),
                mx.array(feature_map.phases[:, None]),
                mx.array(feature_map.table).astype(mx.float32),
            ]
            mx.eval(parts)
            self._maps[feature_map] = parts
        weights, phases, table = self._maps[feature_map]
        dots = weights @ mx.array(rows.directions).astype(mx.float32).T
        features = mx.take(table, _table_indices(dots, mx.array(rows.steps), phases))
        del dots  # While we hold it, MLX cannot reuse its buffer during the evaluation.
        # Directions need all 11 bits that TF32 keeps, so the projection runs in full float32.
        return _started(features, tf32=False)


class MlxBlock:
    def __init__(self, features: mx.array, tf32: bool) -> None:
        self._features = features
        self._tf32 = tf32

    def sums(self, targets: np.ndarray) -> np.ndarray:
        sums = mx.array(np.ascontiguousarray(targets)).astype(mx.float32).T @ self._features.T
        return np.array(_started(sums, self._tf32)).astype(np.int64)

    def added_to(
        self, panels: dict[Cut, Panel], sign: int, dtype: np.dtype
    ) -> Iterator[tuple[Cut, Panel]]:
        kind = mx.int32 if dtype == np.int32 else mx.int64

        def total(start: int, stop: int) -> mx.array:
            panel = panels.pop((start, stop))
            if panel is None:
                panel = mx.zeros((stop - start, stop), kind)
            elif isinstance(panel, np.ndarray):
                panel = mx.array(panel)
            product = self._features[start:stop] @ self._features[:stop].T
            return (_add if sign > 0 else _subtract)(panel.astype(kind), product)

        groups = in_groups(panels, _GROUP_ENTRIES)
        totals = ([total(*cut) for cut in group] for group in groups)
        mx.eval(self._features)  # A device fault must surface before any panel is replaced.
        for group, new in zip(groups, _one_ahead(totals, self._tf32), strict=True):
            yield from zip(group, new, strict=True)


def _started(arrays: Arrays, tf32: bool) -> Arrays:
    # MLX reads the flag when it starts to evaluate, not when it builds the graph.
    with nullcontext() if tf32 else mx.config.scoped_update(MLX_ENABLE_TF32=0):
        mx.async_eval(arrays)
    return arrays


def _one_ahead(graphs: Iterable[Arrays], tf32: bool) -> Iterator[Arrays]:
    """Each of `graphs`, evaluated. The device is given the next before the host waits for one."""
    started = (_started(graph, tf32) for graph in graphs)
    current = next(started, None)
    while current is not None:
        following = next(started, None)
        mx.eval(current)
        yield current
        current = following


def _exact_product(left: mx.array, right: mx.array) -> mx.array:
    """`left @ right` in int32, for 7-bit integers: float32 can sum a block of their products."""
    return sum(
        (left[:, part].astype(mx.float32) @ right[part].astype(mx.float32)).astype(mx.int32)
        for part in slices(right.shape[0], BLOCK_ROWS)
    )


def _table_indices(dots: mx.array, steps: mx.array, phases: mx.array) -> mx.array:
    # A negative float has no defined cast to unsigned, so it goes through int32.
    angles = dots.astype(mx.int32).astype(mx.uint32) * steps + phases
    return angles >> mx.array(TABLE_SHIFT, mx.uint32)


def _add(panel: mx.array, product: mx.array) -> mx.array:
    return panel + product.astype(panel.dtype)


def _subtract(panel: mx.array, product: mx.array) -> mx.array:
    return panel - product.astype(panel.dtype)


# Each is one pass over memory when fused. Shapeless, they compile once for all panels.
_table_indices, _add, _subtract = (
    mx.compile(function, shapeless=True) for function in (_table_indices, _add, _subtract)
)
