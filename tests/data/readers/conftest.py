import logging
import warnings
from logging.handlers import BufferingHandler

import pytest

from gram_mlx._data.readers.inputs import Inputs
from gram_mlx._data.readers.options import Options
from gram_mlx._learner.reading import expected_by


class Reader:
    """Writes a file, and reads it with every check but no encoder. Keeps what was said."""

    def __init__(self, folder):
        self.folder = folder

    def write(self, content, name):
        (self.folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return self.folder / name

    def __call__(self, content, name="table.csv", like=None, **options):
        return self.paths(self.write(content, name), like=like, **options)

    def paths(self, *paths, like=None, **options):
        log, notes = logging.getLogger("gram_mlx"), BufferingHandler(10_000)
        level = log.level
        log.setLevel(logging.INFO)
        log.addHandler(notes)
        try:
            with warnings.catch_warnings(record=True) as caught:
                warnings.simplefilter("always", UserWarning)
                self.inputs = Inputs(paths, Options(**options, expected=expected_by(like)))
                self.batches = list(self.inputs)
        finally:
            log.removeHandler(notes)
            log.setLevel(level)
        self.source = self.inputs.sources[0]
        self.notes = "\n".join(record.getMessage() for record in notes.buffer)
        self.warnings = "\n".join(str(warning.message) for warning in caught)
        self.ids = [name for batch in self.batches for name in batch.ids]
        return [
            (_plain(item), label)
            for batch in self.batches
            for item, label in zip(batch.items, batch.labels, strict=True)
        ]


def _plain(item):
    """A vector, or a row of nothing but numbers, as a list."""
    if isinstance(item, dict) and all(type(cell) in (int, float) for cell in item.values()):
        return list(item.values())
    return item.tolist() if hasattr(item, "tolist") else item


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    return Reader(tmp_path_factory.mktemp("inputs"))
