"""The records and targets of a comparison, read once, and the parts of them that folds use."""

from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from scipy.sparse import issparse, vstack

from knnkit import limits, parameters
from knnkit.records.cells import FLOAT_TYPES, show
from knnkit.records.sparse import read_sparse
from knnkit.records.tables import Table, as_list, as_table, check_batch, named_table
from knnkit.strategies import BY_NAME, Strategy, find_strategy
from knnkit.targets import join_columns, read_columns, read_target, stack_columns


class Problem:
    """Rows are numbered through X, and then through the queries of `test` if there are any."""

    def __init__(self, X: Any, y: Any, test: Any, strategy: Any) -> None:
        parameters.check(strategy=strategy)
        self.X = _owned(X)
        self.n_rows = _count(self.X)
        if self.n_rows < (2 if test is None else 1):
            raise ValueError(f"X has {self.n_rows} rows, which is too few to compare. Pass more.")
        columns, self.flat = read_columns(y, self.n_rows)
        self.strategy = _choose_strategy(columns) if strategy is None else strategy
        self.queries = None
        if test is not None:
            self.queries, answers = _read_test(test, len(columns))
            columns = [join_columns(pair) for pair in zip(columns, answers, strict=True)]
        found = find_strategy(self.strategy)
        assert found is not None
        self.classifies = found.classifies
        self.has_probabilities = found.classifies and hasattr(found, "predict_proba")
        self.targets = [read_target(column, found, True, None) for column in columns]
        self.has_one_label = found.classifies and len(columns) == 1
        self.y = stack_columns(columns, self.flat)

    @property
    def has_amounts(self) -> bool:
        return not self.classifies and all(t.values.dtype.kind in "biuf" for t in self.targets)

    def records(self, rows: np.ndarray) -> Any:
        """Some rows of X, or some of the test queries, in the container that they came in."""
        if rows[0] < self.n_rows:
            return _take(self.X, rows)
        return _take(self.queries, rows - self.n_rows)

    def all_records(self) -> Any:
        """X and the test queries as one batch."""
        X, queries = self.X, self.queries
        if queries is None:
            return X
        if issparse(X) or issparse(queries):
            return vstack([X, queries])
        if isinstance(X, np.ndarray) and isinstance(queries, np.ndarray):
            return np.concatenate([X, queries])
        ours, theirs = as_table(X), as_table(queries)
        if ours is None or theirs is None or (isinstance(X, list) and isinstance(queries, list)):
            return as_list(X, "records") + as_list(queries, "records")
        labels = ours.labels if ours.names and theirs.names else theirs.labels
        columns = {
            label: join_columns([ours.column(label), theirs.column(other)])
            for label, other in zip(ours.labels, labels, strict=True)
        }
        return Table(columns, ours.labels)


def _choose_strategy(columns: list[np.ndarray]) -> str | Strategy:
    """A vote where `Neighbors` would vote, and else the mean of floats."""
    try:
        for column in columns:
            read_target(column, BY_NAME[None], False, None)
    except ValueError:
        if not any(isinstance(value, FLOAT_TYPES) for column in columns for value in column):
            raise
        return "mean"
    return "vote"


def _read_test(test: Any, n_columns: int) -> tuple[Any, list[np.ndarray]]:
    if not isinstance(test, tuple | list) or len(test) != 2:
        raise TypeError(f"test={show(test)} is not valid. Give a pair: (queries, answers).")
    try:
        queries = _owned(test[0])
        answers, _ = read_columns(test[1], _count(queries))
    except (TypeError, ValueError) as error:
        raise type(error)(f"In test: {error}") from None
    if not _count(queries) or len(answers) != n_columns:
        raise ValueError(
            f"test has {_count(queries)} queries and {len(answers)} columns of answers. Give at "
            f"least one query, and {n_columns} columns as y has."
        )
    return queries, answers


def _owned(X: Any) -> Any:
    """A copy that rows can be taken from. Reports are made later, when X may have changed."""
    check_batch(X)
    limits.check_input(X)
    if issparse(X):
        return read_sparse(X)
    if isinstance(X, np.ndarray):
        return X.copy()
    if named_table(X) is not None:
        return _take(X, np.arange(len(X)))
    return np.array(X) if getattr(X, "ndim", 1) > 1 else list(as_list(X, "records"))


def _count(X: Any) -> int:
    return int(X.shape[0]) if issparse(X) else len(X)


def _take(X: Any, rows: np.ndarray) -> Any:
    if isinstance(X, list | tuple):
        return [X[row] for row in rows.tolist()]
    if isinstance(X, np.ndarray) or issparse(X):
        return X[rows]
    return nw.from_native(X, eager_only=True)[rows].to_native()
