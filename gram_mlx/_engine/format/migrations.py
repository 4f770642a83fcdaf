"""Every released format, read as the latest.

The older ones are frozen. They have constants of their own, so that no change to the package can
orphan a file.
"""

from functools import cache

import numpy as np

from gram_mlx._engine.format import codec
from gram_mlx._engine.format.codec import Header, Layout, Read, count, from_json, require, to_json

_PANEL_ROWS = 512
#: What `unsure_below` held in format 1 until it was tuned.
_UNTUNED = 0.4


def layout(header: Header) -> Layout:
    """The type and shape of every array that goes with `header`. Formats 2 and 3 share them."""
    require(header["version"] in (1, 2, 3), f"there is no format version {header['version']}")
    return _layout_of_1(header) if header["version"] == 1 else codec.layout(header)


def upgraded(header: Header, read: Read) -> tuple[Header, Read]:
    if header["version"] == 1:
        header, read = _from_1_to_2(header, read)
    return _from_2_to_3(header, read) if header["version"] < 3 else header, read


def _from_2_to_3(header: Header, read: Read) -> Header:
    """Such a model does not tune itself, and its classes keep their type."""
    labels = from_json(read("labels")) if header["task"] != "numbers" else []
    label_type = type(labels[0]).__name__ if labels else None
    return header | {"keep_inputs": False, "tuning": None, "table": None, "label_type": label_type}


def _layout_of_1(header: Header) -> Layout:
    settings = header["settings"]
    size, width = count(settings, "n_components", 1, 200_000), count(header, "width", 1, 100_000)
    classes = count(header, "classes", 1 if header["has_readout"] else 0, 100_000)
    rows = count(header, "rows", 0, 2**40)
    arrays: Layout = {
        "weights": ("I8", (size, width)),
        "phases": ("U32", (size,)),
        "table": ("I8", (4096,)),
        "labels": ("U8", (header["label_bytes"],)),
        "counts": ("I64", (classes,)),
    }
    if settings["scaling"] == "standard":
        arrays["scaler_mean"] = arrays["scaler_gain"] = ("F64", (width,))
    if header["has_readout"]:
        arrays["readout"] = ("F64", (size + 1, classes))
    if not header["readout_only"]:
        arrays["class_sums"] = ("I64", (classes, size))
        if settings["track_rows"]:
            arrays["row_hashes"] = ("U64", (rows,))
        for index, start in enumerate(range(0, size, _PANEL_ROWS)):
            stop = min(start + _PANEL_ROWS, size)
            arrays[f"gram.{index}"] = ("I64", (stop - start, stop))
    return arrays


def _from_1_to_2(header: Header, read: Read) -> tuple[Header, Read]:
    """Both formats cut the triangle alike, and share the arrays that are not made here."""

    @cache
    def made() -> dict[str, np.ndarray]:
        labels, counts = from_json(read("labels")), read("counts")
        groups = list(zip(labels, counts.tolist(), strict=True))
        sums = np.column_stack([read("class_sums"), counts])
        return {
            "index": to_json({"groups": groups, "declared": [], "sums": labels}),
            "total": sums.sum(axis=0),
            "sums": sums,
        }

    def read_as_format_2(name: str) -> np.ndarray:
        return made()[name] if name in ("index", "total", "sums") else read(name)

    additions = {
        "task": "classes",
        "columns": header["classes"],
        "target_names": None,
        "threshold": None if header["unsure_below"] == _UNTUNED else header["unsure_below"],
        "keep_examples": False,
        "kept": 0,
        "triangle": "I64",
    }
    return header | additions, read_as_format_2
