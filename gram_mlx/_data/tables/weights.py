"""How much each block of a row counts: automatic relevance determination.

The weights w set the kernel K = exp(-sum over blocks of w |x - x'|² / 2). They are found by
gradient descent on the exact kernel ridge fit of small batches. The loss is the mean of the log
leave-one-out error and the negative log marginal likelihood: the first does better on large
tables, and the second on small ones.
"""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from gram_mlx._data.tables.blocks import Block, Row, encode
from gram_mlx._engine.sums.task import Task

ITERATIONS, BATCH_ROWS, LEARNING_RATE = 60, 512, 0.25
#: With fewer rows the columns keep equal weights.
FEWEST_ROWS = 20
#: At the start, all the embeddings have this much weight together, and so have the other columns.
START_WEIGHT = 0.5
#: The prior's standard deviation, in log weight, of one block from the others.
PRIOR_WIDTH = 1.0
#: With few rows, some column always fits the labels by chance. So a block whose gain, the root of
#: its weight, is g adds PRICE * g / (g + SMALL_GAIN) to the loss of all the rows together.
PRICE, SMALL_GAIN = 2.0, 0.1
#: No log weight falls by more: a class that comes later may depend on a column that is idle now.
LARGEST_FALL = 5.0
_START_ALPHA, _ALPHAS = 0.3, (0.01, 30.0)
_LEAST_VARIANCE = 0.1  # Or one rare value would put its row far from all others.


def weigh(
    blocks: Sequence[Block], rows: Sequence[Row], labels: Sequence[Any], task: Task
) -> list[Block]:
    """The blocks with their variances and weights.

    Both are rounded to half an octave, so that rounding errors do not tell two machines apart.
    """
    vectors = encode(blocks, rows)
    vectors -= vectors.mean(axis=0, dtype=np.float64)
    owner = np.repeat(np.arange(len(blocks)), [block.width for block in blocks])
    squares = np.einsum("ij,ij->j", vectors, vectors, dtype=np.float64)
    measured = np.bincount(owner, squares) / len(rows)
    variances = _rounded(np.log(np.where(measured, measured.clip(_LEAST_VARIANCE), 1)))
    vectors /= np.sqrt(variances)[owner]
    logs = _start(blocks)
    if len(rows) >= FEWEST_ROWS:
        from threadpoolctl import threadpool_limits

        # More threads gain little on matrices this small, and would change the rounding.
        with threadpool_limits(1, "blas"):
            logs = _descend(
                logs, vectors, owner, lambda at: _targets([labels[i] for i in at], task)
            )
    return [
        replace(block, variance=variance, weight=weight)
        for block, variance, weight in zip(blocks, variances, _rounded(logs), strict=True)
    ]


def _start(blocks: Sequence[Block]) -> np.ndarray:
    """Log weights that are equal for all columns, and for the blocks within a column."""
    groups = [((x.column, *x.others), x.form in ("embedding", "run")) for x in blocks]
    sizes = Counter(groups)
    columns = Counter(is_wide for _, is_wide in sizes)
    return np.log([START_WEIGHT / columns[group[1]] / sizes[group] for group in groups])


def _targets(labels: list[Any], task: Task) -> np.ndarray:
    """A column for each class or tag among `labels`, or each number at a spread of one."""
    if labels[0] is None:
        return np.zeros((len(labels), 1))
    if not task.has_classes:
        numbers = np.array(labels, np.float64)
        numbers /= np.abs(numbers).max(axis=0).clip(1e-300)
        return numbers / numbers.std(axis=0).clip(1e-12)
    names = sorted({name for label in labels for name in task.classes_in(label)})
    places = {name: at for at, name in enumerate(names)}
    targets = np.zeros((len(labels), len(names)))
    for row, label in zip(targets, labels, strict=True):
        row[[places[name] for name in task.classes_in(label)]] = 1
    return targets


def _descend(
    start: np.ndarray,
    vectors: np.ndarray,
    owner: np.ndarray,
    targets: Callable[[np.ndarray], np.ndarray],
) -> np.ndarray:
    """Adam on the log weights and log alpha. The result is the mean of the last quarter."""
    random, rows = np.random.RandomState(0), len(vectors)
    point = np.append(start, np.log(_START_ALPHA))
    lowest = np.append(start - LARGEST_FALL, np.log(_ALPHAS[0]))
    highest = np.append(start + np.inf, np.log(_ALPHAS[1]))
    momentum, power = np.zeros((2, len(point)))
    path = []
    for step in range(1, ITERATIONS + 1):
        batch = random.permutation(rows)[:BATCH_ROWS]
        scaled = vectors[batch] * np.exp(point[owner] / 2)
        by_width, by_alpha = _gradient(scaled, targets(batch), np.exp(point[-1]))
        # The prior holds the blocks together, but hardly minds if all of them move as one.
        moved = point[:-1] - start
        prior = (moved - 0.9 * moved.mean()) / PRIOR_WIDTH**2
        gains = np.exp(point[:-1] / 2)
        price = PRICE * SMALL_GAIN * gains / (gains + SMALL_GAIN) ** 2 / 2
        gradient = np.append(np.bincount(owner, by_width) + (prior + price) / rows, by_alpha)
        momentum = 0.7 * momentum + 0.3 * gradient
        power = 0.9 * power + 0.1 * gradient**2
        size = np.sqrt(power / (1 - 0.9**step)) + 1e-5
        point = (point - LEARNING_RATE * momentum / (1 - 0.7**step) / size).clip(lowest, highest)
        path.append(point[:-1])
    return np.mean(path[-ITERATIONS // 4 :], axis=0)


def _gradient(X: np.ndarray, Y: np.ndarray, alpha: float) -> tuple[np.ndarray, float]:
    """Of the loss for one row, by the log weight of each column of X and by log alpha.

    With P = (K + 1 + alpha I)⁻¹ and A = PY, the leave-one-out residuals are A / diag(P).
    """
    rows = len(X)
    if not np.ptp(Y, axis=0).any():
        return np.zeros(X.shape[1]), 0.0
    Y = Y - Y.mean(axis=0)
    halves = np.einsum("ij,ij->i", X, X) / 2
    K = np.exp(X @ X.T - halves - halves[:, None])
    P = np.linalg.inv(K + 1 + alpha * np.eye(rows))
    A, diagonal = P @ Y, P.diagonal()[:, None]
    residuals = A / diagonal
    cross = P @ (residuals / diagonal) @ A.T
    root = P * np.sqrt((residuals**2 / diagonal).sum(axis=1))
    # The derivatives by K of twice each loss.
    left_out = (2 * root @ root.T - cross - cross.T) / (residuals**2).sum()
    likelihood = P / rows - A @ A.T / (A * Y).sum()
    by_kernel = (left_out + likelihood) / 4
    G = by_kernel * K
    return (X * (G @ X)).sum(axis=0) - G.sum(axis=1) @ X**2, alpha * float(np.trace(by_kernel))


def _rounded(logs: np.ndarray) -> list[float]:
    return [float(f"{2 ** (half / 2):.2g}") for half in np.rint(2 * logs / np.log(2)).tolist()]
