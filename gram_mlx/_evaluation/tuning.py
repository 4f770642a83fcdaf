"""Choose alpha, balance, the calibration and the thresholds, as docs/explanation/tuning.md says.

`refresh` keeps all of them up to date in a model that tunes itself. The functions from
`best_alpha` on find one setting on request, from a `batch` of held-out rows. With None, each of
the examples that the model keeps is judged by leave-one-out.
"""

import logging
import math
import warnings
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from gram_mlx._engine.features.labels import require_one_kind
from gram_mlx._engine.features.rows import Batch
from gram_mlx._engine.model import Model
from gram_mlx._engine.sums.targets import CLASSES, NUMBERS, TAGS
from gram_mlx._evaluation import leave_one_out
from gram_mlx._evaluation.active_learning import unbiased
from gram_mlx._evaluation.calibration import ENOUGH_ROWS, ClassScores, TagScores, rounded
from gram_mlx._evaluation.metrics import tag_matrix
from gram_mlx._evaluation.sample import Sample
from gram_mlx._system.settings import Settings, number
from gram_mlx._system.tuning import Calibration, class_sizes

DEFAULT_ALPHAS = (1e-4, 1e-3, 1e-2, 0.1, 1.0, 10.0, 100.0)
#: The same row can score this much lower in another batch, so a threshold keeps clear of scores.
_ROUNDING = 1e-9

#: The steps down from the default alpha, and up. The last two down are taken only on the word of
#: all the examples, since more rows than a sample has would make the solve ill-conditioned.
_SMALLER, _LARGER = (0.03, 0.01, 0.003, 0.001), (0.3, 1.0, 3.0, 10.0, 30.0, 100.0)
#: The loss that each step must save, in nats. A sample stands in for a larger model only roughly,
#: so there it must also save this share of the loss.
_STEP_PULL, _SAMPLE_PULL = 1.0, 0.01
#: A running model chooses again when this share of its rows has changed, or the number of classes.
_STALE_SHARE = 0.2
#: `unsure` flags at most this share of the examples. Those of broad classes, such as topics, all
#: score low, and the default threshold would flag most.
_MOST_UNSURE = 0.2

log = logging.getLogger("gram_mlx")


@dataclass(frozen=True)
class _Choice:
    alpha: float
    balance: float
    threshold: float | None = None
    calibration: Calibration | None = None
    rare_balance: float | None = None


def refresh(model: Model, exact: bool) -> None:
    """Bring a model that tunes itself up to date. Unless `exact`, a small change is let pass."""
    if not (model.settings.tuning.is_on and model.settings.tuning.pending):
        return
    with model.lock:
        tuning = model.settings.tuning
        if not (model.keeps_all() or model.is_empty()):
            model.configure(tuning=replace(tuning, is_on=False, pending=0))
            log.info("The model no longer keeps all its examples, so it stops tuning itself.")
            return
        is_small = tuning.pending < _STALE_SHARE * model.rows()
        if tuning.pending and (exact or not is_small or tuning.classes != _classes(model)):
            _tune(model)


def _classes(model: Model) -> int:
    """How many are large enough to judge."""
    counts = model.counts().values() if model.task.is_exclusive else ()
    return sum(count >= ENOUGH_ROWS for count in counts)


def _tune(model: Model) -> None:
    """Nothing is set until all has been found, and nothing depends on the last choice."""
    settings, given = model.settings, model.settings.tuning.given
    start = _Choice(**settings.untuned().named("alpha", "balance"))
    choice = start if model.rows() < ENOUGH_ROWS else _CHOOSERS[model.task](model, start, given)
    model.configure(
        alpha=choice.alpha,
        balance=choice.balance,
        threshold=settings.threshold if "threshold" in given else choice.threshold,
        tuning=replace(
            settings.tuning,
            has_chosen=choice is not start,
            calibration=choice.calibration,
            rare_balance=choice.rare_balance,
            pending=0,
            classes=_classes(model),
        ),
    )


def _for_classes(model: Model, start: _Choice, given: frozenset[str]) -> _Choice:
    counts = class_sizes(model.counts().values())
    if np.count_nonzero(counts > 1) < 2:
        return start
    sample = Sample(model)
    own = leave_one_out.columns(model, sample.batch)
    _, own_in_sample, taken = np.unique(own, return_inverse=True, return_counts=True)
    targets, judged = np.eye(len(taken))[own_in_sample], taken[own_in_sample] > 1

    @cache
    def in_sample(alpha: float) -> ClassScores:
        scores = sample.left_out(targets, alpha)[judged]
        return ClassScores(scores, own_in_sample[judged], taken, np.ones(len(scores)))

    alpha, balance, rare_balance = start.alpha, start.balance, None
    if "alpha" not in given:
        fixed = balance if "balance" in given else None
        alpha = _search_alpha(sample, lambda each: in_sample(each).loss(fixed))
    # Scores sharpen as a model grows, so the rest is fitted to those of the full model.
    in_model = in_sample(alpha)
    if not sample.is_whole or model.descriptions:
        scores = _left_out_of_model(model, sample, alpha)[judged]
        weights = counts[own] / taken[own_in_sample]
        in_model = ClassScores(scores, own[judged], counts, weights[judged])
    if "balance" not in given:
        balance = in_model.best_balance()
        rare_balance = in_model.best_rare_balance(balance)

    # The default threshold is for the default settings. It follows the change of each in turn.
    threshold, usual = model.default_threshold(), Settings.balance
    for before, after in [
        (in_sample(Settings.alpha).balanced(usual), in_sample(alpha).balanced(usual)),
        (in_model.balanced(usual), in_model.balanced(balance, rare_balance)),
    ]:
        threshold *= _stretch(threshold, before.max(axis=1), after.max(axis=1))
    top = in_model.balanced(balance, rare_balance).max(axis=1)
    is_typical = unbiased(sample.batch[judged])
    threshold = min(threshold, float(np.quantile(top[is_typical], _MOST_UNSURE)))
    calibration = in_model.calibration(balance, rare_balance)
    return _Choice(alpha, balance, rounded(threshold), calibration, rare_balance)


def _for_tags(model: Model, start: _Choice, given: frozenset[str]) -> _Choice:
    if not any(model.counts().values()):
        return start
    sample, alpha = Sample(model), start.alpha
    targets = model.task.dense(sample.batch.labels, list(model.counts()))
    present = targets[:, targets.any(axis=0)]
    if not present.size:
        return start
    if "alpha" not in given:
        alpha = _search_alpha(
            sample, lambda each: TagScores.of(sample.left_out(present, each), present).loss()
        )
    if sample.is_whole and not model.descriptions:
        scores = TagScores.of(sample.left_out(present, alpha), present)
    else:
        scores = TagScores.of(_left_out_of_model(model, sample, alpha), targets)
    return _Choice(alpha, start.balance, scores.best_threshold(), scores.calibration())


def _for_numbers(model: Model, start: _Choice, given: frozenset[str]) -> _Choice:
    if "alpha" in given:
        return start
    sample = Sample(model)
    targets = model.task.dense(sample.batch.labels, list(model.counts()))
    targets = targets[:, (targets != targets[0]).any(axis=0)]
    if not targets.size:
        return start
    targets = targets / np.abs(targets).max(axis=0)  # Their squares might overflow.
    targets -= targets.mean(axis=0)
    targets /= targets.std(axis=0).clip(1e-300)

    def loss(alpha: float) -> float:
        """That of Gaussian errors, with a variance that is fitted."""
        error = np.square(sample.left_out(targets, alpha) - targets).mean()
        return len(targets) / 2 * math.log(error + 1e-12)

    return _Choice(_search_alpha(sample, loss, scale=len(targets) / 2), start.balance)


_CHOOSERS = {CLASSES: _for_classes, TAGS: _for_tags, NUMBERS: _for_numbers}


def _search_alpha(sample: Sample, loss: Callable[[float], float], scale: float = 0) -> float:
    """Step away from the default, each way, while that saves enough.

    `scale` is the size of the loss, where its value does not say.
    """
    best = Settings.alpha
    least = usual = loss(best)
    pull = _STEP_PULL + (0 if sample.is_whole else _SAMPLE_PULL * (scale or usual))
    for alphas in (_LARGER, _SMALLER if sample.is_whole else _SMALLER[:-2]):
        last = usual
        for steps, alpha in enumerate(alphas, 1):
            if not (found := loss(alpha)) < last:
                break
            if found + steps * pull < least:
                best, least = alpha, found + steps * pull
            last = found
    return best


def _left_out_of_model(model: Model, sample: Sample, alpha: float) -> np.ndarray:
    """At an alpha that is far too small, a leverage can round to 1."""
    with np.errstate(all="ignore"):
        scores = leave_one_out.scores(model, sample.batch, alpha, sample.copies)
    return np.nan_to_num(scores.astype(float)).clip(-10, 10)


def _stretch(threshold: float, before: np.ndarray, after: np.ndarray) -> float:
    """The factor that keeps the same share of the top scores below `threshold`."""
    share = np.clip(np.mean(before < threshold), 0.05, 0.95)
    old, new = np.quantile(before, share), np.quantile(after, share)
    return float(new / old) if min(old, new) > 0 else 1.0


def best_alpha(model: Model, batch: Batch | None, alphas: Iterable[float]) -> float:
    """The best of `alphas`. The model, whose lock is held, keeps its solution.

    The result rises and then falls with alpha, so the search starts in the middle, tries a step
    to each side of the best so far, and halves the step: about 2 log2(n) - 1 solves for n values.
    """
    grid = sorted({Settings().updated(alpha=alpha).alpha for alpha in np.ravel(list(alphas))})
    if not grid:
        raise ValueError("alphas is empty. Give some values to choose from.")
    batch, learned = _checked(model, batch), batch is None
    if model.task is CLASSES and not set(batch.labels) & model.counts().keys():
        raise ValueError("No held-out row has a label that the model knows. Check y.")

    merits: dict[int, tuple[float, float]] = {}
    best, last = len(grid) // 2, len(grid) - 1
    halvings = max(1, int(math.log2(len(grid))))
    for step in (2**power for power in reversed(range(halvings))):
        for at in sorted({max(best - step, 0), best, min(best + step, last)} - merits.keys()):
            # Among equals, stay near the alpha that the model has.
            nearness = -abs(math.log(grid[at] / model.settings.alpha))
            merits[at] = (_merit(model, batch, grid[at], learned), nearness)
            if merits[at] == max(merits.values()):
                winner, solution = at, model.readout(grid[at])
        best = winner

    if last and best in (0, last):
        side = "smaller" if best == 0 else "larger"
        warnings.warn(
            f"The best alpha, {grid[best]:g}, is at the edge of the range tried, so a {side} one "
            "may do better. Pass a wider `alphas`.",
            stacklevel=3,
        )
    model.solution.readout = solution
    return grid[best]


def unsure_threshold(
    model: Model, batch: Batch | None, accuracy: float, *, learned: bool = False
) -> float:
    """The lowest top score at which the rows still answered reach `accuracy`.

    `learned` says that the model holds the rows of `batch`. Rows of known classes say nothing of
    the inputs of no class that a threshold is also there to catch, so they can only raise it.
    """
    accuracy, alpha = number("accuracy", accuracy, 0, 1), model.settings.alpha
    batch, learned = _checked(model, batch), learned or batch is None
    if learned:
        # Examples that were picked for being hard say little about ordinary rows.
        batch = batch[unbiased(batch)]
        with model.lock:
            predicted, top = leave_one_out.best(model, batch, alpha)
    else:
        predicted, top = model.readout(alpha).best(batch.rows, leave_one_out.exponents(model))
    thresholds, answered, right = _cuts(top, predicted == batch.labels)
    reached = right / answered
    if reached.max() < accuracy:
        raise ValueError(
            f"No threshold gives {accuracy:.1%} on these rows; the best is {reached.max():.1%}. "
            "Ask for less, or learn more examples."
        )
    threshold = float(thresholds[reached >= accuracy].min())
    if set(batch.labels) - model.counts().keys():
        return threshold
    usual = _usual_threshold(model)
    return usual if threshold == thresholds[-1] else max(threshold, usual)


def _usual_threshold(model: Model) -> float:
    """The threshold that the model would have if none had been given."""
    settings = model.settings
    if "threshold" not in settings.tuning.given:
        return model.unsure_below
    if settings.tuning.is_on and model.rows() >= ENOUGH_ROWS:
        start = _Choice(settings.alpha, settings.balance)
        given = settings.tuning.given | {"alpha"}
        if chosen := _for_classes(model, start, given).threshold:
            return chosen
    return model.default_threshold()


def tag_threshold(model: Model, batch: Batch | None) -> float:
    """The threshold with the best micro F1."""
    return _best_f1(model, _checked(model, batch), model.settings.alpha, batch is None)[0]


def _checked(model: Model, batch: Batch | None) -> Batch:
    if batch is None:
        return leave_one_out.kept(model)
    columns = model.counts()
    if model.task is CLASSES:
        require_one_kind(batch.labels[:1], columns)
    if model.task is NUMBERS and len(batch.labels[0]) != len(columns):
        raise ValueError(
            f"y has {len(batch.labels[0])} targets, and the model {len(columns)}. Pass the same."
        )
    return batch


def _merit(model: Model, batch: Batch, alpha: float, learned: bool) -> float:
    """Accuracy, the best micro F1, or minus the squared error in units of each target's spread."""
    if model.task is TAGS:
        return _best_f1(model, batch, alpha, learned)[1]
    if model.task is NUMBERS:
        given = np.array(batch.labels.tolist())
        errors = _scores(model, batch, alpha, learned) - given
        spread = np.abs(given - given.mean(axis=0)).mean(axis=0)
        return -float(np.square(errors / np.where(spread, spread, 1)).mean())
    if learned:
        found = leave_one_out.predictions(model, batch, alpha)
        return float(np.mean(found.predicted == found.own))
    predicted = model.readout(alpha).labels(batch.rows, leave_one_out.exponents(model))
    return float(np.mean(predicted == batch.labels))


def _scores(model: Model, batch: Batch, alpha: float, learned: bool) -> np.ndarray:
    if learned:
        return leave_one_out.scores(model, batch, alpha)
    return model.readout(alpha).scores(batch.rows, 0, model.settings.backend)


def _best_f1(model: Model, batch: Batch, alpha: float, learned: bool) -> tuple[float, float]:
    """The threshold with the best micro F1, and that F1. Tags that the model lacks are missed."""
    if not (given := tag_matrix(batch.labels, list(model.counts()))).any():
        raise ValueError("No row has a tag that the model knows. Check the tags.")
    scores = _scores(model, batch, alpha, learned)
    thresholds, predicted, hits = _cuts(scores.ravel(), given.ravel())
    f1 = 2 * hits / (predicted + sum(map(len, batch.labels)))
    return float(thresholds[f1.argmax()]), float(f1.max())


def _cuts(scores: np.ndarray, is_hit: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each threshold that parts the scores, with the number of scores and of hits above it."""
    order = np.argsort(-scores)
    falling, hits = scores[order], is_hit[order].cumsum()
    last_above = np.flatnonzero(falling[:-1] - falling[1:] > _ROUNDING)
    between = (falling[last_above] + falling[last_above + 1]) / 2
    # The lowest threshold lets all through.
    thresholds = np.append(between, falling[-1] - _ROUNDING)
    above = np.append(last_above + 1, len(scores))
    return thresholds, above, hits[above - 1]
