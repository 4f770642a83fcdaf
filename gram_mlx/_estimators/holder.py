"""How an estimator holds its `Model`: parameters, fitted attributes and pickles."""

from collections.abc import Callable, Iterable
from dataclasses import asdict, replace
from typing import Any, ClassVar, TypeVar

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError
from sklearn.utils.validation import validate_data

from gram_mlx._features.arrays import as_matrix
from gram_mlx._features.feature_map import FeatureMap
from gram_mlx._features.scaler import Scaler
from gram_mlx._format import storage
from gram_mlx._model import Model, ModelSlot
from gram_mlx._sums.task import Task
from gram_mlx._system.settings import FREE, FROZEN, Options, Settings

Self = TypeVar("Self", bound="ModelHolder")


class ModelHolder(BaseEstimator):
    """Fitted attributes are views of the model, so that no failure can leave one stale."""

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
        """A view has no model or settings of its own: they are those in its Learner's slot."""
        if slot := vars(self).get("_slot"):
            if name == "_model":
                return slot.model
            if name in (*FREE, *FROZEN):
                return getattr(slot.model.options if name in FREE else slot.model.settings, name)
        return object.__getattribute__(self, name)

    def __setattr__(self, name: str, value: Any) -> None:
        slot = vars(self).get("_slot")
        if slot and name == "_model":
            slot.model = value
        elif slot and name in FREE:
            slot.model.give(**{name: value})
        else:
            super().__setattr__(name, value)

    def __getstate__(self) -> dict[str, Any]:
        state = vars(self) | self.get_params(deep=False)
        state.pop("_slot", None)
        if model := getattr(self, "_model", None):
            model.options = replace(model.options, keep_examples=bool(self.keep_examples))
            state["_model"] = storage.pickled(model)
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update({"keep_examples": False} | state)  # Format 1 had no such setting.
        if "_model" in state:
            self._model = storage.unpickled(*state["_model"])

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_model") and not self._model.is_empty()

    def __dir__(self) -> Iterable[str]:
        # scikit-learn's own version reads every attribute, and reading `coef_` starts a solve.
        return object.__dir__(self)

    @classmethod
    def _around(cls: type[Self], model: Model) -> Self:
        values = asdict(model.settings) | asdict(model.options)
        estimator = cls(**{name: values[name] for name in cls._get_param_names() if name in values})
        estimator._model = model
        return estimator

    @classmethod
    def _view(cls: type[Self], slot: ModelSlot) -> Self:
        view = cls.__new__(cls)
        vars(view)["_slot"] = slot
        return view

    def _targets(self, model: Model | None, y: Any) -> Any:
        """A user's y as the task takes it."""
        return y

    def _add(self, model: Model, X: Any, y: Any) -> None:
        model.add(model.batch(X, self._targets(model, y)))

    def _settings(self) -> Settings:
        frozen = (self.n_components, self.gamma, self.scaling, self.encoder, self.track_rows)
        return Settings.checked(*frozen, self.random_state)

    def _options(self) -> Options:
        balance = getattr(self, "balance", Options.balance)
        return Options.checked(self.alpha, balance, self.backend, self.keep_examples)

    def _empty_model(self, X: Any, matrix: np.ndarray) -> Model:
        settings, options = self._settings(), self._options()
        scaler = Scaler.fit(matrix) if settings.scaling == "standard" else None
        model = Model.create(settings, options, matrix.shape[1], scaler, self._task)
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
        model.options = self._options()
        return model

    def _fitted(self, X: Any = None) -> Model:
        """The model, which must have rows. X, if given, must have its columns."""
        model = self._current()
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
