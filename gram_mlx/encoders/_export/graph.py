"""An encoder as the front of an ONNX graph: from one raw input to the vector `X` of the head."""

from collections.abc import Iterable
from typing import Any, BinaryIO

import numpy as np

from gram_mlx._system.extras import require
from gram_mlx.encoders._networks import Network
from gram_mlx.encoders._onnx import Graph
from gram_mlx.encoders._pictures import MEAN, SIDE, STD

WEIGHTS_FILE = "weights.bin"
_PAGE = 16_384  # ONNX Runtime maps a weight into memory if it starts at a page.

# The stages are in ONNX's text syntax. "$" stands for the prefix of one network's names, and the
# operator Network for that network's nodes. Cast's type 1 is float32.
#: As `BertSentences` does it, a chunk at a time.
_TEXT = """
    $length = Shape($tokens)
    $last = Sub($length, $one)
    $opened = Min($opening, $last)
    $start = Slice($tokens, $zero, $opened)
    $end = Slice($tokens, $last, $length)
    $stop = Min($last, $most)
    $body = Slice($tokens, $opened, $stop)
    $size = Shape($body)
    $beyond = Sub($size, $one)
    $more = Div($beyond, $room)
    $later = Max($more, $zero)
    $count = Add($later, $one)
    $turns = Squeeze($count)
    $total, $weight = Loop($turns, , $no_total, $no_weight) <body = chunk (
        int64 $at, bool $goes, float[1, ?] $total_before, float[1] $weight_before
    ) => (bool $goes_on, float[1, ?] $total_after, float[1] $weight_after) {
        $goes_on = Identity($goes)
        $passed = Mul($at, $size)
        $from = Div($passed, $count)
        $next = Add($passed, $size)
        $to = Div($next, $count)
        $piece = Slice($body, $from, $to)
        $chunk = Concat <axis = 0> ($start, $piece, $end)
        $examples = Unsqueeze($chunk, $zero)
        $pooled = Network($examples)
        $chunk_size = Shape($chunk)
        $share = Cast <to = 1> ($chunk_size)
        $weighted = Mul($pooled, $share)
        $total_after = Add($total_before, $weighted)
        $weight_after = Add($weight_before, $share)
    }>
    $mean = Div($total, $weight)
"""
#: With these attributes, Resize is Pillow's bicubic filter.
_PICTURE = """
    $batch = Unsqueeze(pixels, $zero)
    $square = Resize <
        mode = "cubic", cubic_coeff_a = -0.5, antialias = 1, exclude_outside = 1
    > ($batch, , , $size)
    $levels = Cast <to = 1> ($square)
    $centred = Sub($levels, $mean)
    $examples = Div($centred, $spread)
    X = Network($examples)
"""


class Int8Graph(Graph):
    """Its matrices are stored in 8 bits, with a scale for each row. It computes in float32."""

    def weight(self, name: str) -> str:
        if not name.endswith(".weight") or self.network.weights[name].ndim != 2:
            return super().weight(name)
        levels, scales = self._quantised(name)
        return self.multiply(self.node("Cast", levels, to=1), scales)

    def lookup(self, ids: str, name: str) -> str:
        levels, scales = (self.node("Gather", table, ids) for table in self._quantised(name))
        return self.multiply(self.node("Cast", levels, to=1), scales)

    def _quantised(self, name: str) -> tuple[str, str]:
        matrix, stored = self.network.weights[name], self.prefix + name
        scales = np.abs(matrix).max(axis=1, keepdims=True).clip(1e-30) / np.float32(127)
        levels = matrix / scales
        self.weights[stored] = np.rint(levels, out=levels).astype(np.int8)
        self.weights[f"{stored}.scales"] = scales
        return stored, f"{stored}.scales"


class Front:
    """Puts stages before the `head`, an ONNX model. Large weights go to the open file `weights`."""

    def __init__(self, head: Any, weights: BinaryIO, int8: bool) -> None:
        self._onnx = require("onnx", "onnx")
        self._file, self._record = weights, Int8Graph if int8 else Graph
        self._model = self._onnx.version_converter.convert_version(head, 18)  # for `antialias`
        self._onnx.helper.set_model_props(
            self._model, {p.key: p.value for p in head.metadata_props}
        )
        self._nodes: list[Any] = []
        self._width = head.graph.input[0].type.tensor_type.shape.dim[1].dim_value
        del self._model.graph.input[:]

    def picture(self, network: Network) -> bytes:
        """The whole model, which takes `pixels`."""
        self._add_input("pixels", np.uint8, ["height", "width", 3])
        constants = {"zero": [0], "size": [1, SIDE, SIDE, 3]}
        self._add(
            _PICTURE, "picture_", constants | {"mean": MEAN * 255, "spread": STD * 255}, network
        )
        return self._finished()

    def text(self, parts: dict[str, Any]) -> bytes:
        """The whole model. It takes each `Part`'s tokens under its name, which ends in "tokens"."""
        vectors = []
        for name, part in parts.items():
            self._add_input(name, np.int64, [f"{name}_length"])
            bert, opening, prefix = part.model.bert, part.model.opening, name.removesuffix("tokens")
            constants: dict[str, Any] = {
                "zero": [0],
                "one": [1],
                "opening": [opening],
                "room": [bert.limit - opening - 1],
                "most": [2**62 if part.reads_whole else bert.limit - 1],
                "no_total": np.zeros((1, bert.config["hidden_size"]), np.float32),
                "no_weight": np.zeros(1, np.float32),
            }
            lines = _TEXT + f"$own = {'LpNormalization' if bert.normalises else 'Identity'}($mean)"
            if len(parts) > 1:
                constants |= {"centre": part.centre, "parts": np.float32(len(parts) ** 0.5)}
                lines += """
                    $centred = Sub($own, $centre)
                    $unit = LpNormalization($centred)
                    $part = Div($unit, $parts)
                """
            self._add(lines, prefix, constants, part.model.network)
            vectors.append(prefix + ("part" if len(parts) > 1 else "own"))
        # A saved model may have only the first numbers of its encoder's vectors.
        lines = (
            f"$all = Concat <axis = 1> ({', '.join(vectors)}) X = Slice($all, $from, $to, $axis)"
        )
        self._add(lines, "text_", {"from": [0], "to": [self._width], "axis": [1]})
        return self._finished()

    def _add_input(self, name: str, dtype: type, shape: list[Any]) -> None:
        helper = self._onnx.helper
        kind = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        self._model.graph.input.append(helper.make_tensor_value_info(name, kind, shape))

    def _add(
        self, lines: str, prefix: str, constants: dict[str, Any], network: Network | None = None
    ) -> None:
        stage = self._onnx.parser.parse_graph(f"stage () => () {{ {lines.replace('$', prefix)} }}")
        constants = {prefix + name: np.asarray(value) for name, value in constants.items()}
        if network:
            graph = self._record(network, prefix)
            self._fill_in(stage, graph)
            constants |= graph.constants
            self._store((graph.tables | graph.weights).items())
        for name, array in constants.items():
            self._model.graph.initializer.append(self._onnx.numpy_helper.from_array(array, name))
        self._nodes += stage.node

    def _fill_in(self, stage: Any, graph: Graph) -> None:
        """Put the network's nodes in the place of the operator Network."""
        nodes: list[Any] = []
        for node in stage.node:
            if node.op_type == "Loop":
                self._fill_in(node.attribute[0].g, graph)
            if node.op_type == "Network":
                nodes += map(self._onnx.NodeProto.FromString, graph.nodes)
                node.op_type, node.input[0] = "Identity", graph.output
            nodes.append(node)
        del stage.node[:]
        stage.node.extend(nodes)

    def _store(self, weights: Iterable[tuple[str, np.ndarray]]) -> None:
        for name, array in weights:
            self._file.write(bytes(-self._file.tell() % (_PAGE if array.nbytes > _PAGE else 64)))
            tensor = self._model.graph.initializer.add(name=name, dims=array.shape)
            tensor.data_type = self._onnx.helper.np_dtype_to_tensor_dtype(array.dtype)
            tensor.data_location = tensor.EXTERNAL
            place = {"location": WEIGHTS_FILE, "offset": self._file.tell(), "length": array.nbytes}
            for key, value in place.items():
                tensor.external_data.add(key=key, value=str(value))
            self._file.write(np.ascontiguousarray(array).data)

    def _finished(self) -> bytes:
        graph = self._model.graph
        nodes = [*self._nodes, *graph.node]
        del graph.node[:]
        graph.node.extend(nodes)
        return self._model.SerializeToString()
