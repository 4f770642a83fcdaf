"""The two ways of reading a pool for which `Learner` has no public method."""

import os
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from gram_mlx import Files, Learner
from gram_mlx._data.readers.listed import Listed
from gram_mlx._learner.example_index import ExampleIndex, contents
from gram_mlx._learner.reading import expected_by, whole_tables


def kept_ids(learner: Learner, items: list[Any]) -> list[list[str]]:
    """For each row or vector, the ids of the kept examples that have its content."""
    found: list[list[str]] = []
    with learner._live.lock:
        index = ExampleIndex(learner._live.existing())
        # Where content hashes can tell, nothing needs to be encoded.
        known = (lambda keys: [True] * len(keys)) if index.all_have_keys else index.known
        for given in map(index.batch, learner._read(Listed(items), "ignored", "test", known)):
            copies, ids = index.kept_copies(given), defaultdict[Any, list[str]](list)
            held, wanted = contents(copies, given)
            for content, name in zip(held, copies.ids, strict=True):
                ids[content].append(name)
            found += [ids[content] for content in wanted]
    return found


class UserTable:
    """The pool's tables with every column. They are read again for each download."""

    def __init__(self, files: Files | None, learner: Learner) -> None:
        self._files, self._expected = files, expected_by(learner._live.model, reads_labels=False)
        self._stamps = self._current_stamps()

    def rows(self) -> Iterator[tuple[str, dict[str, Any]]]:
        """Each row's source, and its cells."""
        for path, stamp in self._current_stamps().items():
            if stamp != self._stamps[path]:
                raise ValueError(
                    f"{path} has changed since the server read it. Start gram-mlx serve again, "
                    "which loses no answer, and then download."
                )
        return whole_tables(self._files, self._expected) if self._files else iter(())

    def _current_stamps(self) -> dict[str, tuple[int, float] | None]:
        return {
            path: (os.path.getsize(path), os.path.getmtime(path)) if os.path.isfile(path) else None
            for path in (self._files.paths if self._files else ())
        }
