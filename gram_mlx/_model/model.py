"""The half of a model that learns and forgets."""

from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from gram_mlx import _kernels
from gram_mlx._features import advice
from gram_mlx._features.feature_map import FeatureMap
from gram_mlx._features.labels import Label
from gram_mlx._features.rounding_search import as_learned
from gram_mlx._features.rows import Batch, Rows, objects
from gram_mlx._features.scaler import Scaler
from gram_mlx._model import checks
from gram_mlx._model.scoring import Scoring
from gram_mlx._solve.readout import Readout
from gram_mlx._sums import renaming
from gram_mlx._sums.ledger import Ledger
from gram_mlx._sums.row_buffer import RowBuffer, paired, same_label
from gram_mlx._sums.statistics import Statistics
from gram_mlx._sums.targets import CLASSES
from gram_mlx._sums.task import Task
from gram_mlx._sums.totals import Totals, digest
from gram_mlx._system.hardware import usable_memory
from gram_mlx._system.settings import Options, Settings


class Summary(NamedTuple):
    """What a readout-only model knows of the statistics that it lacks."""

    digest: str
    rows: int


class Model(Scoring):
    def __init__(
        self,
        settings: Settings,
        options: Options,
        feature_map: FeatureMap,
        task: Task,
        learned: Statistics | Summary,
        readout: Readout | None = None,
    ) -> None:
        statistics = learned if isinstance(learned, Statistics) else None
        super().__init__(task, options, feature_map, statistics, readout)
        self.settings = settings
        self.feature_names: tuple[str, ...] | None = None
        self.target_names: tuple[str, ...] | None = None
        self._summary = learned if isinstance(learned, Summary) else None
        self._spread_checked = settings.scaling != "l2"

    @classmethod
    def create(
        cls,
        settings: Settings,
        options: Options,
        width: int,
        scaler: Scaler | None,
        task: Task = CLASSES,
    ) -> "Model":
        """A model with no rows."""
        checks.require_room(settings.n_components, width, 1, 0, usable_memory())
        if scaler is None:
            advice.check_width(width)
        return cls.around(settings, options, FeatureMap.draw(settings, width, scaler), task)

    @classmethod
    def around(
        cls, settings: Settings, options: Options, feature_map: FeatureMap, task: Task = CLASSES
    ) -> "Model":
        """A model with no rows, on an existing feature map."""
        nothing = Totals.nothing(Ledger(task, settings.track_rows), feature_map.size)
        return cls(settings, options, feature_map, task, Statistics(feature_map, nothing))

    @property
    def options(self) -> Options:
        return self._options

    @options.setter
    def options(self, options: Options) -> None:
        """Turning `keep_examples` off drops them for good."""
        if self._statistics and self._options.keep_examples and not options.keep_examples:
            with self.lock:
                self._statistics.drop_examples()
        self._options = options

    def rows(self) -> int:
        return self._summary.rows if self._summary else self._ledger("count").rows()

    def kept(self) -> Batch:
        """The examples that are kept, in the order in which they came."""
        with self.lock:
            kept = self._statistics.totals().kept if self._statistics else RowBuffer()
        return kept.joined() if kept else Batch.empty(self.feature_map.width)

    def keeps_all(self) -> bool:
        with self.lock:
            return self._statistics is not None and self._statistics.totals().keeps_all()

    def batch(
        self, X: Any, y: Any, ids: Iterable[Any] | None = None, keys: Iterable[Any] | None = None
    ) -> Batch:
        rows = self.feature_map.quantise(X)
        names = [None if given is None else objects(given) for given in (ids, keys)]
        return Batch(rows, self.task.labels(y, len(rows)), *names)

    def batch_as_learned(self, X: Any, y: Any, purpose: str) -> Batch:
        """The batch, with any row that an encoder has rounded another way as it was learned."""
        batch, ledger = self.batch(X, y), self._ledger(purpose)
        return as_learned(batch, X, self.feature_map, lambda rows: ledger.copies(rows, purpose) > 0)

    def copies(self, batch: Batch) -> np.ndarray:
        return self._ledger("say which rows it holds").copies(batch)

    def holders(self, rows: Rows) -> list[list[Any]]:
        return self._ledger("say which rows it holds").holders(rows)

    def add(self, batch: Batch, declared: Collection[Label] = ()) -> None:
        """`declared` tags get a column of the readout, whether or not any row has them."""
        self.update(batch[:0], batch, declared)

    def forget(self, batch: Batch) -> None:
        self.update(batch, batch[:0])

    def update(self, remove: Batch, add: Batch, declared: Collection[Label] = ()) -> None:
        """Forget some rows and learn others. Rows that are in both only change their id or key."""
        with self.lock:
            statistics = self._to_change("forget" if len(remove) else "learn")
            old, keep, backend = statistics.ledger, self.options.keep_examples, self.options.backend
            ledger = old.minus(remove).plus(
                replace(old.of_batch(add), declared=frozenset(declared))
            )
            self._require_room(ledger)
            _kernels.select(backend)  # A small batch waits, but must fail now.
            if len(add) and not self._spread_checked:
                waiting = statistics.totals().waiting
                self._spread_checked = checks.checked_spread(self.feature_map, waiting, add)
            if not len(remove) and (len(add) or declared):
                with self.solution.adding(add):
                    statistics.update(remove, add, ledger, keep, backend)
                return
            if not len(remove) == len(add) == len(paired(remove, add, same_label)[0]):
                # Downdating the solution would leave traces of the rows in its rounding errors.
                self.solution.drop()
            statistics.update(remove, add, ledger, keep, backend)

    def merge(self, other: "Model") -> None:
        checks.require_mergeable(self, other)
        # The other model's lock is released before ours is taken, so two merges cannot deadlock.
        with other.lock:
            source = other.statistics("be merged")
            theirs = source.totals()
            panels = source.panels() if theirs.total[-1] else []
        with self.lock:
            statistics = self._to_change("merge")
            self._require_room(statistics.ledger.plus(theirs.ledger))
            checks.warn_of_shared_rows(statistics.ledger.shared_rows(theirs.ledger))
            self.solution.drop()
            theirs = theirs if self.options.keep_examples else replace(theirs, kept=RowBuffer())
            statistics.merge(theirs, panels, self.options.backend)
            self.feature_names = self.feature_names or other.feature_names
            self.target_names = self.target_names or other.target_names

    def replace_statistics(self, combine: Callable[[Totals, list[np.ndarray]], Statistics]) -> None:
        """Swap the statistics for `combine` of them. If that raises, they stay as they were."""
        with self.lock:
            self.solution.drop()  # The new triangle takes the factor's memory.
            self._statistics = combine(*self.summed("merge"))

    def relabel(self, mapping: Mapping[Any, Any]) -> None:
        with self.lock:
            statistics = self.statistics("be relabelled")
            names = renaming.new_names(mapping, statistics.ledger)
            readout = self.solution.readout
            # Weights add up as targets do, unless a row has two of the tags that are joined.
            is_linear = not renaming.overlaps(statistics.ledger, names)
            readout = readout.renamed(names) if readout and is_linear else None
            self.solution.drop()
            statistics.rename(names, self.options.backend)
            self.solution.readout = readout

    def summed(self, purpose: str) -> tuple[Totals, list[np.ndarray]]:
        """The totals and the triangle, with every row in them."""
        with self.lock:
            statistics = self.statistics(purpose)
            return statistics.flush(self.options.backend), statistics.panels()

    def digest(self) -> str:
        if self._summary:
            return self._summary.digest
        return digest(self.feature_map, *self.summed("be hashed"))

    def _ledger(self, purpose: str) -> Ledger:
        return self.statistics(purpose).ledger

    def _to_change(self, purpose: str) -> Statistics:
        """The statistics, read in full: a damaged file must fail while the readout still stands."""
        statistics = self.statistics(purpose)
        statistics.settle()
        return statistics
