"""The heads that the Gram learner is compared with. Labels are the codes 0 .. C - 1.

Every Cholesky factor here is the lower one, since the upper form is reported to crash under
Apple's Accelerate (scipy#26145).
"""

import math
from collections.abc import Iterator

import numpy as np
from scipy.linalg import LinAlgError, blas, cho_factor, cho_solve, lapack
from sklearn.covariance import oas

from gram_mlx._engine.features.arrays import slices
from gram_mlx.experiment._record import timed

BATCH_ROWS = 256
LEARNING_RATE = 1e-3
MEAN_DECAY, SQUARE_DECAY, EPSILON = 0.9, 0.999, 1e-8  # Adam's usual constants
BLOCK_ROWS = 2048
RANPAC_RIDGES = 10.0 ** np.arange(-8, 9)
RANPAC_FIT_SHARE = 0.8


class NearestMean:
    """Predicts the class, of those seen so far, whose mean is nearest in Euclidean distance."""

    def __init__(self, n_classes: int, width: int) -> None:
        self._sums = np.zeros((n_classes, width))
        self._counts = np.zeros(n_classes, np.int64)

    def partial_fit(self, x: np.ndarray, y: np.ndarray) -> None:
        for label in np.unique(y):
            rows = x[y == label]
            self._sums[label] += rows.sum(axis=0, dtype=np.float64)
            self._counts[label] += len(rows)

    def predict(self, x: np.ndarray) -> np.ndarray:
        seen = np.flatnonzero(self._counts)
        means = self._sums[seen] / self._counts[seen, None]
        return seen[np.argmax(x @ means.T - (means**2).sum(axis=1) / 2, axis=1)]


class BackpropHead:
    """A linear softmax head, trained by Adam on one task at a time with no replay.

    Where the protocol leaves a choice, this takes the one that favours the head. It has an
    output for every class from the start and a fresh optimiser for each task: a head that
    grows has its old classes pushed down but never its new ones, and ends far worse. It starts
    from zero, since at this learning rate random weights would outlast a short training.
    """

    def __init__(self, n_classes: int, width: int, steps: int, seed: int) -> None:
        self.weights = np.zeros((n_classes, width + 1), np.float32)  # the bias is the last column
        self._seen = np.zeros(n_classes, bool)
        self._steps = steps
        self._seed = seed

    def batches(self, y: np.ndarray) -> np.ndarray:
        """Row numbers (steps, 256), drawn with replacement.

        A task gets the same batches wherever it stands, so two orders differ in order alone.
        """
        rng = np.random.default_rng([self._seed, int(y.min())])
        return rng.integers(len(y), size=(self._steps, BATCH_ROWS))

    def partial_fit(self, x: np.ndarray, y: np.ndarray) -> None:
        self._seen[y] = True
        x = _with_bias(x)
        mean, square = np.zeros_like(self.weights), np.zeros_like(self.weights)
        for step, drawn in enumerate(self.batches(y), start=1):
            rows, times = np.unique(drawn, return_counts=True)  # A repeat only adds weight.
            gradient = self._gradient(x[rows], y[rows], times.astype(np.float32) / BATCH_ROWS)
            mean += (1 - MEAN_DECAY) * (gradient - mean)
            square += (1 - SQUARE_DECAY) * (gradient**2 - square)
            scale = np.sqrt(square / (1 - SQUARE_DECAY**step)) + EPSILON
            self.weights -= LEARNING_RATE / (1 - MEAN_DECAY**step) * mean / scale

    def predict(self, x: np.ndarray) -> np.ndarray:
        seen = np.flatnonzero(self._seen)
        return seen[np.argmax(_with_bias(x) @ self.weights[seen].T, axis=1)]

    def _gradient(self, x: np.ndarray, y: np.ndarray, shares: np.ndarray) -> np.ndarray:
        """Of the mean cross-entropy: (softmax - one-hot) x', with each row's share of the batch."""
        logits = self.weights @ x.T  # a column an example, as NumPy reduces down columns faster
        error = np.exp(logits - logits.max(axis=0))
        error /= error.sum(axis=0)
        error[y, np.arange(len(y))] -= 1
        return (error * shares) @ x


def _with_bias(x: np.ndarray) -> np.ndarray:
    return np.hstack([x, np.ones((len(x), 1))], dtype=np.float32)


class StreamingLda:
    """The head of Deep SLDA (Hayes and Kanan, CVPR Workshops 2020), in its "plastic" variant.

    It keeps a running mean for each class, and one running covariance.

    The first task is the paper's base initialisation: exact means, and the OAS estimate of the
    covariance. Later rows come one at a time, in a random order. With t rows seen, and r a new
    row minus the mean of its class so far, the covariance S becomes

        (t S + t / (t + 1) r r') / (t + 1).

    `shrinkage` is applied only to predict, so it may change at any time.
    """

    def __init__(self, n_classes: int, width: int, seed: int, shrinkage: float) -> None:
        self.shrinkage = shrinkage
        self.covariance = np.zeros((width, width))
        self.means = np.zeros((n_classes, width))
        self._counts = np.zeros(n_classes, np.int64)
        self._rng = np.random.default_rng(seed)

    def partial_fit(self, x: np.ndarray, y: np.ndarray) -> None:
        order = self._rng.permutation(len(y))
        self.learn_in_order(x[order].astype(np.float64), y[order])

    def learn_in_order(self, x: np.ndarray, y: np.ndarray) -> None:
        before = self._counts.sum()
        residuals = np.empty_like(x)
        for label in np.unique(y):
            residuals[y == label] = self._move_mean(label, x[y == label])
        if not before:
            centred = x - self.means[y]
            if centred.any():  # OAS is undefined for rows that all sit on their means.
                self.covariance = oas(centred, assume_centered=True)[0]
            return
        # t S grows by one term a row, so the rows' updates add up to a single product.
        seen = before + np.arange(len(y))
        residuals *= np.sqrt(seen / (seen + 1))[:, None]
        self.covariance = (before * self.covariance + residuals.T @ residuals) / (before + len(y))

    def predict(self, x: np.ndarray) -> np.ndarray:
        seen = np.flatnonzero(self._counts)
        means, identity = self.means[seen].T, np.eye(len(self.covariance))
        shrunk = (1 - self.shrinkage) * self.covariance + self.shrinkage * identity
        weights = cho_solve(cho_factor(shrunk, lower=True), means)
        return seen[np.argmax(x @ weights - (means * weights).sum(axis=0) / 2, axis=1)]

    def _move_mean(self, label: int, rows: np.ndarray) -> np.ndarray:
        """Add rows of one class. Return each minus the mean before it, which starts at zero."""
        counts = self._counts[label] + np.arange(len(rows) + 1)
        sums = np.cumsum(np.vstack([self.means[label] * counts[0], rows]), axis=0)
        means = sums / np.maximum(counts, 1)[:, None]
        self.means[label], self._counts[label] = means[-1], counts[-1]
        return rows - means[:-1]


class ReluRidge:
    """The heads of RanPAC and ACIL: ridge on a random ReLU layer.

    Both keep G = H'H and Q = H'Y for H = relu(XP), and predict with W = (G + ridge I)^-1 Q. They
    differ in how P is drawn and how the ridge is chosen. Each gets the cheapest form that we know:
    float32, one triangle of G, and a Cholesky solve.

    Set `ridge` at any time: the weights are solved for when they are needed.
    """

    def __init__(self, projection: np.ndarray, n_classes: int, ridge: float) -> None:
        self.projection = projection.astype(np.float32)
        self.ridge = ridge
        self._size = projection.shape[1]
        # In LAPACK's rectangular full packed form: half the bytes of a square, at its speed.
        self._gram = np.zeros(self._size * (self._size + 1) // 2, np.float32)
        self._moments = np.zeros((self._size, n_classes), np.float32)
        self._trace = 0.0
        self._seen = np.zeros(n_classes, bool)
        self._solved: tuple[float, np.ndarray] | None = None

    def partial_fit(self, x: np.ndarray, y: np.ndarray) -> None:
        self._solved = None
        self._seen[y] = True
        for rows in slices(len(x), BLOCK_ROWS):
            h = self.hidden(x[rows])
            self._gram = lapack.ssfrk(
                self._size, len(h), 1, h.T, 1, self._gram, uplo="L", overwrite_c=True
            )
            self._moments += h.T @ self._one_hot(y[rows])
            self._trace += float(np.vdot(h, h))

    def predict(self, x: np.ndarray) -> np.ndarray:
        seen = np.flatnonzero(self._seen)
        weights = self.weights()[:, seen]
        scores = [self.hidden(x[rows]) @ weights for rows in slices(len(x), BLOCK_ROWS)]
        return seen[np.vstack(scores).argmax(axis=1)]

    def hidden(self, x: np.ndarray) -> np.ndarray:
        h = x @ self.projection
        return np.maximum(h, 0, out=h)

    def least_ridge(self) -> float:
        """Ten times the norm of G's rounding errors. A smaller ridge would fit those errors."""
        limits = np.finfo(np.float32)
        return max(10 * float(limits.eps) * self._trace / math.sqrt(self._size), float(limits.tiny))

    def weights(self) -> np.ndarray:
        if self._solved is None or self._solved[0] != self.ridge:
            self._solved = self.ridge, self._solve(max(self.ridge, self.least_ridge()))
        return self._solved[1]

    def _solve(self, ridge: float) -> np.ndarray:
        try:
            lower, _ = lapack.stfttr(self._size, self._gram, uplo="L")
            return _ridge_solve(lower, ridge, self._moments)
        except LinAlgError:  # The rounding errors were larger than their estimate.
            return self._solve(10 * ridge)

    def _one_hot(self, y: np.ndarray) -> np.ndarray:
        return (y[:, None] == np.arange(len(self._seen))).astype(np.float32)


class Acil(ReluRidge):
    """ACIL (Zhuang et al., NeurIPS 2022).

    The paper updates (G + ridge I)^-1 by the Woodbury identity, and proves that this gives the
    joint fit. Keeping G gives the same weights in fewer operations.
    """

    def __init__(self, n_classes: int, width: int, size: int, seed: int, ridge: float) -> None:
        bound = 1 / math.sqrt(width)  # The authors' layer starts as PyTorch's `Linear` does.
        projection = np.random.default_rng(seed).uniform(-bound, bound, (width, size))
        super().__init__(projection, n_classes, ridge)


class RanPac(ReluRidge):
    """The second phase of RanPAC (McDonnell et al., NeurIPS 2023).

    After each task it fits a random 80% of that task's rows with each of 17 ridges, and takes
    the one with the least squared error on the rest.
    """

    def __init__(self, n_classes: int, width: int, size: int, seed: int) -> None:
        self._rng = np.random.default_rng(seed)
        super().__init__(self._rng.standard_normal((width, size)), n_classes, ridge=1.0)
        self.ridges: list[float] = []  # the choice after each task
        self.search_seconds = 0.0

    def partial_fit(self, x: np.ndarray, y: np.ndarray) -> None:
        super().partial_fit(x, y)
        rows = self._rng.permutation(len(y))
        errors, seconds = timed(lambda: dict(self.search(x[rows], y[rows])))
        self.ridge = min(errors, key=errors.__getitem__, default=self.ridge)
        self.ridges.append(self.ridge)
        self.search_seconds += seconds

    def search(self, x: np.ndarray, y: np.ndarray) -> Iterator[tuple[float, float]]:
        """Each usable ridge, and the squared error on the last 20% of a fit to the first 80%."""
        cut = int(RANPAC_FIT_SHARE * len(y))
        if not cut:
            return
        fitted, held_out = self.hidden(x[:cut]), self.hidden(x[cut:])
        targets = self._one_hot(y)[:, np.unique(y)]  # The other columns are zero at any ridge.
        if cut < self._size:  # The dual problem is the smaller, and has the same solution.
            matrix, right = blas.ssyrk(1, fitted.T, trans=True, lower=True), targets[:cut]
            held_out = held_out @ fitted.T
        else:
            matrix, right = blas.ssyrk(1, fitted.T, lower=True), fitted.T @ targets[:cut]
        for ridge in RANPAC_RIDGES[self.least_ridge() <= RANPAC_RIDGES].tolist():
            try:
                scores = held_out @ _ridge_solve(matrix.copy("F"), ridge, right)
            except LinAlgError:
                continue
            yield ridge, float(np.square(scores - targets[cut:], dtype=np.float64).sum())


def _ridge_solve(lower: np.ndarray, ridge: float, right: np.ndarray) -> np.ndarray:
    """(A + ridge I)^-1 `right`, given the lower triangle of A, which is overwritten."""
    lower[np.diag_indices(len(lower))] += ridge
    factor = cho_factor(lower, lower=True, overwrite_a=True, check_finite=False)
    return cho_solve(factor, right, check_finite=False)
