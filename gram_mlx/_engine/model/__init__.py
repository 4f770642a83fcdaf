"""A model: the feature map, the statistics and the lazy solution, under one lock.

It imports neither scikit-learn nor, until it must solve, SciPy, so that a saved model predicts
within moments of starting Python.
"""

from gram_mlx._engine.model.model import Model, ModelSlot

__all__ = ["Model", "ModelSlot"]
