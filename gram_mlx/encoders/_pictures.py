"""Decode a picture as a person sees it."""

import hashlib
import io
import os
import re
import threading
from contextlib import suppress
from functools import cache
from importlib import import_module
from typing import Any

import numpy as np

from gram_mlx._system.extras import install_advice, require
from gram_mlx.encoders._protocol import UnreadableError

MAX_PIXELS = 160_000_000
ORIENTATION = 0x0112  # the EXIF tag
SUFFIXES = frozenset(
    {
        *(".avif", ".bmp", ".gif", ".heic", ".heif", ".jfif", ".jpe", ".jpeg", ".jpg"),
        *(".pgm", ".png", ".ppm", ".tif", ".tiff", ".webp"),
    }
)
# Pillow goes by content, not by name, and hands some other formats to outside programs.
FORMATS = ("JPEG", "PNG", "HEIF", "AVIF", "WEBP", "GIF", "BMP", "TIFF", "PPM")
_SIGNATURE = re.compile(  # how a file in each of those formats starts
    rb"(?s)\xff\xd8\xff|\x89PNG|....ftyp(hei[cxms]|hev[cx]|m[is]f1|avi[fs])|RIFF....WEBP|GIF8"
    rb"|BM....\0\0\0\0|II\*\0|MM\0\*|P[1-6]\s+[\d#]"
)
HEIC_SUFFIXES = (".heic", ".heif")
SIDE, THUMBNAIL_SIDE = 224, 192
MEAN = np.array([0.485, 0.456, 0.406], np.float32)  # ImageNet's, which DINOv2 was trained with
STD = np.array([0.229, 0.224, 0.225], np.float32)
# A model that scales the short side up would make gigabytes of a thin strip.
MAX_ASPECT = 32
_BAND_PIXELS = 1 << 22  # how much of a transparent picture is put on white at a time
# PIL reads an opened file late, and two threads may be given one image.
_FIRST_READ = threading.Lock()


def is_picture(item: Any) -> bool:
    """Whether an item in memory is a PIL image, an array of pixels, or the bytes of a file."""
    if isinstance(item, bytes):
        return bool(_SIGNATURE.match(item))
    return hasattr(item, "getbands") or getattr(item, "ndim", 0) == 3


def thumbnail(source: Any) -> bytes:
    """A small JPEG of the picture, upright and in its own proportions."""
    file = io.BytesIO()
    open_picture(source, is_thumbnail=True).save(file, "JPEG", quality=80)
    return file.getvalue()


def square_pixels(source: Any) -> np.ndarray:
    """DINOv2's input: float32 of shape (224, 224, 3)."""
    return (read_picture(source, SIDE).astype(np.float32) / 255 - MEAN) / STD


def read_picture(source: Any, side: int) -> np.ndarray:
    """``source`` upright, in sRGB on white, as uint8 of shape (side, side, 3)."""
    return np.asarray(open_picture(source, side))


def open_picture(source: Any, side: int | None = None, is_thumbnail: bool = False) -> Any:
    """``source`` as a PIL image, upright and in sRGB on white. It is squared if given a side."""
    pillow, formats = _pillow()
    is_path = isinstance(source, str | os.PathLike)
    name = source if is_path else "a picture in memory"
    too_large = UnreadableError(name, f"more than {MAX_PIXELS:,} pixels")
    try:
        if not (is_path or isinstance(source, bytes)):
            return _as_seen(_in_memory(source), side, is_thumbnail)
        with pillow.open(source if is_path else io.BytesIO(source), formats=formats) as image:
            if image.width * image.height <= MAX_PIXELS:
                return _as_seen(image, side, is_thumbnail)
    except pillow.DecompressionBombError:
        raise too_large from None
    except (MemoryError, ImportError):
        raise
    except Exception as error:  # on damaged data Pillow's decoders raise a dozen types
        if reason := getattr(error, "strerror", None):
            raise UnreadableError(name, reason, may_be_intact=True) from error
        if "HEIF" not in formats and str(name).lower().endswith(HEIC_SUFFIXES):
            reason = f"HEIC needs pillow-heif. {install_advice('encoders')}"
            raise UnreadableError(name, reason, may_be_intact=True) from error
        raise UnreadableError(name, "damaged, or not a picture") from error
    raise too_large


def hash_pixels(picture: Any) -> bytes:
    """The content hash of a PIL image or an array: its pixels, and all that says how they look."""
    try:
        image = _in_memory(picture)
        pixels = image.tobytes()
        looks = [image.info.get(key) for key in ("icc_profile", "transparency")]
        looks += [image.getexif().get(ORIENTATION), image.getpalette("RGBA")]
    except (MemoryError, ImportError):
        raise
    except Exception:  # `open_picture` will say why
        return b"unreadable %d" % id(picture)
    return hashlib.sha256(ascii([image.mode, image.size, *looks]).encode() + pixels).digest()


@cache
def _pillow() -> tuple[Any, list[str]]:
    pillow = require("PIL.Image", "encoders")
    with suppress(ImportError):  # Only HEIC files need it.
        import_module("pillow_heif").register_heif_opener()
    pillow.init()
    return pillow, [name for name in FORMATS if name in pillow.OPEN]


def _in_memory(picture: Any) -> Any:
    if isinstance(picture, np.ndarray):
        return _pillow()[0].fromarray(picture)
    with _FIRST_READ:
        picture.load()
    return picture


def _as_seen(image: Any, side: int | None, is_thumbnail: bool) -> Any:
    from PIL import Image, ImageOps

    profile = image.info.get("icc_profile")
    image.load()  # This turns a TIFF upright.
    if image.getexif().get(ORIENTATION, 1) != 1:  # Or it would only make a copy.
        image = ImageOps.exif_transpose(image)
    if image.mode.startswith(("I", "F")):
        image = Image.fromarray(_to_8_bits(np.asarray(image), stretches=is_thumbnail))
    scale = min(1, THUMBNAIL_SIDE / max(image.size)) if is_thumbnail else 1
    width, height = (side or max(1, round(length * scale)) for length in image.size)
    if image.has_transparency_data:
        image = _on_white(image, width)
    if image.mode not in ("RGB", "CMYK", "L"):
        image = image.convert("RGB")
    if image.size != (width, height):
        image = image.resize((width, height), Image.Resampling.BICUBIC)
    if max(image.size) > (longest := MAX_ASPECT * min(image.size)):
        image = ImageOps.fit(image, (min(image.width, longest), min(image.height, longest)))
    return _to_srgb(image, profile)


def _on_white(image: Any, width: int) -> Any:
    """In RGB, and resized to this width. It goes band by band, as a whole copy may be 600 MB.

    Pillow resizes rows first and columns after, so resizing the height later changes no pixel.
    """
    from PIL import Image

    result, step = Image.new("RGB", (width, image.height)), max(1, _BAND_PIXELS // image.width)
    for top in range(0, image.height, step):
        band = image.crop((0, top, image.width, min(top + step, image.height))).convert("RGBA")
        band = Image.alpha_composite(Image.new("RGBA", band.size, "white"), band).convert("RGB")
        result.paste(band.resize((width, band.height), Image.Resampling.BICUBIC), (0, top))
    return result


def _to_8_bits(grey: np.ndarray, stretches: bool) -> np.ndarray:
    """Pillow's own conversion clips at 255, which turns a 16-bit picture white.

    Sensors often fill only 10 to 14 of the bits. If it `stretches`, the brightest pixel is white.
    """
    grey = np.nan_to_num(grey)
    whites = (1, 255) if grey.dtype.kind == "f" else ()
    white = next((top for top in whites if grey.max() <= top), 65_535)
    if stretches and grey.max() > 0:
        white = grey.max()
    return np.rint(np.clip(grey * np.float32(255 / white), 0, 255)).astype(np.uint8)


def _to_srgb(image: Any, profile: bytes | None) -> Any:
    from PIL import ImageCms

    if profile:
        try:
            srgb = ImageCms.createProfile("sRGB")
            return ImageCms.profileToProfile(image, io.BytesIO(profile), srgb, outputMode="RGB")
        except ImageCms.PyCMSError:
            pass  # like a viewer, show a picture with a broken profile as if it had none
    return image.convert("RGB")
