"""A metric whose kernel is written in Cython."""

from typing import Any

from knnkit import Metric
from knnkit.records import Series
from knnkit_shapes._warping import Warping


class DynamicTimeWarping(Metric):
    """The least sum of absolute differences, when either series may dwell on any value.

    `penalty` is added for each step that only one of the two takes.
    """

    kinds = ("series",)
    releases_gil = True
    symmetric = True
    zero_on_identical = True

    def __init__(self, penalty: float = 0.0) -> None:
        self.penalty = penalty

    def check_options(self) -> None:
        is_valid = isinstance(self.penalty, int | float) and self.penalty >= 0
        self.require("penalty", is_valid, "a number of zero or more")

    def read(self, X: Any) -> Series:
        return Series.read(X)

    def scorer(self, queries: Series, rows: Series) -> Warping:
        return Warping(self, queries, rows)
