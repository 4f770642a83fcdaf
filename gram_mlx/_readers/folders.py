"""Pictures: one file, a folder of them, or a folder with a subfolder a class."""

import os
from collections.abc import Iterator
from pathlib import Path

from gram_mlx._readers.examples import BATCH_PICTURES, Examples, Source, chunks, listing, tidy
from gram_mlx._readers.options import Options
from gram_mlx._readers.targets import Targets
from gram_mlx.encoders._pictures import SUFFIXES

# Dot files, and the thumbnails and resource forks that NAS boxes and zip files leave behind.
HIDDEN = (".", "@eaDir", "__MACOSX")
# Photos, iPhoto, Aperture and Lightroom keep originals and previews in folders of their own making.
LIBRARIES = (".photoslibrary", ".photolibrary", ".aplibrary", ".lrlibrary", ".lrdata")
SPLITS = {"train", "training", "val", "valid", "validation", "test", "testing"}


class PictureSource(Source):
    def __init__(self, path: str, options: Options):
        super().__init__(path, options)
        self.kind = "images"
        self._doubts: list[str] = []
        if options.reads_labels and os.path.isdir(path) and _in_library(os.path.abspath(path)):
            raise ValueError(
                f"{path} is a photo library or part of one, and its folders are not classes. "
                "Export each album to a folder of its own, and name the folder that holds those."
            )
        files = list(self._walk(path, ())) if os.path.isdir(path) else [path]
        if not files:
            raise ValueError(
                f"there are no pictures in {path}. A folder is read for pictures only: to read "
                "tables or arrays, name the files."
            )
        targets = Targets(options)
        self._examples = [(file, targets.of(name, file)) for file, name in self._label(files)]
        self.size = len(self._examples)

    def batches(self) -> Iterator[Examples]:
        for chunk in chunks(self._examples, BATCH_PICTURES):
            files, labels = map(list, zip(*chunk, strict=True))
            yield Examples(list(map(_printable, files)), list(map(Path, files)), labels)

    def doubts(self) -> Iterator[str]:
        return iter(self._doubts)

    def _walk(self, folder: str, parents: tuple[str, ...]) -> Iterator[str]:
        real = os.path.realpath(folder)
        if real in parents:
            self.skipped.add("a link back to its own folder", folder)
            return
        for entry in sorted(os.scandir(folder), key=lambda entry: entry.name):
            if entry.name.endswith(".icloud") or not os.path.exists(entry.path):
                self.skipped.add("not on this disk", entry.path)
                self.skipped.unreachable.append(entry.path)
            elif entry.name.startswith(HIDDEN):
                self.skipped.add("hidden", entry.path)
            elif _in_library(entry.name):
                self.skipped.add("a photo library", entry.path)
            elif os.path.isdir(entry.path):
                yield from self._walk(entry.path, (*parents, real))
            elif os.path.isfile(entry.path) and Path(entry.name).suffix.lower() in SUFFIXES:
                yield entry.path
            else:
                self.skipped.add("not a picture", entry.path)

    def _label(self, files: list[str]) -> list[tuple[str, str | None]]:
        options = self.options
        if not options.reads_labels or not os.path.isdir(self.path):
            if options.needs_labels:
                raise ValueError(f"{self.path} has no label. Give it one with --label.")
            return [(file, options.label) for file in files]

        self.label_origin = "named"
        folders = [Path(file).relative_to(self.path).parts[:-1] for file in files]
        level = options.class_level
        if level is None and not any(folders):
            return [(file, _class_name(os.path.abspath(self.path))) for file in files]
        if level is None:
            self._check_levels(folders)
        elif not 0 < level <= max(map(len, folders)):
            raise ValueError(
                f"{self.path} has folders down to level {max(map(len, folders))}, so there is no "
                f"--class-level {level}. Its own subfolders are level 1."
            )
        level = level or 1
        examples: list[tuple[str, str | None]] = []
        for file, parts in zip(files, folders, strict=True):
            if len(parts) >= level:
                examples.append((file, _class_name(os.path.join(self.path, *parts[:level]))))
            elif options.labels == "required":
                self.skipped.add("in no class folder", file)
            else:
                examples.append((file, None))
        return examples

    def _check_levels(self, folders: list[tuple[str, ...]]) -> None:
        outer = sorted({parts[0] for parts in folders if parts})
        inner = [parts[1] for parts in folders if len(parts) > 1]
        if {name.lower() for name in outer} <= SPLITS:
            raise ValueError(
                f"the subfolders of {self.path} are {listing(outer)}, which are not classes. "
                f"Name one of them, such as {os.path.join(self.path, max(outer))}."
            )
        if 2 * len(inner) >= len(folders):
            self._doubts.append(
                f"the classes of {self.path} are taken to be {listing(outer, 4)}, not the folders "
                f"inside them, {listing(sorted(set(inner)), 4)}. Give --class-level 2 for the "
                "inner ones, or --class-level 1 to confirm."
            )


def _in_library(path: str) -> bool:
    return any(part.lower().endswith(LIBRARIES) for part in Path(path).parts)


def _class_name(folder: str) -> str:
    name = os.path.basename(folder)
    if _printable(name) != name or not name.strip():
        raise ValueError(f"the name of {_printable(folder)!r} is blank or not UTF-8. Rename it.")
    return tidy(name)


def _printable(path: str) -> str:
    return os.fsencode(path).decode("utf-8", "backslashreplace")
