"""The sizes of results, so that one which cannot fit is refused as soon as that is seen."""

from collections.abc import Callable, Sequence
from math import inf
from threading import Lock
from typing import TypeVar

from knnkit import memory
from knnkit.entries import Entries
from knnkit.hits import Hits
from knnkit.search import Wanted
from knnkit.targets import Target

Batch = TypeVar("Batch", Hits, Entries)

HIT_BYTES = 16  # A distance and a row number.
FEWER_QUERIES = "Pass fewer queries at a time"
LESS_RADIUS = f"{FEWER_QUERIES}, or lower the radius"


class Tally:
    """Counts the hits that any thread keeps, and stops the search while they can still be joined.

    `foresee(hits for a query)` is called once, when the result has proved large.
    """

    def __init__(self, remedy: str, foresee: Callable[[float], None] | None = None) -> None:
        self._remedy, self._foresee, self._lock = remedy, foresee, Lock()
        self._n_hits = self._n_queries = self._checked = 0

    def count(self, batch: Batch) -> Batch:
        self.add(len(batch.distances), batch.n_queries)
        return batch

    def add(self, n_hits: int, n_queries: int = 0) -> None:
        with self._lock:
            self._n_hits += n_hits
            self._n_queries += n_queries
            size = self._n_hits * HIT_BYTES
            if size < self._checked + memory.SMALL:
                return
            if self._foresee and not self._checked:
                self._foresee(self._n_hits / self._n_queries)
            result = f"The {self._n_hits:,} neighbours that were found so far"
            memory.require_room(result, size, self._remedy, size + 2 * memory.SMALL)
            self._checked = size


def require_room_for_rows(n_queries: int, k: int, copies: int = 1) -> None:
    result, size = f"{k:,} neighbours for each of {n_queries:,} queries", n_queries * k * HIT_BYTES
    memory.require_room(result, size, f"{FEWER_QUERIES}, or ask for fewer", copies * size)


def tally_for(wanted: Wanted, n_queries: int) -> Tally:
    """For a search whose batches are joined at its end. Refuses at once if their size is known."""
    if wanted.k is not None and wanted.radius == inf:
        require_room_for_rows(n_queries, wanted.k, copies=2)
    return Tally(LESS_RADIUS)


def require_room_for_shares(n_queries: int, targets: Sequence[Target]) -> int:
    """Returns how many probabilities a query has."""
    width = sum(len(target.classes) for target in targets if target.classes is not None)
    result = f"The probabilities of {width:,} classes for each of {n_queries:,} queries"
    size = 8 * n_queries * width
    # The batches, their concatenation, and that in the order of the queries.
    memory.require_room(result, size, f"{FEWER_QUERIES}, or call predict", 3 * size)
    return width


def require_room_for_graph(n_edges: int) -> None:
    memory.require_room(f"A graph of {n_edges:,} edges", 12 * n_edges, FEWER_QUERIES)


def require_room_for_table(n_lines: int) -> None:
    memory.require_room(f"A table of {n_lines:,} matches", 25 * n_lines, LESS_RADIUS, 36 * n_lines)
