"""The default thresholds and probabilities, and what a model has chosen in their place.

`_evaluation/tuning.py` makes the choices. This module only holds and applies them.
"""

import math
from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace

import numpy as np

TUNED = frozenset({"alpha", "balance", "threshold"})
#: A rare class has at most this many examples, and at most this share of the mean class's.
RARE_COUNT, _RARE_SHARE = 30, 1 / 8
#: A row gets every tag that scores at least this, in a model of examples alone.
TAG_THRESHOLD = 0.3


def default_for_tags(tags: int, described: float) -> float:
    """The score that a tag must reach until its threshold is tuned.

    `described` is the share of a fit's rows that are descriptions. From those alone any row's
    scores add up to nearly 2, so with few columns all are high, and the threshold must be too.
    """
    return TAG_THRESHOLD + math.sqrt(described) * (0.23 + 1.2 / max(tags, 1) - TAG_THRESHOLD)


def default_unsure(counts: Collection[int], described: float = 0) -> float:
    """The top score below which a model with these class sizes says "none of these".

    The scores of a row of an unknown class add up to about 1, so its top score falls as classes are
    added. That of a known row rises with the examples of its class. `described` is as above.
    """
    classes = max(len(counts), 1)
    typical = max(sum(counts) / classes, 3)
    if classes == 1:
        usual = 1 - 0.28 / math.sqrt(typical)
    else:
        usual = 0.37 + 0.55 / math.sqrt(classes) - 0.4 / math.sqrt(min(typical, 100))
    return usual + described**2 * (0.18 + 1.2 / classes - usual)


def class_sizes(counts: Iterable[int]) -> np.ndarray:
    """The counts as balance takes them: a class that is only described counts as one example."""
    return np.array(list(counts), np.int64).clip(1)


def is_rare(counts: np.ndarray) -> np.ndarray:
    return (counts <= RARE_COUNT) & (counts <= _RARE_SHARE * counts.mean())


@dataclass(frozen=True)
class Calibration:
    """From scores to probabilities: a class's goes as (max(score, least) + floor)^power.

    A small floor gives a power law, and a large one a softmax. A tag is a choice between two
    classes that score s and 1 - s, with `shift` added to the log odds.
    """

    power: float
    floor: float
    shift: float = 0.0
    least: float = 0.0

    @classmethod
    def untuned(cls, error: float, rows: int, classes: int, described: float) -> "Calibration":
        """For a model with no fitted one, from the `error` that `Readout` estimates.

        That estimate runs high where classes have few rows. Many classes share a row's score, so
        they need a higher power. `described` is the share of the fit's rows that are descriptions,
        which give flatter scores. The constants were chosen on validation rows.
        """
        floor = error * min(rows / classes, 100) ** (1 / 3) / classes
        power = 3 + (min(classes, 50) - 10) / 160
        return cls(power + 3 * described, floor + 0.01 * described)

    def logits(self, scores: np.ndarray) -> np.ndarray:
        # The slight slope keeps the lowest scores in their order.
        slope = 1e-6 * (scores - self.least).clip(max=0)
        return self.power * np.log(scores.clip(self.least) + self.floor) + slope

    def of_classes(self, scores: np.ndarray) -> np.ndarray:
        return softmax(self.logits(scores))

    def log_odds(self, scores: np.ndarray) -> np.ndarray:
        return self.logits(scores) - self.logits(1 - scores) + self.shift

    def of_tags(self, scores: np.ndarray) -> np.ndarray:
        return np.exp(-np.logaddexp(0, -self.log_odds(scores)))


def softmax(logits: np.ndarray) -> np.ndarray:
    powers = np.exp(logits - logits.max(axis=1, keepdims=True))
    return powers / powers.sum(axis=1, keepdims=True)


@dataclass(frozen=True)
class Tuning:
    is_on: bool = False
    given: frozenset[str] = frozenset()
    #: Whether the settings that were not given come from tuning, though it may be off by now.
    has_chosen: bool = False
    #: None leaves it to `Calibration.untuned`. Unless `has_chosen`, it lasts until the next change.
    calibration: Calibration | None = None
    #: What takes the place of `balance` for rare classes. None if nothing does.
    rare_balance: float | None = None
    #: Rows that have changed since the last choice.
    pending: int = 0
    #: How many classes were large enough to judge at the last choice. None if that choice is void.
    classes: int | None = None

    def after(self, rows: int) -> "Tuning":
        """This, once that many rows have changed."""
        if not rows:
            return self
        calibration = self.calibration if self.has_chosen else None
        return replace(self, calibration=calibration, pending=self.pending + rows * self.is_on)

    def exponents(self, counts: Iterable[int], balance: float) -> float | np.ndarray:
        """Each class's score is multiplied by (mean count / its count) to this power."""
        if self.rare_balance is None:
            return balance
        return np.where(is_rare(class_sizes(counts)), self.rare_balance, balance)
