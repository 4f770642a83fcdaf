"""Reading and checking the experiment's features."""

import hashlib
import os
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.datasets import load_digits
from sklearn.preprocessing import normalize

from gram_mlx._data.readers.arrays import list_arrays
from gram_mlx._data.readers.examples import listing
from gram_mlx._engine.features.scaler import Scaler

SPLIT_KEYS = ("x_train", "y_train", "x_test", "y_test")
TASK_KEYS = ("task_train", "task_test", "task")
TEST_SHARE = 0.2
TABLE_SUFFIXES = (".csv", ".tsv", ".jsonl", ".parquet", ".xlsx")
_FORM = "x_train, y_train, x_test and y_test, or x and y"

Features = str | os.PathLike[str] | Mapping[str, Any] | None


@dataclass(frozen=True)
class Dataset:
    """Checked features. Labels are the codes 0 .. C - 1, each present on both sides."""

    name: str
    x_train: np.ndarray
    y_train: np.ndarray
    x_test: np.ndarray
    y_test: np.ndarray
    #: For each code, its label as it was given, and its name.
    labels: list[str]
    classes: list[str]
    split_given: bool
    #: If the file gives the tasks: their names, and the task of each row as its place among them.
    tasks: list[str] | None = None
    task_train: np.ndarray | None = None
    task_test: np.ndarray | None = None

    def scaled(self, scaling: str) -> "Dataset":
        """The float32 rows that the Gram learner's kernel compares, which the other arms get."""
        scale = Scaler.fit(self.x_train).apply if scaling == "standard" else normalize
        x_train, x_test = (
            scale(x.astype(np.float64)).astype(np.float32) for x in (self.x_train, self.x_test)
        )
        return replace(self, x_train=x_train, x_test=x_test)

    def task_classes(self) -> list[np.ndarray]:
        """The classes that have training rows in each of the file's tasks."""
        tasks = range(len(self.tasks or ()))
        return [np.unique(self.y_train[self.task_train == task]) for task in tasks]

    def fingerprint(self) -> str:
        digest = hashlib.sha256()
        for key in (*SPLIT_KEYS, "task_train", "task_test"):
            if (array := getattr(self, key)) is not None:
                digest.update(np.ascontiguousarray(array).data)
        return digest.hexdigest()

    def describe(self) -> dict[str, Any]:
        return {
            "name": self.name,
            "train_rows": len(self.y_train),
            "test_rows": len(self.y_test),
            "width": self.x_train.shape[1],
            "split_given": self.split_given,
            "classes": self.classes,
            **({"tasks": self.tasks} if self.tasks else {}),
        }


def load(features: Features) -> Dataset:
    """The data set in an `.npz` file or a mapping of arrays; for None, scikit-learn's digits."""
    if features is None:
        x, y = load_digits(return_X_y=True)
        return _checked("digits", {"x": x, "y": y})
    if isinstance(features, Mapping):
        return _checked("arrays", features)
    return _checked(Path(features).name, _read(Path(features)))


def shuffled_classes(y: np.ndarray, rng: np.random.Generator) -> list[np.ndarray]:
    """The row numbers of each class, in a random order."""
    return [rng.permutation(np.flatnonzero(y == label)) for label in range(y.max() + 1)]


def held_out(classes: list[np.ndarray], share: float) -> np.ndarray:
    """The last `share` of each class's rows, and at least one."""
    return np.concatenate([rows[-max(1, round(share * len(rows))) :] for rows in classes])


def _read(path: Path) -> dict[str, np.ndarray]:
    if not path.is_file():
        raise FileNotFoundError(f"there is no file {path}. Give an .npz file that holds {_FORM}.")
    if path.suffix.lower() in TABLE_SUFFIXES:
        raise ValueError(
            f"{path} is a table. Make an .npz file of it with `gram-mlx embed`, "
            f"or with numpy.savez of {_FORM}."
        )
    stored, _ = list_arrays(str(path))
    wanted = {*SPLIT_KEYS, *TASK_KEYS, "x", "y", "classes"}
    # The other names are kept for the message about missing keys.
    return {key: array.read() if key in wanted else np.empty(0) for key, array in stored.items()}


def _checked(name: str, arrays: Mapping[str, Any]) -> Dataset:
    split_given = all(key in arrays for key in SPLIT_KEYS)
    if split_given:
        x_train, y_train = _examples(arrays, "x_train", "y_train")
        x_test, y_test = _examples(arrays, "x_test", "y_test")
        _check_sides_match(x_train, y_train, x_test, y_test)
    elif "x" in arrays and "y" in arrays:
        x_train, y_train = _examples(arrays, "x", "y")
    else:
        found = ", ".join(map(str, arrays)) or "nothing"
        raise ValueError(f"the experiment needs {_FORM}, but {name} holds {found}.")

    labels, codes, counts = np.unique(y_train, return_inverse=True, return_counts=True)
    if len(labels) < 2:
        raise ValueError(f"{name} has one class. Give examples of two or more.")
    needed = 2 if split_given else 3  # to learn from, to validate on and, if unsplit, to test on
    if small := labels[counts < needed].tolist():
        raise ValueError(
            f"too few training examples of {listing(small)}: every class needs {needed}, "
            "since some are held out. Add examples or remove these classes."
        )
    given, classes = [str(label) for label in labels], _class_names(labels, arrays.get("classes"))
    if split_given:
        test_codes = np.searchsorted(labels, y_test)
        data = Dataset(name, x_train, codes, x_test, test_codes, given, classes, split_given)
        tasks = _tasks(arrays, "task_train", codes)
        return _with_tasks(data, tasks, _tasks(arrays, "task_test", y_test))
    # One fixed split, as a benchmark has: the seeds then vary the same things in either case.
    test = np.sort(held_out(shuffled_classes(codes, np.random.default_rng(0)), TEST_SHARE))
    train = np.setdiff1d(np.arange(len(codes)), test)
    x, tasks = x_train, _tasks(arrays, "task", codes)
    data = Dataset(name, x[train], codes[train], x[test], codes[test], given, classes, split_given)
    return data if tasks is None else _with_tasks(data, tasks[train], tasks[test])


def _tasks(arrays: Mapping[str, Any], key: str, labels: np.ndarray) -> np.ndarray | None:
    usable = TASK_KEYS[2:] if key == "task" else TASK_KEYS[:2]
    if stray := [other for other in TASK_KEYS if other in arrays and other not in usable]:
        raise ValueError(f"{stray[0]} does not go with these rows. Name it {' or '.join(usable)}.")
    if key not in arrays:
        return None
    if len(tasks := _labels(np.asarray(arrays[key]), key)) != len(labels):
        raise ValueError(
            f"{key} has {len(tasks):,} entries for {len(labels):,} rows. Give one a row."
        )
    return tasks


def _with_tasks(data: Dataset, train: np.ndarray | None, test: np.ndarray | None) -> Dataset:
    """Numbered tasks are taught in ascending order, and named ones in the order of the file."""
    if train is None:
        if test is not None:
            raise ValueError(f"{data.name} has task_test but no task_train. Give both.")
        return data
    names = list(dict.fromkeys((train if train.dtype.kind == "U" else np.sort(train)).tolist()))
    if len(names) < 2:
        raise ValueError(f"{data.name} has one task. Give two or more, or leave the tasks out.")
    if test is not None and (unmatched := set(names) ^ set(test.tolist())):
        raise ValueError(
            f"the tasks {listing(sorted(unmatched, key=str))} have only training rows or "
            "only test rows. Give each task both, or leave task_test out to test on all rows."
        )
    place = np.vectorize({name: at for at, name in enumerate(names)}.get)
    test = None if test is None else place(test)
    return replace(data, tasks=list(map(str, names)), task_train=place(train), task_test=test)


def _examples(arrays: Mapping[str, Any], x_key: str, y_key: str) -> tuple[np.ndarray, np.ndarray]:
    x, y = np.asarray(arrays[x_key]), _labels(np.asarray(arrays[y_key]), y_key)
    if x.ndim != 2 or x.size == 0 or x.dtype.kind not in "biuf":
        raise ValueError(
            f"{x_key} has shape {x.shape} and type {x.dtype}. "
            "Give a two-dimensional array of numbers, with a row for each example."
        )
    if len(x) != len(y):
        raise ValueError(
            f"{x_key} has {len(x):,} rows but {y_key} has {len(y):,} labels. Give one label a row."
        )
    bad = np.flatnonzero(~np.isfinite(x).all(axis=1))
    if len(bad):
        raise ValueError(
            f"{x_key} holds NaN or infinity in {len(bad):,} of its rows, first at index {bad[0]}. "
            "Remove those rows or encode them again."
        )
    return x, y


def _labels(y: np.ndarray, key: str) -> np.ndarray:
    """Labels as a vector of integers or of text."""
    if y.ndim == 2 and y.shape[1] == 1:  # as Keras's data sets give them
        y = y[:, 0]
    if y.ndim != 1:
        raise ValueError(f"{key} has shape {y.shape}. Give one label a row, not one-hot rows.")
    kind = y.dtype.kind
    if kind == "S":
        return np.char.decode(y, "utf-8")
    if kind == "U" or (kind == "O" and all(isinstance(label, str) for label in y)):
        return y.astype(str)
    if kind in "biu" or (kind == "f" and np.isfinite(y).all() and (y == np.rint(y)).all()):
        return y.astype(np.int64)
    raise ValueError(f"{key} does not hold labels. Give all whole numbers or all text.")


def _check_sides_match(
    x_train: np.ndarray, y_train: np.ndarray, x_test: np.ndarray, y_test: np.ndarray
) -> None:
    if x_train.shape[1] != x_test.shape[1]:
        raise ValueError(
            f"x_train has {x_train.shape[1]} columns but x_test has {x_test.shape[1]}. "
            "Make both with the same encoder."
        )
    if y_train.dtype.kind != y_test.dtype.kind:
        raise ValueError("one of y_train and y_test holds text, the other numbers. Use one kind.")
    if untaught := np.setdiff1d(y_test, y_train).tolist():
        raise ValueError(
            f"y_test holds {listing(untaught)}, which y_train lacks. "
            "Add training examples of these classes or remove their test rows."
        )
    if untested := np.setdiff1d(y_train, y_test).tolist():
        raise ValueError(
            f"y_test lacks {listing(untested)}, and forgetting is measured on every class. "
            "Add test examples of these classes or remove their training rows."
        )


def _class_names(labels: np.ndarray, names: Any) -> list[str]:
    """`names[label]` for integer labels; text labels name themselves."""
    if names is None or labels.dtype.kind == "U":
        return [str(label) for label in labels]
    names = _labels(np.asarray(names), "classes")
    if np.array_equal(names, labels):  # a list of the labels, as scikit-learn's `classes_` is
        return [str(label) for label in labels]
    if labels[0] < 0 or labels[-1] >= len(names):
        raise ValueError(
            f"classes names the labels 0 to {len(names) - 1}, but the labels run from {labels[0]} "
            f"to {labels[-1]}. Put the name of label i at classes[i], or leave classes out."
        )
    return [str(name) for name in names[labels]]
