"""What the steps of a scan take, in nanoseconds on one thread. Only their ratios matter."""

from math import inf, log

import numpy as np

from knnkit import simd
from knnkit.metrics.vectors.frame import screened_norm
from knnkit.metrics.vectors.geometry import Geometry

# For one value at each SIMD level: baseline, avx2, avx512, avx512vnni.
BYTE_TILES = {
    1: (0.022, 0.007, 0.0035, 0.0025),
    2: (0.023, 0.0058, 0.0026, 0.0022),
    inf: (0.02, 0.009, 0.0045, 0.0045),
}
FLOAT_TILES = (0.085, 0.032, 0.015, 0.015)
SCORING = (0.16, 0.09, 0.065, 0.065)
PACKING = (0.9, 0.46, 0.32, 0.32)
READING = 0.013  # A byte of tile from the last cache.
FETCHING = 0.05  # A stored value from memory, where there are more than CACHED_VALUES.
CACHED_VALUES = 1 << 20

SURVEY = 55_000
SURVEYED_COLUMN = 400
BATCH = 11_000
QUERY = 150
SURVIVOR = 35  # Besides its scoring.


class Costs:
    """For one metric on one matrix."""

    def __init__(
        self, geometry: Geometry | None, effort: float, n_rows: int, n_columns: int
    ) -> None:
        p = 2 if geometry is None else screened_norm(geometry.p)
        is_placed = geometry is not None and geometry.place is not np.asarray
        level = simd.LEVELS.index(simd.level)
        self.n_rows = n_rows
        self.n_sampled = min(n_rows // 16, 4096)
        self.uses_bytes = p in BYTE_TILES
        self.score = 1.7 * min(effort, 6) + n_columns * SCORING[level] * effort
        self.fetch = n_columns * FETCHING if n_rows * n_columns > CACHED_VALUES else 0
        self.survivor = SURVIVOR + 2.5 * self.score  # Its row is seldom in the cache.
        self.straggler = 5 + 1.5 * self.score  # One of many, which the collector turns down.
        self.place_row = self.score * is_placed
        self.pack_row = 5 + n_columns * PACKING[level] + self.place_row
        self.read_row = (12 + n_columns) * READING
        self.float_pair = (4 + n_columns) * FLOAT_TILES[level] * (1 if p in (1, 2, 3, inf) else 7)
        self.pair = (20 + n_columns) * BYTE_TILES[p][level] if self.uses_bytes else self.float_pair
        n_packed = self.n_sampled + n_rows * self.uses_bytes
        self.packing = SURVEY + SURVEYED_COLUMN * n_columns + self.pack_row * n_packed

    def plain(self, n_queries: int, k: int | None) -> float:
        """Scoring every row."""
        k = k or 1
        query = self.n_rows * self.score + 25 * k * (1 + log(self.n_rows / k))
        return self.n_rows * self.fetch + n_queries * query

    def screened(self, n_queries: int, k: int | None) -> float:
        """Screening, once the rows are packed."""
        survivors = min(6 + 1.5 * (k or 1), self.n_rows) * self.survivor
        query = QUERY + 2 * self.pack_row + (self.n_rows + self.n_sampled) * self.pair + survivors
        batch = BATCH + self.n_rows * (self.read_row if self.uses_bytes else self.pack_row)
        return batch + n_queries * query

    def surplus(self, n_queries: int, k: int, n_scored: int, n_in_floats: int) -> float:
        """What a query took beyond `screened`, where a batch met so many rows in float tiles."""
        scoring = max(n_scored / n_queries - 6 - 1.5 * k, 0) * self.straggler
        return scoring + n_in_floats * (self.pack_row / n_queries + self.float_pair - self.pair)

    def patience(self, n_queries: int, k: int | None) -> tuple[float, float]:
        """How many rows bytes may leave to score before floats are faster: at once, and a row."""
        extra = self.pack_row + n_queries * (self.float_pair - self.pair)
        return n_queries * (100 + 8 * (k or 1)), extra / self.straggler
