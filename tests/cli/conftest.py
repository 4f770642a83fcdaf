import json
from typing import NamedTuple

import numpy as np
import pytest
from tiny_encoders import make_dino

from gram_mlx._cli import main


class Outcome(NamedTuple):
    status: int
    out: str
    err: str


class Shell:
    """Runs the command in this process, in an empty folder and with a cache of its own."""

    def __init__(self, capsys):
        self._capsys = capsys

    def run(self, line, *more):
        self._capsys.readouterr()
        status = main([*line.split(), *map(str, more)])
        return Outcome(status, *self._capsys.readouterr())

    def __call__(self, line, *more):
        outcome = self.run(line, *more)
        assert outcome.status == 0, outcome.err
        return outcome

    def json(self, line, *more):
        return json.loads(self(line, *more, "--json").out)

    def digest(self, model):
        return self.json("info", model)["digest"]

    def error(self, line, *more):
        """The message of a command that must fail, with one line and no result."""
        outcome = self.run(line, *more)
        assert (outcome.status, outcome.out) == (1, "")
        assert outcome.err.splitlines()[-1].startswith("gram-mlx: error: ")
        return outcome.err.splitlines()[-1]


@pytest.fixture
def cli(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("GRAM_MLX_CACHE", str(tmp_path / "cache"))
    return Shell(capsys)


@pytest.fixture
def vectors(cli):
    """Write an .npz with a well-separated blob for each label, and return its X and y."""

    def write(name, labels, rows=10, seed=0, **more):
        y = np.repeat(labels, rows)
        axes = [sum(str(label).encode()) % 32 for label in y]
        X = np.random.default_rng([seed, axes[0]]).normal(size=(len(y), 32)) + 8 * np.eye(32)[axes]
        np.savez(name, x=X, y=y, **more)
        return X, y

    return write


@pytest.fixture(scope="session")
def tiny_dino(tmp_path_factory):
    """A folder with a DINOv2 of one small random layer, which encodes in a millisecond."""
    pytest.importorskip("PIL.Image")
    folder = tmp_path_factory.mktemp("tiny-dino")
    return make_dino(folder, noise=0.02, num_hidden_layers=1, patch_size=56, image_size=224)


@pytest.fixture
def photos(cli, tmp_path):
    """``photos/red``, ``green`` and ``blue``, with four different pictures each."""
    pillow = pytest.importorskip("PIL.Image")
    random = np.random.default_rng(0)
    for channel, name in enumerate(["red", "green", "blue"]):
        (tmp_path / "photos" / name).mkdir(parents=True)
        for number in range(4):
            pixels = random.integers(0, 90, (6, 6, 3), np.uint8)
            pixels[..., channel] += 160
            pillow.fromarray(pixels).save(tmp_path / "photos" / name / f"{number}.png")
    return tmp_path / "photos"
