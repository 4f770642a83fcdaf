"""Pictures or sounds: one file, a folder of them, or a folder with a subfolder for each class."""

import os
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from gram_mlx._data.readers import names
from gram_mlx._data.readers.examples import (
    BATCH_FILES,
    Examples,
    RowLabel,
    Source,
    chunks,
    listing,
    tidy,
)
from gram_mlx._data.readers.grids import SAMPLE_ROWS, GridReader
from gram_mlx._data.readers.labels import Targets
from gram_mlx._data.readers.options import Options
from gram_mlx._data.readers.text_files import File
from gram_mlx.encoders._kinds import KINDS, InputKind, kind_of_file

# Dot files, and the thumbnails and resource forks that NAS boxes and zip files leave behind.
HIDDEN = (".", "@eaDir", "__MACOSX")
# Photos, iPhoto, Aperture and Lightroom keep originals and previews in folders of their own making.
LIBRARIES = (".photoslibrary", ".photolibrary", ".aplibrary", ".lrlibrary", ".lrdata")
SPLITS = {"train", "training", "val", "valid", "validation", "test", "testing"}
# Hugging Face's ImageFolder and AudioFolder label their files in such a table.
METADATA = ("metadata.csv", "metadata.jsonl", "metadata.parquet")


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
        self.kind, files = kind.name, [one for one in found if kind_of_file(one) is kind]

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
        for other in (one for one in found if kind_of_file(one) is not kind and one not in tables):
            self.skipped.add(f"not a {kind.noun}", other)
        self.size = len(self._examples)

    def batches(self) -> Iterator[Examples]:
        for chunk in chunks(self._examples, BATCH_FILES):
            files, labels = map(list, zip(*chunk, strict=True))
            paths = list(map(_printable, files))
            yield Examples(paths, list(map(Path, files)), labels, own_ids=list(paths))

    def warnings(self) -> Iterator[str]:
        return iter(self._warnings)

    def _walk(self, folder: str, parents: tuple[str, ...]) -> Iterator[str]:
        real = os.path.realpath(folder)
        if real in parents:
            self.skipped.add("a link back to its own folder", folder)
            return
        for entry in sorted(os.scandir(folder), key=lambda entry: entry.name):
            if entry.name.endswith(".icloud") or not os.path.exists(entry.path):
                self.skipped.add_unread(entry.path, entry.path, "not on this disk")
                self.skipped.unreachable.append(entry.path)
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
        """The model's kind of file, or else the one that the folder has most of."""
        counts = Counter(kind.name for kind in map(kind_of_file, files) if kind)
        nouns = {name: f"{kind.noun}s" for name, kind in reversed(KINDS.items()) if kind.suffixes}
        if not counts:
            raise ValueError(
                f"there are no {' or '.join(nouns.values())} in {self.path}. A folder is read for "
                "those only: to read tables or arrays, name the files."
            )
        if (expected := self.options.expected.kind) and expected in counts:
            return KINDS[expected]
        name = max(nouns, key=counts.__getitem__)
        if len(counts) > 1:
            self._warnings.append(
                f"{self.path} has {' and '.join(f'{counts[x]:,} {nouns[x]}' for x in counts)}, and "
                f"only the {nouns[name]} are read. To read the others, give them their own folder."
            )
        return KINDS[name]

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
        header = list(map(names.plain, grid.header))
        if "file name" not in header:
            return {}
        wanted = list(map(names.plain, options.label_columns))
        known = names.LABELS | names.TAGS if options.task == "tags" else names.LABELS
        places = [header.index(name) for name in wanted or sorted(known) if name in header]
        if not (places or wanted) and (has_subfolders or not options.needs_labels):
            return {}
        if len(places) != max(1, len(wanted)) or (len(places) > 1 and options.task == "classes"):
            raise ValueError(
                f"cannot tell which column of {table} is the label, among {listing(grid.header)}. "
                "Name it with `label_columns`, or give all files one `label`."
            )
        columns, rows = [tidy(grid.header[at]) for at in places], list(grid.rows())
        sample = [cells[at] for _, cells in rows[:SAMPLE_ROWS] for at in places]
        targets = Targets.of_columns(options, grid, sample, columns if len(places) > 1 else ())
        self.target_names = columns if options.task == "numbers" else None
        self.notes.append(f"labels from {listing(columns)} of {table}")
        folder, name = os.path.dirname(table), header.index("file name")
        return {
            _comparable(os.path.join(folder, cells[name].replace("\\", "/"))): targets.of(
                [cells[at] for at in places], f"{table}, row {number}"
            )
            for number, cells in rows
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
