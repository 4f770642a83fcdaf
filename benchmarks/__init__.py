"""Measure gram-mlx beside its peers. docs/performance.md describes the method."""
