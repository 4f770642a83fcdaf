"""The C under sanitisers, under other compilers, and on emulated processors.

test_extension.py ties this machine's results to NumPy's, and checksums.c ties the others' to these.
"""

import os
import platform
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest
from support import ROOT

from gram_mlx._engine.features import compiled

HERE, C = Path(__file__).parent, ROOT / "gram_mlx" / "_engine" / "kernels" / "c"
STEPS = sorted(set(C.glob("*.c")) - {C / "module.c"})
STRICT = ["-ffp-contract=off", "-fno-math-errno", "-Wall", "-Wextra", "-Werror", f"-I{C}"]
TRAPS = ["-fsanitize=undefined", "-fsanitize-undefined-trap-on-error"]
ARM_HEADERS = "/usr/aarch64-linux-gnu/include"

pytestmark = pytest.mark.skipif(
    (sys.platform, platform.machine()) != ("linux", "x86_64"), reason="needs Linux on x86"
)


def run(tool, *arguments, **variables):
    if not shutil.which(tool):
        pytest.skip(f"needs {tool}")
    command, environment = [tool, *map(str, arguments)], os.environ | variables
    done = subprocess.run(command, capture_output=True, text=True, env=environment, timeout=600)
    assert done.returncode == 0, done.stderr
    return done.stdout


def built(folder, compiler, *flags):
    program = folder / "checksums"
    run(compiler, *flags, *STRICT, "-static", HERE / "checksums.c", *STEPS, "-lm", "-o", program)
    return program


def checksums(*command):
    return dict(line.split() for line in run(*command).splitlines())


@pytest.fixture(scope="module")
def x86_program(tmp_path_factory):
    return built(tmp_path_factory.mktemp("x86"), "clang", "-O3")


@pytest.fixture(scope="module")
def right(x86_program):
    (checksum,) = set(checksums(str(x86_program)).values())
    return checksum


@pytest.mark.slow
def test_the_sanitisers_find_nothing(tmp_path):
    library = tmp_path / "_native.so"
    flags = ["-O1", "-fsanitize=address,undefined,float-cast-overflow", "-fno-sanitize-recover=all"]
    python = f"-I{sysconfig.get_path('include')}"
    run("gcc", *flags, *STRICT, python, "-shared", "-fPIC", *C.glob("*.c"), "-o", library)
    tried = run(
        sys.executable,
        HERE / "exercise.py",
        library,
        LD_PRELOAD=run("gcc", "-print-file-name=libasan.so").strip(),
        ASAN_OPTIONS="detect_leaks=0",  # Python does not free all that it holds at exit.
        PYTHONPATH=str(ROOT),
    )
    assert tried.split()[-1] == "plain"
    assert set(tried.split()) >= set(compiled.instruction_sets())


@pytest.mark.parametrize(("cpu", "names"), [("Haswell", ["avx2", "plain"]), ("Nehalem", ["plain"])])
@pytest.mark.slow
def test_an_older_x86_runs_only_what_it_has(x86_program, right, cpu, names):
    assert checksums("qemu-x86_64", "-cpu", cpu, x86_program) == dict.fromkeys(names, right)


@pytest.mark.parametrize(
    "compiler",
    [
        ["aarch64-linux-gnu-gcc", "-O3"],
        ["aarch64-linux-gnu-gcc", "-O1", *TRAPS],
        ["clang", "--target=aarch64-linux-gnu", "-O3"],
    ],
    ids=["gcc", "gcc with traps", "clang"],
)
@pytest.mark.slow
def test_arm_gives_the_same_bits_with_dot_products_and_without(compiler, right, tmp_path):
    run("aarch64-linux-gnu-gcc", "--version")  # Clang links with its libraries.
    program = built(tmp_path, *compiler)
    assert checksums("qemu-aarch64", "-cpu", "max", program) == {"neon": right, "plain": right}
    assert checksums("qemu-aarch64", "-cpu", "cortex-a53", program) == {"plain": right}


def test_it_compiles_for_a_mac(tmp_path):
    run("aarch64-linux-gnu-gcc", "--version")
    # Apple's headers are not here. Those of glibc declare the few functions that are called.
    headers = ["-isystem", ARM_HEADERS, "-U__nonnull"]
    for name in ("neon", "plain"):
        target = ["--target=arm64-apple-macos14", "-O3", "-c", C / f"{name}.c"]
        run("clang", *target, *headers, *STRICT, "-o", tmp_path / f"{name}.o")
        assert f"_{name}".encode() in (tmp_path / f"{name}.o").read_bytes()
