"""Choose a back end. A fast one is used only once it has proved exact on this device.

`work` is the number of multiply-adds in the whole job that the caller is about to run. By it,
"auto" decides whether the GPU is worth using, and worth starting.
"""

import warnings
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cache
from types import ModuleType
from typing import Any

from gram_mlx._engine.features import compiled
from gram_mlx._engine.kernels import probe
from gram_mlx._engine.kernels.base import Kernel, Scorer
from gram_mlx._engine.kernels.blas import BlasKernel
from gram_mlx._engine.kernels.native import NativeKernel
from gram_mlx._system.extras import MissingExtraError, require

# Both are estimates, for a host that does about 1e12 multiply-adds a second, as an M4 does.
#: The host finishes a smaller job in the few milliseconds that it takes to hand one over.
GPU_JOB_WORK = 5e9
#: The host does this much in the half second that it takes to import MLX and probe the GPU.
GPU_START_WORK = 5e11


@dataclass(frozen=True)
class Offer:
    """What a back end has on this machine: a kernel, or the reason why not."""

    kernel: Any = None
    fault: str = ""
    #: Whether it should have worked, and so deserves a warning.
    failed: bool = False


class Demand:
    """The work that this process could have given to a GPU.

    Starting the GPU is paid for once. It is put off until the host has done as much work as the
    start costs, so a short command never pays, and a stream of middling batches soon does.
    """

    def __init__(self) -> None:
        self._work = 0.0

    def justifies_gpu(self, work: float) -> bool:
        """Count a job in, and say whether it should go to the GPU."""
        if work < GPU_JOB_WORK:
            return False
        self._work += work
        return self._work >= GPU_START_WORK


_demand = Demand()


def check(backend: str) -> None:
    """Raise if a back end that was asked for by name cannot run. "auto" always can."""
    if backend != "auto":
        select(backend)


def select(backend: str, work: float = 0) -> Kernel:
    """The kernel for a job under a `backend` setting."""
    if backend == "blas":
        return BlasKernel()
    if backend == "auto":
        return mlx_offer().kernel if on_gpu(backend, work) else first_working([native_offer])
    offer = mlx_offer() if backend == "mlx" else native_offer()
    if offer.kernel is None:
        raise RuntimeError(f'{offer.fault}. `backend="blas"` gives the same model.')
    return offer.kernel


def on_gpu(backend: str, work: float = 0) -> bool:
    """Whether a job goes to MLX. Under `backend="mlx"` all do, even on MLX's CPU device."""
    if backend == "auto":
        return (
            _demand.justifies_gpu(work) and has_gpu() and first_working([mlx_offer]).name == "mlx"
        )
    return backend == "mlx" and _has_mlx() and mlx_offer().kernel is not None


def scorer(backend: str, work: float) -> Scorer | None:
    """The GPU, if this prediction is worth sending to it. None means the host."""
    if work < GPU_JOB_WORK or not on_gpu(backend, work):
        return None
    offer = scorer_offer()
    if offer.failed:
        warnings.warn(f"{offer.fault}. The CPU gives the same predictions.", stacklevel=2)
    return offer.kernel


def first_working(offers: Iterable[Callable[[], Offer]]) -> Kernel:
    for ask in offers:
        offer = ask()
        if offer.kernel is not None:
            return offer.kernel
        if offer.failed:
            warnings.warn(f"{offer.fault}. A slower back end gives the same model.", stacklevel=2)
    return BlasKernel()


def first_exact(
    kernels: Iterable[Any],
    shapes: probe.Shapes,
    name: str,
    passes: Callable[[Any, probe.Shapes], bool] = probe.is_exact,
) -> Offer:
    """The first of `kernels` that passes the probe."""
    fault = f"{name} is not exact on this device"
    for kernel in kernels:
        try:
            if passes(kernel, shapes):
                return Offer(kernel)
        except RuntimeError as error:
            fault = f"{name} fails on this device ({error})"
    return Offer(fault=fault, failed=True)


@cache
def native_offer() -> Offer:
    """The kernel has the name of its instruction set in `instructions`."""
    # Plain C multiplies more slowly than BLAS does.
    names = [name for name in compiled.instruction_sets() if name != "plain"]
    if not names:
        slow = "The native back end needs a processor with AVX2, or with Arm's dot products"
        return Offer(fault=compiled.absence or slow)
    return first_exact(map(NativeKernel, names), probe.SMALL, "The native back end")


@cache
def mlx_offer() -> Offer:
    """Raises where MLX is not installed."""
    mlx = _mlx()
    if mlx.gpu_is_hidden():
        return Offer(fault="MLX sees no GPU from this process, as in a sandbox or a container")
    return first_exact([mlx.MlxKernel(tf32) for tf32 in (True, False)], _mlx_shapes(), "MLX")


@cache
def scorer_offer() -> Offer:
    """MLX's kernel as a scorer. It must have passed `mlx_offer`."""
    kernels = [mlx_offer().kernel]
    return first_exact(kernels, _mlx_shapes(), "Scoring on the GPU", probe.scores_well)


def has_gpu() -> bool:
    """Whether MLX is installed, and its default device is a GPU that this process can see."""
    return _has_mlx() and _mlx().has_gpu()


def mlx_device() -> str | None:
    """The name of MLX's GPU, or "cpu". None where MLX is not installed."""
    return _mlx().device_name() if _has_mlx() else None


def _mlx_shapes() -> probe.Shapes:
    return probe.REAL if _mlx().has_gpu() else probe.SMALL


def _mlx() -> ModuleType:
    require("mlx.core", "cpu")
    from gram_mlx._engine.kernels import mlx

    return mlx


@cache
def _has_mlx() -> bool:
    try:
        _mlx()
    except MissingExtraError:
        return False
    return True
