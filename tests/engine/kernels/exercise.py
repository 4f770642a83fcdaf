"""Each step of the extension against NumPy, at ragged sizes and with integers at their bounds.

As a script it tries a build of its own, so that a sanitiser can watch. Every array that the C is
given ends where its allocation does.
"""

import importlib.util
import itertools
import sys

import numpy as np

from gram_mlx._engine.features.cosines import cosine_table, look_up
from gram_mlx._engine.features.rounding import round_rows
from gram_mlx._engine.features.rows import row_hashes

random = np.random.default_rng(0)


def packed(native, name, values):
    rows, columns = values.shape
    strips = np.full((-(-rows // 32), -(-columns // 8) * 256), 99, np.int8)
    sums = np.empty(rows, np.int32)
    native.pack(name, values, strips, sums)
    return strips, sums


def product(native, name, left, right, out, sign=1, diagonal=10**9):
    strips, _ = packed(native, name, left)
    native.multiply(name, strips, *packed(native, name, right), out, sign, diagonal)
    return out


def ragged_products(native, name):
    shapes = [
        (0, 3, 5),
        (3, 0, 5),
        (3, 5, 0),
        (1, 1, 1),
        (8, 32, 8),
        (129, 33, 2049),
        (40, 70, 4100),
    ]
    shapes += [(rows, 64 - rows, rows + 250) for rows in range(1, 40, 3)]
    for (rows, columns, length), sign in itertools.product(shapes, (1, -1)):
        left, right = (random.integers(-63, 64, (n, length), np.int8) for n in (rows, columns))
        old = random.integers(-(2**30), 2**30, (rows, columns), np.int32)
        found = product(native, name, left, right, old.copy(), sign)
        assert np.array_equal(found, old + sign * (left.astype(float) @ right.T))


def products_at_the_bounds(native, name):
    longest = (2**31 - 1) // 63**2
    values = np.repeat(np.array([[63], [-63]], np.int8), longest, axis=1)
    found = product(native, name, values, values, np.zeros((2, 2), np.int32))
    assert np.array_equal(found, 63**2 * longest * np.array([[1, -1], [-1, 1]]))
    assert not product(native, name, values, values, found, sign=-1).any()


def the_lower_part_of_a_window(native, name):
    values = random.integers(-63, 64, (101, 9), np.int8)
    right = values[:70].astype(int) @ values.T
    for diagonal in (-40, -1, 0, 7, 31):
        whole = np.zeros((72, 103), np.int32)
        found = product(native, name, values[:70], values, whole[1:-1, 1:-1], 1, diagonal)
        assert np.array_equal(np.tril(found, diagonal), np.tril(right, diagonal))
        assert not np.triu(found, diagonal + 39).any()
        found[...] = 0
        assert not whole.any()


def features(native, name):
    tables = [cosine_table(), cosine_table(), random.integers(-63, 64, 4096, np.int8)]
    tables[1][-1] -= 1  # One entry off, it must be looked up like any other.
    shapes = [(1, 1, 1), (9, 33, 3), (3, 7, 63), (8, 512, 4), (17, 1030, 64), (2, 0, 5), (0, 2, 5)]
    for (size, rows, width), dtype, table in itertools.product(shapes, "bf", tables):
        weights = random.integers(-127, 128, (size, width), np.int8)
        directions = random.integers(-2047, 2048, (rows, width), np.int16)
        weights[:1], directions[:1], directions[1:2] = 127, 2047, -2047
        steps, phases = (random.integers(0, 2**32, n, np.uint32) for n in (rows, size))
        dots = (weights.astype(int) @ directions.T).astype(np.float32)
        right, found, projected = (np.zeros(dots.shape, dtype) for _ in range(3))
        look_up.in_numpy(dots, steps, phases, table, right)
        native.look_up(name, dots, steps, phases, table, found)
        assert np.array_equal(found, right)
        if name.startswith("avx"):
            strips, _ = packed(native, name, directions.view(np.int8))
            native.project(name, weights, strips, steps, phases, table, projected)
            assert np.array_equal(projected, right)


def scores(native, name):
    shapes = [(1, 1, 1), (8, 512, 32), (9, 1031, 161), (3, 0, 5), (0, 4, 5)]
    for classes, size, rows in shapes if name.startswith("avx") else []:
        readout = random.integers(-32767, 32768, (classes, size)).astype(np.float32)
        features, found = random.integers(-63, 64, (size, rows), np.int8), np.ones((classes, rows))
        readout[:1], features[:, :1] = -32767, -63
        native.add_scores(name, readout, features, found)
        assert np.array_equal(found, 1 + readout.astype(float) @ features)


def directions(native, name):
    every_half = np.arange(2**16, dtype=np.uint16).view(np.float16)
    cases = [every_half.reshape(-1, 1), random.permutation(every_half).reshape(-1, 8)]
    for dtype, width in itertools.product((np.float32, np.float64), (1, 7, 67, 384)):
        limits = np.finfo(dtype)
        values = random.uniform(-1, 1, (12, width)).astype(dtype)
        values[:4] *= np.array([[0], [limits.max], [limits.tiny], [limits.smallest_subnormal * 9]])
        values[4:7, -1] = np.nan, np.inf, -np.inf
        values[7] = [2**17, *range(1, width)]  # Ties.
        cases.append(values)
    for values, levels in itertools.product(cases, (2047, 400)):
        right, found = (np.zeros(values.shape, np.int16) for _ in range(2))
        lengths = np.empty(len(values))
        native.round_rows(name, values, levels, found, lengths)
        with np.errstate(all="ignore"):
            assert np.array_equal(lengths, round_rows.in_numpy(values, levels, right), True)
        finite = np.isfinite(values).all(axis=1)
        assert np.array_equal(np.isnan(lengths), ~finite)
        assert np.array_equal(found[finite], right[finite])


def hashes(native, name):
    for width in [*range(1, 132), 384]:
        rows = width % 19
        directions = random.integers(-(2**15), 2**15, (rows, width), np.int16)
        steps, found = random.integers(0, 2**32, rows, np.uint32), np.empty(rows, np.uint64)
        native.hash_rows(name, directions, steps, found)
        assert np.array_equal(found, row_hashes.in_numpy(directions, steps))


def skinny_products(native, name):
    shapes = [(1, 1), (64, 64), (65, 129), (131, 7), (0, 3), (70, 700)]
    kinds = [(np.int8, 2**7, float), (np.int32, 2**31, float), (np.float32, 2**7, np.float32)]
    for shape, (dtype, bound, real), vectors in itertools.product(shapes, kinds, (1, 2, 4, 13)):
        width = vectors * 64 // np.dtype(real).itemsize
        matrix = random.integers(-bound, bound, shape).astype(dtype)
        for transposed, factor in enumerate((matrix, matrix.T)):
            columns = random.integers(-99, 99, (factor.shape[1], width)).astype(real)
            found = np.ones((len(factor), width), real)
            native.add_skinny(name, matrix, transposed, columns, found)
            assert np.array_equal(found, 1 + factor @ columns)


def matrix_vector_products(native, name):
    shapes = [(1, 1), (4, 32), (65, 129), (131, 7), (0, 3)]
    kinds = [(np.int8, 2**7, float), (np.int32, 2**31, float), (np.float32, 2**10, np.float32)]
    kinds.append((float, 2**31, float))
    for shape, (dtype, bound, real) in itertools.product(shapes, kinds):
        matrix = random.integers(-bound, bound, shape).astype(dtype)
        for transposed, factor in enumerate((matrix, matrix.T)):
            vector = random.integers(-99, 99, factor.shape[1]).astype(real)
            found = np.ones(len(factor), real)
            native.add_matvec(name, matrix, transposed, vector, found)
            assert np.array_equal(found, 1 + factor @ vector)


def weights(native, name):
    for seed, count in enumerate([1, 2, 245, 246, 247, 2_000_001]):
        random = np.random.RandomState(seed)
        state, found = np.append(random.get_state()[1], np.uint32(0)), np.empty(count, np.int8)
        native.draw_weights(name, state, 50, found)
        assert np.array_equal(found, np.rint(random.normal(0, 50, count)).clip(-127, 127))
        assert np.array_equal(state, np.append(*random.get_state()[1:3]))


def transposing(native, name):
    for shape in [(1, 1), (8, 8), (7, 9), (64, 16), (131, 77), (0, 3)]:
        values, found = random.integers(-128, 128, shape, np.int8), np.zeros(shape[::-1], np.int8)
        native.transpose(name, values, found)
        assert np.array_equal(found, values.T)


def centring(native, name):
    for shape in [(1, 1), (64, 64), (65, 129), (131, 7)]:
        sums = random.integers(-(2**31), 2**31, shape, np.int32)
        left, right = (random.normal(0, 1e4, length) for length in shape)
        found = np.zeros(shape[::-1], np.float32)
        native.centre(name, sums, 0.1, left, right, found)
        assert np.array_equal(found.T, (sums * 0.1 - np.outer(left, right)).astype(np.float32))


CHECKS = [
    ragged_products,
    products_at_the_bounds,
    the_lower_part_of_a_window,
    features,
    scores,
    directions,
    hashes,
    skinny_products,
    matrix_vector_products,
    weights,
    transposing,
    centring,
]

if __name__ == "__main__":
    spec = importlib.util.spec_from_file_location("_native", sys.argv[1])
    build = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(build)
    for name, check in itertools.product(build.instruction_sets(), CHECKS):
        if (name, check) != ("plain", products_at_the_bounds):  # It takes half a minute here.
            check(build, name)
    print(*build.instruction_sets())
