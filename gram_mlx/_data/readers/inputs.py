"""The inputs of one call: opened by their suffixes, checked, and streamed as `Examples`."""

import logging
import os
import re
import shutil
import sys
import tempfile
import weakref
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from typing import Any

from gram_mlx._data.readers import checks, csv, excel, json, labelling_tools, parquet
from gram_mlx._data.readers.arrays import ArraySource
from gram_mlx._data.readers.examples import Examples, Skipped, Source, joint_batches, listing, warn
from gram_mlx._data.readers.folders import FolderSource
from gram_mlx._data.readers.grids import Grid, GridReader
from gram_mlx._data.readers.labels import Speller
from gram_mlx._data.readers.listed import Listed, open_listed
from gram_mlx._data.readers.options import Kind, Options
from gram_mlx._data.readers.tables import TableSource
from gram_mlx._data.readers.text_files import UNPACKERS, File
from gram_mlx._data.tables.cells import tidy
from gram_mlx._engine.sums.targets import TASKS
from gram_mlx._system.limits import MAX_CLASSES, MAX_LABEL_LENGTH
from gram_mlx.encoders._kinds import KINDS

Input = str | os.PathLike[str] | Listed

SHOWN_EXAMPLES = 3

log = logging.getLogger("gram_mlx")

#: A format of table is a function from a file to a `Grid`, of which `TableSource` makes examples.
TABLES: dict[str, GridReader] = {
    **dict.fromkeys([".csv", ".tsv"], csv.read),
    **dict.fromkeys([".txt", ".data", ".train", ".valid", ".test"], csv.read_text),
    **dict.fromkeys([".json", ".jsonl", ".ndjson"], json.read),
    **dict.fromkeys([".xlsx", ".xlsm"], excel.read),
    ".parquet": parquet.read,
}
ARRAYS = (".npz", ".npy", ".safetensors")
#: The other formats. Each is given the reader of tables, for labels that are in one beside it.
SOURCES: dict[str, Callable[[File, Options, GridReader], Source]] = {
    **dict.fromkeys(ARRAYS, ArraySource),
    **{suffix: FolderSource for kind in KINDS.values() for suffix in kind.suffixes},
}
#: The first bytes by which a pipe's format is known.
STARTS = {b"PAR1": ".parquet", b"PK\x03\x04": ".xlsx", b"\x93NUMPY": ".npy"}


@dataclass
class Description:
    """How one input was read. `dataclasses.asdict` of it can be written as JSON."""

    path: str
    kind: Kind
    notes: list[str]
    columns: dict[str, str]  # the role of each
    examples: int = 0
    first: list[dict[str, Any]] = field(default_factory=list)  # id, example, label
    classes: dict[str, int] = field(default_factory=dict)  # or tags
    skipped: dict[str, int] = field(default_factory=dict)

    def text(self) -> str:
        title = f"{self.path} ({self.kind}): {self.examples:,} example"
        lines = [title if self.examples == 1 else f"{title}s", *self.notes]
        if self.kind == "rows":
            lines += [f"{name!r}: {role}" for name, role in self.columns.items()]
        for shown in self.first:
            label = "" if shown["label"] is None else f" -> {shown['label']!r}"
            example = repr(shown["example"]) if self.kind in KINDS else shown["example"]
            lines.append(f"{shown['id']}: {example}{label}")
        lines += [f"{number:>9,}  {name}" for name, number in self.classes.items()]
        lines += [f"{number:>9,}  skipped ({why})" for why, number in self.skipped.items()]
        return "\n  ".join(lines)


class Inputs:
    """What cannot be used is a ValueError from the constructor, and what is suspect a warning.

    Classes and tags come as text in their one spelling. `label_types` are the types that they
    were given in, and `classes` counts them.
    """

    def __init__(self, inputs: Sequence[Input], options: Options):
        expected = options.expected
        if expected.task and options.task not in (None, expected.task):
            raise ValueError(
                f"the model learns {expected.task}, not {options.task}. Drop `task`, or start a "
                "new model."
            )
        name = expected.task or options.task or "classes"
        self.task, self._is_task_given = TASKS[name], options.task is not None
        self.schema, self.target_names = expected.schema, expected.target_names
        label = options.label if options.labels != "ignored" else None
        self.options = replace(options, task=name, label=label and tidy(label))
        self.sources: list[Source] = []
        #: Complete once the stream has ended.
        self.skipped = Skipped()
        self._open(inputs)
        self.label_types = {kind for source in self.sources for kind in source.label_types}
        self.classes: Counter[str] = Counter()
        self._speller = Speller(self.task, expected.classes)
        self._check()

    def __iter__(self) -> Iterator[Examples]:
        """A consumer adds what it cannot use to `skipped`, and takes it off its source's `used`."""
        self.skipped = Skipped()
        for source in self.sources:
            source.used = 0
        for examples in joint_batches(self.sources):
            for source, number in Counter(examples.origins or ()).items():
                source.used += number
            spelled = {label: self._speller.label(label) for label in set(examples.labels)}
            yield replace(examples, labels=[spelled[label] for label in examples.labels])
        self._report_skipped()

    def describe(self) -> list[Description]:
        """How each input was read."""
        return list(map(self._describe, self.sources))

    def _open(self, inputs: Sequence[Input]) -> None:
        options = self.options
        if options.literal or all(is_a_sentence(given, options) for given in inputs):
            if not all(str(text).strip() for text in inputs):
                raise ValueError("one of the texts is blank")
            inputs = [Listed(list(inputs), shown_as=list(inputs))]
        for given in inputs:
            if isinstance(given, Listed):
                source = open_listed(given, options)
            else:
                source = open_source(os.fspath(given), options)
            if options.expected.is_new:
                # A later table is read by the schema of the first, whatever its own order.
                self.schema = source.schema or self.schema
                if options.expected.task is None and not self.sources:
                    self.target_names = source.target_names
                expected = replace(
                    options.expected,
                    schema=self.schema,
                    target_names=self.target_names,
                    takes_vectors=source.kind == "vectors",
                    is_open=False,
                )
                options = replace(options, expected=expected)
            if source.notes:
                log.info(f"{source.path}: {'; '.join(source.notes)}")
            self._check_fit(source, alone=len(inputs) == 1)
            self.sources.append(source)

    def _check_fit(self, source: Source, alone: bool) -> None:
        options = self.options
        if options.label_file and not (alone and source.takes_label_file and not options.label):
            raise ValueError("`label_file` goes with one file of vectors, and without `label`")
        if options.carry and not source.carries:
            raise ValueError(f"`carry` needs a table, not {source.path}")
        if source.needs_encoder and self.schema.feature_names:
            raise ValueError("the model learned a table of numbers. Give it such a table.")
        given, own = list(source.target_names or ()), list(self.target_names or ())
        if given != own and sorted(given) == sorted(own):
            raise ValueError(f"name the targets in the model's order: {listing(own)}")

    def _check(self) -> None:
        options, named = self.options, Counter[str]()
        for source in self.sources:
            if options.labels != "ignored":
                self.classes.update(classes := self._classes_of(source))
                named.update(classes if source.label_origin != "given" else ())
            warn(*source.warnings())
        if options.labels == "required" and self.task.has_classes:
            given = self.task.name if self._is_task_given or not self.task.is_exclusive else None
            known, is_learned = set(options.expected.classes), options.split == "train"
            problems = list(checks.problems(named, known, given)) if is_learned else []
            warn(*problems, *checks.lookalikes(self.classes, known))

    def _classes_of(self, source: Source) -> Counter[str]:
        classes = Counter[str]()
        for label, count in source.label_counts().items():
            for name in self.task.classes_in(label) if label and self.task.has_classes else ():
                classes[self._speller.name(name)] += count
        longest = max(classes, key=len, default="")
        if len(classes) > MAX_CLASSES or len(longest) > MAX_LABEL_LENGTH:
            raise ValueError(
                f"{source.path} has more than {MAX_CLASSES:,} labels, or one of more than "
                f"{MAX_LABEL_LENGTH:,} characters, as in {listing([longest])}. Name the right "
                'column with `label_columns`; to predict a number, give `task="numbers"`.'
            )
        return Counter(dict(classes.most_common()))

    def _describe(self, source: Source) -> Description:
        found = Description(source.path, source.kind, source.notes, source.columns)
        found.classes = dict(self._classes_of(source))
        for batch in source.batches():
            found.examples += len(batch)
            for at in range(min(len(batch), SHOWN_EXAMPLES - len(found.first))):
                shown, label = _shown(batch.items[at]), self._speller.label(batch.labels[at])
                found.first.append({"id": batch.ids[at], "example": shown, "label": label})
        found.skipped = dict(source.skipped.counts)
        return found

    def _report_skipped(self) -> None:
        for source in self.sources:
            self.skipped.update(source.skipped)
        for reason, number in self.skipped.counts.items():
            first = "" if number == 1 else "the first is "
            log.info(f"Skipped {number:,} ({reason}): {first}{self.skipped.first[reason]}")
        if not any(source.used for source in self.sources):
            paths = [source.path for source in self.sources]
            reasons = ", ".join(f"{n:,} skipped ({why})" for why, n in self.skipped.counts.items())
            raise ValueError(
                f"there is no example that can be used in {', '.join(paths[:3])}"
                f"{' and the rest' if paths[3:] else ''}{reasons and ': '}{reasons}"
            )


def _shown(item: Any) -> str:
    if isinstance(item, bytes):
        return f"a file of {len(item):,} bytes"
    if getattr(item, "ndim", 0) == 1:
        return listing((float(f"{value:.6g}") for value in item.tolist()), 4)
    return str(item) if len(str(item)) <= 80 else f"{str(item)[:77]}..."


def open_source(path: str, options: Options) -> Source:
    """The reader for ``path``. "-" is standard input."""
    may_be_text = " " in path or (options.expected.kind == "text" and path != "-")
    if may_be_text and is_like_no_file(path):
        raise ValueError(f"there is no file {path[:60]!r}. If it is a text, give `literal=True`.")
    if path != "-":
        os.stat(path)  # a mistyped name is reported as missing, whatever its suffix
    file = File(path, options.encoding)
    if path != "-" and os.path.isdir(path):
        return FolderSource(file, options, open_grid)
    if path == "-" or not os.path.isfile(path) or path.startswith(("/dev/fd/", "/dev/std")):
        file = _saved(path, options)
    if file.suffix in SOURCES and not file.unpack:
        return SOURCES[file.suffix](file, options, open_grid)
    return TableSource(file.name, open_grid(file, options), options)


def open_grid(file: File, options: Options) -> Grid:
    read = TABLES.get(file.suffix or (".txt" if file.unpack else ""))
    # A workbook is packed already. So is Parquet, but pandas names its compression in the suffix.
    if read is None or (file.unpack and read is excel.read):
        nouns = ", ".join(f"a {kind.noun}" for kind in KINDS.values() if kind.suffixes)
        raise ValueError(
            f"{file.name} is not a kind of input that can be read. Give {nouns}, a folder of "
            f"those, or a file ending in {', '.join([*TABLES, *ARRAYS])}. Those of text may be "
            f"compressed ({', '.join(UNPACKERS)})."
        )
    return labelling_tools.from_table(file.name, read(file, options), options)


def is_a_sentence(given: object, options: Options) -> bool:
    """Whether an input is a text to predict, which then needs no `literal=True`."""
    is_possible = options.expected.kind == "text" and options.labels == "ignored"
    return is_possible and isinstance(given, str) and " " in given and is_like_no_file(given)


def is_like_no_file(name: str) -> bool:
    return not (os.path.lexists(name) or re.search(r"/|\.\w{1,11}$", name))


def _saved(path: str, options: Options) -> File:
    """A pipe as a private file, since an input is read once to check it and once to use it."""
    file = File("stdin" if path == "-" else path, options.encoding)
    descriptor, file.path = tempfile.mkstemp(prefix="gram-mlx-")
    weakref.finalize(file, os.unlink, file.path)
    with open(descriptor, "w+b") as copy:
        with nullcontext(sys.stdin.buffer) if path == "-" else open(path, "rb") as pipe:
            shutil.copyfileobj(pipe, copy)
        copy.seek(0)
        start = copy.read(64)
    if start.startswith(b"\x1f\x8b"):
        file.unpack = UNPACKERS[".gz"]
    for magic, suffix in STARTS.items():
        if start.startswith(magic):
            file.suffix = ".npz" if b".npy" in start else suffix
    if not file.suffix:
        with file.text() as text:
            is_json = re.match(r'[\s\ufeff]*(\[\s*)?\{\s*"', text.read(1000))
        file.suffix = ".json" if is_json else ".txt"
    return file
