"""The same model by other means, each written as its best user would."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from .data import ALPHA, GAMMA, Data, Work, slices, unit_rows
from .meter import Meter

BLOCK_ROWS = 4096


def scikit_learn(meter: Meter, work: Work) -> None:
    data, fit = work.data(), scikit_learn_fitter(work)
    with meter.phase("learn_and_solve"):
        predict = fit(data)
    meter.memory("learn_peak")
    meter.predictions(predict, data.x_test, data.y_test)


def scikit_learn_few_shots(meter: Meter, work: Work) -> None:
    meter.few_shots(scikit_learn_fitter(work), work.data())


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
