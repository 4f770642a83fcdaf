"""Catch `scaling="l2"` being used on data that it ruins."""

import warnings

import numpy as np

from gram_mlx._engine.features.feature_map import FeatureMap
from gram_mlx._engine.features.rows import Batch
from gram_mlx._system.cores import one_blas_thread

#: Fewer rows than this say too little about how the data is spread.
ENOUGH_ROWS = 100
_NARROW = 32
_SAMPLE_ROWS = 256
_LEAST_SPREAD = 0.05


def check_width(width: int) -> None:
    if width == 1:
        raise ValueError(
            'X has 1 feature(s), and scaling="l2" would keep only its sign. Use scaling="standard".'
        )
    if width < _NARROW:
        warnings.warn(
            f'X has only {width} columns. scaling="l2" is made for embeddings, and discards each '
            'row\'s length. For a table of measurements use scaling="standard".',
            stacklevel=2,
        )


def check_spread(feature_map: FeatureMap, batch: Batch) -> None:
    """Warn if the kernel sees the rows of `batch` as nearly one point."""
    if feature_map.width < _NARROW:  # `check_width` has given the same advice.
        return
    stride = -(-len(batch) // _SAMPLE_ROWS)
    unit_rows = batch.rows.directions[::stride] / feature_map.levels
    squares = np.square(unit_rows).sum(axis=1)
    with one_blas_thread():
        distances = squares[:, None] + squares - 2 * (unit_rows @ unit_rows.T)
    mean_kernel = np.exp(-feature_map.gamma * distances).mean()
    if 1 - mean_kernel < _LEAST_SPREAD:
        warnings.warn(
            f"At unit length these rows are nearly alike (their mean kernel is {mean_kernel:.3f}), "
            'so accuracy will suffer. Use scaling="standard", or a larger gamma.',
            stacklevel=2,
        )
