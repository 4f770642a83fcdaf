"""Labels that come as an array."""

from typing import Any

import numpy as np

from gram_mlx._readers.examples import RowLabel, listing
from gram_mlx._readers.labels import spelling
from gram_mlx._readers.options import Options
from gram_mlx._readers.targets import Targets


def checked(path: str, labels: np.ndarray, rows: int, options: Options) -> np.ndarray:
    """``labels`` with a row for each vector. Classes are one column, of text or whole numbers."""
    is_wide = labels.ndim == 2 and labels.shape[1] > 1
    if labels.ndim not in (1, 2) or len(labels) != rows or not labels.size:
        raise ValueError(
            f"{path} has {rows:,} vectors, but the labels have shape {labels.shape}. "
            "Give one label for each row."
        )
    if is_wide and options.task not in ("tags", "numbers"):
        raise ValueError(
            f"the labels of {path} have shape {labels.shape}. Give one for each row, or --task "
            "tags for a 0/1 column a tag, or --task numbers for several numbers to predict."
        )
    labels = labels if is_wide else labels.ravel()
    if labels.dtype.kind in "USu" or options.task == "numbers" or is_wide:
        return labels
    is_whole = labels.dtype.kind in "ib" or (
        labels.dtype.kind == "f"
        and ((labels == labels.round()) & (abs(labels.astype(float)) < 2**53)).all()
    )
    if not is_whole:
        raise ValueError(
            f"the labels of {path} must be whole numbers or strings. To predict a number "
            "(regression), give --task numbers."
        )
    return labels.astype(np.int64)


def named_by_classes(
    path: str, labels: np.ndarray, used: np.ndarray, classes: np.ndarray, options: Options
) -> np.ndarray:
    """Integer labels are places in ``classes``, or are among its values. ``used`` tells which."""
    classes, used = classes.ravel(), np.unique(used)
    are_places = used.min() >= 0 and used.max() < len(classes)
    are_values = {*map(spelling, strings(used))} <= {*map(spelling, strings(classes))}
    is_said = "classes" in map(str.lower, options.label_columns)
    is_open = are_places and are_values and len(used) < len(classes) and not is_said
    if is_open and strings(classes[labels]) != strings(labels):
        raise ValueError(
            f"the labels of {path}, {listing(used.tolist(), 4)}, may be the classes themselves "
            f"or places in its array classes, {listing(classes.tolist(), 4)}. Give "
            "--ignore-column classes for the first, or --label-column classes for the second."
        )
    if not (are_places or are_values):
        raise ValueError(
            f"{path} names {len(classes):,} classes, so its labels must lie from 0 to "
            f"{len(classes) - 1:,}, but they run from {used.min()} to {used.max()}"
        )
    named = classes[labels] if are_places else labels
    return named if named.dtype.kind in "iu" else np.array(strings(named))


def as_row_labels(
    path: str, labels: np.ndarray, columns: list[str] | None, options: Options, targets: Targets
) -> list[RowLabel]:
    if labels.ndim == 1:
        texts = strings(labels)
        read = {text: targets.of(text, path) for text in set(texts)}
        return [read[text] for text in texts]
    if options.task == "tags":
        targets = Targets(options, columns or list(map(str, range(labels.shape[1]))))
    try:
        return [targets.read(strings(row)) for row in labels]
    except ValueError as error:
        raise ValueError(f"{path}: the label {error}.") from None


def strings(values: np.ndarray) -> list[str]:
    entries: list[Any] = values.ravel().tolist()
    return [value.decode() if isinstance(value, bytes) else str(value) for value in entries]
