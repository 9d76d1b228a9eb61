"""Dates and durations, which each container holds in a form of its own."""

from datetime import date, datetime, timedelta
from typing import Any

import numpy as np

from knnkit.records.cells import show

TIME_TYPES = (date, timedelta, np.datetime64, np.timedelta64)

_EPOCH = datetime(1970, 1, 1)
_MICROSECOND = timedelta(microseconds=1)


def plain_time(value: Any) -> Any:
    """One form for equal times: a timedelta, or a datetime in UTC, or NumPy's for nanoseconds."""
    if hasattr(value, "to_numpy"):  # pandas' Timestamp and Timedelta.
        value = value.to_numpy()
    if isinstance(value, np.datetime64 | np.timedelta64):
        coarse = value.astype(f"{value.dtype.kind}8[us]")
        plain = coarse.item()
        return plain if coarse == value and not isinstance(plain, int) else value
    if isinstance(value, datetime):
        return value.replace(tzinfo=None) - (value.utcoffset() or timedelta())
    return datetime(value.year, value.month, value.day) if isinstance(value, date) else value


def microseconds(cells: np.ndarray) -> np.ndarray:
    """Dates and durations as numbers, for a vector metric."""
    if cells.dtype.kind in "Mm":
        origin = np.datetime64(0, "D") if cells.dtype.kind == "M" else np.timedelta64(0, "D")
        return np.asarray((cells - origin) / np.timedelta64(1, "us"))
    return np.array([_microseconds(cell, row) for row, cell in enumerate(cells)], np.float64)


def _microseconds(cell: Any, row: int) -> float:
    if not isinstance(cell, TIME_TYPES):
        raise TypeError(
            f"it held dates or durations at fit, but row {row} has {show(cell)}. Convert that, "
            "for example with pandas.to_datetime."
        )
    time = plain_time(cell)
    if isinstance(time, np.generic):
        return float(microseconds(np.array([time]))[0])
    return (time - _EPOCH if isinstance(time, datetime) else time) / _MICROSECOND
