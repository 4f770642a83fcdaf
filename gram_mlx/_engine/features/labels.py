"""Class labels: all integers, all strings or all booleans, held as plain Python values."""

import re
from collections.abc import Collection
from numbers import Integral, Real
from typing import Any

import numpy as np

from gram_mlx._engine.features.arrays import to_host
from gram_mlx._system.limits import MAX_LABEL_LENGTH

Label = int | str

_SURROGATE = re.compile("[\ud800-\udfff]")
_KINDS = {int: "integers", str: "strings", bool: "booleans"}


def as_labels(y: Any, rows: int) -> np.ndarray:
    """y as an object array of `rows` labels of one type."""
    if y is None:
        raise ValueError("GramClassifier requires y to be passed, but the target y is None.")
    y = to_host(y)
    if isinstance(y, list | tuple) and y and hasattr(y[0], "shape"):
        y = [to_host(label) for label in y]
    # Without dtype=object, NumPy would turn a list of integers and strings into strings.
    given = np.array(y, dtype=object) if isinstance(y, list | tuple) else np.asarray(y)
    if given.shape not in {(rows,), (rows, 1)}:
        raise ValueError(
            f"X has {rows} rows but y has shape {given.shape}. y should be a 1d array or list, "
            "with one label for each row."
        )
    if given.dtype.kind in "bi":
        return given.ravel().astype(object)
    values = given.ravel().tolist()
    labels = by_distinct_value(values) or [
        as_label(value, f"Row {row} of y") for row, value in enumerate(values)
    ]
    if len(set(map(type, labels))) > 1:
        require_one_kind(labels)
    return np.array(labels, dtype=object)


def by_distinct_value(values: list[Any]) -> list[Label] | None:
    """The labels, with each class checked once. None if the rows must be looked at one by one."""
    # Values of two types can be equal, as 1 and True are.
    if len(set(map(type, values))) != 1:
        return None
    try:
        labels = {value: as_label(value, "") for value in set(values)}
    except (TypeError, ValueError):
        return None
    return list(map(labels.__getitem__, values))


def as_label(value: Any, where: str) -> Label:
    if isinstance(value, np.generic | np.ndarray) and value.ndim == 0:
        value = value.item()
    if isinstance(value, str):
        # NumPy's strings drop trailing NULs, which would join distinct classes.
        if len(value) > MAX_LABEL_LENGTH or "\0" in value:
            raise ValueError(
                f"{where}, {value!r:.40}, is longer than {MAX_LABEL_LENGTH:,} characters or "
                "holds a NUL. Use a short name for the class."
            )
        if _SURROGATE.search(value):
            raise ValueError(
                f"{where}, {value!r:.40}, holds half a character (a lone surrogate), as text that "
                "was decoded in the wrong encoding does. Decode it again, or rename the class."
            )
        return str.__str__(value)
    if isinstance(value, bool):
        return value
    if isinstance(value, int | Integral) or (isinstance(value, Real) and float(value).is_integer()):
        whole = int(value)  # type: ignore[arg-type]
        if not -(2**63) <= whole < 2**63:
            raise ValueError(f"{where}, {value}, is past 64 bits. Use strings as labels.")
        return whole
    raise ValueError(
        f"Unknown label type: {where} is {value!r:.40}. Labels are integers or strings, never "
        "continuous values, NaN or None. Drop unlabelled rows, and name the classes."
    )


def require_one_kind(labels: Collection[Label], known: Collection[Label] = ()) -> None:
    """Refuse `labels` unless they share one type, among themselves and with `known`."""
    examples = {type(label): label for label in labels}
    for label in known:
        examples.setdefault(type(label), label)
        break
    if len(examples) > 1:
        mixed = " and ".join(f"{_KINDS[kind]} ({label!r})" for kind, label in examples.items())
        raise ValueError(
            f"The labels would mix {mixed}. A model's labels are all of one type: convert y."
        )


def rows_by_label(labels: np.ndarray) -> dict[Any, np.ndarray]:
    """The positions of each label's rows, with the labels in the order in which they appear."""
    values = labels.tolist()
    numbers = {label: number for number, label in enumerate(dict.fromkeys(values))}
    # NumPy sorts narrow integers in linear time.
    codes = np.fromiter(map(numbers.__getitem__, values), np.min_scalar_type(len(numbers)))
    order, edges = np.argsort(codes, kind="stable"), [0, *np.bincount(codes).cumsum().tolist()]
    return {label: order[edges[at] : edges[at + 1]] for label, at in numbers.items()}
