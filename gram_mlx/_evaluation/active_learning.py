"""Which examples are worth labelling, and which can still measure the model afterwards.

The best examples to label are those that the model is unsure of, but leave-one-out on them is far
too low. So it is on any example that guided the choice: nothing like it was picked, since the model
knew it, and leaving it out leaves a hole. A fifth of the examples are therefore a control sample.
They are drawn at random and hidden from the choice, and the audit estimates from them.
"""

import heapq
import math
from dataclasses import replace

import numpy as np

from gram_mlx._engine.features.feature_map import WEIGHT_SIGMA, FeatureMap
from gram_mlx._engine.features.rows import Batch, Rows
from gram_mlx._engine.model import Model

#: One example in this many is in the control sample.
CONTROL_EVERY = 5
#: Candidates for each row that is chosen. This and the next were chosen on validation rows.
CANDIDATES_EACH = 20
#: Two rows at the mean squared distance have a similarity of exp(-this).
_SHARPNESS = 4.0
_MOST_COMPARED = 4096
_MOST_COLUMNS = 1024
#: The proxy is fitted for each call, and only has to rank the pool, so it has few features.
_PROXY_FEATURES = 4000


def is_control(batch: Batch) -> np.ndarray:
    """The random picks of `suggest`, and by their hashes a fifth of what it did not pick at all."""
    hashes = zip(batch.keys, batch.rows.hashes().tolist(), strict=True)
    is_drawn = [(own if key is None else key[0]) % CONTROL_EVERY == 0 for key, own in hashes]
    return (batch.picks == "random") | (np.array(is_drawn, bool) & (batch.picks != "hard"))


def unbiased(batch: Batch) -> np.ndarray:
    """The examples whose leave-one-out results stand for new ones, or else the nearest to that."""
    is_hard = batch.picks == "hard"
    if is_hard.any() and (batch.picks == "random").any():
        return is_control(batch)
    return ~is_hard | is_hard.all()


def with_picks(model: Model, batch: Batch) -> Batch:
    """`batch`, whose rows the model holds, with what `is_control` reads of their kept copies."""
    kept = model.kept()
    if "hard" not in kept.picks:
        return batch
    places = {digest: at for at, digest in enumerate(kept.rows.hashes().tolist())}
    at = np.array([places.get(digest, -1) for digest in batch.rows.hashes().tolist()])
    picks, keys = np.where(at >= 0, [kept.picks[at], kept.keys[at]], [batch.picks, batch.keys])
    return replace(batch, picks=picks, keys=keys)


def proxy(model: Model) -> Model:
    """A model that has not seen the control sample, or `model` if none can be made."""
    with model.lock:
        kept, is_complete = model.kept(), model.keeps_all()
    is_hidden = is_control(kept)
    if not is_complete or is_hidden.all() or not is_hidden.any():
        return model
    whole, size = model.feature_map, min(model.feature_map.size, _PROXY_FEATURES)
    smaller = Model.around(
        model.settings.updated(
            n_components=size, track_rows=False, keep_examples=False, threshold=model.unsure_below
        ),
        replace(whole, weights=whole.weights[:size], phases=whole.phases[:size]),
        model.task,
    )
    smaller.update(kept[:0], kept[~is_hidden], descriptions=model.descriptions)
    return smaller


def certainty(model: Model, rows: Rows) -> tuple[np.ndarray, np.ndarray]:
    """How sure the model is of each row, and the column of its highest score."""
    if not model.task.has_classes:
        # A regressor's variance at a row grows with that row's leverage.
        return -model.leverage(rows), np.zeros(len(rows), np.intp)
    predictor = model.predictor()
    scores = np.pad(predictor.scores(rows), [(0, 0), (0, max(0, 2 - len(predictor.classes)))])
    if model.task.is_exclusive:
        second, first = np.partition(scores, -2, axis=1)[:, -2:].T
        return first - second, scores.argmax(axis=1)
    return np.abs(scores - predictor.threshold).min(axis=1), scores.argmax(axis=1)


def varied(points: np.ndarray, weights: np.ndarray, groups: np.ndarray, n: int) -> list[int]:
    """The indices of `n` points that stand for the rest, the most useful first.

    The least certain rows alone would be a poor choice: they crowd together, and are often noise.
    Many points are compared in parts, which keep those of one of `groups` together.
    """
    order = np.argsort(groups, kind="stable")
    picks = [
        (-gain, int(part[at]))
        for part in np.array_split(order, math.ceil(len(points) / _MOST_COMPARED))
        for gain, at in _facility_location(points[part], weights[part], n)
    ]
    return [at for _, at in sorted(picks)[:n]]


def kernel_points(rows: Rows) -> np.ndarray:
    """The rows in float32, scaled so that the model's kernel is exp(-distance**2 / 2)."""
    scales = rows.steps * (math.tau * WEIGHT_SIGMA / 2**32)
    return rows.directions * scales.astype(np.float32)[:, None]


def narrow_points(feature_map: FeatureMap, rows: Rows) -> np.ndarray:
    """Those points up to a factor. Wide ones are projected at random, which keeps distances."""
    if feature_map.width <= _MOST_COLUMNS:
        return kernel_points(rows)
    return kernel_points(rows) @ feature_map.weights[:_MOST_COLUMNS].T.astype(np.float32)


def _facility_location(points: np.ndarray, weights: np.ndarray, n: int) -> list[tuple[float, int]]:
    """The gain and index of each pick, which adds most to the points' similarity to their nearest.

    A point's gain can only fall as others are picked, so only the best so far is computed again.
    """
    similarity = _similarities(points)
    covered = np.zeros(len(points), np.float32)
    queue = [(-gain, at) for at, gain in enumerate((similarity @ weights).tolist())]
    heapq.heapify(queue)
    picks: list[tuple[float, int]] = []
    while queue and len(picks) < n:
        _, at = heapq.heappop(queue)
        gain = float(np.maximum(similarity[at] - covered, 0) @ weights)
        if queue and gain < -queue[0][0]:
            heapq.heappush(queue, (-gain, at))
        else:
            picks.append((gain, at))
            np.maximum(covered, similarity[at], out=covered)
    return picks


def _similarities(points: np.ndarray) -> np.ndarray:
    points = points - points.mean(axis=0)
    squares = np.square(points).sum(axis=1)
    exponents = points @ points.T
    exponents -= squares / 2
    exponents -= squares[:, None] / 2
    exponents *= _SHARPNESS / (squares.mean() or 1)
    return np.exp(exponents, out=exponents)
