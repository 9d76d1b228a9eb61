"""The number of positions at which two records differ."""

from functools import partial
from math import inf
from typing import Any

import numpy as np

from knnkit._core import Index, Scorer
from knnkit.metric import Metric
from knnkit.metrics.hamming.flags import Flags
from knnkit.metrics.hamming.letters import Letters
from knnkit.metrics.overlaps.deferred import Deferred
from knnkit.metrics.overlaps.postings import INDEX, Postings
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
    _n_columns: float = inf  # Of the stored rows, unless they are strings.

    def __init__(self, *, normalize: bool = False) -> None:
        self.normalize = normalize

    @property
    def triangle_inequality(self) -> bool:  # type: ignore[override]
        return not self.normalize

    @property
    def greatest_distance(self) -> float:  # type: ignore[override]
        return 1.0 if self.normalize else self._n_columns

    def check_options(self) -> None:
        self.require_flags("normalize")

    def read(self, X: Any) -> Records:
        return read_positions(X)

    def encode(self, records: Any, stored: Any = None) -> Strings | Flags:
        """A row of categories is the string of their codes, or bits if those are all 0 or 1."""
        if stored is None:
            self._n_columns = inf if isinstance(records, Strings) else float(records.n_columns)
        if isinstance(records, Strings):
            return records
        if Flags.suit(records) if stored is None else isinstance(stored, Flags):
            return Flags.of(records, stored is None)
        return Strings(records.codes.ravel(), np.arange(len(records) + 1) * records.n_columns)

    def scorer(self, queries: Any, rows: Strings | Flags) -> Scorer:
        scorers = kernel(f"{__name__}._scorers")
        scorer = scorers.FlagScorer if isinstance(rows, Flags) else scorers.LetterScorer
        return scorer(queries, rows, self.normalize)

    def index(self, rows: Strings | Flags, algorithm: str) -> Index:
        cost = 3 * len(rows) + rows.nbytes / 32
        return Deferred(len(rows), cost, algorithm, partial(self._inverted_index, rows))

    def _inverted_index(self, rows: Strings | Flags, n_threads: int) -> Index:
        if isinstance(rows, Strings):
            return Letters(rows, self.normalize, n_threads)
        divisor = len(rows.vocabulary) if self.normalize else 1
        return kernel(INDEX).DifferenceIndex(Postings.of_sets(rows, n_threads), divisor, True)

    def as_field(self) -> Metric:
        return _EqualOrNot(normalize=True)

    def span(self, rows: Strings | Flags) -> float:
        return 1


class _EqualOrNot(Hamming):
    """Hamming on the columns of a mixed record, where a string is one category."""

    name = "hamming"

    def read(self, X: Any) -> Records:
        return Categories.read(X)

    def __repr__(self) -> str:
        return "Hamming()"
