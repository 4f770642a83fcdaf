"""What is checked before a model grows."""

import warnings

from gram_mlx._system import hardware, limits


def require_room(size: int, width: int, columns: int, rows: int, memory: int) -> None:
    limits.check_size(size, width, columns, rows, memory)
    hardware.check_working_set(limits.peak_bytes(size, width, columns, rows))


def warn_of_shared_rows(shared: int) -> None:
    if shared:
        warnings.warn(
            f"The models share {shared:,} rows, which the merged model counts once for each. "
            "If that is not meant, forget the extra copies.",
            stacklevel=2,
        )
