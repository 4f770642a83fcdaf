"""Frozen encoders that turn texts, pictures and sounds into the vectors that a model learns."""

from gram_mlx.encoders._audio import AudioEncoder
from gram_mlx.encoders._images import ImageEncoder
from gram_mlx.encoders._protocol import Encoder
from gram_mlx.encoders._text import TextEncoder

__all__ = ["AudioEncoder", "Encoder", "ImageEncoder", "TextEncoder"]
