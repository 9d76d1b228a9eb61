"""The built-in metrics. Each registers itself, as any plugin does."""

from knnkit.metrics.hamming import Hamming
from knnkit.metrics.mixed import Gower, Mixed
from knnkit.metrics.rerank import Rerank
from knnkit.metrics.sets import Dice, Jaccard, Tfidf
from knnkit.metrics.strings import (
    OSA,
    DamerauLevenshtein,
    Indel,
    Jaro,
    JaroWinkler,
    Levenshtein,
    TokenSet,
    TokenSort,
)
from knnkit.metrics.value_difference import ValueDifference
from knnkit.metrics.vectors import (
    BrayCurtis,
    Canberra,
    Chebyshev,
    Correlation,
    Cosine,
    Euclidean,
    Haversine,
    Mahalanobis,
    Manhattan,
    Minkowski,
    SqEuclidean,
)

__all__ = [
    "OSA",
    "BrayCurtis",
    "Canberra",
    "Chebyshev",
    "Correlation",
    "Cosine",
    "DamerauLevenshtein",
    "Dice",
    "Euclidean",
    "Gower",
    "Hamming",
    "Haversine",
    "Indel",
    "Jaccard",
    "Jaro",
    "JaroWinkler",
    "Levenshtein",
    "Mahalanobis",
    "Manhattan",
    "Minkowski",
    "Mixed",
    "Rerank",
    "SqEuclidean",
    "Tfidf",
    "TokenSet",
    "TokenSort",
    "ValueDifference",
]
