"""Files for other programs: a model that only predicts, and the vectors of some examples."""

import os
import tempfile
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from gram_mlx._data.embedding.embedder import Embedder, Stream
from gram_mlx._data.readers.listed import Listed
from gram_mlx._engine.format import storage
from gram_mlx._engine.model import Model
from gram_mlx._engine.sums.task import Task
from gram_mlx._learner.reading import Reader, expected_after, expected_by, files_read
from gram_mlx._system.atomic import StrPath, replacing
from gram_mlx._system.outputs import check_output, head_of, writing


def export(model: Model, path: StrPath, embedder: Embedder | None, int8: bool) -> None:
    """With an `embedder`, its encoder goes in too. Only an earlier export is ever replaced."""
    from gram_mlx._engine.format import onnx

    if embedder:
        return _export_with_encoder(model, path, embedder, int8)
    if int8:
        raise ValueError("`int8` is for the encoder's weights, so it needs `with_encoder`.")
    with writing(path):
        if os.fspath(path).lower().endswith(".onnx"):
            onnx.save(model, path)
        else:
            storage.save(model, path, readout_only=True)


def _export_with_encoder(model: Model, folder: StrPath, embedder: Embedder, int8: bool) -> None:
    """A folder that takes raw texts or pictures."""
    from gram_mlx._engine.format import onnx
    from gram_mlx.encoders import _export

    expected = expected_by(model)
    if expected.kind in ("rows", "sounds"):
        what = "whole rows" if expected.kind == "rows" else "sounds"
        raise ValueError(
            f"`with_encoder` is for texts and pictures. For {what}, export without it to a file "
            "such as small.gram, which gram-mlx loads or serves."
        )
    if expected.kind is None:
        raise ValueError(
            "`with_encoder` needs a model whose texts or pictures gram-mlx encoded. This one "
            "learned vectors, or has an encoder of your own: export the head alone, as OUT.onnx."
        )
    if os.fspath(folder).lower().endswith(".onnx"):
        raise ValueError(f"`with_encoder` writes a folder. Name one, and not {folder}.")
    encoder = embedder.encoder(expected.kind, expected.encoder, embedder.given, False, None)
    classes = list(model.counts()) if model.task.has_classes else model.target_names
    answers = {"task": model.task.name, "classes": classes}
    with writing(folder):
        _export.write(Path(folder), encoder, onnx.head(model), answers, int8)


def embed(
    reader: Reader, model: Model | None, examples: Any, test: Any, out: StrPath
) -> dict[str, int]:
    if not os.fspath(out).lower().endswith(".npz"):
        raise ValueError(f"`out` needs the suffix .npz, which {out} lacks")
    inputs = [*files_read(examples), *files_read(test)]
    check_output(out, inputs, may_replace=lambda path: head_of(path, 2) == b"PK")
    # With no model to weigh its columns, a table of numbers is written as it is.
    first = replace(reader, takes_vectors=True).open(
        Listed(examples), expected_by(model), "optional" if test is None else "required", "train"
    )
    if test is None:
        return _write_vectors(out, {"": first})
    second = reader.open(Listed(test), expected_after(first), "required", "test")
    return _write_vectors(out, {"_train": first, "_test": second})


def _write_vectors(out: StrPath, splits: Mapping[str, Stream]) -> dict[str, int]:
    """`splits` has the inputs by the ending of their arrays' names: "", or "_train" and "_test"."""
    first = next(iter(splits.values()))
    arrays: dict[str, Any] = {"encoder": first.tag} if first.tag else {}
    labels: dict[str, list[Any]] = {}
    with replacing(out) as draft, tempfile.TemporaryDirectory(dir=draft.parent) as scratch:
        for ending, stream in splits.items():
            stream.width = first.width
            vectors, ids, labels[ending] = _spool(stream, Path(scratch, f"x{ending}"))
            _require_all_or_no_labels(ids, labels[ending])
            arrays |= {f"x{ending}": vectors, f"ids{ending}": np.array(ids)}
        if any(label is not None for part in labels.values() for label in part):
            are_integers = all(each.inputs.label_types == {int} for each in splits.values())
            arrays |= _label_arrays(labels, first.inputs.task, are_integers)
        with open(draft, "wb") as file:
            np.savez(file, **arrays)
    return {
        "examples": sum(map(len, labels.values())),
        "classes": len(arrays.get("classes", ())),
        "width": first.width or 0,
        "skipped": sum(stream.skipped for stream in splits.values()),
    }


def _spool(stream: Stream, path: Path) -> tuple[np.ndarray, list[str], list[Any]]:
    """Gather the vectors on disk, since an .npz needs their number before the first of them."""
    ids: list[str] = []
    labels: list[Any] = []
    dtype = None
    with path.open("wb") as file:
        for examples in stream:
            dtype = dtype or np.promote_types(examples.vectors.dtype, np.float32).str
            if not np.can_cast(examples.vectors.dtype, dtype):
                raise ValueError(
                    f"{examples.ids[0]} is more precise than the inputs before it. Put it first."
                )
            file.write(examples.vectors.astype(dtype).tobytes())
            ids += examples.ids
            labels += examples.labels
    return np.memmap(path, dtype or "f4", "r").reshape(len(ids), -1), ids, labels


def _label_arrays(
    labels: Mapping[str, list[Any]], task: Task, are_integers: bool
) -> dict[str, np.ndarray]:
    """Classes as places in `classes`, tags as a 0/1 matrix over it, and numbers as they are."""
    if not task.has_classes:
        return {f"y{ending}": np.array(part) for ending, part in labels.items()}
    found = {label for part in labels.values() for label in part}
    names: list[Any] = sorted({name for label in found for name in task.classes_in(label)})
    if are_integers:
        names.sort(key=int)
    arrays = {"classes": np.array(list(map(int, names)) if are_integers else names)}
    index = {name: at for at, name in enumerate(names)}
    for ending, part in labels.items():
        if task.is_exclusive:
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
