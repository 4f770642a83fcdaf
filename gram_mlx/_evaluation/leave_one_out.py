"""What a classifier would say of each of its rows, had it never learned that row.

Leaving a row out turns its scores s into (s - h y) / (1 - h), for its one-hot label y and its
leverage h. So its class still wins just when h is less than that class's lead in s. A leverage
costs R**2, but most rows need none: other rows can only lower a row's leverage, so its leverage
within a small block of its own class is a bound, and a lead above the bound is safe.

A row that has near copies is left out with them. Their residuals e become (I - H)^-1 e, where H is
their block of the hat matrix, whose diagonal holds the leverages. The small block bounds that too.

The caller holds the model's lock.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from gram_mlx._engine.features.arrays import slices
from gram_mlx._engine.features.rows import Batch, Rows
from gram_mlx._engine.model import Model
from gram_mlx._engine.solve.readout import Readout
from gram_mlx._engine.sums.targets import TAGS
from gram_mlx._evaluation.copies import Copies
from gram_mlx._system.cores import for_each
from gram_mlx._system.tuning import class_sizes

_BLOCK_ROWS, _CHUNK_ROWS = 512, 2048
#: Added to alpha in a block's inverse. It outweighs float32's rounding, and only loosens the bound.
_EXTRA_RIDGE = 1e-3
_ROUNDING = 1e-6
_SCORES_AT_ONCE = 2**19

#: Positions in a batch; their plain scores; and the sums of the targets that each was left without.
_Part = tuple[np.ndarray, np.ndarray, np.ndarray]


@dataclass(frozen=True)
class Predictions:
    """For each row. Classes are columns of the readout."""

    own: np.ndarray
    predicted: np.ndarray
    #: How much the score of its class could fall before another class won.
    lead: np.ndarray
    #: How much of it the other rows of its block leave unexplained: the predictive variance.
    novelty: np.ndarray


def kept(model: Model) -> Batch:
    """All that the model has learned."""
    require_possible(model)
    model.require_all_kept(
        "Leaving each example out", "Give the ones that it learned, or learn them"
    )
    return model.kept()


def require_possible(model: Model) -> None:
    if model.readout_only:
        raise ValueError(
            "This model is readout-only, so no example can be left out of it. "
            "Use the full model that it was exported from."
        )
    if not model.rows():
        raise ValueError(
            "The model has descriptions but no examples, so the audit has nothing to count yet. "
            "Learn some, or `evaluate` it on labelled ones."
        )
    if model.rows() < 2:
        raise ValueError("The model holds one example, so none can be left out. Learn more.")


def scores(model: Model, batch: Batch, alpha: float, copies: Copies | None = None) -> np.ndarray:
    """The plain leave-one-out scores. A tagger's are float32, as it may have very many."""
    shape = len(batch), len(model.counts())
    found = np.empty(shape, np.float32 if model.task is TAGS else float)
    for at, part, _ in _left_out(model, batch, alpha, copies or Copies.of(model, batch)):
        found[at] = part
    return found


def predictions(
    model: Model, batch: Batch, alpha: float, copies: Copies | None = None
) -> Predictions:
    """The leave-one-out predictions for `batch`, whose rows the model must hold."""
    readout, copies = model.readout(alpha), copies or Copies.of(model, batch)
    own = columns(model, batch)
    rival, lead, novelty, wins = _screen(model, readout, batch.rows, own, copies)
    close = np.flatnonzero(~wins & (lead > 0) & ~copies.is_grouped())
    for part in slices(len(close), 4 * _CHUNK_ROWS):
        at = close[part]
        wins[at] = lead[at] > model.leverage(batch.rows[at], alpha)
    predicted = np.where(wins, own, rival)
    unproven = replace(copies, groups=[each for each in copies.groups if not wins[each[0]].all()])
    for at, plain, gone in _left_out_together(model, alpha, unproven):
        predicted[at] = _balanced(model, plain, gone).argmax(axis=1)
    return Predictions(own, predicted, lead, novelty)


def best(
    model: Model, batch: Batch, alpha: float, copies: Copies | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Each row's leave-one-out label and top score. This needs the leverage of every row."""
    winners, top = np.empty(len(batch), np.intp), np.empty(len(batch))
    for at, plain, gone in _left_out(model, batch, alpha, copies or Copies.of(model, batch)):
        balanced = _balanced(model, plain, gone)
        winners[at], top[at] = balanced.argmax(axis=1), balanced.max(axis=1)
    return model.readout(alpha).classes[winners], top


def exponents(model: Model) -> float | np.ndarray:
    """The balance of each class."""
    return model.settings.tuning.exponents(model.counts().values(), model.settings.balance)


def columns(model: Model, batch: Batch) -> np.ndarray:
    """The column of each row's class."""
    index = {label: column for column, label in enumerate(model.counts())}
    return np.array([index[label] for label in batch.labels], np.intp)


def _left_out(model: Model, batch: Batch, alpha: float, copies: Copies) -> Iterator[_Part]:
    alone, names = np.flatnonzero(~copies.is_grouped()), list(model.counts())
    for part in slices(len(alone), min(_CHUNK_ROWS, 1 + _SCORES_AT_ONCE // (1 + len(names)))):
        rows = batch[alone[part]]
        yield alone[part], model.left_out(rows, alpha), model.task.dense(rows.labels, names)
    yield from _left_out_together(model, alpha, copies)


def _left_out_together(model: Model, alpha: float, copies: Copies) -> Iterator[_Part]:
    """The rows that have copies. Several groups share each pass over the model's factor."""
    readout, ends = model.readout(alpha), np.cumsum([len(each) for _, each in copies.groups])
    for run in _runs(ends // _BLOCK_ROWS) if copies.groups else ():
        rows, groups = zip(*copies.groups[run], strict=True)
        members = np.concatenate(groups)
        examples = copies.pool[members]
        targets = model.task.dense(examples.labels, list(readout.counts))
        residuals = targets - readout.scores(examples.rows, 0, model.settings.backend)
        remaining = np.eye(len(members)) - model.hat_matrix(examples.rows, alpha)
        gone = np.empty_like(targets)
        for start, stop in pairwise(np.cumsum([0, *map(len, groups)])):
            own = slice(start, stop)
            residuals[own] = np.linalg.solve(remaining[own, own], residuals[own])
            gone[own] = targets[own].sum(axis=0)
        at, order = np.concatenate(rows), np.argsort(members)
        places = order[members.searchsorted(copies.places[at], sorter=order)]
        yield at, (targets - residuals)[places], gone[places]


def _balanced(model: Model, scores: np.ndarray, gone: np.ndarray) -> np.ndarray:
    """As the model would balance them, with classes smaller by the examples that are gone."""
    left = np.maximum(np.array(list(model.counts().values())) - gone, _least_sizes(model))
    mean = left.sum(axis=1, keepdims=True) / np.count_nonzero(left, axis=1, keepdims=True)
    return np.where(left, scores * (mean / left.clip(1)) ** exponents(model), -np.inf)


def _least_sizes(model: Model) -> np.ndarray:
    """Each class's size with no examples: 1 if it is described, and else 0, as it is then gone."""
    return np.array([label in model.descriptions.labels for label in model.counts()], int)


def _screen(
    model: Model, readout: Readout, rows: Rows, own: np.ndarray, copies: Copies
) -> tuple[np.ndarray, ...]:
    """Each row's best other class, its lead over that, its novelty, and whether it surely wins."""
    rival, (lead, novelty) = np.empty_like(own), np.empty((2, len(own)))
    wins, group_of = np.zeros(len(own), bool), np.full(len(own), -1)
    for number, (members, _) in enumerate(copies.groups):
        group_of[members] = number
    ridge, unit = readout.alpha + _EXTRA_RIDGE, model.feature_map.unit
    counts, least = class_sizes(readout.counts.values()), _least_sizes(model)
    balances = np.broadcast_to(exponents(model), len(counts))

    def screen_block(at: np.ndarray) -> None:
        features = model.feature_map.features(rows[at], fastest=True).T
        scores = features.astype(float) @ readout.weights[:-1] * unit + readout.weights[-1]
        rival[at], lead[at] = _lead(scores, own[at], counts, least, balances)
        gram = (features @ features.T).astype(float) * unit**2 + 1  # The 1 is the bias.
        for run in _runs(own[at]):
            inverse = np.linalg.inv(gram[run, run] + ridge * np.eye(len(at[run])))
            novelty[at[run]] = 1 / inverse.diagonal() - ridge
            remaining, here = readout.alpha * inverse, at[run]  # The block's own I - H.
            wins[here] = (lead[here] > 1 - remaining.diagonal() + _ROUNDING) & (group_of[here] < 0)
            for part in _runs(group_of[here]):
                number, members = group_of[here[part.start]], here[part]
                if number >= 0 and len(members) == len(copies.groups[number][1]):
                    column, theirs = own[members[0]], scores[run][part]
                    left = counts - len(members) * (np.arange(len(counts)) == column)
                    wins[members] = _surely_win(
                        theirs, column, remaining[part, part], np.maximum(left, least), balances
                    )

    for_each(screen_block, _blocks(own, group_of))
    return rival, lead, novelty, wins


def _surely_win(
    scores: np.ndarray, column: int, remaining: np.ndarray, left: np.ndarray, balances: np.ndarray
) -> np.ndarray:
    """For a group of one class, whether each row keeps it when they are all left out.

    The margins m then fall by M (t - m), where t is that of a perfect fit and M = (I - H)^-1 - I.
    M lies between 0 and the block's B, so (M d)_i is at most ((B d)_i + sqrt(B_ii d'B d)) / 2.
    """
    boosts = (left.mean() / left) ** balances
    margins = np.delete(scores[:, [column]] - scores * boosts / boosts[column], column, axis=1)
    bound = np.linalg.inv(remaining) - np.eye(len(scores))
    falls = bound @ (1 - margins)
    spreads = np.outer(bound.diagonal(), ((1 - margins) * falls).sum(axis=0)).clip(0)
    return (margins > (falls + np.sqrt(spreads)) / 2 + _ROUNDING).all(axis=1)


def _lead(
    scores: np.ndarray, own: np.ndarray, counts: np.ndarray, least: np.ndarray, balances: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each row's best other class, and its lead. Without the row its class is one smaller."""
    place, left = (np.arange(len(own)), own), np.maximum(counts - 1, least)[own]
    mean = (counts.sum() - counts[own] + left) / len(counts)
    others = scores * (mean[:, None] / counts) ** balances
    others[place] = -np.inf
    lead = scores[place] - others.max(axis=1) * (left.clip(1) / mean) ** balances[own]
    return others.argmax(axis=1), np.where(left, lead, lead.clip(max=0))


def _runs(values: np.ndarray) -> list[slice]:
    """The stretches of equal values."""
    edges = [0, *(np.flatnonzero(np.diff(values)) + 1).tolist(), len(values)]
    return [slice(*pair) for pair in pairwise(edges)]


def _blocks(own: np.ndarray, group_of: np.ndarray) -> list[np.ndarray]:
    """The rows by class and group. A block holds several small classes, or part of a large one."""
    order = np.lexsort((group_of, own))
    blocks: list[np.ndarray] = []
    for run in _runs(own[order]):
        rows = order[run]
        if blocks and len(blocks[-1]) + len(rows) <= _BLOCK_ROWS // 4:
            blocks[-1] = np.concatenate([blocks[-1], rows])
        else:
            blocks += np.array_split(rows, math.ceil(len(rows) / _BLOCK_ROWS))
    return blocks
