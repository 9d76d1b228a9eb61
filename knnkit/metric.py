"""The contract of a metric plugin. Built-in metrics use nothing else."""

from collections.abc import Callable, Collection
from numbers import Real
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator

from knnkit._core import Index, Scorer
from knnkit._python_scorer import PythonScorer
from knnkit.records import Objects, Records, Vectors, kind_of
from knnkit.records.cells import show
from knnkit.records.tables import as_table


class Metric(BaseEstimator):
    """A distance between records.

    A subclass written in Python needs only `pairwise`. A compiled one gives a `scorer` instead,
    and may add an `index`. Options are arguments of `__init__`, stored under their own names.

    >>> class Squared(Metric):
    ...     def pairwise(self, queries, rows):
    ...         return ((queries[:, None] - rows[None]) ** 2).sum(axis=2)
    >>> from knnkit import distance
    >>> distance([0, 0], [3, 4], Squared())
    25.0
    """

    name: str = "Metric"
    kinds: ClassVar[tuple[str, ...]] = ()  # The kinds of record that it takes; none means any.
    releases_gil: bool = False  # Only then is it run on several threads.
    tells_rows_apart: bool = False  # If so, identical rows are not grouped, and keep their numbers.
    needs_labels: bool = False  # Whether it cannot be fitted without y.
    is_exact: bool = True  # Whether a search finds the rows that its distances rank first.

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        if "name" not in vars(cls):
            cls.name = cls.__name__

    def pairwise(self, queries: Any, rows: Any) -> Any:
        """A matrix of len(queries) x len(rows). Vectors come as float64 arrays, others as lists."""
        raise TypeError(f"The metric {self.name} must define pairwise(queries, rows).")

    def check_options(self) -> None:
        """Raise ValueError or TypeError if an option has a value that it cannot take."""

    def read(self, X: Any) -> Records:
        """The rows to store. The result reads the queries."""
        is_matrix = kind_of(X) == "vectors" and as_table(X) is not None
        return (Vectors if is_matrix else Objects).read(X)

    def encode(self, records: Records, stored: Any = None) -> Records:
        """Records in the form that `fit`, `scorer` and `index` take.

        For queries, `stored` is the stored rows as this method encoded them.
        """
        return records

    def fit(self, X: Any, y: np.ndarray | None = None) -> Self:
        """Learn from all the encoded rows, and their labels if there are any."""
        return self

    def scorer(self, queries: Any, rows: Any) -> Scorer:
        """A new scorer for one batch. This is called often, so it should not read the rows."""
        return PythonScorer(self._checked_pairwise, queries, rows)

    def index(self, rows: Any, algorithm: str) -> Index:
        """The index of the encoded rows, asked for once, at the first search."""
        return Index(len(rows), rows.nbytes)

    def as_field(self) -> "Metric":
        """The variant of this metric to use on one column of a mixed record."""
        return self

    def span(self, rows: Any) -> float:
        """The distance at which two fields count as wholly different.

        By default it is how far the stored values spread, but at least 1, so that a metric
        which stays within [0, 1] is used as it is.
        """
        texts = [repr(record) for record in rows.to_python()]
        distances = np.zeros((1, len(rows)))
        for _ in range(2):  # From any value to the farthest, and on to the farthest from that.
            # Choosing among equals by their text keeps the row order out of it.
            end = min(np.flatnonzero(distances == distances.max()), key=texts.__getitem__)
            self.scorer(rows.take(slice(end, end + 1)), rows).fill(distances)
        return float(distances.max(initial=1, where=distances < np.inf))

    def slope(self, rows: Any) -> float | None:
        """If the rows are single numbers and distances are in proportion to gaps, the factor."""
        return None

    def left_out(self, records: Records) -> Records:
        """The stored rows as queries for leave-one-out. See `tells_rows_apart`."""
        return records

    def explain(self, query: Any, rows: Any) -> list[Any] | None:
        """For `Neighbors.explain`: why each of a few encoded rows is as far as it is from a query.

        For each row give a short text, or a dict from column to its part of the distance.
        """
        return None

    def _checked_pairwise(self, queries: Records, rows: Records) -> np.ndarray:
        left, right = queries.to_python(), rows.to_python()
        result = self.pairwise(left, right)
        try:
            matrix = np.asarray(result)
            if matrix.dtype.kind not in "biufO":
                raise TypeError
            matrix = np.ascontiguousarray(matrix, np.float64)
        except (TypeError, ValueError):
            raise TypeError(
                f"The metric {self.name} returned {show(result)}. Return real numbers."
            ) from None
        if matrix.shape != (len(left), len(right)):
            raise ValueError(
                f"The metric {self.name} returned the shape {matrix.shape} for {len(left)} "
                f"queries and {len(right)} rows. Return one number for each pair."
            )
        if not (matrix >= 0).all():
            query, row = np.argwhere(~(matrix >= 0))[0]
            raise ValueError(
                f"The metric {self.name} returned {show(np.asarray(result)[query, row])} for "
                f"{show(left[query])} and {show(right[row])}. Return a distance of zero or more."
            )
        return matrix + 0.0  # Turns -0.0 into 0.0.

    def require(self, option: str, valid: bool, expected: str) -> None:
        """For `check_options`: refuse the option's value unless it is valid."""
        if not valid:
            raise ValueError(
                f"The option {option}={getattr(self, option)!r} of the metric {self.name} is not "
                f"valid. Give {expected}."
            )

    def require_flags(self, *options: str) -> None:
        for option in options:
            self.require(
                option, isinstance(getattr(self, option), bool | np.bool_), "True or False"
            )


class FunctionMetric(Metric):
    """A function of two records, as the user passed them."""

    def __init__(self, function: Callable[[Any, Any], float], name: str) -> None:
        self.function, self.name = function, name

    def read(self, X: Any) -> Records:
        return Objects.read(X)

    def pairwise(self, queries: Collection[Any], rows: Collection[Any]) -> list[list[float]]:
        function = self.function
        return [[function(query, row) for row in rows] for query in queries]

    def __repr__(self) -> str:
        return self.name


def is_number(value: Any) -> bool:
    """For checking options: a real number that is neither a bool nor NaN."""
    return isinstance(value, Real) and not isinstance(value, bool) and value == value
