"""The inverted form of the stored sets: for each item, the rows that have it."""

import numpy as np

from knnkit import ragged
from knnkit.metrics.sets._postings import invert_bits, invert_lists
from knnkit.records import Sets

WIDEST_VECTOR = 512  # In bits. Bitmaps are whole vectors, and aligned to them.
COMMON_SHARE = 1 / 128  # Of the rows. An item in as many gets a bitmap, at most 4 times its list.
WEIGHT_BITS = 5  # The significant bits of a rounded weight. Each set one costs an addition.


class Postings:
    """Rows take places in order of mass, the total weight of their items; empty rows come first.

    A common item has a line of `bitmaps`, with a bit for each place. A rare one has the line -1,
    and its places are listed from its offset on. `rounded` are the weights, rounded up to whole
    numbers. The last weight is that of unseen items; without weights, every item weighs 1.
    """

    def __init__(self, rows: Sets, weights: np.ndarray | None = None) -> None:
        n_items = len(rows.vocabulary)
        if weights is None:
            self.weights, self.rounded = np.ones(n_items + 1), np.ones(n_items + 1, np.int32)
            masses = rows.sizes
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
        self.mean_size = float(rows.sizes.mean())

        n_places = -(-len(rows) // WIDEST_VECTOR) * WIDEST_VECTOR
        counts = np.full(n_items, n_places) if rows.offsets is None else rows.count_items()
        common = counts >= COMMON_SHARE * n_places
        self.lines = np.where(common, common.cumsum() - 1, -1).astype(np.int32)
        self.bitmaps = _zero_bits(int(common.sum()), n_places)
        self.offsets = ragged.offsets_of(np.where(common, 0, counts))
        self.places = np.empty(self.offsets[-1], np.int32)
        (invert_bits if rows.offsets is None else invert_lists)(rows, self)

    def mass_ranges(self, n_places: int) -> np.ndarray:
        """The least and the most mass in each run of so many places."""
        starts = np.arange(0, len(self.masses), n_places)
        ranges = [extreme.reduceat(self.masses, starts) for extreme in (np.minimum, np.maximum)]
        return np.column_stack(ranges)


def _zero_bits(n_lines: int, n_bits: int) -> np.ndarray:
    size = n_lines * n_bits // 64
    room = np.zeros(size + WIDEST_VECTOR // 64, np.uint64)
    start = -room.ctypes.data % (WIDEST_VECTOR // 8) // 8
    return room[start : start + size].reshape(n_lines, n_bits // 64)
