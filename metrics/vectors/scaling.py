"""Learn each column's centre and scale. Stored values stay as given; scorers apply these."""

from math import isqrt

import numpy as np

from knnkit.metrics.vectors._sums import UNIT_BITS, exact_sums


def learn_scaling(values: np.ndarray, scale: str, n_rows: int = 0) -> tuple[np.ndarray, np.ndarray]:
    """(centres, scales): the mean and deviation, or the minimum and range.

    With `n_rows`, the mean and deviation also count the rows of zeros that bring it to so many.
    """
    n_rows = max(n_rows, len(values))
    centres, scales = _standard(values, n_rows) if scale == "standard" else _range(values)
    return centres, np.where(scales > 0, scales, 1.0)  # A constant column is left unscaled.


def _standard(values: np.ndarray, n: int) -> tuple[np.ndarray, np.ndarray]:
    sums = exact_sums(values)
    means = [total / (n << UNIT_BITS) for total, _ in sums]
    # n² variance = n Σx² - (Σx)², which in whole numbers loses nothing to cancellation.
    deviations = [
        isqrt(n * squares - total * total << 128) / (n << UNIT_BITS + 64) for total, squares in sums
    ]
    return np.array(means), np.array(deviations)


def _range(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    low = values.min(axis=0).astype(np.float64)
    with np.errstate(over="ignore"):
        return low, np.minimum(values.max(axis=0) - low, np.finfo(np.float64).max)
