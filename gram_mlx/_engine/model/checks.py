"""What is checked before a model grows: that it will fit, and that its new rows make sense."""

import warnings

from gram_mlx._engine.features import advice
from gram_mlx._engine.features.feature_map import FeatureMap
from gram_mlx._engine.features.rows import Batch
from gram_mlx._engine.sums.row_buffer import RowBuffer
from gram_mlx._system import hardware, limits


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


def warn_of_shared_rows(shared: int) -> None:
    if shared:
        warnings.warn(
            f"The models share {shared:,} rows, which the merged model counts once for each. "
            "If that is not meant, forget the extra copies.",
            stacklevel=2,
        )
