"""Install as users do, away from the checkout. Run with `pytest --install`.

pip installs gram-mlx itself. uv, which is much quicker, lays down its dependencies beforehand.
"""

import json
import os
import shlex
import subprocess
import sys
import tarfile
import zipfile

import numpy as np
import pytest
from support import ROOT, blobs, small

UV = (sys.executable, "-m", "uv")
UV_INSTALL = (*UV, "pip", "install", "--python", "venv")
GIT_URL = ROOT.as_uri().replace("file://", "git+file://localhost")  # An older pip wants a host.
IN_PYTHON = """
import sys, numpy, gram_mlx
model = gram_mlx.GramClassifier(600, backend=sys.argv[1])
for task in map(numpy.load, ("old.npz", "new.npz")):
    model.partial_fit(task["x"], task["y"])
print(model.digest(), gram_mlx.__file__.startswith(sys.prefix))
"""


@pytest.fixture(scope="module")
def dist(request, tmp_path_factory):
    if not request.config.getoption("--install"):
        pytest.skip("downloads and builds for some minutes: pass --install")
    folder = tmp_path_factory.mktemp("dist")
    run(*UV, "build", ROOT, "--out-dir", folder)  # The wheel is built from the source archive.
    return {"wheel": next(folder.glob("*.whl")), "sdist": next(folder.glob("*.tar.gz"))}


@pytest.fixture(autouse=True)
def _away_from_the_checkout(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("PYTHONPATH", raising=False)
    monkeypatch.setenv("GRAM_MLX_CACHE", str(tmp_path / "cache"))


def run(*command, status=0):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, timeout=3600)
    assert done.returncode == status, done.stdout[-5000:] + done.stderr[-5000:]
    return done.stderr if status else done.stdout


def gram_mlx(line, status=0):
    return run("venv/bin/gram-mlx", *line.split(), status=status)


def pip_install(source, dist):
    run(*UV, "venv", "--seed", "--python", sys.executable, "venv")
    run(*UV_INSTALL, dist["wheel"])
    run(*UV, "pip", "uninstall", "--python", "venv", "gram-mlx")
    run("venv/bin/pip", "install", source)


def run_the_main_job(backend):
    """Two classes and then two more give the digest of one fit in this checkout, and predict."""
    X, y = blobs(4, 200, 6)
    digest = small(600).fit(X, y).digest()
    for name, rows in (("old", y < 2), ("new", y >= 2)):
        np.savez(f"{name}.npz", x=X[rows], y=y[rows])
        gram_mlx(f"learn model {name}.npz --components 600")
    assert json.loads(gram_mlx("info model --json"))["digest"] == digest
    assert run("venv/bin/python", "-c", IN_PYTHON, backend).split() == [digest, "True"]
    assert json.loads(gram_mlx("evaluate model old.npz --json"))["accuracy"] > 0.95


def open_the_page(browser):
    """Serve the model of the main job, and see its 800 examples on the page."""
    command = ["venv/bin/gram-mlx", "serve", "model", "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            page, faults = browser.new_page(), []
            page.on("pageerror", faults.append)
            page.on("response", lambda response: response.ok or faults.append(response.url))
            page.goto(server.stdout.readline().strip())
            page.locator("#counts").get_by_text("800").wait_for(timeout=120_000)
            page.close()
        finally:
            server.terminate()
    assert (server.returncode, faults) == (0, [])


def follow(advice):
    """Run the command that ends a message."""
    run(*shlex.split(advice.strip().rpartition(": ")[2]))


def test_what_the_archives_hold(dist):
    names = zipfile.ZipFile(dist["wheel"]).namelist()
    assert {"gram_mlx/py.typed", "gram_mlx/encoders/_export/predict.mjs"} <= set(names)
    assert all(name.startswith("gram_mlx") for name in names)
    with tarfile.open(dist["sdist"]) as sdist:
        assert not [name for name in sdist.getnames() if name.endswith((".so", ".o"))]


@pytest.mark.parametrize("source", ["wheel", "sdist", "git"])
def test_the_main_job_runs_on_the_native_back_end_and_the_page_opens(dist, source, browser):
    pip_install(dist.get(source, GIT_URL), dist)
    run_the_main_job("native")
    follow(gram_mlx("serve model", status=1))
    open_the_page(browser)


def test_with_no_compiler_blas_serves_and_doctor_says_so(dist, monkeypatch):
    monkeypatch.setenv("CC", "no-such-compiler")
    pip_install(dist["sdist"], dist)
    run_the_main_job("auto")
    report = gram_mlx("doctor")
    assert "native: The C extension was not built" in report
    assert "blas on cpu: golden digest ok" in report
    assert 'backend="auto" uses native' not in report


def test_the_advice_for_an_extra_and_for_an_upgrade_works(dist):
    pip_install(GIT_URL, dist)
    run_the_main_job("auto")
    follow(gram_mlx("export model model.onnx", status=1))
    gram_mlx("export model model.onnx")
    ask = "from gram_mlx._system import extras; print(extras.upgrade_advice())"
    follow(run("venv/bin/python", "-c", ask).strip() + " --no-deps")
    assert GIT_URL in run("venv/bin/pip", "freeze").replace(":///", "://localhost/")


def test_texts_photos_and_plots_with_no_torch(dist, tmp_path):
    from PIL import Image

    run(*UV, "venv", "--python", sys.executable, "venv")
    run(*UV_INSTALL, f"gram-mlx[encoders,plot] @ {dist['wheel'].as_uri()}")
    assert "torch" not in run(*UV, "pip", "freeze", "--python", "venv")
    (tmp_path / "texts.csv").write_text("text,label\nI lost my card,card\nWill it rain?,weather\n")
    assert "Added 2 examples" in gram_mlx("learn texts texts.csv --components 500")
    Image.new("RGB", (8, 8), "red").save("red.png")
    assert "Added 1 example" in gram_mlx("learn photos red.png --label red --components 500")
    gram_mlx("experiment --out results --seeds 1 --components 200")
    assert list((tmp_path / "results").glob("*.png"))


def test_the_oldest_python_and_dependencies_pass_the_tests(dist):
    # Old builds of PyTorch for Linux bring gigabytes of CUDA, so those extras are on request.
    torch = ["images", "text"] if os.environ.get("OLDEST_ENCODERS") else []
    extras = [
        f"--extra={name}" for name in ("cpu", "encoders", "onnx", "plot", "serve", "tables", *torch)
    ]
    run(*UV, "venv", "--python", "3.10", "venv")
    oldest = ("--only-binary", ":all:", "--resolution", "lowest-direct")
    run(*UV_INSTALL, *oldest, "-r", ROOT / "pyproject.toml", *extras)
    run(*UV_INSTALL, dist["sdist"], "pytest<10", "pytest-xdist", "httpx", "hypothesis", "pandas")
    if torch:  # Their tests would skip if these failed to import.
        run("venv/bin/python", "-c", "import pillow_heif, sentence_transformers")
    assert "numpy==1.26.1" in run(*UV, "pip", "freeze", "--python", "venv")
    # These are slow, and depend little on the libraries' versions.
    slow = ("benchmarks", "distributed", "docs", "install")
    paths = [f"test_{name}.py" for name in slow]
    paths += ["engine/test_interruptions.py", "engine/kernels/test_builds.py"]
    left_out = [f"--ignore={ROOT}/tests/{path}" for path in paths]
    # The installed package, whose extension is built for this Python, and not the checkout's.
    os.symlink(ROOT / "benchmarks", "benchmarks")
    pythonpath = f"pythonpath=tests {shlex.quote(os.getcwd())}"
    options = ("-o", pythonpath, "-p", "no:cacheprovider", "-k", "not real_features")
    options += ("--numprocesses", "auto", "--dist", "loadfile")
    options += ("--pytorch",) if torch else ()
    assert " passed" in run("venv/bin/pytest", ROOT / "tests", *options, *left_out)


@pytest.mark.parametrize(
    ("platform", "macos", "python", "has_metal"),
    [
        ("aarch64-apple-darwin", "14.0", "3.10", True),
        ("aarch64-apple-darwin", "15.0", "3.13", True),
        ("x86_64-manylinux_2_35", "", "3.12", False),
    ],
)
def test_apple_silicon_alone_gets_mlx_with_metal(
    dist, monkeypatch, platform, macos, python, has_metal
):
    monkeypatch.setenv("MACOSX_DEPLOYMENT_TARGET", macos)
    target = ("--python-platform", platform, "--python-version", python, "--only-binary", ":all:")
    declared = (ROOT / "pyproject.toml", "--extra=sounds", "--no-python-downloads")
    resolved = run(*UV, "pip", "compile", *declared, *target)
    assert ("\nmlx-metal==" in resolved) == ("\nmlx==" in resolved) == has_metal
    assert "\ntorch==" not in resolved
