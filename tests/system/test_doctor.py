"""What `gram-mlx doctor` reports, with MLX's CPU device in the place of a GPU if need be."""

import json
from contextlib import nullcontext
from importlib.util import find_spec
from unittest import mock

import numpy as np
import pytest
from support import needs_mlx, run_python

from gram_mlx import _doctor as doctor
from gram_mlx._cli.doctor import in_words
from gram_mlx._engine import kernels
from gram_mlx._system import device
from gram_mlx.encoders import TextEncoder
from gram_mlx.encoders._base import HubEncoder


@pytest.fixture(scope="module", autouse=True)
def _no_encoder_is_cached():
    uncached = mock.patch("huggingface_hub.try_to_load_from_cache", return_value=None)
    with uncached if find_spec("huggingface_hub") else nullcontext():
        yield


@pytest.fixture(scope="module")
def report():
    return json.loads(json.dumps(doctor.examine(size=100)))


@pytest.fixture
def untimed(monkeypatch):
    """Every back end passes at once, which leaves the checks after them."""
    passed = {"exact": True, "phases": {}, "n_components": 1, "solver": "float64"}
    monkeypatch.setattr(doctor, "_examine", lambda *_: passed)
    monkeypatch.setattr("gram_mlx._cli.doctor.table", lambda *_, **__: "")


def fail(*_, **__):
    raise RuntimeError("[metal] the device was lost")


def test_every_back_end_has_a_rate_for_every_phase(report):
    assert report["ok"]
    assert {*report["backends"], *report["absent"]} >= {"blas", "native", "mlx"}
    for name, backend in report["backends"].items():
        assert list(backend["phases"]) == ["features", "accumulation", "solve", "predict"]
        assert all(phase["rows_per_second"] > 0 for phase in backend["phases"].values())
        assert name == "blas" or backend["same_answers"]
        assert f"{backend['phases']['predict']['rows_per_second']:,}" in in_words(report)


def test_the_released_keys_stay(report):
    assert {"hardware", "auto", "backends", "ok"} <= set(report)
    assert set(report["hardware"]) >= {"processor", "cores", "memory_gb", "system", "versions"}
    for backend in report["backends"].values():
        assert {"device", "exact", "digest", "n_components", "rows_per_second"} <= set(backend)


def test_the_instruction_set_is_named(report):
    if not (kernel := kernels.probe_native().kernel):
        pytest.skip("needs the C extension")
    assert report["backends"]["native"]["instruction_set"] == kernel.instructions
    assert f"native on cpu: golden digest ok, with {kernel.instructions}" in in_words(report)


def test_an_extension_that_was_not_built_is_said_and_is_no_fault():
    code = """
        import sys
        sys.modules["gram_mlx._native"] = sys.modules["mlx"] = None
        sys.modules["huggingface_hub"] = None
        from gram_mlx._cli.doctor import in_words
        from gram_mlx._doctor import examine
        report = examine(size=100)
        print(in_words(report), report["ok"])
    """
    printed = run_python(code)
    assert "native: The C extension was not built" in printed
    assert "mlx: not installed" in printed
    assert "text encoder: not checked, since the extra" in printed
    assert printed.endswith('backend="auto" uses blas True')


def test_a_failed_probe_is_a_fault(monkeypatch):
    failed = kernels.ProbeResult(reason="It is not exact", failed=True)
    monkeypatch.setattr(kernels, "probe_native", lambda: failed)
    monkeypatch.setattr(device, "has_mlx", lambda: False)
    report = doctor.examine(size=100)
    assert (report["ok"], report["auto"]) == (False, "blas")
    assert "native on cpu: It is not exact" in in_words(report)


@needs_mlx
def test_the_solves_and_the_scorer_run_on_mlx_and_agree_with_the_cpu(report):
    assert list(report["checks"]) == ["dual solve", "primal solve", "scoring"]
    for name, check in report["checks"].items():
        assert check["device"].startswith("mlx")
        assert 0 < check["difference"] < 1e-8
        assert f"{name} on {check['device']}: ok" in in_words(report)
    reason = "has not been downloaded" if find_spec("huggingface_hub") else "the extra [encoders]"
    assert reason in report["absent"]["text encoder"]


@needs_mlx
def test_a_solve_and_a_scorer_that_fail_are_faults(untimed, monkeypatch):
    monkeypatch.setattr("gram_mlx._engine.solve.mlx_cholesky.MlxCholesky.__init__", fail)
    monkeypatch.setattr("gram_mlx._engine.kernels.mlx.MlxKernel.times", fail)
    monkeypatch.setattr(kernels, "probe_scorer", kernels.probe_scorer.__wrapped__)
    report = doctor.examine()
    assert not report["ok"]
    for name in ("dual solve", "primal solve", "scoring"):
        assert "the device was lost" in report["checks"][name]["error"]
    assert in_words(report).count("FAILED") == 3


def test_an_mlx_that_breaks_as_it_starts_is_reported_and_not_raised(untimed, monkeypatch):
    monkeypatch.setattr(device, "has_mlx", fail)
    report = doctor.examine()
    assert not report["ok"]
    assert "mlx on unknown: [metal] the device was lost" in in_words(report)


@needs_mlx
def test_a_gpu_that_a_sandbox_hides_is_absent(untimed, monkeypatch):
    import mlx.core as mx

    monkeypatch.setattr(mx, "default_device", lambda: mx.Device(mx.gpu))
    monkeypatch.setattr(mx, "device_count", lambda device: 0)
    monkeypatch.setattr(kernels, "probe_mlx", kernels.probe_mlx.__wrapped__)
    report = doctor.examine()
    assert report["ok"]
    assert report["auto"] != "mlx"
    assert "sees no GPU" in report["absent"]["mlx"]


@needs_mlx
@pytest.mark.parametrize(
    ("error", "verdict"), [(0, "ok"), (0.1, "WRONG"), (float("nan"), "FAILED")]
)
def test_a_cached_encoder_is_compared_with_the_cpu(untimed, monkeypatch, error, verdict):
    def cached(name, file):
        return "a path" if "MiniLM" in name or "e5" in name else None

    def encode(self, texts):
        devices.append(self.device)
        return np.ones((len(texts), 8)) + (error if len(devices) == 1 else 0)

    devices = []
    pytest.importorskip("huggingface_hub")
    monkeypatch.setattr("huggingface_hub.try_to_load_from_cache", cached)
    monkeypatch.setattr(device, "has_gpu", lambda: True)
    monkeypatch.setattr(doctor, "_compare_mlx", lambda device: {})
    monkeypatch.setattr(
        HubEncoder, "__init__", lambda self, name, revision, device: setattr(self, "device", device)
    )
    monkeypatch.setattr(TextEncoder, "encode", encode)
    report = doctor.examine()
    assert f"text encoder on mlx: {verdict}" in in_words(report)
    assert report["ok"] == (verdict == "ok")
    assert devices == ["mlx", "cpu"]


@pytest.mark.parametrize(
    ("processor", "system", "reason"),
    [
        ("Apple M2", "Darwin x86_64", "Rosetta"),
        ("Apple M2", "Darwin arm64", "macOS 14"),
        ("Intel(R) Core(TM) i9", "Darwin x86_64", "Apple Silicon"),
        ("AMD EPYC", "Linux x86_64", "cuda13 extra"),
    ],
)
def test_why_there_is_no_mlx(processor, system, reason):
    assert reason in doctor.why_no_mlx({"processor": processor, "system": system})


def test_two_builds_of_mlx_are_warned_of():
    assert doctor.clashes(["mlx-cpu"]) == []
    assert "mlx-cpu and mlx-cuda-13 write" in doctor.clashes(["mlx-cpu", "mlx-cuda-13"])[0]
