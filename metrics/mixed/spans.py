"""The spans that can be had without seeing all the values of a field at once."""

from knnkit.metrics.hamming import Hamming
from knnkit.metrics.sets.family import SetMetric
from knnkit.metrics.strings.base import StringMetric
from knnkit.metrics.vectors.family import Cosine, Norm
from knnkit.metrics.vectors.statistical import BrayCurtis, Canberra

# These depend on nothing but the width of the values, and the extremes of their columns.
PLAIN_SPANS = [
    family.span for family in (Norm, Cosine, Canberra, BrayCurtis, StringMetric, SetMetric, Hamming)
]
