"""Examples as a report takes them: a text as it is, and a picture as a way to get its thumbnail."""

import io
from functools import partial
from typing import Any

from gram_mlx._evaluation.evaluation import Shown

_SIDE = 192


def shown(example: Any) -> Shown:
    return example if example is None or isinstance(example, str) else partial(_jpeg, example)


def _jpeg(picture: Any) -> bytes | None:
    """The picture as the encoder saw it. None if it can no longer be read."""
    from gram_mlx.encoders._pictures import UnreadablePictureError, read_picture

    try:
        pixels = read_picture(picture, _SIDE)
    except (UnreadablePictureError, ImportError):
        return None
    from PIL import Image

    file = io.BytesIO()
    Image.fromarray(pixels).save(file, "JPEG", quality=80)
    return file.getvalue()
