"""The coordinates in which screens see vectors. They decide speed, never results."""

from math import inf
from typing import NamedTuple

import numpy as np

from knnkit.metrics.vectors.geometry import Geometry

SURVEYED_ROWS = 64
GRID_EDGE = 127


class Frame(NamedTuple):
    """The geometry's points, moved to (point - origin) * factors, where most fit a grid of bytes.

    The p-norm of a gap here is at most `unit` times the geometry's.
    """

    geometry: Geometry
    p: float
    origin: np.ndarray
    factors: np.ndarray
    unit: float
    wide: np.ndarray  # The columns that would coarsen the grid for the rest, and stay floats.
    blank: np.ndarray  # Those that seldom leave the origin. One float holds their norm.
    narrow: np.ndarray  # The others, which become bytes.
    typical_length: float  # Of a point without its wide columns.


def screened_norm(p: float) -> float:
    """No norm is less than the largest gap, and those of a high order are not much more."""
    return inf if p > 32 else float(p)


def spread_rows(n_rows: int, count: int) -> np.ndarray:
    """One row from each of `count` equal stretches, out of step with any period in the data."""
    stretches = np.arange(count)
    return ((stretches + stretches * 0.6180339887 % 1) * (n_rows / count)).astype(np.int32)


@np.errstate(over="ignore", under="ignore")
def survey(geometry: Geometry, values: np.ndarray) -> Frame:
    """Fit a frame to a few rows, by ranks, which outliers do not move."""
    sample = geometry.place(values[spread_rows(len(values), SURVEYED_ROWS)])
    divisors = np.ones(sample.shape[1]) if geometry.scales is None else geometry.scales
    columns = sample.T.copy()
    columns.sort()
    origin = columns[:, SURVEYED_ROWS // 2].astype(np.float64)
    is_wide = _find_wide((columns[:, -6].astype(np.float64) - columns[:, 5]) / divisors)
    offsets = sample - origin
    np.abs(offsets, out=offsets)
    if geometry.scales is not None:
        offsets /= divisors
    # The wide columns must stay well inside the box that points are clamped to.
    least_edge = max(_usual_extent(offsets[:, is_wide]) * 1e-8, 1e-290)
    offsets[:, is_wide] = 0
    is_blank = _find_blank(offsets) & ~is_wide
    unit = GRID_EDGE / max(1.5 * _usual_extent(offsets), least_edge)
    factors = np.minimum(unit / divisors, 1e300)
    factors[factors < 1e-300] = 0  # Any smaller factor is safe, and these have lost digits.
    offsets *= unit
    squares = np.sort(np.einsum("ij,ij->i", offsets, offsets))
    wide, blank, narrow = map(np.flatnonzero, (is_wide, is_blank, ~(is_wide | is_blank)))
    length = min(squares[SURVEYED_ROWS // 2] ** 0.5, 1e6)
    p = screened_norm(geometry.p)
    return Frame(geometry, p, origin, factors, unit, wide, blank, narrow, length)


def _find_wide(widths: np.ndarray) -> np.ndarray:
    """An eighth of the columns at most, and one more."""
    ordinary = np.sort(widths)[::-1][min(len(widths) // 8 + 1, len(widths) - 1)]
    return widths > 4 * ordinary


def _find_blank(offsets: np.ndarray) -> np.ndarray:
    counts = (offsets > 0).sum(axis=0)
    # Columns seen to move once tell how often the unseen ones move, as in Good-Turing smoothing.
    is_worthwhile = (counts == 1).sum() < counts.sum() / 100 and (counts == 0).sum() >= 8
    return (counts == 0) & is_worthwhile


def _usual_extent(offsets: np.ndarray) -> float:
    extents = np.sort(offsets.max(axis=1, initial=0))
    return min(float(extents[SURVEYED_ROWS * 3 // 4] or extents[-1]), 1e300)
