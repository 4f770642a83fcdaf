"""Which columns `scaling="standard"` ignores."""

import numpy as np
import pytest
from support import small


@pytest.mark.parametrize(("others", "unit"), [(3, 1), (3, 1e-9), (40, 1)])
def test_a_columns_units_do_not_decide_whether_it_counts(others, unit):
    random = np.random.default_rng(0)
    share = random.random(1200)
    X = np.c_[random.normal(3e5, 1e5, (1200, others)), share * unit]
    in_thousands = X / np.r_[[1000] * others, unit]
    first, second = (
        small(400, scaling="standard")
        .fit(A[:900], share[:900] > 0.5)
        .score(A[900:], share[900:] > 0.5)
        for A in (X, in_thousands)
    )
    assert first == pytest.approx(second, abs=0.01)
    assert first > 0.85


def test_an_embeddings_dead_dimensions_and_computed_constants_are_ignored():
    X = np.random.default_rng(0).normal(0, 0.05, (200, 64))
    X[:, :3] *= 2e-7
    X[:, 3] = np.where(X[:, 3] > 0, 0.1 + 0.2, 0.3)
    gain = small(8, scaling="standard").fit_scaler(X).feature_map_.scaler.gain
    assert (gain == 0).nonzero()[0].tolist() == [0, 1, 2, 3]
