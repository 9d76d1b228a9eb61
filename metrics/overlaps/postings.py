"""The inverted form of the stored rows: for each item, the rows that have it."""

from typing import Any, Self

import numpy as np

from knnkit import ragged
from knnkit.groups import Groups
from knnkit.records import Sets, Strings
from knnkit.simd import kernel

INDEX = "knnkit.metrics.overlaps._index"
POSTINGS = "knnkit.metrics.overlaps._postings"

FEWEST_INDEXED_ROWS = 64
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
    def of_sets(cls, rows: Sets, weights: Any = None) -> Self:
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
            self.lines = np.arange(len(rows.vocabulary), dtype=np.int32)
            self.bitmaps = kernel(POSTINGS).invert_bits(rows, self)
            return self
        counts = rows.count_items()
        common = counts >= max(COMMON_SHARE * len(rows), FEWEST_COMMON)
        common[np.flatnonzero(common)[MOST_LINES:]] = False
        self.lines = _number(common)
        self.offsets = ragged.offsets_of(np.where(common, 0, counts))
        self.places = np.empty(self.offsets[-1], np.int32)
        self.bitmaps = kernel(POSTINGS).invert_lists(rows, self, np.count_nonzero(common))
        return self

    @classmethod
    def of_letters(cls, rows: Strings, n_positions: int) -> Self:
        """The items are those of `list_letters` with few buckets. Each that occurs gets a line."""
        self = cls(np.minimum(rows.lengths, n_positions))
        occurs = kernel(POSTINGS).find_letters(rows, n_positions)
        self.lines = _number(occurs)
        self.bitmaps = kernel(POSTINGS).invert_letters(rows, self, np.count_nonzero(occurs))
        return self


def _number(chosen: np.ndarray) -> np.ndarray:
    lines = np.full(len(chosen), -1, np.int32)
    lines[chosen] = np.arange(np.count_nonzero(chosen), dtype=np.int32)
    return lines
