"""Choose a back end. A fast one is used only once it has proved exact on this device.

`work` is the number of multiply-adds in the whole job that the caller is about to run. By it,
"auto" decides whether the GPU is worth using, and worth starting.
"""

import warnings
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cache
from typing import Any, TypeVar

from gram_mlx._engine.features import compiled
from gram_mlx._engine.kernels import probe
from gram_mlx._engine.kernels.base import Kernel, Scorer
from gram_mlx._engine.kernels.blas import BlasKernel
from gram_mlx._engine.kernels.native import NativeKernel
from gram_mlx._system import device
from gram_mlx._system.device import DeviceError

Result = TypeVar("Result")

# Both are estimates, for a host that does about 1e12 multiply-adds a second, as an M4 does.
#: The host finishes a smaller job in the few milliseconds that it takes to hand one over.
GPU_JOB_WORK = 5e9
#: The host does this much in the half second that it takes to import MLX and probe the GPU.
GPU_START_WORK = 5e11

_REMEDY = '`backend="blas"` gives the same model.'


@dataclass(frozen=True)
class ProbeResult:
    """What a back end has on this machine: a kernel, or the reason why not."""

    kernel: Any = None
    reason: str = ""
    #: Whether it should have worked, and so deserves a warning.
    failed: bool = False

    def required(self) -> Any:
        if self.kernel is None:
            raise RuntimeError(f"{self.reason}. {_REMEDY}")
        return self.kernel


class WorkCounter:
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


_work_counter = WorkCounter()


def check(backend: str) -> None:
    """Raise if a back end that was asked for by name cannot run. "auto" always can."""
    if backend != "auto":
        select(backend)


def select(backend: str, work: float = 0) -> Kernel:
    """The kernel for a job under a `backend` setting."""
    if backend == "blas":
        return BlasKernel()
    if backend == "mlx" or on_gpu(backend, work):
        return probe_mlx().required()
    native = probe_native()
    if backend == "native":
        return native.required()
    if native.failed:
        warnings.warn(f"{native.reason}. A slower back end gives the same model.", stacklevel=2)
    return native.kernel or BlasKernel()


def on_gpu(backend: str, work: float = 0) -> bool:
    """Whether a job goes to MLX. Under `backend="mlx"` all do, even on MLX's CPU device."""
    if backend != "auto":
        return backend == "mlx" and device.has_mlx() and probe_mlx().kernel is not None
    if device.has_failed() or not (_work_counter.justifies_gpu(work) and device.has_gpu()):
        return False
    return _kernel_or_give_up(probe_mlx()) is not None


def scorer(backend: str, work: float) -> Scorer | None:
    """The GPU, if this prediction is worth sending to it. None means the host."""
    if work < GPU_JOB_WORK or not on_gpu(backend, work):
        return None
    return probe_scorer().required() if backend == "mlx" else _kernel_or_give_up(probe_scorer())


def with_fallback(backend: str, attempt: Callable[[], Result]) -> Result:
    """The result of `attempt`, which chooses its own kernels and changes nothing if it fails.

    If the GPU fails, it is run again, and then chooses the CPU; unless MLX was asked for by name.
    """
    try:
        return attempt()
    except DeviceError as error:
        if backend == "mlx":
            raise DeviceError(f"{error}. {_REMEDY}") from None
        device.give_up(error)
    return attempt()


def first_exact(
    kernels: Iterable[Any],
    shapes: probe.Shapes,
    name: str,
    passes: Callable[[Any, probe.Shapes], bool] = probe.is_exact,
) -> ProbeResult:
    """The first of `kernels` that passes the probe."""
    reason = f"{name} is not exact on this device"
    for kernel in kernels:
        try:
            if passes(kernel, shapes):
                return ProbeResult(kernel)
        except RuntimeError as error:
            reason = f"{name} fails its probe: {error}"
    return ProbeResult(reason=reason, failed=True)


@cache
def probe_native() -> ProbeResult:
    """The kernel has the name of its instruction set in `instructions`."""
    # Plain C multiplies more slowly than BLAS does.
    names = [name for name in compiled.instruction_sets() if name != "plain"]
    if not names:
        slow = "The native back end needs a processor with AVX2, or with Arm's dot products"
        return ProbeResult(reason=compiled.absence or slow)
    return first_exact(map(NativeKernel, names), probe.SMALL, "The native back end")


@cache
def probe_mlx() -> ProbeResult:
    """Raises where MLX is not installed."""
    if device.gpu_is_hidden():
        hidden = "MLX sees no GPU from this process, as in a sandbox or a container"
        return ProbeResult(reason=hidden)
    from gram_mlx._engine.kernels.mlx import MlxKernel

    return first_exact([MlxKernel(tf32) for tf32 in (True, False)], _mlx_shapes(), "MLX")


@cache
def probe_scorer() -> ProbeResult:
    """MLX's kernel as a scorer. It must have passed `probe_mlx`."""
    kernels = [probe_mlx().kernel]
    return first_exact(kernels, _mlx_shapes(), "Scoring on the GPU", probe.scores_well)


def _kernel_or_give_up(result: ProbeResult) -> Any:
    if result.kernel is None:
        device.give_up(DeviceError(result.reason))
    return result.kernel


def _mlx_shapes() -> probe.Shapes:
    return probe.SMALL if device.name() == "cpu" else probe.REAL
