"""A model: the feature map, the statistics and the lazy solution, under one lock."""

import threading
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import asdict, dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from gram_mlx._engine import kernels
from gram_mlx._engine.features import advice
from gram_mlx._engine.features.feature_map import FeatureMap
from gram_mlx._engine.features.labels import Label
from gram_mlx._engine.features.rounding_search import as_learned
from gram_mlx._engine.features.rows import Batch, Rows, objects
from gram_mlx._engine.features.scaler import Scaler
from gram_mlx._engine.model import checks
from gram_mlx._engine.model.predictor import Predictor
from gram_mlx._engine.model.solution import Solution
from gram_mlx._engine.model.tuning import Tuning
from gram_mlx._engine.solve import thresholds
from gram_mlx._engine.solve.readout import Readout
from gram_mlx._engine.sums import renaming
from gram_mlx._engine.sums.ledger import Ledger
from gram_mlx._engine.sums.row_buffer import RowBuffer
from gram_mlx._engine.sums.statistics import Statistics
from gram_mlx._engine.sums.targets import CLASSES
from gram_mlx._engine.sums.task import Task
from gram_mlx._engine.sums.totals import Totals, digest
from gram_mlx._system.hardware import usable_memory
from gram_mlx._system.settings import Options, Settings

#: What a model is besides its settings, feature map and statistics.
_ATTRIBUTES = (
    *("feature_names", "target_names", "columns", "label_type"),
    *("keep_inputs", "threshold", "tuning"),
)


class Summary(NamedTuple):
    """What a readout-only model knows of the statistics that it lacks."""

    digest: str
    rows: int


class Model:
    def __init__(
        self,
        settings: Settings,
        options: Options,
        feature_map: FeatureMap,
        task: Task,
        learned: Statistics | Summary,
        readout: Readout | None = None,
    ) -> None:
        self.settings, self.feature_map, self.task = settings, feature_map, task
        self.feature_names: tuple[str, ...] | None = None
        self.target_names: tuple[str, ...] | None = None
        #: How the columns of a table become a vector, as JSON.
        self.columns: dict[str, Any] | None = None
        #: The type that the classes take whenever all of them can. None leaves it to the labels.
        self.label_type: type | None = None
        #: Whether a kept example comes with its text, path or cells.
        self.keep_inputs = False
        #: The score that a top class or a tag must reach, if one was tuned.
        self.threshold: float | None = None
        self.tuning = Tuning()
        self.lock = threading.RLock()
        self.solution = Solution(feature_map, readout)
        self._options = options
        self._statistics = learned if isinstance(learned, Statistics) else None
        self._summary = learned if isinstance(learned, Summary) else None
        self._memory = usable_memory()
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

    def emptied(self, feature_map: FeatureMap | None = None) -> "Model":
        """A model like this one with no rows, on its own feature map or on another."""
        feature_map = feature_map or self.feature_map
        empty = Model.around(self.settings, self.options, feature_map, self.task)
        empty.take_attributes(self)
        return empty

    def copy(self) -> "Model":
        copy = self.emptied()
        copy.merge(self)
        return copy

    def take_attributes(self, other: "Model") -> None:
        vars(self).update({name: getattr(other, name) for name in _ATTRIBUTES})

    @property
    def options(self) -> Options:
        return self._options

    @options.setter
    def options(self, options: Options) -> None:
        """Turning `keep_examples` off drops them for good."""
        if self._statistics and self._options.keep_examples and not options.keep_examples:
            with self.lock:
                self._statistics.replace_kept(RowBuffer())
                self.keep_inputs = False
        self._options = options

    def give(self, **options: Any) -> None:
        """Set options at the user's word, so that tuning leaves them alone."""
        with self.lock:
            self.options = Options.checked(**asdict(self.options) | options)
            self.tuning = self.tuning.with_given(options)

    def drop_inputs(self) -> None:
        with self.lock:
            parts = (replace(part, inputs=None) for part in self.index().batches)
            self.statistics("drop inputs").replace_kept(RowBuffer().plus(*parts))
            self.keep_inputs = False

    def state(self) -> tuple[Any, ...]:
        """Equal at two moments only if the model has not changed in between."""
        ledger = self._statistics and self._statistics.ledger
        return self, ledger, self._options, *(getattr(self, name) for name in _ATTRIBUTES)

    @property
    def readout_only(self) -> bool:
        return self._statistics is None

    @property
    def unsure_below(self) -> float:
        """The threshold in effect."""
        if self.threshold is not None:
            return self.threshold
        if not self.task.is_exclusive:
            return thresholds.DEFAULT_TAG_THRESHOLD
        return thresholds.default_unsure(self.counts().values())

    @property
    def balance(self) -> float:
        """Only classes compete, so only their scores are balanced."""
        return self._options.balance if self.task.is_exclusive else 0.0

    def is_empty(self) -> bool:
        return not self.rows()

    def rows(self) -> int:
        return self._summary.rows if self._summary else self._ledger("count").rows()

    def counts(self) -> dict[Label, int]:
        """Rows learned for each class, tag or target, in the order of the scores."""
        if self._statistics is not None:
            return self._statistics.ledger.counts()
        assert self.solution.readout is not None
        return self.solution.readout.counts

    def class_counts(self) -> dict[Label, int]:
        """Rows learned for each class or tag. A regressor has neither."""
        return self.counts() if self.task.has_classes else {}

    def index(self) -> RowBuffer:
        """The examples that are kept, to look up by row, id or content."""
        with self.lock:
            return self._statistics.totals().kept if self._statistics else RowBuffer()

    def kept(self) -> Batch:
        """The examples that are kept, in the order in which they came."""
        index = self.index()
        return index.joined() if index else Batch.empty(self.feature_map.width)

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

    def holders(self, rows: Rows) -> dict[int, dict[Any, int]]:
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
            kernels.check(backend)  # A small batch waits, but must fail now.
            if len(add) and not self._spread_checked:
                waiting = statistics.totals().waiting
                self._spread_checked = checks.checked_spread(self.feature_map, waiting, add)
            self.tuning = self.tuning.after(len(remove) + len(add))
            with self.solution.changing(remove, add, new_columns=bool(declared)):
                statistics.update(remove, add, ledger, keep, backend)

    def require_mergeable(self, other: "Model") -> None:
        if self.task is not other.task:
            raise ValueError(
                f"Cannot merge: the other model has learned {other.task.name}, "
                f"not {self.task.name}."
            )
        if difference := _difference(self, other):
            raise ValueError(
                f"Cannot merge: the other model's {difference}. Statistics add up only under one "
                "encoder, scaler and feature map, so learn both models with the same ones."
            )

    def merge(self, other: "Model") -> None:
        self.require_mergeable(other)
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
            self.tuning = self.tuning.after(theirs.ledger.rows())
            kept = theirs.kept.batches if self.options.keep_examples else []
            kept = kept if self.keep_inputs else [replace(part, inputs=None) for part in kept]
            theirs = replace(theirs, kept=RowBuffer().plus(*kept))
            statistics.merge(theirs, panels, self.options.backend)
            self.feature_names = self.feature_names or other.feature_names
            self.target_names = self.target_names or other.target_names
            self.columns = self.columns or other.columns

    def replace_statistics(self, combine: Callable[[Totals, list[np.ndarray]], Statistics]) -> None:
        """Swap the statistics for `combine` of them. If that raises, they stay as they were."""
        with self.lock:
            self.solution.drop()  # The new triangle takes the factor's memory.
            self._statistics = combine(*self.summed("merge"))
            self.tuning = self.tuning.after(self.rows())

    def relabel(self, mapping: Mapping[Any, Any]) -> None:
        with self.lock:
            statistics = self.statistics("be relabelled")
            names = renaming.new_names(mapping, statistics.ledger)
            readout = self.solution.readout
            # Weights add up as targets do, unless a row has two of the tags that are joined.
            is_linear = not renaming.overlaps(statistics.ledger, names)
            readout = readout.renamed(names) if readout and is_linear else None
            self.solution.drop()
            self.tuning = self.tuning.after(self.rows())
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

    def statistics(self, purpose: str) -> Statistics:
        if self._statistics is None:
            raise ValueError(
                f"This model is readout-only: it predicts, but cannot {purpose}, since it was "
                "saved without its statistics. Use the full model that it was exported from."
            )
        return self._statistics

    def readout(self, alpha: float | None = None) -> Readout:
        """The solution at `alpha`, by default the model's own. It is solved only if need be."""
        alpha = alpha or self._options.alpha
        with self.lock:
            if self.solution.readout and self.solution.readout.alpha == alpha:
                return self.solution.readout
            statistics = self._to_solve(f"be solved again for alpha={alpha:g}")
            return self.solution.solve(statistics, alpha, self._options.backend)

    def keep_readout(self, readout: Readout) -> None:
        """Cache a solution that was made since the lock was last taken."""
        self.solution.readout = readout

    def predictor(self) -> Predictor:
        """The model as it predicts now. Later changes leave that as it is."""
        with self.lock:
            return Predictor(
                self.task,
                self.readout(),
                self.balance,
                self.unsure_below,
                self.tuning,
                self._options.backend,
            )

    def scores(self, X: Any) -> tuple[np.ndarray, np.ndarray]:
        """The columns' labels, and the (n, C) balanced scores of X for them."""
        rows, predictor = self.feature_map.quantise(X), self.predictor()
        return predictor.classes, predictor.scores(rows)

    def labels(self, X: Any) -> np.ndarray:
        rows = self.feature_map.quantise(X)
        return self.predictor().labels(rows)

    def best(self, X: Any) -> tuple[np.ndarray, np.ndarray]:
        """Each row's label and top score."""
        rows = self.feature_map.quantise(X)
        return self.predictor().best(rows)

    def leverage(self, rows: Rows, alpha: float | None = None) -> np.ndarray:
        """z' (Z'Z + alpha I)^-1 z: how much a row would sway its own score. Any row will do."""
        with self.lock:
            statistics, alpha = self._to_solve("be audited"), alpha or self._options.alpha
            return self.solution.leverage(statistics, rows, alpha, self._options.backend)

    def votes(self, row: Rows, examples: Rows) -> np.ndarray:
        """z' (Z'Z + alpha I)^-1 z_i: how much each example's target counts in the scores of z."""
        with self.lock:
            statistics, options = self._to_solve("explain"), self._options
            return self.solution.votes(statistics, row, examples, options.alpha, options.backend)

    def left_out(self, batch: Batch, alpha: float | None = None) -> np.ndarray:
        """The (n, C) unbalanced scores that each learned row would get if it were forgotten."""
        with self.lock:
            readout, leverage = self.readout(alpha), self.leverage(batch.rows, alpha)
        targets = self.task.dense(batch.labels, list(readout.counts))
        residuals = targets - readout.scores(batch.rows, 0, self._options.backend)
        return targets - residuals / (1 - leverage)[:, None]

    def _ledger(self, purpose: str) -> Ledger:
        return self.statistics(purpose).ledger

    def _to_change(self, purpose: str) -> Statistics:
        """The statistics, read in full: a damaged file must fail while the readout still stands."""
        statistics = self.statistics(purpose)
        statistics.prepare()
        return statistics

    def _to_solve(self, purpose: str) -> Statistics:
        statistics = self.statistics(purpose)
        if self.is_empty():
            raise ValueError("The model holds no examples. Learn some first.")
        self._require_room(statistics.ledger)
        return statistics

    def _require_room(self, ledger: Ledger) -> None:
        size, width = self.feature_map.weights.shape
        columns = len(ledger.counts())
        checks.require_room(size, width, columns, ledger.rows(), self._memory)


@dataclass(eq=False)
class ModelSlot:
    """Where a Learner keeps its model. Its estimator looks here too, so both see a new one."""

    model: Model | None = None


def _difference(ours: Model, theirs: Model) -> str:
    our_map, their_map = ours.feature_map, theirs.feature_map
    if (ours.columns or {}).get("blocks") != (theirs.columns or {}).get("blocks"):
        return "table has other columns, or other scales and weights for them"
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
