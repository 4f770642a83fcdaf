"""Find the learned row that a vector stands for, when an encoder has rounded it another way.

An encoder's last bits depend on the runtime, the device and the shape of the batch. Quantising
hides that, except in the few numbers of a row that lie at the edge between two integers. Those
are tried both ways until the row's hash is one that the model holds. What is found is the very
row that was learned, so forgetting it is exact.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from gram_mlx._engine.features.arrays import as_matrix
from gram_mlx._engine.features.feature_map import FeatureMap
from gram_mlx._engine.features.rows import Batch, Rows

#: How far a number may be off, as a share of the root mean square of its row.
_ERROR = 3e-5
_GRID = 2**16  # as in `round_rows`
#: Only the numbers nearest to an edge are tried: 2**8 rows at most, and about ten as a rule.
_MOST_BORDERLINE = 8
_ROWS_AT_A_TIME = 1024


def as_learned(
    batch: Batch, X: Any, feature_map: FeatureMap, holds: Callable[[Batch], np.ndarray]
) -> Batch:
    """``batch``, which was quantised from ``X``, with each row rounded as the model holds it.

    ``holds`` gives a bool for each row of a batch. A row held in no rounding stays as it is.
    """
    missing = np.flatnonzero(~holds(batch))
    if not len(missing):
        return batch
    matrix, table = as_matrix(X), _table(batch.rows)
    for start in range(0, len(missing), _ROWS_AT_A_TIME):
        at = missing[start : start + _ROWS_AT_A_TIME]
        borderline = _borderline(feature_map, matrix[at].astype(np.float64), table[at])
        table[at] = _search(batch[at], *borderline, holds)
    return replace(batch, rows=_rows(table))


def _borderline(
    feature_map: FeatureMap, X: np.ndarray, table: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each row's columns nearest to a rounding edge, and the step across it: 1, -1, or 0 if far."""
    scaler = feature_map.scaler
    scaled = scaler.apply(X) if scaler else X
    # Quantising rounds twice: to a fine grid, and from there to the levels.
    largest = np.abs(scaled).max(axis=1, keepdims=True)
    exact = scaled / np.where(largest, largest, 1) * _GRID
    grid = np.rint(exact)
    length = np.linalg.norm(grid, axis=1, keepdims=True).clip(1)
    level_size = length / feature_map.levels
    directions = table[:, :-1]
    nudges = np.where(grid > directions * level_size, 1, -1)
    edges = (directions + nudges / 2) * level_size
    # The first grid point that rounds to the next level, allowing for an error in the row's length.
    beyond = np.ceil(nudges * edges - np.abs(edges) * _ERROR / 3)
    errors = (beyond - 0.5 - nudges * exact) / (length / np.sqrt(X.shape[1]))

    step_nudges = np.zeros(len(X), np.int64)
    if scaler:  # Only then does the step follow the row's length.
        for stretch in (1 - _ERROR, 1 + _ERROR):
            stretched = scaler.mean + (X - scaler.mean) * stretch
            step_nudges += np.sign(feature_map.quantise(stretched).steps - table[:, -1])
    nudges = np.column_stack([np.where(errors < _ERROR, nudges, 0), step_nudges])
    errors = np.column_stack([errors, np.zeros(len(X))])
    columns = np.argsort(np.where(nudges, errors, np.inf), axis=1)[:, :_MOST_BORDERLINE]
    return columns, np.take_along_axis(nudges, columns, axis=1)


def _search(
    batch: Batch, columns: np.ndarray, nudges: np.ndarray, holds: Callable[[Batch], np.ndarray]
) -> np.ndarray:
    """Try every subset of each row's borderline numbers, the likeliest first."""
    table = _table(batch.rows)
    found = np.zeros(len(table), bool)
    places = np.arange(columns.shape[1])
    for subset in range(1, 2 ** len(places)):
        at = np.flatnonzero(~found & (nudges[:, subset.bit_length() - 1] != 0))
        if not len(at):
            break
        tried = table[at]
        tried[np.arange(len(at))[:, None], columns[at]] += nudges[at] * (subset >> places & 1)
        held = holds(replace(batch[at], rows=_rows(tried)))
        table[at[held]], found[at[held]] = tried[held], True
    return table


def _table(rows: Rows) -> np.ndarray:
    """The directions, with the step as a last column."""
    return np.column_stack([rows.directions, rows.steps]).astype(np.int64, copy=False)


def _rows(table: np.ndarray) -> Rows:
    return Rows(table[:, :-1].astype(np.int16), table[:, -1].astype(np.uint32))
