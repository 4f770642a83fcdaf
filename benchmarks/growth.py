"""How time and memory grow with rows, classes and input files."""

import os
from pathlib import Path

import numpy as np

from gram_mlx import GramClassifier
from gram_mlx._cli import main

from .data import Work, made_up
from .meter import Meter
from .ours import flush


def rows(meter: Meter, work: Work, passes: int) -> None:
    """Learn the training set `passes` times over, a call each."""
    data, classifier = work.data(), GramClassifier(work.n_components)
    with meter.phase("total"):
        for _ in range(passes):
            classifier.partial_fit(data.x_train, data.y_train)
        flush(classifier)


def classes(meter: Meter, work: Work) -> None:
    """Learn, solve, and predict 1,000 rows."""
    data = work.data()
    with meter.phase("total"):
        GramClassifier(work.n_components).fit(data.x_train, data.y_train).predict(
            data.x_test[:1000]
        )


def small_updates(meter: Meter, work: Work) -> None:
    """Learn one row and ask after it, in a small two-class model that holds many."""
    classifier = GramClassifier(work.n_components).fit(*made_up(work.rows, 2, seed=1, width=32))
    x, y = made_up(1, 2, seed=2, width=32)
    meter.typical("total", lambda: classifier.partial_fit(x, y).has_learned(x, y), times=1001)


def write_input(meter: Meter, work: Work, name: str) -> None:
    """Make up the input `name` for `learn_input`. It is a job apart, to keep its memory apart."""
    path, random = Path(work.scratch, name), np.random.default_rng(0)
    if name.endswith("vectors.npz"):
        x, y = made_up(work.rows, work.classes, seed=1)
        np.savez(path, x=x, y=y)
    elif name.endswith("numbers.csv"):
        x, y = made_up(work.rows, work.classes, seed=1, width=32)
        header = ",".join(["label", *(f"column {at}" for at in range(32))])
        np.savetxt(path, np.c_[y, x], "%g", ",", header=header, comments="")
    elif name.endswith("texts.csv"):
        words = "my card was lost when I sent money to the bank today".split()  # noqa: SIM905
        lines = (f"{' '.join(random.choice(words, 12))},{at % 10}" for at in range(work.rows))
        path.write_text("\n".join(["text,label", *lines]))
    else:
        from PIL import Image

        for at in range(work.rows):
            (path / str(at % 5)).mkdir(parents=True, exist_ok=True)
            picture = Image.fromarray(random.integers(0, 256, (12, 16, 3), np.uint8))
            picture.resize((640, 480)).save(path / str(at % 5) / f"{at}.jpg")


def learn_input(meter: Meter, work: Work, name: str) -> None:
    """`gram-mlx learn` into a new model, with an empty cache."""
    path = str(Path(work.scratch, name))
    os.environ["GRAM_MLX_CACHE"] = f"{path}.cache"
    with meter.phase("total"):
        status = main(["learn", f"{path}.model", path, "--components", str(work.n_components)])
    if status:
        raise SystemExit(status)
