"""Write the vectors of some inputs as an .npz."""

import os
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from gram_mlx._embedding.stream import Inputs
from gram_mlx._system.atomic import StrPath, replacing


def write(out: StrPath, splits: Mapping[str, Inputs]) -> dict[str, int]:
    """`splits` has the inputs by the ending of their arrays' names: "", or "_train" and "_test"."""
    first = next(iter(splits.values()))
    arrays: dict[str, Any] = {"encoder": first.tag} if first.tag else {}
    labels: dict[str, list[Any]] = {}
    with replacing(out) as draft, tempfile.TemporaryDirectory(dir=draft.parent) as scratch:
        for ending, inputs in splits.items():
            inputs.width = first.width
            vectors, ids, labels[ending] = _spool(inputs, Path(scratch, f"x{ending}"))
            _require_all_or_no_labels(ids, labels[ending])
            arrays |= {f"x{ending}": vectors, f"ids{ending}": np.array(ids)}
        if any(label is not None for part in labels.values() for label in part):
            are_integers = all(inputs.label_type is int for inputs in splits.values())
            arrays |= _label_arrays(labels, first.task, are_integers)
        with open(draft, "wb") as file:
            np.savez(file, **arrays)
    return {
        "examples": sum(map(len, labels.values())),
        "classes": len(arrays.get("classes", ())),
        "width": first.width or 0,
        "skipped": sum(inputs.skipped.counts.total() for inputs in splits.values()),
    }


def require_suffix(out: StrPath) -> None:
    if not os.fspath(out).lower().endswith(".npz"):
        raise ValueError(f"--out needs the suffix .npz, which {out} lacks")


def _spool(inputs: Inputs, path: Path) -> tuple[np.ndarray, list[str], list[Any]]:
    """Gather the vectors on disk, since an .npz needs their number before the first of them."""
    ids: list[str] = []
    labels: list[Any] = []
    dtype = None
    with path.open("wb") as file:
        for chunk in inputs:
            dtype = dtype or np.promote_types(chunk.X.dtype, np.float32).str
            if not np.can_cast(chunk.X.dtype, dtype):
                raise ValueError(
                    f"{chunk.ids[0]} is more precise than the inputs before it. Put it first."
                )
            file.write(chunk.X.astype(dtype).tobytes())
            ids += chunk.ids
            labels += chunk.labels
    return np.memmap(path, dtype or "f4", "r").reshape(len(ids), -1), ids, labels


def _label_arrays(
    labels: Mapping[str, list[Any]], task: str, are_integers: bool
) -> dict[str, np.ndarray]:
    """Classes as places in `classes`, tags as a 0/1 matrix over it, and numbers as they are."""
    if task == "numbers":
        return {f"y{ending}": np.array(part) for ending, part in labels.items()}
    found = {label for part in labels.values() for label in part}
    names = sorted(found if task == "classes" else set().union(*found))
    if are_integers:
        names.sort(key=int)
    arrays = {"classes": np.array(list(map(int, names)) if are_integers else names)}
    index = {name: at for at, name in enumerate(names)}
    for ending, part in labels.items():
        if task == "classes":
            arrays[f"y{ending}"] = np.array([index[label] for label in part])
            continue
        arrays[f"y{ending}"] = matrix = np.zeros((len(part), len(names)), np.uint8)
        for row, tags in zip(matrix, part, strict=True):
            row[[index[tag] for tag in tags]] = 1
    return arrays


def _require_all_or_no_labels(ids: list[str], labels: list[Any]) -> None:
    if None in labels and any(label is not None for label in labels):
        raise ValueError(
            f"{ids[labels.index(None)]} has no label, but other examples have. "
            "Label it or leave it out. The vectors so far are in the cache."
        )
