"""A model: the feature map, the statistics and the lazy solution, under one lock."""

import threading
import warnings
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from gram_mlx._engine import kernels
from gram_mlx._engine.features.feature_map import FeatureMap
from gram_mlx._engine.features.labels import Label
from gram_mlx._engine.features.rounding_search import as_learned
from gram_mlx._engine.features.rows import Batch, Rows, objects
from gram_mlx._engine.features.scaler import Scaler
from gram_mlx._engine.model.error_bars import STALE_GROWTH, ErrorBars
from gram_mlx._engine.model.predictor import Predictor
from gram_mlx._engine.model.solution import Solution
from gram_mlx._engine.solve.readout import Readout
from gram_mlx._engine.sums import renaming
from gram_mlx._engine.sums.descriptions import Descriptions
from gram_mlx._engine.sums.ledger import Ledger
from gram_mlx._engine.sums.row_buffer import RowBuffer
from gram_mlx._engine.sums.statistics import Statistics
from gram_mlx._engine.sums.targets import CLASSES
from gram_mlx._engine.sums.task import Task
from gram_mlx._engine.sums.totals import Totals, digest
from gram_mlx._system import limits
from gram_mlx._system.hardware import check_working_set, usable_memory
from gram_mlx._system.settings import Settings
from gram_mlx._system.tuning import default_for_tags, default_unsure


class Summary(NamedTuple):
    """What a readout-only model knows of the statistics that it lacks."""

    digest: str
    rows: int
    #: Each described class or tag, with a text.
    descriptions: list[tuple[Label, str]]


class Contents(NamedTuple):
    """What a model held at one moment."""

    kept: Callable[[], RowBuffer]
    descriptions: list[tuple[Label, str]]


class Model:
    def __init__(
        self,
        settings: Settings,
        feature_map: FeatureMap,
        task: Task,
        learned: Statistics | Summary,
        readout: Readout | None = None,
    ) -> None:
        self.feature_map, self.task = feature_map, task
        self.lock = threading.RLock()
        self.solution = Solution(feature_map, readout)
        #: By a hash of its path, the version of each file that was loaded or saved.
        self.file_versions: dict[str, str] = {}
        #: What the first and the latest of those files held, to tell who has changed what since.
        self.file_contents: dict[str, Contents] = {}
        #: A regressor's, as last fitted. They may be out of date: see `current_error_bars`.
        self.error_bars: ErrorBars | None = None
        self._settings = settings
        self._statistics = learned if isinstance(learned, Statistics) else None
        self._summary = learned if isinstance(learned, Summary) else None
        self._memory = usable_memory()

    @classmethod
    def create(
        cls, settings: Settings, width: int, scaler: Scaler | None, task: Task = CLASSES
    ) -> "Model":
        """A model with no rows."""
        require_room(settings.n_components, width, 1, 0, usable_memory())
        if width == 1 and scaler is None:
            raise ValueError(
                'X has 1 feature(s), and scaling="l2" would keep only its sign. '
                'Use scaling="standard".'
            )
        return cls.around(settings, FeatureMap.draw(settings, width, scaler), task)

    @classmethod
    def around(cls, settings: Settings, feature_map: FeatureMap, task: Task = CLASSES) -> "Model":
        """A model with no rows, on an existing feature map."""
        nothing = Totals.nothing(Ledger(task, settings.track_rows), feature_map.size)
        return cls(settings, feature_map, task, Statistics(feature_map, nothing))

    def emptied(self, feature_map: FeatureMap | None = None) -> "Model":
        """A model like this one with no rows, on its own feature map or on another."""
        return Model.around(self.settings, feature_map or self.feature_map, self.task)

    def copy(self) -> "Model":
        copy = self.emptied()
        copy.merge(self)
        return copy

    @property
    def settings(self) -> Settings:
        return self._settings

    def configure(self, **values: Any) -> None:
        """Change settings, as `Settings.updated` does. What is no longer to be kept goes now."""
        with self.lock:
            old, new = self._settings, self._settings.updated(**values)
            assert not old.differences(new), "The sums depend on these settings."
            if values.get("tune") and not old.tuning.is_on:
                self.require_all_kept("Tuning")
            if self._statistics and old.keep_examples and not new.keep_examples:
                self._statistics.replace_kept(RowBuffer())
            elif self._statistics and old.keep_inputs and not new.keep_inputs:
                parts = (replace(part, inputs=None) for part in self.index().batches)
                self._statistics.replace_kept(RowBuffer().plus(*parts))
            self._settings = new

    def state(self) -> tuple[Any, ...]:
        """Equal at two moments only if the model has not changed in between."""
        return self, self._statistics and self._statistics.ledger, self._settings

    @property
    def feature_names(self) -> tuple[str, ...] | None:
        return self._settings.feature_names

    @property
    def target_names(self) -> tuple[str, ...] | None:
        return self._settings.target_names

    @property
    def columns(self) -> dict[str, Any] | None:
        return self._settings.columns

    @property
    def label_type(self) -> type | None:
        return self._settings.label_type

    @property
    def readout_only(self) -> bool:
        return self._statistics is None

    @property
    def unsure_below(self) -> float:
        """The threshold in effect."""
        if self.settings.threshold is not None:
            return self.settings.threshold
        return self.default_threshold()

    def default_threshold(self) -> float:
        if not self.task.is_exclusive:
            return default_for_tags(len(self.counts()), self._described_share())
        return default_unsure(self.counts().values(), self._described_share())

    @property
    def balance(self) -> float:
        """Only classes compete, so only their scores are balanced."""
        return self.settings.balance if self.task.is_exclusive else 0.0

    def is_empty(self) -> bool:
        return not (self.rows() or self.described_as())

    @property
    def descriptions(self) -> Descriptions:
        return self._ledger("change its descriptions").descriptions

    def described_as(self) -> list[tuple[Label, str]]:
        """Each described class or tag with each of its texts, sorted. An export has these too."""
        return self._summary.descriptions if self._summary else self.descriptions.pairs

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

    def contents(self) -> Contents:
        kept = self._statistics.kept_now() if self._statistics else RowBuffer
        return Contents(kept, self.described_as())

    def kept(self) -> Batch:
        """The examples that are kept, in the order in which they came."""
        index = self.index()
        return index.joined() if index else Batch.empty(self.feature_map.width)

    def keeps_all(self) -> bool:
        with self.lock:
            return self._statistics is not None and self._statistics.totals().keeps_all()

    def require_all_kept(self, purpose: str, remedy: str = "Learn them") -> None:
        self.statistics("be asked for its examples")
        if not (self.keeps_all() and self.settings.keep_examples):
            raise ValueError(
                f"{purpose} needs the examples, and this model keeps {len(self.index()):,} of "
                f"{self.rows():,}. {remedy} into a new model, with `keep_examples=True` and this "
                "one as its `like`."
            )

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

    def add(self, batch: Batch, declared: Collection[Label] = ()) -> None:
        """`declared` tags get a column of the readout, whether or not any row has them."""
        self.update(batch[:0], batch, declared)

    def forget(self, batch: Batch) -> None:
        self.update(batch, batch[:0])

    def describe(self, descriptions: Descriptions) -> None:
        nothing = Batch.empty(self.feature_map.width)
        self.update(nothing, nothing, descriptions=descriptions)

    def update(
        self,
        remove: Batch,
        add: Batch,
        declared: Collection[Label] = (),
        descriptions: Descriptions | None = None,
        kept: Batch | None = None,
    ) -> None:
        """Forget some rows and learn others. Rows that are in both only change their id or key.

        `descriptions` take the place of all that the model has, and `kept` of its kept examples.
        """
        with self.lock:
            statistics = self._to_change("forget" if len(remove) else "learn")
            old, keep, backend = (
                statistics.ledger,
                self.settings.keep_examples,
                self.settings.backend,
            )
            ledger = old.minus(remove).plus(
                replace(old.of_batch(add), declared=frozenset(declared))
            )
            if descriptions is not None:
                ledger = replace(ledger, descriptions=descriptions)
            self._require_room(ledger)
            kernels.check(backend)  # A small batch waits, but must fail now.
            if descriptions is not None:
                self.solution.drop()
                self._note_changed(self.rows() + 1)
            self._note_changed(len(remove) + len(add))
            if len(remove):
                self.error_bars = None  # A forgotten example must leave no trace in them.
            with self.solution.changing(remove, add, new_columns=bool(declared)):
                statistics.update(remove, add, ledger, keep, backend, kept)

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

    def merge(self, other: "Model", warn_of_shared_rows: bool = True) -> None:
        self.require_mergeable(other)
        # The other model's lock is released before ours is taken, so two merges cannot deadlock.
        with other.lock:
            source = other.statistics("be merged")
            theirs = source.totals()
            panels = source.panels() if theirs.total[-1] else []
        with self.lock:
            statistics = self._to_change("merge")
            self._require_room(statistics.ledger.plus(theirs.ledger))
            if warn_of_shared_rows:
                warn_of_shared(statistics.ledger.shared_rows(theirs.ledger))
            self.solution.drop()
            self._note_changed(theirs.ledger.rows() + len(theirs.ledger.descriptions))
            kept = theirs.kept.batches if self.settings.keep_examples else []
            kept = (
                kept if self.settings.keep_inputs else [replace(part, inputs=None) for part in kept]
            )
            theirs = replace(theirs, kept=RowBuffer().plus(*kept))
            statistics.merge(theirs, panels, self.settings.backend)
            self.configure(
                feature_names=self.feature_names or other.feature_names,
                target_names=self.target_names or other.target_names,
                columns=self.columns or other.columns,
            )

    def replace_statistics(self, combine: Callable[[Totals, list[np.ndarray]], Statistics]) -> None:
        """Swap the statistics for `combine` of them. If that raises, they stay as they were."""
        with self.lock:
            self.solution.drop()  # The new triangle takes the factor's memory.
            self._statistics = combine(*self.summed("merge"))
            self._note_changed(self.rows())

    def relabel(self, mapping: Mapping[Any, Any]) -> None:
        with self.lock:
            statistics = self.statistics("be relabelled")
            names = renaming.new_names(mapping, statistics.ledger)
            readout = self.solution.readout
            # Weights add up as targets do, unless a row has two of the tags that are joined.
            # A description that goes, with its tag or as a repeat, takes its row along.
            is_linear = not renaming.overlaps(statistics.ledger, names)
            is_linear &= len(self.descriptions.renamed(names.get)) == len(self.descriptions)
            readout = readout.renamed(names) if readout and is_linear else None
            self.solution.drop()
            self._note_changed(self.rows())
            statistics.rename(names, self.settings.backend)
            self.solution.readout = readout

    def summed(self, purpose: str) -> tuple[Totals, list[np.ndarray]]:
        """The totals and the triangle, with every row in them."""
        with self.lock:
            statistics = self.statistics(purpose)
            return statistics.flush(self.settings.backend), statistics.panels()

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
        alpha = alpha or self.settings.alpha
        with self.lock:
            if self.solution.readout and self.solution.readout.alpha == alpha:
                return self.solution.readout
            statistics = self._to_solve(f"be solved again for alpha={alpha:g}")
            return self.solution.solve(statistics, alpha, self.settings.backend)

    def current_error_bars(self, exact: bool = True) -> ErrorBars | None:
        """Those last fitted, if they still hold. Unless `exact`, the model may have grown."""
        bars = self.error_bars
        if bars is None or bars.readout.alpha != self.settings.alpha:
            return None
        return (
            bars if self.rows() - bars.rows <= (0 if exact else STALE_GROWTH * bars.rows) else None
        )

    def predictor(self) -> Predictor:
        """The model as it predicts now. Later changes leave that as it is."""
        with self.lock:
            settings = self.settings
            needs_error = self.task.is_exclusive and not self.settings.tuning.calibration
            if needs_error and self.solution.readout and not self.solution.readout.error:
                self.solution.readout = None
            return Predictor(
                self.task,
                self.readout(),
                self.balance,
                self.unsure_below,
                settings.tuning,
                settings.backend,
                self._described_share(),
                self.current_error_bars(exact=not settings.keep_examples),
            )

    def scores(self, X: Any) -> tuple[np.ndarray, np.ndarray]:
        """The columns' labels, and the (n, C) balanced scores of X for them."""
        rows, predictor = self.feature_map.quantise(X), self.predictor()
        return predictor.classes, predictor.scores(rows)

    def labels(self, X: Any) -> np.ndarray:
        rows = self.feature_map.quantise(X)
        return self.predictor().labels(rows)

    def leverage(self, rows: Rows, alpha: float | None = None) -> np.ndarray:
        """z' (Z'Z + alpha I)^-1 z: how much a row would sway its own score. Any row will do."""
        with self.lock:
            statistics, alpha = self._to_solve("be audited"), alpha or self.settings.alpha
            return self.solution.leverage(statistics, rows, alpha, self.settings.backend)

    def hat_matrix(self, rows: Rows, alpha: float) -> np.ndarray:
        """z' (Z'Z + alpha I)^-1 e for each pair of a few rows. Its diagonal is their leverage."""
        with self.lock:
            statistics, backend = self._to_solve("be audited"), self.settings.backend
            return self.solution.using(
                statistics, alpha, backend, lambda each: each.hat_matrix(rows)
            )

    def votes(self, row: Rows, examples: Rows) -> np.ndarray:
        """z' (Z'Z + alpha I)^-1 z_i: how much each example's target counts in the scores of z."""
        with self.lock:
            statistics, settings = self._to_solve("explain"), self.settings
            return self.solution.votes(statistics, row, examples, settings.alpha, settings.backend)

    def left_out(self, batch: Batch, alpha: float | None = None) -> np.ndarray:
        """The (n, C) unbalanced scores that each learned row would get if it were forgotten."""
        with self.lock:
            readout, leverage = self.readout(alpha), self.leverage(batch.rows, alpha)
        targets = self.task.dense(batch.labels, list(readout.counts))
        residuals = targets - readout.scores(batch.rows, 0, self.settings.backend)
        return targets - residuals / (1 - leverage)[:, None]

    def _described_share(self) -> float:
        described = len(self.described_as())
        return described and described / (described + self.rows())

    def _note_changed(self, rows: int) -> None:
        """Tuning chooses again once enough rows have changed."""
        if self._settings.tuning.is_on or self._settings.tuning.calibration:
            self._settings = replace(self._settings, tuning=self._settings.tuning.after(rows))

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
        require_room(size, width, columns, ledger.rows(), self._memory)


@dataclass(eq=False)
class ModelSlot:
    """Where a Learner keeps its model. Its estimator looks here too, so both see a new one."""

    model: Model | None = None


def require_room(size: int, width: int, columns: int, rows: int, memory: int) -> None:
    limits.check_size(size, width, columns, rows, memory)
    check_working_set(limits.peak_bytes(size, width, columns, rows))


def warn_of_shared(shared: int) -> None:
    if shared:
        warnings.warn(
            f"The models share {shared:,} rows, which the merged model counts once for each. "
            "If that is not meant, forget the extra copies.",
            stacklevel=2,
        )


def _difference(ours: Model, theirs: Model) -> str:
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
