"""Search strings as the sets of their letters in place.

Letters fall into buckets. Equal letters share one, so the sets share at least what the strings do.
"""

import numpy as np

from knnkit._core import Collector, Index, Scorer
from knnkit.metrics.overlaps.postings import INDEX, POSTINGS, Postings
from knnkit.records import Sets, Strings
from knnkit.simd import kernel

MOST_POSITIONS = 1 << 16  # Later positions are left to the scorer.
MOST_ITEMS = 1 << 26
SAMPLE_ROWS = 256
FALSE_MATCHES = 0.25  # For each true one. Any more, and few buckets rule out too little.


class Letters(Index):
    def __init__(self, rows: Strings, normalize: bool, n_threads: int) -> None:
        longest = int(rows.lengths.max())
        self._n_positions = min(longest, 4 * len(rows.letters) // len(rows), MOST_POSITIONS)
        self._n_buckets = few = int(kernel(POSTINGS).FEW_BUCKETS)
        if len(rows) > 8 * SAMPLE_ROWS and (n_letters := int(rows.letters.max(initial=0))) >= few:
            most = min(2 * n_letters, len(rows), MOST_ITEMS // max(self._n_positions, 1))
            many = 1 << most.bit_length() - 1
            sample = rows.take(np.arange(SAMPLE_ROWS) * (len(rows) // SAMPLE_ROWS))
            if self._matches(sample, few) > (1 + FALSE_MATCHES) * self._matches(sample, many):
                self._n_buckets = many
        if self._n_buckets == few:
            postings = Postings.of_letters(rows, self._n_positions, n_threads)
        else:
            postings = Postings.of_sets(self._items(rows, self._n_buckets), n_threads)
        # With e letters past the longest row, c differences are (c + e) / (longest + e) or more.
        divisor = max(longest, 1) if normalize else 1
        self._index = kernel(INDEX).DifferenceIndex(postings, divisor, False)
        super().__init__(len(rows), self._index.cost)
        self.batch_size, self.splits_rows = self._index.batch_size, self._index.splits_rows

    def _items(self, strings: Strings, n_buckets: int) -> Sets:
        codes, offsets = kernel(POSTINGS).list_letters(strings, self._n_positions, n_buckets)
        return Sets(codes, offsets, range(self._n_positions * n_buckets))

    def _matches(self, sample: Strings, n_buckets: int) -> int:
        """Twice the items that the pairs of the sample share."""
        items = self._items(sample, n_buckets)
        counts = np.unique_counts(items.members).counts
        return int(counts @ (counts - 1))

    def search(
        self, queries: Strings, scorer: Scorer, collector: Collector, part: int, n_parts: int
    ) -> None:
        self._index.search(self._items(queries, self._n_buckets), scorer, collector, part, n_parts)
