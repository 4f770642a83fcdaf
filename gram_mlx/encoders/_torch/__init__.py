"""The hub models that we have not written, which PyTorch runs. Here is how to load one safely."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from types import ModuleType

from gram_mlx._system.extras import require
from gram_mlx.encoders._repository import Repository

#: Arguments for any loader of a folder.
NO_CODE = {"trust_remote_code": False, "local_files_only": True}
#: A model's settings could otherwise name an attention kernel to fetch from the hub and run.
OWN_ATTENTION = {"attn_implementation": None}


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


@contextmanager
def transformers_quietly(extra: str) -> Iterator[ModuleType]:
    """transformers without its progress bar, and without its report of unused weights."""
    transformers = require("transformers", extra)
    logging, hub = transformers.utils.logging, require("huggingface_hub.utils", extra)
    had_bars, hub_had_bars = logging.is_progress_bar_enabled(), not hub.are_progress_bars_disabled()
    verbosity = logging.get_verbosity()
    logging.disable_progress_bar()  # This turns the hub's bars off too.
    logging.set_verbosity_error()
    try:
        yield transformers
    finally:
        logging.set_verbosity(verbosity)
        if had_bars:
            logging.enable_progress_bar()
        (hub.enable_progress_bars if hub_had_bars else hub.disable_progress_bars)()


def refuse_own_code(files: Repository, extra: str) -> None:
    """Say so plainly where the libraries would advise a switch that we do not offer."""
    config, known = files.settings("config.json"), require("transformers", extra).CONFIG_MAPPING
    modules = files.settings("modules.json") if extra == "text" else []
    has_own_module = any(not m["type"].startswith("sentence_transformers.") for m in modules)
    if has_own_module or ("auto_map" in config and config.get("model_type") not in known):
        raise ValueError(
            "it needs code of its own, which is never run. Load it yourself, and pass it as an "
            "Encoder of your own."
        )


def refuse_missing_weights(missing: Iterable[str], config: dict) -> None:
    """transformers fills what a file lacks with random numbers, and does not fail."""
    unused = ("pooler.dense", "mask_token", "num_batches_tracked")
    if lacking := [name for name in missing if not any(part in name for part in unused)]:
        cause = ", as it needs code of its own, which is never run" if "auto_map" in config else ""
        raise ValueError(f"its weights lack {min(lacking)}{cause}")
