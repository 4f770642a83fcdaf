"""From solved weights to scores and probabilities. It needs NumPy alone."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ._arrays import read_only
from ._features import FeatureMap
from ._labels import Label
from ._rows import Rows

#: A model is unsure when its top score is below this, until `tune_unsure` finds a better value.
DEFAULT_UNSURE_BELOW = 0.4

_SCORE_FLOOR = 1e-3
_CHUNK_ROWS = 512


@dataclass(frozen=True, eq=False)
class Readout:
    """One solution, with the classes it was solved for. It never changes."""

    feature_map: FeatureMap
    #: Rows learned for each label, with the labels sorted.
    counts: dict[Label, int]
    #: (R + 1, C) float64. The last row is the bias.
    weights: np.ndarray
    alpha: float

    @cached_property
    def classes(self) -> np.ndarray:
        return read_only(np.array(list(self.counts)))

    def scores(self, rows: Rows, balance: float) -> np.ndarray:
        """(n, C) ridge scores, each times (mean count / class count) ** balance."""
        scores = np.empty((len(rows), len(self.counts)))
        for chunk, values in self._chunks(rows, balance):
            scores[chunk] = values
        return scores

    def best(self, rows: Rows, balance: float) -> tuple[np.ndarray, np.ndarray]:
        """Each row's label and top score, without holding all the scores at once."""
        columns, top = np.empty(len(rows), np.intp), np.empty(len(rows))
        for chunk, values in self._chunks(rows, balance):
            columns[chunk], top[chunk] = values.argmax(axis=1), values.max(axis=1)
        return self.classes[columns], top

    def renamed(self, names: Mapping[Label, Label]) -> "Readout":
        """Ridge is linear in its targets, so joining classes adds their weights."""
        counts = dict.fromkeys(sorted(set(names.values())), 0)
        index = {label: column for column, label in enumerate(counts)}
        weights = np.zeros((len(self.weights), len(counts)))
        for old, (label, count) in enumerate(self.counts.items()):
            counts[names[label]] += count
            weights[:, index[names[label]]] += self.weights[:, old]
        return Readout(self.feature_map, counts, weights, self.alpha)

    @cached_property
    def _rarity(self) -> np.ndarray:
        counts = np.array(list(self.counts.values()))
        return counts.mean() / counts

    def _chunks(self, rows: Rows, balance: float) -> Iterator[tuple[slice, np.ndarray]]:
        for start in range(0, len(rows), _CHUNK_ROWS):
            chunk = slice(start, start + _CHUNK_ROWS)
            features = self.feature_map.features(rows[chunk]).astype(np.float64)
            ridge = features.T @ self.weights[:-1] * self.feature_map.unit + self.weights[-1]
            yield chunk, ridge * self._rarity**balance


def probabilities(scores: np.ndarray) -> np.ndarray:
    """max(score, 0.001) ** 3, normalised.

    Ridge scores estimate probabilities, but smoothing leaves them too flat. The power sharpens
    them. A smaller one for few classes, such as 1 + log10(C), validates much worse.
    """
    # The floor slopes by a millionth, so that scores below it keep their order.
    floor = _SCORE_FLOOR / (1 + 1e-6 * (_SCORE_FLOOR - scores).clip(0))
    powers = np.maximum(scores, floor) ** 3
    return powers / powers.sum(axis=1, keepdims=True)
