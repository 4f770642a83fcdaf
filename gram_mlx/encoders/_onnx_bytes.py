"""ONNX's messages as protocol buffers. The numbers of the fields are those of onnx.proto.

The onnx package writes the same, but takes almost a second to import, which every command that
encodes a text would pay.
"""

import struct
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

OPSET, IR_VERSION = 17, 8
_TYPES = {"float32": 1, "int64": 7}


def model(nodes: list[bytes], tensors: list[bytes], inputs: list[bytes], output: bytes) -> bytes:
    graph = _message({1: nodes, 2: "encoder", 5: tensors, 11: inputs, 12: output})
    return _message({1: IR_VERSION, 7: graph, 8: _message({1: "", 2: OPSET})})


def node(operator: str, inputs: list[str], output: str, attributes: dict[str, Any]) -> bytes:
    """An attribute is a float, an integer, or a list of integers."""
    described = []
    for name, value in attributes.items():
        field, kind = {float: (2, 1), int: (3, 2), list: (8, 7)}[type(value)]
        described.append(_message({1: name, field: value, 20: kind}))
    return _message({1: inputs, 2: output, 4: operator, 5: described})


def tensor(name: str, array: np.ndarray, is_external: bool = False) -> bytes:
    """An external one is only a place, which the session fills."""
    if is_external:
        content: dict[int, Any] = {13: _message({1: "location", 2: "memory"}), 14: 1}
    else:
        content = {9: array.tobytes()}
    return _message({1: list(array.shape), 2: _TYPES[array.dtype.name], 8: name, **content})


def value(name: str, dtype: Any, shape: Sequence[int | None] | None) -> bytes:
    """An input or output. None is a size, or a whole shape, that is not known."""
    fields: dict[int, Any] = {1: _TYPES[np.dtype(dtype).name]}
    if shape is not None:
        fields[2] = _message({1: [_message({1: size} if size else {}) for size in shape]})
    return _message({1: name, 2: _message({1: _message(fields)})})


def _message(fields: dict[int, Any]) -> bytes:
    """A list is a repeated field."""
    parts = []
    for number, given in fields.items():
        for each in given if isinstance(given, list) else [given]:
            if isinstance(each, int):
                parts += [_varints([number << 3, each])]
            elif isinstance(each, float):
                parts += [_varints([number << 3 | 5]), struct.pack("<f", each)]
            else:
                data = each.encode() if isinstance(each, str) else each
                parts += [_varints([number << 3 | 2, len(data)]), data]
    return b"".join(parts)


def _varints(numbers: Iterable[int]) -> bytes:
    """Seven bits a byte, the lowest first. A byte's top bit says that another follows."""
    digits = bytearray()
    for number in numbers:
        number %= 2**64
        while number > 127:
            digits.append(number & 127 | 128)
            number >>= 7
        digits.append(number)
    return bytes(digits)
