"""A vector that another runtime rounded is still known to a model that keeps no examples."""

import numpy as np
import pytest

from gram_mlx._engine.features.feature_map import FeatureMap
from gram_mlx._engine.features.rounding_search import as_learned
from gram_mlx._engine.features.rows import Batch
from gram_mlx._engine.features.scaler import Scaler
from gram_mlx._system.settings import Settings


@pytest.mark.parametrize("scaling", ["l2", "standard"])
@pytest.mark.parametrize(("error", "is_found"), [(2e-6, True), (1e-2, False)])
def test_only_rounding_is_forgiven(scaling, error, is_found):
    random = np.random.default_rng(0)
    X = random.normal(1, 1, (1500, 384)).astype(np.float32)
    scaler = Scaler.fit(X) if scaling == "standard" else None
    feature_map = FeatureMap.draw(Settings(8, 0.5, scaling, None, True, 0), 384, scaler)
    learned = feature_map.quantise(X).hashes()
    other = X + random.normal(0, error, X.shape).astype(np.float32)
    batch = Batch(feature_map.quantise(other), np.zeros(len(X), object))
    assert (batch.rows.hashes() != learned).sum() > 20

    found = as_learned(batch, other, feature_map, lambda b: np.isin(b.rows.hashes(), learned))
    expected = learned if is_found else batch.rows.hashes()
    np.testing.assert_array_equal(found.rows.hashes(), expected)
