"""The kinds of input that an encoder takes. Nothing heavy is imported until an item is decoded."""

import hashlib
import os
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

from gram_mlx.encoders import _pictures, _sounds
from gram_mlx.encoders._audio import AudioEncoder
from gram_mlx.encoders._base import HubEncoder
from gram_mlx.encoders._images import ImageEncoder
from gram_mlx.encoders._protocol import UnreadableError
from gram_mlx.encoders._text import TextEncoder, clean_text


class Media(NamedTuple):
    """An example as a browser can show or play it."""

    data: bytes
    media_type: str


@dataclass(frozen=True)
class InputKind:
    """An item of a kind that has ``suffixes`` may also be a path, or the bytes of a file."""

    #: As encoders' tags record it.
    name: str
    #: One item, for messages. An "s" makes the plural.
    noun: str
    #: In lower case, with the dot.
    suffixes: frozenset[str]
    #: Whether an item in memory is of this kind.
    recognises: Callable[[Any], bool]
    hash_in_memory: Callable[[Any], bytes]
    encoder: type[HubEncoder] | None = None
    #: The bytes that ``show`` gives, and their media type. It raises ``UnreadableError``.
    render: Callable[[Any], bytes] | None = None
    media_type: str = ""

    def content_hash(self, item: Any) -> bytes:
        """What identifies an example. A file and its bytes have the same hash."""
        if isinstance(item, os.PathLike) or (self.suffixes and isinstance(item, str)):
            return _hash_file(os.fspath(item))
        if isinstance(item, bytes):
            return hashlib.sha256(item).digest()
        return self.hash_in_memory(item)

    def show(self, item: Any) -> Media | None:
        """A thumbnail, or a sound to play. None for a text, or what can no longer be read."""
        try:
            return Media(self.render(item), self.media_type) if self.render else None
        except (UnreadableError, ImportError):
            return None

    def fault(self, item: Any) -> UnreadableError | None:
        """Why the start of a picture or sound cannot be decoded, if it cannot."""
        try:
            if self.render:
                self.render(item)
        except UnreadableError as error:
            return error
        except ImportError:
            pass
        return None


TEXT = InputKind(
    "text",
    "text",
    frozenset(),
    recognises=lambda item: isinstance(item, str),
    hash_in_memory=lambda text: hashlib.sha256(clean_text(text).encode()).digest(),
    encoder=TextEncoder,
)
IMAGES = InputKind(
    "images",
    "picture",
    _pictures.SUFFIXES,
    recognises=_pictures.is_picture,
    hash_in_memory=_pictures.hash_pixels,
    encoder=ImageEncoder,
    render=_pictures.thumbnail,
    media_type="image/jpeg",
)
SOUNDS = InputKind(
    "sounds",
    "sound",
    _sounds.SUFFIXES,
    recognises=_sounds.is_sound,
    hash_in_memory=_sounds.hash_samples,
    encoder=AudioEncoder,
    render=_sounds.playable,
    media_type="audio/mpeg",
)
KINDS = {kind.name: kind for kind in (TEXT, SOUNDS, IMAGES)}
_BY_SUFFIX = {suffix: kind for kind in KINDS.values() for suffix in kind.suffixes}


def kind_of_file(path: str | os.PathLike[str]) -> InputKind | None:
    """The kind that a file's suffix names, if any."""
    return _BY_SUFFIX.get(os.path.splitext(path)[1].lower())


def kind_of(item: Any) -> InputKind | None:
    """The kind of one item. A str is a text, and a ``Path`` goes by its suffix."""
    if isinstance(item, os.PathLike):
        return kind_of_file(item)
    return next((kind for kind in KINDS.values() if kind.recognises(item)), None)


def _hash_file(path: str) -> bytes:
    digest = hashlib.sha256()
    try:
        with open(path, "rb") as file:
            while block := file.read(1 << 20):
                digest.update(block)
    except OSError:
        return b"unreadable " + ascii(path).encode()  # the decoder will say why
    return digest.digest()
