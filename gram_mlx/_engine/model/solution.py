"""The readout and the solver behind it: caches of the statistics.

A change drops them before it touches the statistics, so an interruption can cost a solve but
cannot leave them stale. The caller holds the model's lock.
"""

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cache, partial
from typing import TYPE_CHECKING, TypeVar

import numpy as np

from gram_mlx._engine import kernels
from gram_mlx._engine.features.arrays import slices
from gram_mlx._engine.features.feature_map import FeatureMap
from gram_mlx._engine.features.rows import Batch, Rows
from gram_mlx._engine.solve.readout import Readout
from gram_mlx._engine.sums.descriptions import TARGET, Descriptions
from gram_mlx._engine.sums.numbers import TargetsTooLargeError
from gram_mlx._engine.sums.statistics import Statistics
from gram_mlx._engine.sums.targets import CLASSES

if TYPE_CHECKING:
    from gram_mlx._engine.solve.solver import Solver

Result = TypeVar("Result")

#: Rows whose leverage is taken at a time: enough for efficient products, in flat memory.
_LEVERAGE_ROWS = 1024


class Solution:
    def __init__(self, feature_map: FeatureMap, readout: Readout | None) -> None:
        self._feature_map = feature_map
        self.readout = readout
        self._solver: Solver | None = None

    @property
    def method(self) -> str | None:
        """How the factor in memory was made, if there is one: see `solve.refined`."""
        return self._solver.method if self._solver else None

    def drop(self) -> None:
        self._solver = self.readout = None

    def discard_updates(self) -> None:
        """Drop whatever has traces of forgotten rows or labels in its rounding errors."""
        if self._solver and self._solver.has_history:
            self._solver = None
        if self.readout and self.readout.has_history:
            self.readout = None

    @contextmanager
    def changing(self, remove: Batch, add: Batch, new_columns: bool = False) -> Iterator[None]:
        """Wrap a change of the statistics. A solver that can take it as an update is kept.

        `new_columns` says that it also declares tags, which may be on none of the rows.
        """
        if not new_columns and len(remove) == len(add) and _contents(remove) == _contents(add):
            yield  # Only ids and the like are changing.
            return
        solver = self._solver
        if solver and not solver.has_room(len(remove), len(add)):
            solver = None
        self.drop()  # Frees the factor before the features need the room.
        yield
        if solver:
            solver.note(remove, add)
            self._solver = solver

    def using(
        self, statistics: Statistics, alpha: float, backend: str, work: Callable[["Solver"], Result]
    ) -> Result:
        """`work` of the solver at `alpha`, which is kept for later only if that succeeds."""
        from gram_mlx._engine.solve.solver import Solver

        def attempt() -> Result:
            solver, self._solver = self._solver, None
            columns = list(statistics.ledger.counts())
            with np.errstate(all="ignore"):  # `solve` refuses weights that overflow.
                if not (solver and solver.alpha == alpha and solver.catch_up(columns, backend)):
                    solver = None  # Two factors at once would not fit.
                    solver = Solver(self._feature_map, statistics, alpha, backend)
            result = work(solver)
            self._solver = solver
            return result

        return kernels.with_fallback(backend, attempt)

    def solve(self, statistics: Statistics, alpha: float, backend: str) -> Readout:
        solver = self.using(statistics, alpha, backend, lambda solver: solver)
        if not np.isfinite(solver.weights).all():
            self._solver = None
            raise TargetsTooLargeError
        ledger, weights = statistics.ledger, solver.weights
        self.readout = Readout(
            self._feature_map, ledger.counts(), weights, alpha, solver.has_history
        )
        if ledger.task.is_exclusive:  # Only probabilities need it, so it waits until then.
            error = cache(
                partial(_estimated_error, self.readout, ledger.descriptions, solver.explained)
            )
            self.readout = replace(self.readout, error=error)
        return self.readout

    def leverage(
        self, statistics: Statistics, rows: Rows, alpha: float, backend: str
    ) -> np.ndarray:
        """z' (Z'Z + alpha I)^-1 z for each row, with the bias's 1 at the end of z."""

        def of_all(solver: "Solver") -> np.ndarray:
            leverage = np.empty(len(rows))
            for part in slices(len(rows), _LEVERAGE_ROWS):
                leverage[part] = solver.leverage(rows[part])
            return leverage

        return self.using(statistics, alpha, backend, of_all)

    def votes(
        self, statistics: Statistics, row: Rows, examples: Rows, alpha: float, backend: str
    ) -> np.ndarray:
        """z' (Z'Z + alpha I)^-1 e for one row z and each example e, with the bias.

        Over all the examples learned, the votes times the targets add up to the row's plain scores.
        """
        return self.using(statistics, alpha, backend, lambda solver: solver.votes(row, examples))


def _estimated_error(readout: Readout, descriptions: Descriptions, explained: float) -> float:
    """(Y.E)^2 / (n E.E) for the training residuals E, much as in generalised cross-validation.

    It has two digits, so that rounding errors in the weights do not show in the probabilities.
    """
    rows, weights = sum(readout.counts.values()), readout.weights
    with_targets = rows + TARGET**2 * len(descriptions) - explained
    squares = with_targets - readout.alpha * np.einsum("ij,ij->", weights, weights)
    if descriptions:  # They are no examples, so their residuals are taken out.
        targets = descriptions.targets(CLASSES, list(readout.counts))
        residuals = targets - readout.scores(descriptions.batch(CLASSES).rows, 0)
        with_targets -= (targets * residuals).sum()
        squares -= np.square(residuals).sum()
    # At a tiny alpha the residuals are lost in rounding errors, and tell nothing.
    is_known = rows and squares > 1e-7 * abs(with_targets)
    error = with_targets**2 / (rows * squares) if is_known else 1
    return float(f"{np.clip(error, 1e-3, 1):.2g}")


def _contents(batch: Batch) -> Counter[tuple[int, object]]:
    return Counter(zip(batch.rows.hashes().tolist(), batch.labels, strict=True))
