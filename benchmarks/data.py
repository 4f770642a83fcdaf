"""The work that every contender is given."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

SHARED = Path(__file__).resolve().parents[2] / "shared" / "data"
CIFAR = SHARED / "cifar100-dinov2-small.npz"
BANKING = SHARED / "banking77-minilm.npz"
WIDTH = 384
GAMMA, ALPHA = 0.5, 0.1


@dataclass(frozen=True)
class Data:
    x_train: np.ndarray
    y_train: np.ndarray
    x_test: np.ndarray
    y_test: np.ndarray

    @classmethod
    def read(cls, path: str | Path) -> "Data":
        with np.load(path) as file:
            return cls(file["x_train"], file["y_train"], file["x_test"], file["y_test"])

    def trained_on(self, rows: np.ndarray) -> "Data":
        return Data(self.x_train[rows], self.y_train[rows], self.x_test, self.y_test)

    def sample(self, count: int | None = None, seed: int = 0) -> "Data":
        """`count` training rows in random order. A larger sample holds every smaller one."""
        return self.trained_on(np.random.default_rng(seed).permutation(len(self.y_train))[:count])

    def shots(self, count: int | None) -> "Data":
        """The first `count` training rows of each class, or with None all."""
        y = self.y_train
        return self.trained_on(
            np.concatenate([np.flatnonzero(y == c)[:count] for c in np.unique(y)])
        )

    def only(self, classes: np.ndarray) -> "Data":
        train, test = np.isin(self.y_train, classes), np.isin(self.y_test, classes)
        return Data(self.x_train[train], self.y_train[train], self.x_test[test], self.y_test[test])

    def validation(self, every: int = 5) -> "Data":
        """The training rows alone, with some held out in place of the test rows."""
        held, x, y = np.arange(len(self.y_train)) % every == every - 1, self.x_train, self.y_train
        return Data(x[~held], y[~held], x[held], y[held])


@dataclass(frozen=True)
class Work:
    #: A file of features. With None they are made up.
    features: str | None
    #: A folder in which one job may leave files for the next.
    scratch: str
    n_components: int = 10_000
    #: These two shape made-up features only.
    rows: int = 50_000
    classes: int = 100
    #: Whether our kernels, OpenBLAS and NumPy are held to AVX2.
    avx2: bool = False

    def data(self) -> Data:
        if self.features:
            return Data.read(self.features)
        train = made_up(self.rows, self.classes, seed=1)
        return Data(*train, *made_up(self.rows // 5, self.classes, seed=2))


def made_up(rows: int, classes: int, seed: int, width: int = WIDTH) -> tuple[np.ndarray, ...]:
    """Overlapping blobs in float16, grouped by class like the real features."""
    centres = np.random.default_rng(0).standard_normal((classes, width), np.float32) / 5
    random = np.random.default_rng(seed)
    x, y = np.empty((rows, width), np.float16), np.arange(rows) * classes // rows
    for piece in slices(rows, 1000):  # In pieces, to stay out of the peak memory.
        means = centres[y[piece]]
        x[piece] = means + random.standard_normal(means.shape, np.float32)
    return x, y


def slices(length: int, size: int) -> list[slice]:
    return [slice(start, start + size) for start in range(0, length, size)]


def unit_rows(x: np.ndarray) -> np.ndarray:
    """What `scaling="l2"` does, for the peers."""
    x = x.astype(np.float32)
    x /= np.sqrt(np.einsum("ij,ij->i", x, x))[:, None]
    return x
