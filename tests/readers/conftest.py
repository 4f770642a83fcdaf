import warnings

import pytest

from gram_mlx._readers.checked import CheckedInputs
from gram_mlx._readers.options import Options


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
        notes = []
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", UserWarning)
            self.inputs = CheckedInputs(paths, Options(**options), like, notes.append)
            self.batches = [batch for batch, _ in self.inputs.batches()]
        self.source, self.notes = self.inputs.sources[0], "\n".join(notes)
        self.warnings = "\n".join(str(warning.message) for warning in caught)
        self.ids = [name for batch in self.batches for name in batch.ids]
        return [
            (item.tolist() if hasattr(item, "tolist") else item, label)
            for batch in self.batches
            for item, label in zip(batch.items, batch.labels, strict=True)
        ]


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    return Reader(tmp_path_factory.mktemp("inputs"))
