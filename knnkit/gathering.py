"""Put the batches of one store's search together, as each query's rows."""

from math import inf, sqrt

import numpy as np

from knnkit import memory, ragged
from knnkit.hits import Hits
from knnkit.room import HIT_BYTES, LESS_RADIUS, Tally, require_room_for_rows
from knnkit.store import Request, Store

MANY_QUERIES = 1000
SAMPLED_QUERIES = 12, 1024  # The fewest and the most from which a result's size is foreseen.


def find_rows(store: Store, request: Request) -> Hits:
    """Each query's wanted rows, rather than groups."""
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


def _fill(store: Store, request: Request, n_queries: int, k: int) -> Hits:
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


def _foresee(store: Store, request: Request, n_queries: int, mean: float) -> None:
    """Refuse if a random sample of the queries leaves no doubt. The first ones may be unusual."""
    n_sampled = int(np.clip(memory.SMALL / HIT_BYTES / mean, *SAMPLED_QUERIES))
    chosen = np.random.default_rng(0).integers(n_queries, size=n_sampled)
    groups = store.groups
    if request.queries is None:
        sample = store.records.take(chosen if groups is None else groups.of_row[chosen])
    else:
        sample = request.queries.take(chosen)

    def count(_: slice, hits: Hits) -> np.ndarray:
        return ragged.lengths_of(hits.row_offsets(groups))

    search = store.plan(request._replace(queries=sample, n_threads=1))
    counts = np.concatenate(search.run(count)).clip(max=request.wanted.k or store.n_rows)
    size = counts.mean() * n_queries * HIT_BYTES
    doubt = 3 * counts.std() / sqrt(n_sampled) * n_queries * HIT_BYTES
    result = f"About {counts.mean():,.0f} neighbours for each of {n_queries:,} queries"
    memory.require_room(result, size, LESS_RADIUS, 2 * (size - doubt))
