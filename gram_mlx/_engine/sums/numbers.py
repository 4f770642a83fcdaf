"""Numeric targets, kept exact by writing each float64 in base 64 on one fixed grid.

A digit, or limb, is as small as a feature, so Z'limb is an exact integer product like the rest.
The limbs of a number depend on nothing else, so forgetting it takes out just what it put in.
"""

from collections.abc import Callable, Collection, Mapping, Sequence
from hashlib import blake2b
from typing import Any

import numpy as np

from gram_mlx._engine.features.arrays import to_host
from gram_mlx._engine.features.labels import Label
from gram_mlx._engine.features.rows import Batch, objects
from gram_mlx._engine.sums.task import Group, Sums, Task

_LIMB_BITS = 6
_MANTISSA_BITS = 53
#: A mantissa, shifted by up to 5 bits to meet the grid, spans this many limbs.
_LIMBS = 10


class TargetsTooLargeError(ValueError):
    def __init__(self) -> None:
        super().__init__(
            "The targets are so large that their fit overflows float64. Forget the largest, or "
            "learn them in other units; nothing that was learned is lost."
        )


class Numbers(Task):
    """All rows are in one group, named by the number of targets. A sum's key is (target, place)."""

    name = "numbers"
    estimator = "GramRegressor"
    noun = "target"
    penalises_bias = False
    has_classes = False

    def labels(self, y: Any, rows: int) -> np.ndarray:
        values = _as_floats(y)
        if values.ndim not in (1, 2) or len(values) != rows or not values.size:
            raise ValueError(
                f"X has {rows} rows but y has shape {values.shape}. Pass one number for each "
                "row, or one row of numbers."
            )
        values = values.reshape(rows, -1)
        if not np.isfinite(values).all():
            row = np.isfinite(values).all(axis=1).argmin()
            raise ValueError(
                f"y contains NaN or infinity at row {row} (counting from 0). "
                "Drop that row or fill in the value."
            )
        return objects(map(tuple, (values + 0.0).tolist()))  # Adding zero turns -0.0 into 0.0.

    def require_alike(self, groups: Collection[Group], known: Collection[Group]) -> None:
        if len(widths := {*groups, *known}) > 1:
            raise ValueError(
                f"The rows would mix {' and '.join(map(str, sorted(widths)))} targets. "
                "Give every row the same targets, or use a model for each."
            )

    def counts(self, groups: Mapping[Group, int]) -> dict[Label, int]:
        return {target: rows for width, rows in groups.items() for target in range(width)}

    def answers(self, columns: np.ndarray, scores: np.ndarray, threshold: float) -> list[Any]:
        return list(map(self.shown, scores.tolist()))

    def classes_in(self, label: Any) -> tuple[Label, ...]:
        return ()

    def renamed(self, label: Any, new_name: Callable[[Label], Label | None]) -> Any:
        return label

    def shown(self, label: Any) -> Any:
        return label[0] if len(label) == 1 else tuple(label)

    def groups(self, labels: np.ndarray) -> Mapping[Group, Any]:
        return {len(labels[0]): np.arange(len(labels))} if len(labels) else {}

    def hashes(self, batch: Batch) -> np.ndarray:
        """Model files hold these, so the recipe is frozen."""
        if not len(batch):
            return batch.rows.hashes()
        words = np.column_stack([batch.rows.hashes(), _matrix(batch.labels).view(np.uint64)])
        digests = b"".join(blake2b(row.tobytes(), digest_size=8).digest() for row in words)
        return np.frombuffer(digests, "<u8")

    def integers(self, labels: np.ndarray) -> tuple[list[Any], np.ndarray]:
        keys, columns = [], []
        for target, values in enumerate(_matrix(labels).T):
            places, limbs = _limbs(values)
            keys += [(target, place) for place in places]
            columns.append(limbs)
        return keys, np.hstack(columns)

    def dense(self, labels: np.ndarray, columns: Sequence[Label]) -> np.ndarray:
        return _matrix(labels)

    def cross(
        self, sums: Sums, total: np.ndarray, columns: Sequence[Label]
    ) -> tuple[np.ndarray, np.ndarray]:
        """Centred in Python's integers: targets near 1e6 would otherwise cancel six digits."""
        cross, means = np.zeros((len(columns), len(total))), np.zeros(len(columns))
        features, rows = total.astype(object), int(total[-1])
        for target in range(len(columns)):
            places = [place for owner, place in sums if owner == target]
            lowest = min([0, *places])
            exact = np.zeros(len(total), object)
            for place in places:
                exact += sums[target, place].astype(object) << _LIMB_BITS * (place - lowest)
            divisor = rows << -_LIMB_BITS * lowest
            try:
                cross[target] = (exact * rows - features * exact[-1]) / divisor
            except OverflowError:
                raise TargetsTooLargeError from None
            means[target] = exact[-1] / divisor
        return cross, means


def _limbs(values: np.ndarray) -> tuple[list[int], np.ndarray]:
    """The places in use, and (n, places) int8 limbs: a value is the sum of limb * 64 ** place."""
    fractions, exponents = np.frexp(np.abs(values))
    first, shifts = np.divmod(exponents.astype(np.int64) - _MANTISSA_BITS, _LIMB_BITS)
    mantissas = np.ldexp(fractions, _MANTISSA_BITS).astype(np.int64) << shifts
    digits = (mantissas[:, None] >> _LIMB_BITS * np.arange(_LIMBS)) & (2**_LIMB_BITS - 1)
    signed = digits.astype(np.int8) * np.sign(values).astype(np.int8)[:, None]
    lowest = first.min()
    limbs = np.zeros((len(values), first.max() - lowest + _LIMBS), np.int8)
    np.put_along_axis(limbs, (first - lowest)[:, None] + np.arange(_LIMBS), signed, axis=1)
    used = np.flatnonzero(limbs.any(axis=0))
    return (used + lowest).tolist(), limbs[:, used]


def _matrix(labels: np.ndarray) -> np.ndarray:
    return np.array(labels.tolist(), np.float64)


def _as_floats(y: Any) -> np.ndarray:
    if y is None:
        raise ValueError("GramRegressor requires y to be passed, but the target y is None.")
    if np.ma.is_masked(y):
        raise ValueError("y has masked entries. Fill them in, or drop their rows.")
    try:
        values = np.asarray(to_host(y))
        if values.dtype == object:  # It may hold a tuple for each row.
            values = np.array(values.tolist())
        if values.dtype.kind not in "fiubO":
            raise TypeError(f"its dtype is {values.dtype}")
        return values.astype(np.float64)
    except (TypeError, ValueError, OverflowError) as error:
        raise ValueError(
            f"y is not real numbers ({error}). Convert it, or use GramClassifier for classes."
        ) from error
