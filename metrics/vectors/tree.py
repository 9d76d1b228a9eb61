"""A k-d tree over dense vectors. Its boxes and codes give bounds, and the scorer the distances."""

from copy import copy
from typing import Any

import numpy as np

from knnkit import threads
from knnkit._core import Collector, Index, Scorer
from knnkit.metrics.vectors.frame import spread_rows
from knnkit.metrics.vectors.geometry import Geometry
from knnkit.records import Vectors
from knnkit.simd import kernel

BUILD = "knnkit.metrics.vectors._tree_build"
SEARCH = "knnkit.metrics.vectors._tree_search"

CELL_ROWS = 4096  # A cell's rows stay in the cache while it is built, and while it is searched.
SAMPLES_PER_CELL = 32
TASKS_PER_THREAD = 4
BLOCK_VALUES = 1 << 16  # Placed at a time.
BATCH_QUERIES = 1 << 15  # Enough that many fall in the same cell.


class Tree:
    """`_tree_layout.pxi` describes the arrays. `rows` lists the stored rows leaf by leaf."""

    def __init__(self, geometry: Geometry, values: np.ndarray, n_threads: int) -> None:
        self.geometry, self.values = geometry, values
        self._build, self._search = kernel(BUILD), kernel(SEARCH)
        points = _placed(geometry, values, n_threads)
        n_rows, n_columns = points.shape
        self.weights = _weights(geometry.scales, n_columns)
        depth = (n_rows // CELL_ROWS).bit_length()
        sampled = spread_rows(n_rows, min(n_rows, SAMPLES_PER_CELL << depth))
        self.cells = self._build.Cells(points, sampled, self.weights, depth)
        self.rows = np.empty(n_rows, np.int32)
        self.codes = np.zeros(points.size + self._build.PADDING, np.uint8)
        cell_starts, leaf_starts, boxes, depths = self._grow(points, 1 << depth, n_threads)
        self.starts = np.append(leaf_starts, np.int32(n_rows))
        self.nodes, self.firsts, self.n_levels = self._build.join(boxes, depths)
        self.units = self._units(cell_starts, boxes)

    @property
    def n_leaves(self) -> int:
        return len(self.starts) - 1

    @property
    def n_parts(self) -> int:
        """Leaves and nodes."""
        return self.n_leaves + len(self.firsts) - 1

    def rescaled(self, geometry: Geometry) -> "Tree":
        """For the same points under other scales. Boxes and codes are unscaled, so they hold."""
        tree = copy(self)
        tree.geometry, tree.weights = geometry, _weights(geometry.scales, len(self.weights))
        return tree

    def search(self, queries: Vectors, k: int | None, scorer: Scorer, collector: Collector) -> Any:
        """Feed the collector, and return the walk that did. `k` affects only the speed."""
        points = np.asarray(self.geometry.place(queries.values), np.float64)
        walk = self._search.Walk(self, k or 0, scorer, collector)
        walk.run(points, *self.cells.sort(points, 0, len(points)))
        return walk

    def _grow(self, points: np.ndarray, n_cells: int, n_threads: int) -> list[np.ndarray]:
        """Where each cell starts; and where each leaf starts, its box, and its cut's depth."""
        n_tasks = 1 if n_threads == 1 else min(TASKS_PER_THREAD * n_threads, n_cells)

        def sort(rows: tuple[int, int]) -> Any:
            return self.cells.sort(points, *rows)

        done = threads.run(sort, threads.shares(len(points), n_tasks), n_threads)
        parts, offsets = [rows for rows, _ in done], np.array([offsets for _, offsets in done])

        def grow(cells: tuple[int, int]) -> Any:
            return self._build.Leaves(self).grow(points, parts, offsets, *cells)

        leaves = threads.run(grow, threads.shares(n_cells, n_tasks), n_threads)
        return [offsets.sum(axis=0), *map(np.concatenate, zip(*leaves, strict=True))]

    @np.errstate(over="ignore", under="ignore")
    def _units(self, cell_starts: np.ndarray, boxes: np.ndarray) -> np.ndarray:
        """For each cell, one over the longest side of a typical leaf: the median of five."""
        sizes = cell_starts[1:] - cell_starts[:-1]
        places = cell_starts[:-1, None] + sizes[:, None] * np.arange(1, 10, 2) // 10
        some = boxes[self.starts[:-1].searchsorted(places, "right") - 1]
        sides = np.sort(((some[..., 1] - some[..., 0]) * self.weights).max(axis=2))[:, 2]
        return 1 / np.where(sides > 0, sides, 1).clip(1e-255, 1e300)


class TreeSearch(Index):
    """A tree, for one job."""

    def __init__(self, tree: Tree, k: int | None, cost: float) -> None:
        super().__init__(len(tree.values), cost)
        self._tree, self._k = tree, k
        self.splits_rows = False
        self.batch_size = BATCH_QUERIES

    def search(
        self, queries: Vectors, scorer: Scorer, collector: Collector, part: int, n_parts: int
    ) -> None:
        self._tree.search(queries, self._k, scorer, collector)


def _placed(geometry: Geometry, values: np.ndarray, n_threads: int) -> np.ndarray:
    if n_threads == 1 or geometry.place is np.asarray:
        return geometry.place(values)
    points = np.empty((len(values), geometry.place(values[:1]).shape[1]))

    def place(share: tuple[int, int]) -> None:
        points[slice(*share)] = geometry.place(values[slice(*share)])

    n_blocks = min(1 + points.size // BLOCK_VALUES, len(values))
    threads.run(place, threads.shares(len(values), n_blocks), n_threads)
    return points


def _weights(scales: np.ndarray | None, n_columns: int) -> np.ndarray:
    return np.ones(n_columns) if scales is None else 1 / np.maximum(scales, 1e-300)
