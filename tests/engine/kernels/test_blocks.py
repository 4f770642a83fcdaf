"""What every kernel promises: right panels, a few at a time, and nothing changed by Ctrl-C."""

import json
import weakref

import numpy as np
import pytest
from support import each_backend, needs_mlx, needs_native, run_python, small

from gram_mlx._engine import kernels
from gram_mlx._engine.sums.triangle import cuts


def problem(size, rows):
    X = np.random.default_rng(size).standard_normal((rows, 32))
    feature_map = small(size).fit(X[:1], [0]).feature_map_
    quantised = feature_map.quantise(X)
    return feature_map, quantised, feature_map.features(quantised).astype(float)


@each_backend
@pytest.mark.parametrize("height", [37, 512])
@pytest.mark.parametrize(("before", "after"), [("i4", "i4"), ("i4", "i8"), ("i8", "i8")])
def test_any_panels_get_their_part_and_the_old_ones_stay(backend, height, before, after):
    feature_map, rows, z = problem(1100, 9)
    most = np.iinfo(before).max - (0 if before != after else 10**6)
    old = {cut: np.full((cut[1] - cut[0], cut[1]), most, before) for cut in cuts(1100, height)[::2]}
    block = kernels.select(backend).block(feature_map, rows)
    new = dict(block.added_to(dict(old), 1, np.dtype(after)))
    assert new.keys() == old.keys()
    for (start, stop), panel in new.items():
        assert np.asarray(panel).itemsize == np.dtype(after).itemsize
        assert np.array_equal(panel, most + (z[start:stop] @ z[:stop].T).astype(np.int64))
        assert (old[start, stop] == most).all()


@each_backend
def test_features_and_their_products_at_sizes_that_are_shared_among_cores(backend):
    feature_map, rows, z = problem(4201, 520)
    kernel = kernels.select(backend)
    features = kernel.features(feature_map, rows)
    assert features.dtype == np.int8
    assert np.array_equal(features, z.T)
    assert np.array_equal(kernel.row_products(features, features[:40]), z.T @ z[:, :40])
    assert kernel.features(feature_map, rows[:0]).shape == (0, 4201)
    assert kernel.row_products(features[:3], features[:0]).shape == (3, 0)


@each_backend
def test_old_and_new_panels_are_never_all_alive_together(backend):
    size = 10_000
    feature_map, rows, _ = problem(size, 1)
    old = {(a, b): np.zeros((b - a, b), np.int32) for a, b in cuts(size, 512)}
    whole = sum(panel.size for panel in old.values())
    alive = weakref.WeakValueDictionary(old)
    due, done = dict(old), 0
    block = kernels.select(backend).block(feature_map, rows)
    for (start, stop), _ in block.added_to(due, 1, np.dtype(np.int32)):
        under_way = whole - done - sum(panel.size for panel in due.values())
        assert under_way < whole / 3
        done += old.pop((start, stop)).size
        assert sum(panel.size for panel in alive.values()) - (whole - done) < whole / 3
    assert not due


@needs_mlx
def test_mlx_leaves_the_triangle_on_its_device():
    import mlx.core as mx

    feature_map, rows, _ = problem(40, 5)
    block = kernels.select("mlx").block(feature_map, rows)
    ((_, panel),) = block.added_to({(0, 40): None}, 1, np.dtype(np.int32))
    assert isinstance(panel, mx.array)
    assert panel.dtype == mx.int32


@needs_native
def test_a_real_ctrl_c_in_the_native_threads_changes_nothing():
    code = """
        import copy, json, signal, time
        import numpy as np
        from gram_mlx import GramClassifier

        X = np.random.default_rng(0).standard_normal((35_000, 32))
        y = np.arange(len(X)) % 3
        start = GramClassifier(1100, backend="native").fit(X[:1200], y[:1200])
        digests = {"before": start.digest(), "interrupted": []}
        began = time.perf_counter()
        done = copy.deepcopy(start).partial_fit(X[1200:], y[1200:])
        seconds, digests["after"] = time.perf_counter() - began, done.digest()

        signal.signal(signal.SIGALRM, signal.default_int_handler)
        for share in (0.01, 0.2, 0.4, 0.6, 0.8):
            model = copy.deepcopy(start)
            try:
                signal.setitimer(signal.ITIMER_REAL, share * seconds)
                model.partial_fit(X[1200:], y[1200:])
                signal.setitimer(signal.ITIMER_REAL, 0)
            except KeyboardInterrupt:
                digests["interrupted"].append(model.digest())
        print(json.dumps(digests))
    """
    digests = json.loads(run_python(code))
    assert digests["before"] in digests["interrupted"]
    assert set(digests["interrupted"]) <= {digests["before"], digests["after"]}
