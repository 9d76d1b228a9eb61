"""What the steps of a scan take, in nanoseconds on one thread. Only their ratios matter."""

from math import inf, log

import numpy as np

from knnkit import simd
from knnkit.metrics.vectors.frame import screened_norm
from knnkit.metrics.vectors.geometry import Geometry

# For one value at each SIMD level: baseline, avx2, avx512, avx512vnni.
BYTE_TILES = {
    1: (0.022, 0.007, 0.0035, 0.0025),
    2: (0.023, 0.0052, 0.0026, 0.0022),
    inf: (0.02, 0.009, 0.0045, 0.0045),
}
FLOAT_TILES = (0.085, 0.032, 0.015, 0.015)
SCORING = (0.25, 0.13, 0.1, 0.1)
PACKING = (1.1, 0.55, 0.42, 0.42)
READING = 0.02  # A byte of tile from the last cache.

SURVEY = 100_000
SURVEYED_COLUMN = 400
BATCH = 25_000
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
        self.score = 4 * min(effort, 3) + n_columns * SCORING[level] * effort
        self.pack_row = 5 + n_columns * PACKING[level] + (self.score if is_placed else 0)
        self.read_row = (12 + n_columns) * READING
        self.float_pair = (4 + n_columns) * FLOAT_TILES[level] * (1 if p in (1, 2, 3, inf) else 7)
        self.pair = (16 + n_columns) * BYTE_TILES[p][level] if self.uses_bytes else self.float_pair
        n_packed = self.n_sampled + n_rows * self.uses_bytes
        self.packing = SURVEY + SURVEYED_COLUMN * n_columns + self.pack_row * n_packed

    def plain(self, n_queries: int, k: int | None) -> float:
        """Scoring every row."""
        k = k or 1
        return n_queries * (self.n_rows * self.score + 25 * k * (1 + log(self.n_rows / k)))

    def screened(self, n_queries: int, k: int | None) -> float:
        """Screening, once the rows are packed."""
        survivors = min(6 + 1.5 * (k or 1), self.n_rows) * (SURVIVOR + 1.5 * self.score)
        query = QUERY + 2 * self.pack_row + (self.n_rows + self.n_sampled) * self.pair + survivors
        batch = BATCH + self.n_rows * (self.read_row if self.uses_bytes else self.pack_row)
        return batch + n_queries * query

    def patience(self, n_queries: int, k: int | None) -> tuple[float, float]:
        """How many rows bytes may leave to score before floats are faster: at once, and a row."""
        extra = self.pack_row + n_queries * (self.float_pair - self.pair)
        return n_queries * (100 + 8 * (k or 1)), extra / (self.score + 5)
