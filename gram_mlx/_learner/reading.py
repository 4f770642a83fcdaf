"""Open the files or lists of one call as a stream of examples that suit the model."""

import os
import warnings
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, fields, replace
from itertools import islice
from typing import Any

import numpy as np

from gram_mlx._data.embedding.embedder import Embedder, Known, Stream
from gram_mlx._data.readers.examples import listing
from gram_mlx._data.readers.inputs import TABLES, Inputs, open_grid
from gram_mlx._data.readers.listed import Listed, as_frame, is_dicts
from gram_mlx._data.readers.options import Expected, LabelUse, Options, Split
from gram_mlx._data.readers.text_files import File
from gram_mlx._data.tables.schema import Schema
from gram_mlx._engine.model import Model
from gram_mlx._learner.results import Suggestion
from gram_mlx._system.encoder_tag import Tag
from gram_mlx._system.errors import InputWarning
from gram_mlx.encoders._kinds import kind_of_file

_NOT_THE_USERS = {"labels", "split", "has_labels_beside", "expected"}
READING = tuple(field.name for field in fields(Options) if field.name not in _NOT_THE_USERS)


class Files:
    """Files and folders of examples, for any method of `Learner` that takes examples.

    Parameters
    ----------
    *paths : str or path
        What the commands take as inputs: pictures, folders of them, tables or arrays. Or one
        data frame or list of dicts, which is read like the same table in a file.
    **reading
        The commands' flags for reading, such as `text_column="body"` or `label="roses"`.
        Those that may be repeated are plural and take a list: `ignore_columns=["date"]`.

    Examples
    --------
    >>> learner.learn(Files("monday.csv", "tuesday.csv", text_column="body"))  # doctest: +SKIP
    """

    def __init__(self, *paths: Any, **reading: Any) -> None:
        self.table = None
        if len(paths) == 1 and (is_dicts(paths[0]) or as_frame(paths[0]) is not None):
            self.table, paths = paths[0], ()
        elif not paths or not all(isinstance(path, str | os.PathLike) for path in paths):
            raise ValueError('Files takes one or more paths, as in Files("a.csv", "b.csv").')
        if unknown := sorted(reading.keys() - set(READING)):
            raise TypeError(f"Files has no option {unknown[0]!r}. It has {', '.join(READING)}.")
        self.paths = [os.fspath(path) for path in paths]
        self.reading = {name: value for name, value in reading.items() if value is not None}
        for name, value in self.reading.items():
            if name.endswith(("_columns", "carry")) and isinstance(value, str):
                self.reading[name] = [value]

    def __repr__(self) -> str:
        options = [f"{name}={value!r}" for name, value in self.reading.items()]
        inputs = list(map(repr, self.paths)) or [f"<{type(self.table).__name__}>"]
        return f"Files({', '.join([*inputs, *options])})"


def as_files(examples: Any) -> Files | None:
    """A lone path names a file. None for examples that are in memory."""
    if isinstance(examples, Files):
        return examples if examples.paths else None
    return Files(examples) if isinstance(examples, str | os.PathLike) else None


def files_read(examples: Any) -> list[str]:
    """Every file that a call reads, and so must not write."""
    files = as_files(examples)
    if files is None:
        return []
    return [*files.paths, *filter(None, [files.reading.get("label_file")])]


@dataclass(frozen=True)
class Reader:
    """What all of a Learner's calls read with: its encoder, and the task if one was given."""

    embedder: Embedder
    task: str | None
    #: Whether a table of numbers holds embeddings, as `scaling="l2"` says.
    takes_vectors: bool = False

    def open(
        self,
        given: Listed,
        expected: Expected,
        use: LabelUse,
        split: Split,
        known: Known | None = None,
        fills_cache: bool = True,
        cache: bool = True,
    ) -> Stream:
        # With no model yet, what `Learner.vectors` gave must still be known for vectors.
        width = self.embedder.custom_width
        if expected.width is None and getattr(given.examples, "shape", ())[1:] == (width,):
            expected = replace(expected, width=width)
        if self.takes_vectors and expected.task is None:
            expected = replace(expected, takes_vectors=True)
        options = {"task": self.task, "encoder": self.embedder.given, "cache": cache}
        inputs = _open_inputs(given, expected, labels=use, split=split, **options)
        return Stream(self.embedder, inputs, known, fills_cache)


def _open_inputs(given: Listed, expected: Expected, **reading: Any) -> Inputs:
    """The examples that are `given` may name files, whose options come before `reading`."""
    files = as_files(given.examples)
    if files and not any(os.path.isdir(path) or kind_of_file(path) for path in files.paths):
        # As with a frame, a str for the labels or the ids names their column.
        if isinstance(given.labels, str):
            reading["label_columns"], given = [given.labels], replace(given, labels=None)
        if isinstance(given.ids, str):
            reading["id_column"], given = given.ids, replace(given, ids=None)
    if files:
        _check_file_call(given)
    else:
        table = given.examples if isinstance(given.examples, Files) else None
        reading |= table.reading if table else {}
        given = _without_suggestions(replace(given, examples=table.table) if table else given)
        if expected.task is None:
            _check_first_list(given, reading.get("task"))
    options = Options(**reading | (files.reading if files else {}), expected=expected)
    inputs = Inputs(files.paths if files else [given], options)
    if expected.width and not expected.schema.feature_names:
        _warn_of_positions(inputs)
    return inputs


def expected_by(model: Model | None, reads_labels: bool = True) -> Expected:
    if model is None:
        return Expected()
    tag, scaler = Tag.parse(model.settings.encoder), model.feature_map.scaler
    schema = Schema.of(model.columns)
    if model.feature_names:  # An estimator has no schema, but may have learned from a frame.
        schema = replace(schema, roles=dict.fromkeys(model.feature_names, "number"))
    task: Any = model.task.name
    return Expected(
        task=task,
        encoder=model.settings.encoder,
        kind=tag and tag.kind,
        width=model.feature_map.width,
        means=scaler and scaler.mean,
        classes=dict.fromkeys(map(str, model.class_counts() if reads_labels else ())).keys(),
        target_names=model.target_names,
        schema=schema,
        takes_vectors=not schema.is_rows,
    )


def expected_after(stream: Stream) -> Expected:
    """What goes with the examples of another stream, where there is no model."""
    tag, inputs = Tag.parse(stream.tag), stream.inputs
    return Expected(
        task=inputs.options.task,
        encoder=stream.tag,
        kind=tag and tag.kind,
        target_names=inputs.target_names,
        schema=stream.schema,
        takes_vectors=stream.kind is None,
    )


def whole_tables(files: Files, expected: Expected) -> Iterator[tuple[str, dict[str, Any]]]:
    """Each row of the tables among `files`, with all its columns, and its source."""
    options = Options(**files.reading, labels="ignored", expected=expected)
    for path in files.paths:
        file = File(path, options.encoding)
        if file.suffix in TABLES and os.path.isfile(path):
            grid = open_grid(file, options)
            for number, cells in grid.rows():
                yield f"{path}:{number}", dict(zip(grid.header, cells, strict=True))


def is_empty(examples: Any) -> bool:
    return isinstance(examples, Collection) and as_files(examples) is None and not len(examples)


def _without_suggestions(given: Listed) -> Listed:
    """Suggestions stand for their examples, with their ids, sources and how they were picked."""
    examples = given.examples
    if not isinstance(examples, list | tuple):
        return given
    if not any(isinstance(each, Suggestion) for each in examples):
        return given
    found: list[tuple[Any, ...]] = [(each, None, None, at) for at, each in enumerate(examples)]
    for at, each in enumerate(examples):
        if isinstance(each, Suggestion):
            name, pick = each.id if each._has_own_id else None, "random" if each.random else "hard"
            found[at] = each.example, name, pick, each.source or at
    items, ids, picks, sources = map(list, zip(*found, strict=True))
    return Listed(items, given.labels, ids if given.ids is None else given.ids, picks, sources)


def _check_file_call(given: Listed) -> None:
    path = given.examples
    if isinstance(path, str) and path != "-" and not os.path.lexists(path):
        raise ValueError(f"There is no file {path!r:.200}. If it is a text, put it in a list.")
    if not (given.labels is None and given.ids is None):
        raise ValueError(
            "Files have their own labels and ids. Put a single picture in a list, or label files "
            "with Files(path, label=...)."
        )


def _check_first_list(given: Listed, task: str | None) -> None:
    """The first examples decide what a model is for, so a likely slip must not pass."""
    first = next(iter(_head(given.examples)), None)
    if isinstance(first, str) and (kind := kind_of_file(first)) and os.path.isfile(first):
        raise ValueError(
            f"{first!r} names a {kind.noun}, but a str is learned as a text. Give {kind.noun}s as "
            "pathlib.Path, or give their folder."
        )
    for label in _head(given.labels) if task is None else ():
        is_fraction = isinstance(label, float | np.floating) and label % 1 > 0
        if is_fraction or isinstance(label, list | tuple | set | frozenset):
            raise ValueError(
                f'The label {label!r:.60} is no class. Make the Learner with task="tags" for lists '
                'of tags, or task="numbers" to predict numbers.'
            )


def _head(values: Any) -> Iterable[Any]:
    """The first few. None of an iterator, which could not be read again."""
    is_list = isinstance(values, Collection) and not hasattr(type(values), "columns")
    return islice(values, 100) if is_list else ()


def _warn_of_positions(inputs: Inputs) -> None:
    for source in inputs.sources:
        names = [name for name, role in source.columns.items() if role == "number"]
        if source.kind == "vectors" and not all(map(str.isdecimal, names)):
            warnings.warn(
                f"the model learned columns without names, so those of {source.path} are taken by "
                f"position: {listing(names, 4)}. Check that this is the order that it learned.",
                InputWarning,
                stacklevel=5,
            )
