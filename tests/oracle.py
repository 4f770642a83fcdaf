"""The model as docs/file-format.md defines it, in int64 and float64, sharing no product code."""

import hashlib
import json
import math
import struct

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
    # Exact: float64 holds every integer below 2**53.
    gram = (z.T.astype(float) @ z.astype(float)).astype(np.int64)
    y = np.asarray(y)
    labels, counts = np.unique(y, return_counts=True)
    map_parts = [
        struct.pack("<qqd", *weights.shape, gamma),
        weights,
        phases,
        table,
        *(scaler or ()),
    ]
    parts = [
        b"gram-mlx digest 1\n",
        hashlib.sha256(b"".join(map(bytes, map_parts))).digest(),
        json.dumps(
            list(zip(labels.tolist(), counts.tolist(), strict=True)), separators=(",", ":")
        ).encode(),
        *(z[y == label].sum(axis=0) for label in labels),
        gram[np.tril_indices(len(gram))],
    ]
    return hashlib.sha256(b"".join(map(bytes, parts))).hexdigest()


def map_of(classifier):
    """The stored feature map, as the trailing arguments of the functions above."""
    stored = classifier.feature_map_
    scaler = stored.scaler and (stored.scaler.mean, stored.scaler.gain)
    return stored.weights, stored.phases, stored.table, stored.gamma, scaler


def ridge(features, y, alpha):
    """One-shot ridge on [features, 1], as a least-squares problem: (C, R + 1)."""
    z = np.c_[features, np.ones(len(features))]
    targets = np.asarray(y)[:, None] == np.unique(y)
    stacked = np.vstack([z, math.sqrt(alpha) * np.eye(z.shape[1])])
    padded = np.vstack([targets, np.zeros((z.shape[1], targets.shape[1]))])
    return np.linalg.lstsq(stacked, padded, rcond=None)[0].T
