"""The controls and the joint fit, each against another library's version."""

import numpy as np
import pytest
from sklearn.linear_model import Ridge
from sklearn.neighbors import NearestCentroid

from gram_mlx.experiment._controls import BackpropHead, NearestMean
from gram_mlx.experiment._joint import BLOCK_ROWS, blocks, fit_joint

N_CLASSES, WIDTH = 6, 12
TASKS = [[4, 1], [0, 5], [3, 2]]


def blobs(n_rows, seed=0):
    """Overlapping classes of unequal sizes, so that small faults change some predictions."""
    centres = np.random.default_rng(99).normal(size=(N_CLASSES, WIDTH))
    rng = np.random.default_rng(seed)
    y = rng.choice(N_CLASSES, n_rows, p=[0.4, 0.2, 0.15, 0.1, 0.1, 0.05])
    return (centres[y] + 2 * rng.normal(size=(n_rows, WIDTH))).astype(np.float32), y


def test_backprop_equals_the_same_loop_in_pytorch():
    torch = pytest.importorskip("torch")
    x, y = blobs(600)
    head = BackpropHead(N_CLASSES, WIDTH, steps=40, seed=0)
    layer = torch.nn.Linear(WIDTH, N_CLASSES)
    for parameter in layer.parameters():
        torch.nn.init.zeros_(parameter)

    for task in TASKS:
        x_task, y_task = x[np.isin(y, task)], y[np.isin(y, task)]
        head.partial_fit(x_task, y_task)
        optimiser = torch.optim.Adam(layer.parameters(), lr=1e-3)
        for rows in head.batches(y_task):
            optimiser.zero_grad()
            logits = layer(torch.from_numpy(x_task[rows]))
            torch.nn.functional.cross_entropy(logits, torch.from_numpy(y_task[rows])).backward()
            optimiser.step()

    expected = torch.cat([layer.weight, layer.bias[:, None]], dim=1).detach().numpy()
    assert np.abs(expected).max() > 0.05
    np.testing.assert_allclose(head.weights, expected, rtol=0, atol=1e-5)


def test_backprop_draws_batches_of_256_with_replacement():
    batches = BackpropHead(N_CLASSES, WIDTH, steps=7, seed=0).batches(np.array([2, 2, 3]))
    assert batches.shape == (7, 256)
    assert set(batches.flat) == {0, 1, 2}


@pytest.mark.parametrize(
    "learner", [BackpropHead(N_CLASSES, WIDTH, steps=20, seed=0), NearestMean(N_CLASSES, WIDTH)]
)
def test_a_control_predicts_only_classes_that_it_was_taught(learner):
    x, y = blobs(600)
    learner.partial_fit(x[np.isin(y, TASKS[0])], y[np.isin(y, TASKS[0])])
    assert set(learner.predict(np.vstack([x, -x, 0 * x]))) == set(TASKS[0])


def test_nearest_mean_equals_scikit_learns():
    (x, y), (queries, _) = blobs(600), blobs(500, seed=1)
    ours = NearestMean(N_CLASSES, WIDTH)
    for rows in np.array_split(np.arange(len(y)), 4):
        ours.partial_fit(x[rows], y[rows])
    assert ours.predict(queries).tolist() == NearestCentroid().fit(x, y).predict(queries).tolist()


def test_joint_fit_equals_scikit_learns_ridge():
    x, y = blobs(2 * BLOCK_ROWS + 1)
    x = x.astype(np.float64)
    batches = [(x[rows], y[rows]) for rows in blocks(len(y))]
    joint = fit_joint(np.tanh, batches, n_components=WIDTH, n_classes=N_CLASSES, alpha=3.0)

    z = np.column_stack([np.tanh(x), np.ones(len(x))])
    ridge = Ridge(alpha=3.0, fit_intercept=False).fit(z, np.eye(N_CLASSES)[y])
    np.testing.assert_allclose(joint.weights, ridge.coef_.T, rtol=0, atol=1e-12)
    scores = ridge.predict(z)
    assert joint.predict(x, balance=0).tolist() == scores.argmax(1).tolist()
    assert joint.predict(x, balance=1).tolist() == (scores / np.bincount(y)).argmax(1).tolist()
