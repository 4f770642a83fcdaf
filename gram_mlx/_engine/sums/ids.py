"""Every kept example has an id of its own: the user's, or else one made from its content."""

import re
from collections import Counter
from collections.abc import Collection
from dataclasses import replace

import numpy as np

from gram_mlx._engine.features.rows import Batch, objects
from gram_mlx._engine.sums.row_buffer import RowBuffer

_MADE = re.compile(r"ex-[0-9a-f]{12}(-\d+)?")


def made_id(content: bytes | int, copy: int = 1) -> str:
    """From a content hash or a row hash. The letters keep a spreadsheet from reading a number."""
    digits = content.hex() if isinstance(content, bytes) else f"{content:016x}"
    return f"ex-{digits[:12]}" if copy == 1 else f"ex-{digits[:12]}-{copy}"


def is_made(name: str) -> bool:
    return bool(_MADE.fullmatch(name))


def with_ids(batch: Batch, kept: RowBuffer) -> Batch:
    """`batch` with a made id for each example that has none, or whose id is taken already."""
    names, unnamed = batch.ids.tolist(), []
    taken = _ids_at(kept, kept.find("ids", names))
    for at, name in enumerate(names):
        if name is None or name in taken:
            unnamed.append(at)
        taken.add(name)
    if not unnamed:
        return batch
    hashes, copies = batch.rows.hashes(), Counter[str]()
    contents = [key or row for key, row in zip(batch.keys, hashes.tolist(), strict=True)]
    # The ids of kept copies. With them known, a second round is needed only after a collision.
    taken |= _ids_at(kept, kept.find("hashes", hashes[unnamed]))
    while unnamed:
        for at in unnamed:
            name = first = made_id(contents[at])
            while name in taken:
                copies[first] += 1
                name = made_id(contents[at], copies[first] + 1)
            names[at] = name
            taken.add(name)
        collisions = _ids_at(kept, kept.find("ids", [names[at] for at in unnamed]))
        unnamed = [at for at in unnamed if names[at] in collisions]
    return replace(batch, ids=objects(names))


def plus(kept: RowBuffer, batches: Collection[Batch]) -> RowBuffer:
    """`kept` and more examples, of which no two share an id."""
    for batch in filter(len, batches):
        kept = kept.plus(with_ids(batch, kept))
    return kept


def _ids_at(kept: RowBuffer, positions: np.ndarray) -> set[str]:
    return set(kept.take(positions).ids) if len(positions) else set()
