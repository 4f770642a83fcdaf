"""The back end that records a network as an ONNX graph, which ONNX Runtime runs on the CPU."""

import os
import threading
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from gram_mlx._system.cores import workers
from gram_mlx._system.extras import require
from gram_mlx.encoders import _onnx_bytes
from gram_mlx.encoders._batching import CPU, batches, in_order
from gram_mlx.encoders._networks import Network, Weights

#: A batch is too small to share among more.
_MOST_THREADS = 8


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

    def node(self, operator: str, *inputs: Any, **attributes: Any) -> str:
        """Add a node. An input that is no tensor becomes a constant."""
        names = [each if isinstance(each, str) else self._constant(each) for each in inputs]
        output = f"{self.prefix}{operator}{len(self.nodes)}"
        self.nodes.append(_onnx_bytes.node(operator, names, output, attributes))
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


class OnnxRuntime:
    """Examples to a network's outputs, whose bits depend on neither neighbours nor threads."""

    def __init__(self, graph: Graph) -> None:
        # ONNX Runtime would report its use to Microsoft. Its function to stop that comes too late.
        os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
        self._runtime = require("onnxruntime", "encoders")
        self._graph, self._model = graph, _without_weights(graph)
        wrap = self._runtime.OrtValue.ortvalue_from_numpy
        self._weights = {name: wrap(np.ascontiguousarray(a)) for name, a in graph.weights.items()}
        self._sessions: dict[int, Any] = {}
        self._lock = threading.Lock()

    def __call__(self, examples: list[np.ndarray]) -> np.ndarray:
        graph, cores = self._graph, workers()
        groups = list(batches([len(example) for example in examples], CPU))
        # A batch for each core is quicker than all cores on each batch, if there are enough.
        is_few = 2 * len(groups) <= cores
        session = self._session(threads=min(cores, _MOST_THREADS) if is_few else 1)

        def run(group: list[int]) -> np.ndarray:
            batch: np.ndarray = np.array([examples[at] for at in group], graph.network.dtype)
            return session.run(None, {graph.input: batch, **graph.tables})[0]

        if is_few:
            return in_order(list(map(run, groups)), groups)
        with ThreadPoolExecutor(cores) as pool:
            return in_order(list(pool.map(run, groups)), groups)

    def _session(self, threads: int) -> Any:
        with self._lock:
            if threads not in self._sessions:
                options = self._runtime.SessionOptions()
                options.intra_op_num_threads = threads
                options.enable_mem_pattern = False  # It would keep a plan for each shape.
                options.log_severity_level = 4  # An error is raised, and need not be printed too.
                options.add_session_config_entry("session.force_spinning_stop", "1")
                options.add_external_initializers([*self._weights], [*self._weights.values()])
                self._sessions[threads] = self._runtime.InferenceSession(
                    self._model, options, providers=["CPUExecutionProvider"]
                )
            return self._sessions[threads]


def _without_weights(graph: Graph) -> bytes:
    """The model, with places for the weights. Its tables are inputs, which are never copied."""
    tensors = [_onnx_bytes.tensor(name, array) for name, array in graph.constants.items()]
    tensors += [_onnx_bytes.tensor(*each, is_external=True) for each in graph.weights.items()]
    inputs = [_onnx_bytes.value(graph.input, graph.network.dtype, [None, *graph.network.shape])]
    inputs += [_onnx_bytes.value(name, a.dtype, a.shape) for name, a in graph.tables.items()]
    output = _onnx_bytes.value(graph.output, np.float32, None)
    return _onnx_bytes.model(graph.nodes, tensors, inputs, output)
