"""The back end for hosts without a GPU: int8 products in the C extension.

The C has no threads. Work is cut here into tasks of some tens of milliseconds, which keeps the
cores evenly loaded and lets Ctrl-C through.
"""

from collections.abc import Iterator, Sequence
from itertools import product

import numpy as np

from gram_mlx._engine.features.arrays import slices
from gram_mlx._engine.features.compiled import STRIP, Packed, transpose
from gram_mlx._engine.features.feature_map import FeatureMap
from gram_mlx._engine.features.rows import Rows
from gram_mlx._engine.kernels.base import Cut, Kernel, Panel, in_groups, on_host
from gram_mlx._engine.kernels.blas import trim_heap
from gram_mlx._system.cores import for_each

#: The rows and the columns of a product that make one task.
_TASK_ROWS, _TASK_COLUMNS = 256, 1024
#: Features are made in tasks of about this many.
_TASK_FEATURES = 2**21
#: Entries of new panels that are made before their old ones are dropped.
_GROUP_ENTRIES = 2**24


class NativeKernel(Kernel):
    name = "native"
    #: Each block costs a pass over the triangle. This takes the memory of 4,096 float32 rows.
    block_rows = 16_384

    def __init__(self, instructions: str) -> None:
        self.instructions = instructions

    def block(self, feature_map: FeatureMap, rows: Rows) -> "NativeBlock":
        packed = Packed.empty(self.instructions, feature_map.size, len(rows))
        fill = feature_map.filler(rows)

        def make(tile: slice) -> None:
            features = np.empty((len(packed[tile]), len(rows)), np.int8)
            fill(tile, features)
            packed[tile].fill(features)

        for_each(make, _feature_tiles(feature_map.size, len(rows)))
        return NativeBlock(packed)

    def features(self, feature_map: FeatureMap, rows: Rows) -> np.ndarray:
        features = np.empty((len(rows), feature_map.size), np.int8)
        fill = feature_map.filler(rows)

        def make(tile: slice) -> None:
            transposed = np.empty(features[:, tile].shape[::-1], np.int8)
            fill(tile, transposed)
            transpose(transposed, features[:, tile])

        for_each(make, _feature_tiles(feature_map.size, len(rows)))
        return features

    def row_products(self, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        if len(left) < len(right):
            return self.row_products(right, left).T
        return _product(left, Packed.of(self.instructions, right))

    def row_panels(self, features: np.ndarray, cuts: Sequence[Cut]) -> list[np.ndarray]:
        """ZZ' is the Gram matrix of Z', so a block's own product makes it."""
        packed = Packed.empty(self.instructions, *features.shape)
        for_each(lambda part: packed[part].fill(features[part]), slices(len(packed), _TASK_ROWS))
        panels = NativeBlock(packed).plus(dict.fromkeys(cuts), 1, np.dtype(np.int32))
        return [panels[cut] for cut in cuts]

    def release(self) -> None:
        trim_heap()


class NativeBlock:
    def __init__(self, features: Packed) -> None:
        self._features = features

    def sums(self, targets: np.ndarray) -> np.ndarray:
        left = Packed.of(self._features.instructions, targets.T)
        sums = np.zeros((len(left), len(self._features)), np.int32)
        for_each(
            lambda part: left.add_product(self._features[part], sums[:, part]),
            slices(len(self._features), _TASK_COLUMNS),
        )
        return sums.astype(np.int64)

    def added_to(
        self, panels: dict[Cut, Panel], sign: int, dtype: np.dtype
    ) -> Iterator[tuple[Cut, Panel]]:
        for group in in_groups(panels, _GROUP_ENTRIES):
            trim_heap()
            yield from self.plus({cut: panels.pop(cut) for cut in group}, sign, dtype).items()

    def plus(self, panels: dict[Cut, Panel], sign: int, dtype: np.dtype) -> dict[Cut, Panel]:
        """`added_to`, for all of `panels` at once."""
        old = {cut: on_host(panel, cut) for cut, panel in panels.items() if panel is not None}
        new = {(start, stop): np.empty((stop - start, stop), dtype) for start, stop in panels}

        def update(task: tuple[Cut, slice, slice]) -> None:
            cut, rows, columns = task
            out = new[cut][rows, columns]
            out[...] = old[cut][rows, columns] if cut in old else 0
            self._add_lower_part(out, cut[0] + rows.start, columns.start, sign)

        tasks = [(cut, *tile) for cut in new for tile in _tiles(*new[cut].shape)]
        # The smallest come last, so that the cores finish together.
        for_each(update, sorted(tasks, key=lambda task: -new[task[0]][task[1:]].size))
        for (start, _), panel in new.items():
            square = panel[:, start:]
            np.copyto(square, square.T.copy(), where=~np.tri(len(square), dtype=bool))
        return new

    def _add_lower_part(self, out: np.ndarray, top: int, first: int, sign: int) -> None:
        """Add to `out` the part of Z'Z from row `top` and column `first`, up to the diagonal."""
        height, width = out.shape
        above = top % STRIP
        left, right = self._features[top - above : top + height], self._features[first:][:width]
        if out.dtype == np.int32 and not above:
            left.add_product(right, out, sign, top - first)
        else:
            change = np.zeros((above + height, width), np.int32)
            left.add_product(right, change, sign, top - above - first)
            out += change[above:]


def _product(left: np.ndarray, right: Packed) -> np.ndarray:
    """Each task packs its own rows of `left`, and uses them from the cache."""
    out = np.zeros((len(left), len(right)), np.int32)
    for_each(
        lambda rows: Packed.of(right.instructions, left[rows]).add_product(right, out[rows]),
        slices(len(left), _TASK_ROWS // 2),
    )
    return out


def _feature_tiles(size: int, rows: int) -> list[slice]:
    return slices(size, STRIP * (1 + _TASK_FEATURES // (STRIP * max(1, rows))))


def _tiles(rows: int, columns: int) -> list[tuple[slice, slice]]:
    return list(product(slices(rows, _TASK_ROWS), slices(columns, _TASK_COLUMNS)))
