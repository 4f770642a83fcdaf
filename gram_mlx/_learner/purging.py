"""Take the vectors of forgotten examples out of the embedding cache."""

from collections.abc import Iterator
from itertools import compress

import numpy as np

from gram_mlx._data.embedding import cache
from gram_mlx._data.tables.schema import Schema
from gram_mlx._engine.features.rows import Batch
from gram_mlx._engine.model import Model
from gram_mlx._system.encoder_tag import identity


def purge_cache(model: Model, gone: Batch, staying: Batch) -> None:
    """Delete the vectors of `gone`, except those that an example in `staying` shares."""
    tag = model.settings.encoder
    if not (tag and cache.exists()):
        return
    shared = Schema.of(model.columns).cache_prefixes(tag, set(staying.keys) - {None})
    for encoder, prefixes in (
        Schema.of(model.columns).cache_prefixes(tag, set(gone.keys) - {None}).items()
    ):
        cache.purge(identity(encoder) or encoder, prefixes - shared.get(encoder, set()))
    has_no_key = np.array([key is None for key in gone.keys], bool)
    if len(hashes := np.setdiff1d(gone.rows.hashes()[has_no_key], staying.rows.hashes())):
        tag = identity(tag) or tag
        cache.purge(tag, list(_keys_of_vectors(model, tag, hashes)))


def _keys_of_vectors(model: Model, tag: str, hashes: np.ndarray) -> Iterator[bytes]:
    """An example that was learned as a vector has no content hash, so look for the vector."""
    for part in cache.scan(tag, model.feature_map.width):
        rows = model.feature_map.quantise(np.array(list(part.values())))
        yield from compress(part, np.isin(rows.hashes(), hashes))
