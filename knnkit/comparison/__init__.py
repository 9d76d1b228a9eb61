"""Compare metrics, scales, values of k and weightings on one data set."""

from knnkit.comparison.result import Comparison
from knnkit.comparison.run import compare

__all__ = ["Comparison", "compare"]
