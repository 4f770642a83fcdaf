"""The ONNX file of a model: its predictions in standard operators. It holds no example.

The graph rounds wherever the feature map does, since the weights were fitted to rounded features.
Work on (n, R) values is float32. The narrow steps before and after it are float64, as ours are.
"""

import json
import math
import os
import warnings
from typing import Any

import numpy as np

from gram_mlx import __version__
from gram_mlx._engine.features.cosines import TABLE_BITS, TABLE_SHIFT
from gram_mlx._engine.features.feature_map import WEIGHT_SIGMA, FeatureMap
from gram_mlx._engine.model import Model
from gram_mlx._engine.model.predictor import Predictor
from gram_mlx._engine.sums.targets import CLASSES, NUMBERS, TAGS
from gram_mlx._system.atomic import StrPath, replacing
from gram_mlx._system.encoder_tag import input_note
from gram_mlx._system.extras import require
from gram_mlx._system.limits import FEATURE_LEVELS
from gram_mlx._system.outputs import check_output

_PRODUCER = "gram-mlx"
_VERSIONS = '<ir_version: 8, opset_import: ["" : 17]>'
#: Protocol buffers end at 2 GiB.
_MAX_BYTES = 2**31 - 2**20

#: Lines in ONNX's text syntax, and the constants that they name.
#: Cast's types are 1 for float32, 7 for int64 and 11 for float64.
Stage = tuple[str, dict[str, Any]]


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
        (graph, constants), metadata = _graph(model.predictor()), _metadata(model)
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


def _graph(predictor: Predictor) -> Stage:
    """The whole graph."""
    feature_map = predictor.readout.feature_map
    outputs, answer = {CLASSES: _classes, TAGS: _tags, NUMBERS: _numbers}[predictor.task](predictor)
    stages = [_directions(feature_map), _features(feature_map), _scores(predictor), answer]
    body = "".join(lines for lines, _ in stages)
    text = f"gram_mlx (float[n, {feature_map.width}] X) => ({outputs}) {{ {body} }}"
    return text, {name: np.asarray(part[name]) for _, part in stages for name in part}


def _directions(feature_map: FeatureMap) -> Stage:
    """X to `directions` and `steps`, as in `FeatureMap.quantise`."""
    levels, scaler = feature_map.levels, feature_map.scaler
    step = math.sqrt(2 * feature_map.gamma) / (levels * WEIGHT_SIGMA) / math.tau * 2**32
    constants: dict[str, Any] = {
        "tiny": np.finfo(np.float64).tiny,
        "one": 1.0,
        "grid_size": 2.0**16,
        "levels": float(levels),
    }
    direction = """
        sizes = Abs(scaled)
        largest = ReduceMax <axes = [1]> (sizes)
        divisor = Max(largest, tiny)
        within_one = Div(scaled, divisor)
        near_grid = Mul(within_one, grid_size)
        grid = Round(near_grid)
        squares = ReduceSumSquare <axes = [1]> (grid)
        norms = Sqrt(squares)
        safe_norms = Max(norms, one)
        stretch = Div(levels, safe_norms)
        near_directions = Mul(grid, stretch)
        exact_directions = Round(near_directions)
        directions = Cast <to = 1> (exact_directions)
    """
    if scaler is None:
        constants["steps"] = np.float32(round(step))
        return f"scaled = Cast <to = 11> (X) {direction}", constants
    scaling = """
        wide = Cast <to = 11> (X)
        centred = Sub(wide, mean)
        scaled = Mul(centred, gain)
    """
    length = """
        lengths = Mul(largest, norms)
        near_steps = Mul(lengths, step)
        whole_steps = Round(near_steps)
        exact_steps = Mod <fmod = 1> (whole_steps, turn)
        steps = Cast <to = 1> (exact_steps)
    """
    constants |= {"mean": scaler.mean, "gain": scaler.gain, "step": step / 2**16, "turn": 2.0**32}
    return scaling + direction + length, constants


def _features(feature_map: FeatureMap) -> Stage:
    """The integer `features`. The table's entry is computed, which is quicker than a Gather."""
    lines = """
        projection = Cast <to = 1> (integer_projection)
        dots = MatMul(directions, projection)
        entries_a_dot = Div(steps, entry_width)
        turned = Mul(dots, entries_a_dot)
        places = Add(turned, phases)
        entries = Floor(places)
        middles = Add(entries, half)
        angles = Mul(middles, radians_an_entry)
        cosines = Cos(angles)
        near_features = Mul(cosines, feature_levels)
        features = Round(near_features)
    """
    return lines, {
        "integer_projection": feature_map.weights.T,
        "entry_width": np.float32(2**TABLE_SHIFT),
        # Signed, they are half the size, and float32 rounds them half as much.
        "phases": (feature_map.phases.view(np.int32) / 2**TABLE_SHIFT).astype(np.float32),
        "half": np.float32(0.5),
        "radians_an_entry": np.float32(math.tau / 2**TABLE_BITS),
        "feature_levels": np.float32(FEATURE_LEVELS),
    }


def _scores(predictor: Predictor) -> Stage:
    """`ridge`: the balanced scores, and after them those of any error bars.

    Each column's size is kept apart, as it may pass float32's.
    """
    weights = predictor.readout.weights * predictor.boost
    if predictor.error_bars:
        weights = np.hstack([weights, predictor.error_bars.readout.weights])
    sizes = np.abs(weights[:-1]).max(axis=0).clip(np.finfo(np.float64).tiny)
    lines = """
        sums = MatMul(features, readout)
        wide_sums = Cast <to = 11> (sums)
        slopes = Mul(wide_sums, readout_sizes)
        ridge = Add(slopes, bias)
    """
    return lines, {
        "readout": (weights[:-1] / sizes).astype(np.float32),
        "readout_sizes": sizes * predictor.readout.feature_map.unit,
        "bias": weights[-1],
    }


def _classes(predictor: Predictor) -> tuple[str, Stage]:
    """The graph's outputs, and the stage that gives them, as in `Predictor.probabilities`."""
    classes, fitted = predictor.classes, predictor.calibration
    kind = {"U": "string", "i": "int64", "b": "bool"}[classes.dtype.kind]
    lines = """
        best = ArgMax <axis = 1, keepdims = 0> (ridge)
        label = Gather(classes, best)
        clipped = Max(ridge, least)
        raised = Add(clipped, floor)
        logs = Log(raised)
        logits = Mul(logs, power)
        shares = Softmax <axis = 1> (logits)
        probabilities = Cast <to = 1> (shares)
        top = ReduceMax <axes = [1], keepdims = 0> (ridge)
        unsure = Less(top, threshold)
    """
    constants = {
        "classes": classes.astype(object) if kind == "string" else classes,
        "least": fitted.least,
        "floor": fitted.floor,
        "power": fitted.power,
        "threshold": predictor.threshold,
    }
    outputs = f"{kind}[n] label, float[n, {len(classes)}] probabilities, bool[n] unsure"
    return outputs, (lines, constants)


def _tags(predictor: Predictor) -> tuple[str, Stage]:
    tags, threshold = len(predictor.classes), predictor.threshold
    lines = """
        tagged = GreaterOrEqual(ridge, threshold)
        label = Cast <to = 7> (tagged)
        scores = Cast <to = 1> (ridge)
    """
    return f"int64[n, {tags}] label, float[n, {tags}] scores", (lines, {"threshold": threshold})


def _numbers(predictor: Predictor) -> tuple[str, Stage]:
    """In float64, as float32 would round targets near a million to sixteenths."""
    targets, bars = len(predictor.classes), predictor.error_bars
    kind = f"double[n, {targets}]"
    if bars is None:
        return f"{kind} predictions", ("predictions = Identity(ridge)", {})
    # As in `ErrorBars.half_widths`. Each is a hypotenuse whose squares cannot overflow.
    lines = """
        predictions, log_widths, signed_novelty = Split <axis = 1> (ridge, parts)
        too_low = Less(scaled, low_limits)
        too_high = Greater(scaled, high_limits)
        extreme = Or(too_low, too_high)
        extreme_ones = Cast <to = 11> (extreme)
        any_extreme = ReduceMax <axes = [1]> (extreme_ones)
        fitted_novelty = Abs(signed_novelty)
        novelty = Max(fitted_novelty, any_extreme)
        capped_novelty = Min(novelty, one)
        far = Mul(capped_novelty, spreads)
        near = Exp(log_widths)
        longer = Max(near, far, tiny)
        shorter = Min(near, far)
        ratio = Div(shorter, longer)
        square = Mul(ratio, ratio)
        sum_of_squares = Add(square, one)
        root = Sqrt(sum_of_squares)
        half_widths = Mul(longer, root)
        low = Sub(predictions, half_widths)
        high = Add(predictions, half_widths)
        flat_novelty = ReduceMax <axes = [1], keepdims = 0> (novelty)
        unsure = Greater(flat_novelty, threshold)
    """
    parts = np.array([targets, targets, 1], np.int64)
    constants = {"parts": parts, "spreads": bars.spreads, "threshold": bars.threshold}
    constants["low_limits"], constants["high_limits"] = bars.limits
    return f"{kind} predictions, {kind} low, {kind} high, bool[n] unsure", (lines, constants)
