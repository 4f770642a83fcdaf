"""Any image backbone that transformers or timm can load."""

import threading
from functools import partial
from itertools import groupby
from typing import Any

import numpy as np
import torch

from gram_mlx._system.extras import MissingExtraError, require
from gram_mlx.encoders._pictures import MEAN, SIDE, STD, open_picture, square_pixels
from gram_mlx.encoders._repository import Repository
from gram_mlx.encoders._torch import (
    NO_CODE,
    OWN_ATTENTION,
    refuse_missing_weights,
    refuse_own_code,
    transformers_quietly,
)

#: A CPU takes one picture at a time, so that a vector does not depend on its companions.
GPU_BATCH = 32
#: One picture as the network's arguments, each a batch of one.
Prepared = dict[str, np.ndarray]


class TorchBackbone:
    def __init__(self, model: torch.nn.Module, device: str):
        self._model = model.float().eval().to(device)
        self._device = device
        self.batch_size = 1 if device == "cpu" else GPU_BATCH

    @torch.inference_mode()
    def encode(self, prepared: list[Prepared]) -> np.ndarray:
        parts = []
        # Some models keep a picture's proportions, and only pictures of one shape can be stacked.
        for _, run in groupby(prepared, lambda one: [array.shape for array in one.values()]):
            pictures = list(run)
            arrays = {name: np.concatenate([one[name] for one in pictures]) for name in pictures[0]}
            inputs = {name: torch.from_numpy(a).to(self._device) for name, a in arrays.items()}
            parts.append(self._pooled(inputs).flatten(1).cpu().numpy())
        return np.concatenate(parts)

    def _pooled(self, inputs: dict[str, torch.Tensor]) -> torch.Tensor:
        raise NotImplementedError


class TimmBackbone(TorchBackbone):
    def __init__(self, files: Repository, device: str):
        try:
            timm = require("timm", "timm")
        except RuntimeError as error:
            raise MissingExtraError(
                f"timm cannot be imported ({error}). Install a torchvision that suits your torch."
            ) from error
        model = timm.create_model(f"local-dir:{files.folder()}", pretrained=True, num_classes=0)
        self._transform = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
        self._is_grey = model.pretrained_cfg["input_size"][0] == 1
        super().__init__(model, device)

    def prepare(self, picture: Any) -> Prepared:
        image = open_picture(picture)
        return {"x": self._transform(image.convert("L") if self._is_grey else image).numpy()[None]}

    def _pooled(self, inputs: dict[str, torch.Tensor]) -> torch.Tensor:
        return self._model(inputs["x"])


class TransformersBackbone(TorchBackbone):
    """With ``is_square``, pictures get DINOv2's preprocessing in place of the model's own."""

    def __init__(self, files: Repository, device: str, is_square: bool):
        model = _model(files)
        with transformers_quietly("images") as transformers:
            self._processor = None if is_square else _processor(transformers, files)
        if hasattr(model, "text_model"):
            del model.text_model
        super().__init__(model, device)

    def prepare(self, picture: Any) -> Prepared:
        if self._processor:
            return dict(self._processor(open_picture(picture)))
        pixels = square_pixels(picture).transpose(2, 0, 1)
        return {"pixel_values": np.ascontiguousarray(pixels[None])}

    def _pooled(self, inputs: dict[str, torch.Tensor]) -> torch.Tensor:
        model = self._model
        if hasattr(model, "get_image_features"):  # CLIP, SigLIP and their kin
            return model.get_image_features(**inputs).pooler_output
        output = model(**inputs)
        # ViT's pooler is a layer after the class token, which most checkpoints do not hold.
        has_layer = hasattr(getattr(model, "pooler", None), "dense")
        if getattr(output, "pooler_output", None) is not None and not has_layer:
            return output.pooler_output
        states = output.last_hidden_state
        if states.ndim == 4:
            return states.mean(dim=(2, 3))
        has_class_token = hasattr(getattr(model, "embeddings", None), "cls_token")
        return states[:, 0] if has_class_token else states.mean(dim=1)


class TextTower:
    """The half of CLIP, SigLIP or their kin that reads. It is loaded only for a search."""

    def __init__(self, files: Repository, device: str):
        model = _model(files)
        if not hasattr(model, "get_text_features"):
            raise ValueError("it gives no vectors for texts")
        if hasattr(model, "vision_model"):
            del model.vision_model
        self._model, self._device = model.float().eval().to(device), device
        self._length = model.config.text_config.max_position_embeddings
        self._lock = threading.Lock()  # The tokenizer keeps its last call's settings.
        # With no vocabulary, transformers would quietly make an empty tokenizer.
        folder = files.folder("tokenizer.json", "tokenizer_config.json")
        with transformers_quietly("images") as transformers:
            self._tokenizer = transformers.AutoTokenizer.from_pretrained(folder, **NO_CODE)
        if len(self._tokenizer) <= len(self._tokenizer.all_special_ids):
            raise ValueError("it has no tokenizer")

    @torch.inference_mode()
    def encode(self, phrases: list[str]) -> np.ndarray:
        # SigLIP was trained on lower case, padded to the full length. CLIP minds neither.
        lowered = [phrase.lower() for phrase in phrases]
        with self._lock:
            tokens = self._tokenizer(
                lowered, padding="max_length", max_length=self._length, verbose=False
            )
        if (longest := max(map(len, tokens["input_ids"]))) > self._length:
            raise ValueError(
                f"A phrase has {longest:,} tokens. Shorten it to the {self._length} that are read."
            )
        inputs = {name: torch.tensor(ids, device=self._device) for name, ids in tokens.items()}
        return self._model.get_text_features(**inputs).pooler_output.cpu().numpy()


def _model(files: Repository) -> Any:
    refuse_own_code(files, "images")
    folder = files.folder()
    with transformers_quietly("images") as transformers:
        config = _config(transformers, folder)
        model, report = transformers.AutoModel.from_pretrained(
            folder, config=config, output_loading_info=True, **OWN_ATTENTION, **NO_CODE
        )
    refuse_missing_weights(report["missing_keys"], files.settings("config.json"))
    return model


def _processor(transformers: Any, files: Repository) -> Any:
    """The model's own preprocessing, in a form that does not need torchvision."""
    settings = files.settings("preprocessor_config.json")
    is_dinov3 = str(settings.get("image_processor_type")).startswith("DINOv3ViT")
    if is_dinov3 and settings.get("resample", 2) == 2 and not settings.get("do_center_crop"):
        return partial(_dinov3_pixels, settings)
    processor = transformers.AutoImageProcessor.from_pretrained(
        files.folder(), backend="pil", **NO_CODE
    )
    return partial(processor, return_tensors="np")


def _dinov3_pixels(settings: dict[str, Any], image: Any) -> Prepared:
    """What transformers does through torchvision: rescale, resize (bilinear), normalise."""
    pixels = torch.from_numpy(np.array(image)).permute(2, 0, 1)[None]
    size = settings.get("size", {"height": SIDE, "width": SIDE})
    resized = torch.nn.functional.interpolate(
        pixels * settings.get("rescale_factor", 1 / 255),
        (size["height"], size["width"]),
        mode="bilinear",
        antialias=True,
    )
    mean, std = (
        np.array(settings.get(name, default), np.float32).reshape(-1, 1, 1)
        for name, default in (("image_mean", MEAN), ("image_std", STD))
    )
    return {"pixel_values": (resized.numpy() - mean) / std}


def _config(transformers: Any, folder: Any) -> Any:
    config = transformers.AutoConfig.from_pretrained(folder, **NO_CODE)
    if config.is_encoder_decoder:
        raise ValueError(
            f"a {config.model_type} model gives no one vector for a picture. Name a backbone, "
            "such as facebook/dinov2-small."
        )
    if hasattr(config, "mask_ratio"):
        config.mask_ratio = 0.0  # A masked autoencoder would hide random patches.
    return config
