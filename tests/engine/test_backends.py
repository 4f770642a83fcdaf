"""Choosing a back end, and the probe that each must pass."""

import numpy as np
import pytest
from support import HAS_NATIVE, each_backend, needs_native, run_python

from gram_mlx._doctor import GOLDEN_DIGEST
from gram_mlx._engine import kernels
from gram_mlx._engine.features.compiled import instruction_sets
from gram_mlx._engine.features.rows import Rows
from gram_mlx._engine.kernels import ProbeResult, first_exact, probe
from gram_mlx._engine.kernels.blas import BlasBlock, BlasKernel
from gram_mlx._engine.kernels.native import NativeKernel
from gram_mlx._system import device


def keep_bits(values, bits):
    mantissas, exponents = np.frexp(values.astype(float))
    return np.ldexp(np.rint(mantissas * 2**bits), exponents - bits)


class NarrowInputs(BlasKernel):
    """A device that rounds what it multiplies."""

    def __init__(self, bits):
        self.bits = bits

    def block(self, feature_map, rows):
        rounded = keep_bits(rows.directions, self.bits)
        return super().block(feature_map, Rows(rounded, rows.steps))


class Spoiled(BlasKernel):
    """A device that is off by one in a single entry, and only `when` a panel is of some kind."""

    def __init__(self, when):
        self.when = when

    def block(self, feature_map, rows):
        class Block(BlasBlock):
            def added_to(block, panels, sign, dtype):
                for cut, panel in super().added_to(panels, sign, dtype):
                    panel[-1, 0] += self.when(cut=cut, rows=len(rows), sign=sign, dtype=dtype)
                    yield cut, panel

        return Block(feature_map.features(rows))


class NarrowSums(BlasKernel):
    """A device whose accumulator is one bit short."""

    def block(self, feature_map, rows):
        class Block(BlasBlock):
            def added_to(self, panels, sign, dtype):
                for cut, exact in super().added_to(dict.fromkeys(panels), sign, dtype):
                    product = keep_bits(exact, 23).astype(dtype)
                    yield cut, product + (0 if panels[cut] is None else panels[cut])

        return Block(feature_map.features(rows))


class UnsignedTargets(BlasKernel):
    def block(self, feature_map, rows):
        class Block(BlasBlock):
            def sums(self, targets):
                return super().sums(targets.view(np.uint8))

        return Block(feature_map.features(rows))


class LongFloatSums(BlasKernel):
    def row_products(self, left, right):
        return (left.astype(np.float32) @ right.astype(np.float32).T).astype(np.int32)


class Broken(BlasKernel):
    def block(self, feature_map, rows):
        raise RuntimeError("no such kernel")


FAULTS = {
    "inputs narrower than TF32": NarrowInputs(bits=10),
    "a short accumulator": NarrowSums(),
    "the first panel": Spoiled(lambda cut, **_: cut[0] == 0),
    "a ragged panel": Spoiled(lambda cut, **_: cut[1] % 2),
    "a short block": Spoiled(lambda rows, **_: 1 < rows < 200),
    "a single row": Spoiled(lambda rows, **_: rows == 1),
    "subtraction": Spoiled(lambda sign, **_: sign < 0),
    "int64 panels": Spoiled(lambda dtype, **_: dtype == np.int64),
    "negative targets": UnsignedTargets(),
    "long row products": LongFloatSums(),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_the_probe_finds_a_fault_in(fault):
    assert not probe.is_exact(FAULTS[fault], probe.SMALL)


@pytest.mark.parametrize("kernel", [NarrowInputs(bits=11), Spoiled(lambda **_: False)])
def test_the_probe_passes_what_is_exact(kernel):
    assert probe.is_exact(kernel, probe.SMALL)


def test_the_probe_for_a_gpu_tells_exact_from_narrow():
    assert probe.is_exact(kernels.select("native" if HAS_NATIVE else "blas"), probe.REAL)
    assert not probe.is_exact(NarrowSums(), probe.REAL)


@pytest.mark.parametrize("name", instruction_sets())
def test_every_instruction_set_passes_the_probe(name):
    assert probe.is_exact(NativeKernel(name), probe.SMALL)


def test_a_kernel_that_fails_the_probe_gives_way_to_the_next():
    exact = BlasKernel()
    assert first_exact([NarrowSums(), Broken(), exact], probe.SMALL, "It").kernel is exact


@pytest.mark.parametrize(("kernel", "cause"), [(NarrowSums, "not exact"), (Broken, "no such")])
def test_auto_warns_of_a_back_end_that_fails_and_takes_the_next(monkeypatch, kernel, cause):
    monkeypatch.setattr(kernels, "probe_native", lambda: first_exact([kernel()], probe.SMALL, "It"))
    with pytest.warns(UserWarning, match=cause):
        assert kernels.select("auto").name == "blas"


@pytest.mark.filterwarnings("error")
def test_a_back_end_that_is_merely_absent_draws_no_warning(monkeypatch):
    monkeypatch.setattr(kernels, "probe_native", lambda: ProbeResult(reason="It was not built"))
    assert kernels.select("auto").name == "blas"


@each_backend
def test_a_setting_gives_its_kernel(backend):
    assert kernels.select(backend).name == backend


@needs_native
def test_auto_is_native_in_its_fastest_instruction_set_unless_there_is_a_gpu():
    gpu = device.has_gpu()
    large = kernels.GPU_START_WORK
    assert kernels.on_gpu("auto", large) == gpu
    assert not kernels.on_gpu("native", large)
    assert kernels.select("auto", large).name == ("mlx" if gpu else "native")
    assert kernels.select("auto").name == "native"
    assert kernels.select("native").instructions == instruction_sets()[0]


def test_with_numpy_alone_auto_gives_the_same_bits_and_the_others_name_a_remedy():
    code = """
        import sys, warnings
        warnings.simplefilter("error")
        sys.modules["mlx"] = sys.modules["gram_mlx._native"] = None
        import numpy as np, gram_mlx
        from gram_mlx._doctor import golden_digest
        print(golden_digest("auto"))
        print(gram_mlx.GramClassifier(64).fit(np.eye(32), range(32)).predict(np.eye(32))[5])
        for backend in ("mlx", "native"):
            try:
                gram_mlx.GramClassifier(64, backend=backend).fit(np.eye(32), range(32))
            except (ImportError, RuntimeError) as error:
                print(error)
    """
    digest, predicted, no_mlx, no_native = run_python(code).splitlines()
    assert (digest, predicted) == (GOLDEN_DIGEST, "5")
    assert "[cpu]" in no_mlx
    assert "Install a C compiler" in no_native
    assert 'backend="blas"' in no_native
