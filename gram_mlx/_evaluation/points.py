"""Quantised rows as points, for methods that work on distances and not on the features."""

import numpy as np

from gram_mlx._features.feature_map import FeatureMap
from gram_mlx._features.rows import Rows

_MOST_COLUMNS = 1024


def as_points(feature_map: FeatureMap, rows: Rows) -> np.ndarray:
    """The scaled rows in float32, up to one common factor.

    Very wide rows are projected at random, which keeps their distances and bounds the work.
    """
    points = rows.directions.astype(np.float32)
    if feature_map.width > _MOST_COLUMNS:
        points = points @ feature_map.weights[:_MOST_COLUMNS].T.astype(np.float32)
    return points * (rows.steps / 2**32).astype(np.float32)[:, None]
