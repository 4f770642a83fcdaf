"""From solved weights to scores. A few rows need NumPy alone."""

import itertools
import math
from collections.abc import Callable, Iterator, Mapping
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from gram_mlx._engine import kernels
from gram_mlx._engine.features.arrays import read_only, slices
from gram_mlx._engine.features.feature_map import FeatureMap
from gram_mlx._engine.features.labels import Label
from gram_mlx._engine.features.rows import Rows
from gram_mlx._engine.kernels.base import Scorer, rounded_sums
from gram_mlx._engine.solve.skinny_matmul import add_product
from gram_mlx._system.cores import for_each, one_blas_thread, workers
from gram_mlx._system.limits import BLOCK_ROWS, FEATURE_LEVELS
from gram_mlx._system.tuning import class_sizes

#: Rows that a core scores at a time. Their directions stay in its cache.
_CHUNK_ROWS = 512
_SHARED_ROWS = 128
#: A rounded copy of the weights costs as much as it saves on this many small predictions.
_CALLS_BEFORE_ROUNDING = 32
_LARGEST_INT16 = 2**15 - 1
#: Scores that a device makes at a time.
_DEVICE_SCORES = 2**21

#: A `backend` setting, or the device itself.
Device = str | Scorer
#: One exponent, or one for each class.
Balance = float | np.ndarray


class _RoundedWeights(NamedTuple):
    """The weights to 16 bits, which are enough to find the top class of nearly every row."""

    #: (R, C) whole numbers, in float32 for BLAS or a GPU; and what 1 is worth in each column.
    whole: np.ndarray
    steps: np.ndarray
    #: The most that the rounding can change a score by, and what each term of a float32 sum adds.
    error: np.ndarray
    error_per_term: np.ndarray


@dataclass(frozen=True, eq=False)
class Readout:
    """One solution, with the classes it was solved for. It never changes."""

    feature_map: FeatureMap
    #: Rows learned for each label, with the labels sorted.
    counts: dict[Label, int]
    #: (R + 1, C) float64. The last row is the bias.
    weights: np.ndarray
    alpha: float
    #: Whether its rounding errors depend on rows that were since forgotten or relabelled.
    has_history: bool = False
    #: Gives an estimate of a classifier's squared error on new rows, if there can be one.
    error: Callable[[], float] | None = None

    @cached_property
    def classes(self) -> np.ndarray:
        return read_only(np.array(list(self.counts)))

    def scores(self, rows: Rows, balance: Balance, backend: Device = "blas") -> np.ndarray:
        """(n, C) ridge scores, each times (mean count / class count) ** balance."""
        scores = np.empty((len(rows), len(self.counts)))
        self._score(rows, self.weights[:-1], balance, backend, scores.__setitem__)
        return scores

    def best(
        self, rows: Rows, balance: Balance, backend: Device = "blas"
    ) -> tuple[np.ndarray, np.ndarray]:
        """Each row's label and top score, without holding all the scores at once."""
        columns, top = np.empty(len(rows), np.intp), np.empty(len(rows))

        def choose(chunk: slice, scores: np.ndarray) -> None:
            columns[chunk], top[chunk] = scores.argmax(axis=1), scores.max(axis=1)

        self._score(rows, self.weights[:-1], balance, backend, choose)
        return self.classes[columns], top

    def labels(self, rows: Rows, balance: Balance, backend: Device = "blas") -> np.ndarray:
        """The labels of `best`, sooner: only rows with a narrow top-two margin need float64."""
        if len(rows) < _SHARED_ROWS and next(self._small_calls) < _CALLS_BEFORE_ROUNDING:
            return self.best(rows, balance, backend)[0]
        columns, clear = np.empty(len(rows), np.intp), np.empty(len(rows), bool)
        rounded = self._rounded

        def choose(chunk: slice, scores: np.ndarray) -> None:
            terms = max(self.feature_map.tile_height(len(scores)), rounded_sums(len(rounded.whole)))
            error = (rounded.error + (terms + 2) * rounded.error_per_term) * self._rarity**balance
            columns[chunk] = scores.argmax(axis=1)
            contenders = scores + error >= (scores - error).max(axis=1, keepdims=True)
            clear[chunk] = (contenders.sum(axis=1) == 1) & np.isfinite(scores).all(axis=1)

        self._score(rows, rounded.whole, balance, backend, choose, rounded.steps)
        labels = self.classes[columns]
        if not clear.all():
            with one_blas_thread() if (~clear).sum() < _SHARED_ROWS else nullcontext():
                labels[~clear] = self.best(rows[~clear], balance)[0]
        return labels

    def renamed(self, names: Mapping[Label, Label]) -> "Readout":
        """Ridge is linear in its targets, so joining classes adds their weights.

        A label that `names` lacks is dropped.
        """
        counts = dict.fromkeys(sorted(set(names.values())), 0)
        index = {label: column for column, label in enumerate(counts)}
        weights = np.zeros((len(self.weights), len(counts)))
        for old, (label, count) in enumerate(self.counts.items()):
            if label in names:
                counts[names[label]] += count
                weights[:, index[names[label]]] += self.weights[:, old]
        error = self.error if len(counts) == len(self.counts) else None
        return replace(self, counts=counts, weights=weights, error=error)

    @cached_property
    def _small_calls(self) -> Iterator[int]:
        return itertools.count()

    @cached_property
    def _rarity(self) -> np.ndarray:
        counts = class_sizes(self.counts.values())
        return counts.sum() / max(1, len(counts)) / counts

    @cached_property
    def _rounded(self) -> _RoundedWeights:
        steps = (np.abs(self.weights[:-1]).max(axis=0) / _LARGEST_INT16).clip(np.finfo(float).tiny)
        exact = self.weights[:-1] / steps
        whole = np.rint(exact)
        unit = steps * FEATURE_LEVELS * self.feature_map.unit
        error = np.abs(exact - whole).sum(axis=0) * unit
        # A sum of n rounded products is off by less than 0.51 n eps times the sum of their sizes.
        per_term = np.abs(whole).sum(axis=0) * 0.51 * np.finfo(np.float32).eps * unit
        return _RoundedWeights(whole.astype(np.float32, order="F"), steps, error, per_term)

    def _score(
        self,
        rows: Rows,
        weights: np.ndarray,
        balance: Balance,
        backend: Device,
        use: Callable[[slice, np.ndarray], None],
        steps: np.ndarray | float = 1.0,
    ) -> None:
        """Call `use` with each chunk of the rows and its scores, from `weights` times `steps`."""
        feature_map, boost = self.feature_map, self._rarity**balance

        def finish(chunk: slice, products: np.ndarray) -> None:
            use(chunk, (products * (steps * feature_map.unit) + self.weights[-1]) * boost)

        def on_host(chunk: slice) -> None:
            with np.errstate(all="ignore"):
                finish(chunk, _products(feature_map, rows[chunk], weights))

        def on_device(device: Scorer) -> None:
            chunks = slices(len(rows), min(BLOCK_ROWS, 1 + _DEVICE_SCORES // len(self.counts)))
            try:
                products = device.times(feature_map, (rows[chunk] for chunk in chunks), weights)
                with np.errstate(all="ignore"):
                    for chunk, product in zip(chunks, products, strict=True):
                        finish(chunk, product)
            finally:
                device.release()

        def attempt(backend: str) -> None:
            work = len(rows) * feature_map.size * (feature_map.width + len(self.counts))
            if self.counts and (device := kernels.scorer(backend, work)):
                on_device(device)
            else:
                for_each(on_host, _chunks(len(rows)))

        if isinstance(backend, str):
            kernels.with_fallback(backend, lambda: attempt(backend))
        else:
            on_device(backend)


def _products(feature_map: FeatureMap, rows: Rows, weights: np.ndarray) -> np.ndarray:
    if len(rows) > 1 or not weights.size:
        return feature_map.times(rows, weights)
    # One row goes through the C: BLAS would wake its threads, which then slow the next update.
    features, products = feature_map.features(rows, fastest=True), np.zeros_like(weights[:1].T)
    add_product(products, weights.T, features.astype(weights.dtype, copy=False))
    return products.T.astype(float)


def _chunks(rows: int) -> list[slice]:
    """An equal share for each core, cut to fit the cache. A few rows stay in one chunk."""
    if rows < _SHARED_ROWS:
        return slices(rows, _SHARED_ROWS)
    return slices(rows, min(_CHUNK_ROWS, math.ceil(rows / workers())))
