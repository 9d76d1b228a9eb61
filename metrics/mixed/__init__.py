"""Distances between records whose columns are of several kinds."""

from knnkit.metrics.mixed.metric import Gower, Mixed

__all__ = ["Gower", "Mixed"]
