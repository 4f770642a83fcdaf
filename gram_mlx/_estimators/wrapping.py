from gram_mlx._estimators import estimator_of

__all__ = ["estimator_of"]
