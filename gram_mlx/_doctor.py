"""Check each back end on this machine against a digest that all must give, and time it."""

import time
import warnings
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from importlib import metadata
from typing import Any

import numpy as np

from gram_mlx import _kernels
from gram_mlx._features.arrays import slices
from gram_mlx._model import Model
from gram_mlx._system import hardware
from gram_mlx._system.limits import BLOCK_ROWS
from gram_mlx._system.settings import Options, Settings

#: The digest of `golden_digest`'s rows. The tests derive it from the docs, in plain integers.
GOLDEN_DIGEST = "c4aa27df0791993402840ffdbcec3c118908d8465fd86230aa885d29f8c293af"

#: R where there is a GPU. Its rivals are timed at the same size, so that the rates compare.
_TIMED_SIZE = 10_000
#: A doctor must be quick, and MLX's CPU products are dozens of times slower than BLAS.
_CPU_SIZE, _MLX_CPU_SIZE = 4_000, 500
_MLX_BUILDS = ("mlx-cpu", "mlx-cuda-12", "mlx-cuda-13")

#: The weights and the labels that a timed model gave.
Answers = tuple[np.ndarray, np.ndarray]


def examine(native: _kernels.Offer | None = None, size: int | None = None) -> dict[str, Any]:
    """The hardware, and for each back end present its device, exactness and speed.

    `native` is what the C extension offers, and `size` the R to time, by default this machine's.
    """
    native, mlx_device = native or _kernels.native_offer(), _kernels.mlx_device()
    machine = hardware.describe()
    size = size or (min(_TIMED_SIZE, _CPU_SIZE) if mlx_device in (None, "cpu") else _TIMED_SIZE)
    answers: dict[int, Answers] = {}
    backends = {"blas": _examine("blas", "cpu", size, answers)}
    absent = {}
    if native.kernel:
        backends["native"] = _examine("native", "cpu", size, answers)
        backends["native"]["instruction_set"] = native.kernel.instructions
    elif native.failed:
        backends["native"] = {"device": "cpu", "exact": False, "error": native.fault}
    else:
        absent["native"] = f"{native.fault}."
    if mlx_device:
        mlx_size = min(size, _MLX_CPU_SIZE) if mlx_device == "cpu" else size
        backends["mlx"] = _examine("mlx", mlx_device, mlx_size, answers)
    else:
        absent["mlx"] = why_no_mlx(machine)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # Of a failed probe, which is in the report.
        auto = _kernels.select("auto", _kernels.GPU_START_WORK).name
    return {
        "hardware": machine,
        "auto": auto,
        "backends": backends,
        "absent": absent,
        "warnings": clashes(
            [name for name in _MLX_BUILDS if any(metadata.distributions(name=name))]
        ),
        "ok": all(each["exact"] and each.get("same_answers", True) for each in backends.values()),
    }


def golden_digest(backend: str) -> str:
    """Learn more than one block of fixed rows, into more than one panel."""
    model = _empty_model(backend, size=600, width=64)
    model.add(model.batch(*fixed_rows(BLOCK_ROWS + 100, 64)))
    return model.digest()


def fixed_rows(rows: int, width: int) -> tuple[np.ndarray, np.ndarray]:
    random = np.random.RandomState(0)
    return random.randint(-1000, 1001, (rows, width)), random.randint(0, 10, rows)


def why_no_mlx(machine: Mapping[str, Any]) -> str:
    """`machine` is as `hardware.describe` gives it."""
    if not machine["system"].startswith("Darwin"):
        return "not installed. On Linux it comes with the cpu, cuda12 or cuda13 extra."
    if machine["processor"].startswith("Apple") and not machine["system"].endswith("arm64"):
        return "not installed. This Python runs under Rosetta. One built for arm64 can use the GPU."
    return "not installed. It needs Apple Silicon and macOS 14 or later."


def clashes(mlx_builds: Collection[str]) -> list[str]:
    if len(mlx_builds) < 2:
        return []
    return [
        f"{' and '.join(mlx_builds)} write the same file, so the later one is in use. "
        "Uninstall them all, and install one."
    ]


def _examine(backend: str, device: str, size: int, answers: dict[int, Answers]) -> dict[str, Any]:
    """`answers` holds, for each size, those of the first back end that was timed at it."""
    try:
        digest = golden_digest(backend)
        phases, (weights, labels) = _timed(backend, size)
    except RuntimeError as error:
        return {"device": device, "exact": False, "error": str(error)}
    report = {
        "device": device,
        "exact": digest == GOLDEN_DIGEST,
        "digest": digest,
        "n_components": size,
        "rows_per_second": phases["accumulation"]["rows_per_second"],
        "phases": phases,
    }
    if size in answers:
        close = np.allclose(weights, answers[size][0], rtol=0, atol=1e-8)
        report["same_answers"] = close and np.array_equal(labels, answers[size][1])
    answers.setdefault(size, (weights, labels))
    return report


def _timed(backend: str, size: int) -> tuple[dict[str, dict[str, float]], Answers]:
    """Whole blocks, and more rows than R, as in a large job. Accumulation includes features."""
    X, y = fixed_rows((size // BLOCK_ROWS + 1) * BLOCK_ROWS, 384)
    model, kernel = _empty_model(backend, size, X.shape[1]), _kernels.select(backend)
    batch, phases = model.batch(X, y), {}

    @contextmanager
    def phase(name: str) -> Iterator[None]:
        started = time.perf_counter()
        yield
        seconds = time.perf_counter() - started
        rate = round(len(X) / seconds)
        phases[name] = {"rows": len(X), "seconds": round(seconds, 4), "rows_per_second": rate}

    def make_features() -> None:
        for part in slices(len(X), kernel.block_rows):
            rows = batch.rows[part]
            # A GPU works behind our back, and the sum makes us wait for it.
            kernel.block(model.feature_map, rows).sums(np.ones((len(rows), 1), np.int8))

    make_features()  # A first call compiles kernels, and converts the feature map.
    with phase("features"):
        make_features()
    with phase("accumulation"):
        model.add(batch)
        model.statistics("be timed").flush(backend)
    _warm_up_solver(backend)
    with phase("solve"):
        weights = model.readout().weights
    model.labels(X)
    with phase("predict"):
        labels = model.labels(X)
    return phases, (weights, labels)


def _warm_up_solver(backend: str) -> None:
    """A first solve imports SciPy."""
    model = _empty_model(backend, size=16, width=64)
    model.add(model.batch(*fixed_rows(32, 64)))
    model.readout()


def _empty_model(backend: str, size: int, width: int) -> Model:
    settings = Settings(
        size, gamma=0.5, scaling="l2", encoder=None, track_rows=True, random_state=0
    )
    return Model.create(settings, Options(alpha=0.1, balance=0.5, backend=backend), width, None)
