"""Which examples go through a network together."""

from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

import numpy as np


class Budget(NamedTuple):
    #: The most tokens in a batch. A picture's rows of pixels and a sound's frames count as tokens.
    tokens: int
    #: The padding that costs as much as one more call would.
    padding: int


#: A small batch stays in a core's cache. The ONNX graph has no mask, so it takes no padding.
CPU = Budget(384, 0)
GPU = Budget(8192, 1024)


def batches(lengths: Sequence[int], budget: Budget) -> Iterator[list[int]]:
    """Positions of examples of like length, the longest first."""
    batch: list[int] = []
    padding = 0
    longest_first = sorted(range(len(lengths)), key=lambda at: -lengths[at])
    for length, run in groupby(longest_first, lengths.__getitem__):
        group = list(run)
        if batch and padding + (lengths[batch[0]] - length) * len(group) > budget.padding:
            yield batch
            batch, padding = [], 0
        for at in group:
            if batch and lengths[batch[0]] * (len(batch) + 1) > budget.tokens:
                yield batch
                batch, padding = [], 0
            batch.append(at)
            padding += lengths[batch[0]] - length
    yield batch


def in_order(results: list[np.ndarray], groups: list[list[int]]) -> np.ndarray:
    """The results of batches, in the order of their examples."""
    return np.concatenate(results)[np.argsort(np.concatenate(groups))]
