"""A bounded sample of a model's examples, and its leave-one-out scores at any alpha.

The sample, and the order of its rows, depend on which examples the model holds and on nothing else.
"""

from typing import Any

import numpy as np

from gram_mlx._engine import kernels
from gram_mlx._engine.features.rows import Batch
from gram_mlx._engine.model import Model
from gram_mlx._engine.solve.skinny_matmul import matmul
from gram_mlx._evaluation.copies import Copies

#: The eigendecomposition takes about half a second at this size, and grows with its cube.
MOST_ROWS = 1500
#: A class that is in the sample has at least this many of its examples there, or all of them.
_ROWS_A_CLASS = 10
#: Below this alpha the eigenvalues' rounding errors would show.
_LEAST_ALPHA = 1e-7
#: 2**64 over the golden ratio. Its multiples lie evenly among the hashes.
_STRIDE = np.uint64(0x9E3779B97F4A7C15)


class Sample:
    """With G = (ZZ' + alpha I)^-1, the leave-one-out residual of row i is (HY)_i / H_ii, where

        H = G - G1 1'G / (1'G1 + p)

    and p is 1 if the bias is penalised. One eigendecomposition of ZZ' gives G for every alpha.
    Near copies are left out together, and their block of H then takes the place of H_ii.
    """

    def __init__(self, model: Model) -> None:
        self.batch = _pick(model)
        self.copies = Copies.of(model, self.batch)
        self.is_whole = len(self.batch) == model.rows()
        self._penalty = 1 if model.task.penalises_bias else 0
        kernel = kernels.select(model.settings.backend)
        self._features = kernel.features(model.feature_map, self.batch.rows)
        self._unit = model.feature_map.unit
        products = kernel.row_products(self._features, self._features) * self._unit**2
        values, self._vectors = np.linalg.eigh(products)
        self._values, self._squares = values.clip(0), np.square(self._vectors)

    def left_out(self, targets: np.ndarray, alpha: float, has_bias: bool = True) -> np.ndarray:
        """The (n, C) scores that each row gets from the ridge fit on the sample's other rows."""
        solved, _, inverses, ones, mass = self._solve(targets, alpha, has_bias)
        residuals = solved / (self._squares @ inverses - ones**2 / mass)[:, None]
        for rows, _ in self.copies.groups:
            vectors = self._vectors[rows]
            block = (vectors * inverses) @ vectors.T - np.outer(ones[rows], ones[rows]) / mass
            residuals[rows] = np.linalg.solve(block, solved[rows])
        return targets - residuals

    def weights(self, targets: np.ndarray, alpha: float, has_bias: bool = True) -> np.ndarray:
        """The (R + 1, C) weights of the ridge fit on the sample, with the bias last."""
        solved, bias, *_ = self._solve(targets, alpha, has_bias)
        return np.vstack([matmul(self._features.T, solved * self._unit), bias])

    def _solve(self, targets: np.ndarray, alpha: float, has_bias: bool) -> tuple[Any, ...]:
        """HY, the bias, the eigenvalues of G, G1, and 1'G1 + p."""
        inverses = 1 / (self._values + max(alpha, _LEAST_ALPHA))
        rotated = self._vectors.T @ np.column_stack([targets, np.ones(len(targets))])
        solved = self._vectors @ (rotated * inverses[:, None])
        solved, ones = solved[:, :-1], solved[:, -1]
        mass = ones.sum() + (self._penalty if has_bias else np.inf)
        bias = solved.sum(axis=0) / mass
        return solved - np.outer(ones, bias), bias, inverses, ones, mass


def _pick(model: Model) -> Batch:
    """The examples with the lowest hashes.

    Classes get room by the square root of their size, so that rare ones can be judged. Where there
    are too many classes for that, some are taken and the rest left out.
    """
    kept = model.kept()
    groups, group = model.task.groups(kept.labels), np.empty(len(kept), np.intp)
    for number, name in enumerate(sorted(groups)):
        group[groups[name]] = number
    hashes = model.task.hashes(kept)
    # Copies of a row get different keys, or they would be taken all together or not at all.
    keys = hashes + _ranks(hashes, group).astype(np.uint64) * _STRIDE
    if not model.task.is_exclusive:
        return kept[np.argsort(keys)[:MOST_ROWS]]
    counts, ranks = np.bincount(group), _ranks(group, keys)
    lowest = np.empty(len(counts), np.uint64)
    lowest[group[ranks == 0]] = keys[ranks == 0]
    turns = (ranks + 1 - _ROWS_A_CLASS).clip(0) / np.sqrt(counts)[group]
    turns[counts[group] == 1] = np.inf  # A class of one example has none left to learn from.
    return kept[np.lexsort((keys, lowest[group], turns))[:MOST_ROWS]]


def _ranks(values: np.ndarray, by: np.ndarray) -> np.ndarray:
    """Each entry's place among those with the same value, in the order of `by`."""
    order = np.lexsort((by, values))
    ordered, ranks = values[order], np.empty(len(values), np.intp)
    ranks[order] = np.arange(len(values)) - ordered.searchsorted(ordered)
    return ranks
