"""Fit probabilities to leave-one-out scores, and with them balance and a tagger's threshold.

Calibration is fitted by log loss. Settings are then compared by the Brier score of the calibrated
probabilities, which follows accuracy more closely. Every fit is pulled towards the default by an
amount that does not grow with the rows, so that a few rows change little.
"""

from dataclasses import dataclass, replace

import numpy as np

from gram_mlx._system.settings import Settings
from gram_mlx._system.tuning import RARE_COUNT, Calibration, is_rare, softmax

FLOORS = (0.003, 0.01, 0.03, 0.1, 0.3, 1.0, 3.0)
#: Above the default, leave-one-out would use balance to make up for the row that is left out.
_BALANCES = np.arange(11) / 20
_RARE_BALANCES = np.arange(21) / 20
#: The fit counts this many more rows, whose labels follow the probabilities of an untuned model.
_PRIOR_ROWS = 4
#: The loss that a change of 1 in balance must save.
_BALANCE_PULL = 4
#: A smaller class is too small to judge.
ENOUGH_ROWS = 4
#: The accuracy on the examples that may be given up for rare classes. It is more if they stand
#: apart, at a tenth of the size of any other, than if they are the tail of a lopsided set.
_APART_COST, _TAIL_COST, _APART_SHARE = 0.03, 0.005, 0.1
#: The usual balance of a new class and of a rare event, and the pull towards each.
_NEW_CLASS, _RARE_EVENT = (0.55, 0.5), (0.35, 2.0)
#: Columns kept for a row of classes, and bins in a unit of a tag's score.
_COLUMNS, _BINS = 24, 512
_LEAST_POWER, _MOST_POWER = 0.01, 1000.0
_NEWTON_STEPS, _TOLERANCE = 30, 1e-3


def rounded(value: float) -> float:
    """Two digits, so that rounding errors in the scores do not show in a saved model."""
    return float(f"{value:.2g}")


class ClassScores:
    """For each row: the score of its own class, those of its best rivals, and one for the rest."""

    def __init__(
        self, scores: np.ndarray, own: np.ndarray, counts: np.ndarray, weights: np.ndarray
    ) -> None:
        """`own` is each row's column, whose class must have another example in `counts`."""
        self._own, self._counts, self._weights = own, counts, weights / weights.mean()
        rank = scores / np.sqrt(counts)
        rank[np.arange(len(own)), own] = np.inf
        order = np.argsort(-rank, axis=1, kind="stable")
        columns = order[:, :_COLUMNS]
        self._scores = np.take_along_axis(scores, columns, axis=1)
        self._rarity = np.log(counts.mean() / counts)[columns]
        self._rarity[:, 0] = np.log(counts.mean() / (counts[own] - 1))
        self._is_rare = is_rare(counts)[columns]
        #: The log of the number of classes that each column stands for.
        self._copies = np.zeros(columns.shape[1])
        if len(counts) > _COLUMNS:
            rest = np.take_along_axis(scores, order[:, _COLUMNS - 1 :], axis=1)
            self._scores[:, -1], self._rarity[:, -1] = rest.clip(0).mean(axis=1), 0
            self._copies[-1] = np.log(rest.shape[1])

    def balanced(self, balance: float, rare_balance: float | None = None) -> np.ndarray:
        rare_balance = balance if rare_balance is None else rare_balance
        return self._scores * np.exp(self._rarity * np.where(self._is_rare, rare_balance, balance))

    def loss(self, balance: float | None) -> float:
        """A quick estimate of the loss at this balance, or with None at the best."""
        if balance is not None:
            return self._loss(balance, FLOORS[2::2])
        return min(self._loss(each, FLOORS[2::2]) + _pull(each) for each in _BALANCES[::5])

    def best_balance(self) -> float:
        floor = self.calibration(Settings.balance / 2).floor
        return float(min(_BALANCES, key=lambda each: self._loss(each, (floor,)) + _pull(each)))

    def best_rare_balance(self, balance: float) -> float:
        """A rare class counts for more than its share, as far as the others can afford.

        Among several classes it is taken to be new, and counts as much as an average one. Against
        a single class it is taken to be a rare event, and counts as if it were only just rare.
        """
        counts, rare = self._counts, is_rare(self._counts)
        is_event = np.count_nonzero(~rare) == 1
        usual, pull = _RARE_EVENT if is_event else _NEW_CLASS
        if not rare.any():
            return usual
        worth = np.where(rare, (RARE_COUNT if is_event else counts.mean()) / counts, 1)
        fitted, losses, accuracies = self.calibration(balance), [], []
        for each in _RARE_BALANCES:
            scores = self.balanced(balance, each)
            brier = _brier(softmax(fitted.logits(scores) + self._copies))
            losses.append((self._weights * worth[self._own]) @ brier)
            accuracies.append(np.average(scores.argmax(axis=1) == 0, weights=self._weights))
        pulled = losses + pull * worth.max() * np.abs(_RARE_BALANCES - usual)
        is_apart = ENOUGH_ROWS <= counts[rare].max() <= _APART_SHARE * counts[~rare].min()
        allowed = max(accuracies) - np.array(accuracies) <= (
            _APART_COST if is_apart else _TAIL_COST
        )
        if not is_event:  # A new class gets at least the usual, if the others can afford that.
            allowed &= min(usual, _RARE_BALANCES[allowed].max()) <= _RARE_BALANCES
        return float(_RARE_BALANCES[np.where(allowed, pulled, np.inf).argmin()])

    def calibration(self, balance: float, rare_balance: float | None = None) -> Calibration:
        fitted, _ = self._fit(self.balanced(balance, rare_balance), FLOORS)
        return replace(fitted, power=rounded(fitted.power))

    def _loss(self, balance: float, floors: tuple[float, ...]) -> float:
        return float(self._weights @ _brier(self._fit(self.balanced(balance), floors)[1]))

    def _fit(self, scores: np.ndarray, floors: tuple[float, ...]) -> tuple[Calibration, np.ndarray]:
        """The calibration with the least log loss, and its probabilities."""
        prior = softmax(Calibration(3, 1e-3).logits(scores) + self._copies)
        targets = prior * _PRIOR_ROWS / len(scores)
        targets[:, 0] += 1
        targets *= (self._weights / targets.sum(axis=1))[:, None]
        fits = [self._fit_power(scores, floor, targets) for floor in floors]
        return max(fits, key=lambda fit: (targets * np.log(fit[1] + 1e-300)).sum())

    def _fit_power(
        self, scores: np.ndarray, floor: float, targets: np.ndarray
    ) -> tuple[Calibration, np.ndarray]:
        """Newton's method, in steps of at most a factor of two. The loss is convex in the power."""
        logs, power = Calibration(1, floor).logits(scores), 2 + 6 * floor
        wanted = (targets * logs).sum()
        for _ in range(_NEWTON_STEPS):
            shares = softmax(power * logs + self._copies)
            means = np.einsum("ij,ij->i", shares, logs)
            spreads = np.einsum("ij,ij,ij->i", shares, logs, logs) - means**2
            step = (wanted - self._weights @ means) / max(self._weights @ spreads, 1e-12)
            following = np.clip(power + step, power / 2, power * 2).clip(_LEAST_POWER, _MOST_POWER)
            if abs(following - power) < _TOLERANCE * power:
                break
            power = float(following)
        return Calibration(power, floor), shares


def _brier(shares: np.ndarray) -> np.ndarray:
    """Each row's, for a truth in column 0. It is doubled, to be on the scale of a log loss."""
    return 2 * (np.einsum("ij,ij->i", shares, shares) - 2 * shares[:, 0] + 1)


def _pull(balance: float) -> float:
    return _BALANCE_PULL * abs(balance - Settings.balance)


@dataclass(frozen=True)
class TagScores:
    """A histogram of the scores of every row for every tag."""

    scores: np.ndarray
    #: How many fall in each bin, and how many of those are of a tag that the row has.
    cells: np.ndarray
    hits: np.ndarray

    @classmethod
    def of(cls, scores: np.ndarray, targets: np.ndarray) -> "TagScores":
        bins = np.rint((scores.clip(-1, 2).ravel() + 1) * _BINS).astype(np.intp)
        cells, hits = np.bincount(bins), np.bincount(bins, targets.ravel())
        used = np.flatnonzero(cells)
        centres, cells, hits = used / _BINS - 1, cells[used], hits[used]
        # An untuned model's probability is the score itself.
        prior = _PRIOR_ROWS / (len(scores) + _PRIOR_ROWS)
        return cls(centres, cells, (1 - prior) * hits + prior * cells * centres.clip(1e-3, 0.999))

    def loss(self) -> float:
        """The Brier score after calibration, on the scale of that of two classes."""
        shares = self.calibration().of_tags(self.scores)
        return float(4 * (self.hits @ (1 - shares) ** 2 + (self.cells - self.hits) @ shares**2))

    def calibration(self) -> Calibration:
        fitted = min(map(self._fit, FLOORS), key=self._log_loss)
        return Calibration(rounded(fitted.power), fitted.floor, round(fitted.shift, 1) + 0.0)

    def best_threshold(self) -> float:
        """That with the best smoothed micro F1, of those that give at most twice the true tags."""
        hits = self.cells * self.calibration().of_tags(self.scores)
        above, hits_above = (values[::-1].cumsum()[::-1] for values in (self.cells, hits))
        # While most tags have one example, scores say little, and giving every tag scores best.
        is_sparing = above <= max(2 * hits.sum(), above[-1])
        best = np.where(is_sparing, hits_above / (above + hits.sum()), -1).argmax()
        # Halfway to the next score down, which may be far if the tags are easy to tell.
        return rounded(self.scores[max(best - 1, 0) : best + 1].mean())

    def _log_loss(self, fitted: Calibration) -> float:
        odds = fitted.log_odds(self.scores)
        return float(self.cells @ np.logaddexp(0, odds) - self.hits @ odds)

    def _fit(self, floor: float) -> Calibration:
        """Logistic regression by Newton's method. A step that does not help is halved."""
        fitted = Calibration(1, floor)
        features = np.stack([fitted.log_odds(self.scores), np.ones(len(self.scores))])
        for _ in range(_NEWTON_STEPS):
            shares, loss = fitted.of_tags(self.scores), self._log_loss(fitted)
            curvature = (features * self.cells * shares * (1 - shares)) @ features.T
            slope = features @ (self.hits - self.cells * shares)
            step = np.linalg.solve(curvature + 1e-6 * np.eye(2), slope)
            while np.abs(step).max() > _TOLERANCE:
                power = float(np.clip(fitted.power + step[0], _LEAST_POWER, _MOST_POWER))
                trial = Calibration(power, floor, fitted.shift + float(step[1]))
                if self._log_loss(trial) < loss:
                    fitted = trial
                    break
                step /= 2
            else:
                break
        return fitted
