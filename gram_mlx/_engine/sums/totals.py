"""All that a model has learned, at one moment, and its digest."""

import hashlib
import json
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from gram_mlx._engine.features.feature_map import FeatureMap
from gram_mlx._engine.sums import ids
from gram_mlx._engine.sums.ledger import Ledger
from gram_mlx._engine.sums.row_buffer import RowBuffer
from gram_mlx._engine.sums.targets import CLASSES
from gram_mlx._engine.sums.task import Sums


@dataclass(frozen=True, eq=False)
class Totals:
    """It shares memory with the model, and never changes."""

    ledger: Ledger
    #: (R + 1,) int64: the sum of the features, and the count, of the rows in the triangle.
    total: np.ndarray
    sums: Sums = field(default_factory=dict)
    #: Rows that are in the ledger but not yet in the sums or the triangle.
    waiting: RowBuffer = field(default_factory=RowBuffer)
    kept: RowBuffer = field(default_factory=RowBuffer)
    #: Rows that have left the ledger, but are still in the sums and the triangle.
    leaving: RowBuffer = field(default_factory=RowBuffer)

    @classmethod
    def nothing(cls, ledger: Ledger, size: int) -> "Totals":
        """Totals in which no row has been summed."""
        return cls(ledger, np.zeros(size + 1, np.int64))

    def keeps_all(self) -> bool:
        return len(self.kept) == self.ledger.rows()

    def plus_sums(self, addends: Iterable[tuple[Any, np.ndarray]]) -> "Totals":
        sums = dict(self.sums)
        for key, addend in addends:
            sums[key] = sums.get(key, 0) + addend
            if not sums[key].any():
                del sums[key]
        return replace(self, sums=sums)

    def plus(self, other: "Totals") -> "Totals":
        return replace(
            self.plus_sums(other.sums.items()),
            ledger=self.ledger.plus(other.ledger),
            total=self.total + other.total,
            waiting=self.waiting.plus(*other.waiting.batches),
            kept=ids.plus(self.kept, other.kept.batches),
            leaving=self.leaving.plus(*other.leaving.batches),
        )


def digest(feature_map: FeatureMap, totals: Totals, panels: Iterable[np.ndarray]) -> str:
    """As docs/reference/file-format.md defines it, for totals that are up to date. It is frozen."""
    task, keys = totals.ledger.task, sorted(totals.sums)
    counts = [(label, count) for label, count in totals.ledger.counts().items() if count]
    if task is CLASSES:
        contents: Any = counts
        sums = [totals.sums[key][:-1] for key in keys]
    else:
        contents = [task.name, counts, keys]
        sums = [totals.total, *(totals.sums[key] for key in keys)]
    sha = hashlib.sha256(b"gram-mlx digest 1\n" + feature_map.fingerprint)
    sha.update(json.dumps(contents, separators=(",", ":")).encode())
    for values in sums:
        sha.update(values.data)
    for panel in panels:
        for row, values in enumerate(panel, panel.shape[1] - len(panel)):
            sha.update(values[: row + 1].astype("<i8").data)
    if described := totals.ledger.descriptions.rows:
        marks = sorted((label, int(row.hashes()[0])) for (label, _), row in described.items())
        sha.update(json.dumps(marks, separators=(",", ":")).encode())
    return sha.hexdigest()
