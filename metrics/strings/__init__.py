"""Edit distances between strings. RapidFuzz computes every distance that is reported."""

from knnkit.metrics.strings.edits import Jaro, JaroWinkler, Levenshtein

__all__ = ["Jaro", "JaroWinkler", "Levenshtein"]
