"""Data and small helpers for the tests."""

import copy
import importlib.util
import subprocess
import sys
import textwrap
from contextlib import contextmanager
from pathlib import Path
from unittest import mock

import numpy as np
import pytest

from gram_mlx import GramClassifier
from gram_mlx._engine import kernels

ROOT = Path(__file__).resolve().parents[1]

HAS_MLX = importlib.util.find_spec("mlx") is not None
needs_mlx = pytest.mark.skipif(not HAS_MLX, reason="needs MLX: install the cpu extra")
HAS_NATIVE = kernels.probe_native().kernel is not None
needs_native = pytest.mark.skipif(not HAS_NATIVE, reason="needs the C extension to be built")
# Named outright, because "auto" passes MLX over where it has no GPU.
BACKENDS = ["blas", *(["native"] if HAS_NATIVE else []), *(["mlx"] if HAS_MLX else [])]
each_backend = pytest.mark.parametrize(
    "backend",
    ["blas", pytest.param("native", marks=needs_native), pytest.param("mlx", marks=needs_mlx)],
)


def blobs(classes, rows, spread, seed=0):
    """32 dimensions, with class k centred `spread` along axis k, and unit noise."""
    y = np.repeat(np.arange(classes), rows)
    X = np.random.default_rng(seed).standard_normal((len(y), 32))
    X[np.arange(len(y)), y] += spread
    return X, y


def small(n_components=64, **settings):
    return GramClassifier(n_components, **settings)


@contextmanager
def small_blocks(block_rows=7, panel_rows=5):
    """Shrink blocks and panels, so that a few rows cross many edges."""
    select = kernels.select

    def shrunk(*arguments):
        kernel = copy.copy(select(*arguments))
        kernel.block_rows = block_rows
        return kernel

    with (
        mock.patch("gram_mlx._engine.kernels.select", shrunk),
        mock.patch("gram_mlx._engine.sums.triangle.PANEL_ROWS", panel_rows),
    ):
        yield


@contextmanager
def counting_factorisations():
    """Counts the solves that start from the triangle."""
    from gram_mlx._engine.solve import solver

    with mock.patch.object(solver, "Primal", wraps=solver.Primal) as spy:
        yield spy


def weights_of(classifier):
    return np.c_[np.atleast_2d(classifier.coef_), classifier.intercept_]


def run_python(code, *args):
    """The output of `code`, run in a new process."""
    command = [sys.executable, "-c", textwrap.dedent(code), *map(str, args)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()
