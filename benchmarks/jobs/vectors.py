"""Numeric vectors, against k-d trees and the BLAS-based scans."""

import importlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse
from scipy.spatial import cKDTree
from scipy.spatial.distance import cdist
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.metrics.pairwise import haversine_distances
from sklearn.neighbors import KNeighborsClassifier
from sklearn.preprocessing import normalize

from data import EXAMPLES, Data, hold_out, read, seeded
from job import Job, Peer, Search, Task

CUBIC = "minkowski(p=3)"
ORDERS = {"euclidean": 2, "sqeuclidean": 2, "manhattan": 1, "chebyshev": np.inf, CUBIC: 3}


def jobs(folder: Path | None) -> Iterator[Job]:
    yield from few_columns()
    yield from some_columns()
    yield from many_columns()
    yield from awkward_numbers()
    yield job("euclidean", "sparse-unrelated", unrelated, [SKLEARN], 2)
    iris = job("euclidean", "iris", partial(numbers, EXAMPLES, "iris", 45), CLASSIFIERS, 2)
    yield replace(iris, task=Task.CLASSIFY, loops=100)
    if folder is not None:
        yield from real_data(folder)


def few_columns() -> Iterator[Job]:
    points = partial(uniform, 1_000_000, 200_000, 3)
    yield job("euclidean", "2d-f32-k1", partial(uniform, 500_000, 500_000, 2, "f4"), TREES, 3, k=1)
    yield job("euclidean", "3d-f64", points, TREES, 3)
    yield job("euclidean", "3d-f64-k100", partial(uniform, 200_000, 30_000, 3), TREES, 3, k=100)
    yield job("euclidean", "4d-f32", partial(uniform, 300_000, 100_000, 4, "f4"), TREES, 3)
    yield job("manhattan", "3d-f64", partial(uniform, 300_000, 100_000, 3), [CKDTREE], 3)


def some_columns() -> Iterator[Job]:
    yield job("euclidean", "8d-f64", partial(uniform, 100_000, 10_000, 8), TREES + SCANS, 2)
    yield job("euclidean", "16d-f32", partial(noise, 50_000, 5_000, 16), TREES + SCANS, 2)
    yield job("euclidean", "30d-f64-k1", partial(noise, 50_000, 5_000, 30, "f8"), SCANS, 2, k=1)


def many_columns() -> Iterator[Job]:
    wide = partial(noise, 100_000, 2_000, 128)
    yield job("euclidean", "128d-f32", wide, SCANS, 2)
    yield job("euclidean", "128d-f32-k100", wide, SCANS, 2, k=100)
    yield job("euclidean", "128d-f64-k1", partial(wide, "f8"), SCANS, 2, k=1)
    yield job("euclidean", "384d-f32-embeddings", embeddings, SCANS, 2)
    yield job("euclidean", "1000d-f32", partial(noise, 20_000, 2_000, 1_000), SCANS, 2)
    yield job("sqeuclidean", "256d-f32", partial(noise, 30_000, 2_000, 256), SCANS, 2)
    yield job("cosine", "128d-f64", partial(wide, "f8"), SCANS, 2)
    yield job("cosine", "384d-f32-embeddings", embeddings, SCANS, 2)
    yield job("cosine", "384d-f32-embeddings-k100", embeddings, SCANS, 2, k=100)
    yield job("manhattan", "64d-f32", partial(noise, 50_000, 2_000, 64), SCANS, 2)
    yield job("chebyshev", "64d-f64", partial(noise, 50_000, 300, 64, "f8"), SCANS, 2)
    yield job(CUBIC, "64d-f32", partial(noise, 50_000, 200, 64), SCANS, 5)
    one = job("euclidean", "128d-f32-one-a-call", partial(noise, 100_000, 100, 128), SCANS, 2)
    yield replace(one, task=Task.ONE_A_CALL)


def awkward_numbers() -> Iterator[Job]:
    """Data that defeat a careless quantised screen, or the peers' dot-product shortcut."""
    for spoil in (outliers, huge_column, queries_outside, large_offset):
        name = f"64d-f64-{spoil.__name__.replace('_', '-')}"
        yield job("euclidean", name, partial(spoilt, spoil), SCANS, 2)


def real_data(folder: Path) -> Iterator[Job]:
    letter = partial(numbers, folder, "letter", 5_000)
    housing = partial(numbers, folder, "california_housing", 5_000)
    mnist = partial(numbers, folder, "mnist_5k", 1_000)
    yield job("euclidean", "2d-f64-cities", partial(coordinates, folder), TREES, 3)
    yield job("haversine", "cities", partial(places, folder), ON_SPHERE, 3)
    yield job("euclidean", "8d-f64-housing", housing, TREES + SCANS, 2)
    yield job("euclidean", "16d-f64-letter", letter, TREES + SCANS, 2)
    yield job("euclidean", "784d-f32-mnist", partial(mnist, "f4"), SCANS, 2)
    yield job("cosine", "784d-f64-mnist", mnist, SCANS, 2)
    for metric in ("cosine", "euclidean", "manhattan"):
        yield job(metric, "sparse-banking", partial(word_weights, folder), [SKLEARN], 2)


def job(
    metric: str,
    name: str,
    load: Callable[[], Data],
    peers: Sequence[Peer],
    target: float,
    k: int = 10,
) -> Job:
    label = "minkowski3" if metric == CUBIC else metric
    return Job(f"vectors/{label}/{name}", metric, load, peers, reference, target, k)


# Data


def labelled(points: np.ndarray, queries: int) -> Data:
    """Ten arbitrary classes, so that `predict` is timed too."""
    return Data(points[queries:], points[:queries], np.arange(len(points) - queries) % 10)


def uniform(rows: int, queries: int, columns: int, dtype: Any = "f8") -> Data:
    return labelled(seeded().random((rows + queries, columns), dtype), queries)


def noise(rows: int, queries: int, columns: int, dtype: Any = "f4") -> Data:
    return labelled(seeded().standard_normal((rows + queries, columns), dtype), queries)


def embeddings() -> Data:
    """Like a text model's output: unit vectors in clusters, their variance in rotated axes."""
    random = seeded()
    topics = random.standard_normal((500, 384), "f4")
    points = topics[random.integers(500, size=62_000)] + random.standard_normal((62_000, 384), "f4")
    rotation, _ = np.linalg.qr(random.standard_normal((384, 384), "f4"))
    spread = np.arange(1, 385, dtype="f4") ** -0.5
    return labelled(normalize((points * spread) @ rotation), 2_000)


def unrelated() -> Data:
    """Sparse unit vectors that seldom share a column, so that nearly all of them nearly tie."""
    points = sparse.random_array((4_000, 15_000), density=3 / 15_000, format="csr", rng=seeded())
    points = normalize(sparse.csr_matrix(points[np.diff(points.indptr) > 0]))
    return Data(points[1_000:], points[:1_000], None)


def spoilt(spoil: Callable[[np.ndarray, np.ndarray], None]) -> Data:
    data = noise(50_000, 3_000, 64, "f8")
    spoil(data.rows, data.queries)
    return data


def outliers(rows: np.ndarray, queries: np.ndarray) -> None:
    rows[::5_000] *= 1e4


def huge_column(rows: np.ndarray, queries: np.ndarray) -> None:
    rows[:, 7] *= 1e3
    queries[:, 7] *= 1e3


def queries_outside(rows: np.ndarray, queries: np.ndarray) -> None:
    queries *= 10


def large_offset(rows: np.ndarray, queries: np.ndarray) -> None:
    rows += 1e6
    queries += 1e6


def numbers(folder: Path, name: str, queries: int, dtype: Any = "f8") -> Data:
    table = read(folder, name).dropna()
    features = table.iloc[:, :-1].select_dtypes("number")
    return hold_out(np.ascontiguousarray(features, dtype), queries, table.iloc[:, -1])


def coordinates(folder: Path) -> Data:
    """Latitude and longitude as a plane: points far more clumped than any synthetic ones."""
    table = read(folder, "world_cities")
    points = np.ascontiguousarray(table[["latitude", "longitude"]])
    return hold_out(points, 70_000, table["country"])


def places(folder: Path) -> Data:
    data = coordinates(folder)
    return Data(np.radians(data.rows), np.radians(data.queries), data.labels)


def word_weights(folder: Path) -> Data:
    table = read(folder, "banking77")
    return hold_out(TfidfVectorizer().fit_transform(table["text"]), 2_000, table["intent"])


# Peers


def faiss_flat(job: Job, data: Data, threads: int) -> Search:
    import faiss

    def prepare(vectors: np.ndarray) -> np.ndarray:
        if job.metric != "cosine":
            return np.ascontiguousarray(vectors, np.float32)
        unit = vectors.astype(np.float32)
        faiss.normalize_L2(unit)
        return unit

    metric = {
        "euclidean": faiss.METRIC_L2,
        "sqeuclidean": faiss.METRIC_L2,
        "cosine": faiss.METRIC_INNER_PRODUCT,
        "manhattan": faiss.METRIC_L1,
        "chebyshev": faiss.METRIC_Linf,
        CUBIC: faiss.METRIC_Lp,
    }[job.metric]
    # Below this threshold FAISS does without BLAS, which suits only single queries.
    faiss.cvar.distance_compute_blas_threshold = 2**30 if job.task is Task.ONE_A_CALL else 1
    # `knn` is IndexFlat's search without the copy that `add` makes.
    search = partial(faiss.knn, xb=prepare(data.rows), k=job.k, metric=metric)
    return lambda queries: search(prepare(queries), metric_arg=ORDERS.get(job.metric, 0))[1]


def ckdtree(job: Job, data: Data, threads: int) -> Search:
    # Midpoint splits and large leaves beat the defaults once building is on the clock.
    tree = cKDTree(data.rows, leafsize=64, balanced_tree=False, compact_nodes=False)
    query = partial(tree.query, k=job.k, p=ORDERS[job.metric], workers=threads)
    return lambda queries: query(queries)[1].reshape(-1, job.k)


def pykdtree(job: Job, data: Data, threads: int) -> Search:
    from pykdtree.kdtree import KDTree

    tree = KDTree(data.rows, leafsize=32)
    return lambda queries: tree.query(queries, k=job.k)[1].reshape(-1, job.k)


def estimator(library: str, algorithm: str, job: Job, data: Data, threads: int) -> Search:
    """scikit-learn's `NearestNeighbors`, or the replacement for it in scikit-learn-intelex."""
    options = metric_options(job.metric)
    prepare: Callable[[Any], Any] = np.asarray
    if sparse.issparse(data.rows):
        # With the unsorted indices that TfidfVectorizer gives, its manhattan distances are wrong.
        prepare = sparse.csr_matrix.sorted_indices
    elif job.metric == "cosine" and library == "sklearn":
        # Unit vectors rank the same by euclidean distance, which has a far faster kernel.
        options, prepare = metric_options("euclidean"), normalize
    model = importlib.import_module(f"{library}.neighbors").NearestNeighbors(
        n_neighbors=job.k, algorithm=algorithm, n_jobs=threads, **options
    )
    model.fit(prepare(data.rows))
    return lambda queries: model.kneighbors(prepare(queries))[1]


def by_chords(build: Callable[..., Search], job: Job, data: Data, threads: int) -> Search:
    """Places rank the same by the straight line between them, which a k-d tree can search."""

    def unit_vectors(places: np.ndarray) -> np.ndarray:
        (up, north), (out, east) = np.sin(places.T), np.cos(places.T)
        return np.column_stack([out * east, out * north, up])

    points = Data(unit_vectors(data.rows), data.queries, data.labels)
    search = build(replace(job, metric="euclidean"), points, threads)
    return lambda queries: search(unit_vectors(queries))


def classifier(algorithm: str, job: Job, data: Data, threads: int) -> Search:
    # Without n_jobs: on a job this small, starting joblib's threads would be most of the time.
    return KNeighborsClassifier(job.k, algorithm=algorithm).fit(data.rows, data.labels).predict


CKDTREE = Peer("SciPy cKDTree", "scipy", ckdtree)
SKLEARN = Peer("scikit-learn brute", "sklearn", partial(estimator, "sklearn", "brute"))
TREES = (
    Peer("pykdtree", "pykdtree", pykdtree),
    CKDTREE,
    Peer("intelex k-d tree", "sklearnex", partial(estimator, "sklearnex", "kd_tree")),
)
ON_SPHERE = (
    Peer("scikit-learn ball tree", "sklearn", partial(estimator, "sklearn", "ball_tree")),
    Peer("pykdtree on unit vectors", "pykdtree", partial(by_chords, pykdtree)),
    Peer("SciPy cKDTree on unit vectors", "scipy", partial(by_chords, ckdtree)),
)
SCANS = (
    Peer("FAISS flat", "faiss", faiss_flat),
    Peer("intelex brute", "sklearnex", partial(estimator, "sklearnex", "brute")),
    SKLEARN,
)
CLASSIFIERS = (
    Peer("scikit-learn k-d tree", "sklearn", partial(classifier, "kd_tree")),
    Peer("scikit-learn brute", "sklearn", partial(classifier, "brute")),
)


def metric_options(metric: str) -> dict[str, Any]:
    """The metric as scikit-learn and SciPy both spell it."""
    if metric == CUBIC:
        return {"metric": "minkowski", "p": 3}
    return {"metric": "cityblock" if metric == "manhattan" else metric}


def reference(job: Job, rows: Any, queries: Any) -> np.ndarray:
    if job.metric == "haversine":
        return haversine_distances(queries, rows)
    if sparse.issparse(rows):
        rows, queries = rows.toarray(), queries.toarray()
    # With the rows outermost, each is read from memory once.
    return np.ascontiguousarray(cdist(rows, queries, **metric_options(job.metric)).T)
