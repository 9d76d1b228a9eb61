"""Put a search's batches together as one result, or refuse it as soon as it is seen not to fit."""

from collections.abc import Callable, Sequence
from math import inf, sqrt
from threading import Lock
from typing import TYPE_CHECKING, TypeVar

import numpy as np

from knnkit import memory, ragged
from knnkit.hits import Hits
from knnkit.search import Wanted
from knnkit.seats import Entries
from knnkit.targets import Target

if TYPE_CHECKING:
    from knnkit.store import Request, Store

Batch = TypeVar("Batch", Hits, Entries)

HIT_BYTES = 16  # A distance and a row number.
MANY_QUERIES = 1000
SAMPLED_QUERIES = 12, 1024  # The fewest and the most from which a result's size is foreseen.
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
        self.add(len(batch.distances), len(batch.offsets) - 1)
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


def find_rows(store: "Store", request: "Request") -> Hits:
    queries, (k, radius, _) = request.queries, request.wanted
    n_queries = store.n_rows if queries is None else len(queries)
    most = min(k or store.n_rows, store.n_rows - (queries is None))
    is_large = n_queries * most * HIT_BYTES > memory.SMALL
    # Writing in place is also quicker, except that it searches for repeated queries again.
    in_place = is_large or (most and store.groups is None and n_queries > MANY_QUERIES)
    if in_place and radius == inf and (k or store.metric.is_exact):
        require_room_for_rows(n_queries, most)
        return _fill(store, request, n_queries, most)
    tally = Tally(LESS_RADIUS, lambda mean: _foresee(store, request, n_queries, mean))

    def consume(hits: Hits, own_rows: np.ndarray | None) -> list[Hits]:
        rows = hits.rows(store.groups, k, own_rows)
        return list(map(tally.count, rows) if is_large else rows)

    batches, places = store.search(request, consume)
    hits = Hits.concatenate([part for parts in batches for part in parts])
    if places is None:
        return hits
    if is_large:  # Repeated queries were searched for once.
        n_hits = int(ragged.lengths_of(hits.offsets)[places].sum())
        size = n_hits * HIT_BYTES
        memory.require_room(f"The {n_hits:,} neighbours", size, LESS_RADIUS, 1.5 * size)
    return hits.take(places)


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


def _fill(store: "Store", request: "Request", n_queries: int, k: int) -> Hits:
    """Every query has k hits, so threads can write them in place while they are cached."""
    rows, distances = np.empty((n_queries, k), np.intp), np.empty((n_queries, k))

    def write(hits: Hits, own_rows: np.ndarray | None, start: int = 0) -> None:
        for part in hits.rows(store.groups, k, own_rows):
            batch = slice(start, start := start + part.n_queries)
            some = batch if own_rows is None else own_rows[batch]
            rows[some], distances[some] = part.groups.reshape(-1, k), part.distances.reshape(-1, k)

    if request.queries is None:
        store.search(request, write)
    else:
        store.plan(request).run(lambda batch, hits: write(hits, None, batch.start))
    return Hits(np.arange(0, rows.size + 1, k), rows.ravel(), distances.ravel())


def _foresee(store: "Store", request: "Request", n_queries: int, mean: float) -> None:
    """Refuse if a random sample of the queries leaves no doubt. The first ones may be unusual."""
    n_sampled = int(np.clip(memory.SMALL / HIT_BYTES / mean, *SAMPLED_QUERIES))
    chosen = np.random.default_rng(0).integers(n_queries, size=n_sampled)
    groups = store.groups
    if request.queries is None:
        sample = store.records.take(chosen if groups is None else groups.of_row[chosen])
    else:
        sample = request.queries.take(chosen)

    def count(_: slice, hits: Hits) -> np.ndarray:
        if groups is None:
            return ragged.lengths_of(hits.offsets)
        return ragged.lengths_of(ragged.offsets_of(hits.sizes(groups.offsets))[hits.offsets])

    search = store.plan(request._replace(queries=sample, n_threads=1))
    counts = np.concatenate(search.run(count)).clip(max=request.wanted.k or store.n_rows)
    size = counts.mean() * n_queries * HIT_BYTES
    doubt = 3 * counts.std() / sqrt(n_sampled) * n_queries * HIT_BYTES
    result = f"About {counts.mean():,.0f} neighbours for each of {n_queries:,} queries"
    memory.require_room(result, size, LESS_RADIUS, 2 * (size - doubt))
