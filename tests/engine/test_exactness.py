"""The invariant: the statistics depend on the rows, and on nothing else."""

import numpy as np
import oracle
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from support import BACKENDS, blobs, each_backend, run_python, small, small_blocks, weights_of

from gram_mlx import _doctor as doctor

finite = st.floats(-1e100, 1e100)


@st.composite
def shuffled_batches(draw, rows):
    order = np.array(draw(st.permutations(range(rows))))
    edges = draw(st.sets(st.integers(1, rows), max_size=6))
    return [batch for batch in np.split(order, sorted(edges)) if len(batch)]


@pytest.mark.parametrize("backends", [*([name] for name in BACKENDS), BACKENDS], ids="+".join)
@given(
    X=arrays(float, st.tuples(st.integers(1, 30), st.integers(2, 8)), elements=finite),
    size=st.integers(1, 17),
    gamma=st.floats(1e-3, 1e3),
    scaling=st.sampled_from(["l2", "standard"]),
    data=st.data(),
)
def test_any_order_and_split_give_the_reference_digest(backends, X, size, gamma, scaling, data):
    y = data.draw(arrays(int, len(X), elements=st.integers(-2, 3)))
    with small_blocks():
        classifier = small(size, gamma=gamma, scaling=scaling)
        if scaling == "standard":
            classifier.fit_scaler(blobs(2, 5, 1)[0][:, : X.shape[1]])
        for rows in data.draw(shuffled_batches(len(X))):
            classifier.set_params(backend=data.draw(st.sampled_from(backends)))
            classifier.partial_fit(X[rows], y[rows])
            if data.draw(st.booleans()):
                classifier.digest()  # Sends the waiting rows through this back end.
        assert classifier.digest() == oracle.digest(X, y, *oracle.map_of(classifier))


@each_backend
@given(
    seed=st.integers(0, 2**32 - 1),
    rows=st.integers(1, 15),
    size=st.integers(1, 70),
    alpha=st.floats(1e-4, 10),
    data=st.data(),
)
def test_learning_merging_and_forgetting_give_the_joint_fit(backend, seed, rows, size, alpha, data):
    """With fewer rows than features and with more, and with solves along the way."""
    X, y = blobs(3, rows, 3, seed)
    strangers, _ = blobs(1, 9, 3, seed + 1)
    with small_blocks(block_rows=11, panel_rows=33):
        classifier = small(size, alpha=alpha, backend=backend).fit(strangers, [7] * 9)
        for batch in data.draw(shuffled_batches(len(X))):
            if data.draw(st.booleans()):
                classifier.merge(small(size, backend=backend).fit(X[batch], y[batch]))
            else:
                classifier.partial_fit(X[batch], y[batch]).predict(X[:1])
        weights = weights_of(classifier.forget(strangers, [7] * 9))
    z = oracle.integer_features(X, *oracle.map_of(classifier)) * np.sqrt(2 / size) / 63
    assert np.abs(weights - oracle.ridge(z, y, alpha)).max() < 1e-8


@each_backend
@pytest.mark.parametrize(
    ("size", "rows"),
    [
        (511, 3),
        (512, 40),
        (513, 40),
        (1025, 9),
        (2049, 9),
        (24, 4095),
        (24, 4096),
        (24, 4097),
        (5, 16_385),
    ],
)
def test_real_panel_and_block_edges(backend, size, rows):
    X = np.random.default_rng(size).standard_normal((rows, 32))
    y = np.arange(rows) % 3
    classifier = small(size, backend=backend).fit(X, y)
    assert classifier.digest() == oracle.digest(X, y, *oracle.map_of(classifier))


def worst_case_is_exact(backend):
    """Nearly equal rows hold some features near 63, and so some sums near their bound."""
    random = np.random.default_rng(0)
    X = random.standard_normal(32) + 0.1 * random.standard_normal((9000, 32))
    y = np.zeros(len(X), int)
    classifier = small(48, backend=backend).fit(X, y)
    z = oracle.integer_features(X[:4096], *oracle.map_of(classifier))
    assert (z**2).sum(axis=0).max() > 0.95 * 2**24
    return classifier.digest() == oracle.digest(X, y, *oracle.map_of(classifier))


@each_backend
def test_sums_near_the_float32_bound_are_exact(backend):
    assert worst_case_is_exact(backend)


@pytest.mark.parametrize("backend", sorted({"blas", "mlx"} & set(BACKENDS)))
def test_a_block_too_long_for_float32_would_be_caught(backend):
    with small_blocks(block_rows=8192, panel_rows=512):
        assert not worst_case_is_exact(backend)


@each_backend
@pytest.mark.parametrize("width", [384, 70_000])
def test_rows_along_the_weights_give_the_largest_projections_exactly(backend, width):
    classifier = small(3, backend=backend).fit(np.ones((1, width)), [0])
    weights = classifier.feature_map_.weights.astype(float)
    X, y = np.vstack([weights, -weights, np.eye(1, width), np.zeros(width)]), np.arange(8)
    classifier.fit(X, y)
    dots = classifier.feature_map_.quantise(X).directions.astype(int) @ weights.T
    assert np.abs(dots).max() < 2**24
    assert (np.abs(dots).max() > 0.9 * 2**24) == (width == 70_000)
    assert classifier.digest() == oracle.digest(X, y, *oracle.map_of(classifier))


def test_the_golden_digest_is_the_reference_digest():
    X, y = doctor.fixed_rows(4196, 64)
    classifier = small(600).fit(X[:1], y[:1])
    assert oracle.digest(X, y, *oracle.map_of(classifier)) == doctor.GOLDEN_DIGEST


@pytest.mark.parametrize("backend", sorted({"blas", "native"} & set(BACKENDS)))
@pytest.mark.parametrize("threads", ["1", "3"])
def test_the_thread_count_does_not_matter(backend, threads, monkeypatch):
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", threads)
    code = f"from gram_mlx._doctor import golden_digest; print(golden_digest({backend!r}))"
    assert run_python(code) == doctor.GOLDEN_DIGEST


@given(arrays(float, (9, 3), elements=finite), st.permutations(range(11)))
def test_the_scaler_ignores_the_order_of_its_pool(pool, order):
    pool = np.vstack([pool, [1, 0.0, 0], [2, -0.0, 0]])
    first, second = (small(4, scaling="standard").fit_scaler(p) for p in (pool, pool[order]))
    assert first.digest() == second.digest()


def test_the_digest_follows_the_model_and_not_the_options():
    X, y = blobs(3, 10, 3)
    digest = small().fit(X, y).digest()
    assert small(alpha=5, balance=0, track_rows=False).fit(X, y).digest() == digest
    others = [
        small().fit(X[1:], y[1:]),
        small().fit(X, y[::-1]),
        small().fit(X, y.astype(str)),
        small(gamma=0.6).fit(X, y),
        small(random_state=1).fit(X, y),
        small(scaling="standard").fit(X, y),
    ]
    assert len({digest, *(other.digest() for other in others)}) == 7
