"""A pytest plugin that gives this process the answers of an Apple Silicon Mac with no PyTorch.

    python -m pytest -p tests.apple_silicon tests/system/test_macos.py

It reaches the branches that Linux never takes. It is no emulator: the kernel, BLAS and MLX's
device stay this machine's, and so does all that a subprocess sees.
"""

import fcntl
import os
import platform
import sys
from importlib import import_module
from importlib.machinery import PathFinder
from pathlib import Path

import packaging.markers
from threadpoolctl import ThreadpoolController

PACKAGE = Path(__file__).resolve().parents[1] / "gram_mlx"
ABSENT = {"sentence_transformers", "timm", "torch", "torchvision", "transformers"}
SYSCTL = {
    "machdep.cpu.brand_string": "Apple M4",
    "hw.nperflevels": "2",
    "hw.perflevel0.name": "Performance",
    "hw.perflevel0.logicalcpu": "4",
    "hw.perflevel1.name": "Efficiency",
    "hw.perflevel1.logicalcpu": "6",
}
MARKERS = {
    "sys_platform": "darwin",
    "platform_system": "Darwin",
    "platform_machine": "arm64",
    "platform_version": "Darwin Kernel Version 24.1.0",
}


class WithoutPyTorch(PathFinder):
    @classmethod
    def find_spec(cls, name, path=None, target=None):
        return None if name in ABSENT else super().find_spec(name, path, target)


class DarwinSys:
    """`sys` for our modules alone. Other libraries would look for a Mac's files."""

    platform = "darwin"

    def __getattr__(self, name):
        return getattr(sys, name)


def pytest_configure():
    sys.meta_path[sys.meta_path.index(PathFinder)] = WithoutPyTorch
    platform.system, platform.machine = lambda: "Darwin", lambda: "arm64"
    markers = packaging.markers.default_environment() | MARKERS
    packaging.markers.default_environment = markers.copy
    ThreadpoolController._load_libraries = lambda self: None  # It cannot see Accelerate.
    if not hasattr(fcntl, "F_FULLFSYNC"):
        fcntl.F_FULLFSYNC = fcntl.F_GETFD  # a request that succeeds, and does nothing
    for path in PACKAGE.rglob("*.py"):
        if "sys.platform" in path.read_text("utf-8"):
            name = str(path.relative_to(PACKAGE.parent).with_suffix("")).replace(os.sep, ".")
            import_module(name).sys = DarwinSys()

    from gram_mlx._system import hardware

    hardware.sysctl = lambda name: SYSCTL.get(name, "")
