"""Edit distances between strings. RapidFuzz computes every distance that is reported."""

from knnkit.metrics.strings.edits import OSA, DamerauLevenshtein, Indel, Levenshtein
from knnkit.metrics.strings.jaro import Jaro, JaroWinkler
from knnkit.metrics.strings.tokens import TokenSet, TokenSort

__all__ = [
    "OSA",
    "DamerauLevenshtein",
    "Indel",
    "Jaro",
    "JaroWinkler",
    "Levenshtein",
    "TokenSet",
    "TokenSort",
]
