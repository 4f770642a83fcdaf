"""A table's row as one vector: blocks of numbers side by side, each times a fitted gain.

The Gaussian kernel of the whole vector is the product of the blocks' kernels, so a block's weight
says how much a difference in it counts. `encode` uses only IEEE arithmetic and square roots, so
a row gives the same bits on any machine and in any batch.

A row is a dict of cells. A gap is None, a date is ISO text, and a text, picture or sound has
been replaced by its embedding.
"""

import hashlib
import math
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from datetime import datetime
from itertools import combinations
from operator import itemgetter
from typing import Any, cast

import numpy as np

from gram_mlx._engine.features.rounding import round_rows
from gram_mlx._engine.sums.task import Task

Row = dict[str, Any]

#: A number has this many steps, or one for each value if it has at most twice as many values.
STEPS = 16
#: All the columns of numbers share this many steps, and all the categories this many slots.
MAX_STEPS, MAX_SLOTS = 1024, 1536
#: The length of a category's code. It is long if 1% of the sample's cells get no slot, since many
#: new categories are then to be expected.
SHORT_CODE, LONG_CODE = 16, 64
#: A shorter vector is taken for separate measurements.
NARROWEST_EMBEDDING = 32
#: More columns of numbers than this are one block.
MOST_SEPARATE_NUMBERS = 100
#: Up to this many columns of texts, or of pictures, are each compared with the others.
MOST_COMPARED = 4
#: A number is extreme if it lies beyond those of the examples by this many times their range.
EXTREME_RANGES = 2
_LARGEST = 1e150  # Its square is finite.
_EMBEDDING_LEVELS = 2047

DATE_PARTS: dict[str, Callable[[datetime], float]] = {
    "time": lambda date: (date - datetime(1970, 1, 1)).total_seconds(),
    "hour": lambda date: date.hour + date.minute / 60,
    "weekday": datetime.weekday,
    "day": lambda date: date.day,
    "month": lambda date: date.month,
}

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


class WideRow(dict[str, Any]):
    """A row that also has its run of numbers as an array, which is much quicker to use."""

    run: np.ndarray

    @classmethod
    def of(cls, cells: Any, run: np.ndarray) -> "WideRow":
        row = cls(cells)
        row.run = run
        return row

    def copy(self) -> "WideRow":
        return self.of(self, self.run)


@dataclass(frozen=True)
class Block:
    """One view of one column."""

    column: str
    #: A key of `FORMS`.
    form: str
    width: int
    #: The centre and scale of a "line", a list of each for a "run", the edges of "steps", or the
    #: hashes that have "slots".
    points: Sequence[Any] = ()
    #: Which number of the cell: a key of `DATE_PARTS`, a place in a vector, its "cosine" with the
    #: other column, or None for the cell.
    part: str | int | None = None
    #: The block's variance in the first import, and the variance that its gain gives it.
    variance: float = 1.0
    weight: float = 1.0
    #: The further columns of a "run" or a "cosine".
    others: Sequence[str] = ()

    @property
    def gain(self) -> float:
        return math.sqrt(self.weight / self.variance)

    @property
    def has_all_categories(self) -> bool:
        """Whether nearly all cells of the first import got a slot."""
        return self.form == "slots" and self.width == 1 + len(self.points) + SHORT_CODE

    def has_slot(self, category: str) -> bool:
        return _category_hash(category)[:16] in self.points

    def to_json(self) -> dict[str, Any]:
        return {name: value for name, value in asdict(self).items() if name != "others" or value}


def encode(blocks: Sequence[Block], rows: Sequence[Row]) -> np.ndarray:
    """The rows' vectors, as float32."""
    vectors = np.empty((len(rows), sum(block.width for block in blocks)), np.float32)
    start, source, values = 0, None, list[Any]()
    for block in blocks:
        if source != (block.column, block.part, block.others):  # Neighbours read the same values.
            source, values = (block.column, block.part, block.others), _values(block, rows)
        vectors[:, start : start + block.width] = FORMS[block.form](block, values) * block.gain
        start += block.width
    return vectors


def choose_blocks(
    roles: Mapping[str, str], run: Sequence[str], widths: Mapping[str, int], rows: Sequence[Row]
) -> list[Block]:
    """The blocks for columns with these roles, scaled to a sample of rows, and all of weight 1.

    `widths` are those of the embeddings that no row has yet.
    """
    blocks: list[Block] = []
    lines: list[Block] = []
    categories: dict[str, Counter[str]] = {}
    for name in sorted(roles.keys() - set(run)):
        role, cells = roles[name], [row[name] for row in rows if row[name] is not None]
        if role == "category":
            categories[name] = Counter(_category_hash(cell)[:16] for cell in cells)
        elif role in ("number", "boolean"):
            lines.append(Block(name, "line", 1))
        elif role.startswith("date"):
            lines += [Block(name, "line", 1, part=part) for part in DATE_PARTS]
        elif name in widths:
            blocks.append(Block(name, "embedding", widths[name]))
        elif not cells:
            raise ValueError(f"The column {name!r} is empty. Leave it out with `ignore_columns`.")
        elif role == "vector" and len(cells[0]) < NARROWEST_EMBEDDING:
            lines += [Block(name, "line", 1, part=at) for at in range(len(cells[0]))]
        else:
            blocks.append(Block(name, "embedding", len(cells[0])))
    for role in ("text", "picture"):
        alike = sorted(name for name in roles if roles[name] == role)
        pairs = combinations(alike, 2) if len(alike) <= MOST_COMPARED else ()
        lines += [Block(one, "line", 1, part="cosine", others=[other]) for one, other in pairs]
    for line in lines:
        steps = min(STEPS, MAX_STEPS // len(lines))
        blocks += _number_blocks(line, _sorted(_numbers(_values(line, rows))), steps)
    if run:
        block = Block(run[0], "run", len(run), others=run[1:])
        scales = (_centre_and_scale(_sorted(x)) for x in _numbers(_values(block, rows)).T)
        blocks.append(replace(block, points=list(zip(*scales, strict=True))))
        blocks.append(replace(block, form="gap", width=1))
    return blocks + list(_category_blocks(categories))


def _sorted(values: np.ndarray) -> np.ndarray:
    return np.sort(values[~np.isnan(values)]) + 0.0  # Adding zero turns -0.0 into 0.0.


def _centre_and_scale(values: np.ndarray) -> list[float]:
    centre = float(values[len(values) // 2]) if len(values) else 0.0
    scale = float(values.std()) if len(values) and values[0] < values[-1] else abs(centre)
    return [centre, float(f"{scale:.2g}") or 1.0]


def _number_blocks(line: Block, values: np.ndarray, steps: int) -> Iterator[Block]:
    yield replace(line, points=_centre_and_scale(values))
    edges = distinct = np.unique(values)
    if len(distinct) > 2 and steps > 1:
        if len(distinct) > 2 * steps:
            # Quantiles of the rows alone would all be 0 in a column that is mostly 0.
            extra = np.repeat(distinct, max(1, len(values) // len(distinct) // 2))
            pool = np.sort(np.concatenate([values, extra]))
            edges = np.unique(pool[np.arange(steps + 1) * (len(pool) - 1) // steps])
        yield replace(line, form="steps", width=len(edges) - 1, points=edges.tolist())
    if line.part in (None, "time") or isinstance(line.part, int):
        yield replace(line, form="gap")


def _category_blocks(categories: Mapping[str, Counter[str]]) -> Iterator[Block]:
    counts = sorted((n for column in categories.values() for n in column.values()), reverse=True)
    too_rare = counts[MAX_SLOTS] if len(counts) > MAX_SLOTS else 1
    for name, column in categories.items():
        slots = sorted(key for key, count in column.items() if count > too_rare)
        rare = sum(count for count in column.values() if count <= too_rare)
        code = SHORT_CODE if 100 * rare < column.total() else LONG_CODE
        yield Block(name, "slots", 1 + len(slots) + code, slots)


def _values(block: Block, rows: Sequence[Row]) -> list[Any]:
    """What the block takes from each row."""
    if block.others and block.part is None:
        return [cast(WideRow, row).run for row in rows]
    cells, part = list(map(itemgetter(block.column, *block.others), rows)), block.part
    if part is None:
        return cells
    if part == "cosine":
        return [None if a is None or b is None else _cosine(a, b) for a, b in cells]
    if isinstance(part, int):
        return [cell[part] if cell and part < len(cell) else None for cell in cells]
    return [cell and DATE_PARTS[part](datetime.fromisoformat(cell)) for cell in cells]


def _cosine(one: np.ndarray, other: np.ndarray) -> float:
    """Of the rounded directions, whose product is exact."""
    first, second = _directions(np.array([one, other], np.float64)).astype(np.int64)
    return int(first @ second) / _EMBEDDING_LEVELS**2


def _directions(vectors: np.ndarray) -> np.ndarray:
    directions = np.empty(vectors.shape, np.int16)
    round_rows(np.nan_to_num(vectors, copy=False), _EMBEDDING_LEVELS, directions)
    return directions


def _numbers(values: list[Any]) -> np.ndarray:
    """With NaN for gaps."""
    return np.array(values, np.float64).clip(-_LARGEST, _LARGEST)


def _category_hash(category: str) -> str:
    return hashlib.sha256(category.casefold().encode()).hexdigest()


def _line(block: Block, values: list[Any]) -> np.ndarray:
    """The standard score, squashed to within 4 so that an outlier stays near the other rows."""
    centre, scale = np.array(block.points)
    score = np.nan_to_num(_numbers(values) - centre).clip(-1e6 * scale, 1e6 * scale) / scale
    return _squashed(score).reshape(-1, block.width)


def _squashed(score: np.ndarray) -> np.ndarray:
    return score / np.sqrt(1 + score * score / 16)


def limits(blocks: Sequence[Block], extent: np.ndarray) -> np.ndarray:
    """The (2, d) bounds that a vector passes only with an extreme number, or an unheard-of gap.

    `extent` is the least and the greatest of each entry among the examples. A number that is
    already squashed flat gets infinite bounds, as do entries of other kinds.
    """
    gains, half_gaps, start = np.zeros(extent.shape[1]), np.full(extent.shape[1], -np.inf), 0
    for block in blocks:
        if FORMS[block.form] is _line and not isinstance(block.part, str):  # No date or cosine.
            gains[start : start + block.width] = block.gain
        elif block.form == "gap":
            half_gaps[start] = block.gain / 2
        start += block.width
    with np.errstate(all="ignore"):
        low, high = (extent / gains) / np.sqrt(1 - (extent / gains) ** 2 / 16)
        margin = EXTREME_RANGES * np.maximum(high - low, 1)
        bounds = _squashed(np.array([low - margin, high + margin])) * gains
    bounds[1] = np.where(extent[1] < half_gaps, half_gaps, bounds[1])
    return np.where(np.isnan(bounds), [[-np.inf], [np.inf]], bounds)


def _steps(block: Block, values: list[Any]) -> np.ndarray:
    """How far the number is through each interval between two edges: from 0 to 1.

    The squared distance between two numbers is then about the count of edges between them. That
    lets the fit jump at a threshold, as a tree does. Counting from the middle keeps vectors short.
    """
    edges = np.array(block.points, np.float64)
    low, high = edges[:-1], edges[1:]
    passed = (_numbers(values)[:, None].clip(low, high) - low) / (high - low)
    passed[:, : block.width // 2] -= 1
    return np.nan_to_num(passed)


def _gap(block: Block, values: list[Any]) -> np.ndarray:
    return np.isnan(_numbers(values)).reshape(len(values), -1).any(axis=1, keepdims=True)


def _slots(block: Block, values: list[Any]) -> np.ndarray:
    """One-hot, with the first slot for a gap. Other categories get a ±1 code from their hash."""
    slots = {key: at for at, key in enumerate(block.points, 1)}
    length = block.width - 1 - len(slots)
    places = {category: at for at, category in enumerate(dict.fromkeys(values))}
    table = np.zeros((len(places), block.width), np.float32)
    for row, category in zip(table, places, strict=True):
        if category is None:
            row[0] = 1
        elif (digest := _category_hash(category))[:16] in slots:
            row[slots[digest[:16]]] = 1
        else:
            bits = np.unpackbits(np.frombuffer(bytes.fromhex(digest), np.uint8))[-length:]
            row[-length:] = (2.0 * bits - 1) / math.sqrt(length)
    return table[[places[category] for category in values]]


def _embedding(block: Block, values: list[Any]) -> np.ndarray:
    """At unit length, as a model of that column alone would take it. A gap is zero."""
    vectors = np.zeros((len(values), block.width))
    for row, vector in zip(vectors, values, strict=True):
        if vector is not None and len(vector) != block.width:
            raise ValueError(
                f"A vector in {block.column!r} has {len(vector):,} numbers, where "
                f"{block.width:,} are expected. Use one encoder throughout."
            )
        row[:] = 0 if vector is None else np.array(vector, np.float64)
    return _directions(vectors) / _EMBEDDING_LEVELS


FORMS = {
    "line": _line,
    "run": _line,
    "steps": _steps,
    "gap": _gap,
    "slots": _slots,
    "embedding": _embedding,
}


def weigh(
    blocks: Sequence[Block], rows: Sequence[Row], labels: Sequence[Any], task: Task
) -> list[Block]:
    """The blocks with their variances and weights, by automatic relevance determination.

    The weights w set the kernel K = exp(-sum over blocks of w |x - x'|² / 2). They are found by
    gradient descent on the exact kernel ridge fit of small batches. The loss is the mean of the log
    leave-one-out error and the negative log marginal likelihood: the first does better on large
    tables, and the second on small ones.

    Variances and weights are rounded to half an octave, so that two machines agree.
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
