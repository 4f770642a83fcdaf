"""The scikit-learn estimators. Pickles name their modules, so those must stay."""

from gram_mlx._engine.model import ModelSlot
from gram_mlx._estimators.base import GramEstimator
from gram_mlx._estimators.classifier import GramClassifier
from gram_mlx._estimators.regressor import GramRegressor
from gram_mlx._estimators.tagger import GramTagger

_BY_TASK = {kind._task: kind for kind in (GramClassifier, GramTagger, GramRegressor)}


def estimator_of(slot: ModelSlot) -> GramEstimator:
    """A view of the model in `slot`: what either learns, both know."""
    assert slot.model is not None
    return _BY_TASK[slot.model.task]._view(slot)
