"""A checkpoint's weights, mapped into memory and not copied."""

import json
import re
from pathlib import Path

import numpy as np

Weights = dict[str, np.ndarray]

_FLOATS = {"F64": "<f8", "F32": "<f4", "F16": "<f2", "BF16": "<u2"}
_OLD_NAMES = {"gamma": "weight", "beta": "bias"}


def read_weights(path: Path, prefix: str) -> Weights:
    """The weights whose names match the pattern `prefix`, in float32 and named without it.

    The safetensors package would copy them all, and most of a multilingual model is a table of
    words of which a text needs a few rows.
    """
    content = np.asarray(np.memmap(path, mode="r"))
    start = 8 + int.from_bytes(content[:8], "little")
    if start > len(content):
        raise ValueError(f"{path.name} is damaged")
    weights = {}
    for name, entry in json.loads(content[8:start].tobytes()).items():
        if (match := re.match(prefix, name)) and entry.get("dtype") in _FLOATS:
            first, end = entry["data_offsets"]
            if start + end > len(content):
                raise ValueError(f"{path.name} is cut short")
            array = content[start + first : start + end].view(_FLOATS[entry["dtype"]])
            if entry["dtype"] == "BF16":  # the upper half of a float32
                array = (array.astype(np.uint32) << 16).view(np.float32)
            layer, dot, part = name[match.end() :].rpartition(".")
            name = layer + dot + _OLD_NAMES.get(part, part)
            weights[name] = np.require(array.reshape(entry["shape"]), np.float32, "A")
    return weights
