"""Read y for a strategy: class numbers for a classifier, values for the rest."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.sparse import issparse

from knnkit import limits
from knnkit.metric import is_number
from knnkit.records._cells import narrowed, types_of
from knnkit.records.cells import (
    NUMBER_TYPES,
    are_all,
    find_missing,
    is_infinite,
    object_array,
    show,
)
from knnkit.records.distinct import in_array
from knnkit.records.frames import shared_texts
from knnkit.records.tables import ROW_TYPES, as_table, unmasked
from knnkit.strategies import Strategy

MOST_UNASKED_CLASSES = 50  # More distinct numbers than this may be amounts rather than classes.


@dataclass(frozen=True)
class Target:
    """One column of y. With `classes`, the values are positions in it."""

    values: np.ndarray
    classes: np.ndarray | None = None
    class_weights: np.ndarray | None = None

    def column(self) -> np.ndarray:
        return self.values if self.classes is None else self.classes[self.values]

    def count_rows(self) -> np.ndarray:
        """In each class, if there are any."""
        return np.empty(0, np.intp) if self.classes is None else np.bincount(self.values)


def read_columns(y: Any, n_rows: int) -> tuple[list[np.ndarray], bool]:
    """Copies of y's columns, each of the type given, and whether y is flat."""
    if issparse(y):
        raise TypeError("y is a sparse matrix. Pass y.toarray().")
    if isinstance(y, str | bytes | Mapping | set | frozenset) or not (
        hasattr(y, "__iter__") or hasattr(y, "__array__")
    ):
        raise TypeError(f"y is {show(y)}. Pass a list or an array with one target for each row.")
    limits.check_input(y, "y")
    if not hasattr(y, "__array__") and not isinstance(y, list):
        y = limits.listed(y, "y")
    y = y if (texts := shared_texts(y)) is None else texts
    table = as_table(y)
    if table is not None:
        columns = [table.column(label) for label in table.labels]
    else:
        columns = [object_array(y) if isinstance(y, list) else unmasked(y)]
    if isinstance(y, list):
        columns = [_narrowed(column) for column in columns]
    if not columns or columns[0].ndim != 1:
        raise ValueError("y must be one column or a table of columns. Reshape it.")
    if len(columns[0]) != n_rows:
        raise ValueError(
            f"Found inconsistent numbers of samples: X has {n_rows} rows and y has "
            f"{len(columns[0])}. Give one target for each row."
        )
    for column in columns:
        _check_usable(column)
    return [column.copy() for column in columns], table is None


def stack_columns(columns: list[np.ndarray], flat: bool) -> np.ndarray:
    """Columns in the shape of y, without turning one column's numbers into another's text."""
    if flat:
        return columns[0]
    same_kind = len({column.dtype.kind for column in columns}) == 1
    return np.stack([column if same_kind else column.astype(object) for column in columns], 1)


def join_columns(columns: Sequence[np.ndarray]) -> np.ndarray:
    """Batches of one column end to end, in a type that changes none of their values."""
    if len({column.dtype.kind for column in columns}) == 1:
        return np.concatenate(columns)
    # As Python objects, dates with nanoseconds would be integers.
    cells = [list(column) if column.dtype.kind in "Mm" else column.tolist() for column in columns]
    return _narrowed(object_array([cell for each in cells for cell in each]))


def read_target(values: np.ndarray, strategy: Strategy, asked: bool, class_weight: Any) -> Target:
    """`asked` says whether the user named the strategy."""
    if strategy.classifies:
        classes, numbers = number_classes(values)
        _check_classes(classes, asked)
        return Target(numbers, classes, class_weights(class_weight, classes, numbers))
    if class_weight is not None:
        raise ValueError('class_weight multiplies votes. Leave it out, or use strategy="vote".')
    if not strategy.needs_numbers:
        return Target(values)
    if values.dtype.kind not in "biuf":
        for row, value in enumerate(values):
            if not isinstance(value, NUMBER_TYPES) or isinstance(value, np.timedelta64):
                raise ValueError(
                    f"y has {show(value)} at row {row}, but the strategy averages numbers. "
                    'Convert it, or use strategy="vote" for labels.'
                )
    return Target(values.astype(np.float64, copy=False))


def _narrowed(values: np.ndarray) -> np.ndarray:
    """Python numbers as an array of numbers, where that changes none of them."""
    values = narrowed(values)
    if values.dtype == object and are_all(values, NUMBER_TYPES):
        numbers = np.array(items := values.tolist())
        if numbers.dtype.kind != "f" or numbers.tolist() == items:
            return numbers
    return values


def _check_usable(values: np.ndarray) -> None:
    if values.dtype.kind == "c":
        raise ValueError("Complex data not supported in y. Pass real numbers or labels.")
    unusable = find_missing(values)
    if values.dtype.kind == "f":
        unusable |= np.isinf(values)
    elif values.dtype == object and not (types := types_of(values)) <= {str, int, bool}:
        if any(issubclass(found, ROW_TYPES) for found in types):
            raise ValueError("y has rows of unequal length. Give each row the same targets.")
        unusable |= np.fromiter(map(is_infinite, values), bool, len(values))
    if unusable.any():
        row = unusable.argmax()
        raise ValueError(
            f"Input y contains NaN, a missing value or an infinity: {show(values[row])} at row "
            f"{row}. Drop that row, or give it a target."
        )


def number_classes(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    if values.dtype.kind in "iu" and values.min() >= 0 and values.max() < len(values):
        present = np.bincount(values.astype(np.intp, copy=False)) > 0  # Faster than sorting.
        return np.flatnonzero(present).astype(values.dtype), (present.cumsum() - 1)[values]
    if values.dtype.kind not in "OUT":
        return np.unique(values, return_inverse=True)
    try:
        distinct, numbers = in_array(values)
    except TypeError as error:
        raise TypeError(f"Labels must be hashable, but y has an {error}. Use text.") from None
    labels = distinct.tolist()
    try:
        order = sorted(range(len(labels)), key=labels.__getitem__)
    except TypeError:  # Labels of several types, or with no order.
        order = sorted(range(len(labels)), key=lambda number: repr(labels[number]))
    ranks = np.empty(len(labels), np.intp)
    ranks[order] = np.arange(len(labels))
    return distinct[order].astype(values.dtype, copy=False), ranks[numbers]


def _check_classes(classes: np.ndarray, asked: bool) -> None:
    if classes.dtype.kind not in "iufO":
        return
    if classes.dtype == object and not are_all(classes, NUMBER_TYPES):
        return
    fractions = classes[classes % 1 != 0] if classes.dtype.kind in "fO" else classes[:0]
    if len(fractions):
        raise ValueError(
            f"Unknown label type: y is continuous, with fractions such as {show(fractions[0])}. "
            'Pass strategy="mean" or "median" to predict amounts; for strategy="vote", give '
            "the labels as text."
        )
    if not asked and len(classes) > MOST_UNASKED_CLASSES:
        raise ValueError(
            f"y has {len(classes)} distinct numbers, which may be amounts or classes. Pass "
            'strategy="mean" to predict amounts, or strategy="vote" to choose among them.'
        )


def class_weights(
    given: Any, classes: np.ndarray, numbers: np.ndarray, counts: np.ndarray | None = None
) -> np.ndarray | None:
    """Each class number stands for one row, or for its count of rows."""
    if given is None:
        return None
    if isinstance(given, str) and given == "balanced":
        totals = np.bincount(numbers, counts)
        return totals.sum() / (len(classes) * totals)
    if not isinstance(given, Mapping) or not all(
        is_number(weight) and 0 <= weight < np.inf for weight in given.values()
    ):
        raise ValueError(
            f'class_weight={show(given)} is not valid. Give "balanced", or a dict from label to '
            "a weight of zero or more."
        )
    labels = classes.tolist()
    unknown, unweighted = given.keys() - labels, set(labels) - given.keys()
    # A fold may lack a rare class, so an unknown label alone is not a mistake.
    if unknown and unweighted:
        raise ValueError(
            f"class_weight names {show(list(unknown))}, which y does not have, and leaves out "
            f"{show(list(unweighted))}. Use the labels as they are in y."
        )
    return np.array([given.get(label, 1) for label in labels], np.float64)
