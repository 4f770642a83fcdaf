"""Time learning and forgetting one example, before any solve, in a small model and a large one."""

import argparse
import json
import statistics
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from gram_mlx import Learner

WIDTH, CLASSES, TURNS = 32, 100, 50


def labels_of(task: str, rows: int, random: np.random.Generator) -> Any:
    if task == "tags":
        return list(map(set, random.integers(0, 20, (rows, 3)).tolist()))
    return random.integers(0, CLASSES, rows) if task == "classes" else random.normal(size=rows)


def milliseconds(call: Callable[[], object]) -> float:
    started = time.perf_counter()
    call()
    return 1000 * (time.perf_counter() - started)


def measure(task: str, sizes: list[int], n_components: int) -> dict[str, Any]:
    """The median over turns, which alternate between the models."""
    random, learners = np.random.default_rng(0), {}
    for rows in sizes:
        learners[rows] = Learner(task=task, n_components=n_components)
        X = random.standard_normal((rows, WIDTH), np.float32)
        learners[rows].learn(X, labels_of(task, rows, random), range(rows))
    times: dict[str, dict[int, list[float]]] = {"learn": {}, "forget": {}}
    for turn in range(TURNS):
        x, y = random.normal(size=(1, WIDTH)), labels_of(task, 1, random)
        for rows, learner in learners.items():
            learn = partial(learner.learn, x, y, [f"new {turn}"])
            forget = partial(learner.forget, ids=[turn * (rows // TURNS)])
            times["learn"].setdefault(rows, []).append(milliseconds(learn))
            times["forget"].setdefault(rows, []).append(milliseconds(forget))
    result: dict[str, Any] = {"task": task}
    for name, by_size in times.items():
        small, large = (statistics.median(by_size[rows]) for rows in sizes)
        first = round(by_size[sizes[1]][0], 1)
        result[name] = {"ms": [round(small, 2), round(large, 2)], "ratio": round(large / small, 2)}
        result[name]["first_ms"] = first  # It builds the index.
    return result


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, nargs=2, default=[10_000, 1_000_000])
    parser.add_argument("--components", type=int, default=256)
    args = parser.parse_args()
    for task in ("classes", "tags", "numbers"):
        print(json.dumps(measure(task, args.rows, args.components)))


if __name__ == "__main__":
    main()
