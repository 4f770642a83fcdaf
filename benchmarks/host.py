"""The host's share of learning: `python -m benchmarks.host`.

A model learns with a device that takes no time. What is left is how long a GPU would wait.
"""

import argparse
import statistics
import time
from collections.abc import Iterator
from contextlib import ExitStack
from typing import Any
from unittest import mock

import numpy as np

from gram_mlx import GramClassifier
from gram_mlx._engine.sums import task

from .data import made_up
from .meter import Meter
from .report import table

PHASES = ["drawing the map", "quantising", "labels", "row hashes"]
REST, TOTAL = "grouping and conversions", "all"


class IdleDevice:
    """A kernel and its block. It takes what it is sent, and computes nothing."""

    block_rows = 4096

    def __init__(self, size: int) -> None:
        self.size = size

    def block(self, feature_map: object, rows: object) -> "IdleDevice":
        return self

    def sums(self, targets: np.ndarray) -> np.ndarray:
        return np.zeros((targets.shape[1], self.size), np.int64)

    def added_to(self, panels: Any, *_: object) -> Iterator[tuple[object, None]]:
        return iter(dict.fromkeys(panels).items())

    def release(self) -> None:
        pass


def learn_once(rows: int, size: int) -> dict[str, float]:
    """Seconds by phase."""
    x, y = made_up(rows, classes=100, seed=1)
    sample = GramClassifier(8).fit(x[:2], y[:2])  # Imports are not the host's share of a fit.
    feature_map = sample.feature_map_
    quantised = feature_map.quantise(x[:2])
    owners: list[Any] = [type(feature_map), type(feature_map), task, type(quantised)]
    meter = Meter()
    with ExitStack() as stack:
        for phase, owner, name in zip(
            PHASES, owners, ["draw", "quantise", "as_labels", "hashes"], strict=True
        ):
            stack.enter_context(meter.watching(phase, owner, name))
        stack.enter_context(
            mock.patch("gram_mlx._engine.kernels.select", return_value=IdleDevice(size))
        )
        started = time.perf_counter()
        GramClassifier(size).fit(x, y)
        total = time.perf_counter() - started
    seconds = {phase: meter[f"{phase}_s"] for phase in PHASES}
    return seconds | {REST: total - sum(seconds.values()), TOTAL: total}


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=50_000)
    parser.add_argument("--components", type=int, default=10_000)
    parser.add_argument("--repeats", type=int, default=5)
    args = parser.parse_args(arguments)
    turns = [learn_once(args.rows, args.components) for _ in range(args.repeats)]
    medians = {phase: statistics.median(turn[phase] for turn in turns) for phase in turns[0]}
    rows = [[phase, f"{seconds:.3f}"] for phase, seconds in medians.items()]
    print(table([f"{args.rows:,} rows", "seconds"], rows))


if __name__ == "__main__":
    main()
