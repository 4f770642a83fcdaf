"""Small data for the tests of the heads."""

import numpy as np

N_CLASSES, WIDTH = 6, 12
TASKS = [[4, 1], [0, 5], [3, 2]]


def blobs(n_rows, seed=0):
    """Overlapping classes of unequal sizes, so that small faults change some predictions."""
    centres = np.random.default_rng(99).normal(size=(N_CLASSES, WIDTH))
    rng = np.random.default_rng(seed)
    y = rng.choice(N_CLASSES, n_rows, p=[0.4, 0.2, 0.15, 0.1, 0.1, 0.05])
    return (centres[y] + 2 * rng.normal(size=(n_rows, WIDTH))).astype(np.float32), y


def by_task(x, y):
    return [(x[np.isin(y, task)], y[np.isin(y, task)]) for task in TASKS]
