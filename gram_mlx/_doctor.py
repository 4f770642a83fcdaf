"""Check each back end and device on this machine against known results, and time them."""

import inspect
import time
import warnings
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from importlib import metadata
from typing import Any

import numpy as np

from gram_mlx._engine import kernels
from gram_mlx._engine.features.arrays import slices
from gram_mlx._engine.model import Model
from gram_mlx._system import device as mlx_device
from gram_mlx._system import hardware
from gram_mlx._system.extras import MissingExtraError, require
from gram_mlx._system.limits import BLOCK_ROWS
from gram_mlx._system.settings import Settings
from gram_mlx.encoders._kinds import KINDS, InputKind

#: The digest of `golden_digest`'s rows. The tests derive it from the docs, in plain integers.
GOLDEN_DIGEST = "c4aa27df0791993402840ffdbcec3c118908d8465fd86230aa885d29f8c293af"

#: R where there is a GPU. The other back ends are timed at the same size, for comparison.
_GPU_SIZE = 10_000
#: R elsewhere, to be quick. MLX's CPU products are dozens of times slower than BLAS's.
_CPU_SIZE, _MLX_CPU_SIZE = 4_000, 500
#: R and the rows for comparing solves: just large enough for a float32 factor, in either form.
_SOLVED_SIZE, _SOLVED_ROWS = 1100, 1050
#: For weights and scores.
_TOLERANCE = 1e-8
#: For a vector, relative to its length. TF32 would move one by about 1e-3.
_ENCODER_TOLERANCE = 1e-4
_MLX_BUILDS = ("mlx-cpu", "mlx-cuda-12", "mlx-cuda-13")

Report = dict[str, Any]
#: The weights and the labels that a timed model gave.
Answers = tuple[np.ndarray, np.ndarray]


def examine(size: int | None = None) -> Report:
    """The hardware, each back end's exactness and speed, and the GPU's results beside the CPU's.

    `size` is the R to time. Every failure and warning goes into the report, and none is raised.
    """
    machine = hardware.describe()
    report: Report = {"hardware": machine, "auto": None, "backends": {}, "checks": {}, "absent": {}}
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("default")
        _examine_backends(report, size)
        if "phases" in report["backends"].get("mlx", ()):
            report["checks"] |= _compare_mlx(f"mlx ({report['backends']['mlx']['device']})")
        _examine_encoders(report)
        with suppress(Exception):  # The back end's own entry has the error.
            report["auto"] = kernels.select("auto", kernels.GPU_START_WORK).name
    builds = [name for name in _MLX_BUILDS if any(metadata.distributions(name=name))]
    report["warnings"] = [*clashes(builds), *dict.fromkeys(str(each.message) for each in caught)]
    report["ok"] = all(
        each.get("exact") and each.get("same_answers", True) for each in report["backends"].values()
    ) and all(each["ok"] for each in report["checks"].values())
    return report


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


def _guarded(work: Callable[..., Report], *arguments: Any) -> Report:
    """The result of `work`, or its error. A broken driver or install can raise anything."""
    try:
        return work(*arguments)
    except Exception as error:
        return {"error": str(error) or type(error).__name__}


def _examine_backends(report: Report, size: int | None) -> None:
    backends, absent = report["backends"], report["absent"]
    mlx = _guarded(_find_mlx, report["hardware"])
    has_gpu = mlx.get("device", "cpu") != "cpu"
    size = size or (_GPU_SIZE if has_gpu else _CPU_SIZE)
    answers: dict[int, Answers] = {}

    def add(backend: str, device: str, size: int) -> None:
        found = _guarded(_examine, backend, size, answers)
        backends[backend] = {"device": device, "exact": False} | found

    add("blas", "cpu", size)
    if (native := kernels.probe_native()).kernel or native.failed:
        add("native", "cpu", size)
        if native.kernel:
            backends["native"]["instruction_set"] = native.kernel.instructions
    else:
        absent["native"] = f"{native.reason}."
    if "absent" in mlx:
        absent["mlx"] = mlx["absent"]
    elif "error" in mlx:
        backends["mlx"] = {"device": "unknown", "exact": False} | mlx
    else:
        add("mlx", mlx["device"], size if has_gpu else min(size, _MLX_CPU_SIZE))


def _find_mlx(machine: Report) -> Report:
    if not (name := mlx_device.name()):
        return {"absent": why_no_mlx(machine)}
    probed = kernels.probe_mlx()
    return {"device": name} if probed.kernel or probed.failed else {"absent": f"{probed.reason}."}


def _examine(backend: str, size: int, answers: dict[int, Answers]) -> Report:
    """`answers` holds, for each size, those of the first back end that was timed at it."""
    digest = golden_digest(backend)
    phases, solver, (weights, labels) = _timed(backend, size)
    report = {
        "exact": digest == GOLDEN_DIGEST,
        "digest": digest,
        "n_components": size,
        "rows_per_second": phases["accumulation"]["rows_per_second"],
        "phases": phases,
        "solver": solver,
    }
    if size in answers:
        close = np.allclose(weights, answers[size][0], rtol=0, atol=_TOLERANCE)
        report["same_answers"] = close and np.array_equal(labels, answers[size][1])
    answers.setdefault(size, (weights, labels))
    return report


def _compare_mlx(device: str) -> dict[str, Report]:
    checks = {
        "dual solve": _guarded(_compare_solve, False),
        "primal solve": _guarded(_compare_solve, True),
        "scoring": _guarded(_compare_scoring),
    }
    return {name: {"device": device, "ok": False} | found for name, found in checks.items()}


def _compare_solve(from_sums: bool) -> Report:
    """MLX's refined float32 factor against the CPU's weights, from the rows or from their sums."""
    host, device = (_empty_model(backend, _SOLVED_SIZE, 64) for backend in ("blas", "mlx"))
    for model in (host, device):
        model.add(model.batch(*fixed_rows(_SOLVED_ROWS, 64)))
    if from_sums:
        device.statistics("be checked").flush("blas")
    errors = device.readout().weights - host.readout().weights
    if (method := device.solution.method) != "gpu float32":
        return {"device": "cpu", "error": f"MLX's factor gave way to the CPU's, in {method}"}
    return _compared(errors, _TOLERANCE)


def _compare_scoring() -> Report:
    if not (probed := kernels.probe_scorer()).kernel:
        return {"device": "cpu", "error": probed.reason}
    model = _empty_model("blas", size=600, width=64)
    batch = model.batch(*fixed_rows(300, 64))
    model.add(batch[:100])
    readout, rows = model.readout(), batch.rows
    if (readout.labels(rows, 0.5, probed.kernel) != readout.labels(rows, 0.5)).any():
        return {"error": "its labels are not the CPU's"}
    errors = readout.scores(rows, 0.5, probed.kernel) - readout.scores(rows, 0.5)
    return _compared(errors, _TOLERANCE)


def _compared(errors: np.ndarray, tolerance: float) -> Report:
    if not np.isfinite(errors).all():
        return {"error": "its results are not finite"}
    difference = float(np.abs(errors).max())
    return {"ok": difference <= tolerance, "difference": difference}


def _examine_encoders(report: Report) -> None:
    for kind in KINDS.values():
        title, found = f"{kind.noun} encoder", _guarded(_compare_encoder, kind)
        if "absent" in found:
            report["absent"][title] = found["absent"]
        else:
            report["checks"][title] = {"device": "mlx", "ok": False} | found


def _compare_encoder(kind: InputKind) -> Report:
    """A default encoder on the GPU against the CPU. It is never downloaded for this."""
    encoder: Any = kind.encoder
    try:
        hub = require("huggingface_hub", encoder._extra)
    except MissingExtraError:
        return {"absent": f"not checked, since the extra [{encoder._extra}] is absent."}
    for part in inspect.signature(encoder).parameters["name"].default.split("+"):
        if not isinstance(hub.try_to_load_from_cache(part, "model.safetensors"), str):
            return {"absent": f"not checked, since {part} has not been downloaded."}
    if not mlx_device.has_gpu():
        return {"absent": "runs on the CPU here, so there is nothing to compare."}
    examples = _made_up_examples()[kind.name]
    found, right = (encoder(device=device).encode(examples) for device in ("mlx", "cpu"))
    errors = np.linalg.norm(found - right, axis=1) / np.linalg.norm(right, axis=1)
    return _compared(errors, _ENCODER_TOLERANCE)


def _made_up_examples() -> dict[str, list[Any]]:
    """By kind. Their sizes differ, so that padding and resizing are tried too."""
    random, rate = np.random.default_rng(0), 16_000
    clocks = [np.arange(samples) / rate for samples in (8_000, 30_000)]
    return {
        "text": ["Hello", "Où est ma carte ?", "My transfer has still not arrived. " * 8],
        "images": [random.integers(0, 256, (*size, 3), np.uint8) for size in ((9, 9), (260, 340))],
        "sounds": [
            (np.sin(3000 * t**2) / 2 + random.normal(0, 0.02, len(t)), rate) for t in clocks
        ],
    }


def _timed(backend: str, size: int) -> tuple[dict[str, dict[str, float]], str | None, Answers]:
    """Whole blocks, and more rows than R, as in a large job. Accumulation includes features."""
    X, y = fixed_rows((size // BLOCK_ROWS + 1) * BLOCK_ROWS, 384)
    model, kernel = _empty_model(backend, size, X.shape[1]), kernels.select(backend)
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
            # A GPU works asynchronously. Asking for a sum waits until it has finished.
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
    model.labels(X)  # A first call probes the GPU's scoring.
    with phase("predict"):
        labels = model.labels(X)
    return phases, model.solution.method, (weights, labels)


def _warm_up_solver(backend: str) -> None:
    """A first solve imports the solver, and tries its fast paths."""
    model = _empty_model(backend, size=16, width=64)
    model.add(model.batch(*fixed_rows(32, 64)))
    model.readout()


def _empty_model(backend: str, size: int, width: int) -> Model:
    return Model.create(Settings(size, backend=backend), width, None)
