"""The oldest versions that the `encoders` extra allows. Run with `pytest --install`."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from support import ROOT


def run(*command):
    settings = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    done = subprocess.run(command, env=settings, capture_output=True, text=True, timeout=1800)
    assert done.returncode == 0, done.stdout[-5000:] + done.stderr[-5000:]
    return done.stdout + done.stderr


def test_photos_and_texts_with_no_pytorch(request):
    if not request.config.getoption("--install"):
        pytest.skip("downloads packages: pass --install")
    uv = (sys.executable, "-m", "uv")
    run(*uv, "venv", "--python", sys.executable, "venv")
    install = (*uv, "pip", "install", "--python", "venv")
    declared = ("-r", ROOT / "pyproject.toml", "--extra=encoders")
    run(*install, "--only-binary", ":all:", "--resolution", "lowest-direct", *declared)
    run(*install, ROOT)
    installed = run(*uv, "pip", "freeze", "--python", "venv")
    assert "torch" not in installed
    assert "transformers" not in installed

    Path("old.csv").write_text("text,label\nI lost my card,card\nWill it rain?,weather\n")
    Path("new.csv").write_text("text\nIs snow forecast?\n")
    shutil.copy(ROOT / "tests/fixtures/pictures/quarters.heic", "a.heic")
    command, small = "venv/bin/gram-mlx", ("--components", "500")
    assert "Added 2 examples" in run(command, "learn", "texts", "old.csv", *small)
    assert "new.csv:2,weather" in run(command, "predict", "texts", "new.csv")
    assert "Added 1 example" in run(command, "learn", "photos", "a.heic", "--label", "a", *small)
