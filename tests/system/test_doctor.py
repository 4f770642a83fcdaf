"""What `gram-mlx doctor` reports. test_backends.py gives it a back end that is wrong."""

import json

import pytest
from support import run_python

from gram_mlx import _doctor as doctor
from gram_mlx import _kernels
from gram_mlx._cli.doctor import in_words


@pytest.fixture(scope="module")
def report():
    return json.loads(json.dumps(doctor.examine(size=100)))


def test_every_back_end_has_a_rate_for_every_phase(report):
    assert report["ok"]
    assert {*report["backends"], *report["absent"]} == {"blas", "native", "mlx"}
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
    if not (kernel := _kernels.native_offer().kernel):
        pytest.skip("needs the C extension")
    assert report["backends"]["native"]["instruction_set"] == kernel.instructions
    assert f"native on cpu: golden digest ok, with {kernel.instructions}" in in_words(report)


def test_an_extension_that_was_not_built_is_said_and_is_no_fault():
    code = """
        import sys
        sys.modules["gram_mlx._native"] = sys.modules["mlx"] = None
        from gram_mlx._cli.doctor import in_words
        from gram_mlx._doctor import examine
        report = examine(size=100)
        print(in_words(report), report["ok"])
    """
    printed = run_python(code)
    assert "native: The C extension was not built" in printed
    assert "mlx: not installed" in printed
    assert printed.endswith('backend="auto" uses blas True')


def test_a_failed_probe_is_a_fault():
    report = doctor.examine(_kernels.Offer(fault="It is not exact", failed=True), size=100)
    assert not report["ok"]
    assert "native on cpu: It is not exact" in in_words(report)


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
