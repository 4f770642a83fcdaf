"""The back end that records a network as an ONNX graph.

It writes the protocol buffers itself, with the numbers that onnx.proto gives the fields. The onnx
package takes almost a second to import, which every command that encodes a text would pay.
"""

import struct
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from gram_mlx.encoders._networks import Network, Weights

_OPSET, _IR_VERSION = 17, 8
_TYPES = {"float32": 1, "int64": 7}


class Graph:
    """A network as ONNX's standard operators, from `input` to `output`.

    It offers the `Operations`. A tensor is the name of a node's output. Every name starts with
    `prefix`, so that several networks can stand in one file.
    """

    def __init__(self, network: Network, prefix: str = "") -> None:
        self.network, self.prefix = network, prefix
        self.nodes: list[bytes] = []
        #: What the nodes read: the tables of `lookup`, the other weights, and small constants.
        self.tables: Weights = {}
        self.weights: Weights = {}
        self.constants: dict[str, np.ndarray] = {}
        self.input = f"{prefix}examples"
        try:
            self.output: str = network.forward(self, self.input)
        except KeyError as error:
            raise ValueError(f"its weights lack {error.args[0]}") from None

    def without_weights(self) -> bytes:
        """The model, with places for the weights. Its tables are inputs, which are never copied."""
        tensors = [_tensor(name, array) for name, array in self.constants.items()]
        tensors += [_tensor(name, array, is_external=True) for name, array in self.weights.items()]
        inputs = [_value(self.input, self.network.dtype, [None, *self.network.shape])]
        inputs += [_value(name, table.dtype, table.shape) for name, table in self.tables.items()]
        output = _value(self.output, np.float32, None)
        graph = _message({1: self.nodes, 2: "encoder", 5: tensors, 11: inputs, 12: output})
        return _message({1: _IR_VERSION, 7: graph, 8: _message({1: "", 2: _OPSET})})

    def node(self, operator: str, *inputs: Any, **attributes: Any) -> str:
        """Add a node. An input that is no tensor becomes a constant."""
        names = [each if isinstance(each, str) else self._constant(each) for each in inputs]
        output = f"{self.prefix}{operator}{len(self.nodes)}"
        self.nodes.append(_node(operator, names, output, attributes))
        return output

    def weight(self, name: str) -> str:
        self.weights[self.prefix + name] = self.network.weights[name]
        return self.prefix + name

    def lookup(self, ids: str, name: str) -> str:
        self.tables[self.prefix + name] = self.network.weights[name]
        return self.node("Gather", self.prefix + name, ids)

    def positions(self, x: str, name: str) -> str:
        return self.node("Slice", self.weight(name), [0], self.node("Shape", x, start=1, end=2))

    def linear(self, x: str, name: str, bias: bool = True) -> str:
        # Gemm takes a weight as it is stored, where MatMul would need a transposed copy.
        weights = [self.weight(f"{name}.{part}") for part in ("weight", "bias")[: 1 + bias]]
        rows = self.node("Gemm", self.node("Flatten", x, axis=2), *weights, transB=1)
        shape = self.node("Concat", self.node("Shape", x, end=2), [-1], axis=0)
        return self.node("Reshape", rows, shape)

    def norm(self, x: str, name: str, epsilon: float) -> str:
        scale, bias = self.weight(f"{name}.weight"), self.weight(f"{name}.bias")
        return self.node("LayerNormalization", x, scale, bias, epsilon=float(epsilon))

    def gelu(self, x: str) -> str:
        erf = self.node("Erf", self.node("Div", x, np.float32(2**0.5)))
        return self.node("Mul", self.node("Mul", x, self.add(erf, np.float32(1))), np.float32(0.5))

    def silu(self, x: str) -> str:
        return self.multiply(x, self.node("Sigmoid", x))

    def attention(self, q: str, k: str, v: str, heads: int, width: int) -> str:
        q, k, v = (
            self.node("Transpose", self.node("Reshape", x, [0, 0, heads, -1]), perm=order)
            for x, order in ((q, [0, 2, 1, 3]), (k, [0, 2, 3, 1]), (v, [0, 2, 1, 3]))
        )
        scores = self.multiply(self.node("MatMul", q, k), np.float32((width / heads) ** -0.5))
        mixed = self.node("MatMul", self.node("Softmax", scores), v)
        return self.node("Reshape", self.node("Transpose", mixed, perm=[0, 2, 1, 3]), [0, 0, -1])

    def add(self, x: str, y: Any) -> str:
        return self.node("Add", x, y)

    def multiply(self, x: str, y: Any) -> str:
        return self.node("Mul", x, y)

    def gather(self, x: str, tokens: np.ndarray) -> str:
        return self.node("Gather", x, tokens, axis=1)

    def pad(self, x: str, before: int, after: int) -> str:
        return self.node("Pad", x, [0, before, 0, 0, after, 0])

    def reshape(self, x: str, *shape: int) -> str:
        return self.node("Reshape", x, [0, *shape])

    def concatenate(self, parts: list[str]) -> str:
        return self.node("Concat", *parts, axis=-1)

    def mean(self, x: str) -> str:
        # ReduceMean adds in an order that depends on the size of the batch.
        total = self.gather(self.node("CumSum", x, 1), np.array(-1))
        count = self.node("CastLike", self.node("Shape", x, start=1, end=2), x)
        return self.node("Div", total, count)

    def _constant(self, value: Any) -> str:
        self.constants[name := f"{self.prefix}constant{len(self.constants)}"] = np.asarray(value)
        return name


def _node(operator: str, inputs: list[str], output: str, attributes: dict[str, Any]) -> bytes:
    """An attribute is a float, an integer, or a list of integers."""
    described = []
    for name, value in attributes.items():
        field, kind = {float: (2, 1), int: (3, 2), list: (8, 7)}[type(value)]
        described.append(_message({1: name, field: value, 20: kind}))
    return _message({1: inputs, 2: output, 4: operator, 5: described})


def _tensor(name: str, array: np.ndarray, is_external: bool = False) -> bytes:
    """An external one is only a place, which the session fills."""
    if is_external:
        content: dict[int, Any] = {13: _message({1: "location", 2: "memory"}), 14: 1}
    else:
        content = {9: array.tobytes()}
    return _message({1: list(array.shape), 2: _TYPES[array.dtype.name], 8: name, **content})


def _value(name: str, dtype: Any, shape: Sequence[int | None] | None) -> bytes:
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
