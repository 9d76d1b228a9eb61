"""What a metric tells trees and screens about itself."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np


class Geometry(NamedTuple):
    """`place` turns rows into points, whose gaps bound the distance.

    If two rows are within a distance d, the p-norm of their points' gaps, each divided by its
    scale, is at most (d * stretch) ** exponent + blur.
    """

    p: float
    scales: np.ndarray | None
    place: Callable[[np.ndarray], np.ndarray] = np.asarray
    stretch: float = 1
    exponent: float = 1
    blur: float = 0
    # `place` only divides each row by its length, which a screen can do while it packs them.
    normalizes: bool = False
    # For screens with p of 1: the gaps sum to at most d times the sum of both points' norms.
    is_relative: bool = False
