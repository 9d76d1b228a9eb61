"""Distances between sets, and between strings as sets of n-grams or words."""

from knnkit.metrics.sets.family import Jaccard, Tfidf

__all__ = ["Jaccard", "Tfidf"]
