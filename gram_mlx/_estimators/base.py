"""The public methods that all three estimators share."""

from collections.abc import Iterable
from typing import Any, TypeVar

import numpy as np

from gram_mlx._estimators.holder import ModelHolder
from gram_mlx._evaluation import tuning
from gram_mlx._features.arrays import as_matrix
from gram_mlx._features.rows import Batch
from gram_mlx._format import storage
from gram_mlx._model import Model
from gram_mlx._system.atomic import StrPath

Self = TypeVar("Self", bound="GramEstimator")


class GramEstimator(ModelHolder):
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
        storage.save(self._current(), path, readout_only)

    def export_onnx(self, path: StrPath) -> None:
        """Write the scaling, feature map and readout as an ONNX graph. It needs the extra `onnx`.

        Parameters
        ----------
        path : str or path
        """
        from gram_mlx._format import onnx

        onnx.save(self._fitted(), path)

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
        return cls._around(model)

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

    def _held_out(self, model: Model, X: Any, y: Any) -> Batch | None:
        return None if X is None and y is None else model.batch(X, self._targets(model, y))
