"""Which jobs each suite runs."""

from collections.abc import Iterator
from dataclasses import replace
from importlib.util import find_spec

from gram_mlx import _kernels

from .data import Work
from .jobs import Job

OURS, OURS_GPU = "gram-mlx, BLAS", "gram-mlx, MLX on the GPU"
SKLEARN, SKLEARN_COPY = "scikit-learn", "scikit-learn, copy_X=True"
PYTORCH, BARE = "PyTorch stream", "bare BLAS"
MLX_FULL, MLX_TF32 = "plain MLX, float32", "plain MLX, TF32"
OPEN, SINGLE_ROWS = "open a file", "single rows"
FEW_OURS, FEW_SKLEARN = "few shots, gram-mlx", "few shots, scikit-learn"
#: Joins a growth job's kind to its size, in its name.
SIZED = ": "


def peers(work: Work, repeats: int) -> Iterator[Job]:
    """Contenders take turns, so that a drift in the machine's speed falls on all alike."""
    for repeat in range(repeats):
        yield Job(OURS, "ours.learn_and_keep", work, {"backend": "blas"})
        yield Job(BARE, "peers.bare_blas", work)
        yield Job(SKLEARN, "peers.scikit_learn", work)
        if repeat == 0:
            yield Job(SKLEARN_COPY, "peers.scikit_learn", work, {"copy": True})
        if find_spec("torch"):
            yield Job(PYTORCH, "peers.pytorch_stream", work)
        if _kernels.mlx_device() not in (None, "cpu"):
            yield Job(OURS_GPU, "ours.learn_and_keep", work, {"backend": "mlx"})
            yield Job(MLX_FULL, "peers.mlx_stream", work, {"tf32": False})
            yield Job(MLX_TF32, "peers.mlx_stream", work, {"tf32": True})
        yield Job(OPEN, "ours.open_saved", work)
        yield Job(FEW_OURS, "ours.few_shots", work)
        yield Job(FEW_SKLEARN, "peers.scikit_learn_few_shots", work)
        yield Job(SINGLE_ROWS, "ours.single_rows", work)


def sweep(work: Work) -> Iterator[Job]:
    for tenths in (1, 2, 4, 10, 20):
        size = work.n_components * tenths // 10
        yield Job(str(size), "ours.learn", replace(work, n_components=size))


def growth(work: Work) -> Iterator[Job]:
    """Pairs of jobs, the second ten times the first in one respect. The data is made up."""
    work = replace(work, features=None)
    rows, small = work.rows, replace(work, n_components=work.n_components // 10)
    for times in (1, 10):
        part = replace(work, rows=rows * 2 // 5)
        yield Job(f"rows{SIZED}{times * part.rows}", "growth.rows", part, {"passes": times})
        many = replace(part, classes=times * rows // 50)
        yield Job(f"classes{SIZED}{many.classes}", "growth.classes", many)
        held = replace(small, rows=times * 2 * rows)
        yield Job(f"rows held, one added{SIZED}{held.rows}", "growth.small_updates", held)


def inputs(work: Work) -> Iterator[Job]:
    """Pairs as in `growth`, of `gram-mlx learn` at a tenth of R."""
    sizes = {"vectors.npz": work.rows, "numbers.csv": work.rows * 2 // 5}
    if find_spec("sentence_transformers"):
        sizes["texts.csv"] = work.rows // 25
    if find_spec("transformers"):
        sizes["photos"] = max(5, work.rows // 500)
    for kind, size in sizes.items():
        for rows in (size, 10 * size):
            job = replace(work, features=None, rows=rows, n_components=work.n_components // 10)
            yield Job("", "growth.write_input", job, {"name": f"{rows}-{kind}"})
            yield Job(f"{kind}{SIZED}{rows}", "growth.learn_input", job, {"name": f"{rows}-{kind}"})
