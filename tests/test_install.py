"""Install as users do, away from the checkout. Run with `pytest --install`."""

import os
import subprocess
import sys
import zipfile

import numpy as np
import pytest
from support import ROOT, blobs

UV = (sys.executable, "-m", "uv")


@pytest.fixture(scope="module")
def wheel(request, tmp_path_factory):
    if not request.config.getoption("--install"):
        pytest.skip("downloads packages for some minutes: pass --install")
    folder = tmp_path_factory.mktemp("dist")
    run(*UV, "build", ROOT, "--out-dir", folder)  # The wheel is built from the source archive.
    return next(folder.glob("*.whl"))


@pytest.fixture(autouse=True)
def _away_from_the_checkout(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("GRAM_MLX_CACHE", str(tmp_path / "cache"))


def run(*command, status=0):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, timeout=1800)
    assert done.returncode == status, done.stdout[-5000:] + done.stderr[-5000:]
    return done.stdout + done.stderr


def gram_mlx(line, status=0):
    return run("venv/bin/gram-mlx", *line.split(), status=status)


def pip_install(requirement):
    run(sys.executable, "-m", "venv", "venv")
    run("venv/bin/pip", "install", "--no-compile", requirement)


def write_texts(folder):
    (folder / "texts.csv").write_text("text,label\nI lost my card,card\nWill it rain?,weather\n")


def test_the_wheel_holds_the_package_and_its_type_marker(wheel):
    names = zipfile.ZipFile(wheel).namelist()
    assert "gram_mlx/py.typed" in names
    assert all(name.startswith("gram_mlx") for name in names)


def test_from_the_wheel_without_extras(wheel, tmp_path):
    pip_install(wheel)
    assert "'gram-mlx[plot]'" in gram_mlx("experiment --out results --seeds 1")
    assert (tmp_path / "results" / "metrics.json").exists()
    np.savez("vectors.npz", *blobs(3, 10, 8))
    assert "Added 30 examples" in gram_mlx("learn model vectors.npz --components 500")
    write_texts(tmp_path)
    assert "'gram-mlx[text]'" in gram_mlx("learn texts texts.csv", status=1)


def test_from_a_git_url_with_extras(wheel, tmp_path):
    from PIL import Image

    url = ROOT.as_uri().replace("file://", "git+file://localhost")  # An older pip wants a host.
    pip_install(f"gram-mlx[cpu,images,plot,text] @ {url}")
    gram_mlx("experiment --out results --seeds 1")
    assert list((tmp_path / "results").glob("*.png"))
    write_texts(tmp_path)
    assert "Added 2 examples" in gram_mlx("learn texts texts.csv --components 500")
    Image.new("RGB", (8, 8), "red").save("red.png")
    assert "Added 1 example" in gram_mlx("learn photos red.png --label red --components 500")


def test_the_oldest_python_and_dependencies_pass_the_tests(wheel):
    # Old builds of PyTorch for Linux bring gigabytes of CUDA, so the encoders are on request.
    encoders = ["--extra=images", "--extra=text"] if os.environ.get("OLDEST_ENCODERS") else []
    declared = ("-r", ROOT / "pyproject.toml", "--extra=cpu", "--extra=plot", *encoders)
    run(*UV, "venv", "--python", "3.10", "venv")
    install = (*UV, "pip", "install", "--python", "venv", "--only-binary", ":all:")
    run(*install, "--resolution", "lowest-direct", *declared)
    run(*install, wheel, "pytest<10", "hypothesis", "pandas")
    if encoders:  # Their tests would skip if these failed to import.
        run("venv/bin/python", "-c", "import pi_heif, sentence_transformers")
    assert "numpy==1.26.0" in run(*UV, "pip", "freeze", "--python", "venv")
    slow = ("benchmarks", "distributed", "docs", "install")
    left_out = [f"--ignore={ROOT}/tests/test_{name}.py" for name in slow]
    options = ("-p", "no:cacheprovider", "-k", "not real_features", *left_out)
    assert " passed" in run("venv/bin/pytest", ROOT / "tests", *options)


@pytest.mark.parametrize(
    ("platform", "has_metal"), [("aarch64-apple-darwin", True), ("x86_64-manylinux_2_35", False)]
)
def test_apple_silicon_alone_gets_mlx_with_metal(wheel, tmp_path, monkeypatch, platform, has_metal):
    monkeypatch.setenv("MACOSX_DEPLOYMENT_TARGET", "14.0")
    (tmp_path / "wanted.in").write_text(f"gram-mlx @ {wheel.as_uri()}")
    target = ("--python-platform", platform, "--python-version", "3.12", "--only-binary", ":all:")
    resolved = run(*UV, "pip", "compile", "wanted.in", *target)
    assert ("\nmlx-metal==" in resolved) == ("\nmlx==" in resolved) == has_metal
