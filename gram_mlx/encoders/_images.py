"""Image encoders."""

import json
import os
import re
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import islice
from typing import Any

import numpy as np

from gram_mlx._system.errors import EncoderError
from gram_mlx.encoders import _networks
from gram_mlx.encoders._base import HubEncoder
from gram_mlx.encoders._pictures import SIDE, square_pixels
from gram_mlx.encoders._protocol import UnreadableError
from gram_mlx.encoders._repository import Repository
from gram_mlx.encoders._runtime import Runner, torch_device

SQUARE = "srgb-224-bicubic-v1"
OWN = "srgb-own-v1 "
WITH_TEXT_TOWER = "google/siglip2-base-patch16-224"
DECODERS = 4  # each may hold one full-size photo in memory
_TIMM_SETTINGS = ("input_size", "interpolation", "crop_pct", "crop_mode", "mean", "std")


class Dinov2:
    """The backbone that our own network runs. Those on PyTorch have the same members.

    `prepare` makes the network's input of one picture, on several threads at once, and `encode`
    the vectors of a list of those.
    """

    batch_size = 32
    prepare = staticmethod(square_pixels)

    def __init__(self, network: _networks.Network, device: str | None):
        self.network, self.encode = network, Runner(network, device)


class ImageEncoder(HubEncoder):
    """A frozen image model, and a scikit-learn transformer.

    A picture is turned upright and converted to sRGB on white. DINOv2 gets it at 224 x 224
    (bicubic, no crop), and any other model through its own preprocessing. The vector is the
    model's pooled output.

    DINOv2 needs only the ``encoders`` extra. With the ``images`` extra, PyTorch runs any other
    backbone of transformers, and with the ``timm`` extra those of timm.

    Parameters
    ----------
    name : str or path
        A model on the Hugging Face hub, or a folder that holds one.
    revision : str, optional
        A branch, tag or commit on the hub. By default the one in the hub's local cache, or else
        the newest.
    device : str, optional
        "mlx" for MLX's default device, or "cpu". By default MLX where it has a GPU, and else the
        CPU. A model that PyTorch runs takes PyTorch's devices.

    Examples
    --------
    >>> ImageEncoder().encode(["cat.jpg", "dog.heic"]).shape
    (2, 384)
    """

    _kind, _example = "images", np.zeros((64, 64, 3), np.uint8)
    _preprocessings = re.compile(f"{SQUARE}|{OWN}.*")

    def __init__(
        self,
        name: str | os.PathLike[str] = "facebook/dinov2-small",
        *,
        revision: str | None = None,
        device: str | None = None,
    ):
        super().__init__(name, revision, device)

    def encode(self, images: Iterable[Any]) -> np.ndarray:
        """The vectors of pictures.

        Parameters
        ----------
        images : iterable
            Paths, the bytes of files, PIL images or uint8 arrays.

        Returns
        -------
        ndarray of shape (n, width), float32
        """
        return self._encode_files(images, "pictures, such as ['cat.jpg']")

    def _encode_each(self, images: Iterable[Any]) -> Iterator[np.ndarray | UnreadableError]:
        model = self._network
        prepared = _prepare_ahead(model.prepare, images, 2 * model.batch_size + DECODERS)
        while batch := list(islice(prepared, model.batch_size)):
            good = [item for item in batch if not isinstance(item, UnreadableError)]
            vectors = iter(model.encode(good) if good else [])
            for item in batch:
                yield item if isinstance(item, UnreadableError) else next(vectors)

    def _encode_phrases(self, phrases: list[str]) -> np.ndarray:
        """Vectors that point the way of the pictures that these describe."""
        tag, device = self._tag, self.device
        files = self._opened()
        if tag.preprocessing == SQUARE or "text_config" not in files.settings("config.json"):
            raise ValueError(
                f"{tag.name} has no text tower, so it cannot search by a phrase. Start a model "
                f'with `encoder="{WITH_TEXT_TOWER}"`, or `rebuild` this one with it.'
            )

        def load() -> Any:
            chosen = torch_device(device, "images")
            from gram_mlx.encoders._torch import TextTower

            return TextTower(files, chosen)

        return self._loaded_once(f"text tower on {device}", load).encode(phrases)

    def _preprocessing(self, files: Repository) -> str:
        config = files.settings("config.json")
        if _is_dinov2(config):
            return SQUARE
        if _is_timm(config):
            own = {key: config["pretrained_cfg"].get(key) for key in _TIMM_SETTINGS}
        else:
            own = files.settings("preprocessor_config.json")
            own = own or files.settings("processor_config.json").get("image_processor")
        if not own:
            raise EncoderError(
                f"cannot load the encoder {files.name}: it has no preprocessor_config.json, so it "
                "is no image model of transformers or timm. Name one, such as "
                "facebook/dinov2-small."
            )
        # The revision pins the files. This is for the reader, so long tables are left out.
        shown = {key: json.dumps(own[key], separators=(",", ":")) for key in sorted(own)}
        words = [f"{key}={value}" for key, value in shown.items() if len(value) < 100]
        return OWN + " ".join(words).replace('"', "")

    def _load(self, files: Repository) -> Any:
        if (found := self._preprocessing(files)) != self._tag.preprocessing:
            raise ValueError(f"its preprocessing is {found!r}, not {self._tag.preprocessing!r}")
        config = files.settings("config.json")
        is_plain = config.get("model_type") == "dinov2" and config.get("hidden_act") == "gelu"
        weights = files.file("model.safetensors") if is_plain else None
        if weights:
            return Dinov2(_networks.dinov2(config, weights, SIDE), self.device)
        device = torch_device(self.device, "timm" if _is_timm(config) else "images")
        from gram_mlx.encoders._torch import TimmBackbone, TransformersBackbone

        if _is_timm(config):
            return TimmBackbone(files, device)
        return TransformersBackbone(files, device, is_square=_is_dinov2(config))


def _is_dinov2(config: dict[str, Any]) -> bool:
    return str(config.get("model_type")).startswith("dinov2")


def _is_timm(config: dict[str, Any]) -> bool:
    return "pretrained_cfg" in config


def _prepare_ahead(prepare: Callable[[Any], Any], images: Iterable[Any], ahead: int) -> Iterator:
    """Decode in order on other threads, at most ``ahead`` pictures before the encoder."""

    def attempt(image: Any) -> Any:
        try:
            return prepare(image)
        except UnreadableError as error:
            return error

    with ThreadPoolExecutor(DECODERS) as pool:
        waiting: deque[Future] = deque()
        for image in images:
            waiting.append(pool.submit(attempt, image))
            if len(waiting) > ahead:
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()
