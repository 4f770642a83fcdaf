"""Turn batches of pictures and texts into vectors, through the cache."""

import hashlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from gram_mlx._inputs.cache import Cache
from gram_mlx._inputs.examples import Batch, Skipped, chunks
from gram_mlx.encoders import ImageEncoder, TextEncoder
from gram_mlx.encoders._pictures import UnreadablePictureError

# How many results go into the cache at a time: an interrupted run loses at most this much work.
SAVE_PICTURES, SAVE_TEXTS = 32, 512


@dataclass
class Embedded:
    """Examples as rows of ``X``. ``keys`` are their places in the cache, if they were encoded."""

    ids: list[str]
    X: np.ndarray
    labels: list[str | None]
    keys: list[bytes] | None = None


def embed(
    batch: Batch,
    encoder: ImageEncoder | TextEncoder,
    cache: Cache,
    skipped: Skipped,
    advance: Callable[[int], object],
) -> Embedded:
    """The vectors of ``batch``, less the pictures that cannot be read."""
    key_of = _hash_text if isinstance(encoder, TextEncoder) else _hash_file
    keys = [key_of(item) for item in batch.items]
    results: dict[bytes, Any] = dict(cache.get(set(keys)))
    missing = {key: item for key, item in zip(keys, batch.items, strict=True) if key not in results}
    advance(len(keys) - len(missing))
    for done in _encode(encoder, missing) if missing else ():
        cache.put({key: result for key, result in done.items() if isinstance(result, np.ndarray)})
        results.update(done)
        advance(len(done))

    kept = []
    for at, key in enumerate(keys):
        if isinstance(results[key], UnreadablePictureError):
            skipped.add(results[key].reason, batch.ids[at])
        else:
            kept.append(at)
    return Embedded(
        [batch.ids[at] for at in kept],
        np.array([results[keys[at]] for at in kept]),
        [batch.labels[at] for at in kept],
        [keys[at] for at in kept],
    )


def _encode(
    encoder: ImageEncoder | TextEncoder, items: dict[bytes, str]
) -> Iterator[dict[bytes, Any]]:
    if isinstance(encoder, ImageEncoder):
        results = zip(items, encoder._encode_each(items.values()), strict=True)
        yield from map(dict, chunks(results, SAVE_PICTURES))
        return
    # Texts of like length go together, so that the encoder's batches are full.
    for keys in chunks(sorted(items, key=lambda key: len(items[key].split())), SAVE_TEXTS):
        yield dict(zip(keys, encoder.encode([items[key] for key in keys]), strict=True))


def _hash_text(text: str) -> bytes:
    return hashlib.sha256(text.encode()).digest()


def _hash_file(path: str) -> bytes:
    digest = hashlib.sha256()
    try:
        with open(path, "rb") as file:
            while block := file.read(1 << 20):
                digest.update(block)
    except OSError:
        return b"unreadable " + ascii(path).encode()  # the decoder will say why
    return digest.digest()
