"""Distances between rows of numbers."""

from knnkit.metrics.vectors.family import (
    Chebyshev,
    Cosine,
    Euclidean,
    Manhattan,
    Minkowski,
    SqEuclidean,
)
from knnkit.metrics.vectors.sphere import Haversine
from knnkit.metrics.vectors.statistical import BrayCurtis, Canberra, Correlation, Mahalanobis

__all__ = [
    "BrayCurtis",
    "Canberra",
    "Chebyshev",
    "Correlation",
    "Cosine",
    "Euclidean",
    "Haversine",
    "Mahalanobis",
    "Manhattan",
    "Minkowski",
    "SqEuclidean",
]
