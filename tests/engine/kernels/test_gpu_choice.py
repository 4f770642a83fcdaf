"""When `backend="auto"` goes to the GPU. MLX's CPU device stands in for one where there is none."""

import warnings
from unittest import mock

import numpy as np
import pytest
from support import blobs, needs_mlx, run_python, small

from gram_mlx._engine import kernels
from gram_mlx._engine.kernels import GPU_JOB_WORK, GPU_START_WORK, ProbeResult
from gram_mlx._system import device

pytestmark = needs_mlx


@pytest.fixture(autouse=True)
def _a_new_process_with_a_gpu(monkeypatch):
    monkeypatch.setattr(kernels, "_work_counter", kernels.WorkCounter())
    monkeypatch.setattr(device, "has_gpu", lambda: True)
    monkeypatch.setattr(device, "_failures", [])


def goes_to_gpu(work):
    return kernels.select("auto", work).name == "mlx"


def test_one_large_job_starts_it_and_then_middling_ones_go_there_too():
    assert not goes_to_gpu(GPU_JOB_WORK)
    assert kernels.scorer("auto", GPU_JOB_WORK) is None
    assert goes_to_gpu(GPU_START_WORK)
    assert goes_to_gpu(GPU_JOB_WORK)
    assert kernels.scorer("auto", GPU_JOB_WORK).name == "mlx"
    assert not goes_to_gpu(GPU_JOB_WORK / 2)


def test_a_stream_of_middling_jobs_starts_it_and_one_of_tiny_jobs_does_not():
    assert not any(goes_to_gpu(GPU_JOB_WORK / 2) for _ in range(1000))
    assert [goes_to_gpu(GPU_START_WORK / 4) for _ in range(5)] == [False] * 3 + [True] * 2


@pytest.mark.parametrize(("backend", "on_gpu"), [("mlx", True), ("blas", False)])
def test_a_named_back_end_is_used_whatever_the_work(backend, on_gpu):
    assert [kernels.on_gpu(backend, work) for work in (1, GPU_START_WORK)] == [on_gpu] * 2


def test_a_gpu_that_fails_its_probe_gives_way_with_a_warning(monkeypatch):
    monkeypatch.setattr(kernels, "probe_mlx", lambda: ProbeResult(reason="It is off", failed=True))
    with pytest.warns(UserWarning, match="It is off"):
        assert not goes_to_gpu(GPU_START_WORK)


def test_a_scorer_that_fails_its_probe_gives_way_with_one_warning(monkeypatch):
    monkeypatch.setattr(
        kernels, "probe_scorer", lambda: ProbeResult(reason="It is off", failed=True)
    )
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        assert [kernels.scorer("auto", GPU_START_WORK) for _ in range(3)] == [None] * 3
    assert [str(each.message) for each in caught] == [
        "It is off. The CPU takes over, and gives the same results."
    ]


@pytest.mark.parametrize("rows", [350, 400], ids=["dual", "primal"])
def test_a_fit_that_pays_learns_solves_and_predicts_there(monkeypatch, rows):
    from gram_mlx._engine.kernels.mlx import MlxKernel

    X, y = blobs(3, rows, 3)
    host = small(1100, backend="blas").fit(X, y)
    monkeypatch.setattr(kernels, "GPU_JOB_WORK", 1e7)
    monkeypatch.setattr(kernels, "GPU_START_WORK", 1e8)
    kernels.probe_scorer()  # The probes would count as uses.
    for name in ("_features", "times"):
        spy = mock.create_autospec(getattr(MlxKernel, name), side_effect=getattr(MlxKernel, name))
        monkeypatch.setattr(MlxKernel, name, spy)

    model = small(1100).fit(X, y)
    np.testing.assert_allclose(model.coef_, host.coef_, rtol=0, atol=1e-8)
    assert MlxKernel._features.called
    assert model._model.solution.method == "gpu float32"
    assert np.array_equal(model.predict(X), host.predict(X))
    assert MlxKernel.times.called
    assert model.digest() == host.digest()


def test_small_commands_never_import_mlx(tmp_path):
    X, y = blobs(3, 100, 3)
    np.savez(tmp_path / "rows.npz", x=X, y=y)
    code = """
        import os, sys
        from gram_mlx._cli import main
        os.chdir(sys.argv[1])
        for line in ["learn m rows.npz", "predict m rows.npz", "audit m", "forget m --label 2"]:
            assert main(line.split()) == 0
        print("mlx" in sys.modules)
    """
    assert run_python(code, tmp_path).endswith("False")
