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
from pathlib import Path

import numpy as np

from gram_mlx._embedding import provenance
from gram_mlx._embedding.cache import Cache, cache_folder
from gram_mlx._features.rows import Batch
from gram_mlx._format import storage
from gram_mlx._learner.holdings import Holdings
from gram_mlx._learner.paths import is_among
from gram_mlx._model import Model
from gram_mlx._system.atomic import StrPath

log = logging.getLogger("gram_mlx")


def register(model: Model, path: StrPath) -> None:
    """Leave a link to a model that depends on the cache."""
    if model.keeps_all() or model.readout_only:
        return
    target = os.path.realpath(path)
    with suppress(OSError):  # The link is there already, or there is no cache to depend on.
        _links().mkdir(exist_ok=True)
        (_links() / hashlib.sha256(os.fsencode(target)).hexdigest()[:16]).symlink_to(target)


def purge(model: Model, path: StrPath, gone: Batch, cache: Cache) -> None:
    """`model`, which is saved at `path`, has forgotten the examples `gone`."""
    entries = cache.get({key for key in gone.keys if key is not None})
    if None in gone.keys.tolist():  # They came as bare vectors.
        hashes = gone.rows.hashes()
        for part in cache.scan():
            rows = model.feature_map.quantise(np.array(list(part.values())))
            found = np.isin(rows.hashes(), hashes)
            entries |= {key: part[key] for key, is_gone in zip(part, found, strict=True) if is_gone}
    entries = _not_held(model, entries)
    for name, other in _dependants(model, path) if entries else ():
        spare = _not_held(other, entries)
        if len(spare) < len(entries):
            log.info(f"{len(entries) - len(spare):,} vectors stay in the cache, for {name}.")
        entries = spare
    cache.purge(entries)


def _not_held(model: Model, entries: dict[bytes, np.ndarray]) -> dict[bytes, np.ndarray]:
    if not entries:
        return entries
    rows = model.feature_map.quantise(np.array(list(entries.values())))
    held = Holdings(model)
    found = zip(entries, held.places(rows, list(entries)), held.unkept_labels(rows), strict=True)
    return {key: entries[key] for key, kept, unkept in found if not (kept or unkept)}


def _dependants(model: Model, path: StrPath) -> Iterator[tuple[Path, Model]]:
    own = Path(path).resolve()
    beside = [file for file in own.parent.glob("*") if file.suffix == own.suffix]
    for file in sorted({Path(os.path.realpath(f)) for f in [*beside, *_links().glob("*")]}):
        if not os.path.isfile(file) or is_among(file, [own]):
            continue
        try:
            other = storage.load(file)
            if _needs_cache_of(model, other):
                yield file, other
        except (ValueError, OSError):
            continue


def _needs_cache_of(model: Model, other: Model) -> bool:
    ours, theirs = model.settings.encoder, other.settings.encoder
    can_forget = other.settings.track_rows and not other.readout_only
    is_alike = bool(ours and theirs and provenance.is_same(ours, theirs))
    return can_forget and is_alike and not other.keeps_all()


def _links() -> Path:
    return cache_folder() / "models"
