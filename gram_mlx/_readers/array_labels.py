"""The labels of a file of vectors: an array beside them, or the table that `label_file` names."""

from dataclasses import replace
from itertools import islice
from typing import Any

import numpy as np

from gram_mlx._readers import names
from gram_mlx._readers.examples import RowLabel, listing
from gram_mlx._readers.grids import SAMPLE_ROWS, Grid, GridReader
from gram_mlx._readers.labels import spelling
from gram_mlx._readers.options import Options
from gram_mlx._readers.targets import Targets
from gram_mlx._readers.text_files import File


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
            f"the labels of {path} have shape {labels.shape}. Give one for each row, or "
            '`task="tags"` for a 0/1 column for each tag, or `task="numbers"` for several '
            "numbers to predict."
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
            '(regression), give `task="numbers"`.'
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
            '`ignore_columns="classes"` for the first, or `label_columns="classes"` for the '
            "second."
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


def from_table(
    file: File, options: Options, open_grid: GridReader, rows: int, ids: list[str] | None
) -> tuple[np.ndarray, list[str] | None]:
    """The labels for ``rows`` vectors with these ``ids``, and the names of the labels' columns.

    The file has a label on each line, or a column of labels and perhaps one of ids.
    """
    if file.suffix not in (".csv", ".tsv", ".json", ".jsonl", ".xlsx", ".parquet"):
        file.suffix = ".txt"
    if file.suffix in (".txt", ".csv", ".tsv"):
        lines = "".join(file.lines()).rstrip().split("\n")
        if lines == [""]:
            raise ValueError(f"{file.name} is empty. Give it one label a line.")
        if len(lines) == rows and not options.label_columns:
            return _from_lines(file, lines), None
        options = replace(options, header=len(lines) > rows)
    return _from_columns(file.name, open_grid(file, options), options, ids)


def _from_lines(file: File, lines: list[str]) -> np.ndarray:
    for mark in ",;\t| ":
        columns = list(zip(*(line.split(mark) for line in lines), strict=False))
        sizes = [len(set(column)) for column in columns]
        if len(sizes) > 1 and max(sizes) == len(lines) > min(sizes) and len(lines) > 2:
            raise ValueError(
                f"{file.name} has several columns, as in {lines[0][:40]!r}. Give the "
                'place of the labels, such as `label_columns="2"`, or one label a line.'
            )
    if names.plain(lines[0]) in names.LABELS and lines.count(lines[0]) == 1 < len(lines) - 2:
        raise ValueError(f"{file.name} has a header, and so one label too few")
    quoted = file.suffix == ".csv"
    return np.array([_unquoted(line) if quoted else line for line in lines])


def _from_columns(
    name: str, grid: Grid, options: Options, ids: list[str] | None
) -> tuple[np.ndarray, list[str] | None]:
    header = list(map(names.plain, grid.header))
    wanted = list(map(names.plain, options.label_columns))
    places = [at for at, column in enumerate(header) if column in (wanted or names.LABELS)]
    places = places or ([0] if len(header) == 1 and header[0] in {"y", *names.TAGS} else [])
    if len(places) != max(1, len(wanted)):
        raise ValueError(
            f"{name} has not one line for each vector, and it is unclear which of "
            f"{listing(grid.header)} holds the labels. Name it with `label_columns`."
        )
    table = [cells for _, cells in grid.rows()]
    for at in (at for at in range(len(header)) if at not in places):
        keys = [cells[at] for cells in table]
        if ids and sorted(keys) == sorted(ids) and len(set(ids)) == len(ids):
            by_id = dict(zip(keys, table, strict=True))
            table = [by_id[key] for key in ids]
            break
        first = [int(key) for key in islice(keys, SAMPLE_ROWS) if key.isdecimal()]
        if names.ROWS.fullmatch(header[at]) and header[at] and (ids or first != sorted(first)):
            raise ValueError(
                f"the rows of {name} may not be in the order of the vectors, to judge by "
                f"{grid.header[at]!r}. Save the same ids beside the vectors as ids, or sort "
                "the rows and remove that column."
            )
    labels = np.array([[cells[at] for at in places] for cells in table])
    is_named = len(places) > 1 or options.task == "numbers"
    return labels, [grid.header[at] for at in places] if is_named else None


def _unquoted(line: str) -> str:
    is_quoted = len(line) > 1 and line[0] == line[-1] == '"'
    return line[1:-1].replace('""', '"') if is_quoted else line
