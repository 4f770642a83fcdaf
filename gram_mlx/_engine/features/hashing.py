"""The hash that identifies a row. Model files hold these, so it can never change."""

from collections.abc import Callable
from hashlib import blake2b

import numpy as np

from gram_mlx._engine.features.arrays import adjacent, slices
from gram_mlx._engine.features.compiled import Step, extension, noise
from gram_mlx._system.cores import for_each

_TASK_ROWS = 4096


def _in_numpy(directions: np.ndarray, steps: np.ndarray) -> np.ndarray:
    digests = b"".join(
        blake2b(direction.tobytes() + step.to_bytes(4, "little"), digest_size=8).digest()
        for direction, step in zip(directions, steps.tolist(), strict=True)
    )
    return np.frombuffer(digests, "<u8")


def _in_c(instructions: str, directions: np.ndarray, steps: np.ndarray) -> np.ndarray:
    digests = np.empty(len(steps), np.uint64)
    arrays = adjacent(directions), adjacent(steps), digests
    for_each(
        lambda part: extension.hash_rows(instructions, *(array[part] for array in arrays)),
        slices(len(steps), _TASK_ROWS),
    )
    return digests


def _trial(hashes: Callable[..., np.ndarray]) -> list[np.ndarray]:
    # At these widths the step ends a block, straddles two, and starts one.
    return [
        hashes(noise((11, width), np.int16), noise((11,), np.uint32)) for width in (62, 63, 128)
    ]


#: A uint64 a row: the 8-byte BLAKE2b of its int16 direction and then its uint32 step.
row_hashes = Step(_in_numpy, _in_c, _trial)
