"""The embedding cache: vectors by encoder and content, in one SQLite file.

It saves time and nothing else depends on it, so any fault is a warning and a miss.
"""

import hashlib
import os
import sqlite3
import warnings
import zlib
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path

import numpy as np
import platformdirs

from gram_mlx._data.readers.examples import BATCH_ROWS

FILE_NAME = "embeddings-v1.sqlite"
#: A prefix of this many bytes matches one content only.
_UNIQUE_PREFIX = 8


def cache_folder() -> Path:
    return Path(os.environ.get("GRAM_MLX_CACHE") or platformdirs.user_cache_dir("gram-mlx"))


def exists() -> bool:
    return (cache_folder() / FILE_NAME).exists()


def purge(encoder_tag: str, prefixes: Collection[bytes]) -> None:
    """Overwrite the vectors whose keys start with any of `prefixes`.

    Other encoders' vectors of the same content go too: the model may have had one of them before
    a `rebuild`, and they reveal as much.
    """
    if prefixes:
        with closing(Cache(cache_folder(), encoder_tag)) as cache:
            cache.purge(prefixes)


def scan(encoder_tag: str, width: int) -> Iterator[dict[bytes, np.ndarray]]:
    """All of one encoder's vectors of this width, in batches."""
    with closing(Cache(cache_folder(), encoder_tag)) as cache:
        last: bytes | None = b""
        while last is not None:
            found, last = cache._select(f"content > ? ORDER BY content LIMIT {BATCH_ROWS}", last)
            if found := {key: vector for key, vector in found.items() if len(vector) == width}:
                yield found


class Cache:
    """One encoder's vectors. A key is a hash of the content. With no folder, nothing is kept."""

    def __init__(self, folder: Path | None, encoder_tag: str, read_only: bool = False):
        self._read_only = read_only
        self._encoder = hashlib.sha256(encoder_tag.encode()).digest()[:8]
        self._folder = folder
        self._database: sqlite3.Connection | None = None
        if folder is None:
            return
        with self._surviving_faults():
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)  # vectors reveal their texts
            self._database = sqlite3.connect(folder / FILE_NAME, timeout=60)
            self._database.executescript(
                "PRAGMA secure_delete = ON;"  # a purged vector is overwritten, not just unlinked
                "CREATE TABLE IF NOT EXISTS vectors (encoder BLOB, content BLOB, vector BLOB,"
                " checksum INTEGER, PRIMARY KEY (encoder, content));"
                # Older caches have this second table, whose hashes no purge would reach.
                "DROP TABLE IF EXISTS doubts"
            )

    def get(self, keys: Iterable[bytes]) -> dict[bytes, np.ndarray]:
        found: dict[bytes, np.ndarray] = {}
        for key in keys:
            found.update(self._select("content = ?", key)[0])
        return found

    def put(self, vectors: Mapping[bytes, np.ndarray]) -> None:
        blobs = ((key, vector.astype("<f4").tobytes()) for key, vector in vectors.items())
        rows = [(self._encoder, key, blob, zlib.crc32(key + blob)) for key, blob in blobs]
        self._change("INSERT OR REPLACE INTO vectors VALUES (?, ?, ?, ?)", rows)

    def purge(self, prefixes: Collection[bytes]) -> None:
        # No key is longer than 32 bytes, so these bounds hold all that start with the prefix.
        rows = [
            (encoder, prefix, prefix + b"\xff" * 32)
            for encoder in self._encoders()
            for prefix in prefixes
            if encoder == self._encoder or len(prefix) >= _UNIQUE_PREFIX
        ]
        self._change("DELETE FROM vectors WHERE encoder = ? AND content BETWEEN ? AND ?", rows)

    def close(self) -> None:
        if self._database:
            self._database.close()
        self._database = None

    def _encoders(self) -> list[bytes]:
        """Each is one step in the index, where DISTINCT would read all of it."""
        found, query = [b""], "SELECT min(encoder) FROM vectors WHERE encoder > ?"
        with self._surviving_faults():
            while self._database and (
                own := self._database.execute(query, found[-1:]).fetchone()[0]
            ):
                found.append(own)
        return found[1:]

    def _select(self, condition: str, key: bytes) -> tuple[dict[bytes, np.ndarray], bytes | None]:
        """The undamaged entries that meet ``condition``, and the last key that met it."""
        rows = []
        query = f"SELECT content, vector, checksum FROM vectors WHERE encoder = ? AND {condition}"
        with self._surviving_faults():
            if self._database:
                rows = self._database.execute(query, (self._encoder, key)).fetchall()
        # SQLite does not notice a flipped bit inside a value, and the model would learn it.
        undamaged = {
            content: np.frombuffer(blob, "<f4")
            for content, blob, checksum in rows
            if isinstance(blob, bytes) and zlib.crc32(content + blob) == checksum
        }
        return undamaged, rows[-1][0] if rows else None

    def _change(self, statement: str, rows: list) -> None:
        with self._surviving_faults():
            if self._database and not self._read_only:
                with self._database:
                    self._database.executemany(statement, rows)

    @contextmanager
    def _surviving_faults(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, OSError) as error:
            self.close()
            warnings.warn(
                f"going on without the embedding cache in {self._folder} ({error}). "
                "Delete that folder, which is safe: until then, forgotten examples stay in it.",
                stacklevel=2,
            )
