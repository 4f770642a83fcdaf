"""`python -m benchmarks.gpu` at a small size, on whichever device MLX has. Nothing is timed."""

import json
from dataclasses import asdict
from importlib.util import find_spec

import pytest
from support import needs_mlx

from benchmarks import gpu, meter
from gram_mlx import _doctor
from gram_mlx._system import device

pytestmark = needs_mlx
SMALL = ["--rows", "200", "--components", "64"]


@pytest.fixture(autouse=True)
def _quick(monkeypatch):
    """Jobs run in this process, and the doctor leaves out the checks that test_doctor.py has."""
    monkeypatch.setattr(meter.Job, "run", lambda job: meter._run_here(asdict(job)))
    monkeypatch.setattr(gpu, "MOST_PASSES", 2)
    monkeypatch.setattr(_doctor, "_compare_mlx", lambda device: {})
    monkeypatch.setattr(_doctor, "_examine_encoders", lambda report: None)


def test_it_checks_the_digests_and_measures_every_comparison(tmp_path):
    assert gpu.main([*SMALL, "--out", str(tmp_path)]) == 0
    text, runs = (tmp_path / "gpu.md").read_text(), json.loads((tmp_path / "gpu.json").read_text())
    assert "The CPU and MLX give one digest." in text
    assert "golden digest ok" in text
    assert "not measured" not in text
    assert len(runs["runs"]) == (6 if find_spec("torch") else 5)


@pytest.mark.parametrize("readings", [{"digest": "another"}, {"error": "out of memory"}])
def test_another_digest_or_none_is_a_failure(readings):
    runs = {name: [{"digest": "one"}] for name in (gpu.ON_CPU, gpu.ON_GPU, gpu.COLD)}
    assert gpu.digests_agree(runs)
    assert not gpu.digests_agree(runs | {gpu.ON_GPU: [readings]})


def test_the_full_size_is_not_tried_without_a_gpu(monkeypatch, capsys):
    monkeypatch.setattr(device, "has_gpu", lambda: False)
    with pytest.raises(SystemExit, match="2"):
        gpu.main([])
    assert "--rows 1500 --components 1100" in capsys.readouterr().err
