"""The inverted form of the stored rows: for each item, the rows that have it."""

from collections.abc import Callable
from functools import partial
from math import ceil, prod
from typing import Any, Self

import numpy as np

from knnkit import ragged, threads
from knnkit.groups import Groups
from knnkit.records import Sets, Strings
from knnkit.simd import aligned_zeros, kernel

INDEX = "knnkit.metrics.overlaps._index"
POSTINGS = "knnkit.metrics.overlaps._postings"

COMMON_SHARE = 1 / 128  # Of the rows. An item in as many gets a bitmap, at most 4 times its list.
FEWEST_COMMON = 8  # Rows. A bitmap is a whole vector however few the rows are.
MOST_LINES = 1 << 27  # So that the words of a tile have 32-bit numbers.
WEIGHT_BITS = 5  # The significant bits of a rounded weight. Each set one costs an addition.


class Postings:
    """Rows take places in order of mass, the total weight of their items; empty rows come first.

    A common item has a line of `bitmaps`, which are tiles by lines by words, with a bit for each
    place and a last, empty line. A rare one has the line -1, and its places are listed from its
    offset on. `rounded` are the weights, rounded up to whole numbers. The last weight is that of
    unseen items; without weights, every item weighs 1.
    """

    weights: np.ndarray | None = None
    rounded: np.ndarray | None = None
    offsets: np.ndarray | None = None
    places = np.empty(0, np.int32)
    lines: np.ndarray
    bitmaps: np.ndarray

    def __init__(self, sizes: np.ndarray, masses: np.ndarray | None = None) -> None:
        # Bounds use the true masses, so a rough order will do.
        ranks = sizes if masses is None else np.ceil(4 * np.sqrt(masses))
        self.row_at = Groups.from_numbers(ranks.astype(np.int32)).rows
        self.masses = (sizes if masses is None else masses).take(self.row_at).astype(np.float64)
        self.n_empty = len(sizes) - np.count_nonzero(sizes)
        self.mean_size = sizes.sum() / len(sizes)

    @classmethod
    def of_sets(cls, rows: Sets, n_threads: int, weights: Any = None) -> Self:
        sizes = kernel(POSTINGS).count_flags(rows) if rows.offsets is None else rows.sizes
        if weights is None:
            self = cls(sizes)
        else:
            weights = weights / weights.min() * 2 ** (WEIGHT_BITS - 1)
            self = cls(sizes, rows.weigh(weights))
            fractions, exponents = np.frexp(weights)
            steps = np.ceil(fractions * 2**WEIGHT_BITS).astype(np.int32)
            self.weights, self.rounded = weights, steps << exponents - WEIGHT_BITS
        if rows.offsets is None:
            self._lay_out(np.ones(len(rows.vocabulary), bool))
            self._by_tiles(partial(kernel(POSTINGS).invert_bits, rows, self), n_threads)
            return self
        counts = rows.count_items()
        common = counts >= max(COMMON_SHARE * len(rows), FEWEST_COMMON)
        common[np.flatnonzero(common)[MOST_LINES:]] = False
        self._lay_out(common)
        self.offsets = ragged.offsets_of(np.where(common, 0, counts))
        self.places = np.empty(self.offsets[-1], np.int32)
        kernel(POSTINGS).invert_lists(rows, self)
        return self

    @classmethod
    def of_letters(cls, rows: Strings, n_positions: int, n_threads: int) -> Self:
        """The items are those of `list_letters` with few buckets. Each that occurs gets a line."""
        self = cls(np.minimum(rows.lengths, n_positions))
        self._lay_out(kernel(POSTINGS).find_letters(rows, n_positions))
        self._by_tiles(partial(kernel(POSTINGS).invert_letters, rows, self), n_threads)
        return self

    def _lay_out(self, has_line: np.ndarray) -> None:
        n_lines, n_words = int(np.count_nonzero(has_line)), kernel(POSTINGS).WORDS_IN_TILE
        self.lines = np.full(len(has_line), -1, np.int32)
        self.lines[has_line] = np.arange(n_lines, dtype=np.int32)
        shape = ceil(len(self.row_at) / (64 * n_words)), n_lines + 1, n_words
        self.bitmaps = aligned_zeros(prod(shape), np.uint64).reshape(shape)

    def _by_tiles(self, invert: Callable[[int, int], None], n_threads: int) -> None:
        shares = threads.shares(len(self.bitmaps), n_threads)
        threads.run(lambda share: invert(*share), shares, n_threads)
