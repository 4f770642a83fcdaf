"""A model at one moment, as it predicts. It never changes, so it needs no lock."""

from dataclasses import dataclass

import numpy as np

from gram_mlx._features.rows import Rows
from gram_mlx._model.tuning import Tuning
from gram_mlx._solve.readout import Readout, probabilities
from gram_mlx._sums.task import Task


@dataclass(frozen=True, eq=False)
class Predictor:
    task: Task
    readout: Readout
    balance: float
    #: The top score below which a class is unsure, or the score that a tag must reach.
    threshold: float
    tuning: Tuning
    backend: str

    @property
    def classes(self) -> np.ndarray:
        """The label of each column of the scores."""
        return self.readout.classes

    def scores(self, rows: Rows) -> np.ndarray:
        """The (n, C) balanced scores."""
        return self.readout.scores(rows, self.balance, self.backend)

    def labels(self, rows: Rows) -> np.ndarray:
        return self.readout.labels(rows, self.balance, self.backend)

    def best(self, rows: Rows) -> tuple[np.ndarray, np.ndarray]:
        """Each row's label and top score."""
        return self.readout.best(rows, self.balance, self.backend)

    def probabilities(self, scores: np.ndarray) -> np.ndarray:
        return probabilities(scores)

    def unsure(self, scores: np.ndarray) -> np.ndarray:
        return scores.max(axis=1) < self.threshold
