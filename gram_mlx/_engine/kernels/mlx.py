"""The MLX back end, on MLX's default device. Panels stay there between calls.

MLX's CPU device forgives much that a GPU does not, so this file keeps to a few rules:
no float64, no scatter, and no arithmetic between unsigned and signed arrays.
"""

from collections.abc import Iterable, Iterator
from contextlib import nullcontext, suppress
from typing import TypeVar
from weakref import WeakKeyDictionary

import mlx.core as mx
import numpy as np

from gram_mlx._engine.features.arrays import adjacent, slices
from gram_mlx._engine.features.cosines import TABLE_SHIFT
from gram_mlx._engine.features.feature_map import FeatureMap
from gram_mlx._engine.features.rows import Rows
from gram_mlx._engine.kernels.base import Cut, Digits, Kernel, Panel, in_groups
from gram_mlx._system import device
from gram_mlx._system.limits import BLOCK_ROWS, PANEL_ROWS

Arrays = TypeVar("Arrays")

#: Entries of the panels that are evaluated together.
_GROUP_ENTRIES = 2**24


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
        @device.job
        def narrow(rows: Rows) -> np.ndarray:
            block = self._features(feature_map, rows).T
            return device.to_numpy(mx.contiguous(block.astype(mx.int8)), copy=False)

        features = np.empty((len(rows), feature_map.size), np.int8)
        for part in slices(len(rows), BLOCK_ROWS):
            features[part] = narrow(rows[part])
        return features

    @device.job
    def row_products(self, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        if not (len(left) and len(right)):
            return np.zeros((len(left), len(right)), np.int32)
        products = _exact_product(mx.array(left), mx.array(right).T)
        return device.to_numpy(evaluated(products, self.tf32))

    def times(
        self, feature_map: FeatureMap, chunks: Iterable[Rows], matrix: np.ndarray
    ) -> Iterator[np.ndarray]:
        digits = None if matrix.dtype == np.float32 else Digits.of(matrix)
        weights = device.run(lambda: mx.array(digits.places if digits else adjacent(matrix)))

        @device.job
        def product(rows: Rows) -> np.ndarray:
            block = self._features(feature_map, rows).T
            if digits:
                places = mx.stack([_exact_product(block, place) for place in weights])
                return digits.combined(device.to_numpy(evaluated(places, self.tf32), copy=False))
            total = sum(block[:, tile] @ weights[tile] for tile in slices(len(matrix), PANEL_ROWS))
            return device.to_numpy(evaluated(total, tf32=False)).astype(np.float64)

        return map(product, chunks)

    def release(self) -> None:
        with suppress(device.DeviceError):  # No result depends on this.
            device.run(mx.clear_cache)

    @device.job
    def _features(self, feature_map: FeatureMap, rows: Rows) -> mx.array:
        """(R, n) float32."""
        if feature_map not in self._maps:
            parts = [
                mx.array(feature_map.weights).astype(mx.float32),
                mx.array(feature_map.phases[:, None]),
                mx.array(feature_map.table).astype(mx.float32),
            ]
            self._maps[feature_map] = evaluated(parts, self.tf32)
        weights, phases, table = self._maps[feature_map]
        dots = weights @ mx.array(rows.directions).astype(mx.float32).T
        features = mx.take(table, _table_indices(dots, mx.array(rows.steps), phases))
        del dots  # While we hold it, MLX cannot reuse its buffer during the evaluation.
        # Directions need all 11 bits that TF32 keeps, so the projection runs in full float32.
        return evaluated(features, tf32=False)


class MlxBlock:
    def __init__(self, features: mx.array, tf32: bool) -> None:
        self._features = features
        self._tf32 = tf32

    @device.job
    def sums(self, targets: np.ndarray) -> np.ndarray:
        sums = mx.array(np.ascontiguousarray(targets)).astype(mx.float32).T @ self._features.T
        return device.to_numpy(evaluated(sums, self._tf32)).astype(np.int64)

    def added_to(
        self, panels: dict[Cut, Panel], sign: int, dtype: np.dtype
    ) -> Iterator[tuple[Cut, Panel]]:
        for group in in_groups(panels, _GROUP_ENTRIES):
            yield from self._plus({cut: panels.pop(cut) for cut in group}, sign, dtype).items()

    @device.job
    def _plus(self, panels: dict[Cut, Panel], sign: int, dtype: np.dtype) -> dict[Cut, Panel]:
        kind = mx.int32 if dtype == np.int32 else mx.int64

        def total(start: int, stop: int, panel: Panel) -> mx.array:
            if panel is None:
                panel = mx.zeros((stop - start, stop), kind)
            elif isinstance(panel, np.ndarray):
                panel = mx.array(panel)
            product = self._features[start:stop] @ self._features[:stop].T
            return (_add if sign > 0 else _subtract)(panel.astype(kind), product)

        return evaluated({cut: total(*cut, panel) for cut, panel in panels.items()}, self._tf32)


def evaluated(arrays: Arrays, tf32: bool) -> Arrays:
    # MLX reads the flag when it starts to evaluate, not when it builds the graph.
    with nullcontext() if tf32 else mx.config.scoped_update(MLX_ENABLE_TF32=0):
        mx.eval(arrays)
    return arrays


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
