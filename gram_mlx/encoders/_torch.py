"""The hub models that we have not written, on PyTorch. None of a model's own code is ever run."""

import copy
import sys
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import groupby
from pathlib import PurePosixPath
from types import ModuleType
from typing import Any

import numpy as np
import torch

from gram_mlx._system.extras import MissingExtraError, require
from gram_mlx.encoders._bert import weighted_means
from gram_mlx.encoders._pictures import MEAN, SIDE, STD, open_picture, square_pixels
from gram_mlx.encoders._repository import Repository
from gram_mlx.encoders._runtime import GPU_BATCH, Budget, run_batched

#: Arguments for any loader of a folder.
_NO_CODE = {"trust_remote_code": False, "local_files_only": True}
#: A model's settings could otherwise name an attention kernel to fetch from the hub and run.
_OWN_ATTENTION = {"attn_implementation": None}
_MOST_CHARACTERS_A_TOKEN = 100
#: A CPU takes one picture at a time, so that a vector does not depend on its companions.
_PICTURES_ON_A_GPU = 32
#: One picture as the network's arguments, each a batch of one.
Prepared = dict[str, np.ndarray]


class AnySentences:
    """Any model of sentence-transformers. Texts start with the `prefix`, which may be a prompt."""

    def __init__(self, files: Repository, device: str, prefix: str, is_prompt: bool):
        library = require("sentence_transformers", "text")
        _refuse_own_code(files, "text")
        modules = files.settings("modules.json")
        first = modules[0]["path"] if modules else ""
        # Without these, the library would quietly make do with defaults.
        needed = ["tokenizer.json", "tokenizer_config.json"]
        for module in modules:
            if not module["type"].endswith("Normalize"):
                needed += [str(PurePosixPath(module["path"], "config.json"))]
        folder = files.folder(*needed, weights_in=first)
        with _transformers_quietly("text"):
            model = library.SentenceTransformer(
                str(folder), device=device, model_kwargs=dict(_OWN_ATTENTION), **_NO_CODE
            )
            if (network := model.transformers_model) is not None:
                # sentence-transformers does not pass on the report of what was loaded.
                _, report = type(network).from_pretrained(
                    network.name_or_path,
                    config=network.config,
                    output_loading_info=True,
                    subfolder=first,
                    **_NO_CODE,
                )
                _refuse_missing_weights(report["missing_keys"], network.config.to_dict())
        self._model, self._prompt = model.float().eval(), prefix if is_prompt else None
        self._prefix = prefix
        self._default_prompt = "" if is_prompt else model.prompts.get(model.default_prompt_name, "")
        self._budget = Budget(2048, 64) if device == "cpu" else GPU_BATCH
        self._lock = threading.Lock()  # The tokenizer keeps its last call's settings.
        self._limit = min(model.max_seq_length or sys.maxsize, sys.maxsize)
        # A model of static embeddings has a bare tokenizer of the tokenizers library.
        self._is_static = not callable(model.tokenizer)
        bare = getattr(model.tokenizer, "backend_tokenizer", None)
        self.tokenizer = copy.deepcopy(model.tokenizer if self._is_static else bare)

    def encode(self, texts: list[str], reads_whole: bool) -> tuple[np.ndarray, bool]:
        with self._lock:
            chunks = [self._chunks(t) if reads_whole else [(t, self._size(t))] for t in texts]
            strings, sizes = zip(*(chunk for each in chunks for chunk in each), strict=True)
            capped = [min(size, self._limit) for size in sizes]
            vectors = run_batched(strings, capped, self._run, self._budget)
        weights = [[size for _, size in each] for each in chunks]
        means = weighted_means(vectors, weights)
        # A mean is shorter than its vectors, and the model may promise unit length.
        lengths = weighted_means(np.linalg.norm(vectors, axis=1, keepdims=True), weights)
        means *= lengths / np.linalg.norm(means, axis=1, keepdims=True).clip(1e-12)
        return means, max(sizes) > self._limit

    def _run(self, batches: list[list[str]]) -> list[np.ndarray]:
        encode = partial(self._model.encode, prompt=self._prompt, show_progress_bar=False)
        bare = [[text.removeprefix(self._prompt or "") for text in batch] for batch in batches]
        return [encode(batch, batch_size=len(batch)) for batch in bare]

    def _chunks(self, text: str) -> list[tuple[str, int]]:
        """The text, halved between words until the parts fit, with the tokens in each."""
        body = text.removeprefix(self._prefix)
        is_far_too_long = len(body) > _MOST_CHARACTERS_A_TOKEN * self._limit
        if not is_far_too_long and ((size := self._size(text)) <= self._limit or len(body) < 2):
            return [(text, size)]
        space = body.rfind(" ", len(body) // 4, len(body) // 2 + 1)
        middle = space if space > 0 else len(body) // 2
        halves = (self._prefix + half.strip() for half in (body[:middle], body[middle:]))
        return [chunk for half in halves for chunk in self._chunks(half)]

    def _size(self, text: str) -> int:
        if self._is_static:  # It has no limit, and pads nothing.
            return 1
        encoded = self._model.tokenizer(self._default_prompt + text, verbose=False)
        return max(1, len(encoded["input_ids"]))


class TorchBackbone:
    def __init__(self, model: torch.nn.Module, device: str):
        self._model = model.float().eval().to(device)
        self._device = device
        self.batch_size = 1 if device == "cpu" else _PICTURES_ON_A_GPU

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
        with _transformers_quietly("images") as transformers:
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
        with _transformers_quietly("images") as transformers:
            self._tokenizer = transformers.AutoTokenizer.from_pretrained(folder, **_NO_CODE)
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
    _refuse_own_code(files, "images")
    folder = files.folder()
    with _transformers_quietly("images") as transformers:
        config = transformers.AutoConfig.from_pretrained(folder, **_NO_CODE)
        if config.is_encoder_decoder:
            raise ValueError(
                f"a {config.model_type} model gives no one vector for a picture. Name a backbone, "
                "such as facebook/dinov2-small."
            )
        if hasattr(config, "mask_ratio"):
            config.mask_ratio = 0.0  # A masked autoencoder would hide random patches.
        model, report = transformers.AutoModel.from_pretrained(
            folder, config=config, output_loading_info=True, **_OWN_ATTENTION, **_NO_CODE
        )
    _refuse_missing_weights(report["missing_keys"], files.settings("config.json"))
    return model


def _processor(transformers: Any, files: Repository) -> Any:
    """The model's own preprocessing, in a form that does not need torchvision."""
    settings = files.settings("preprocessor_config.json")
    is_dinov3 = str(settings.get("image_processor_type")).startswith("DINOv3ViT")
    if is_dinov3 and settings.get("resample", 2) == 2 and not settings.get("do_center_crop"):
        return partial(_dinov3_pixels, settings)
    processor = transformers.AutoImageProcessor.from_pretrained(
        files.folder(), backend="pil", **_NO_CODE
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


@contextmanager
def _transformers_quietly(extra: str) -> Iterator[ModuleType]:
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


def _refuse_own_code(files: Repository, extra: str) -> None:
    """Say so plainly where the libraries would advise a switch that we do not offer."""
    config, known = files.settings("config.json"), require("transformers", extra).CONFIG_MAPPING
    modules = files.settings("modules.json") if extra == "text" else []
    has_own_module = any(not m["type"].startswith("sentence_transformers.") for m in modules)
    if has_own_module or ("auto_map" in config and config.get("model_type") not in known):
        raise ValueError(
            "it needs code of its own, which is never run. Load it yourself, and pass it as an "
            "Encoder of your own."
        )


def _refuse_missing_weights(missing: Iterable[str], config: dict) -> None:
    """transformers fills what a file lacks with random numbers, and does not fail."""
    unused = ("pooler.dense", "mask_token", "num_batches_tracked")
    if lacking := [name for name in missing if not any(part in name for part in unused)]:
        cause = ", as it needs code of its own, which is never run" if "auto_map" in config else ""
        raise ValueError(f"its weights lack {min(lacking)}{cause}")
