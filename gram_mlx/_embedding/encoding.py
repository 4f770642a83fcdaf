"""Encode pictures and texts, through the cache."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from gram_mlx._embedding.cache import Cache
from gram_mlx._readers.examples import Examples, chunks
from gram_mlx.encoders import ImageEncoder, TextEncoder
from gram_mlx.encoders._doubts import Doubts

# How many results go into the cache at a time: an interrupted run loses at most this much work.
SAVE_PICTURES, SAVE_TEXTS = 32, 512

#: Tells a progress bar of this many more examples.
Advance = Callable[[int], object]


def encode(
    examples: Examples, encoder: Any, cache: Cache, advance: Advance, doubts: Doubts
) -> dict[bytes, Any]:
    """For the content hash of each example, its vector or the error that says why it has none."""
    keys = examples.keys or []
    results: dict[bytes, Any] = dict(cache.get(set(keys)))
    pairs = zip(keys, examples.items, strict=True)
    missing = {key: item for key, item in pairs if key not in results}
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
        for key, name in zip(keys, examples.ids, strict=True):
            doubts.add(flags.get(key, 0), name)
    return results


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
