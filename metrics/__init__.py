"""The built-in metrics. Each registers itself, as any plugin does."""

from knnkit.metrics.hamming import Hamming
from knnkit.metrics.mixed import Gower, Mixed
from knnkit.metrics.sets import Jaccard, Tfidf
from knnkit.metrics.strings import Jaro, JaroWinkler, Levenshtein
from knnkit.metrics.vectors import Chebyshev, Cosine, Euclidean, Manhattan, Minkowski, SqEuclidean

__all__ = [
    "Chebyshev",
    "Cosine",
    "Euclidean",
    "Gower",
    "Hamming",
    "Jaccard",
    "Jaro",
    "JaroWinkler",
    "Levenshtein",
    "Manhattan",
    "Minkowski",
    "Mixed",
    "SqEuclidean",
    "Tfidf",
]
