"""Files of vectors (.npy, .npz, safetensors) and their labels. Nothing is unpickled."""

import math
import os
import zipfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import safe_open

from gram_mlx._data.readers.examples import (
    Examples,
    RowLabel,
    Skipped,
    Source,
    ids_and_sources,
    listing,
    rows_per_batch,
    warn,
)
from gram_mlx._data.readers.grids import SAMPLE_ROWS, Grid, GridReader
from gram_mlx._data.readers.labels import Targets, spelling
from gram_mlx._data.readers.options import Options
from gram_mlx._data.readers.text_files import File, reporting_damage
from gram_mlx._data.tables import names
from gram_mlx._data.tables.cells import as_text

VECTOR_NAMES = ("x", "vectors", "embeddings", "features")
LABEL_NAMES = ("y", "labels", "label", "target", "targets", "tags")

Parts = Callable[[list[Any]], Iterator[np.ndarray]]  # takes slices in order, or [...] for all


@dataclass(frozen=True)
class StoredArray:
    path: str
    shape: tuple[int, ...]
    dtype: np.dtype
    parts: Parts

    def read(self) -> np.ndarray:
        (whole,) = self._take([...])
        return whole

    def chunks(self, rows: int) -> Iterator[np.ndarray]:
        total = self.shape[0]
        return self._take([slice(at, min(at + rows, total)) for at in range(0, total, rows)])

    def _take(self, slices: list[Any]) -> Iterator[np.ndarray]:
        if self.dtype.hasobject:
            raise ValueError(
                f"{self.path} holds pickled Python objects, which could run code when read. "
                "Save the array as numbers or strings, for example with .astype(str)."
            )
        with reporting_damage(self.path):
            yield from self.parts(slices)


class ArraySource(Source):
    takes_label_file = True

    def __init__(self, file: File, options: Options, open_grid: GridReader):
        super().__init__(file.name, options)
        self.kind, self._file = "vectors", file
        stored, metadata = list_arrays(file.path, file.suffix)
        if "gram-mlx" in metadata:
            raise ValueError(f"{self.path} is a model, not a file of vectors")
        ignored = {name.lower() for name in options.ignore_columns}
        arrays = {name.lower(): stored[name] for name in stored if name.lower() not in ignored}
        self._arrays = arrays
        self._split = f"_{options.split}" if arrays.keys() & {"x_train", "x_test"} else ""
        if self._split:
            self.notes.append(f"vectors from x{self._split}")
        self._vectors = self._find_vectors()
        self.size = rows = self._vectors.shape[0]

        tag = arrays.get("encoder")
        self.encoder = metadata.get("encoder") if tag is None else "".join(_strings(tag.read()))
        self._ids = arrays.get(f"ids{self._split}")
        if self._ids is not None and self._ids.shape != (rows,):
            raise ValueError(
                f"{self.path} has {rows:,} vectors, but ids of shape {self._ids.shape}"
            )

        self._labels: np.ndarray | None = None
        self._names: list[str] | None = None  # of the labels' columns
        self._targets = Targets(options)
        if options.label_file and options.reads_labels:
            label_file = File(os.fspath(options.label_file), options.encoding)
            if label_file.suffix == ".npy":
                labels = list_arrays(label_file.path)[0]["x"].read()
            else:
                ids = None if self._ids is None else _strings(self._ids.read())
                labels, self._names = _read_label_file(label_file, options, open_grid, rows, ids)
            self._take_labels(labels, None)
        elif options.reads_labels and (name := self._find_labels(rows)):
            self.columns[name] = "labels"
            self._take_labels(arrays[name].read(), arrays.get("classes"))

    def batches(self) -> Iterator[Examples]:
        self.skipped = Skipped()
        size = rows_per_batch(self._vectors.shape[1])
        names = self._ids.chunks(size) if self._ids else None
        for number, vectors in enumerate(self._vectors.chunks(size)):
            rows = range(number * size, number * size + len(vectors))
            finite = np.isfinite(vectors).all(axis=1)
            if not finite.all():
                raise ValueError(
                    f"{self.path}, row {rows[int(finite.argmin())]} (counted from 0), holds NaN or "
                    "infinity. Remove the row, or compute it again."
                )
            sources = [f"{self.path}:{row}" for row in rows]
            ids = None
            if names:
                ids, sources = ids_and_sources(_strings(next(names)), sources)
            labels: list[Any] = [self._targets.of(self.options.label, "`label`")] * len(rows)
            if self._labels is not None:
                part = self._labels[rows.start : rows.stop]
                labels = _as_row_labels(self.path, part, self._names, self.options, self._targets)
            batch = Examples(sources, vectors, labels, own_ids=ids)
            if self.options.labels == "required" and None in labels:
                for name in (name for name, y in zip(batch.ids, labels, strict=True) if y is None):
                    self.skipped.add("no label", name)
                batch = batch.take([at for at, y in enumerate(labels) if y is not None])
            yield batch

    def _named(self, name: str) -> str:
        if name.lower() not in self._arrays:
            raise ValueError(f"{self.path} has no array {name!r}, only {listing(self._arrays)}")
        return name.lower()

    def _find_vectors(self) -> StoredArray:
        arrays, split = self._arrays, self._split
        found = [name + split for name in VECTOR_NAMES if name + split in arrays]
        if not found and not split:
            found = [name for name, array in arrays.items() if len(array.shape) == 2]
        found = list(map(self._named, self.options.use_columns)) or found
        if len(found) != 1:
            raise ValueError(
                f"cannot tell which array of {self.path} holds the vectors, among "
                f"{listing(arrays) or 'none'}. Name it with `use_columns`, or save them as "
                f"x{split}, and the labels as y{split}."
            )
        vectors = arrays[found[0]]
        if len(vectors.shape) != 2 or 0 in vectors.shape or vectors.dtype.kind not in "fiub":
            raise ValueError(
                f"the vectors of {self.path} are {vectors.dtype} of shape {vectors.shape}. "
                "They must be real numbers, a row for each example."
            )
        self.columns[found[0]] = "vectors"
        return vectors

    def _find_labels(self, rows: int) -> str | None:
        arrays, given = self._arrays, [name.lower() for name in self.options.label_columns]
        found = [name for name in given if name in arrays and name != "classes"]
        found += [name + self._split for name in LABEL_NAMES if name + self._split in arrays]
        if not found and len(arrays) == 2:
            found = [name for name in arrays if arrays[name].shape == (rows,) and name != "ids"]
            self.notes += [f"labels from {name!r}" for name in found]
            if found and found[0] not in ("arr_0", "arr_1", "classes"):  # np.savez(path, X, y)
                warn(
                    f"{self.path} has no array named y, so {found[0]!r} is taken as the labels. "
                    "To confirm that, name it with `label_columns`."
                )
        if not found and self.options.labels == "required":
            raise ValueError(
                f"{self.path} has no labels among {listing(arrays)}. Save them as y{self._split}, "
                "name their array with `label_columns` or their file with `label_file`, or give "
                "all rows one `label`."
            )
        return found[0] if found else None

    def _take_labels(self, labels: np.ndarray, classes: StoredArray | None) -> None:
        self.label_origin = "named"
        labels = _checked_labels(self.path, labels, self._vectors.shape[0], self.options)
        if self.options.task == "numbers":
            self.target_names = self._names
        elif classes and labels.ndim == 2 and labels.shape[1:] == classes.shape:
            self._names = _strings(classes.read())
        elif classes and labels.dtype.kind not in "US" and "classes" not in self.columns:
            halves = [self._arrays.get(name) for name in ("y_train", "y_test")]
            used = np.concatenate([labels, *(half.read().ravel() for half in halves if half)])
            labels = _named_by_classes(self.path, labels, used, classes.read(), self.options)
        if labels.dtype.kind not in "US" and not self._names:
            self.label_types = (int,)
        self._labels = labels


def list_arrays(path: str, suffix: str = "") -> tuple[dict[str, StoredArray], dict[str, str]]:
    """The file's arrays by name, and its text metadata."""
    suffix = suffix or Path(path).suffix.lower()
    with reporting_damage(path), open(path, "rb") as file:
        if suffix == ".npy":
            shape, _, dtype = _header(file, Path(path).stat().st_size)
            return {"x": StoredArray(path, shape, dtype, partial(_mapped, path))}, {}
        arrays = {}
        if suffix == ".safetensors":
            with safe_open(path, "numpy") as tensors:
                for name in tensors.keys():  # noqa: SIM118
                    tensor, parts = tensors.get_slice(name), partial(_tensor, path, name)
                    shape = tuple(tensor.get_shape())
                    if tensor.get_dtype().startswith(("BF", "F16", "F32", "F64", "I", "U", "BOOL")):
                        first = next(parts([slice(1) if shape and all(shape) else ...]))
                        arrays[name] = StoredArray(path, shape, first.dtype, parts)
                return arrays, tensors.metadata() or {}
        with zipfile.ZipFile(file) as archive:
            for entry in archive.infolist():
                if entry.filename.endswith(".npy"):
                    shape, _, dtype = _header(archive.open(entry), entry.file_size)
                    parts = partial(_member, path, entry)
                    arrays[entry.filename[:-4]] = StoredArray(path, shape, dtype, parts)
        return arrays, {}


def _mapped(path: str, slices: list[Any]) -> Iterator[np.ndarray]:
    # Mapped anew for each part, or the pages that were read would stay in memory.
    return (np.array(np.load(path, mmap_mode="r")[part]) for part in slices)


def _tensor(path: str, name: str, slices: list[Any]) -> Iterator[np.ndarray]:
    for part in slices:
        with safe_open(path, "numpy") as tensors:
            tensor = tensors.get_slice(name)
            if is_bfloat16 := tensor.get_dtype() == "BF16":  # as MLX and PyTorch users often save
                import ml_dtypes  # noqa: F401 (it teaches NumPy the type)
            array = tensors.get_tensor(name) if part is ... else tensor[part]
        yield array.astype(np.float32) if is_bfloat16 else array


def _member(path: str, entry: zipfile.ZipInfo, slices: list[Any]) -> Iterator[np.ndarray]:
    """NumPy reads a member of an .npz only whole, and cannot map it."""
    with zipfile.ZipFile(path) as archive, archive.open(entry) as file:
        shape, is_by_column, dtype = _header(file, entry.file_size)
        if is_by_column or slices == [...]:
            file.seek(0)
            yield from map(np.lib.format.read_array(file).__getitem__, slices)
            return
        for part in slices:
            size = (part.stop - part.start) * math.prod(shape[1:]) * dtype.itemsize
            yield np.frombuffer(file.read(size), dtype).reshape(-1, *shape[1:])


def _header(file: Any, size: int) -> tuple[tuple[int, ...], bool, np.dtype]:
    npy = np.lib.format
    read = npy.read_array_header_1_0 if npy.read_magic(file)[0] == 1 else npy.read_array_header_2_0
    shape, is_by_column, dtype = read(file)
    needed = 0 if dtype.hasobject else math.prod(shape) * dtype.itemsize
    if min(shape, default=0) < 0 or file.tell() + needed > size:
        raise ValueError("it is cut off")
    return shape, is_by_column, dtype


def _checked_labels(path: str, labels: np.ndarray, rows: int, options: Options) -> np.ndarray:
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


def _named_by_classes(
    path: str, labels: np.ndarray, used: np.ndarray, classes: np.ndarray, options: Options
) -> np.ndarray:
    """Integer labels are places in ``classes``, or are among its values. ``used`` tells which."""
    classes, used = classes.ravel(), np.unique(used)
    are_places = used.min() >= 0 and used.max() < len(classes)
    are_values = {*map(spelling, _strings(used))} <= {*map(spelling, _strings(classes))}
    is_said = "classes" in map(str.lower, options.label_columns)
    is_open = are_places and are_values and len(used) < len(classes) and not is_said
    if is_open and _strings(classes[labels]) != _strings(labels):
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
    return named if named.dtype.kind in "iu" else np.array(_strings(named))


def _as_row_labels(
    path: str, labels: np.ndarray, columns: list[str] | None, options: Options, targets: Targets
) -> list[RowLabel]:
    if labels.ndim == 1:
        texts = _strings(labels)
        read = {text: targets.of(text, path) for text in set(texts)}
        return [read[text] for text in texts]
    if options.task == "tags":
        targets = Targets(options, columns or list(map(str, range(labels.shape[1]))))
    try:
        return [targets.read(_strings(row)) for row in labels]
    except ValueError as error:
        raise ValueError(f"{path}: the label {error}.") from None


def _strings(values: np.ndarray) -> list[str]:
    entries: list[Any] = values.ravel().tolist()
    return [value.decode() if isinstance(value, bytes) else str(value) for value in entries]


def _read_label_file(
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
    table = [list(map(as_text, cells)) for _, cells in grid.rows()]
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
