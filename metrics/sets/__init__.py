"""Distances between sets, and between strings as sets of n-grams or words."""

from knnkit.metrics.sets.family import Dice, Jaccard, Tfidf

__all__ = ["Dice", "Jaccard", "Tfidf"]
