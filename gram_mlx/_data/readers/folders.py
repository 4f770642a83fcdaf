"""Pictures, sounds or documents: a folder of them, perhaps with a subfolder for each class."""

import os
import re
from collections import Counter
from collections.abc import Iterator
from copy import deepcopy
from dataclasses import replace
from pathlib import Path

from gram_mlx._data.readers.examples import (
    BATCH_FILES,
    Examples,
    RowLabel,
    Source,
    chunks,
    listing,
)
from gram_mlx._data.readers.grids import GridReader
from gram_mlx._data.readers.labelling_tools import ROBOFLOW
from gram_mlx._data.readers.labels import Targets
from gram_mlx._data.readers.options import Options
from gram_mlx._data.readers.tables import TableSource
from gram_mlx._data.readers.text_files import File
from gram_mlx._data.tables import names
from gram_mlx._data.tables.cells import MAX_FIELD, tidy
from gram_mlx._data.tables.schema import Schema
from gram_mlx.encoders._kinds import KINDS, TEXT, InputKind, kind_of_file

# Dot files, and the thumbnails and resource forks that NAS boxes and zip files leave behind.
HIDDEN = (".", "@eaDir", "__MACOSX")
# Photos, iPhoto, Aperture and Lightroom keep originals and previews in folders of their own making.
LIBRARIES = (".photoslibrary", ".photolibrary", ".aplibrary", ".lrlibrary", ".lrdata")
SPLITS = {"train", "training", "val", "valid", "validation", "test", "testing"}
# Hugging Face's ImageFolder and AudioFolder, and Roboflow, label their files in such a table.
METADATA = ("metadata.csv", "metadata.jsonl", "metadata.parquet", ROBOFLOW)
# Where `predict --sort-into` puts the files for which it has no label.
UNSURE, UNTAGGED = "_unsure", "_untagged"
DOCUMENTS = (".txt", ".md")


class FolderSource(Source):
    def __init__(self, file: File, options: Options, open_grid: GridReader):
        super().__init__(path := file.name, options)
        self._open_grid = open_grid
        self._warnings: list[str] = []
        is_folder = os.path.isdir(path)
        if options.reads_labels and is_folder and _in_library(os.path.abspath(path)):
            raise ValueError(
                f"{path} is a photo library or part of one, and its folders are not classes. "
                "Export each album to a folder of its own, and name the folder that holds those."
            )
        found = list(self._walk(path, ())) if is_folder else [path]
        kind = self._choose_kind(found)
        self.kind, files = kind.name, [one for one in found if _kind_of(one) is kind]

        self._examples: list[tuple[str, RowLabel]] = []
        tables = []
        if options.reads_labels and is_folder:
            self.label_origin = "named"
            tables = [one for one in found if os.path.basename(one) in METADATA]
            tables = self._label_by_metadata(files, tables if options.class_level is None else [])
            if not tables:
                self._label_by_folder(files)
        elif options.needs_labels:
            raise ValueError(f"{path} has no label. Give it one with `label`.")
        else:
            label = Targets(options).of(options.label, "`label`")
            self._examples = [(one, label) for one in files]
        for other in (one for one in found if _kind_of(one) is not kind and one not in tables):
            self.skipped.add(f"not a {kind.noun}", other)
        self.size, self._skipped_by_name = len(self._examples), self.skipped

    def batches(self) -> Iterator[Examples]:
        self.skipped = deepcopy(self._skipped_by_name)
        read = self._read_text if self.kind == TEXT.name else Path
        items = ((_printable(file), read(file), label) for file, label in self._examples)
        for chunk in chunks((each for each in items if each[1] is not None), BATCH_FILES):
            paths, files, labels = map(list, zip(*chunk, strict=True))
            yield Examples(paths, files, labels, own_ids=list(paths))

    def warnings(self) -> Iterator[str]:
        return iter(self._warnings)

    def _walk(self, folder: str, parents: tuple[str, ...]) -> Iterator[str]:
        real = os.path.realpath(folder)
        if real in parents:
            self.skipped.add("a link back to its own folder", folder)
            return
        for entry in sorted(os.scandir(folder), key=lambda entry: entry.name):
            if entry.name.endswith(".icloud") or not os.path.exists(entry.path):
                # iCloud leaves .cat.jpg.icloud in the place of cat.jpg.
                name = re.sub(r"^\.(.+)\.icloud$", r"\1", entry.name)
                self.skipped.add_unread(os.path.join(folder, name), entry.path, "not on this disk")
            elif entry.name.startswith(HIDDEN):
                self.skipped.add("hidden", entry.path)
            elif _in_library(entry.name):
                self.skipped.add("a photo library", entry.path)
            elif os.path.isdir(entry.path):
                yield from self._walk(entry.path, (*parents, real))
            elif os.path.isfile(entry.path):
                yield entry.path
            else:
                self.skipped.add("not a file", entry.path)

    def _choose_kind(self, files: list[str]) -> InputKind:
        """The model's kind of file, or else the commoner of pictures and sounds, or else texts."""
        counts = Counter(kind.name for kind in map(_kind_of, files) if kind)
        if (expected := self.options.expected.kind) and expected in counts:
            return KINDS[expected]
        # A README beside some tables does not make them a folder of documents.
        if counts.keys() <= {TEXT.name} and 2 * counts[TEXT.name] <= len(files):
            raise ValueError(
                f"there are no pictures or sounds in {self.path}, nor is it mostly documents "
                f"({', '.join(DOCUMENTS)}). To read tables or arrays, name the files."
            )
        media = [KINDS[name] for name in sorted(counts) if name != TEXT.name]
        kind = max(media, key=lambda kind: counts[kind.name], default=TEXT)
        if len(media) > 1:
            self._warnings.append(
                f"{self.path} has {' and '.join(f'{counts[x.name]:,} {x.noun}s' for x in media)}, "
                f"and only the {kind.noun}s are read. Give the others a folder of their own."
            )
        return kind

    def _read_text(self, path: str) -> str | None:
        """A document, or None if it is skipped."""
        try:
            with File(path, self.options.encoding).text() as file:
                text = file.read(MAX_FIELD + 1).removeprefix("\ufeff")
        except (OSError, ValueError):
            text = "\0"
        if "\0" in text or len(text) > MAX_FIELD:
            reason = f"not a text of up to {MAX_FIELD:,} characters"
            self.skipped.add_unread(_printable(path), _printable(path), reason)
            return None
        if not tidy(text):
            self.skipped.add("no text", path)
        return tidy(text) or None

    def _label_by_metadata(self, files: list[str], tables: list[str]) -> list[str]:
        """Take the labels from these tables if they have any, and return those that were used."""
        has_subfolders = any(Path(one).parent != Path(self.path) for one in files)
        read = {table: self._read_metadata(table, has_subfolders) for table in tables}
        labels = {name: label for found in read.values() for name, label in found.items()}
        if labels:
            outer = sorted({Path(one).relative_to(self.path).parts[0] for one in files})
            if len(outer) > 1:
                self._check_splits(outer)
            for one in files:
                self._add(one, labels.get(_comparable(one)), "no label in the metadata")
        return [table for table in tables if read[table]]

    def _read_metadata(self, table: str, has_subfolders: bool) -> dict[str, RowLabel]:
        """Each file's label. A table of captions leaves the labels to the subfolders."""
        options = self.options
        grid = self._open_grid(File(table, options.encoding), options)
        header = set(map(names.plain, grid.header))
        known = names.LABELS | names.TAGS if options.task == "tags" else names.LABELS
        has_labels = options.label_columns or header & known
        columns = sorted(header & {"file name", "filename"})
        if not columns or not (has_labels or (options.needs_labels and not has_subfolders)):
            return {}
        if not has_labels:
            raise ValueError(
                f"cannot tell which column of {table} is the label, among {listing(grid.header)}. "
                "Name it with `label_columns`, or give all files one `label`."
            )
        # The files' names are read as texts, and the rest of the table as any other is.
        reading = replace(options, text_column=columns[0], use_columns=(), labels="optional")
        expected = replace(options.expected, kind="text", schema=Schema())
        source = TableSource(table, grid, replace(reading, expected=expected))
        self.target_names, self.label_types = source.target_names, source.label_types
        self.notes.append(f"labels from {table}")
        folder = os.path.dirname(table)
        return {
            _comparable(os.path.join(folder, name.replace("\\", "/"))): label
            for batch in source.batches()
            for name, label in zip(batch.items, batch.labels, strict=True)
        }

    def _label_by_folder(self, files: list[str]) -> None:
        folders = [Path(file).relative_to(self.path).parts[:-1] for file in files]
        level, deepest = self.options.class_level, max(map(len, folders))
        if level is None and deepest:
            self._check_levels(folders)
        elif level is not None and not 0 < level <= deepest:
            raise ValueError(
                f"{self.path} has folders down to level {deepest}, so there is no "
                f"`class_level={level}`. Its own subfolders are level 1."
            )
        level = level or min(1, deepest)  # A folder without subfolders is one class.
        targets = Targets(self.options)
        for file, parts in zip(files, folders, strict=True):
            folder = os.path.abspath(os.path.join(self.path, *parts[:level]))
            name = _class_name(folder) if len(parts) >= level else None
            name = None if name in (UNSURE, UNTAGGED) else name
            self._add(file, targets.of(name, file), "in no class folder")

    def _add(self, file: str, label: RowLabel, reason_if_none: str) -> None:
        if label is None and self.options.labels == "required":
            self.skipped.add(reason_if_none, file)
        else:
            self._examples.append((file, label))

    def _check_splits(self, outer: list[str]) -> None:
        if {name.lower() for name in outer} <= SPLITS:
            raise ValueError(
                f"the subfolders of {self.path} are {listing(outer)}, which are not classes. "
                f"Name one of them, such as {os.path.join(self.path, max(outer))}."
            )

    def _check_levels(self, folders: list[tuple[str, ...]]) -> None:
        outer = sorted({parts[0] for parts in folders if parts})
        inner = [parts[1] for parts in folders if len(parts) > 1]
        self._check_splits(outer)
        if 2 * len(inner) >= len(folders):
            self._warnings.append(
                f"the classes of {self.path} are taken to be {listing(outer, 4)}, not the folders "
                f"inside them, {listing(sorted(set(inner)), 4)}. Give `class_level=2` for the "
                "inner ones, or `class_level=1` to confirm."
            )


def _kind_of(path: str) -> InputKind | None:
    return TEXT if path.lower().endswith(DOCUMENTS) else kind_of_file(path)


def _in_library(path: str) -> bool:
    return any(part.lower().endswith(LIBRARIES) for part in Path(path).parts)


def _class_name(folder: str) -> str:
    name = os.path.basename(folder)
    if _printable(name) != name or not name.strip():
        raise ValueError(f"the name of {_printable(folder)!r} is blank or not UTF-8. Rename it.")
    return tidy(name)


def _comparable(path: str) -> str:
    return tidy(os.path.normpath(path))


def _printable(path: str) -> str:
    return os.fsencode(path).decode("utf-8", "backslashreplace")
