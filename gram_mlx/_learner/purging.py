"""Take forgotten examples out of the embedding cache, unless a model still needs them there.

A model that does not keep its examples can forget a class only while the cache has its vectors.
Such models are looked for beside the one that forgot, and among those that were ever saved with
this cache.
"""

import hashlib
import logging
import os
from collections.abc import Iterator
from contextlib import suppress
from itertools import compress
from pathlib import Path

import numpy as np

from gram_mlx._data.embedding import encoder_resolver, rows
from gram_mlx._data.embedding.cache import Cache, cache_folder
from gram_mlx._data.embedding.embedder import Embedder
from gram_mlx._engine.features.rows import Batch
from gram_mlx._engine.format import storage
from gram_mlx._engine.model import Model
from gram_mlx._learner.example_index import ExampleIndex
from gram_mlx._learner.forgetting import cached_batch
from gram_mlx._learner.paths import is_among
from gram_mlx._system.atomic import StrPath

log = logging.getLogger("gram_mlx")


def register(model: Model, path: StrPath) -> None:
    """Leave a link to a model that depends on the cache."""
    if model.keeps_all() or model.readout_only:
        return
    with suppress(OSError):  # The link is there already, or there is no cache to depend on.
        _links().mkdir(exist_ok=True)
        (_links() / _short_name(path)).symlink_to(os.path.realpath(path))


def announce(model: Model, path: StrPath, gone: Batch, embedder: Embedder) -> None:
    """Write down what must leave the cache once `model`, which has forgotten `gone`, is saved.

    The note outlives a process that is stopped between the save and the purge.
    """
    keys: set[bytes] = set()
    for tag in _encoders(model):
        with embedder.cache(tag) as cache:
            keys.update(_cached(model, gone, cache))
    if keys:
        _note(path).parent.mkdir(exist_ok=True)
        with _note(path).open("a") as note:
            note.writelines(f"{key.hex()}\n" for key in keys)


def is_due(path: StrPath) -> bool:
    return os.path.exists(_note(path))


def purge(model: Model, path: StrPath, embedder: Embedder) -> None:
    """Do what was announced, for `model` as it is saved at `path`. What it holds stays."""
    lines = _note(path).read_text().splitlines(keepends=True)
    keys = {bytes.fromhex(line) for line in lines if line.endswith("\n")}
    for tag in _encoders(model):
        with embedder.cache(tag) as cache:
            entries = _not_held(model, cache.get(keys))
            for name, other in _dependants(tag, path) if entries else ():
                spare = _not_held(other, entries)
                if len(spare) < len(entries):
                    log.info(
                        f"{len(entries) - len(spare):,} vectors stay in the cache, for {name}."
                    )
                entries = spare
            cache.purge(entries)
    _note(path).unlink()


def _encoders(model: Model) -> list[str | None]:
    """The cache has the texts and pictures of whole rows, not the rows."""
    if model.columns and rows.is_of_rows(model.columns):
        return list(model.columns["encoders"].values())
    return [model.settings.encoder]


def _cached(model: Model, gone: Batch, cache: Cache) -> Iterator[bytes]:
    keys = {key for key in gone.keys if key is not None}
    if model.columns and rows.is_of_rows(model.columns):
        yield from rows.cached_cells(model.columns, keys, cache)
        return
    yield from cache.get(keys)
    for part in cache.scan() if None in gone.keys.tolist() else ():  # They came as bare vectors.
        found = np.isin(cached_batch(model, part).rows.hashes(), gone.rows.hashes())
        yield from compress(part, found)


def _not_held(model: Model, entries: dict[bytes, np.ndarray]) -> dict[bytes, np.ndarray]:
    if not entries or model.readout_only or rows.is_of_rows(model.columns):
        return entries
    found = zip(entries, ExampleIndex(model).copies(cached_batch(model, entries)), strict=True)
    return {key: entries[key] for key, copies in found if not copies.labels()}


def _dependants(tag: str | None, path: StrPath) -> Iterator[tuple[Path, Model]]:
    own = Path(path).resolve()
    beside = [file for file in own.parent.glob("*") if file.suffix == own.suffix]
    for file in sorted({Path(os.path.realpath(f)) for f in [*beside, *_links().glob("*")]}):
        if not os.path.isfile(file) or is_among(file, [own]):
            continue
        try:
            other = storage.load(file)
            if _needs_cache_of(tag, other):
                yield file, other
        except (ValueError, OSError):
            continue


def _needs_cache_of(ours: str | None, other: Model) -> bool:
    theirs = other.settings.encoder
    can_forget = other.settings.track_rows and not other.readout_only
    is_alike = bool(ours and theirs and encoder_resolver.is_same(ours, theirs))
    return can_forget and is_alike and not other.keeps_all()


def _links() -> Path:
    return cache_folder() / "models"


def _note(path: StrPath) -> Path:
    return cache_folder() / "purges" / _short_name(path)


def _short_name(path: StrPath) -> str:
    return hashlib.sha256(os.fsencode(os.path.realpath(path))).hexdigest()[:16]
