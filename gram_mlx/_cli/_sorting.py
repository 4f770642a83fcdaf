"""Put files into a folder for each class. No file is ever moved or overwritten."""

import filecmp
import hashlib
import itertools
import os
import re
import shutil
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from gram_mlx._learner.results import Prediction

UNSURE, UNTAGGED = "_unsure", "_untagged"
#: What a file system would read as a path, refuse or hide, and what marks our own folders.
_UNSAFE = re.compile(r'[\x00-\x1f/\\:*?"<>|%]|^[._ ]|[. ]$')
_LONGEST_NAME = 50  # characters, of up to four bytes each


class Sorter:
    def __init__(self, folder: str, classes: Iterable[Any], link: bool) -> None:
        self._folder, self._link = Path(folder), link
        self._names = _folder_names(list(classes))
        self.copies = 0

    def place(self, prediction: "Prediction") -> None:
        source = Path(prediction.id)
        if not source.is_file():
            raise ValueError(
                f"--sort-into needs each example's path as its id, and {prediction.id!r:.80} is "
                "no file. Drop --id-column."
            )
        labels = prediction.label if isinstance(prediction.label, tuple) else [prediction.label]
        names = [UNSURE] if prediction.unsure else [self._names[label] for label in labels]
        for name in names or [UNTAGGED]:
            folder = self._folder / name
            if folder.is_symlink():
                raise ValueError(f"{folder} is a link, which may lead elsewhere. Use a new folder.")
            folder.mkdir(parents=True, exist_ok=True)
            self._put(source, folder)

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
        self.copies += 1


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
