"""Any number of tags a row."""

from itertools import compress
from typing import Any

import numpy as np
from sklearn.utils import Tags

from gram_mlx._engine.features.labels import Label
from gram_mlx._engine.features.rows import Batch, Rows
from gram_mlx._engine.model import Model
from gram_mlx._engine.sums.tags import as_tag_lists
from gram_mlx._engine.sums.targets import TAGS
from gram_mlx._estimators.base import Labelled
from gram_mlx._evaluation import tuning


class GramTagger(Labelled):
    """Ridge on random Fourier features with a 0/1 target for each tag, learned in any order.

    y is a list of tags for each row, which may be empty, or a 0/1 matrix, dense or sparse. New
    tags may come at any time. A tag first seen today counts as absent from all earlier rows.

    Parameters
    ----------
    n_components, gamma, alpha, scaling, encoder, track_rows, backend, random_state
        As for `GramClassifier`.
    keep_examples, tune
        Likewise.

    Examples
    --------
    >>> tagger = GramTagger().partial_fit(X, [["billing", "urgent"], [], ["login"]])
    >>> tagger.predict_tags(X_new)
    """

    _task = TAGS

    def decision_function(self, X: Any) -> np.ndarray:
        """The (n, C) scores for `classes_`: near 1 where a row has the tag, and else near 0."""
        return self._fitted(X).scores(X)[1]

    def predict(self, X: Any) -> np.ndarray:
        """An (n, C) matrix over `classes_`: 1 where the score reaches `threshold_`, else 0."""
        return (self.decision_function(X) >= self.threshold_).astype(np.int64)

    def predict_tags(self, X: Any) -> list[list[Label]]:
        """For each row, the tags of `predict` by name, in the order of `classes_`."""
        model = self._fitted(X)
        tags, scores = model.scores(X)
        names = tags.tolist()
        return [list(compress(names, row)) for row in (scores >= model.unsure_below).tolist()]

    def score(self, X: Any, y: Any) -> float:
        """The micro F1. A tag that the model lacks counts as missed."""
        predicted = self.predict_tags(X)
        truth = TAGS.labels(self._targets(self._existing(), y), len(predicted))
        TAGS.require_alike(truth, [tuple(self._existing().counts())])
        hits = sum(len(set(ours) & set(true)) for ours, true in zip(predicted, truth, strict=True))
        named = sum(map(len, predicted)) + sum(map(len, truth))
        return 2 * hits / named if named else 1.0

    def tune_threshold(self, X_val: Any = None, y_val: Any = None) -> "GramTagger":
        """Set `threshold_` to the value with the best micro F1 on the held-out rows.

        Without any, each kept example is judged by leave-one-out.
        """
        model = self._fitted(X_val, exact=True)
        held_out = self._held_out(model, X_val, y_val)
        model.configure(threshold=tuning.tag_threshold(model, held_out))
        return self

    @property
    def threshold_(self) -> float:
        """The score from which a row gets a tag."""
        return self._tuned().unsure_below

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        tags.target_tags.multi_output = True
        return tags

    def _targets(self, model: Model | None, y: Any) -> Any:
        return as_tag_lists(y, list(model.counts()) if model else [])[0]

    def _add(self, model: Model, rows: Rows, y: Any) -> None:
        lists, columns = as_tag_lists(y, list(model.counts()))
        model.add(Batch(rows, TAGS.labels(lists, len(rows))), declared=columns)
