"""Turn batches of pictures and texts into vectors, through the cache."""

import hashlib
import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from gram_mlx._embedding.cache import Cache
from gram_mlx._readers.examples import Batch, Skipped, chunks
from gram_mlx.encoders import ImageEncoder, TextEncoder
from gram_mlx.encoders._doubts import Doubts
from gram_mlx.encoders._pictures import UnreadablePictureError, hash_pixels
from gram_mlx.encoders._text import clean_text

# How many results go into the cache at a time: an interrupted run loses at most this much work.
SAVE_PICTURES, SAVE_TEXTS = 32, 512


@dataclass
class Embedded:
    """Examples as rows of ``X``. ``keys`` are their places in the cache, if they were encoded."""

    ids: list[str]
    X: np.ndarray
    labels: list[Any]
    keys: list[bytes] | None = None
    items: list[Any] | None = None  # the texts or pictures
    carried: list[tuple[str, ...]] | None = None  # cells that go along with each example


def embed(
    batch: Batch,
    encoder: ImageEncoder | TextEncoder,
    cache: Cache,
    skipped: Skipped,
    advance: Callable[[int], object],
    keys: Sequence[bytes] | None = None,
    doubts: Doubts | None = None,
) -> Embedded:
    """The vectors of ``batch``, less the pictures that cannot be read.

    Its items are texts, or pictures as paths, PIL images or uint8 arrays. A caller that has their
    ``keys`` already may pass them. One with many batches passes ``doubts``, and has them warn
    at the end: otherwise each batch warns of its own texts that are cut or unreadable.
    """
    if keys is None:
        keys = [content_key(item, encoder._kind) for item in batch.items]
    results: dict[bytes, Any] = dict(cache.get(set(keys)))
    missing = {key: item for key, item in zip(keys, batch.items, strict=True) if key not in results}
    advance(len(keys) - len(missing))
    if isinstance(encoder, TextEncoder):
        flags = cache.get_doubts(results)
        parts = _encode_texts(encoder, missing, cache, flags)
    else:
        parts = _encode_pictures(encoder, missing)
    for done in parts if missing else ():
        cache.put({key: result for key, result in done.items() if isinstance(result, np.ndarray)})
        results.update(done)
        advance(len(done))
    if isinstance(encoder, TextEncoder):
        tally = doubts or Doubts()
        for key, name in zip(keys, batch.ids, strict=True):
            tally.add(flags.get(key, 0), name)
        if doubts is None:
            tally.warn()

    kept = []
    for at, key in enumerate(keys):
        if isinstance(results[key], UnreadablePictureError):
            skipped.add(results[key].reason, batch.ids[at])
            if results[key].may_be_sound:
                skipped.unreachable.append(str(results[key].source))
        else:
            kept.append(at)
    return Embedded(
        [batch.ids[at] for at in kept],
        np.array([results[keys[at]] for at in kept]),
        [batch.labels[at] for at in kept],
        [keys[at] for at in kept],
        [batch.items[at] for at in kept],
    )


def _encode_pictures(encoder: ImageEncoder, items: dict[bytes, Any]) -> Iterator[dict[bytes, Any]]:
    results = zip(items, encoder._encode_each(items.values()), strict=True)
    yield from map(dict, chunks(results, SAVE_PICTURES))


def _encode_texts(
    encoder: TextEncoder, items: dict[bytes, str], cache: Cache, flags: dict[bytes, int]
) -> Iterator[dict[bytes, Any]]:
    """``flags`` and the cache gain what is wrong with each text, so that a later run warns too."""
    # Texts of like length go together, so that a batch needs little padding.
    for keys in chunks(sorted(items, key=lambda key: len(items[key].split())), SAVE_TEXTS):
        vectors, found = encoder._encode_flagged([items[key] for key in keys])
        new_flags = dict(zip(keys, found, strict=True))
        cache.put_doubts(new_flags)
        flags.update(new_flags)
        yield dict(zip(keys, vectors, strict=True))


def content_key(item: Any, kind: str = "text") -> bytes:
    """The hash of an example's content. A string is a text, or a path if ``kind`` is "images"."""
    if isinstance(item, str) and kind == "text":
        return hashlib.sha256(clean_text(item).encode()).digest()
    if isinstance(item, str | os.PathLike):
        return _hash_file(os.fspath(item))
    return hash_pixels(item)


def _hash_file(path: str) -> bytes:
    digest = hashlib.sha256()
    try:
        with open(path, "rb") as file:
            while block := file.read(1 << 20):
                digest.update(block)
    except OSError:
        return b"unreadable " + ascii(path).encode()  # the decoder will say why
    return digest.digest()
