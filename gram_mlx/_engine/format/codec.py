"""A model as a JSON header and named arrays, which is what files and pickles hold.

docs/reference/file-format.md specifies it. Any change needs a new version, with a migration and
fixtures.
A ValueError from this module says what is wrong with the file.
"""

import json
from base64 import b64decode, b64encode
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from gram_mlx._engine.features.feature_map import FeatureMap
from gram_mlx._engine.features.labels import Label, as_label, as_labels
from gram_mlx._engine.features.rows import Batch, Rows, objects
from gram_mlx._engine.features.scaler import Scaler
from gram_mlx._engine.model.error_bars import ErrorBars
from gram_mlx._engine.model.model import Model, Summary
from gram_mlx._engine.solve.readout import Readout
from gram_mlx._engine.sums.descriptions import Descriptions
from gram_mlx._engine.sums.ledger import Ledger, Members
from gram_mlx._engine.sums.statistics import Statistics
from gram_mlx._engine.sums.targets import CLASSES, NUMBERS, TAGS, TASKS
from gram_mlx._engine.sums.totals import Totals
from gram_mlx._engine.sums.triangle import cuts, dtype_for, recut
from gram_mlx._system.settings import FROZEN, Settings, number
from gram_mlx._system.tuning import TUNED, Calibration, Tuning

VERSION = 4
_PANEL_ROWS = 512
_TRIANGLE_TYPES = {"int32": "I32", "int64": "I64"}
_FREE_LENGTHS = ("labels", "index", "sums", "kept_names")
_LABEL_TYPES = {None: None, "int": int, "bool": bool}
#: What may be kept of an example besides its id and key, and in which types.
_NOTES: dict[str, Any] = {
    "picks": str,
    "inputs": (str, dict, Path),
    "lengths": float,
    "sources": str,
}

Header = dict[str, Any]
Arrays = dict[str, np.ndarray]
#: The safetensors type and the shape of each array.
Layout = dict[str, tuple[str, tuple[int, ...]]]
#: Gives an array by its name.
Read = Callable[[str], np.ndarray]
#: Entered whenever a model goes back for what it has not yet read, to name the file in an error.
Guard = Callable[[], AbstractContextManager[None]]


def pack(model: Model, readout: Readout | None, readout_only: bool) -> tuple[Header, Arrays]:
    """The header and arrays of `model`, whose lock the caller holds. Panels are not copied."""
    feature_map, counts, settings = model.feature_map, model.counts(), model.settings
    readout_only = readout_only or model.readout_only
    arrays = {
        "weights": feature_map.weights,
        "phases": feature_map.phases,
        "table": feature_map.table,
        "labels": to_json(list(counts)),
        "counts": np.array(list(counts.values()), np.int64),
    }
    if feature_map.scaler:
        arrays |= {"scaler_mean": feature_map.scaler.mean, "scaler_gain": feature_map.scaler.gain}
    if readout:
        arrays["readout"] = readout.weights
    if bars := model.current_error_bars():
        arrays |= {"error_readout": bars.readout.weights, "error_spreads": bars.spreads}
        arrays["error_limits"] = bars.limits
    if not readout_only:
        arrays |= _pack_statistics(model)
    header = {
        "version": VERSION,
        "task": model.task.name,
        "settings": settings.named(*FROZEN),
        "width": feature_map.width,
        "feature_names": model.feature_names,
        "target_names": model.target_names,
        "columns": len(counts),
        "rows": model.rows(),
        "descriptions": model.described_as(),
        "alpha": readout.alpha if readout else settings.alpha,
        "balance": settings.balance,
        "threshold": settings.threshold,
        "keep_examples": settings.keep_examples and not readout_only,
        "keep_inputs": settings.keep_inputs and not readout_only,
        "tuning": _tuning_json(settings.tuning),
        "table": model.columns,
        "label_type": model.label_type and model.label_type.__name__,
        "novelty_threshold": bars and bars.threshold,
        "has_readout": readout is not None,
        "error": readout.error() if readout and readout.error else None,
        "readout_only": readout_only,
        "digest": model.digest() if readout_only else None,
        "kept": len(arrays.get("kept_steps", ())),
        "triangle": _TRIANGLE_TYPES[arrays["gram.0"].dtype.name] if "gram.0" in arrays else None,
        "lengths": {name: len(arrays[name]) for name in _FREE_LENGTHS if name in arrays},
    }
    # safetensors writes an array's memory as it lies, whatever its strides.
    return header, {name: np.ascontiguousarray(array) for name, array in arrays.items()}


def layout(header: Header) -> Layout:
    """The type and shape of every array that goes with `header`."""
    settings, lengths = header["settings"], header["lengths"]
    size, width = count(settings, "n_components", 1, 200_000), count(header, "width", 1, 100_000)
    columns, rows = count(header, "columns", 0, 100_000), count(header, "rows", 0, 2**40)
    arrays: Layout = {
        "weights": ("I8", (size, width)),
        "phases": ("U32", (size,)),
        "table": ("I8", (4096,)),
        "labels": ("U8", (lengths["labels"],)),
        "counts": ("I64", (columns,)),
    }
    if settings["scaling"] == "standard":
        arrays["scaler_mean"] = arrays["scaler_gain"] = ("F64", (width,))
    if header["has_readout"]:
        arrays["readout"] = ("F64", (size + 1, columns))
    if header["novelty_threshold"] is not None:
        arrays["error_readout"] = ("F64", (size + 1, columns + 1))
        arrays["error_spreads"] = ("F64", (columns,))
        arrays["error_limits"] = ("F64", (2, width))
    if header["readout_only"]:
        return arrays
    arrays |= _rows_layout(header)
    if header["triangle"] is not None:
        require(
            header["triangle"] == _TRIANGLE_TYPES[dtype_for(rows).name], "its triangle is wrong"
        )
        arrays["total"] = ("I64", (size + 1,))
        arrays["sums"] = ("I64", (lengths["sums"], size + 1))
        for index, (start, stop) in enumerate(cuts(size, _PANEL_ROWS)):
            arrays[f"gram.{index}"] = (header["triangle"], (stop - start, stop))
    return arrays


def unpack(header: Header, read: Read, guard: Guard) -> Model:
    """Rebuild a model. The triangle and the examples are read only when they are first used."""
    task, settings = TASKS[header["task"]], _settings(header)
    feature_map, counts = _feature_map(settings, read), _counts(header, read)
    readout = None
    if header["has_readout"]:
        require(header["rows"] or header["descriptions"], "it has a readout but no rows")
        readout = Readout(feature_map, counts, finite(read, "readout"), settings.alpha)
        if header["error"] is not None:
            readout = replace(
                readout, error=partial(float, number("error", header["error"], 1e-3, 1))
            )
    if header["readout_only"]:
        require(readout and isinstance(header["digest"], str), "it has no readout or no digest")
        has_calibration = header["error"] or settings.tuning.calibration
        require(has_calibration or not task.is_exclusive, "it has no calibration")
        learned: Any = Summary(header["digest"], header["rows"], _described_as(header))
    else:
        learned = _statistics(header, read, guard, feature_map)
        require(learned.ledger.counts() == counts, "its counts are wrong")
    fits = settings.feature_names is None or len(settings.feature_names) == feature_map.width
    require(fits, "its column names do not fit its width")
    model = Model(settings, feature_map, task, learned, readout)
    if header["novelty_threshold"] is not None:
        require(task is NUMBERS and header["rows"], "it has error bars but no numbers")
        model.error_bars = ErrorBars.of(
            feature_map,
            finite(read, "error_readout"),
            settings.alpha,
            finite(read, "error_spreads"),
            read("error_limits"),
            number("novelty_threshold", header["novelty_threshold"], 0, 1),
            header["rows"],
        )
    return model


def _settings(header: Header) -> Settings:
    require(isinstance(header["table"], dict | None), "its table's columns are wrong")
    threshold = header["threshold"]
    return Settings().updated(
        **{name: header["settings"][name] for name in FROZEN},
        **{name: header[name] for name in ("alpha", "balance", "keep_examples", "keep_inputs")},
        threshold=None if threshold is None else number("threshold", threshold, -1e300, 1e300),
        tuning=_tuning(header["tuning"]),
        feature_names=_names(header["feature_names"]),
        target_names=_names(header["target_names"]),
        columns=header["table"],
        label_type=_LABEL_TYPES[header["label_type"]],
    )


def _tuning_json(tuning: Tuning) -> Header:
    return {
        "on": tuning.is_on,
        "given": sorted(tuning.given),
        "chosen": tuning.has_chosen,
        "calibration": tuning.calibration and asdict(tuning.calibration),
        "rare_balance": tuning.rare_balance,
        "pending": tuning.pending,
        "classes": tuning.classes,
    }


def _tuning(saved: Header) -> Tuning:
    are_flags = {type(saved["on"]), type(saved["chosen"])} == {bool}
    require(are_flags and set(saved["given"]) <= TUNED, "its tuning is wrong")
    return Tuning(
        saved["on"],
        frozenset(saved["given"]),
        saved["chosen"],
        saved["calibration"] and _calibration(saved["calibration"]),
        saved["rare_balance"] and number("rare_balance", saved["rare_balance"], 0, 1),
        count(saved, "pending", 0, 2**60),
        None if saved["classes"] is None else count(saved, "classes", 0, 2**60),
    )


def _calibration(saved: Header) -> Calibration:
    require(saved["floor"] + saved["least"] >= 1e-9, "its calibration is wrong")
    return Calibration(
        number("power", saved["power"], 1e-3, 1e6),
        number("floor", saved["floor"], 0, 1e3),
        number("shift", saved["shift"], -1e6, 1e6),
        number("least", saved["least"], 0, 1),
    )


def _pack_statistics(model: Model) -> Arrays:
    totals, size = model.statistics("be saved").totals(), model.feature_map.size
    # So few examples are smaller than their sums, and the dual solve works from them alone.
    if totals.keeps_all() and model.rows() <= size:
        return pack_rows(totals, [])
    totals, panels = model.summed("be saved")
    keys, dtype = sorted(totals.sums), dtype_for(model.rows())
    sums = np.array([totals.sums[key] for key in keys], np.int64).reshape(len(keys), size + 1)
    arrays = pack_rows(totals, keys) | {"total": totals.total, "sums": sums}
    for index, panel in enumerate(recut(panels, cuts(size, _PANEL_ROWS))):
        arrays[f"gram.{index}"] = panel.astype(dtype, copy=False)
    return arrays


def _statistics(header: Header, read: Read, guard: Guard, feature_map: FeatureMap) -> Statistics:
    ledger, keys = unpack_index(header, read)

    def examples() -> Batch:
        with guard():
            return unpack_kept(ledger, read)

    read_kept = examples if header["kept"] else None
    if header["triangle"] is None:
        require(header["kept"] == header["rows"], "it has neither the sums nor all the examples")
        return Statistics(feature_map, Totals.nothing(ledger, feature_map.size), None, read_kept)

    def read_panels() -> Iterator[np.ndarray]:
        for index in range(len(cuts(feature_map.size, _PANEL_ROWS))):
            yield read(f"gram.{index}").astype(dtype_for(header["rows"]), copy=False)

    totals = Totals(ledger, read("total"), dict(zip(keys, read("sums"), strict=True)))
    require(totals.total[-1] == header["rows"], "its counts are wrong")
    return Statistics(feature_map, totals, read_panels, read_kept)


def _feature_map(settings: Settings, read: Read) -> FeatureMap:
    weights, table = read("weights"), read("table")
    in_range = weights.min() >= -127 and np.abs(table.astype(int)).max() <= 63
    require(in_range, "its feature map is out of range")
    scaler = None
    if settings.scaling == "standard":
        scaler = Scaler(finite(read, "scaler_mean"), finite(read, "scaler_gain"))
    return FeatureMap(weights, read("phases"), table, settings.gamma, scaler)


def _counts(header: Header, read: Read) -> dict[Label, int]:
    task, rows, counts = TASKS[header["task"]], header["rows"], read("counts").tolist()
    labels = as_labels(from_json(read("labels")), len(counts)).tolist()
    require(labels == sorted(set(labels)), "its labels are not sorted and distinct")
    described = {label for label, _ in _described_as(header)}
    require(described <= set(labels if task.has_classes else ()), "its descriptions are wrong")
    if task is CLASSES:
        empty = {label for label, n in zip(labels, counts, strict=True) if n <= 0}
        adds_up = min(counts, default=0) >= 0 and sum(counts) == rows and empty <= described
    elif task is NUMBERS:
        adds_up = labels == list(range(len(labels))) and set(counts) == {rows} - {0}
    else:
        adds_up = all(0 <= count <= rows for count in counts)
    require(adds_up, "its counts are wrong")
    return dict(zip(labels, counts, strict=True))


def _described_as(header: Header) -> list[tuple[Label, str]]:
    pairs = [(as_label(label, "A described class"), text) for label, text in header["descriptions"]]
    are_text = all(type(text) is str for _, text in pairs)
    require(are_text and pairs == sorted(set(pairs)), "its descriptions are wrong")
    return pairs


def _names(names: Any) -> tuple[str, ...] | None:
    if names is None:
        return None
    are_text = isinstance(names, list | tuple) and all(type(name) is str for name in names)
    require(are_text, "its column names are not text")
    return tuple(names)


def pack_rows(totals: Totals, sum_keys: list[Any]) -> Arrays:
    """The arrays that say which rows a model holds: the ledger and the kept examples."""
    ledger, counts = totals.ledger, totals.ledger.group_counts()
    index = {"groups": list(counts.items()), "declared": sorted(ledger.declared), "sums": sum_keys}
    arrays = {"index": to_json(index)}
    if ledger.tracked:
        runs = [ledger.groups[group].hashes() for group in counts]
        arrays["row_hashes"] = np.concatenate([np.empty(0, np.uint64), *runs])
    if ledger.descriptions:
        described = ledger.descriptions.batch(ledger.task).rows
        arrays |= {"described_directions": described.directions, "described_steps": described.steps}
    if not totals.kept:
        return arrays
    kept = totals.kept.joined()
    if ledger.task is NUMBERS:
        arrays["kept_targets"] = np.array(kept.labels.tolist(), np.float64)
    else:
        places = {group: place for place, group in enumerate(counts)}
        arrays["kept_groups"] = np.array([places[label] for label in kept.labels], np.int64)
    keys = [None if key is None else b64encode(key).decode() for key in kept.keys]
    names = {"ids": kept.ids.tolist(), "keys": keys}
    for name in _NOTES:
        if any(value is not None for value in getattr(kept, name)):
            # JSON has no type for a path, so it is a list of one string.
            names[name] = [[str(x)] if isinstance(x, Path) else x for x in getattr(kept, name)]
    return arrays | {
        "kept_directions": kept.rows.directions,
        "kept_steps": kept.rows.steps,
        "kept_names": to_json(names),
    }


def _rows_layout(header: Header) -> Layout:
    arrays: Layout = {"index": ("U8", (header["lengths"]["index"],))}
    if header["settings"]["track_rows"]:
        arrays["row_hashes"] = ("U64", (header["rows"],))
    if described := len(header["descriptions"]):
        arrays["described_directions"] = ("I16", (described, header["width"]))
        arrays["described_steps"] = ("U32", (described,))
    if kept := count(header, "kept", 0, header["rows"] if header["keep_examples"] else 0):
        arrays["kept_directions"] = ("I16", (kept, header["width"]))
        arrays["kept_steps"] = ("U32", (kept,))
        arrays["kept_names"] = ("U8", (header["lengths"]["kept_names"],))
        if header["task"] == NUMBERS.name:
            arrays["kept_targets"] = ("F64", (kept, header["columns"]))
        else:
            arrays["kept_groups"] = ("I64", (kept,))
    return arrays


def unpack_index(header: Header, read: Read) -> tuple[Ledger, list[Any]]:
    """The ledger, and the key of each row of the sums."""
    task, index = TASKS[header["task"]], from_json(read("index"))
    hashes = read("row_hashes") if header["settings"]["track_rows"] else None
    names, counts = ([pair[side] for pair in index["groups"]] for side in (0, 1))
    names = (task.labels if task is TAGS else as_labels)(names, len(names)).tolist()
    require(names == sorted(set(names)), "its labels are not sorted and distinct")
    is_whole = all(type(rows) is int and rows > 0 for rows in counts)
    require(is_whole and sum(counts) == header["rows"], "its counts are wrong")
    require(task is not NUMBERS or names in ([], [header["columns"]]), "its counts are wrong")
    groups, start = {}, 0
    for group, rows in zip(names, counts, strict=True):
        groups[group] = Members.of(rows, None if hashes is None else hashes[start : start + rows])
        start += rows
    ledger = Ledger(task, hashes is not None).with_groups(groups)
    ledger = replace(ledger, declared=frozenset(index["declared"]))
    if pairs := _described_as(header):
        ledger = replace(ledger, descriptions=Descriptions.of(pairs, _rows(read, "described")))

    keys, columns = index["sums"], ledger.counts()
    if task is NUMBERS:
        keys = [(int(target), int(place)) for target, place in keys]
        require(all(abs(place) < 200 for _, place in keys), "its sums are out of range")
    owners = {key[0] for key in keys} if task is NUMBERS else set(keys)
    require(owners <= columns.keys(), "its sums are not those of its labels")
    return ledger, keys


def _rows(read: Read, name: str) -> Rows:
    rows = Rows(read(f"{name}_directions"), read(f"{name}_steps"))
    in_range = rows.directions.min() >= -2047 and rows.directions.max() <= 2047
    require(in_range, "its examples are out of range")
    return rows


def unpack_kept(ledger: Ledger, read: Read) -> Batch:
    rows = _rows(read, "kept")
    if ledger.task is NUMBERS:
        labels = objects(map(tuple, finite(read, "kept_targets").tolist()))
    else:
        counts = ledger.group_counts()
        labels = objects(counts)[read("kept_groups")]
        require(not Counter(labels) - Counter(counts), "its examples are not those of its counts")
    names = from_json(read("kept_names"))
    ids = objects(names["ids"])
    keys = objects(None if key is None else b64decode(key) for key in names["keys"])
    are_text = all(type(name) is str for name in ids)
    require(
        are_text and len(set(ids)) == len(ids) == len(keys) == len(rows),
        "its ids do not fit its examples",
    )
    notes = {}
    for name, types in _NOTES.items():
        if name in names:
            notes[name] = objects(Path(*x) if isinstance(x, list) else x for x in names[name])
            are_right = all(x is None or isinstance(x, types) for x in notes[name])
            require(are_right and len(notes[name]) == len(ids), f"its examples' {name} are wrong")
    return Batch(rows, labels, ids, keys, **notes)


def require(condition: object, fault: str) -> None:
    if not condition:
        raise ValueError(fault)


def count(header: Header, name: str, low: int, high: int) -> int:
    value: int = header[name]
    require(type(value) is int and low <= value <= high, f"its {name} is out of range")
    return value


def finite(read: Read, name: str) -> np.ndarray:
    array = read(name)
    require(np.isfinite(array).all(), f"its {name} is not finite")
    return array


def to_json(value: Any) -> np.ndarray:
    """JSON as an array: safetensors limits the size of its header."""
    return np.frombuffer(json.dumps(value).encode(), np.uint8)


def from_json(array: np.ndarray) -> Any:
    return json.loads(array.tobytes())
