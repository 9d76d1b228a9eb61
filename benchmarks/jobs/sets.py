"""Jaccard, Dice and TF-IDF, on sets of items, bits and the trigrams of text."""

from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import chain, count
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.neighbors import NearestNeighbors

from data import Data, fingerprints, hold_out, random_bits, read, seeded, texts, towns
from job import Job, Peer, Search

BLOCK = 32  # queries that a peer scores at once, so that their distances stay in cache


def jobs(folder: Path | None) -> Iterator[Job]:
    yield job("jaccard", "baskets-synthetic", baskets, [*BIT_PEERS, SKLEARN], target=2)
    yield job("jaccard", "bits-synthetic", partial(random_bits, 0.1), BIT_PEERS, target=2)
    yield job("jaccard", "bits-dense-synthetic", dense_bits, BIT_PEERS[:2], target=2)
    yield job("jaccard", "trigrams-towns", towns, [SCIPY], target=1)
    yield job("tfidf", "towns", towns, [TOPN], target=1)
    if folder is None:
        return

    yield job("jaccard", "recipes", partial(recipes, folder), BIT_PEERS, target=2)
    # Dice ranks rows as Jaccard does, so the same peers serve.
    yield job("dice", "recipes", partial(recipes, folder), BIT_PEERS, target=2)
    yield job("jaccard", "bits-hiv", partial(fingerprints, folder), BIT_PEERS, target=2)
    places = partial(texts, folder, "world_cities", 3_000)
    yield job("jaccard", "trigrams-places", places, [SCIPY], target=5)
    yield job("tfidf", "banking", partial(texts, folder, "banking77", 3_000), [TOPN], target=2)
    yield job("tfidf", "sms", partial(texts, folder, "sms_spam", 1_000), [TOPN], target=2)


def job(
    metric: str, name: str, load: Callable[[], Data], peers: Sequence[Peer], target: float
) -> Job:
    return Job(f"sets/{metric}/{name}", metric, load, peers, reference, target)


# Data


def baskets() -> Data:
    """Up to twelve of 200 products, a few of which are in most baskets."""
    popularity = 1 / np.arange(1, 201)
    products = seeded().choice(200, (22_000, 12), p=popularity / popularity.sum())
    return hold_out([set(basket) for basket in products.tolist()], 2_000)


def dense_bits() -> Data:
    """Half of 2,048 flags are set, the hardest case for an inverted index."""
    return hold_out(seeded().integers(0, 2, (21_000, 2048), bool), 1_000)


def recipes(folder: Path) -> Data:
    table = read(folder, "recipes")
    ingredients = [set(recipe.split("|")) for recipe in table["ingredients"]]
    return hold_out(ingredients, 3_000, table["cuisine"])


# Encoding: the peers and the reference take matrices


def trigrams(text: str) -> set[str]:
    padded = f"  {text.casefold()} "
    return {padded[i : i + 3] for i in range(len(padded) - 2)}


class Items:
    """Turns sets, strings or a boolean matrix into a matrix with a column for each item."""

    def __init__(self) -> None:
        self.columns: dict[Hashable, int] = defaultdict(count().__next__)

    def sparse(self, records: Any) -> sparse.csr_array:
        """An item not seen before gets a new column, to the right of the earlier ones."""
        if isinstance(records, np.ndarray):
            return sparse.csr_array(records, dtype=np.float32)
        sets: list[Collection[Hashable]] = records
        if isinstance(records[0], str):
            sets = [trigrams(text) for text in records]
        items = np.fromiter(map(self.columns.__getitem__, chain.from_iterable(sets)), np.int32)
        starts = np.cumsum([0, *map(len, sets)], dtype=np.int32)
        shape = len(sets), len(self.columns)
        return sparse.csr_array((np.ones(len(items), np.float32), items, starts), shape)

    def flags(self, records: Any) -> np.ndarray:
        if isinstance(records, np.ndarray):
            return records
        return self.sparse(records).astype(bool).toarray()


def as_flags(rows: Any) -> tuple[np.ndarray, Callable[[Any], np.ndarray]]:
    """The rows as a boolean matrix, and a function that gives queries the same columns."""
    items = Items()
    stored = items.flags(rows)
    return stored, lambda queries: items.flags(queries)[:, : stored.shape[1]]


def pack(flags: np.ndarray) -> np.ndarray:
    return np.packbits(flags, axis=1)


# Peers


def in_blocks(search: Search, queries: Any, threads: int) -> np.ndarray:
    """Give threads to a library that has none of its own."""
    blocks = (queries[start : start + BLOCK] for start in range(0, queries.shape[0], BLOCK))
    with ThreadPoolExecutor(threads) as pool:
        return np.vstack(list(pool.map(search, blocks)))


def smallest(distances: np.ndarray, k: int) -> np.ndarray:
    """The places of each line's k smallest. For small k this beats `argpartition` by 2 to 8x."""
    lines = np.arange(len(distances))
    places = np.empty((len(distances), k), np.intp)
    for rank in range(k):
        places[:, rank] = distances.argmin(axis=1)
        distances[lines, places[:, rank]] = np.inf
    return places


def numkong_packed(job: Job, data: Data, threads: int) -> Search:
    import numkong

    rows, flags = as_flags(data.rows)
    packed = numkong.hammings_pack(pack(rows), dtype="uint1")

    def search(block: np.ndarray) -> np.ndarray:
        return smallest(np.asarray(numkong.jaccards_packed(block, packed)), job.k)

    return lambda queries: in_blocks(search, pack(flags(queries)), threads)


def usearch_exact(job: Job, data: Data, threads: int) -> Search:
    from usearch.index import MetricKind, search

    rows, flags = as_flags(data.rows)
    exact = partial(search, pack(rows), metric=MetricKind.Tanimoto, exact=True, threads=threads)
    return lambda queries: exact(pack(flags(queries)), job.k).keys


def sparse_product(job: Job, data: Data, threads: int) -> Search:
    items = Items()
    rows = items.sparse(data.rows)
    sizes = np.diff(rows.indptr).astype(np.float32)
    inverted = rows.T.tocsr()

    def search(block: sparse.csr_array) -> np.ndarray:
        product = block[:, : rows.shape[1]] @ inverted
        nearest = np.full((block.shape[0], job.k), -1)
        for query, size in enumerate(np.diff(block.indptr).tolist()):
            span = slice(*product.indptr[query : query + 2])
            found, shared = product.indices[span], product.data[span]
            if len(found) > job.k:
                # shared / (sum of the sizes) ranks as Jaccard does, in fewer passes.
                similarity = shared / (sizes.take(found) + size)
                found = found[np.argpartition(similarity, -job.k)[-job.k :]]
            nearest[query, : len(found)] = found
        return nearest

    return lambda queries: in_blocks(search, items.sparse(queries), threads)


def sklearn_brute(job: Job, data: Data, threads: int) -> Search:
    rows, flags = as_flags(data.rows)
    model = NearestNeighbors(n_neighbors=job.k, metric="jaccard", algorithm="brute", n_jobs=threads)
    model.fit(rows)
    return lambda queries: model.kneighbors(flags(queries))[1]


def top_rows(top: sparse.csr_matrix, k: int) -> np.ndarray:
    places = top.indptr[:-1, None] + np.arange(k)
    return np.where(places < top.indptr[1:, None], top.indices.take(places, mode="clip"), -1)


def tfidf_topn(job: Job, data: Data, threads: int) -> Search:
    from sparse_dot_topn import sp_matmul_topn

    vectorizer = TfidfVectorizer(analyzer=trigrams, binary=True, dtype=np.float32)
    inverted = vectorizer.fit_transform(data.rows).T.tocsr()

    def search(queries: list[str]) -> np.ndarray:
        weights = vectorizer.transform(queries)
        top = sp_matmul_topn(weights, inverted, job.k, sort=True, n_threads=threads)
        return top_rows(top, job.k)

    return search


SCIPY = Peer("SciPy sparse product", "scipy", sparse_product)
SKLEARN = Peer("scikit-learn brute", "sklearn", sklearn_brute)
TOPN = Peer("TfidfVectorizer + sparse_dot_topn", "sparse_dot_topn", tfidf_topn)
BIT_PEERS = (
    Peer("NumKong", "numkong", numkong_packed),
    Peer("USearch exact", "usearch", usearch_exact),
    SCIPY,
)


def reference(job: Job, rows: Any, queries: Any) -> np.ndarray:
    """The metrics from their definitions. No record in these jobs is an empty set."""
    items = Items()
    stored, asked = (items.sparse(records).astype(np.float64) for records in (rows, queries))
    stored.resize(stored.shape[0], asked.shape[1])  # items that only queries have still count
    if job.metric != "tfidf":
        shared = (asked @ stored.T).toarray()
        sizes = asked.sum(axis=1)[:, None] + stored.sum(axis=1)
        return (sizes - 2 * shared) / (sizes - shared if job.metric == "jaccard" else sizes)
    squared_idf = (np.log((1 + stored.shape[0]) / (1 + stored.sum(axis=0))) + 1) ** 2
    dot = (asked.multiply(squared_idf) @ stored.T).toarray()
    return 1 - dot / np.sqrt(np.outer(asked @ squared_idf, stored @ squared_idf))
