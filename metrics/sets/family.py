"""Jaccard, Dice and TF-IDF."""

from functools import partial
from numbers import Integral
from typing import Any, Self

import numpy as np
from scipy.sparse import issparse

from knnkit._core import Index, Scorer
from knnkit.auto import SENTENCE_LENGTH
from knnkit.limits import LONGEST_NGRAM
from knnkit.metric import Metric
from knnkit.metrics.overlaps.deferred import Deferred
from knnkit.metrics.overlaps.postings import INDEX, Postings
from knnkit.metrics.sets import rarity
from knnkit.metrics.sets._grams import cut
from knnkit.records import Records, Sets, Strings
from knnkit.records.cells import is_missing
from knnkit.records.tables import as_list, check_batch, named_table
from knnkit.registry import register_metric
from knnkit.sharding import Shards
from knnkit.simd import kernel

SCORERS = "knnkit.metrics.sets._scorers"

FEWEST_FILLED_QUERIES = 8  # Listing the rows of each item takes as long as so many scans,
LEAST_FILLED_BYTES = 1 << 20  # and setting out to do so as long as scanning so much.


class SetMetric(Metric):
    """A metric on sets. A string is the set of its padded trigrams, other n-grams, or words."""

    kinds = ("sets", "strings")
    releases_gil = symmetric = zero_on_identical = True
    greatest_distance = 1.0

    def __init__(
        self,
        *,
        ngram: int | tuple[int, int] | None = None,
        words: bool = False,
        ignore_case: bool = True,
    ) -> None:
        self.ngram, self.words, self.ignore_case = ngram, words, ignore_case

    def check_options(self) -> None:
        self.require_flags("words", "ignore_case")
        self.require("ngram", self.ngram is None or not self.words, "either it or words=True")
        sizes = self._gram_sizes()
        self.require(
            "ngram",
            len(sizes) == 2
            and all(isinstance(n, Integral) and not isinstance(n, bool) for n in sizes)
            and 1 <= sizes[0] <= sizes[1] <= LONGEST_NGRAM,
            f"a whole number from 1 to {LONGEST_NGRAM}, or a range of them such as (2, 4)",
        )

    def _gram_sizes(self) -> Any:
        ngram = (1 if self.words else 3) if self.ngram is None else self.ngram
        return ngram if isinstance(ngram, tuple | list) else (ngram, ngram)

    def read(self, X: Any) -> Records:
        return (Strings if self.words or self.ngram is not None or _is_text(X) else Sets).read(X)

    def encode(self, records: Any, stored: Any = None) -> Sets:
        if isinstance(records, Sets):
            return records
        codes, offsets, grams = cut(records, *self._gram_sizes(), self.words, self.ignore_case)
        if stored is None:
            return Sets(codes, offsets, grams)
        return Sets(stored.vocabulary.translate(grams).take(codes), offsets, stored.vocabulary)

    def index(self, rows: Sets, algorithm: str) -> Index:
        cost = 3 * len(rows) + rows.nbytes / (32 if rows.offsets is None else 8)
        return Deferred(len(rows), cost, algorithm, partial(self._inverted_index, rows))

    def _inverted_index(self, rows: Sets, n_threads: int) -> Index:
        raise NotImplementedError

    def pairwise_index(self, rows: Sets, n_queries: int) -> Index | None:
        if n_queries < FEWEST_FILLED_QUERIES or n_queries * rows.nbytes < LEAST_FILLED_BYTES:
            return None
        return self._list_filler(rows)

    def _list_filler(self, rows: Sets) -> Index | None:
        raise NotImplementedError

    def span(self, rows: Sets) -> float:
        return 1


class CountRatio(SetMetric):
    """The share of the items that are in only one set, where one in both counts `shared_weight`."""

    shared_weight: int

    def scorer(self, queries: Sets, rows: Sets) -> Scorer:
        return kernel(SCORERS).CountScorer(queries, rows, self.shared_weight)

    def _inverted_index(self, rows: Sets, n_threads: int) -> Index:
        return kernel(INDEX).CountIndex(Postings.of_sets(rows, n_threads), self.shared_weight)

    def _list_filler(self, rows: Sets) -> Index | None:
        if rows.offsets is None:  # Bits are quicker to score.
            return None
        return kernel(SCORERS).ListFiller(rows, None, self.shared_weight)


@register_metric("jaccard", aliases=["tanimoto"])
class Jaccard(CountRatio):
    """The items in only one of the sets, over those in either. Two empty sets are at 0."""

    shared_weight = 1
    triangle_inequality = True


@register_metric("dice")
class Dice(CountRatio):
    """The items in only one of the sets, over the sum of their sizes. Two empty sets are at 0."""

    shared_weight = 2


@register_metric("tfidf")
class Tfidf(SetMetric):
    """The cosine distance of sets whose items are weighted by their rarity among the stored rows.

    An item that is in df of the n rows has the weight log((1 + n) / (1 + df)) + 1.
    """

    codes_: rarity.Codes | None = None  # Of the items of all the shards, if it is fitted on shards.

    def read(self, X: Any) -> Records:
        self.codes_ = None
        return super().read(X)

    def encode(self, records: Any, stored: Any = None) -> Sets:
        if self.codes_ is None:
            return super().encode(records, stored)
        sets = super().encode(records)
        if stored is None:
            return rarity.recode_rows(sets, self.codes_)
        return rarity.recode_queries(sets, self.codes_, stored, as_stored=sets is records)

    def fit(self, X: Sets, y: np.ndarray | None = None) -> Self:
        return self._weigh(len(X), X.count_items())

    def fit_shards(self, shards: Shards) -> Self:
        n_rows, counts = rarity.count_items(shards)
        self.codes_ = {item: code for code, item in enumerate(counts)}
        return self._weigh(n_rows, np.fromiter(counts.values(), np.intp))

    def _weigh(self, n_rows: int, counts: np.ndarray) -> Self:
        counts = np.append(counts, 0)  # The last stands for every unseen item.
        idf = np.log((1 + n_rows) / (1 + counts)) + 1
        # A float64 from 1 to 512 is a whole number of these units, so sums of them are exact.
        self.squared_weights_ = (idf * idf * 2.0**52).astype(np.uint64)
        return self

    def scorer(self, queries: Sets, rows: Sets) -> Scorer:
        return kernel(SCORERS).TfidfScorer(queries, rows, self.squared_weights_)

    def _inverted_index(self, rows: Sets, n_threads: int) -> Index:
        return kernel(INDEX).CosineIndex(Postings.of_sets(rows, n_threads, self.squared_weights_))

    def _list_filler(self, rows: Sets) -> Index:
        return kernel(SCORERS).ListFiller(rows.listed, self.squared_weights_, 0)


def _is_text(X: Any) -> bool:
    check_batch(X)
    table = named_table(X)
    if table is not None:
        if len(table.labels) != 1:
            return False
    elif issparse(X) or getattr(X, "shape", ())[1:] not in ((), (1,)):
        return False
    records = as_list(X if table is None else table, "sets")
    if records and all(_is_one_string(record) for record in records):
        # Lists of one item each, unless metric="auto" would take them for a column of sentences.
        return bool(np.median([len(text) for (text,) in records]) > SENTENCE_LENGTH)
    return isinstance(next((record for record in records if not is_missing(record)), None), str)


def _is_one_string(record: Any) -> bool:
    return isinstance(record, list | tuple) and len(record) == 1 and isinstance(record[0], str)
