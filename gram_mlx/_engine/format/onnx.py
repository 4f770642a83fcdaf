"""The ONNX file of a model: its graph, and what a caller needs to feed it. It holds no example."""

import json
import os
import warnings
from typing import Any

from gram_mlx import __version__
from gram_mlx._engine.format.onnx_graph import graph_of
from gram_mlx._engine.model import Model
from gram_mlx._engine.sums.targets import NUMBERS
from gram_mlx._system.atomic import StrPath, replacing
from gram_mlx._system.encoder_tag import input_note
from gram_mlx._system.extras import require
from gram_mlx._system.outputs import check_output

_PRODUCER = "gram-mlx"
_VERSIONS = '<ir_version: 8, opset_import: ["" : 17]>'
#: Protocol buffers end at 2 GiB.
_MAX_BYTES = 2**31 - 2**20


def save(model: Model, path: StrPath) -> None:
    """Write the graph of `model` to `path`, whole or not at all."""
    exported = head(model)
    with replacing(path) as draft:
        check_output(path, may_replace=_is_export)
        draft.write_bytes(exported.SerializeToString())
    metadata = {entry.key: entry.value for entry in exported.metadata_props}
    if "input" in metadata:
        warnings.warn(f"{path} takes {metadata['input']}", stacklevel=2)


def head(model: Model) -> Any:
    """The ONNX model that goes from vectors to answers."""
    onnx = require("onnx", "onnx")
    with model.lock:
        (graph, constants), metadata = graph_of(model.predictor()), _metadata(model)
    if (size := sum(array.nbytes for array in constants.values())) > _MAX_BYTES:
        raise ValueError(
            f"The graph would take {size / 1e9:.1f} GB, and an ONNX file ends at 2.1 GB. "
            "Export a readout-only model instead, or learn with a smaller n_components."
        )
    exported = onnx.parser.parse_model(_VERSIONS + graph)
    for name, array in constants.items():
        exported.graph.initializer.append(onnx.numpy_helper.from_array(array, name))
    exported.producer_name, exported.producer_version = _PRODUCER, __version__
    onnx.helper.set_model_props(exported, metadata)
    return exported


def _is_export(path: StrPath) -> bool:
    """Whether `save` wrote this file, which can then be made again."""
    onnx = require("onnx", "onnx")
    from google.protobuf.message import DecodeError

    if os.path.getsize(path) >= 2**31:
        return False
    try:
        found = onnx.load(os.fspath(path), format="protobuf", load_external_data=False)
    except DecodeError:
        return False
    return bool(found.producer_name == _PRODUCER)


def _metadata(model: Model) -> dict[str, str]:
    metadata = {"task": model.task.name}
    if model.settings.encoder is not None:
        metadata["encoder"] = model.settings.encoder
    if note := input_note(model.settings.encoder, model.feature_map.width):
        metadata["input"] = note
    lists = {
        "classes": None if model.task is NUMBERS else list(model.counts()),
        "feature_names": model.feature_names,
        "target_names": model.target_names,
    }
    return metadata | {name: json.dumps(values) for name, values in lists.items() if values}
