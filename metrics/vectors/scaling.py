"""Learn each column's centre and scale. Stored values stay as given; scorers apply these."""

from collections.abc import Sequence
from math import isqrt, ulp
from typing import Any

import numpy as np

from knnkit.metrics.vectors._sums import UNIT_BITS, exact_sums
from knnkit.records import Vectors
from knnkit.records.joining import extremes
from knnkit.saving.checks import shaped, within

SUMMED_COLUMNS = 4096  # At a time: the sums of each take some 500 bytes.


def learn_scaling(values: np.ndarray, scale: str, n_rows: int = 0) -> tuple[np.ndarray, np.ndarray]:
    """(centres, scales): the mean and deviation, or the minimum and range.

    With `n_rows`, the mean and deviation also count the rows of zeros that bring it to so many.
    """
    if scale == "range":
        return _usable(*_range(values))
    learnt = np.empty((2, values.shape[1]))
    for start in range(0, values.shape[1], SUMMED_COLUMNS):
        some = slice(start, start + SUMMED_COLUMNS)
        sums = exact_sums(np.ascontiguousarray(values[:, some]))
        learnt[:, some] = _standard(sums, max(n_rows, len(values)))
    return _usable(learnt[0].copy(), learnt[1])


def saved_scaling(learnt: dict[str, Any], width: int) -> tuple[np.ndarray, np.ndarray]:
    centres, scales = (shaped(learnt[name], name, "f8", width) for name in ("centres", "scales"))
    return within(centres, "centres"), within(scales, "scales", ulp(0))


def summarize_scaling(rows: Vectors, scale: str) -> Any:
    return (len(rows), exact_sums(rows.values)) if scale == "standard" else extremes(rows).values


def merge_scaling(summaries: Sequence[Any], scale: str) -> tuple[np.ndarray, np.ndarray]:
    """What `learn_scaling` gives for all the summarised rows."""
    if scale == "range":
        return learn_scaling(np.concatenate(summaries), scale)
    counts, sums = zip(*summaries, strict=True)
    return _usable(*_standard(np.array(sums, object).sum(axis=0), sum(counts)))


def _usable(centres: np.ndarray, scales: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return centres, np.where(scales > 0, scales, 1.0)  # A constant column is left unscaled.


def _standard(sums: Any, n: int) -> tuple[np.ndarray, np.ndarray]:
    means = [total / (n << UNIT_BITS) for total, _ in sums]
    # n² variance = n Σx² - (Σx)², which in whole numbers loses nothing to cancellation.
    deviations = [
        isqrt(n * squares - total * total << 128) / (n << UNIT_BITS + 64) for total, squares in sums
    ]
    return np.array(means), np.array(deviations)


def _range(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    low = column_extremes(values, np.minimum).astype(np.float64)
    with np.errstate(over="ignore"):
        return low, np.minimum(column_extremes(values, np.maximum) - low, np.finfo(np.float64).max)


def column_extremes(values: np.ndarray, choose: np.ufunc) -> np.ndarray:
    """NumPy is slow down narrow columns, so lay many rows side by side first."""
    n_rows, n_columns = values.shape
    abreast = min(n_rows, 1 + 2048 // n_columns)
    whole = n_rows - n_rows % abreast
    some = choose.reduce(values[:whole].reshape(-1, abreast * n_columns))
    return choose.reduce(np.concatenate([some.reshape(abreast, n_columns), values[whole:]]))
