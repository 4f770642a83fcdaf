"""What the three estimators share: scikit-learn's interface to a `Model`."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import asdict, replace
from typing import Any, ClassVar, TypeVar

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError
from sklearn.utils.validation import validate_data

from gram_mlx._engine.features.arrays import as_matrix
from gram_mlx._engine.features.feature_map import FeatureMap
from gram_mlx._engine.features.rows import Batch
from gram_mlx._engine.features.scaler import Scaler
from gram_mlx._engine.format import storage
from gram_mlx._engine.model import Model, ModelSlot
from gram_mlx._engine.model.tuning import TUNED, Tuning
from gram_mlx._engine.sums.task import Task
from gram_mlx._evaluation import tuning
from gram_mlx._system.atomic import StrPath
from gram_mlx._system.settings import FREE, FROZEN, Options, Settings

Self = TypeVar("Self", bound="GramEstimator")
LabelledSelf = TypeVar("LabelledSelf", bound="Labelled")


class GramEstimator(BaseEstimator):
    """Fitted attributes are read from the model, so that no failure can leave one stale.

    A plain estimator holds its own parameters, as scikit-learn requires, and the model follows
    them. One whose model can change by other means, because it is a Learner's or tunes itself, is
    a view: it holds only a `_slot`, and its parameters are the model's.
    """

    _task: ClassVar[Task]
    _model: Model

    def __init__(
        self,
        n_components: int = 10_000,
        *,
        gamma: float = 0.5,
        alpha: float = 0.1,
        scaling: str = "l2",
        encoder: str | None = None,
        track_rows: bool = True,
        backend: str = "auto",
        random_state: int = 0,
        keep_examples: bool = False,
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

    def fit(self: Self, X: Any, y: Any) -> Self:
        """Start afresh.

        Parameters
        ----------
        X : array of shape (n, d)
            A NumPy, MLX or PyTorch array, a DataFrame, or a list of vectors.
        y : array or list
            The targets of the n rows.

        Returns
        -------
        self
        """
        self._model = self._new_model(X, y)
        return self

    def partial_fit(self: Self, X: Any, y: Any, classes: Any = None) -> Self:
        """Learn more rows. The result is that of `fit` on all the rows so far.

        Parameters
        ----------
        X, y
            As for `fit`. Classes and tags may be old or new.
        classes : ignored
            Accepted because scikit-learn passes it.

        Returns
        -------
        self
        """
        if not hasattr(self, "_model"):
            if self._settings().scaling == "standard":
                raise ValueError(
                    'With scaling="standard", call fit_scaler(pool) before partial_fit: a scaler '
                    "taken from the first batch would make the model depend on the order."
                )
            if self._adopt(lambda: self._new_model(X, y)):
                return self
        model = self._unchanged()
        self._check_columns(model, X)
        self._add(model, X, y)
        return self

    def fit_scaler(self: Self, pool: Any) -> Self:
        """Freeze the scaler of `scaling="standard"`, before any learning.

        Parameters
        ----------
        pool : array of shape (n, d)
            Unlabelled rows like those that the model will meet.

        Returns
        -------
        self
        """
        if self._settings().scaling != "standard":
            raise ValueError('scaling="l2" needs no scaler. Drop this call, or use "standard".')
        if self.__sklearn_is_fitted__():
            raise ValueError(
                "The model has learned under its scaler, and another would void that. "
                "Call fit to start afresh, or partial_fit to go on."
            )
        self._model = self._empty_model(pool, as_matrix(pool))
        return self

    def forget(self: Self, X: Any, y: Any) -> Self:
        """Become the model that never saw these rows.

        Parameters
        ----------
        X, y
            Vectors and targets that were learned. If any was not, nothing is forgotten.

        Returns
        -------
        self
        """
        model = self._unchanged()
        self._check_columns(model, X)
        model.forget(model.batch_as_learned(X, self._targets(model, y), "forget"))
        return self

    def merge(self: Self, other: Self) -> Self:
        """Add everything that another model has learned.

        Parameters
        ----------
        other : estimator of the same class
            It must have the same frozen settings and scaler, and is left as it is.

        Returns
        -------
        self
        """
        if not isinstance(other, GramEstimator):
            name = self._task.estimator
            raise ValueError(
                f"merge takes a {name}, not {other!r:.40}. Open a file with {name}.load first."
            )
        theirs = other._current()

        def merged_into_nothing() -> Model:
            model = Model.around(self._settings(), self._options(), theirs.feature_map, self._task)
            model.merge(theirs)
            return model

        if not self._adopt(merged_into_nothing):
            self._unchanged().merge(theirs)
        return self

    def has_learned(self, X: Any, y: Any) -> np.ndarray:
        """Say which rows the model holds with these targets.

        Parameters
        ----------
        X, y
            As for `fit`.

        Returns
        -------
        ndarray of shape (n,), bool
        """
        if not hasattr(self, "_model"):
            return np.zeros(len(self._task.labels(self._targets(None, y), len(as_matrix(X)))), bool)
        model = self._current()
        self._check_columns(model, X)
        return model.copies(model.batch_as_learned(X, self._targets(model, y), "has_learned")) > 0

    def digest(self) -> str:
        """Hash the feature map, the labels and the sums.

        Returns
        -------
        str
            64 hexadecimal digits, equal for any two models of the same rows.
        """
        return self._current().digest()

    def save(self, path: StrPath, readout_only: bool = False) -> None:
        """Write one safetensors file, atomically.

        Parameters
        ----------
        path : str or path
        readout_only : bool, default=False
            Write a small file, with no sums or examples, that predicts but cannot learn.
        """
        storage.save(self._tuned(exact=True), path, readout_only)

    def export_onnx(self, path: StrPath) -> None:
        """Write the scaling, feature map and readout as an ONNX graph. It needs the extra `onnx`.

        Parameters
        ----------
        path : str or path
        """
        from gram_mlx._engine.format import onnx

        onnx.save(self._fitted(exact=True), path)

    @classmethod
    def load(cls: type[Self], path: StrPath) -> Self:
        """Open a file that `save` wrote. Predicting from it needs no solve.

        Parameters
        ----------
        path : str or path

        Returns
        -------
        estimator
        """
        model = storage.load(path)
        if model.task is not cls._task:
            raise ValueError(
                f"{path} holds a model of {model.task.name}, not {cls._task.name}. "
                f"Open it with {model.task.estimator}.load."
            )
        estimator = cls(**cls._parameters_of(model))
        estimator._hold(model)
        return estimator

    def tune(self: Self) -> Self:
        """Choose `alpha`, `balance`, the calibration and the threshold, now and as the model grows.

        It needs `keep_examples=True`. A setting that you moved from its default stays as it is,
        and so does one that you set later.

        Returns
        -------
        self
        """
        model = self._fitted()
        tuning.turn_on(model)
        self._hold(model)
        return self

    def tune_alpha(
        self: Self,
        X_val: Any = None,
        y_val: Any = None,
        alphas: Iterable[float] = tuning.DEFAULT_ALPHAS,
    ) -> Self:
        """Set `alpha` to the value that predicts best.

        Parameters
        ----------
        X_val, y_val : optional
            Held-out rows. Without them, each kept example is judged by leave-one-out.
        alphas : iterable of float
            The values to choose from.

        Returns
        -------
        self
        """
        model = self._fitted(X_val)
        with model.lock:
            self.alpha = tuning.best_alpha(model, self._held_out(model, X_val, y_val), alphas)
        return self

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
            if name in (*FREE, *FROZEN):
                if name in TUNED:
                    tuning.refresh(slot.model, exact=False)
                return getattr(slot.model.options if name in FREE else slot.model.settings, name)
        return object.__getattribute__(self, name)

    def __setattr__(self, name: str, value: Any) -> None:
        slot = vars(self).get("_slot")
        if slot and name == "_model":
            slot.model = value
        elif slot and name in FREE:
            if name == "keep_examples" and not value:  # The last chance to choose from them.
                tuning.refresh(slot.model, exact=True)
            slot.model.give(**{name: value})
        else:
            super().__setattr__(name, value)

    def __getstate__(self) -> dict[str, Any]:
        state = dict(vars(self))
        if slot := state.pop("_slot", None):
            state = self._parameters_of(slot.model) | state
        if model := getattr(self, "_model", None):
            model.options = replace(model.options, keep_examples=bool(self.keep_examples))
            state["_model"] = storage.pickled(model)
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update({"keep_examples": False} | state)  # Format 1 had no such setting.
        if "_model" in state:
            self._hold(storage.unpickled(*state["_model"]))

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_model") and not self._model.is_empty()

    def __dir__(self) -> Iterable[str]:
        # scikit-learn's own version reads every attribute, and reading `coef_` starts a solve.
        return object.__dir__(self)

    @classmethod
    def _parameters_of(cls, model: Model) -> dict[str, Any]:
        values = asdict(model.settings) | asdict(model.options)
        return {name: values[name] for name in cls._get_param_names() if name in values}

    @classmethod
    def _view(cls: type[Self], slot: ModelSlot) -> Self:
        view = cls.__new__(cls)
        view.__dict__["_slot"] = slot
        return view

    def _hold(self, model: Model) -> None:
        """Take `model`, as a view if it is tuned."""
        self._model = model
        if (model.tuning.is_on or model.tuning.has_chosen) and "_slot" not in vars(self):
            model.options = replace(model.options, backend=self.backend)  # No file has one.
            self.__dict__["_slot"] = ModelSlot(model)
            for name in ("_model", *FREE):
                self.__dict__.pop(name, None)

    def _targets(self, model: Model | None, y: Any) -> Any:
        """A user's y as the task takes it."""
        return y

    def _add(self, model: Model, X: Any, y: Any) -> None:
        model.add(model.batch(X, self._targets(model, y)))

    def _settings(self) -> Settings:
        frozen = (self.n_components, self.gamma, self.scaling, self.encoder, self.track_rows)
        return Settings.checked(*frozen, self.random_state)

    def _options(self) -> Options:
        if "_slot" in vars(self):
            return self._model.options
        balance = getattr(self, "balance", Options.balance)
        return Options.checked(self.alpha, balance, self.backend, self.keep_examples)

    def _empty_model(self, X: Any, matrix: np.ndarray) -> Model:
        settings, options = self._settings(), self._options()
        scaler = Scaler.fit(matrix) if settings.scaling == "standard" else None
        model = Model.create(settings, options, matrix.shape[1], scaler, self._task)
        if "_slot" in vars(self):
            old = self._model.tuning
            model.tuning = Tuning(old.is_on, old.given - {"threshold"})
        # validate_data writes to the estimator it is given, before the batch is known to be good.
        scratch = BaseEstimator()
        validate_data(scratch, X if hasattr(X, "columns") else matrix, skip_check_array=True)
        if len(getattr(scratch, "feature_names_in_", ())) == matrix.shape[1]:
            model.feature_names = tuple(map(str, scratch.feature_names_in_))
        return model

    def _new_model(self, X: Any, y: Any) -> Model:
        matrix = as_matrix(X)
        model = self._empty_model(X, matrix)
        self._add(model, matrix, y)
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
        """The model, told of any change to the options."""
        model = self._existing()
        if "_slot" not in vars(self):
            model.options = self._options()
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
        if changed := model.settings.differences(self._settings()):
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
        """Rename classes or tags, all at once. Those given one name are joined.

        Parameters
        ----------
        mapping : dict
            `{old: new}`. A tag that is mapped to None is dropped, and its rows stay.

        Returns
        -------
        self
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
