"""What a model is to predict, as its first fit settled it."""

from collections.abc import Sequence
from copy import copy, deepcopy
from typing import Any, NamedTuple, Self

import numpy as np

from knnkit import ragged
from knnkit.strategies import Strategy, find_strategy
from knnkit.targets import Target, class_weights, join_columns, read_target


class Task(NamedTuple):
    """How y is read. `asked` says whether the user named the strategy."""

    strategy: Strategy
    asked: bool
    class_weight: Any
    flat: bool

    @classmethod
    def of(cls, strategy: Any, class_weight: Any, flat: bool) -> Self:
        """From copies of the estimator's parameters, which have been checked."""
        found = find_strategy(deepcopy(strategy))
        assert found is not None
        return cls(found, strategy is not None, copy(class_weight), flat)

    def read(self, column: np.ndarray) -> Target:
        return read_target(column, self.strategy, self.asked, self.class_weight)

    def unite(
        self, parts: Sequence[Target], counts: Sequence[np.ndarray]
    ) -> tuple[Target, list[np.ndarray] | None]:
        """One column's target with only its first row, and where each part's classes are in its.

        `counts` are each part's rows in each of its classes.
        """
        if not self.strategy.classifies:
            return self.read(join_columns([part.values[:1] for part in parts])[:1]), None
        labels = [part.classes for part in parts if part.classes is not None]
        target = read_target(join_columns(labels), self.strategy, self.asked, None)
        classes, numbers = target.classes, target.values
        assert classes is not None
        weights = class_weights(self.class_weight, classes, numbers, np.concatenate(counts))
        places = ragged.split(ragged.offsets_of(np.array([*map(len, labels)])), numbers)
        return Target(numbers[:1], classes, weights), places

    def fallbacks(self, fallback: Any, n_columns: int) -> list[Any]:
        """One for each column of y."""
        if self.flat or not isinstance(fallback, list | tuple | np.ndarray):
            return [fallback] * n_columns
        if len(fallback) != n_columns:
            raise ValueError(f"fallback has {len(fallback)} values. Give 1 or {n_columns}.")
        return list(fallback)


def require_task(task: Task | None) -> Task:
    if task is None:
        raise ValueError("This model was fitted without y, so it only searches. Call fit(X, y).")
    return task


def require_classes(task: Task | None) -> None:
    if task is None or not task.strategy.classifies:
        raise AttributeError("classes_ exists only for a vote that was fitted with labels.")
