"""Any image backbone gets its own preprocessing, and no model's code is run."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from support import run_python

from gram_mlx.encoders import ImageEncoder, TextEncoder

LAYERS = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
VISION = LAYERS | {"intermediate_size": 16, "image_size": 32, "patch_size": 8}
TOWERS = {"vision_config": VISION, "text_config": LAYERS | {"intermediate_size": 16}}
STAGES = {"embedding_size": 8, "hidden_sizes": [8, 16], "depths": [1, 1]}
SQUARE, SHORT = {"height": 32, "width": 32}, {"shortest_edge": 32}
# A class, its settings, its processor's family and settings, and where its vector is.
BACKBONES = {
    "vit": (
        *("ViTForImageClassification", VISION, "ViT", {"size": SQUARE}),
        lambda model, x: model.vit(x).last_hidden_state[:, 0],
    ),
    "resnet": (
        *("ResNetForImageClassification", STAGES, "ConvNext", {"size": SHORT}),
        lambda model, x: model.resnet(x).pooler_output[:, :, 0, 0],
    ),
    "clip": (
        *("CLIPModel", TOWERS, "CLIP", {"size": SHORT, "crop_size": SQUARE}),
        lambda model, x: model.visual_projection(model.vision_model(x).pooler_output),
    ),
    "siglip": (
        *("SiglipModel", TOWERS, "Siglip", {"size": SQUARE}),
        lambda model, x: model.vision_model(x).pooler_output,
    ),
    "mae": (
        *("ViTMAEModel", VISION | {"mask_ratio": 0.0}, "ViT", {"size": SQUARE}),
        lambda model, x: model(x).last_hidden_state[:, 0],
    ),
}


def change(path, **settings):
    Path(path).write_text(json.dumps(json.loads(Path(path).read_text()) | settings))


@pytest.mark.parametrize("family", BACKBONES)
def test_transformers_backbones(transformers, scrambled, pictures, family):
    name, settings, processing, sizes, vector_of = BACKBONES[family]
    kind = getattr(transformers, name)
    model = scrambled(kind, kind.config_class(**settings))
    processor = getattr(transformers, f"{processing}ImageProcessorPil")(
        image_std=[0.3] * 3, **sizes
    )
    model.save_pretrained("model")
    processor.save_pretrained("model")
    if family == "mae":
        change("model/config.json", mask_ratio=0.75)
    expected = vector_of(model, processor(pictures, return_tensors="pt")["pixel_values"])

    encoder = ImageEncoder.from_tag(ImageEncoder("model").tag)
    np.testing.assert_allclose(encoder.encode(pictures), expected.detach(), rtol=1e-4, atol=1e-4)
    assert "image_std=[0.3,0.3,0.3]" in json.loads(encoder.tag)["preprocessing"]
    assert encoder.encode([np.zeros((1, 9000, 3), np.uint8)]).shape == (1, expected.shape[1])
    with pytest.raises(ValueError, match=r"preprocessing is .*image_std"):
        ImageEncoder.from_tag(encoder.tag.replace("0.3,", "0.4,")).encode(pictures)


TIMM = """
    import sys
    import numpy as np, torch
    from PIL import Image
    from gram_mlx.encoders import ImageEncoder

    # PyPI's torchvision registers these operators, but cannot load them beside a CPU build of
    # PyTorch. timm uses neither, so their names are enough.
    for name in ("nms", "qnms") if torch.__version__.endswith("+cpu") else ():
        torch.library.define(f"torchvision::{name}", "(Tensor a, Tensor b, float c) -> Tensor")
    sys.path.append("packages")
    import timm

    name, picture = "timm/resnet18.a1_in1k", Image.open("picture.png")
    encoder = ImageEncoder(name, device="cpu")
    model = timm.create_model(f"hf-hub:{name}", pretrained=True).eval()
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
    expected = model.forward_features(transform(picture)[None]).mean(dim=(2, 3))
    np.testing.assert_allclose(encoder.encode([picture]), expected.detach(), atol=1e-5)
    print(encoder.tag)
"""


def test_a_timm_backbone(transformers, pictures, request):
    """timm gets a folder of its own, since the other tests are to run without torchvision."""
    if not request.config.getoption("--install"):
        pytest.skip("downloads packages: pass --install")
    minor = int(pytest.importorskip("torch").__version__.split(".")[1])
    install = [sys.executable, "-m", "uv", "pip", "install", "--python", sys.executable]
    packages = ["timm", f"torchvision==0.{minor + 15}.*"]  # PyTorch 2.13 goes with 0.28.
    subprocess.run([*install, "--no-deps", "--target", "packages", *packages], check=True)
    pictures[2].save("picture.png")
    assert "crop_pct=0.95" in run_python(TIMM)


def test_dinov3_needs_no_torchvision(transformers, scrambled, pictures):
    import torch
    from PIL import Image

    model = scrambled(transformers.DINOv3ViTModel, transformers.DINOv3ViTConfig(**VISION))
    model.save_pretrained("model")
    settings = {"size": SQUARE, "resample": 2, "image_mean": [0.4] * 3, "image_std": [0.3] * 3}
    settings["image_processor_type"] = "DINOv3ViTImageProcessorFast"
    Path("model/preprocessor_config.json").write_text(json.dumps(settings))
    # The model resizes floating-point pixels, which Pillow does one band at a time.
    bands = [
        [band.convert("F").resize((32, 32), Image.Resampling.BILINEAR) for band in picture.split()]
        for picture in pictures
    ]
    expected = model(torch.tensor((np.array(bands) / 255 - 0.4) / 0.3)).pooler_output.detach()
    np.testing.assert_allclose(ImageEncoder("model").encode(pictures), expected, atol=1e-4)


def test_a_text_model_is_no_backbone(small_bert):
    with pytest.raises(ValueError, match="no image model"):
        ImageEncoder(small_bert)


def with_code(folder):
    shutil.copytree(folder, "model")
    Path("model/own.py").write_text("open('ran', 'w')\nclass Own: ...\n")
    return dict.fromkeys(["AutoConfig", "AutoModel"], "own.Own")


def test_an_image_models_code_is_never_run(transformers, small_dino, pictures):
    change("model/config.json", auto_map=with_code(small_dino), attn_implementation="own/kernel")
    expected = ImageEncoder(small_dino, device="cpu").encode(pictures)
    np.testing.assert_array_equal(ImageEncoder("model", device="cpu").encode(pictures), expected)
    change("model/config.json", model_type="own")
    Path("model/preprocessor_config.json").write_text('{"size": 8}')
    with pytest.raises(ValueError, match="code of its own, which is never run"):
        ImageEncoder("model").encode(pictures)
    assert not Path("ran").exists()


def test_a_text_models_code_is_never_run(transformers, small_bert):
    change("model/config.json", auto_map=with_code(small_bert), attn_implementation="own/kernel")
    change("model/sentence_bert_config.json", model_args={"trust_remote_code": True})
    expected = TextEncoder(small_bert).encode(["my card"])
    np.testing.assert_allclose(TextEncoder("model").encode(["my card"]), expected, atol=1e-5)
    change("model/config.json", model_type="own")
    with pytest.raises(ValueError, match="code of its own, which is never run"):
        TextEncoder("model").encode(["my card"])
    shutil.copy(small_bert / "config.json", "model")
    Path("model/modules.json").write_text('[{"name": "0", "path": "", "type": "own.Own"}]')
    with pytest.raises(ValueError, match="code of its own, which is never run"):
        TextEncoder("model").encode(["my card"])
    assert not Path("ran").exists()
