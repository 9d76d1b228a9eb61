"""Distances between rows of numbers."""

from knnkit.metrics.vectors.family import (
    Chebyshev,
    Cosine,
    Euclidean,
    Manhattan,
    Minkowski,
    SqEuclidean,
)

__all__ = ["Chebyshev", "Cosine", "Euclidean", "Manhattan", "Minkowski", "SqEuclidean"]
