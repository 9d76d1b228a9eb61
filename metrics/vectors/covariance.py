"""Learn the matrix that whitens the rows, to the same bits for any order of them."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from knnkit import memory
from knnkit.records.joining import extremes
from knnkit.sharding import Shards

# A value becomes three digits of at most 2 ** 16 in size. Sums of their products are whole
# numbers that float64 holds for a block and int64 for any number of rows, so they are exact.
N_DIGITS = 3
BASE = 1 << 17
BLOCK_VALUES = 1 << 14
FEWEST_BLOCK_ROWS = 1024
PAIR_BYTES = 300  # At the peak, for each two columns.

# A column with less than this share of its variance unexplained follows from the others.
DEPENDENT = 1e-10


class Whitening(NamedTuple):
    """matrix @ ((row - centres) / scales) has no mean, and the identity for its covariance."""

    centres: np.ndarray
    scales: np.ndarray
    matrix: np.ndarray


def learn_whitening(values: np.ndarray) -> Whitening:
    """Directions in which the rows do not vary are left unscaled, as a constant column is."""
    frame = _frame(values)
    return _whitening(len(values), *_exact_moments(values, *frame), *frame)


def learn_whitening_of_shards(shards: Shards) -> Whitening:
    frame = _frame(np.vstack([each.values for each in shards.map(extremes)]))
    n, sums, products = shards.fold(
        lambda rows: (len(rows), *_exact_moments(rows.values, *frame)),
        lambda moments: tuple(map(sum, zip(*moments, strict=True))),
    )
    return _whitening(n, sums, products, *frame)


def _frame(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The middles and units that bring every column into [-1, 1]."""
    low, high = values.min(axis=0).astype(np.float64), values.max(axis=0).astype(np.float64)
    middles = np.clip(low / 2 + high / 2, low, high)
    units = np.maximum(high - middles, middles - low)
    units[units == 0] = 1
    return middles, units


def _whitening(
    n: int, sums: np.ndarray, products: np.ndarray, middles: np.ndarray, units: np.ndarray
) -> Whitening:
    one = BASE**N_DIGITS // 2
    # In whole numbers, this loses nothing to cancellation.
    covariance = (n * products - np.outer(sums, sums)).astype(np.float64)
    covariance /= float(one * one * n * max(n - 1, 1))
    deviations = np.sqrt(covariance.diagonal())
    deviations[deviations == 0] = 1
    with np.errstate(over="ignore", under="ignore"):
        scales = np.clip(units * deviations, 5e-324, np.finfo(np.float64).max)
    centres = middles + units * (sums / (one * n)).astype(np.float64)
    return Whitening(centres, scales, _decorrelate(covariance / np.outer(deviations, deviations)))


def _exact_moments(
    values: np.ndarray, middles: np.ndarray, units: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Python integers: the sums and sums of products of (values - middles) / units."""
    n_columns = values.shape[1]
    memory.require_room(
        f"Learning the covariance of {n_columns:,} columns",
        PAIR_BYTES * n_columns**2,
        'Reduce the columns first, as with PCA, or use euclidean with scale="standard"',
    )
    step = max(BLOCK_VALUES // n_columns, FEWEST_BLOCK_ROWS)
    totals = np.zeros((N_DIGITS * n_columns + 1,) * 2, np.int64)
    room = np.ones((len(totals), min(step, len(values))))  # The last row stays 1, to give the sums.
    for start in range(0, len(values), step):
        rest = np.array(values[start : start + step].T, np.float64, order="C")
        rest -= middles[:, None]
        rest /= units[:, None]
        digits = room[:, : rest.shape[1]]
        for place in range(N_DIGITS):
            rest *= BASE if place else BASE // 2
            rest -= np.rint(rest, out=digits[place * n_columns : (place + 1) * n_columns])
        totals += (digits @ digits.T).astype(np.int64)
    blocks = totals[:-1, :-1].reshape(N_DIGITS, n_columns, N_DIGITS, n_columns)
    sums = _joined(totals[-1, :-1].reshape(N_DIGITS, n_columns))
    return sums, _joined(_joined(block.swapaxes(0, 1)) for block in blocks)


def _joined(digits: Iterable[np.ndarray]) -> np.ndarray:
    """Python integers, from their digits."""
    whole: Any = 0
    for digit in digits:
        whole *= BASE
        whole += digit.astype(object, copy=False)
    return whole


def _decorrelate(correlation: np.ndarray) -> np.ndarray:
    """The inverse of a pivoted Cholesky factor. LAPACK's bits would depend on its threads."""
    matrix = np.eye(len(correlation))
    left = np.arange(len(correlation))  # Each has become its residual from those that are done.
    while len(left) and correlation.diagonal().max() > DEPENDENT:
        pivot = correlation.diagonal().argmax()
        deviation = np.sqrt(correlation[pivot, pivot])
        done, others = left[pivot], np.arange(len(left)) != pivot
        loadings, left = correlation[pivot, others] / deviation, left[others]
        matrix[done] /= deviation
        matrix[left] -= np.outer(loadings, matrix[done])
        correlation = correlation[others][:, others] - np.outer(loadings, loadings)
    return matrix
