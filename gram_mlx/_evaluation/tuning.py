"""Choose alpha and the thresholds, from held-out rows or by leaving each learned row out.

Each function takes a `batch` of held-out rows, or of rows that the model has `learned`. None
stands for all the examples that it keeps.
"""

import math
import warnings
from collections.abc import Iterable

import numpy as np

from gram_mlx._evaluation import leave_one_out
from gram_mlx._features.labels import require_one_kind
from gram_mlx._features.rows import Batch
from gram_mlx._model import Model
from gram_mlx._solve.thresholds import default_unsure
from gram_mlx._system.settings import checked_alpha, number

DEFAULT_ALPHAS = (1e-4, 1e-3, 1e-2, 0.1, 1.0, 10.0, 100.0)
#: The same row can score this much lower in another batch, so a threshold keeps clear of scores.
_ROUNDING = 1e-9


def best_alpha(
    model: Model,
    batch: Batch | None,
    alphas: Iterable[float] = DEFAULT_ALPHAS,
    *,
    learned: bool = False,
) -> float:
    """The best of `alphas`. The model, whose lock is held, keeps its solution.

    The result rises and then falls with alpha, so the search starts in the middle, tries a step
    to each side of the best so far, and halves the step: about 2 log2(n) - 1 solves for n values.
    """
    grid = sorted({checked_alpha(alpha) for alpha in np.ravel(list(alphas))})
    if not grid:
        raise ValueError("alphas is empty. Give some values to choose from.")
    batch, learned = _checked(model, batch, learned)
    if model.task.name == "classes" and not set(batch.labels) & model.counts().keys():
        raise ValueError("No held-out row has a label that the model knows. Check y.")

    merits: dict[int, tuple[float, float]] = {}
    best, last = len(grid) // 2, len(grid) - 1
    for step in _halving_steps(len(grid)):
        for at in sorted({max(best - step, 0), best, min(best + step, last)} - merits.keys()):
            # Among equals, stay near the alpha that the model has.
            nearness = -abs(math.log(grid[at] / model.options.alpha))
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
    model.keep_readout(solution)
    return grid[best]


def unsure_threshold(
    model: Model,
    batch: Batch | None,
    accuracy: float,
    alpha: float | None = None,
    *,
    learned: bool = False,
) -> float:
    """The lowest top score at which the rows still answered reach `accuracy`."""
    accuracy, alpha = number("accuracy", accuracy, 0, 1), alpha or model.options.alpha
    batch, learned = _checked(model, batch, learned)
    if learned:
        with model.lock:
            predicted, top = leave_one_out.best(model, batch, alpha)
    else:
        predicted, top = model.readout(alpha).best(batch.rows, model.options.balance)
    thresholds, answered, right = _cuts(top, predicted == batch.labels)
    reached = right / answered
    if reached.max() < accuracy:
        raise ValueError(
            f"No threshold gives {accuracy:.1%} on these rows; the best is {reached.max():.1%}. "
            "Ask for less, or learn more examples."
        )
    threshold = float(thresholds[reached >= accuracy].min())
    if learned and threshold < (default := default_unsure(model.counts().values())):
        warnings.warn(
            f"The examples reach {accuracy:.1%} at a threshold of {threshold:.2f}, below the "
            f"default of {default:.2f}. None of them is of an unknown class, and fewer of those "
            "will now be unsure. If that matters, ask for more accuracy.",
            stacklevel=3,
        )
    return threshold


def tag_threshold(
    model: Model, batch: Batch | None, alpha: float | None = None, *, learned: bool = False
) -> float:
    """The threshold with the best micro F1."""
    batch, learned = _checked(model, batch, learned)
    return _best_f1(model, batch, alpha or model.options.alpha, learned)[0]


def _checked(model: Model, batch: Batch | None, learned: bool) -> tuple[Batch, bool]:
    if batch is None:
        return leave_one_out.kept(model), True
    columns = model.counts()
    if model.task.name == "classes":
        require_one_kind(batch.labels[:1], columns)
    if model.task.name == "numbers" and len(batch.labels[0]) != len(columns):
        raise ValueError(
            f"y has {len(batch.labels[0])} targets, and the model {len(columns)}. Pass the same."
        )
    return batch, learned


def _halving_steps(values: int) -> list[int]:
    """The powers of two from at most half of `values` down to 1."""
    steps = [1]
    while 2 * steps[0] <= values / 2:
        steps.insert(0, 2 * steps[0])
    return steps


def _merit(model: Model, batch: Batch, alpha: float, learned: bool) -> float:
    """Accuracy, the best micro F1, or minus the squared error in units of each target's spread."""
    if model.task.name == "tags":
        return _best_f1(model, batch, alpha, learned)[1]
    if model.task.name == "numbers":
        given = np.array(batch.labels.tolist())
        errors = _scores(model, batch, alpha, learned) - given
        spread = np.abs(given - given.mean(axis=0)).mean(axis=0)
        return -float(np.square(errors / np.where(spread, spread, 1)).mean())
    if learned:
        said = leave_one_out.verdicts(model, batch, alpha)
        return float(np.mean(said.predicted == said.own))
    predicted = model.readout(alpha).labels(batch.rows, model.options.balance)
    return float(np.mean(predicted == batch.labels))


def _scores(model: Model, batch: Batch, alpha: float, learned: bool) -> np.ndarray:
    if learned:
        return leave_one_out.scores(model, batch, alpha)
    return model.readout(alpha).scores(batch.rows, 0, model.options.backend)


def _best_f1(model: Model, batch: Batch, alpha: float, learned: bool) -> tuple[float, float]:
    """The threshold with the best micro F1, and that F1. Tags that the model lacks are missed."""
    index = {tag: at for at, tag in enumerate(model.counts())}
    given = np.zeros((len(batch), len(index)), bool)
    for row, tags in zip(given, batch.labels, strict=True):
        row[[index[tag] for tag in tags if tag in index]] = True
    if not given.any():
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
