"""The controls, each against another library's version."""

import numpy as np
import pytest
from experiment_support import N_CLASSES, TASKS, WIDTH, blobs
from sklearn.neighbors import NearestCentroid

from gram_mlx.experiment._heads import BackpropHead, NearestMean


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
