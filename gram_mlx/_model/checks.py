"""What a model must know before it grows: that it will fit, and that a merge is sound."""

import warnings
from typing import TYPE_CHECKING

import numpy as np

from gram_mlx._features import advice
from gram_mlx._features.feature_map import FeatureMap
from gram_mlx._features.rows import Batch
from gram_mlx._sums.row_buffer import RowBuffer
from gram_mlx._system import hardware, limits

if TYPE_CHECKING:
    from gram_mlx._model.model import Model


def require_room(size: int, width: int, columns: int, rows: int, memory: int) -> None:
    limits.check_size(size, width, columns, rows, memory)
    hardware.check_working_set(limits.peak_bytes(size, width, columns, rows))


def checked_spread(feature_map: FeatureMap, waiting: RowBuffer, batch: Batch) -> bool:
    """Give `advice` its look, if there are enough rows. One class alone may rightly be tight."""
    batches = [*(part[-advice.ENOUGH_ROWS :] for part in waiting.batches), batch]
    if sum(map(len, batches)) < advice.ENOUGH_ROWS:
        return False
    seen = Batch.join(batches)
    if len(set(seen.labels.tolist())) < 2:
        return False
    advice.check_spread(feature_map, seen)
    return True


def require_mergeable(ours: "Model", theirs: "Model") -> None:
    if ours.task is not theirs.task:
        raise ValueError(
            f"Cannot merge: the other model has learned {theirs.task.name}, not {ours.task.name}."
        )
    if difference := _difference(ours, theirs):
        raise ValueError(
            f"Cannot merge: the other model's {difference}. Statistics add up only under one "
            "encoder, scaler and feature map, so learn both models with the same ones."
        )


def warn_of_shared_rows(shared: int) -> None:
    if shared:
        warnings.warn(
            f"The models share {shared:,} rows, which the merged model counts once for each. "
            "If that is not meant, forget the extra copies.",
            stacklevel=2,
        )


def _difference(ours: "Model", theirs: "Model") -> str:
    our_map, their_map = ours.feature_map, theirs.feature_map
    if difference := ours.settings.differences(theirs.settings):
        return difference
    if our_map.width != their_map.width:
        return f"input width is {their_map.width}, not {our_map.width}"
    if len({ours.feature_names, theirs.feature_names} - {None}) > 1:
        return "columns have other names, or another order"
    if len({ours.target_names, theirs.target_names} - {None}) > 1:
        return "targets have other names, or another order"
    if our_map.fingerprint == their_map.fingerprint:
        return ""
    if np.array_equal(our_map.weights, their_map.weights):
        return "scaler comes from another pool"
    return "feature map differs"
