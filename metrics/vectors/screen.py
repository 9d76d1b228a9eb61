"""Search by screening: guess how far each query must look, then sift the rows."""

from math import ceil, inf, sqrt
from typing import Any

import numpy as np

from knnkit import threads
from knnkit._core import Collector, Index, Scorer
from knnkit.metrics.vectors.costs import Costs
from knnkit.metrics.vectors.frame import spread_rows, survey
from knnkit.metrics.vectors.geometry import Geometry
from knnkit.records import Vectors
from knnkit.search import threads_repaid
from knnkit.simd import kernel

SCREENS = "knnkit.metrics.vectors._screens"

BATCH_QUERIES = 510
BLOCK_VALUES = 1 << 16  # Packed at a time, so that they stay in the cache.
MOST_RANKED = 100  # Beyond this, many of the nearest share a class in `cut_among_many`.


class Screen:
    """The stored rows as tiles.

    Byte tiles are kept. Float tiles would double the model, so each batch packs them as it goes.
    """

    def __init__(
        self, geometry: Geometry, values: np.ndarray, costs: Costs, n_threads: int
    ) -> None:
        self.surplus = 0.0  # For a query of the last batch, the time that `costs` did not foresee.
        self.is_relative = geometry.is_relative
        self.values, self.costs, self.kernel = values, costs, kernel(SCREENS)
        self.tile_rows = self.kernel.ROWS_PER_TILE
        frame = survey(geometry, values)
        self.floats = self.kernel.Packer(frame, False)
        self.packer = self.kernel.Packer(frame, True) if costs.uses_bytes else self.floats
        n_sampled = costs.n_sampled // self.tile_rows * self.tile_rows
        self.sample_rows = spread_rows(len(values), n_sampled or self.tile_rows)
        self.sample = self.packer.allocate(len(self.sample_rows))
        self.tiles = self.packer.allocate(len(values) if costs.uses_bytes else 0)
        self.block_rows = ceil(BLOCK_VALUES / (values.shape[1] * self.tile_rows)) * self.tile_rows
        n_threads = threads_repaid(costs.packing, n_threads)
        n_tiles, n_shares = len(self.tiles), 2 * n_threads

        def pack(share: int) -> None:
            if share < 0:
                self._pack(values[self.sample_rows], self.sample)
            else:
                first, last = n_tiles * share // n_shares, n_tiles * (share + 1) // n_shares
                self._pack(
                    values[first * self.tile_rows : last * self.tile_rows], self.tiles[first:]
                )

        threads.run(pack, range(-1, n_shares), n_threads)

    def _pack(self, rows: np.ndarray, tiles: np.ndarray) -> None:
        for start in range(0, len(rows), self.block_rows):
            block = rows[start : start + self.block_rows]
            self.packer.pack(block, tiles[start // self.tile_rows :])


class Screening(Index):
    """A screen's search for the k nearest, or with k of None for all within a radius.

    The first pass collects only the rows within a guessed ceiling. That is complete if it finds k
    of them. For the rare query where it does not, a second pass collects from the rest.
    """

    def __init__(self, screen: Screen, k: int | None, cost: float) -> None:
        super().__init__(len(screen.values), cost)
        self.screen, self.k = screen, k
        self.batch_size = BATCH_QUERIES

    def search(
        self, queries: Vectors, scorer: Scorer, collector: Collector, part: int, n_parts: int
    ) -> None:
        screen = self.screen
        n_tiles = ceil(self.n_rows / screen.tile_rows)
        first = n_tiles * part // n_parts
        start = first * screen.tile_rows
        stop = min(n_tiles * (part + 1) // n_parts * screen.tile_rows, self.n_rows)
        windows = np.full((len(queries), 2), (-inf, inf))
        batch = queries.values, screen.values, scorer, collector, windows, self.k or 0
        sieve = screen.kernel.Sieve(screen.packer, *batch)
        if self.k is not None:
            self._guess(sieve, self.k, start, stop)
        n_in_floats = 0
        while n_open := sieve.open():
            if screen.packer is screen.floats:
                self._sift_floats(sieve, start, stop)
            else:
                patience = screen.costs.patience(n_open, self.k)
                reached = sieve.sift(screen.tiles[first:], start, stop, *patience)
                sieve.drain()
                if reached < stop:  # Bytes are too coarse for these queries.
                    self._sift_floats(screen.kernel.Sieve(screen.floats, *batch), reached, stop)
                    n_in_floats = stop - reached
            windows[:, 0] = windows[:, 1]
            windows[:, 1] = inf
        if self.k is not None:  # The rows within a radius take as long on any route.
            work = len(queries), self.k, collector.n_scored, n_in_floats
            screen.surplus = n_parts * screen.costs.surplus(*work)

    def _guess(self, sieve: Any, k: int, start: int, stop: int) -> None:
        screen = self.screen
        rows = screen.sample_rows.reshape(-1, screen.tile_rows)
        inside = slice(rows[:, 0].searchsorted(start), rows[:, -1].searchsorted(stop))
        tiles, rows = screen.sample[inside], rows[inside]
        if not len(tiles):
            return
        # The guess is too low if `rank` of the k - 1 nearest are in the sample.
        expected = (k - 1) * rows.size / (stop - start)
        rank = min(k, ceil(expected + 3 * sqrt(expected) + 1))
        if rank <= min(MOST_RANKED, rows.size // 2):
            # How masses weigh in the ranking depends on the distance, which a first guess gives.
            for _ in range(1 + screen.is_relative):
                sieve.guess(tiles, rows, rank)

    def _sift_floats(self, sieve: Any, start: int, stop: int) -> None:
        screen = self.screen
        tiles = screen.floats.allocate(screen.block_rows)
        for first in range(start, stop, screen.block_rows):
            last = min(first + screen.block_rows, stop)
            screen.floats.pack(screen.values[first:last], tiles)
            sieve.sift(tiles, first, last)
        sieve.drain()
