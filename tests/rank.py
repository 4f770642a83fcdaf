"""One rank of test_distributed.py: runs each scenario named, and prints what came of it."""

import json
import os
import signal
import sys
import threading
import time
import warnings
from dataclasses import replace

import mlx.core as mx
import numpy as np
from support import blobs, small

from gram_mlx import GramRegressor, GramTagger, Learner, distributed

X, y = blobs(6, 10, 3)
LABELS = np.array(["ant", "bee", "cat", "dog", "élan", "zebra crossing"])[y]
SIZE = 520  # Two panels.


def shard(rank, ranks):
    return np.array_split(np.arange(len(X)), [25, 33][: ranks - 1])[rank]


def targets(scenario):
    if scenario == "tags":
        return np.array([[label, "odd"][: 1 + row % 2] for row, label in enumerate(LABELS)], object)
    return X[:, :2] * 10.0 ** y[:, None] if scenario == "numbers" else LABELS


def estimator(scenario):
    kind = {"tags": GramTagger, "numbers": GramRegressor}[scenario]
    return kind(SIZE, keep_examples=True)


def doubled(times):
    """One row, 2 ** times over. Its sums fit in int32 up to 19."""
    model = small(64, track_rows=False).fit(X[:1], LABELS[:1])
    model.digest()
    for _ in range(times):
        model.merge(model)
    return model


def with_inputs(rows, keeps):
    """As a Learner's estimator, which holds the texts that the rows came from if it `keeps`."""
    classifier = small(keep_examples=True).fit(X[rows[:1]], LABELS[rows[:1]])
    model = classifier._model
    model.forget(model.kept())
    model.configure(keep_inputs=keeps)
    texts = np.array([f"row {row}" if keeps else None for row in rows], object)
    model.add(replace(model.batch(X[rows], LABELS[rows]), inputs=texts))
    return classifier


class RowNumbers:
    tag = "row numbers"

    def encode(self, texts):
        return X[list(map(int, texts))]


def described(rows, descriptions):
    learner = Learner(RowNumbers(), n_components=64, scaling="l2", tune=False, cache=False)
    learner.describe(descriptions)
    if len(rows):
        learner.learn(list(map(str, rows)), LABELS[rows])
    return learner.estimator


def model_for(scenario, rank, ranks):
    rows = shard(rank, ranks)
    last = rank == ranks - 1
    if scenario == "descriptions":  # One is on every rank, and the last has no examples.
        return described([] if last else rows, {"ant": "0", f"class {rank}": str(50 + rank)})
    if scenario in ("tags", "numbers"):
        return estimator(scenario).fit(X[rows], targets(scenario)[rows])
    if scenario in ("all keep inputs", "one keeps none"):
        return with_inputs(rows, scenario == "all keep inputs" or not last)
    if scenario == "past int32":
        return doubled(19)
    if scenario == "another task" and last:
        return estimator("numbers").fit(X, y)
    model = small(SIZE, backend=["blas", "mlx"][rank % 2], track_rows=scenario != "untracked")
    if scenario == "one rank has it all":
        model.set_params(scaling="standard")
        return model.fit(X, LABELS) if last else model
    if scenario == "nobody has rows":
        return model
    if scenario == "another size" and last:
        model.set_params(n_components=SIZE + 1)
    if scenario == "another scaler":
        model.set_params(scaling="standard")
    if scenario == "shared rows":
        rows = slice(5)
    model.fit(X[rows], y[rows] if scenario == "another label type" and last else LABELS[rows])
    if scenario == "a bad setting" and last:
        model.set_params(gamma=-1)
    return model


def die_at_the_second_panel():
    real, calls = distributed.Peers.sum, iter(range(100))
    distributed.Peers.sum = lambda *args: os._exit(1) if next(calls) == 2 else real(*args)


def thread_count():
    """Those of MLX too, which Python does not know of. Only Linux lists them."""
    return len(os.listdir("/proc/self/task")) if os.path.isdir("/proc/self/task") else 0


def main():
    signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job ignores it.
    group = mx.distributed.init(strict=True)
    rank, ranks = group.rank(), group.size()
    results = {}
    for scenario in sys.argv[1:]:
        model = model_for(scenario, rank, ranks)
        if scenario == "a peer dies" and rank == ranks - 1:
            die_at_the_second_panel()
        result = results[scenario] = {"before": hasattr(model, "feature_map_") and model.digest()}
        if scenario == "a peer stalls" and rank == ranks - 1:
            time.sleep(600)
        elif scenario == "a peer stalls":
            threading.Timer(1, os.kill, (os.getpid(), signal.SIGINT)).start()
        threads = thread_count()
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            try:
                distributed.all_merge(model)
                result["new_threads"] = thread_count() - threads
                result["predicted"] = model.predict(X).tolist()
                known = model.track_rows and model.has_learned(X, targets(scenario)).sum()
                result["known"], result["kept"] = int(known), len(model._model.kept())
                result["inputs"] = sorted(filter(None, model._model.kept().inputs))
            except (ValueError, ConnectionError, KeyboardInterrupt) as error:
                result["error"] = f"{type(error).__name__}: {error}"
        result["warnings"] = [str(warning.message) for warning in caught]
        result["after"] = hasattr(model, "feature_map_") and model.digest()
    print(json.dumps(results))


if __name__ == "__main__":
    main()
