"""Single values: which are missing or numbers, and how errors point at them."""

import reprlib
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np

from knnkit.records._cells import mark_missing, types_of

NUMBER_TYPES = (Real, Decimal, np.bool_)
FLOAT_TYPES = (float, np.floating, Decimal)
EXACT_INTEGERS = 2**53


def is_missing(value: Any) -> bool:
    """None, NaN, NaT and pandas' NA."""
    if isinstance(value, (*FLOAT_TYPES, np.datetime64, np.timedelta64)):
        return bool(value != value)
    return value is None or type(value).__name__ in ("NAType", "NaTType", "MaskedConstant")


def is_infinite(value: Any) -> bool:
    return isinstance(value, FLOAT_TYPES) and abs(value) == np.inf


def find_missing(values: np.ndarray) -> np.ndarray:
    """A mask of the missing values in a column."""
    return np.asarray(
        mark_missing(values, is_missing) if values.dtype == object else values != values
    )


def are_all(values: Any, types: Any) -> bool:
    """Whether the objects of a list or an array are all of these types."""
    return all(issubclass(found, types) for found in types_of(values))


def are_exact(values: np.ndarray) -> bool:
    """Whether all are finite, and so small that float64 has every whole number among them."""
    low, high = float(values.min(initial=0)), float(values.max(initial=0))
    return low > -EXACT_INTEGERS and high < EXACT_INTEGERS


def check_whole(values: np.ndarray, where: str) -> None:
    """Refuse finite numbers that differ, but are so large that float64 cannot tell them apart."""
    if values.dtype.kind == "f":
        return
    large = values[np.abs(values.astype(np.float64)) >= EXACT_INTEGERS]
    # NumPy's integers would be rounded in a comparison with a float.
    exact = {int(value) for value in large} if large.dtype == object else np.unique(large)
    if len(np.unique(large.astype(np.float64))) < len(exact):
        raise ValueError(
            f"{where} has whole numbers beyond 2**53 that float64 cannot tell apart. Subtract "
            "one offset from the rows and the queries, or use a larger unit."
        )


def object_array(values: list[Any]) -> np.ndarray:
    """One dimension of objects, even where they are sequences of equal length."""
    return np.fromiter(values, object, len(values))


def place(row: int, column: Hashable | None = None) -> str:
    return f"row {row}" if column is None else f"row {row}, column {column!r}"


def show(value: Any) -> str:
    """A short form of a value, for an error message."""
    return reprlib.repr(value.item() if isinstance(value, np.generic) else value)


@contextmanager
def located(where: str) -> Iterator[None]:
    """Start the message of a reader's error with which part of the input it was reading."""
    try:
        yield
    except (TypeError, ValueError) as error:
        kind = TypeError if isinstance(error, TypeError) else ValueError
        raise kind(f"{where} {error}") from error


def unusable(value: Any, row: int, column: Hashable | None = None) -> ValueError:
    """The error for a missing or infinite value."""
    if is_missing(value):
        shown = "NaN" if isinstance(value, FLOAT_TYPES) else str(value)
        return ValueError(
            f"X has a missing value ({shown}) at {place(row, column)}. Fill it in or drop the "
            'row; in a table, metric="mixed" accepts missing values.'
        )
    return ValueError(
        f"X has an infinity, or a number too large for float64, at {place(row, column)}. "
        "Replace it or drop the row."
    )
