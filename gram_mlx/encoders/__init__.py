"""Frozen encoders that turn pictures and texts into the vectors that the classifier learns."""

from gram_mlx.encoders._images import ImageEncoder
from gram_mlx.encoders._text import TextEncoder

__all__ = ["ImageEncoder", "TextEncoder"]
