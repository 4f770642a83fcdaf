"""The jobs: gram-mlx's, and then the same model by other means, as its best user would write it."""

import math
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

import gram_mlx
from gram_mlx import GramClassifier

from .data import ALPHA, GAMMA, Data, Work, slices, unit_rows
from .meter import Meter

TAGS, TARGETS, NEW_CLASSES = 100, 10, 3
BLOCK_ROWS = 4096


def learn(
    meter: Meter, work: Work, backend: str = "auto", passes: int = 1, warm: bool = False
) -> None:
    """Learn the training set `passes` times over, solve and predict."""
    data = work.data()
    if warm:
        first = GramClassifier(work.n_components, backend=backend).fit(data.x_train, data.y_train)
        first.predict(data.x_test)
        del first
    meter.memory("start")
    classifier = GramClassifier(work.n_components, backend=backend)
    _learn_and_solve(meter, classifier, data.x_train, data.y_train, passes)
    meter.predictions(classifier.predict, data.x_test, data.y_test)
    meter["solver"] = classifier._model.solution.method
    meter["digest"] = classifier.digest()


def learn_tags(meter: Meter, work: Work) -> None:
    """Each row has one to three of the tags, as a list of names."""
    x = work.data().x_train
    draws = np.random.default_rng(0).integers(TAGS, size=(len(x), 3))
    tags = [[f"tag {n}" for n in set(draw[: 1 + row % 3])] for row, draw in enumerate(draws)]
    _learn_and_solve(meter, gram_mlx.GramTagger(work.n_components), x, tags)


def learn_numbers(meter: Meter, work: Work) -> None:
    """The targets use every bit of a float64."""
    x = work.data().x_train
    numbers = np.random.default_rng(0).standard_normal((len(x), TARGETS))
    _learn_and_solve(meter, gram_mlx.GramRegressor(work.n_components), x, numbers)


def by_size(meter: Meter, work: Work, sizes: list[int]) -> None:
    meter.by_size(_fitter(work), work.data(), sizes)


def add_classes(meter: Meter, work: Work, file: str) -> None:
    """Add classes, one at a time, to a model that has just been solved. Then save it.

    The model holds a quarter more rows than R. Past R, their number no longer matters to this.
    """
    data = work.data().sample(work.n_components * 5 // 4)
    classifier = GramClassifier(work.n_components).fit(data.x_train, data.y_train)
    classifier.predict(data.x_test[:1])
    with meter.phase("add_class"):
        for number in range(NEW_CLASSES):
            _add_class(classifier, data, number)
    meter["add_class_s"] /= NEW_CLASSES
    with meter.phase("save"):
        classifier.save(Path(work.scratch, file))


def add_to_loaded(meter: Meter, work: Work, file: str) -> None:
    """Open the file of `add_classes` and predict a row. Then add one more class."""
    data = work.data()
    with meter.phase("load_and_add"):
        with meter.phase("load"):
            classifier = GramClassifier.load(Path(work.scratch, file))
            classifier.predict(data.x_test[:1])
        _add_class(classifier, data, NEW_CLASSES)
    meter["digest"] = classifier.digest()


def single_rows(meter: Meter, work: Work, size: int) -> None:
    """Learn 1,000 rows in calls of `size`, and predict."""
    data = work.data()
    x, y = data.x_train[:1000], data.y_train[:1000]

    def in_calls() -> None:
        classifier = GramClassifier(work.n_components)
        for rows in slices(len(x), size):
            classifier.partial_fit(x[rows], y[rows])
        classifier.predict(x[:1])

    meter.typical("calls", in_calls, times=3)


def _fitter(work: Work) -> Callable[[Data], Callable]:
    return lambda data: GramClassifier(work.n_components).fit(data.x_train, data.y_train).predict


def _learn_and_solve(meter: Meter, estimator: Any, x: np.ndarray, y: Any, passes: int = 1) -> None:
    """The solve is lazy: the first prediction pays for it, and for rows short of a block."""
    with meter.phase("learn_and_solve"):
        with meter.phase("accumulate"):
            for _ in range(passes):
                estimator.partial_fit(x, y)
        with meter.phase("solve"):
            estimator.predict(x[:1])
    meter.memory("learn_peak")


def _add_class(classifier: GramClassifier, data: Data, number: int) -> None:
    """Learn 20 rows like no others, and predict them."""
    unlike = np.roll(data.x_test[:20], 1 + number, axis=1)
    label = classifier.classes_[-1]
    new = label + "+" if isinstance(label, str) else label + 1
    classifier.partial_fit(unlike, [new] * len(unlike)).predict(unlike)


def scikit_learn(meter: Meter, work: Work) -> None:
    data, fit = work.data(), scikit_learn_fitter(work)
    with meter.phase("learn_and_solve"):
        predict = fit(data)
    meter.memory("learn_peak")
    meter.predictions(predict, data.x_test, data.y_test)


def scikit_learn_by_size(meter: Meter, work: Work, sizes: list[int]) -> None:
    meter.by_size(scikit_learn_fitter(work), work.data(), sizes)


def scikit_learn_fitter(work: Work) -> Callable[[Data], Callable]:
    """float32 throughout, with no Pipeline, no copy of the features and no checks for NaN.

    Given fewer rows than features, the Cholesky solver takes the dual form, as ours does.
    """
    import sklearn
    from sklearn.kernel_approximation import RBFSampler
    from sklearn.linear_model import RidgeClassifier

    sklearn.set_config(assume_finite=True)

    def fit(data: Data) -> Callable:
        sampler = RBFSampler(gamma=GAMMA, n_components=work.n_components, random_state=0)
        features = sampler.fit_transform(unit_rows(data.x_train))
        ridge = RidgeClassifier(ALPHA, copy_X=False, solver="cholesky").fit(features, data.y_train)
        return lambda x: ridge.predict(sampler.transform(unit_rows(x)))

    return fit


def pytorch_stream(meter: Meter, work: Work, gpu: bool = False, passes: int = 1) -> None:
    """The training set `passes` times over. On a GPU it is warm, and at TF32 where that exists."""
    import torch

    data, size = work.data(), work.n_components
    available = {"cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available()}
    device = meter["device"] = next((name for name in available if gpu and available[name]), "cpu")
    torch.set_float32_matmul_precision("high" if gpu else "highest")

    def sent(array: np.ndarray) -> Any:
        return torch.from_numpy(array).to(device)

    @torch.inference_mode()
    def fit(meter: Meter, blocks: list[slice]) -> Callable:
        weights, phases = map(sent, _feature_map(size, data))
        labels, codes = np.unique(data.y_train, return_inverse=True)

        def features(x: np.ndarray) -> Any:
            angles = torch.addmm(phases, torch.nn.functional.normalize(sent(x).float()), weights)
            z = angles.cos_().mul_(math.sqrt(2 / size))
            z[:, -1] = 1
            return z

        gram = torch.zeros(size + 1, size + 1, device=device)
        moments = torch.zeros(len(labels), size + 1, device=device)
        with meter.phase("accumulate"):
            for rows in blocks:
                z = features(data.x_train[rows])
                gram.addmm_(z.T, z)
                moments.index_add_(0, sent(codes[rows]), z)
                del z
            gram[0, 0].item()  # Waits for the device.
        with meter.phase("solve"):
            gram.diagonal().add_(ALPHA)
            readout = torch.linalg.solve(gram, moments.T)
            readout[0, 0].item()

        @torch.inference_mode()
        def predict(x: np.ndarray) -> np.ndarray:
            best = [(features(x[rows]) @ readout).argmax(1) for rows in slices(len(x), BLOCK_ROWS)]
            return labels[torch.cat(best).cpu().numpy()]

        return predict

    blocks = slices(len(data.y_train), BLOCK_ROWS)
    if gpu:
        fit(Meter(), blocks)
    with meter.phase("learn_and_solve"):
        predict = fit(meter, blocks * passes)
    meter.memory("learn_peak")
    meter.predictions(predict, data.x_test, data.y_test)


def mlx_stream(meter: Meter, work: Work, passes: int) -> None:
    """Accumulation alone, in float32, on MLX's default device."""
    import mlx.core as mx

    data, size = work.data(), work.n_components
    labels, codes = np.unique(data.y_train, return_inverse=True)
    is_bias, classes = mx.arange(size + 1) == size, mx.arange(len(labels))
    cosines = mx.compile(lambda angles: mx.where(is_bias, 1, mx.cos(angles) * math.sqrt(2 / size)))

    def accumulate(blocks: list[slice]) -> None:
        weights, phases = map(mx.array, _feature_map(size, data))
        gram, moments = mx.zeros((size + 1, size + 1)), mx.zeros((size + 1, len(labels)))
        for rows in blocks:
            x = mx.array(data.x_train[rows]).astype(mx.float32)
            z = cosines(mx.addmm(phases, x / mx.linalg.norm(x, axis=1, keepdims=True), weights))
            gram = gram + z.T @ z
            moments = moments + z.T @ (mx.array(codes[rows, None]) == classes).astype(z.dtype)
            mx.eval(gram, moments)

    blocks = slices(len(codes), BLOCK_ROWS)
    with mx.config.scoped_update(MLX_ENABLE_TF32=0):
        accumulate(blocks)  # Compiles the kernels.
        with meter.phase("accumulate"):
            accumulate(blocks * passes)


def _feature_map(size: int, data: Data) -> tuple[np.ndarray, np.ndarray]:
    """W and b, with a spare last column for the bias, which saves copying Z to append it."""
    random = np.random.default_rng(0)
    normal = random.standard_normal((data.x_train.shape[1], size + 1), np.float32)
    return normal * math.sqrt(2 * GAMMA), random.random(size + 1, np.float32) * math.tau
