"""Random Fourier features, sqrt(2/R) cos(Wu + b), computed wholly in integers.

docs/explanation/exactness.md proves that float32 hardware rounds none of the steps.
"""

import hashlib
import math
import struct
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from gram_mlx._engine.features.arrays import as_matrix, pieces, read_only, require_finite, slices
from gram_mlx._engine.features.compiled import STRIP, Step, extension
from gram_mlx._engine.features.cosines import (
    Fill,
    cosine_table,
    int16_filler,
    int16_set,
    look_up,
)
from gram_mlx._engine.features.rounding import round_rows
from gram_mlx._engine.features.rows import Rows
from gram_mlx._engine.features.scaler import Scaler
from gram_mlx._system.cores import for_each
from gram_mlx._system.limits import EXACT_FLOAT32, FEATURE_LEVELS
from gram_mlx._system.settings import Settings

#: Directions have at most 11 bits, which is what TF32 keeps of a float32.
INPUT_LEVELS = 2047
WEIGHT_LEVELS = 127
WEIGHT_SIGMA = 32
#: Each core rounds about this many values at a time.
_TASK_VALUES = 2**20
#: Rows whose int8 features can be transposed within the cache.
_TRANSPOSED_ROWS = 96


@dataclass(frozen=True, eq=False, repr=False)
class FeatureMap:
    """A model's frozen map from vectors to features. Only `transform` is public."""

    weights: np.ndarray  # (R, d) int8
    phases: np.ndarray  # (R,) uint32, in 2**-32 turns
    table: np.ndarray  # (4096,) int8
    gamma: float
    scaler: Scaler | None

    @classmethod
    def draw(cls, settings: Settings, width: int, scaler: Scaler | None) -> "FeatureMap":
        # NumPy has frozen RandomState's stream, so models made on different machines can merge.
        random = np.random.RandomState(settings.random_state)
        weights = draw_weights(random, settings.n_components * width).reshape(-1, width)
        phases = random.randint(0, 2**32, settings.n_components, dtype=np.uint32)
        table = cosine_table()
        return cls(read_only(weights), read_only(phases), read_only(table), settings.gamma, scaler)

    def transform(self, X: Any) -> np.ndarray:
        """The (n, R) float64 features. Ridge on [these, 1] gives `coef_` and `intercept_`."""
        rows = self.quantise(X)
        features = np.empty((len(rows), self.size))

        def make(part: slice) -> None:
            block = np.empty(features[part].shape[::-1], np.int8)
            self.filler(rows[part])(slice(None), block)
            np.multiply(np.ascontiguousarray(block.T), self.unit, out=features[part])

        for_each(make, slices(len(rows), _TRANSPOSED_ROWS))
        return features

    @property
    def size(self) -> int:
        return self.weights.shape[0]

    @property
    def width(self) -> int:
        return self.weights.shape[1]

    @property
    def unit(self) -> float:
        """What one step of an integer feature is worth."""
        return math.sqrt(2 / self.size) / FEATURE_LEVELS

    @cached_property
    def levels(self) -> int:
        """The length L of a quantised direction: the most that keeps projections exact.

        Rounding lengthens a direction by at most sqrt(d) / 2, and by Cauchy-Schwarz no partial
        sum of a projection exceeds the product of the two lengths.
        """
        squares = np.einsum("ij,ij->i", self.weights, self.weights, dtype=np.int32)
        longest = math.sqrt(max(1, int(squares.max())))
        return min(INPUT_LEVELS, math.floor(EXACT_FLOAT32 / longest - math.sqrt(self.width) / 2))

    @cached_property
    def fingerprint(self) -> bytes:
        """Equal for two maps exactly when they are the same map."""
        digest = hashlib.sha256(struct.pack("<qqd", self.size, self.width, self.gamma))
        scaler = (self.scaler.mean, self.scaler.gain) if self.scaler else ()
        for part in (self.weights, self.phases, self.table, *scaler):
            digest.update(part.data)
        return digest.digest()

    def quantise(self, X: Any) -> Rows:
        """Check X and round its rows. Each row's result depends on that row alone."""
        directions, lengths = self._rounded(X)
        return Rows(directions, self.steps(lengths))

    def lengths(self, X: Any) -> np.ndarray:
        """The length of each row of X, after the scaler if there is one."""
        return self._rounded(X)[1]

    def steps(self, lengths: np.ndarray) -> np.ndarray:
        """`Rows.steps` for rows of these lengths. With no scaler, each counts as length 1."""
        steps = self._unit_step * (lengths if self.scaler else np.ones(len(lengths)))
        return np.fmod(np.rint(steps), 2**32).astype(np.uint32)

    def scaled(self, rows: Rows) -> np.ndarray:
        """The vectors after scaling, as nearly as their rounded rows tell."""
        return rows.directions * (rows.steps / (self._unit_step * self.levels))[:, None]

    @property
    def _unit_step(self) -> float:
        return math.sqrt(2 * self.gamma) / (self.levels * WEIGHT_SIGMA) / math.tau * 2**32

    def _rounded(self, X: Any) -> tuple[np.ndarray, np.ndarray]:
        """The integer direction and the length of each row of X."""
        matrix = as_matrix(X)
        if matrix.shape[1] != self.width:
            raise ValueError(
                f"X has {matrix.shape[1]} features, but gram_mlx is expecting {self.width} "
                "features as input. Use the encoder, or the columns, that the model learned from."
            )
        directions, lengths = np.empty(matrix.shape, np.int16), np.empty(len(matrix))

        def round_part(part: slice) -> None:
            for piece in pieces(*matrix[part].shape):
                values = matrix[part][piece]
                with np.errstate(all="ignore"):  # Whatever is not finite is refused below.
                    if self.scaler:
                        values = self.scaler.apply(values.astype(np.float64))
                    lengths[part][piece] = round_rows(values, self.levels, directions[part][piece])

        for_each(round_part, slices(len(matrix), 1 + _TASK_VALUES // self.width))
        with np.errstate(over="ignore"):
            broken = ~np.isfinite(self._unit_step * lengths) if self.scaler else np.isnan(lengths)
        if broken.any():
            row = int(broken.argmax())
            require_finite(matrix[row : row + 1], row)
            raise ValueError(
                f"Row {row} of X is so large that scaling it overflows. Drop it, or check its "
                "units."
            )
        return directions, lengths

    def features(self, rows: Rows, fastest: bool = False) -> np.ndarray:
        """The integer features as float32, of shape (R, n): one feature's values are adjacent.

        BLAS projects them, unless the `fastest` way is asked for. The integers are the same.
        """
        block = np.empty((self.size, len(rows)), np.float32)
        fill = self.filler(rows) if fastest else self._blas_filler(rows)
        for_each(lambda tile: fill(tile, block[tile]), self._tiles(len(rows)))
        return block

    def times(self, rows: Rows, matrix: np.ndarray) -> np.ndarray:
        """Z @ `matrix` for the integer features Z, which are made and used a tile at a time.

        Each tile's product has at least the precision of `matrix`, and their sum is float64. A
        float32 `matrix` must be in Fortran order, and hold whole numbers that fit an int16.
        """
        total = np.zeros((matrix.shape[1], len(rows)))
        fill, tiles = self.filler(rows), self._tiles(len(rows))
        instructions = int16_set() if matrix.dtype == np.float32 and len(rows) >= STRIP else None
        dtype = np.int8 if instructions else np.float32
        scratch = np.empty((len(matrix[tiles[0]]), len(rows)), dtype)
        for tile in tiles:
            block = scratch[: len(matrix[tile])]
            fill(tile, block)
            if instructions:
                extension.add_scores(instructions, matrix[tile].T, block, total)
            else:
                total += matrix[tile].T @ block.astype(matrix.dtype, copy=False)
        return total.T

    def filler(self, rows: Rows) -> Fill:
        """The fastest way to make the features of `rows`."""
        if instructions := int16_set():
            return int16_filler(instructions, self.weights, self.phases, self.table, rows)
        return self._blas_filler(rows)

    def _blas_filler(self, rows: Rows) -> Fill:
        weights, directions = self._float_weights, rows.directions.astype(np.float32)

        def fill(tile: slice, out: np.ndarray) -> None:
            in_place = out if out.dtype == np.float32 else None
            dots = np.matmul(weights[tile], directions.T, out=in_place)
            look_up(dots, rows.steps, self.phases[tile], self.table, out)

        return fill

    def tile_height(self, rows: int) -> int:
        """Features made at a time: enough for an efficient product, and few enough to cache."""
        return min(self.size, max(512, 2**18 // rows))

    def _tiles(self, rows: int) -> list[slice]:
        return slices(self.size, self.tile_height(rows))

    @cached_property
    def _float_weights(self) -> np.ndarray:
        # Fortran order halves the time to project a single row.
        return self.weights.astype(np.float32, order="F")


def _draw_in_numpy(random: "np.random.RandomState", count: int) -> np.ndarray:
    weights = np.empty(count, np.int8)
    for piece in pieces(count, 1):
        normal = random.normal(0, WEIGHT_SIGMA, len(weights[piece]))
        weights[piece] = np.rint(normal, out=normal).clip(-WEIGHT_LEVELS, WEIGHT_LEVELS)
    return weights


def _draw_in_c(instructions: str, random: "np.random.RandomState", count: int) -> np.ndarray:
    name, key, position, *_ = random.get_state()
    weights, state = np.empty(count, np.int8), np.append(key, np.uint32(position))
    extension.draw_weights(instructions, state, WEIGHT_SIGMA, weights)
    random.set_state((name, state[:-1], int(state[-1]), 0, 0.0))
    return weights


def _try_drawing(draw: Callable[..., np.ndarray]) -> list[np.ndarray]:
    random = np.random.RandomState(0)
    return [draw(random, 9999), random.random_sample(3)]


#: Takes a newly seeded generator and a count, and gives that many int8 weights.
draw_weights = Step(_draw_in_numpy, _draw_in_c, _try_drawing)
