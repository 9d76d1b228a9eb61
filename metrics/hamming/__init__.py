"""The number of positions at which two records differ."""

from typing import Any

import numpy as np

from knnkit._core import Index, Scorer
from knnkit.metric import Metric
from knnkit.records import Records, Strings
from knnkit.records.categories import Categories, read_positions
from knnkit.registry import register_metric
from knnkit.simd import kernel


@register_metric("hamming")
class Hamming(Metric):
    """The count of differing positions in rows of categories, numbers or bits, or in strings.

    The excess of a longer string counts as different. `normalize` gives the fraction.
    """

    kinds = ("categories", "vectors", "strings")
    releases_gil = symmetric = zero_on_identical = True

    def __init__(self, *, normalize: bool = False) -> None:
        self.normalize = normalize

    @property
    def triangle_inequality(self) -> bool:  # type: ignore[override]
        return not self.normalize

    def check_options(self) -> None:
        self.require_flags("normalize")

    def read(self, X: Any) -> Records:
        return read_positions(X)

    def encode(self, records: Any, stored: Any = None) -> Strings:
        """A row of categories is the string of their codes."""
        if isinstance(records, Strings):
            return records
        return Strings(records.codes.ravel(), np.arange(len(records) + 1) * records.n_columns)

    def scorer(self, queries: Strings, rows: Strings) -> Scorer:
        return kernel(f"{__name__}._scorer").HammingScorer(queries, rows, self.normalize)

    def index(self, rows: Strings, algorithm: str) -> Index:
        if algorithm == "brute":
            return Index(len(rows), 5 * len(rows) + rows.nbytes / 16)
        return kernel(f"{__name__}._bitmaps").Bitmaps(rows, self.normalize)

    def as_field(self) -> Metric:
        return _EqualOrNot(normalize=True)

    def span(self, rows: Strings) -> float:
        return 1


class _EqualOrNot(Hamming):
    """Hamming on the columns of a mixed record, where a string is one category."""

    name = "hamming"

    def read(self, X: Any) -> Records:
        return Categories.read(X)

    def __repr__(self) -> str:
        return "Hamming()"
