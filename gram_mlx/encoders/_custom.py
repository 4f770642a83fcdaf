"""A user's own encoder: what it is given, and checks on what it returns."""

import hashlib
import os
from typing import Any

import numpy as np

from gram_mlx._engine.features.arrays import as_matrix, to_host
from gram_mlx._system.errors import EncoderError
from gram_mlx.encoders._base import HubEncoder
from gram_mlx.encoders._kinds import IMAGES, TEXT, InputKind, kind_of
from gram_mlx.encoders._protocol import UnreadableError


def is_custom(encoder: Any) -> bool:
    """Whether `encoder` is an object of the user's, and not a name or one of our encoders."""
    return not isinstance(encoder, str | os.PathLike | HubEncoder | None)


def check_encoder(encoder: Any) -> None:
    tag = getattr(encoder, "tag", None)
    if isinstance(encoder, type):
        raise EncoderError(f"`encoder` is a class. Pass an instance: {encoder.__name__}().")
    if not (isinstance(tag, str) and tag and callable(getattr(encoder, "encode", None))):
        raise EncoderError(
            f"`encoder` is {encoder!r:.60}. Give a name, or an object with a `tag` (a string that "
            "names it) and a method `encode(items)`."
        )


def takes(encoder: Any, examples: Any, width: int | None) -> bool:
    """Whether examples in memory are items for a custom encoder, and not a table or its vectors."""
    if not is_custom(encoder) or hasattr(examples, "columns"):
        return False
    if getattr(examples, "ndim", 1) != 2 or examples.shape[1] != width:
        return True
    try:  # Rows of the model's own width are vectors, unless the encoder takes such rows.
        encoder.encode([examples[0]])
    except Exception:
        return False
    return True


def encode(encoder: Any, items: list[Any], names: list[str]) -> list[np.ndarray | UnreadableError]:
    """For each item its vector, or the reason that its file cannot be read."""
    try:
        result = encoder.encode(items)
    except Exception:
        # A damaged picture or sound is skipped, as it is by our encoders. Any other failure is
        # the user's to see, with its own traceback.
        kinds = [kind_of(item) if isinstance(item, os.PathLike | bytes) else None for item in items]
        faults = [kind.fault(item) for kind, item in zip(kinds, items, strict=True) if kind]
        if not any(faults):
            raise
        if len(items) == 1:
            return [fault for fault in faults if fault]
        pairs = zip(items, names, strict=True)
        return [encode(encoder, [item], [name])[0] for item, name in pairs]
    return list(_checked(result, encoder.tag, names))


def _checked(result: Any, tag: str, names: list[str]) -> np.ndarray:
    expected = f"For {len(names):,} items it must give numbers of shape ({len(names)}, width)."
    try:
        matrix = as_matrix(result.toarray() if hasattr(result, "toarray") else result)
    except ValueError as error:
        shape = getattr(result, "shape", None)
        what = f"{result!r:.60}" if shape is None else f"the shape {tuple(shape)}"
        raise EncoderError(f"The encoder {tag!r} gave {what}. {expected}") from error
    if len(matrix) != len(names):
        raise EncoderError(f"The encoder {tag!r} gave the shape {matrix.shape}. {expected}")
    with np.errstate(over="ignore"):
        vectors = matrix.astype(np.float32)  # as the cache has them
    if len(bad := np.flatnonzero(~np.isfinite(vectors).all(axis=1))):
        raise EncoderError(
            f"The encoder {tag!r} gave NaN or infinity for example {names[bad[0]]}. Mend the "
            "encoder, or leave that example out."
        )
    return vectors


def _hash_item(item: Any) -> bytes:
    if TEXT.recognises(item):
        return TEXT.content_hash(item)
    if hasattr(item, "getbands"):
        return IMAGES.content_hash(item)
    import joblib

    if isinstance(array := to_host(item), np.ndarray):
        item = np.ascontiguousarray(array)
    try:
        return hashlib.sha256(f"item {joblib.hash(item, 'sha1')}".encode()).digest()
    except Exception as error:  # what pickling raises depends on the object
        raise ValueError(
            f"{item!r:.60} cannot be pickled, so it has no content hash ({error}). Give a path, a "
            "text, bytes or an array that the encoder can make it from."
        ) from error


#: Whatever a custom encoder takes. Files, texts and PIL images have their usual hashes.
ITEMS = InputKind("items", "item", frozenset(), lambda _: True, _hash_item)
