"""What the three estimators share: scikit-learn's interface to a `Model`."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from numbers import Real
from typing import Any, ClassVar, TypeVar

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError
from sklearn.utils.validation import validate_data

from gram_mlx._engine.features.arrays import as_matrix
from gram_mlx._engine.features.feature_map import FeatureMap
from gram_mlx._engine.features.rows import Batch, Rows
from gram_mlx._engine.features.scaler import (
    ENOUGH_ROWS,
    NARROWEST_EMBEDDING,
    Scaler,
    are_nearly_alike,
)
from gram_mlx._engine.format import storage
from gram_mlx._engine.model import Model, ModelSlot
from gram_mlx._engine.sums.task import Task
from gram_mlx._evaluation import tuning
from gram_mlx._system.atomic import StrPath
from gram_mlx._system.settings import FREE, FROZEN, Settings
from gram_mlx._system.tuning import TUNED

Self = TypeVar("Self", bound="GramEstimator")
LabelledSelf = TypeVar("LabelledSelf", bound="Labelled")

_ASK_FOR_SCALING = (
    "{}, so they look like measurements, which must be standardised. A scaler taken from one "
    "batch would make the model depend on the order, so call fit, or fit_scaler(pool) before the "
    'first partial_fit. For embeddings, set scaling="l2".'
)


class GramEstimator(BaseEstimator):
    """Fitted attributes are read from the model, so that no failure can leave one stale.

    A plain estimator holds its own parameters, as scikit-learn requires, and the model follows
    them. A Learner's is a view: it holds only a `_slot`, and its parameters are the model's.
    """

    _task: ClassVar[Task]
    _model: Model

    def __init__(
        self,
        n_components: int = 10_000,
        *,
        gamma: float = 0.5,
        alpha: float = 0.1,
        scaling: str = "auto",
        encoder: str | None = None,
        track_rows: bool = True,
        backend: str = "auto",
        random_state: int = 0,
        keep_examples: bool = False,
        tune: bool = False,
    ) -> None:
        self.n_components = n_components
        self.gamma = gamma
        self.alpha = alpha
        self.scaling = scaling
        self.encoder = encoder
        self.track_rows = track_rows
        self.backend = backend
        self.random_state = random_state
        self.keep_examples = keep_examples
        self.tune = tune

    def fit(self: Self, X: Any, y: Any) -> Self:
        """Start afresh, and learn the (n, d) rows X with their targets y.

        X is a NumPy, MLX or PyTorch array, a DataFrame, or a list of vectors.
        """
        matrix = as_matrix(X)
        if self.scaling == "standard" or self._is_too_narrow(matrix):
            model, rows = self._empty_model(X, matrix, Scaler.fit(matrix)), None
        else:
            model = self._empty_model(X, matrix, None)
            rows = model.feature_map.quantise(matrix)
            if self._may_standardise() and self._are_nearly_alike(model, rows, y):
                model, rows = self._empty_model(X, matrix, Scaler.fit(matrix)), None
        self._add(model, model.feature_map.quantise(matrix) if rows is None else rows, y)
        self._model = model
        return self

    def partial_fit(self: Self, X: Any, y: Any, classes: Any = None) -> Self:
        """Learn more rows, of old classes or new. The result is that of `fit` on all so far.

        `classes` is ignored, and is accepted because scikit-learn passes it.
        """

        def first_model() -> Model:
            if self.scaling == "standard":
                raise ValueError(
                    'With scaling="standard", call fit_scaler(pool) before partial_fit: a scaler '
                    "taken from the first batch would make the model depend on the order."
                )
            matrix = as_matrix(X)
            if self._is_too_narrow(matrix):
                raise ValueError(
                    _ASK_FOR_SCALING.format(f"The rows have {matrix.shape[1]} feature(s)")
                )
            model = self._empty_model(X, matrix, None)
            self._add_more(model, matrix, y)
            return model

        if not self._adopt(first_model):
            model = self._unchanged()
            self._check_columns(model, X)
            self._add_more(model, X, y)
        return self

    def fit_scaler(self: Self, pool: Any) -> Self:
        """Standardise the columns from now on, with a scaler that is frozen before any learning.

        `pool` holds unlabelled rows like those that the model will meet.
        """
        if self.scaling == "l2":
            raise ValueError('scaling="l2" needs no scaler. Drop this call, or use "standard".')
        if self.__sklearn_is_fitted__():
            raise ValueError(
                "The model has learned under its scaler, and another would void that. "
                "Call fit to start afresh, or partial_fit to go on."
            )
        matrix = as_matrix(pool)
        self._model = self._empty_model(pool, matrix, Scaler.fit(matrix))
        return self

    def forget(self: Self, X: Any, y: Any) -> Self:
        """Become the model that never saw the rows X, which it learned with the targets y.

        If it did not learn one of them, nothing is forgotten.
        """
        model = self._unchanged()
        self._check_columns(model, X)
        model.forget(model.batch_as_learned(X, self._targets(model, y), "forget"))
        return self

    def merge(self: Self, other: Self) -> Self:
        """Add everything that another estimator of this class has learned.

        `other` must have the same frozen settings and scaler, and is left as it is.
        """
        if not isinstance(other, GramEstimator):
            name = self._task.estimator
            raise ValueError(
                f"merge takes a {name}, not {other!r:.40}. Open a file with {name}.load first."
            )
        theirs = other._current()

        def merged_into_nothing() -> Model:
            model = Model.around(
                self._settings(theirs.settings.scaling), theirs.feature_map, self._task
            )
            model.merge(theirs)
            return model

        if not self._adopt(merged_into_nothing):
            self._unchanged().merge(theirs)
        return self

    def has_learned(self, X: Any, y: Any) -> np.ndarray:
        """For each row of X, whether the model holds it with its target in y."""
        if not hasattr(self, "_model"):
            return np.zeros(len(self._task.labels(self._targets(None, y), len(as_matrix(X)))), bool)
        model = self._current()
        self._check_columns(model, X)
        return model.copies(model.batch_as_learned(X, self._targets(model, y), "has_learned")) > 0

    def digest(self) -> str:
        """A hash of the feature map, labels and sums: equal for models of the same rows."""
        return self._current().digest()

    def save(self, path: StrPath, readout_only: bool = False) -> None:
        """Write one safetensors file, whole or not at all.

        With `readout_only` it is small, has no sums or examples, and predicts but cannot learn.
        """
        storage.save(self._tuned(exact=True), path, readout_only)

    def export_onnx(self, path: StrPath) -> None:
        """Write the scaling, feature map and readout as ONNX. It needs the extra `onnx`."""
        from gram_mlx._engine.format import onnx

        onnx.save(self._fitted(exact=True), path)

    @classmethod
    def load(cls: type[Self], path: StrPath) -> Self:
        """Open a file that `save` wrote. Predicting from it needs no solve."""
        model = storage.load(path)
        if model.task is not cls._task:
            raise ValueError(
                f"{path} holds a model of {model.task.name}, not {cls._task.name}. "
                f"Open it with {model.task.estimator}.load."
            )
        estimator = cls(**cls._parameters_of(model.settings))
        estimator._model = model
        return estimator

    def tune_alpha(
        self: Self,
        X_val: Any = None,
        y_val: Any = None,
        alphas: Iterable[float] = tuning.DEFAULT_ALPHAS,
    ) -> Self:
        """Set `alpha` to the one of `alphas` that predicts the held-out rows best.

        Without any, each kept example is judged by leave-one-out.
        """
        model = self._fitted(X_val)
        with model.lock:
            self.alpha = tuning.best_alpha(model, self._held_out(model, X_val, y_val), alphas)
            model.configure(alpha=self.alpha)
        return self

    @property
    def alpha_(self) -> float:
        """The alpha in use, which `tune` may have chosen."""
        return self._tuned().settings.alpha

    @property
    def feature_map_(self) -> FeatureMap:
        """The frozen feature map. Its `transform(X)` gives the (n, R) features."""
        return self._existing().feature_map

    @property
    def n_features_in_(self) -> int:
        """d, the width of X."""
        return self._existing().feature_map.width

    @property
    def feature_names_in_(self) -> np.ndarray:
        """The names of the columns of X, if it had any."""
        if (names := self._existing().feature_names) is None:
            raise AttributeError("The model learned from columns without names.")
        return np.array(names, dtype=object)

    def __getattr__(self, name: str) -> Any:
        if slot := vars(self).get("_slot"):
            if name == "_model":
                return slot.model
            if name in (*FROZEN, *FREE, "tune"):
                return _parameters(slot.model.settings)[name]
        return object.__getattribute__(self, name)

    def __setattr__(self, name: str, value: Any) -> None:
        slot = vars(self).get("_slot")
        if name == "keep_examples" and self.__sklearn_is_fitted__() and not value:
            self._stop_tuning()
        if slot and name == "_model":
            slot.model = value
        elif slot and name in (*FREE, "tune"):
            _follow(slot.model, {name: value})
        else:
            super().__setattr__(name, value)

    def __getstate__(self) -> dict[str, Any]:
        state = dict(vars(self))
        if slot := state.pop("_slot", None):
            state = self._parameters_of(slot.model.settings) | state
        if model := getattr(self, "_model", None):
            model.configure(keep_examples=bool(self.keep_examples or self.tune))
            state["_model"] = storage.pickled(model)
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        model = storage.unpickled(*state["_model"]) if "_model" in state else None
        for name, value in _migrated(state, model).items():
            object.__setattr__(self, name, value)
        if model:
            self._model = model

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_model") and not self._model.is_empty()

    def __dir__(self) -> Iterable[str]:
        # scikit-learn's own version reads every attribute, and reading `coef_` starts a solve.
        return object.__dir__(self)

    @classmethod
    def _parameters_of(cls, settings: Settings) -> dict[str, Any]:
        values = _parameters(settings)
        return {name: values[name] for name in cls._get_param_names() if name in values}

    @classmethod
    def _view(cls: type[Self], slot: ModelSlot) -> Self:
        view = cls.__new__(cls)
        view.__dict__["_slot"] = slot
        return view

    def _stop_tuning(self) -> None:
        """The examples are about to go, so choose from them one last time, and keep that."""
        if self.keep_examples and self.tune:
            model = self._tuned(exact=True)
            model.configure(tune=False)
            if "_slot" not in vars(self):
                chosen = self._parameters_of(model.settings)
                self.set_params(**{name: chosen[name] for name in chosen.keys() & {*TUNED, "tune"}})

    def _targets(self, model: Model | None, y: Any) -> Any:
        """A user's y as the task takes it."""
        return y

    def _add(self, model: Model, rows: Rows, y: Any) -> None:
        model.add(Batch(rows, model.task.labels(self._targets(model, y), len(rows))))

    def _add_more(self, model: Model, X: Any, y: Any) -> None:
        """With scaling="auto", the first rows must not be ones that `fit` would standardise."""
        rows = model.feature_map.quantise(X)
        is_open = self._may_standardise() and not model.feature_map.scaler
        if is_open and not _has_shown_spread(model) and self._are_nearly_alike(model, rows, y):
            raise ValueError(_ASK_FOR_SCALING.format("At unit length the rows are nearly alike"))
        self._add(model, rows, y)

    def _are_nearly_alike(self, model: Model, rows: Rows, y: Any) -> bool:
        """Of these rows and the model's latest. One class alone may rightly be tight."""
        waiting = model.statistics("learn").totals().waiting
        earlier = [part[-ENOUGH_ROWS:] for part in waiting.batches]
        seen = Rows.join([*(part.rows for part in earlier), rows]) if earlier else rows
        if not are_nearly_alike(seen.directions, self.gamma):
            return False
        labels = model.task.labels(self._targets(model, y), len(rows))
        return len({*labels, *(label for part in earlier for label in part.labels)}) > 1

    def _may_standardise(self) -> bool:
        """What an encoder has made are embeddings, however they look."""
        return self.scaling == "auto" and self.encoder is None

    def _is_too_narrow(self, matrix: np.ndarray) -> bool:
        return self._may_standardise() and matrix.shape[1] < NARROWEST_EMBEDDING

    def _free_parameters(self) -> dict[str, Any]:
        values = {name: getattr(self, name, getattr(Settings, name)) for name in FREE}
        return values | {"tune": self.tune, "keep_examples": self.keep_examples or bool(self.tune)}

    def _settings(self, scaling: str = "l2") -> Settings:
        """Those of a new model. `scaling` stands in for "auto"."""
        values = {name: getattr(self, name) for name in FROZEN}
        values["scaling"] = scaling if self.scaling == "auto" else self.scaling
        return Settings().updated(**values, **_changes(Settings(), self._free_parameters()))

    def _empty_model(self, X: Any, matrix: np.ndarray, scaler: Scaler | None) -> Model:
        settings = self._settings("standard" if scaler else "l2")
        model = Model.create(settings, matrix.shape[1], scaler, self._task)
        # validate_data writes to the estimator it is given, before the batch is known to be good.
        scratch = BaseEstimator()
        validate_data(scratch, X if hasattr(X, "columns") else matrix, skip_check_array=True)
        if len(getattr(scratch, "feature_names_in_", ())) == matrix.shape[1]:
            model.configure(feature_names=tuple(map(str, scratch.feature_names_in_)))
        return model

    def _adopt(self, build: Callable[[], Model]) -> bool:
        """Take a first model. False if there is one, though another thread made it meanwhile."""
        if hasattr(self, "_model"):
            return False
        model = build()
        return self.__dict__.setdefault("_model", model) is model

    def _existing(self) -> Model:
        if not hasattr(self, "_model"):
            raise NotFittedError(
                f"This {type(self).__name__} is not fitted yet. Call fit or partial_fit."
            )
        return self._model

    def _current(self) -> Model:
        """The model, told of any change to the parameters."""
        model = self._existing()
        if "_slot" not in vars(self):
            _follow(model, self._free_parameters())
        return model

    def _tuned(self, exact: bool = False) -> Model:
        """The model, with its choices up to date."""
        model = self._current()
        tuning.refresh(model, exact)
        return model

    def _fitted(self, X: Any = None, exact: bool = False) -> Model:
        """The tuned model, which must have rows. X, if given, must have its columns."""
        model = self._tuned(exact)
        if model.is_empty():
            raise NotFittedError(
                f"This {type(self).__name__} holds no rows. Call fit or partial_fit."
            )
        self._check_columns(model, X)
        return model

    def _unchanged(self) -> Model:
        """The model, whose frozen settings must still be the estimator's."""
        model = self._current()
        frozen = {name: getattr(self, name) for name in FROZEN}
        if self.scaling == "auto":
            del frozen["scaling"]
        if changed := model.settings.differences(replace(model.settings, **frozen)):
            raise ValueError(
                f"The first batch froze the feature map and its settings, but now {changed}. "
                "Set that back to go on learning, or call fit to start afresh."
            )
        return model

    def _check_columns(self, model: Model, X: Any) -> None:
        # A single column holds a vector in each cell, and its name is no feature's.
        has_names = len(getattr(X, "columns", ())) > 1
        if X is not None and (model.feature_names or has_names):
            validate_data(self, X, reset=False, skip_check_array=True)

    def _held_out(self, model: Model, X: Any, y: Any) -> Batch | None:
        return None if X is None and y is None else model.batch(X, self._targets(model, y))


class Labelled(GramEstimator):
    """The classifier and the tagger, whose columns of scores have names."""

    def relabel(self: LabelledSelf, mapping: Mapping[Any, Any]) -> LabelledSelf:
        """Rename classes or tags by `{old: new}`, all at once. Those given one name are joined.

        A tag that is mapped to None is dropped, and its rows stay.
        """
        self._current().relabel(mapping)
        return self

    @property
    def classes_(self) -> np.ndarray:
        """The C classes or tags, sorted."""
        return np.array(list(self._existing().counts()))

    @property
    def class_count_(self) -> np.ndarray:
        """Rows learned for each of `classes_`."""
        return np.array(list(self._existing().counts().values()), np.int64)

    @property
    def coef_(self) -> np.ndarray:
        """(C, R): the plain ridge weights, without `balance`."""
        return self._fitted().readout().weights[:-1].T.copy()

    @property
    def intercept_(self) -> np.ndarray:
        """(C,): the bias, which is penalised like the other weights."""
        return self._fitted().readout().weights[-1].copy()


def _parameters(settings: Settings) -> dict[str, Any]:
    """As parameters, settings that tuning chooses have their defaults, so a clone tunes too."""
    is_on = settings.tuning.is_on
    return (settings.untuned() if is_on else settings).named(*FROZEN, *FREE) | {"tune": is_on}


def _changes(settings: Settings, parameters: dict[str, Any]) -> dict[str, Any]:
    """Those of `parameters` that `settings` do not have yet. True is not taken for 1."""
    now = _parameters(settings)
    return {
        name: value
        for name, value in parameters.items()
        if not isinstance(value, str | Real | np.generic)
        or value != now[name]
        or (isinstance(value, bool) and not isinstance(now[name], bool))
    }


def _follow(model: Model, parameters: dict[str, Any]) -> None:
    """Give the model these parameters. An alpha or balance at its default is left to tuning."""
    while changes := _changes(model.settings, parameters):  # Tuning off uncovers what it chose.
        with model.lock:
            model.configure(**changes)
            defaults = {
                name for name in TUNED & changes.keys() if changes[name] == getattr(Settings, name)
            }
            tuning = model.settings.tuning
            model.configure(tuning=replace(tuning, given=tuning.given - defaults))
        if changes.get("tune") is not False:
            return


def _has_shown_spread(model: Model) -> bool:
    """Whether it holds enough rows, of two labels or more, for `_add_more` to have judged them."""
    groups = model.statistics("learn").ledger.groups
    return model.rows() >= ENOUGH_ROWS and (len(groups) > 1 or not model.task.has_classes)


def _migrated(state: dict[str, Any], model: Model | None) -> dict[str, Any]:
    """A pickle's parameters. Before format 4 there was no `tune`, and they held what it chose."""
    if "tune" in state:
        return state
    state = {"keep_examples": False, "tune": False} | state
    if model and model.settings.tuning.is_on:
        now = _parameters(model.settings)
        state |= {name: now[name] for name in ("alpha", "balance", "tune") if name in state}
    return state
