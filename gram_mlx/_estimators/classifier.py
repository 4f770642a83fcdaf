"""One class a row."""

import warnings
from typing import Any

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.exceptions import DataConversionWarning

from gram_mlx._engine.features.labels import as_labels, require_one_kind
from gram_mlx._engine.model import Model
from gram_mlx._engine.sums.targets import CLASSES
from gram_mlx._estimators.base import Labelled
from gram_mlx._evaluation import tuning


class GramClassifier(ClassifierMixin, Labelled):
    """Ridge on random Fourier features, learned in any order and any number of batches.

    With z = [sqrt(2/R) cos(Wx + b), 1] it keeps the integer sums Z'Z and Z'Y, and solves
    (Z'Z + alpha I) W = Z'Y when asked to predict. The result is the joint fit on every row
    learned. A call that fails or is interrupted changes nothing, and threads may share a model.

    Parameters
    ----------
    n_components : int, default=10_000
        R, the number of features. Memory at the peak is at most about 7 R**2 bytes.
    gamma : float, default=0.5
        The kernel is exp(-gamma |u - v|**2) on scaled rows. From 1e-3 to 1e3.
    alpha : float, default=0.1
        The ridge penalty. It may change at any time.
    scaling : {"auto", "l2", "standard"}, default="auto"
        "l2" takes rows to unit length, and is for embeddings. "standard" standardises columns
        with a frozen scaler, and is for tables; `partial_fit` then needs `fit_scaler` first.
        With no `encoder`, "auto" is "standard" for under 32 columns, or for rows that "l2" would
        make nearly alike.
    balance : float, default=0.5
        Scores are multiplied by (mean count / class count) ** balance, to help rare classes.
        From 0, plain ridge, to 1. It may change at any time.
    encoder : str, optional
        A tag for what made the vectors. It is saved, and `merge` refuses another.
    track_rows : bool, default=True
        Keep an 8-byte hash of each row, which `forget` and `has_learned` need.
    backend : {"auto", "mlx", "native", "blas"}, default="auto"
        "auto" takes MLX where it has a GPU, else the native kernels if they are built, else BLAS.
        All give the same bits, so it may change at any time.
    random_state : int, default=0
        The seed of the feature map.
    keep_examples : bool, default=False
        Keep each row, in 2 d bytes. A small model then makes a small file, and can be audited
        and tuned with no other data. Turning it off drops the rows for good.
    tune : bool, default=False
        Keep the rows, and choose `alpha`, `balance`, the calibration and the threshold from them
        as the model grows. An `alpha` or `balance` that is not at its default stays as it is.

    Examples
    --------
    >>> classifier = GramClassifier().partial_fit(X_monday, y_monday)
    >>> classifier.partial_fit(X_tuesday, y_tuesday).predict(X_new)
    """

    _task = CLASSES

    def __init__(
        self,
        n_components: int = 10_000,
        *,
        gamma: float = 0.5,
        alpha: float = 0.1,
        scaling: str = "auto",
        balance: float = 0.5,
        encoder: str | None = None,
        track_rows: bool = True,
        backend: str = "auto",
        random_state: int = 0,
        keep_examples: bool = False,
        tune: bool = False,
    ) -> None:
        super().__init__(
            n_components,
            gamma=gamma,
            alpha=alpha,
            scaling=scaling,
            encoder=encoder,
            track_rows=track_rows,
            backend=backend,
            random_state=random_state,
            keep_examples=keep_examples,
            tune=tune,
        )
        self.balance = balance

    def predict(self, X: Any) -> np.ndarray:
        """For each of the (n, d) rows, the label with the top score."""
        return self._fitted(X).labels(X)

    def decision_function(self, X: Any) -> np.ndarray:
        """The (n, C) balanced scores. For two classes, (n,): the second minus the first."""
        _, scores = self._fitted(X).scores(X)
        return scores[:, 1] - scores[:, 0] if scores.shape[1] == 2 else scores

    def predict_proba(self, X: Any) -> np.ndarray:
        """The (n, C) probabilities of `classes_`, which rank them as the scores do."""
        model = self._fitted(X)
        rows, predictor = model.feature_map.quantise(X), model.predictor()
        return predictor.probabilities(predictor.scores(rows))

    def unsure(self, X: Any) -> np.ndarray:
        """For each row, whether it seems in no class: its top score is below the threshold."""
        model = self._fitted(X)
        rows, predictor = model.feature_map.quantise(X), model.predictor()
        return predictor.best(rows)[1] < predictor.threshold

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The accuracy. A row whose label the model lacks counts as wrong."""
        predicted = self.predict(X)
        labels = as_labels(y, len(predicted))
        require_one_kind(labels[:1], predicted[:1].tolist())
        return float(np.average(predicted == labels, weights=sample_weight))

    def tune_unsure(
        self, X_val: Any = None, y_val: Any = None, accuracy: float = 0.95
    ) -> "GramClassifier":
        """Set `unsure_threshold_` so that the held-out rows not marked unsure reach `accuracy`.

        Include classes that the model lacks, as often as you expect to meet them. With none of
        those, the threshold can only rise. With no rows at all, each kept example is judged by
        leave-one-out.
        """
        model = self._fitted(X_val, exact=True)
        held_out = self._held_out(model, X_val, y_val)
        model.configure(threshold=tuning.unsure_threshold(model, held_out, accuracy))
        return self

    @property
    def balance_(self) -> float:
        """The balance in use, which `tune` may have chosen."""
        return self._tuned().settings.balance

    @property
    def unsure_threshold_(self) -> float:
        """The top score below which a row is unsure. Unless set, it follows the model."""
        return self._tuned().unsure_below

    def _targets(self, model: Model | None, y: Any) -> Any:
        if tuple(getattr(y, "shape", ()))[1:] == (1,):
            message = "A column-vector y was passed when a 1d array was expected. Use y.ravel()."
            warnings.warn(message, DataConversionWarning, stacklevel=4)
        return y
