"""Find out whether a kernel is exact on this device, at each shape of product that it will meet.

The integers are random and near their bounds, so that sums pass 2**23 with their low bits set.
Constant ones would get through an accumulator that is too narrow. The right answers come from
NumPy alone, in float64. Panels are checked by Freivalds' method, which multiplies both sides by a
few random vectors, so that the host need not repeat the largest products.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from gram_mlx._engine.features.compiled import noise
from gram_mlx._engine.features.cosines import TABLE_BITS, look_up
from gram_mlx._engine.features.feature_map import INPUT_LEVELS, FeatureMap
from gram_mlx._engine.features.rows import Rows
from gram_mlx._engine.kernels.base import Cut, Kernel, Scorer, on_host, rounded_sums
from gram_mlx._system.limits import BLOCK_ROWS, EXACT_FLOAT32, FEATURE_LEVELS, PANEL_ROWS


@dataclass(frozen=True)
class Shapes:
    width: int
    #: The first panel, a full one further down, and a ragged last one.
    cuts: tuple[Cut, Cut, Cut]
    #: The rows of a long block and of short ones.
    blocks: tuple[int, ...]


#: A GPU picks its product kernel by shape, so it is probed at real ones.
REAL = Shapes(
    width=384,
    cuts=(
        (0, PANEL_ROWS),
        (3 * PANEL_ROWS, 4 * PANEL_ROWS),
        (4 * PANEL_ROWS, 4 * PANEL_ROWS + 271),
    ),
    blocks=(BLOCK_ROWS, 101, 1),
)
#: A CPU has one kernel for all shapes. Every short command pays for these.
SMALL = Shapes(width=67, cuts=((0, 16), (16, 32), (32, 37)), blocks=(BLOCK_ROWS, 13, 1))


def is_exact(kernel: Kernel, shapes: Shapes) -> bool:
    """Whether `kernel` gives the right integers for all that learning asks of it."""
    return all(np.array_equal(*pair) for pair in _answers(kernel, shapes))


def scores_well(scorer: Scorer, shapes: Shapes) -> bool:
    """Whether `scorer` keeps to the error bounds by which a narrow top-two margin is judged."""
    feature_map, rows, z = _problem(shapes, PANEL_ROWS + 1)
    # Rounded to TF32, all of these would be off by 2**-12 in the same direction.
    weights = 1 + 2.0**-12 + noise((feature_map.size, 9), np.uint32) * 2.0**-52
    for matrix in (weights.astype(np.float32), weights):
        (product,) = scorer.times(feature_map, [rows], matrix)
        right = z.T @ matrix
        bound = (rounded_sums(feature_map.size) + 2) * np.finfo(matrix.dtype).eps * np.abs(right)
        if not (np.abs(product - right) <= bound).all():
            return False
    return True


def _answers(kernel: Kernel, shapes: Shapes) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Pairs of what the kernel gives and what is right."""
    feature_map, rows, z = _problem(shapes, max(shapes.blocks))
    # None is zero, so one wrong entry always shows. They are small enough for exact float64 sums.
    vectors = 1.0 + noise((feature_map.size, 4), np.uint8)
    for length in shapes.blocks:
        block, part = kernel.block(feature_map, rows[:length]), z[:, :length]
        targets = _near(FEATURE_LEVELS, 8, (length, 5)) * np.array([1, -1, 1, -1, 0], np.int8)
        for columns in (targets, targets[:, :1]):
            yield block.sums(columns), columns.T @ part.T

        change = {(a, b): part[a:b] @ (part[:b].T @ vectors[:b]) for a, b in shapes.cuts}
        for sign, dtype, held in [(1, "i4", 0), (-1, "i4", 2**31 - 1), (1, "i8", 2**52 + 1)]:
            old = {(a, b): np.full((b - a, b), held, dtype) if held else None for a, b in change}
            new = dict(block.added_to(old, sign, np.dtype(dtype)))
            for cut in change:
                added = np.subtract(on_host(new[cut], cut), held, dtype=np.int64)
                yield added.astype(np.float64) @ vectors[: cut[1]], sign * change[cut]

    few = min(shapes.blocks[1], len(z))
    yield kernel.features(feature_map, rows[:few]), z.T[:few]
    # Longer than float32 can sum, and with both signs.
    long = np.hstack([z[:PANEL_ROWS], z[:PANEL_ROWS, :1500]])
    long[::2] *= -1
    narrow = long.astype(np.int8)
    yield kernel.row_products(narrow[:few], narrow), long[:few] @ long.T


def _problem(shapes: Shapes, count: int) -> tuple[FeatureMap, Rows, np.ndarray]:
    """A map, `count` rows, and their (R, n) features."""
    size = shapes.cuts[-1][1]
    heaviest = min(127, EXACT_FLOAT32 // (INPUT_LEVELS * shapes.width))
    feature_map = FeatureMap(
        weights=_near(heaviest, 4, (size, shapes.width)),
        phases=noise((size,), np.uint32),
        table=_near(FEATURE_LEVELS, 8, (2**TABLE_BITS,)),
        gamma=1.0,
        scaler=None,
    )
    directions = INPUT_LEVELS - noise((count, shapes.width), np.uint8).astype(np.int16)
    directions[::2] *= -1
    # With steps this large, a projection that is off by one lands far away in the table.
    rows = Rows(directions, noise((count,), np.uint32) | np.uint32(2**30))
    z = feature_map.weights.astype(np.float64) @ directions.T.astype(np.float64)
    look_up.in_numpy(z, rows.steps, feature_map.phases, feature_map.table, z)
    return feature_map, rows, z


def _near(bound: int, spread: int, shape: tuple[int, ...]) -> np.ndarray:
    """int8 values from `bound` down."""
    return (bound - noise(shape, np.uint8) % spread).astype(np.int8)
