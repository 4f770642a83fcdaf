"""Where a network runs, and in what batches: ours on MLX's GPU, or by ONNX Runtime on the CPU."""

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np

from gram_mlx._system import device
from gram_mlx._system.cores import workers
from gram_mlx._system.extras import install_advice, require
from gram_mlx.encoders._networks import Network
from gram_mlx.encoders._onnx import Graph

MLX, CPU = "mlx", "cpu"
#: A batch is too small to share among more.
_MOST_THREADS = 8
#: Batches of examples, to each batch's outputs.
Runtime = Callable[[list[list[Any]]], list[np.ndarray]]


class Budget(NamedTuple):
    #: The most tokens in a batch. A picture's rows of pixels and a sound's frames count as tokens.
    tokens: int
    #: The padding that costs as much as one more call would.
    padding: int


#: A small batch stays in a core's cache. The ONNX graph has no mask, so it takes no padding.
CPU_BATCH = Budget(384, 0)
GPU_BATCH = Budget(8192, 1024)


def choose_device(wanted: str | None) -> str:
    """MLX or CPU. PyTorch's names for a GPU mean MLX's GPU."""
    if wanted is None:
        return MLX if device.has_gpu() and not device.has_failed() else CPU
    name = str(wanted).partition(":")[0]
    if name not in (MLX, CPU, "cuda", "mps"):
        raise ValueError(f'there is no device {wanted!r}. Give "{MLX}" or "{CPU}", or none.')
    if name == CPU:
        return CPU
    if name == MLX:
        require("mlx.core", "cpu")
    if not device.has_gpu() and (name != MLX or device.gpu_is_hidden()):
        advice = f" For CUDA, MLX needs its own build. {install_advice('cuda12')}"
        raise ValueError(
            f"MLX sees no GPU from this process. Leave the device out to use the CPU."
            f"{advice if name == 'cuda' else ''}"
        )
    return MLX


def torch_device(wanted: str | None, extra: str) -> str:
    """The device that was asked for, or else PyTorch's GPU if it has one."""
    if wanted == "mlx":
        raise ValueError(
            'device="mlx" runs DINOv2 and BERT models with safetensors weights and plain '
            "pooling, and this is none. Leave the device out, and PyTorch will run it."
        )
    torch = require("torch", extra)
    if wanted:
        return wanted
    if torch.cuda.is_available():
        return "cuda"
    return "mps" if torch.backends.mps.is_available() else "cpu"


class Runner:
    """Examples to a network's outputs. If no device was named, the CPU takes over from a GPU."""

    def __init__(self, network: Network, wanted: str | None) -> None:
        self._may_fall_back = wanted is None
        self._graph = Graph(network)  # This also finds a missing weight before any example is run.
        self._runtime: tuple[Runtime, Budget]
        if choose_device(wanted) == CPU:
            self._runtime = OnnxRuntime(self._graph), CPU_BATCH
            return
        from gram_mlx.encoders._mlx import MlxRuntime

        budget = GPU_BATCH if device.has_gpu() else CPU_BATCH
        try:
            self._runtime = MlxRuntime(network, self._graph.weights), budget
        except device.DeviceError as error:
            self._fall_back(error)

    def __call__(self, examples: list[np.ndarray]) -> np.ndarray:
        lengths = [len(example) for example in examples]
        try:
            return run_batched(examples, lengths, *self._runtime)
        except device.DeviceError as error:
            self._fall_back(error)
            return run_batched(examples, lengths, *self._runtime)

    def _fall_back(self, error: device.DeviceError) -> None:
        if not self._may_fall_back:
            raise error
        device.give_up(error)
        self._runtime = OnnxRuntime(self._graph), CPU_BATCH


class OnnxRuntime:
    """The bits of its outputs depend on neither an example's neighbours nor the threads."""

    def __init__(self, graph: Graph) -> None:
        # ONNX Runtime would report its use to Microsoft. Its function to stop that comes too late.
        os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
        self._runtime = require("onnxruntime", "encoders")
        self._graph, self._model = graph, graph.without_weights()
        wrap = self._runtime.OrtValue.ortvalue_from_numpy
        self._weights = {name: wrap(np.ascontiguousarray(a)) for name, a in graph.weights.items()}
        self._sessions: dict[int, Any] = {}
        self._lock = threading.Lock()

    def __call__(self, batches: list[list[np.ndarray]]) -> list[np.ndarray]:
        graph, cores = self._graph, workers()
        # A batch for each core is quicker than all cores on each batch, if there are enough.
        is_few = 2 * len(batches) <= cores
        session = self._session(threads=min(cores, _MOST_THREADS) if is_few else 1)

        def run(batch: list[np.ndarray]) -> np.ndarray:
            inputs = {graph.input: np.array(batch, graph.network.dtype), **graph.tables}
            return session.run(None, inputs)[0]

        if is_few:
            return list(map(run, batches))
        with ThreadPoolExecutor(cores) as pool:
            return list(pool.map(run, batches))

    def _session(self, threads: int) -> Any:
        with self._lock:
            if threads not in self._sessions:
                options = self._runtime.SessionOptions()
                options.intra_op_num_threads = threads
                options.enable_mem_pattern = False  # It would keep a plan for each shape.
                options.log_severity_level = 4  # An error is raised, and need not be printed too.
                options.add_session_config_entry("session.force_spinning_stop", "1")
                options.add_external_initializers([*self._weights], [*self._weights.values()])
                self._sessions[threads] = self._runtime.InferenceSession(
                    self._model, options, providers=["CPUExecutionProvider"]
                )
            return self._sessions[threads]


def run_batched(
    examples: Sequence[Any], lengths: list[int], runtime: Runtime, budget: Budget
) -> np.ndarray:
    """The outputs, in the order of the examples."""
    groups = list(like_lengths(lengths, budget))
    outputs = runtime([[examples[at] for at in group] for group in groups])
    return np.concatenate(outputs)[np.argsort(np.concatenate(groups))]


def like_lengths(lengths: Sequence[int], budget: Budget) -> Iterator[list[int]]:
    """The positions of the examples in each batch, the longest first."""
    batch: list[int] = []
    padding = 0
    longest_first = sorted(range(len(lengths)), key=lambda at: -lengths[at])
    for length, run in groupby(longest_first, lengths.__getitem__):
        group = list(run)
        if batch and padding + (lengths[batch[0]] - length) * len(group) > budget.padding:
            yield batch
            batch, padding = [], 0
        for at in group:
            if batch and lengths[batch[0]] * (len(batch) + 1) > budget.tokens:
                yield batch
                batch, padding = [], 0
            batch.append(at)
            padding += lengths[batch[0]] - length
    yield batch
