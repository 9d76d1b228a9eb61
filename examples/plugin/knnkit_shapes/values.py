"""A metric written in Python."""

from collections.abc import Sequence

import numpy as np

import knnkit


@knnkit.register_metric("hausdorff", zero_on_identical=True, triangle_inequality=True)
def hausdorff(a: Sequence[float], b: Sequence[float]) -> float:
    """The farthest that a value of either series lies from every value of the other."""
    gaps = np.abs(np.subtract.outer(a, b))
    return max(gaps.min(axis=0).max(), gaps.min(axis=1).max())
