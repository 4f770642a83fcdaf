"""The frozen scaler of `scaling="standard"`, (x - mean) / (std sqrt(d)), and who needs it."""

import math
from dataclasses import dataclass

import numpy as np

from gram_mlx._engine.features.arrays import read_only, require_finite, slices

#: Embeddings have dead columns, with a std near 1e-8. Dividing by it turns noise into signal.
#: But a table's columns can differ that much by their units alone. So a column counts as dead only
#: if the rows are as wide as an embedding, and its std is both a tiny share of the median std and
#: as small as float32's rounding noise.
NARROWEST_EMBEDDING, _DEAD_SHARE, _DEAD_STD = 32, 1e-4, 1e-6
#: Fewer rows than this say too little about how the data is spread.
ENOUGH_ROWS = 100
#: Rows of unit length are nearly alike if their mean kernel is closer to 1 than this.
_LEAST_SPREAD = 0.05


@dataclass(frozen=True, eq=False)
class Scaler:
    mean: np.ndarray
    #: 1 / (std * sqrt(d)), or 0 for a column that is ignored.
    gain: np.ndarray

    @classmethod
    def fit(cls, pool: np.ndarray) -> "Scaler":
        """The same bits for any order of the pool's rows."""
        require_finite(pool)
        mean, std = np.array([_moments(column) for column in pool.T]).T
        if not std.any():
            raise ValueError(
                f"No column varies among these {len(pool)} sample(s), so they cannot set a "
                'scale. Give scaling="standard" a pool of rows like those it will meet.'
            )
        # A constant that was computed, such as 0.1 + 0.2 beside 0.3, varies in its last bit.
        alive = std > np.maximum(2 * np.spacing(np.abs(mean)), np.finfo(np.float64).tiny)
        if len(std) >= NARROWEST_EMBEDDING:
            alive &= std > min(_DEAD_SHARE * np.median(std[std > 0]), _DEAD_STD)
        gain = np.zeros(len(std))
        gain[alive] = 1 / std[alive] / math.sqrt(len(std))
        return cls(read_only(mean.copy()), read_only(gain))

    def apply(self, rows: np.ndarray) -> np.ndarray:
        return (rows - self.mean) * self.gain


def are_nearly_alike(directions: np.ndarray, gamma: float) -> bool:
    """Whether rows are nearly one point at unit length, as measurements with one large column are.

    `directions` are integer rows of one length. Their sums are exact, so order does not matter.
    A small gamma is the user's wish for a smooth fit, and is no sign of this.
    """
    total, squares = np.zeros(directions.shape[1], np.int64), 0
    for part in slices(len(directions), 256):  # So that int32 holds each part's sums.
        total += directions[part].sum(axis=0, dtype=np.int32)
        rows = directions[part].astype(np.float32)
        squares += int(np.einsum("ij,ij->i", rows, rows).astype(np.int64).sum())
    if len(directions) < ENOUGH_ROWS or not squares:
        return False
    mean_squared_distance = 2 - 2 * np.square(total, dtype=float).sum() / len(directions) / squares
    return bool(1 - math.exp(-max(gamma, 0.5) * mean_squared_distance) < _LEAST_SPREAD)


def _moments(column: np.ndarray) -> tuple[float, float]:
    """Mean and std. `math.fsum` rounds once, at the end, so order cannot matter."""
    values = column.astype(np.float64)
    low, high = values.min(), values.max()
    if low == high:
        return float(low) + 0.0, 0.0  # Adding zero turns -0.0, which may come first, into 0.0.
    unit = max(-low, high)  # Keeps the squares clear of overflow and underflow.
    values /= unit
    mean = math.fsum(values.tolist()) / len(values)
    variance = math.fsum(np.square(values - mean).tolist()) / len(values)
    return mean * unit, math.sqrt(variance) * unit
