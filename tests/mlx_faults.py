"""Real failures on MLX's CPU device, which MLX reports as it does those of a GPU."""

from contextlib import contextmanager
from itertools import count
from types import SimpleNamespace
from unittest.mock import patch

import mlx.core as mx

from gram_mlx._system import device


def spoiled(array):
    """A lazy array that fails as it is evaluated, and then holds garbage."""
    failure = mx.linalg.inv(mx.zeros((2, 2)), stream=mx.cpu)[0, 0]
    return array + (mx.isnan(failure) + 1000).astype(array.dtype)


@contextmanager
def failing(*numbers, onward=False):
    """Spoil the matrix products of these numbers, from 0, or with `onward` all later ones too.

    It yields a record whose `products` counts those so far, so `failing()` tells how many there
    are. The process forgets afterwards that its GPU has failed.
    """
    record, counter = SimpleNamespace(products=0), count()

    def spoiling(product):
        def call(*args, **kwargs):
            number, result = next(counter), product(*args, **kwargs)
            record.products = number + 1
            fails = number in numbers or (onward and number > min(numbers))
            return spoiled(result) if fails else result

        return call

    with (
        patch.object(mx.array, "__matmul__", spoiling(mx.array.__matmul__)),
        patch.object(mx, "addmm", spoiling(mx.addmm)),
        patch.object(device, "_failures", []),
    ):
        yield record
