"""The model of docs/reference/file-format.md, in int64 and float64, sharing no product code."""

import hashlib
import json
import math
import struct
from fractions import Fraction

import numpy as np


def quantise(x, weights, gamma, scaler=None):
    """One row's direction and step."""
    longest = math.sqrt(max(1, (weights.astype(np.int64) ** 2).sum(axis=1).max()))
    levels = min(2047, math.floor((2**24 - 1) / longest - math.sqrt(len(x)) / 2))
    u = [float(value) for value in x]
    if scaler:
        u = [(value - mean) * gain for value, mean, gain in zip(u, *scaler, strict=True)]
    largest = max(map(abs, u))
    grid = [round(value / (largest or 1) * 2**16) for value in u]
    norm = math.sqrt(sum(value * value for value in grid))
    step = math.sqrt(2 * gamma) / (levels * 32) / math.tau * 2**32
    if scaler:
        step *= largest * norm / 2**16
    return [round(value * (levels / (norm or 1))) for value in grid], round(step) % 2**32


def integer_features(X, weights, phases, table, gamma, scaler=None):
    directions, steps = zip(*(quantise(x, weights, gamma, scaler) for x in X), strict=True)
    dots = np.array(directions, np.int64) @ weights.T.astype(np.int64)
    angles = (dots * np.array(steps, np.int64)[:, None] + phases) % 2**32
    return table[angles // 2**20].astype(np.int64)


def digest(X, y, weights, phases, table, gamma, scaler=None):
    z = integer_features(X, weights, phases, table, gamma, scaler)
    y = np.asarray(y)
    labels, counts = np.unique(y, return_counts=True)
    contents = list(zip(labels.tolist(), counts.tolist(), strict=True))
    sums = [z[y == label].sum(axis=0) for label in labels]
    return _hashed(z, contents, sums, weights, phases, table, gamma, scaler)


def digest_of_tags(X, tags, *feature_map):
    names = sorted({tag for row in tags for tag in row})
    columns = {name: [int(name in row) for row in tags] for name in names}
    counts = [(name, sum(column)) for name, column in columns.items()]
    return _digest_of_columns(X, "tags", counts, columns, feature_map)


def digest_of_numbers(X, targets, *feature_map):
    columns = {}
    for row, values in enumerate(targets):
        for target, value in enumerate(values):
            whole, place = int(abs(Fraction(value)) * 64**179), -179
            while whole:
                whole, limb = divmod(whole, 64)
                if limb:
                    column = columns.setdefault((target, place), [0] * len(X))
                    column[row] = limb if value > 0 else -limb
                place += 1
    counts = [(target, len(X)) for target in range(len(targets[0]))]
    return _digest_of_columns(X, "numbers", counts, columns, feature_map)


def _digest_of_columns(X, task, counts, columns, feature_map):
    z = integer_features(X, *feature_map)
    with_ones = np.c_[z, np.ones(len(z), np.int64)]
    sums = {key: np.array(columns[key]) @ with_ones for key in sorted(columns)}
    sums = {key: values for key, values in sums.items() if values.any()}
    contents = [task, counts, list(sums)]
    return _hashed(z, contents, [with_ones.sum(axis=0), *sums.values()], *feature_map)


def _hashed(z, contents, sums, weights, phases, table, gamma, scaler):
    # Exact: float64 holds every integer below 2**53.
    gram = (z.T.astype(float) @ z.astype(float)).astype(np.int64)
    sizes = struct.pack("<qqd", *weights.shape, gamma)
    parts = [
        b"gram-mlx digest 1\n",
        hashlib.sha256(
            b"".join(map(bytes, [sizes, weights, phases, table, *(scaler or ())]))
        ).digest(),
        json.dumps(contents, separators=(",", ":")).encode(),
        *sums,
        gram[np.tril_indices(len(gram))],
    ]
    return hashlib.sha256(b"".join(map(bytes, parts))).hexdigest()


def map_of(classifier):
    """The stored feature map, as the trailing arguments of the functions above."""
    stored = classifier.feature_map_
    scaler = stored.scaler and (stored.scaler.mean, stored.scaler.gain)
    return stored.weights, stored.phases, stored.table, stored.gamma, scaler


def ridge(features, y, alpha):
    """One-shot ridge on [features, 1] for one class a row: (C, R + 1)."""
    return least_squares(features, np.asarray(y)[:, None] == np.unique(y), alpha)


def least_squares(features, targets, alpha, penalise_bias=True):
    z = np.c_[features, np.ones(len(features))]
    penalty = np.diag([math.sqrt(alpha)] * features.shape[1] + [math.sqrt(alpha) * penalise_bias])
    padded = np.vstack([targets, np.zeros((z.shape[1], targets.shape[1]))])
    return np.linalg.lstsq(np.vstack([z, penalty]), padded, rcond=None)[0].T
