"""Choose between MLX and PyTorch."""

import platform
import sys
import warnings
from importlib.util import find_spec

from gram_mlx._system.extras import require

MLX = "mlx"
LIGHT_EXTRA = "encoders"


def lightest_extra(kind: str) -> str:
    """The extra to advise: where MLX comes with a GPU, the default encoders need no PyTorch."""
    is_apple_silicon = (sys.platform, platform.machine()) == ("darwin", "arm64")
    return LIGHT_EXTRA if is_apple_silicon and kind != "sounds" else kind


def choose_device(wanted: str | None, kind: str, is_written_in_mlx: bool) -> str:
    """The device to run on: "mlx", or one of PyTorch's."""
    if wanted == MLX:
        if not is_written_in_mlx:
            raise ValueError(
                'device="mlx" runs DINOv2 and BERT models with safetensors weights and plain '
                "pooling, and this is none. Leave the device out, and PyTorch will run it."
            )
        require("mlx.core", "cpu")
        return MLX
    if wanted is None and is_written_in_mlx:
        from gram_mlx._engine.kernels import mlx_device

        found = mlx_device()
        if found not in (None, "cpu"):
            return MLX
        if found and not find_spec("torch"):
            warnings.warn(
                "MLX has no GPU here, so encoding is slow. Install PyTorch, which does it many "
                "times as fast on a CPU.",
                stacklevel=2,
            )
            return MLX
    torch = require("torch", kind)
    if wanted:
        return wanted
    if torch.cuda.is_available():
        return "cuda"
    return "mps" if torch.backends.mps.is_available() else "cpu"
