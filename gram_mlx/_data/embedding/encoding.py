"""Encode a batch of examples through the cache."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from gram_mlx._data.embedding.cache import Cache
from gram_mlx._data.readers.examples import Examples, chunks
from gram_mlx.encoders import TextEncoder, _custom

# How many results go into the cache at a time: an interrupted run loses at most this much work.
SAVE_PICTURES, TEXTS_AT_A_TIME = 32, 512

#: Tells a progress bar of this many more examples.
Advance = Callable[[int], object]
#: For each content hash, its vector or the `UnreadableError` that says why it has none.
Results = dict[bytes, Any]


class Encoding:
    """One pass over the inputs."""

    def __init__(self, cache: Cache, advance: Advance) -> None:
        self._cache, self.advance = cache, advance

    def encode(self, examples: Examples, encoder: Any, width: int | None) -> Results:
        """`width` is that of the model's vectors, if there is a model."""
        keys = examples.keys or []
        cached = self._cache.get(set(keys)).items()
        results: Results = {key: vector for key, vector in cached if width in (None, len(vector))}
        missing = {key: at for at, key in enumerate(keys) if key not in results}
        self.advance(len(keys) - len(missing))
        for done in self._parts(examples.take(list(missing.values())), encoder):
            vectors = {key: each for key, each in done.items() if isinstance(each, np.ndarray)}
            widths = {len(vector) for vector in vectors.values()}
            if widths <= {width} or width is None:
                self._cache.put(vectors)
            elif isinstance(encoder, TextEncoder) and encoder._was_truncated_to(width):
                done = {key: vector[:width] for key, vector in vectors.items()}
            results.update(done)
            self.advance(len(done))
        return results

    def _parts(self, examples: Examples, encoder: Any) -> Iterator[Results]:
        rows = list(zip(examples.keys or (), examples.items, examples.ids, strict=True))
        if not rows:
            return
        if _custom.is_custom(encoder):
            are_texts = isinstance(examples.items[0], str)
            for part in chunks(rows, TEXTS_AT_A_TIME if are_texts else SAVE_PICTURES):
                keys, items, names = map(list, zip(*part, strict=True))
                yield dict(zip(keys, _custom.encode(encoder, items, names), strict=True))
        elif isinstance(encoder, TextEncoder):
            # Texts of like length go together, so that they can share batches.
            for part in chunks(sorted(rows, key=lambda row: len(row[1].split())), TEXTS_AT_A_TIME):
                keys, texts, _ = map(list, zip(*part, strict=True))
                yield dict(zip(keys, encoder.encode(texts), strict=True))
        else:
            results = zip(examples.keys or (), encoder._encode_each(examples.items), strict=True)
            yield from map(dict, chunks(results, SAVE_PICTURES))
