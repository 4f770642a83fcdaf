"""Where one of our networks runs: on MLX's GPU, or on the CPU by ONNX Runtime."""

from collections.abc import Callable

import numpy as np

from gram_mlx._system import device
from gram_mlx._system.extras import install_advice, require
from gram_mlx.encoders._networks import Network
from gram_mlx.encoders._onnx import Graph, OnnxRuntime

MLX, CPU = "mlx", "cpu"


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


class Runner:
    """Examples to a network's outputs. If no device was named, the CPU takes over from a GPU."""

    def __init__(self, network: Network, wanted: str | None) -> None:
        self._network, self._may_fall_back = network, wanted is None
        graph = Graph(network)  # This also finds a missing weight before any example is run.
        self._run: Callable[[list[np.ndarray]], np.ndarray]
        if choose_device(wanted) == CPU:
            self._run = OnnxRuntime(graph)
            return
        from gram_mlx.encoders._mlx import MlxRuntime

        try:
            self._run = MlxRuntime(network, graph.weights)
        except device.DeviceError as error:
            self._fall_back(error)

    def __call__(self, examples: list[np.ndarray]) -> np.ndarray:
        try:
            return self._run(examples)
        except device.DeviceError as error:
            self._fall_back(error)
            return self._run(examples)

    def _fall_back(self, error: device.DeviceError) -> None:
        if not self._may_fall_back:
            raise error
        device.give_up(error)
        self._run = OnnxRuntime(Graph(self._network))
