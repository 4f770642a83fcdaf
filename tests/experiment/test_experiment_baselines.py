"""Each baseline against a naive version, written as its paper states it."""

import numpy as np
import pytest
from experiment_support import N_CLASSES, TASKS, WIDTH, blobs, by_task
from scipy.special import softmax
from sklearn.covariance import OAS

from gram_mlx.experiment._heads import BLOCK_ROWS, Acil, RanPac, StreamingLda
from gram_mlx.experiment._trial import fit_logistic, search

ONE_HOT = np.eye(N_CLASSES)


def relu(x, head):
    return np.maximum(x.astype(float) @ head.projection.astype(float), 0)


def ridge_fit(h, y, ridge):
    return np.linalg.solve(h.T @ h + ridge * np.eye(h.shape[1]), h.T @ ONE_HOT[y])


@pytest.mark.parametrize("size", [40, 41])  # The packed triangle has a form for each parity.
def test_acil_equals_the_recursion_of_its_paper(size):
    head = Acil(N_CLASSES, WIDTH, size, seed=0, ridge=3.0)
    inverse, weights = np.eye(size) / 3.0, np.zeros((size, N_CLASSES))
    for x, y in by_task(*blobs(600)):
        h = relu(x, head)
        inverse -= inverse @ h.T @ np.linalg.inv(np.eye(len(h)) + h @ inverse @ h.T) @ h @ inverse
        weights += inverse @ h.T @ (ONE_HOT[y] - h @ weights)
        head.partial_fit(x, y)
        np.testing.assert_allclose(head.weights(), weights, rtol=0, atol=5e-5)
    queries, _ = blobs(300, seed=1)
    assert head.predict(queries).tolist() == (relu(queries, head) @ weights).argmax(1).tolist()


def test_the_ridge_may_change_after_a_task_of_several_blocks():
    x, y = blobs(BLOCK_ROWS + 50)
    head = Acil(N_CLASSES, WIDTH, 30, seed=0, ridge=1.0)
    head.partial_fit(x, y)
    for head.ridge in (10.0, 1000.0):
        expected = ridge_fit(relu(x, head), y, head.ridge)
        np.testing.assert_allclose(head.weights(), expected, rtol=0, atol=5e-5)


@pytest.mark.parametrize("size", [50, 400], ids=["primal", "dual"])
def test_ranpacs_search_equals_seventeen_plain_solves(size):
    x, y = blobs(200)
    head = RanPac(N_CLASSES, WIDTH, size, seed=0)
    head.partial_fit(x, y)
    h = relu(x, head)
    expected = {
        ridge: np.square(h[160:] @ ridge_fit(h[:160], y[:160], ridge) - ONE_HOT[y[160:]]).sum()
        for ridge in 10.0 ** np.arange(-8, 9)
    }
    errors = dict(head.search(x, y))
    assert len(errors) >= 8
    assert errors == pytest.approx({ridge: expected[ridge] for ridge in errors}, rel=1e-2)
    assert min(errors, key=errors.get) == min(expected, key=expected.get)


def test_ranpac_is_ridge_on_all_rows_so_far_at_the_ridge_that_it_chose():
    x, y = blobs(600)
    head = RanPac(N_CLASSES, WIDTH, 100, seed=0)
    for task in by_task(x, y):
        head.partial_fit(*task)
    assert len(head.ridges) == 3
    assert all(100 <= ridge <= 1e5 for ridge in head.ridges)
    expected = ridge_fit(relu(x, head), y, head.ridges[-1])
    np.testing.assert_allclose(head.weights(), expected, rtol=0, atol=1e-5)


def test_a_ridge_below_the_rounding_errors_still_fits_the_rows():
    x, y = blobs(30)
    head = Acil(N_CLASSES, WIDTH, 300, seed=0, ridge=1e-12)
    head.partial_fit(x, y)
    assert head.predict(x).tolist() == y.tolist()


def test_streaming_lda_equals_a_loop_over_single_rows():
    x, y = blobs(600)
    x = x.astype(float)
    # The last task brings more rows of old classes, as a blurry stream does.
    (x_base, y_base), *later = [*by_task(x[:500], y[:500]), (x[500:], y[500:])]
    means, counts = np.zeros((N_CLASSES, WIDTH)), np.bincount(y_base, minlength=N_CLASSES)
    for label in TASKS[0]:
        means[label] = x_base[y_base == label].mean(axis=0)
    covariance = OAS(assume_centered=True).fit(x_base - means[y_base]).covariance_
    head = StreamingLda(N_CLASSES, WIDTH, seed=0, shrinkage=0.3)
    head.partial_fit(x_base, y_base)

    for rows, labels in later:
        head.learn_in_order(rows, labels)
        for row, label in zip(rows, labels, strict=True):
            t, residual = counts.sum(), row - means[label]
            covariance = (t * covariance + t * np.outer(residual, residual) / (t + 1)) / (t + 1)
            means[label] = (counts[label] * means[label] + row) / (counts[label] + 1)
            counts[label] += 1

    np.testing.assert_allclose(head.covariance, covariance, rtol=1e-10, atol=1e-12)
    precision = np.linalg.inv(0.7 * covariance + 0.3 * np.eye(WIDTH))
    offsets = x[:, None] - means
    distances = np.einsum("nci,ij,ncj->nc", offsets, precision, offsets)
    assert head.predict(x).tolist() == distances.argmin(axis=1).tolist()


def test_logistic_equals_plain_gradient_descent():
    x, y = blobs(300)
    design, weights = np.column_stack([x, np.ones(len(x))]), np.zeros((WIDTH + 1, N_CLASSES))
    for _ in range(3000):
        gradient = design.T @ (softmax(design @ weights, axis=1) - ONE_HOT[y])
        gradient[:-1] += weights[:-1] / 0.1
        weights -= 0.2 * gradient / len(y)
    probabilities = fit_logistic(x, y, c=0.1).predict_proba(x)
    np.testing.assert_allclose(probabilities, softmax(design @ weights, axis=1), atol=5e-3)


@pytest.mark.parametrize(
    "head",
    [
        RanPac(N_CLASSES, WIDTH, 50, seed=0),
        Acil(N_CLASSES, WIDTH, 50, seed=0, ridge=0.1),
        StreamingLda(N_CLASSES, WIDTH, seed=0, shrinkage=1e-4),
    ],
)
def test_a_baseline_predicts_only_classes_that_it_was_taught(head):
    x, y = blobs(600)
    head.partial_fit(*by_task(x, y)[0])
    assert set(head.predict(np.vstack([x, -x, 0 * x]))) == set(TASKS[0])


@pytest.mark.parametrize(
    ("score", "tried", "chosen"),
    [
        pytest.param(lambda value: -abs(np.log10(value)), range(-1, 2), 0, id="inside"),
        pytest.param(lambda value: -abs(np.log10(value) - 3), range(-1, 5), 3, id="beyond"),
        pytest.param(lambda value: -value, range(-5, 2), -5, id="at-the-limit"),
        pytest.param(lambda value: 1.0, range(-1, 2), 0, id="flat"),
    ],
)
def test_the_search_widens_until_its_best_is_inside(score, tried, chosen):
    found = search("C", score, first=(-1, 1), limits=(-5, 5))
    assert [row["value"] for row in found["search"]] == [10.0**power for power in tried]
    assert found["chosen"] == 10.0**chosen
