"""What machine this is: for reports, and for refusing a model that cannot fit."""

import math
import os
import platform
import resource
import sys
import warnings
from collections.abc import Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from gram_mlx import __version__

_CGROUP_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def describe() -> dict[str, Any]:
    """The processor, memory, system and package versions, as plain JSON values."""
    from importlib import metadata  # Slow to import, and predicting has no use for it.

    versions = {"gram-mlx": __version__, "python": platform.python_version()}
    for package in ("numpy", "scipy", "scikit-learn", "mlx"):
        with suppress(metadata.PackageNotFoundError):
            versions[package] = metadata.version(package)
    return {
        "processor": _processor(),
        "cores": cores(),
        "memory_gb": round(_physical_memory() / 1e9, 1),
        "system": f"{platform.system()} {platform.machine()}",
        "versions": versions,
    }


def cores() -> int:
    """How many cores to share work among."""
    if sys.platform == "linux":
        return min(len(os.sched_getaffinity(0)), container_cores())
    return performance_cores()


def sysctl(name: str) -> str:
    """The value of a macOS system setting, or "" if there is none of that name."""
    import subprocess

    with suppress(OSError, subprocess.CalledProcessError):
        command = ["/usr/sbin/sysctl", "-n", name]
        return subprocess.check_output(command, text=True, stderr=subprocess.DEVNULL).strip()
    return ""


@cache
def performance_cores() -> int:
    """All but a Mac's efficiency cores: work is shared equally, so the rest would wait for those.

    The levels go by name, since an M5 Pro has two fast ones, "Super" and "Performance".
    """
    levels = [f"hw.perflevel{level}" for level in range(int(sysctl("hw.nperflevels") or 0))]
    fast = [level for level in levels if sysctl(f"{level}.name") != "Efficiency"]
    return sum(int(sysctl(f"{level}.logicalcpu") or 0) for level in fast) or os.cpu_count() or 1


@cache
def container_cores(quota_file: str = "/sys/fs/cgroup/cpu.max") -> int:
    """The cores that a container's CPU quota amounts to. It still sees all those of its host."""
    with suppress(OSError, ValueError):  # An unlimited group reads "max 100000".
        quota, period = map(int, Path(quota_file).read_text().split())
        return math.ceil(quota / period)
    return sys.maxsize


def usable_memory() -> int:
    """Bytes that a new model could take: the least of RAM, a container's cap and `ulimit -v`."""
    limits = [_physical_memory()]
    for path in _CGROUP_LIMITS:
        with suppress(OSError, ValueError):  # An unlimited group reads "max".
            limits.append(int(Path(path).read_text()))
    address_space, _ = resource.getrlimit(resource.RLIMIT_AS)
    if address_space != resource.RLIM_INFINITY:
        with suppress(OSError):
            pages_in_use = int(Path("/proc/self/statm").read_text().split()[0])
            address_space -= pages_in_use * resource.getpagesize()
        limits.append(address_space)
    return max(0, min(limits))


def check_working_set(needed: int, device: Mapping[str, Any] | None = None) -> None:
    """Warn if `needed` bytes would make a Mac swap. `device` is `mx.device_info()`'s answer."""
    if device is None:
        # Asking would start Metal. It recommends about two thirds of the memory, or more.
        device = _metal() if needed > _physical_memory() / 2 else {}
    advised = device.get("max_recommended_working_set_size")
    if advised and needed > advised:
        warnings.warn(
            f"The model needs {needed / 1e9:.1f} GB, past the {advised / 1e9:.1f} GB that Metal "
            "recommends on this Mac, so it is likely to swap and be very slow. Use a smaller "
            "n_components: memory goes as its square.",
            stacklevel=2,
        )


@cache
def _metal() -> Mapping[str, Any]:
    if sys.platform == "darwin":
        with suppress(ImportError, RuntimeError):
            import mlx.core as mx

            return mx.device_info()
    return {}


def _physical_memory() -> int:
    return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")


def _processor() -> str:
    if sys.platform == "darwin":
        return sysctl("machdep.cpu.brand_string") or platform.machine()
    with suppress(OSError):
        for line in Path("/proc/cpuinfo").read_text().splitlines():
            if line.startswith("model name"):
                return line.partition(":")[2].strip()
    return platform.machine()
