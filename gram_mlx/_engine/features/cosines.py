"""From projections to features: an angle modulo one turn, and its cosine from a table."""

import math
from collections.abc import Callable
from functools import cache

import numpy as np

from gram_mlx._engine.features.arrays import adjacent, pieces
from gram_mlx._engine.features.compiled import Packed, Step, extension, instruction_sets, noise
from gram_mlx._engine.features.rows import Rows
from gram_mlx._system.limits import FEATURE_LEVELS

TABLE_BITS = 12
#: The top bits of a uint32 angle pick its cosine.
TABLE_SHIFT = 32 - TABLE_BITS

#: Writes some rows' features in a range to an int8 or float32 array of shape (features, rows).
Fill = Callable[[slice, np.ndarray], None]


def cosine_table() -> np.ndarray:
    """The int8 cosine at the middle of each range of angles."""
    angles = (np.arange(2**TABLE_BITS) + 0.5) * (math.tau / 2**TABLE_BITS)
    return np.rint(FEATURE_LEVELS * np.cos(angles)).astype(np.int8)


def _in_numpy(
    dots: np.ndarray, steps: np.ndarray, phases: np.ndarray, table: np.ndarray, out: np.ndarray
) -> None:
    table = table.astype(out.dtype)
    for piece in pieces(*dots.shape):
        # Wrapping round at 2**32 is the reduction modulo one turn.
        angles = dots[piece].astype(np.int32).view(np.uint32)
        angles *= steps
        angles += phases[piece, None]
        angles >>= TABLE_SHIFT
        table.take(angles, out=out[piece], mode="wrap")


def _in_c(
    instructions: str,
    dots: np.ndarray,
    steps: np.ndarray,
    phases: np.ndarray,
    table: np.ndarray,
    out: np.ndarray,
) -> None:
    extension.look_up(instructions, dots, adjacent(steps), adjacent(phases), table, out)


def _trial(look_up: Callable[..., None]) -> list[np.ndarray]:
    shape = (3, 1100)
    dots = (noise(shape, np.int32) >> 7).astype(np.float32)
    steps, phases = noise(shape[1:], np.uint32), noise(shape[:1], np.uint32)
    results = []
    # The C computes the usual table's entries, and looks up those of any other.
    for table in (cosine_table(), noise((2**TABLE_BITS,), np.int8)):
        for dtype in (np.int8, np.float32):
            results.append(np.zeros(shape, dtype))
            look_up(dots, steps, phases, table, results[-1])
    return results


#: Takes float32 projections (a row a feature), the steps, the phases, the int8 table and `out`.
#: That is int8 or float32, and may be the projections' own array.
look_up = Step(_in_numpy, _in_c, _trial)


def int16_filler(
    instructions: str, weights: np.ndarray, phases: np.ndarray, table: np.ndarray, rows: Rows
) -> Fill:
    """Project in int16 and look up the cosines in one pass, which beats BLAS on x86."""
    strips = Packed.of(instructions, adjacent(rows.directions).view(np.int8)).strips
    weights, steps, phases = map(adjacent, (weights, rows.steps, phases))

    def fill(tile: slice, out: np.ndarray) -> None:
        extension.project(instructions, weights[tile], strips, steps, phases[tile], table, out)

    return fill


@cache
def int16_set() -> str | None:
    """The fastest instruction set that has int16 products, and gets a trial of them right."""
    weights, phases = noise((11, 67), np.int8), noise((11,), np.uint32)
    table = cosine_table()
    rows = Rows(noise((37, 67), np.int16) >> 4, noise((37,), np.uint32))
    right = np.zeros((len(weights), len(rows)), np.int8)
    look_up.in_numpy(weights.astype(int) @ rows.directions.T, rows.steps, phases, table, right)

    def is_right(name: str, count: int) -> bool:
        found = np.zeros((len(weights), count), np.int8)
        int16_filler(name, weights, phases, table, rows[:count])(slice(None), found)
        readout, scores = noise((9, len(weights)), np.int16), np.zeros((9, count))
        extension.add_scores(name, readout.astype(np.float32), found, scores)
        scores -= readout.astype(int) @ found
        return np.array_equal(found, right[:, :count]) and not scores.any()

    for name in instruction_sets():
        if name.startswith("avx") and is_right(name, 3) and is_right(name, len(rows)):
            return name
    return None
