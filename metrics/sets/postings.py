"""The inverted form of the stored sets: for each item, the rows that have it."""

from math import ceil, prod

import numpy as np

from knnkit import ragged
from knnkit.metrics.sets._postings import invert_bits, invert_lists
from knnkit.records import Sets

BLOCK_PLACES = 1024  # Bitmaps are whole blocks, each a pair of the widest vectors, and aligned.
STRIP_BLOCKS = 4  # They are added this much at a time, so that the totals stay in cache.
COMMON_SHARE = 1 / 128  # Of the rows. An item in as many gets a bitmap, at most 4 times its list.
DENSE_SHARE = 1 / 8  # Of the items. Queries that have as many read much the same bitmaps,
CACHED_BLOCKS = 4096  # so they take turns on each strip, which is then kept to this size.
WEIGHT_BITS = 5  # The significant bits of a rounded weight. Each set one costs an addition.


class Postings:
    """Rows take places in order of mass, the total weight of their items; empty rows come first.

    A common item has a line of `bitmaps`, which are strips by lines by words, with a bit for each
    place. A rare one has the line -1, and its places are listed from its offset on. `rounded` are
    the weights, rounded up to whole numbers. The last weight is that of unseen items; without
    weights, every item weighs 1.
    """

    def __init__(self, rows: Sets, weights: np.ndarray | None = None) -> None:
        n_items, sizes = len(rows.vocabulary), rows.sizes
        self.mean_size = float(sizes.mean())
        if weights is None:
            self.weights, self.rounded = np.ones(n_items + 1), np.ones(n_items + 1, np.int32)
            masses = sizes
        else:
            self.weights = weights / weights.min() * 2 ** (WEIGHT_BITS - 1)
            fractions, exponents = np.frexp(self.weights)
            steps = np.ceil(fractions * 2**WEIGHT_BITS).astype(np.int32)
            self.rounded = steps << exponents - WEIGHT_BITS
            masses = rows.weigh(self.weights)
        # Bounds use the true masses, so a rough order will do, and 16 bits are sorted by radix.
        ranks = np.ceil(np.sqrt(masses / max(masses.max(), 1)) * 0xFFFF).astype(np.uint16)
        self.row_at = ranks.argsort(kind="stable").astype(np.int32)
        self.place_of = np.empty_like(self.row_at)
        self.place_of[self.row_at] = np.arange(len(rows), dtype=np.int32)
        self.masses = masses.take(self.row_at).astype(np.float64)
        self.n_empty = len(rows) - np.count_nonzero(ranks)
        self._invert(rows)

    def _invert(self, rows: Sets) -> None:
        n_blocks = ceil(len(rows) / BLOCK_PLACES)
        n_items, n_places = len(rows.vocabulary), n_blocks * BLOCK_PLACES
        counts = np.full(n_items, n_places) if rows.offsets is None else rows.count_items()
        common = counts >= COMMON_SHARE * n_places
        self.lines = np.where(common, common.cumsum() - 1, -1).astype(np.int32)
        n_lines = int(common.sum())
        self.is_dense = (
            rows.offsets is None
            and self.mean_size >= DENSE_SHARE * n_lines
            and n_lines * n_blocks > CACHED_BLOCKS
        )
        longest = min(STRIP_BLOCKS, ceil(CACHED_BLOCKS / n_lines) if self.is_dense else n_blocks)
        n_strips = ceil(n_blocks / longest)
        strip_words = ceil(n_blocks / n_strips) * BLOCK_PLACES // 64
        self.bitmaps = _aligned_zeros((n_strips, n_lines, strip_words))
        self.offsets = ragged.offsets_of(np.where(common, 0, counts))
        self.places = np.empty(self.offsets[-1], np.int32)
        (invert_bits if rows.offsets is None else invert_lists)(rows, self)

    def mass_ranges(self, n_places: int) -> np.ndarray:
        """The least and the most mass in each run of so many places."""
        starts = np.arange(0, len(self.masses), n_places)
        ranges = [extreme.reduceat(self.masses, starts) for extreme in (np.minimum, np.maximum)]
        return np.column_stack(ranges)


def _aligned_zeros(shape: tuple[int, ...]) -> np.ndarray:
    size = prod(shape)
    room = np.zeros(size + BLOCK_PLACES // 64, np.uint64)
    start = -room.ctypes.data % (BLOCK_PLACES // 8) // 8
    return room[start : start + size].reshape(shape)
