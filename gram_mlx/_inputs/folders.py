"""Pictures: one file, a folder of them, or a folder with a subfolder a class."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from gram_mlx._inputs.examples import Batch, Options, Source, chunks, listing, tidy
from gram_mlx.encoders._pictures import SUFFIXES

BATCH_PICTURES = 256
# Dot files, and the thumbnails and resource forks that NAS boxes and zip files leave behind.
HIDDEN = (".", "@eaDir", "__MACOSX")
SPLITS = {"train", "training", "val", "valid", "validation", "test", "testing"}


class PictureSource(Source):
    def __init__(self, path: str, options: Options):
        super().__init__(path, options)
        self.kind = "images"
        files = list(self._walk(path, ())) if os.path.isdir(path) else [path]
        if not files:
            raise ValueError(
                f"there are no pictures in {path}. A folder is read for pictures only: to read "
                "tables or arrays, name the files."
            )
        self.examples = self._label(files)
        self.size = len(self.examples)

    def batches(self) -> Iterator[Batch]:
        return joint_batches([self])

    def _walk(self, folder: str, parents: tuple[str, ...]) -> Iterator[str]:
        real = os.path.realpath(folder)
        if real in parents:
            self.skipped.add("a link back to its own folder", folder)
            return
        for entry in sorted(os.scandir(folder), key=lambda entry: entry.name):
            if entry.name.startswith(HIDDEN):
                self.skipped.add("hidden", entry.path)
            elif os.path.isdir(entry.path):
                yield from self._walk(entry.path, (*parents, real))
            elif os.path.isfile(entry.path) and Path(entry.name).suffix.lower() in SUFFIXES:
                yield entry.path
            else:
                self.skipped.add("not a picture", entry.path)

    def _label(self, files: list[str]) -> list[tuple[str, str | None]]:
        options = self.options
        if options.label is not None or options.labels == "ignored":
            return [(file, options.label) for file in files]
        if not os.path.isdir(self.path):
            if options.labels == "required":
                raise ValueError(f"{self.path} has no label. Give it one with --label.")
            return [(self.path, None)]

        places = [Path(file).relative_to(self.path).parts for file in files]
        subfolders = {parts[0] for parts in places if len(parts) > 1}
        if not subfolders:
            label = _class_name(os.path.abspath(self.path))
            return [(file, label) for file in files]
        if {name.lower() for name in subfolders} <= SPLITS:
            raise ValueError(
                f"the subfolders of {self.path} are {listing(sorted(subfolders))}, which are not "
                f"classes. Name one of them, such as {os.path.join(self.path, max(subfolders))}."
            )
        labels = {name: _class_name(os.path.join(self.path, name)) for name in subfolders}
        examples: list[tuple[str, str | None]] = []
        for file, parts in zip(files, places, strict=True):
            if len(parts) == 1 and options.labels == "required":
                self.skipped.add("in no class folder", file)
            else:
                examples.append((file, labels.get(parts[0])))
        return examples


def joint_batches(sources: Iterable[PictureSource]) -> Iterator[Batch]:
    """Batches that run across sources, since a shell makes a source of each file in ``*.jpg``."""
    for chunk in chunks((pair for source in sources for pair in source.examples), BATCH_PICTURES):
        files = [file for file, _ in chunk]
        yield Batch([_printable(file) for file in files], files, [label for _, label in chunk])


def _class_name(folder: str) -> str:
    name = os.path.basename(folder)
    if _printable(name) != name or not name.strip():
        raise ValueError(f"the name of {_printable(folder)!r} is blank or not UTF-8. Rename it.")
    return tidy(name)


def _printable(path: str) -> str:
    return os.fsencode(path).decode("utf-8", "backslashreplace")
