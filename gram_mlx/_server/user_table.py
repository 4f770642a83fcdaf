"""The pool's tables as their owner wrote them, with every column."""

import os
from collections.abc import Iterator
from typing import Any

from gram_mlx import Files, Learner
from gram_mlx._learner.reading import expected_by, whole_tables


class UserTable:
    """They are read again for each download, so they cost no memory in between."""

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
