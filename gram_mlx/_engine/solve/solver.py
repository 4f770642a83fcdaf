"""Choose how to solve, and keep the solution up to date as rows come, go and change their labels.

Any such change is some rows U, each with a net count c (1, -1, or 0 if it is only relabelled) and
a net target T. With A = Z'Z + alpha I and P = U A^-1, the Woodbury identity gives

    new W = W + P' (I + c P U')^-1 (T - c U W)        new A^-1 = A^-1 - P' (I + c P U')^-1 c P

So a row costs one solve, however many columns W has. Every way gives the joint ridge fit, to the
bounds in docs/explanation/exactness.md.
"""

from collections.abc import Sequence
from typing import Protocol

import numpy as np

from gram_mlx._engine import kernels
from gram_mlx._engine.features.feature_map import FeatureMap
from gram_mlx._engine.features.labels import Label
from gram_mlx._engine.features.rows import Batch, Rows
from gram_mlx._engine.kernels.base import Kernel
from gram_mlx._engine.solve.cholesky import NotPositiveDefiniteError
from gram_mlx._engine.solve.dual import Dual
from gram_mlx._engine.solve.primal import Primal
from gram_mlx._engine.solve.refined import FLOAT32, FLOAT64, GPU_FLOAT32, Refined
from gram_mlx._engine.solve.skinny_matmul import matmul
from gram_mlx._engine.sums.descriptions import TARGET
from gram_mlx._engine.sums.statistics import Statistics
from gram_mlx._engine.sums.task import Task

#: Up to this order the float64 factor takes a few milliseconds, and float32 would gain nothing.
_SMALL = 1024
#: As shares of the factor's order. Past these rows at once, or in all, a new factor is cheaper.
_ROWS_AT_ONCE, _ROWS_IN_ALL = 1 / 16, 1 / 8
#: More new rows than this, and than the columns, cost less as new rows of the dual's factor.
_ROWS_TO_GROW = 64
#: A smaller dual is made afresh in a few hundredths of a second.
_LEAST_TO_GROW = 512
#: The errors of updates add up, so each is solved more closely than a fresh fit is. They grow
#: as alpha shrinks, so below alpha = 0.1 this shrinks with it.
_UPDATE_TOLERANCE = 1e-9
#: Removing a row of leverage h multiplies errors by 1 / (1 - h). Past this, we solve afresh.
_MOST_AMPLIFICATION = 200
#: So we do if weights shrink from a large size by this factor, as when a wild target is put right.
_MOST_SHRINKAGE = 10


class Factorisation(Protocol):
    """A = Z'Z + alpha I for some set of rows, with a 1 for the bias at the end of each z."""

    factor: Refined
    #: Set by `fit`: the sum of each target times its score.
    explained: float

    def fit(self, columns: Sequence[Label]) -> tuple[np.ndarray, np.ndarray]:
        """(R + 1, C) weights for the targets less (C,) offsets, and those. It is called first."""

    def inverse(self, rows: Rows, features: np.ndarray, tolerance: float) -> np.ndarray:
        """z' A^-1 for each row, whose z are `features`."""

    def times(self, rows: Rows, weights: np.ndarray) -> np.ndarray:
        """The rows' integer features times (R,) weights."""

    def leverage(self, rows: Rows) -> np.ndarray:
        """z' A^-1 z for each row."""

    def hat_matrix(self, rows: Rows) -> np.ndarray:
        """z' A^-1 e for each pair of the rows."""


class Solver:
    """A factorisation at one alpha, and the changes since. Discard it if a call on it fails."""

    _applied: int

    def __init__(
        self, feature_map: FeatureMap, statistics: Statistics, alpha: float, backend: str
    ) -> None:
        self.alpha = alpha
        #: Whether rows were removed or relabelled, which leaves traces in the rounding errors.
        self.has_history = False
        ledger = statistics.ledger
        self._feature_map, self._task = feature_map, ledger.task
        columns, described = list(ledger.counts()), ledger.descriptions
        self._rows = ledger.rows() + len(described)
        self._base = _factorisation(feature_map, statistics, alpha, len(columns), backend)
        try:
            self._start(columns)
            if described and isinstance(self._base, Primal):  # The triangle lacks them.
                rows, targets = (
                    described.batch(self._task).rows,
                    described.targets(self._task, columns),
                )
                self._apply(rows, np.ones(len(rows)), targets)
        except NotPositiveDefiniteError:
            raise ValueError(
                f"alpha={alpha:g} is too small for these data: Z'Z + alpha I is singular in "
                f"float64. Set alpha to {1e-9 * self._rows:.0e} or more; nothing that was learned "
                "is lost."
            ) from None

    @property
    def method(self) -> str:
        return self._base.factor.method

    def has_room(self, removed: int, added: int) -> bool:
        """Whether to `note` a change of this many rows, rather than start again."""
        rows = self._rows - removed + added
        if removed >= self._rows or not _is_well_conditioned(rows, self.alpha):
            return False
        return self._can_update(removed + added) or (not removed and self._can_grow(rows))

    def note(self, remove: Batch, add: Batch) -> None:
        """The work waits for `catch_up`."""
        self._changes += [(batch, sign) for batch, sign in ((remove, -1), (add, 1)) if len(batch)]
        self._rows += len(add) - len(remove)
        self.has_history |= bool(len(remove))

    def catch_up(self, columns: list[Label], backend: str) -> bool:
        """Apply the changes, giving the weights these columns. False if that would cost digits."""
        due = self._changes[self._applied :]
        is_many = sum(len(batch) for batch, _ in due) > max(_ROWS_TO_GROW, len(columns))
        if (is_many or not self._can_update(0)) and self._can_grow(self._rows):
            self._grow(columns, backend)
            return True
        self._set_columns(columns)
        self._applied = len(self._changes)
        return not due or self._apply(*_net_change(due, self._task, columns, self._offsets))

    def votes(self, row: Rows, examples: Rows) -> np.ndarray:
        """z' A^-1 e for the one row z, and each example e."""
        (solved,) = self._inverse(row, self._features(row))
        return self._base.times(examples, solved[:-1]) * self._feature_map.unit + solved[-1]

    def leverage(self, rows: Rows) -> np.ndarray:
        """z' A^-1 z for each row."""
        leverage = self._base.leverage(rows)
        if len(self._signs):
            across = matmul(self._features(rows), self._terms[: len(self._signs)].T)
            leverage -= (np.square(across) * self._signs).sum(axis=1)
        return leverage

    def hat_matrix(self, rows: Rows) -> np.ndarray:
        """z' A^-1 e for each pair of the rows."""
        hat = self._base.hat_matrix(rows)
        if len(self._signs):
            across = matmul(self._features(rows), self._terms[: len(self._signs)].T)
            hat -= (across * self._signs) @ across.T
        return hat

    def approximate_inverse(self, matrix: np.ndarray) -> np.ndarray | None:
        """A^-1 `matrix` to the precision of the factor, or None if that is the dual's."""
        if not isinstance(self._base, Primal):
            return None
        return (self._base.solve(matrix.T, tolerance=None) - self._correction(matrix.T)).T

    def _start(self, columns: list[Label]) -> None:
        weights, self._offsets = self._base.fit(columns)
        self._columns = columns
        #: The sum of each target times its score, over all rows and columns.
        self.explained = self._base.explained
        self._publish(weights)
        #: For each column, about the largest change that an update has made to a weight.
        self._peaks = np.zeros(len(columns))
        #: Each change since the fit, with its sign. The first `_applied` are in the weights.
        self._changes: list[tuple[Batch, int]] = []
        self._applied = 0
        #: A^-1 is the factorisation's less the sum of sign * term term'. Spare rows end `_terms`.
        self._terms, self._signs = np.zeros((0, len(weights))), np.zeros(0)

    def _publish(self, weights: np.ndarray) -> None:
        # Targets may be far from zero, so the bias is also kept without its offset.
        self._bias = weights[-1].copy()
        weights[-1] += self._offsets
        #: (R + 1, C), with the bias last. A change makes a new array.
        self.weights = weights

    def _can_update(self, more_rows: int) -> bool:
        sizes, order = [len(batch) for batch, _ in self._changes], len(self._base.factor.gram)
        return (
            sum(sizes[self._applied :]) + more_rows <= order * _ROWS_AT_ONCE
            and sum(sizes) + more_rows <= order * _ROWS_IN_ALL
        )

    def _can_grow(self, rows: int) -> bool:
        return (
            isinstance(self._base, Dual)
            and not self.has_history
            and len(self._base.factor.gram) > _LEAST_TO_GROW
            and _dual_is_cheaper(rows, self._feature_map.size, len(self._columns))
        )

    def _grow(self, columns: list[Label], backend: str) -> None:
        assert isinstance(self._base, Dual)
        rows, labels = _joined(self._changes)
        kernel = _dual_kernel(len(rows), self._rows, self._feature_map.size, backend)
        self._base.grow(rows, labels, _method(self._rows, len(columns), backend), kernel)
        self._start(columns)

    def _set_columns(self, columns: list[Label]) -> None:
        """A new class or tag starts with weights of zero. Only numbers have offsets."""
        if columns != self._columns:
            known = {label: at for at, label in enumerate(self._columns)}
            sources = [known.get(label, -1) for label in columns]
            self.weights, self._bias, self._offsets, self._peaks = (
                np.insert(array, len(known), 0, axis=-1).take(sources, axis=-1)
                for array in (self.weights, self._bias, self._offsets, self._peaks)
            )
            self._columns = columns

    def _apply(self, rows: Rows, counts: np.ndarray, targets: np.ndarray) -> bool:
        """The update for rows U with net counts c and targets T. False if it lost digits."""
        if not len(rows):
            return True
        features = self._features(rows)
        solved = self._inverse(rows, features)
        across = matmul(solved, features.T)
        capacitance = np.eye(len(rows)) + counts[:, None] * across
        scores = matmul(self.weights[:-1].T, features[:, :-1].T).T + self._bias
        if (moved := np.flatnonzero(counts)).size:
            middle = np.linalg.solve(capacitance[np.ix_(moved, moved)], np.diag(counts[moved]))
            scales, axes = np.linalg.eigh((middle + middle.T) / 2)
            if not np.abs(scales).max() <= _MOST_AMPLIFICATION:
                return False
            terms = matmul(solved[moved].T, axes * np.sqrt(np.abs(scales))).T
            self._keep_terms(terms, np.sign(scales))
        mixture = np.linalg.solve(capacitance, targets - counts[:, None] * scores)
        # This is W . Z'Y, where W gains P' mixture and Z'Y gains U' T.
        self.explained += (scores * (targets + mixture) + mixture * matmul(across, targets)).sum()
        weights = matmul(solved.T, mixture, plus=self.weights)
        weights[-1] = self._bias + solved[:, -1] @ mixture
        changes = np.abs(solved).max(axis=1, keepdims=True) * np.abs(mixture)
        self._peaks = np.maximum(self._peaks, changes.max(axis=0))
        large = np.flatnonzero(~(self._peaks <= _MOST_SHRINKAGE))
        sizes = np.abs(weights[:, large]).max(axis=0)
        self._publish(weights)
        return bool((self._peaks[large] <= _MOST_SHRINKAGE * sizes).all())

    def _keep_terms(self, terms: np.ndarray, signs: np.ndarray) -> None:
        known, self._signs = len(self._signs), np.r_[self._signs, signs]
        if len(self._signs) > len(self._terms):  # Doubling the room keeps the copies few.
            earlier, self._terms = self._terms, np.empty((2 * len(self._signs), terms.shape[1]))
            self._terms[:known] = earlier[:known]
        self._terms[known : len(self._signs)] = terms

    def _inverse(self, rows: Rows, features: np.ndarray) -> np.ndarray:
        tolerance = _UPDATE_TOLERANCE * min(1, 10 * self.alpha)
        return self._base.inverse(rows, features, tolerance) - self._correction(features)

    def _correction(self, features: np.ndarray) -> np.ndarray:
        """What the changes take from z' A^-1."""
        terms = self._terms[: len(self._signs)]
        return matmul(terms.T, matmul(terms, features.T) * self._signs[:, None]).T

    def _features(self, rows: Rows) -> np.ndarray:
        features, feature_map = np.ones((len(rows), len(self.weights))), self._feature_map
        integers = feature_map.features(rows, fastest=True).T
        np.multiply(integers, feature_map.unit, out=features[:, :-1], dtype=float)
        return features


def _factorisation(
    feature_map: FeatureMap, statistics: Statistics, alpha: float, columns: int, backend: str
) -> Factorisation:
    totals, size = statistics.totals(), feature_map.size
    ledger, examples = totals.ledger, max(totals.waiting, totals.kept, key=len)
    rows = ledger.rows() + len(ledger.descriptions)
    if (
        len(examples) == ledger.rows()
        and _dual_is_cheaper(rows, size, columns)
        and _is_well_conditioned(rows, alpha)
    ):
        described = [ledger.descriptions.batch(ledger.task)] if ledger.descriptions else []
        batch = Batch.join([*examples.batches, *described])
        scales = np.where(np.arange(rows) < len(examples), 1, TARGET)
        method, kernel = _method(rows, columns, backend), _dual_kernel(rows, rows, size, backend)
        return Dual(feature_map, ledger.task, batch, scales, alpha, method, kernel)
    totals = statistics.flush(backend)
    return Primal(feature_map, totals, statistics.panels(), alpha, _method(size, columns, backend))


def _is_well_conditioned(rows: int, alpha: float) -> bool:
    """rows / alpha bounds the condition number. Past 1e7, the dual and updates drift by 1e-8."""
    return rows / alpha <= 1e7


def _dual_is_cheaper(rows: int, size: int, columns: int) -> bool:
    """The two forms mirror each other, but for the dual's last product, so they meet below R."""

    def cost(order: int, depth: int) -> float:
        """In int8 multiply-adds. One in float32 takes about two, and one in float64 about five."""
        return order**2 * (depth / 2 + order / 3 + 9 * columns)

    if size <= _SMALL:
        return rows <= size
    return cost(rows, size) + 5 * rows * size * columns <= cost(size, rows)


def _dual_kernel(new_rows: int, rows: int, size: int, backend: str) -> Kernel:
    return kernels.select(backend, new_rows * (rows - new_rows / 2) * size)


def _method(order: int, columns: int, backend: str) -> str:
    """Float32 saves the time of order^3 / 12 multiply-adds, and refining costs order^2 a column."""
    if order <= _SMALL or columns > order / 12:
        return FLOAT64
    return GPU_FLOAT32 if kernels.on_gpu(backend, order**3 / 6) else FLOAT32


def _joined(changes: list[tuple[Batch, int]]) -> tuple[Rows, np.ndarray]:
    batches = [batch for batch, _ in changes]
    labels = np.concatenate([batch.labels for batch in batches])
    return Rows.join([batch.rows for batch in batches]), labels


def _net_change(
    changes: list[tuple[Batch, int]], task: Task, columns: list[Label], offsets: np.ndarray
) -> tuple[Rows, np.ndarray, np.ndarray]:
    """The distinct rows that `changes` affect, with the net count and target of each."""
    rows, labels = _joined(changes)
    signs = np.concatenate([np.full(len(batch), float(sign)) for batch, sign in changes])
    # A class whose last row has gone is among the labels, but no longer among the columns.
    named = task.counts(dict.fromkeys(task.groups(labels), 1))
    dense = task.dense(labels, list(dict.fromkeys([*columns, *named])))[:, : len(columns)]
    _, first, which = np.unique(rows.hashes(), return_index=True, return_inverse=True)
    counts, targets = np.bincount(which, signs), np.zeros((len(first), len(columns)))
    np.add.at(targets, which, signs[:, None] * (dense - offsets))
    changed = (counts != 0) | targets.any(axis=1)
    return rows[first[changed]], counts[changed], targets[changed]
