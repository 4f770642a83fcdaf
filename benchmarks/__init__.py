"""Measure gram-mlx beside its peers. docs/explanation/performance.md describes the method."""
