"""One number a row, or several."""

from typing import Any

import numpy as np
from sklearn.base import MultiOutputMixin, RegressorMixin

from gram_mlx._engine.features.rows import Rows
from gram_mlx._engine.model import Model
from gram_mlx._engine.sums.targets import NUMBERS
from gram_mlx._estimators.base import GramEstimator


class GramRegressor(MultiOutputMixin, RegressorMixin, GramEstimator):
    """Ridge regression on random Fourier features, learned in any order and any number of batches.

    y has shape (n,) or (n, k), and may hold any finite float64. Its sums are exact, so forgetting
    a row leaves no trace of it. The intercept is not penalised, as in scikit-learn's `Ridge`.

    Parameters
    ----------
    n_components, gamma, alpha, scaling, encoder, track_rows, backend, random_state
        As for `GramClassifier`.
    keep_examples, tune
        Likewise.

    Examples
    --------
    >>> regressor = GramRegressor().partial_fit(X, ratings)
    >>> regressor.predict(X_new)
    """

    _task = NUMBERS

    def predict(self, X: Any) -> np.ndarray:
        """The estimates for the (n, d) rows: (n,) for one target, or (n, k)."""
        return _squeezed(self._fitted(X).scores(X)[1].T).T

    @property
    def coef_(self) -> np.ndarray:
        """The weights of the features: (R,) for one target, or (k, R)."""
        return _squeezed(self._fitted().readout().weights[:-1].T.copy())

    @property
    def intercept_(self) -> Any:
        """A float for one target, or (k,)."""
        return _squeezed(self._fitted().readout().weights[-1].copy())

    def _targets(self, model: Model | None, y: Any) -> Any:
        names, known = _column_names(y), model and model.target_names
        if names and known and names != known:
            raise ValueError(
                f"y has the columns {list(names)}, and the model learned {list(known)}. "
                "Pass those, in that order."
            )
        return y

    def _add(self, model: Model, rows: Rows, y: Any) -> None:
        super()._add(model, rows, y)
        if not model.target_names and (names := _column_names(y)):
            model.configure(target_names=names)


def _column_names(y: Any) -> tuple[str, ...] | None:
    names = tuple(getattr(y, "columns", ()))
    return tuple(map(str, names)) if names and all(isinstance(n, str) for n in names) else None


def _squeezed(by_target: np.ndarray) -> Any:
    return by_target[0] if len(by_target) == 1 else by_target
