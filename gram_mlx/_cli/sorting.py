"""Put files into a folder for each class. No file of the user's is moved, replaced or deleted."""

import filecmp
import hashlib
import itertools
import json
import os
import re
import shutil
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from gram_mlx._data.readers.folders import UNSURE, UNTAGGED
from gram_mlx._learner.results import Prediction

#: Lists the copies and links that sorting made, so that a later run can tell them from the user's.
_RECORD = ".gram-mlx-sorted"
#: What a file system would read as a path, refuse or hide, and what marks our own folders.
_UNSAFE = re.compile(r'[\x00-\x1f/\\:*?"<>|%]|^[._ ]|[. ]$')
_LONGEST_NAME = 50  # characters, of up to four bytes each


class Sorter:
    def __init__(self, folder: str, classes: Iterable[Any], link: bool) -> None:
        self._folder, self._link = Path(folder), link
        self._names = _folder_names(list(classes))
        self.copies = 0
        #: The files of this run, and the class folders that each belongs in, by its fingerprints.
        self._sources: set[Path] = set()
        self._belongs: dict[str, set[str]] = {}

    def sort(self, predictions: Iterable[Prediction]) -> Iterator[Prediction]:
        """Place each file. An earlier run's copy is passed over if its original is among them."""
        made, copies = dict(self._made_before()), []
        for prediction in predictions:
            path = Path(prediction.id)
            fingerprint = made.get(path.parent.resolve() / path.name)
            if fingerprint and fingerprint == _fingerprint(path):
                copies.append((prediction, fingerprint))
            else:
                self._place(prediction)
                yield prediction
        for prediction in [each for each, mark in copies if mark not in self._belongs]:
            self._place(prediction)
            yield prediction

    def _place(self, prediction: Prediction) -> None:
        source = Path(prediction.id)
        if not source.is_file():
            raise ValueError(
                f"--sort-into needs each example's path as its id, and {prediction.id!r:.80} is "
                "no file. Drop --id-column."
            )
        labels = prediction.label if isinstance(prediction.label, tuple) else [prediction.label]
        names = [UNSURE] if prediction.unsure else [self._names[label] for label in labels]
        self._sources.add(source.parent.resolve() / source.name)
        for fingerprint in (_fingerprint(source.resolve()), str(source.resolve())):
            self._belongs.setdefault(fingerprint, set()).update(names or [UNTAGGED])
        for name in names or [UNTAGGED]:
            folder = self._folder / name
            if folder.is_symlink():
                raise ValueError(f"{folder} is a link, which may lead elsewhere. Use a new folder.")
            folder.mkdir(parents=True, exist_ok=True)
            self._put(source, folder)

    def remove_stale(self) -> int:
        """Delete what earlier runs put in other classes for these files, unless it was edited."""
        removed = 0
        for copy, fingerprint in self._made_before():
            name = copy.parent.name
            if name in self._belongs.get(fingerprint, [name]) or copy in self._sources:
                continue
            with suppress(OSError):  # The copy may be gone.
                if _fingerprint(copy) == fingerprint:
                    copy.unlink()
                    removed += 1
                    copy.parent.rmdir()  # It fails unless the folder is empty.
        return removed

    def _made_before(self) -> Iterator[tuple[Path, str]]:
        """The path and the fingerprint of each copy or link on record."""
        record = self._folder / _RECORD
        for line in record.read_text().splitlines() if record.exists() else ():
            with suppress(ValueError, OSError):  # A line may have been cut off.
                name, file, fingerprint = json.loads(line)
                copy = (self._folder / name).resolve() / Path(file).name
                if copy.parent.parent == self._folder.resolve():
                    yield copy, fingerprint

    def _put(self, source: Path, folder: Path) -> None:
        """A file that is there already stays, and another of the same name gets a number."""
        for number in itertools.count(1):
            target = folder / (
                source.name if number == 1 else f"{source.stem}-{number}{source.suffix}"
            )
            if not os.path.lexists(target):
                break
            if target.is_file() and filecmp.cmp(source, target, shallow=False):
                return
        if self._link:
            target.symlink_to(source.resolve())
        else:
            target.touch(exist_ok=False)  # It fails if another program has taken the name.
            shutil.copy2(source, target)
        with (self._folder / _RECORD).open("a") as record:
            print(json.dumps([folder.name, target.name, _fingerprint(target)]), file=record)
        self.copies += 1


def _fingerprint(path: Path) -> str:
    """Where a link leads, or the hash of a file's content."""
    if path.is_symlink():
        return os.readlink(path)
    return hashlib.sha256(path.read_bytes()).hexdigest()


def _folder_names(classes: list[Any]) -> dict[Any, str]:
    """A folder of its own for each class, also on a disk that ignores case."""
    names = {label: _UNSAFE.sub(_escaped, str(label)) or "%" for label in classes}
    alike = Counter(name.casefold() for name in names.values())
    for label, name in names.items():
        if alike[name.casefold()] > 1 or len(name) > _LONGEST_NAME:
            mark = hashlib.sha256(name.encode()).hexdigest()[:8]
            names[label] = f"{name[:_LONGEST_NAME]} ({mark})"
    return names


def _escaped(unsafe: re.Match[str]) -> str:
    return f"%{ord(unsafe[0]):02X}"
