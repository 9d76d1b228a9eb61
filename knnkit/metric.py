"""The contract of a metric plugin. Built-in metrics use nothing else."""

from collections.abc import Callable
from copy import deepcopy
from functools import partial, wraps
from math import inf, isnan
from numbers import Real
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator

from knnkit import contract
from knnkit._core import Index, Scorer
from knnkit._python_scorer import BlockScan, BlockScorer, FunctionScorer
from knnkit.options import options_of, write
from knnkit.pivots import Pivots
from knnkit.records import Objects, Records, Vectors, kind_of
from knnkit.records.tables import as_table

PROPERTIES = ("symmetric", "zero_on_identical", "triangle_inequality")
_KNOWLEDGE_OF_THE_DISTANCE = {
    "index",
    "pairwise_index",
    "slope",
    "triangle_inequality",
    "greatest_distance",
}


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
    greatest_distance: float = inf  # Promised. A prediction need not search for the rows at it.
    most_neighbors: float = inf  # The largest k that it can search for.

    # Promises, which `knnkit.testing.check_metric` tests. False promises nothing.
    symmetric: bool = False
    zero_on_identical: bool = False
    triangle_inequality: bool = False  # Implies symmetry. Search prunes by it.

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        if "name" not in vars(cls):
            cls.name = cls.__name__
        if not contract.is_built_in(cls):
            cls._disown_built_in_search()
            contract.guard(cls)
        is_python = cls.pairwise is not Metric.pairwise and cls.scorer is Metric.scorer
        if is_python and cls.fit is not Metric.fit:
            cls.fit = _on_plain_records(cls.fit)  # type: ignore[method-assign]

    @classmethod
    def _disown_built_in_search(cls) -> None:
        """A built-in metric's scorer and index know only its own distance, not a subclass's."""

        def is_from_built_in(name: str) -> bool:
            owner = next(each for each in cls.__mro__ if name in vars(each))
            return owner is not Metric and contract.is_built_in(owner)

        if not is_from_built_in("scorer"):
            for name in filter(is_from_built_in, _KNOWLEDGE_OF_THE_DISTANCE):
                setattr(cls, name, getattr(Metric, name))
        elif "pairwise" in vars(cls):
            raise TypeError(
                f"{cls.__name__} defines pairwise, but inherits a compiled scorer that would be "
                "used instead. Make it a subclass of knnkit.Metric."
            )

    @classmethod
    def _get_param_names(cls) -> list[str]:
        return sorted(options_of(cls).defaults)  # type: ignore[arg-type]

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The options. One that `__init__` does not store under its own name is left out."""
        params = {
            name: getattr(self, name) for name in self._get_param_names() if hasattr(self, name)
        }
        for name, value in list(params.items()) if deep else ():
            if isinstance(value, BaseEstimator):
                params |= {f"{name}__{key}": each for key, each in value.get_params().items()}
        return params

    def __sklearn_clone__(self) -> Self:
        # Calling `__init__` again would lose whatever `get_params` cannot see.
        return deepcopy(self)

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
        """Learn from all the rows, and their labels if there are any.

        The rows come as they do to `pairwise`, or for a metric with a `scorer`, as encoded.
        """
        return self

    def scorer(self, queries: Any, rows: Any) -> Scorer:
        """A new scorer for one batch. This is called often, so it should not read the rows."""
        return BlockScorer(self, queries, rows)

    def index(self, rows: Any, algorithm: str) -> Index:
        """The index of the encoded rows, asked for once, at the first search."""
        scan = self._scan(rows)
        prunes = self.triangle_inequality and algorithm != "brute"
        return Pivots(self, rows, scan, algorithm) if prunes else scan

    def pairwise_index(self, rows: Any, n_queries: int) -> Index | None:
        """A filler: an index whose `fill`, with its building, is quicker here than the scorer."""
        return None

    def _scan(self, rows: Records) -> Index:
        if type(self).scorer is Metric.scorer:
            return BlockScan(len(rows), 50 * len(rows) + rows.nbytes)
        return Index(len(rows), (5 if self.releases_gil else 500) * len(rows) + rows.nbytes / 4)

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


class Adapter(Metric):
    """A metric made from a function of some kind, whose keyword arguments are the options."""

    def __init__(self, function: Any, name: str, options: dict[str, Any] | None = None) -> None:
        self.function, self.name, self.options = function, name, options or {}

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return dict(self.options)

    def set_params(self, **options: Any) -> Self:
        self.options = self.options | options
        return self

    def __deepcopy__(self, memo: Any) -> Self:
        """The function is shared: it may be huge, or have an identity."""
        copy = object.__new__(type(self))
        copy.__dict__.update(vars(self), options=deepcopy(self.options, memo))
        return copy

    def __repr__(self) -> str:
        return write(self.name, self.options)


class FunctionMetric(Adapter):
    """A function of two records, as the user passed them."""

    def read(self, X: Any) -> Records:
        return Objects.read(X)

    def scorer(self, queries: Objects, rows: Objects) -> Scorer:
        function = partial(self.function, **self.options) if self.options else self.function
        return FunctionScorer(self, queries, rows, function)


def _on_plain_records(fit: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(fit)
    def fit_plain(self: Metric, *arguments: Any, **keywords: Any) -> Any:
        plain = [_plain(each) if isinstance(each, Records) else each for each in arguments]
        return fit(self, *plain, **keywords)

    return fit_plain


def _plain(records: Records) -> Any:
    rows = records.to_python()
    return rows.copy() if isinstance(rows, list) else rows  # Sorting it must not move stored rows.


def is_number(value: Any) -> bool:
    """For checking options: a real number that is neither a bool, NaN nor too large for a float."""
    try:
        return isinstance(value, Real) and not isinstance(value, bool) and not isnan(value)
    except OverflowError:
        return False
