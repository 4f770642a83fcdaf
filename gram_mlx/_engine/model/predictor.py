"""A model at one moment, as it predicts. It never changes, so it needs no lock."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gram_mlx._engine.features.rows import Rows
from gram_mlx._engine.model.error_bars import ErrorBars
from gram_mlx._engine.solve.readout import Readout
from gram_mlx._engine.sums.task import Task
from gram_mlx._system.tuning import (
    TAG_THRESHOLD,
    Calibration,
    Tuning,
    class_sizes,
    default_for_tags,
)


@dataclass(frozen=True, eq=False)
class Predictor:
    task: Task
    readout: Readout
    balance: float
    #: The top score below which a class is unsure, or the score that a tag must reach.
    threshold: float
    tuning: Tuning
    backend: str
    #: The share of the fit's rows that are descriptions.
    described: float
    error_bars: ErrorBars | None = None

    @property
    def classes(self) -> np.ndarray:
        """The label of each column of the scores."""
        return self.readout.classes

    @cached_property
    def exponents(self) -> float | np.ndarray:
        """`balance`, or where rare classes have their own, a value for each class."""
        return self.tuning.exponents(self.readout.counts.values(), self.balance)

    @property
    def boost(self) -> np.ndarray:
        """(C,): what each plain ridge score is multiplied by."""
        counts = class_sizes(self.readout.counts.values())
        return (counts.sum() / max(1, len(counts)) / counts) ** self.exponents

    @cached_property
    def calibration(self) -> Calibration:
        """A classifier's: the fitted one, or else the one that follows from its sums."""
        if self.tuning.calibration:
            return self.tuning.calibration
        error, counts = self.readout.error, self.readout.counts
        assert error
        return Calibration.untuned(error(), sum(counts.values()), len(counts), self.described)

    def scores(self, rows: Rows) -> np.ndarray:
        """The (n, C) balanced scores."""
        return self.readout.scores(rows, self.exponents, self.backend)

    def labels(self, rows: Rows) -> np.ndarray:
        return self.readout.labels(rows, self.exponents, self.backend)

    def best(self, rows: Rows) -> tuple[np.ndarray, np.ndarray]:
        """Each row's label and top score."""
        return self.readout.best(rows, self.exponents, self.backend)

    def probabilities(self, scores: np.ndarray) -> np.ndarray:
        """For classes each row adds up to 1. For tags, each is that of having the tag."""
        if self.task.is_exclusive:
            return self.calibration.of_classes(scores)
        if self.tuning.calibration:
            return self.tuning.calibration.of_tags(scores)
        raised = default_for_tags(len(self.classes), self.described) - TAG_THRESHOLD
        return (scores - max(raised, 0)).clip(0, 1)

    def unsure(self, scores: np.ndarray) -> np.ndarray:
        return scores.max(axis=1) < self.threshold

    def half_widths(self, rows: Rows) -> tuple[np.ndarray, np.ndarray]:
        """For a regressor with error bars: those of its (n, T) intervals, and its `unsure`."""
        assert self.error_bars
        return self.error_bars.half_widths(rows, self.backend)
