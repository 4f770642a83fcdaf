"""Every released format, read as the latest.

The older ones are frozen. They have constants of their own, so that no change to the package can
orphan a file.
"""

import re
from base64 import b64decode
from collections import Counter
from functools import cache

import numpy as np

from gram_mlx._engine.features.rows import Batch, Rows, objects
from gram_mlx._engine.format import codec
from gram_mlx._engine.format.codec import Header, Layout, Read, count, from_json, to_json
from gram_mlx._engine.sums.ids import with_ids
from gram_mlx._engine.sums.row_buffer import RowBuffer

_PANEL_ROWS = 512
_BLANKS_OF_3 = (
    *("-", "?", "na", "n/a", "#n/a", "nan", "null", "none", "<na>", "\\n", "unknown", "missing"),
    *("nat", "#div/0!", "#value!", "#ref!", "#num!"),
)
#: What `unsure_below` held in format 1 until it was tuned.
_UNTUNED = 0.4
_PLACE = re.compile(r".+\.[A-Za-z]\w{1,6}(:\d+)?|stdin:\d+")
#: The fields of the header that format 4 added, with the values that an older model takes.
_NEW_IN_4: Header = {
    "descriptions": [],
    "novelty_threshold": None,
    "error": None,
}


def layout(header: Header) -> Layout:
    """The type and shape of every array in a file with this header, before it is migrated."""
    version = count(header, "version", 1, codec.VERSION)
    if version == 1:
        return _layout_of_1(header)
    return codec.layout(header | _NEW_IN_4 if version < 4 else header)


def upgraded(header: Header, read: Read) -> tuple[Header, Read]:
    """The header and arrays as the latest format has them."""
    for step in (_from_1_to_2, _from_2_to_3, _from_3_to_4)[header["version"] - 1 :]:
        header, read = step(header, read)
    return header, read


def _from_3_to_4(header: Header, read: Read) -> tuple[Header, Read]:
    label_type = None if header["label_type"] == "str" else header["label_type"]
    header = header | {"table": _schema_of_3(header["table"]), "label_type": label_type}
    return header | _NEW_IN_4 | {"tuning": _tuning_of_4(header)}, _with_distinct_ids(read)


def _with_distinct_ids(read: Read) -> Read:
    """An example with no id, or with one that others have too, gets one made from its content.

    A shared id becomes the source, and so does an id that is a path or a row of a file.
    """

    def read_as_format_4(name: str) -> np.ndarray:
        if name != "kept_names":
            return read(name)
        names = from_json(read(name))
        old, uses = names["ids"], Counter(names["ids"])
        ids = objects(each if uses[each] == 1 else None for each in old)
        keys = objects(key and b64decode(key) for key in names["keys"])
        rows = Rows(read("kept_directions"), read("kept_steps")) if None in ids.tolist() else None
        if rows:
            ids = with_ids(Batch(rows, ids, ids, keys), RowBuffer()).ids
        sources = [x if x and (uses[x] > 1 or _PLACE.fullmatch(x)) else None for x in old]
        return to_json(names | {"ids": ids.tolist(), "sources": sources})

    return read_as_format_4


def _tuning_of_4(header: Header) -> Header:
    """What an untuned model has in place of a default was given, though it did not say so.

    Its probabilities were max(score, 0.001) cubed, and stay so until it changes.
    """
    tuning, defaults = header["tuning"], {"alpha": 0.1, "balance": 0.5, "threshold": None}
    moved = [name for name in defaults if header[name] != defaults[name] and not tuning["chosen"]]
    calibration = tuning["calibration"] and {**tuning["calibration"], "least": 0}
    if header["task"] == "classes" and not calibration:
        calibration = {"power": 3, "floor": 0, "shift": 0, "least": 1e-3}
    return {**tuning, "given": [*tuning["given"], *moved], "calibration": calibration}


def _schema_of_3(table: Header | None) -> Header | None:
    """Format 3's record of a table, as a schema that reads and hashes its rows as it did."""
    if not table:
        return None
    layout = table["layout"]
    schema = {name: layout[name] for name in ("labels", "id", "width") if layout[name]}
    if not layout["is_whole_row"]:
        roles = {name: role.removesuffix("s") for name, role in layout["roles"].items()}
        return schema | {"roles": roles, "given": sorted(roles)}
    encoded = sum(role in ("text", "picture", "sound") for role in layout["roles"].values())
    return schema | {
        "roles": layout["roles"],
        "is_rows": True,
        "given": layout["given"],
        "blanks": list(_BLANKS_OF_3),
        "trace_bytes": min(8, 16 // max(1, encoded)),
        "encoders": table["encoders"],
        "blocks": table["blocks"],
    }


def _from_2_to_3(header: Header, read: Read) -> tuple[Header, Read]:
    """Such a model does not tune itself."""
    labels = from_json(read("labels")) if header["task"] != "numbers" else []
    label_type = type(labels[0]).__name__ if labels else None
    tuning: Header = {"on": False, "given": [], "chosen": False, "pending": 0}
    tuning |= {"calibration": None, "rare_balance": None, "classes": None}
    additions = {"keep_inputs": False, "tuning": tuning, "table": None, "label_type": label_type}
    return header | additions, read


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
