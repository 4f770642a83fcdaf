"""Print a line of JSON for each argument: a text, or the path of a picture.

pip install -r requirements.txt
python predict.py INPUT...
"""

import io
import json
import os
import sys
import unicodedata
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # Or it would report its use to Microsoft.
import onnxruntime

HERE = Path(__file__).parent
SETTINGS = json.loads((HERE / "settings.json").read_bytes())
SESSION = onnxruntime.InferenceSession(HERE / "model.onnx", providers=["CPUExecutionProvider"])


@cache
def tokenizer(name: str) -> Any:
    from tokenizers import Tokenizer

    return Tokenizer.from_file(str(HERE / name))


def text_inputs(text: str) -> dict[str, np.ndarray]:
    """All the text's tokens, for each network. The graph reads them in chunks."""
    text = unicodedata.normalize("NFC", text.strip()).encode(errors="replace").decode()
    inputs = {}
    for name, part in SETTINGS["texts"].items():
        whole = text if text.startswith(tuple(part["own_prefixes"])) else part["prefix"] + text
        inputs[name] = np.array(tokenizer(part["tokenizer"]).encode(whole).ids, np.int64)
    return inputs


def picture_inputs(path: str) -> dict[str, np.ndarray]:
    """The picture upright, and in sRGB on white. The graph takes any size."""
    import pillow_heif
    from PIL import Image, ImageCms, ImageOps

    pillow_heif.register_heif_opener()
    Image.init()
    formats = [name for name in SETTINGS["formats"] if name in Image.OPEN]
    image: Any = ImageOps.exif_transpose(Image.open(path, formats=formats))
    profile = image.info.get("icc_profile")
    if image.mode.startswith(("I", "F")):  # Pillow would clip these greys at 255.
        grey = np.nan_to_num(np.asarray(image))
        whites = (1, 255) if image.mode == "F" else ()
        white = next((top for top in whites if grey.max() <= top), 65_535)
        image = Image.fromarray(np.rint(np.clip(grey * (255 / white), 0, 255)).astype(np.uint8))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    if image.mode not in ("RGB", "CMYK", "L"):
        image = image.convert("RGB")
    image = image.resize((SETTINGS["side"],) * 2, Image.Resampling.BICUBIC)
    if profile:
        with suppress(ImageCms.PyCMSError):
            srgb = ImageCms.createProfile("sRGB")
            image = ImageCms.profileToProfile(image, io.BytesIO(profile), srgb, outputMode="RGB")
    return {"pixels": np.asarray(image.convert("RGB"))}


def predict(given: str) -> dict[str, Any]:
    """The `label`, and the graph's other outputs."""
    values = SESSION.run(None, text_inputs(given) if "texts" in SETTINGS else picture_inputs(given))
    outputs = zip(SESSION.get_outputs(), values, strict=True)
    answer = {output.name: value.tolist()[0] for output, value in outputs}
    classes = SETTINGS["classes"]
    if SETTINGS["task"] == "tags":
        answer["label"] = [tag for tag, has in zip(classes, answer["label"], strict=True) if has]
    elif SETTINGS["task"] == "numbers":
        numbers = answer["predictions"]
        answer["label"] = numbers if len(numbers) > 1 else numbers[0]
    for name in answer.keys() & {"probabilities", "scores"}:
        answer[name] = dict(zip(classes, answer[name], strict=True))
    return answer


if __name__ == "__main__":
    for given in sys.argv[1:] or sys.exit(__doc__):
        print(json.dumps(predict(given)))
