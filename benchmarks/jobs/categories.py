"""Hamming and value difference, on tables of categories, strings of one length and bits."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.neighbors import NearestNeighbors

from data import Data, fingerprints, hold_out, random_bits, read, seeded, texts
from job import Job, Peer, Search
from jobs.sets import top_rows


def jobs(folder: Path | None) -> Iterator[Job]:
    yield job("survey-synthetic", survey, [FAISS, SKLEARN])
    yield job("bits-synthetic", partial(random_bits, 0.5), [FAISS])
    yield job("bits-wide-synthetic", embedding_signs, [FAISS])
    yield job("many-values-synthetic", product_codes, [TOPN])
    if folder is None:
        return

    yield job("mushroom", partial(text_columns, folder, "mushroom", 2_000), [FAISS, SKLEARN])
    yield job("adult", partial(text_columns, folder, "adult", 5_000), [FAISS])
    yield job("strings-dna", partial(texts, folder, "splice", 1_000), [FAISS, SKLEARN])
    yield job("bits-hiv", partial(fingerprints, folder), [FAISS])
    dna = partial(texts, folder, "splice", 1_000)
    name = "categories/value_difference/strings-dna"
    yield Job(name, "value_difference", dna, [PROFILES], profile_gaps, target=1, learns=True)


def job(name: str, load: Callable[[], Data], peers: Sequence[Peer]) -> Job:
    return Job(f"categories/hamming/{name}", "hamming", load, peers, reference, target=2)


# Data


def survey() -> Data:
    """Twenty questions with five answers each."""
    answers = seeded().choice(["never", "rarely", "sometimes", "often", "always"], (33_000, 20))
    return hold_out(pd.DataFrame(answers).add_prefix("question_"), 3_000, answers[:, 0])


def embedding_signs() -> Data:
    """As from keeping one bit of each of an embedding's 1,024 numbers."""
    return hold_out(seeded().integers(0, 2, (52_000, 1024), bool), 2_000)


def product_codes() -> Data:
    """Eight columns of a thousand values each, so that few rows share any with a query."""
    return hold_out(pd.DataFrame(seeded().integers(1000, size=(55_000, 8))).add_prefix("c"), 5_000)


def text_columns(folder: Path, name: str, queries: int) -> Data:
    table = read(folder, name)
    return hold_out(table.iloc[:, :-1].select_dtypes(exclude="number"), queries, table.iloc[:, -1])


# Encoding: the peers take numbers or bits


def columns(records: pd.DataFrame | list[str]) -> list[Any]:
    if isinstance(records, pd.DataFrame):
        # Unless Arrow holds the strings, pandas hashes the bare object arrays faster.
        arrays = [column.array for _, column in records.items()]
        return [
            a if getattr(a.dtype, "storage", "") == "pyarrow" else np.asarray(a) for a in arrays
        ]
    return list(np.array(records).view(np.int32).reshape(len(records), -1).T)


class Codes:
    """Numbers each column's categories from 0. One that the rows lack becomes -1."""

    def __init__(self, rows: pd.DataFrame | list[str]) -> None:
        self.categories = []
        self.stored = []
        for column in columns(rows):
            codes, categories = factorize(column)
            self.stored.append(codes)
            self.categories.append({value: code for code, value in enumerate(categories)})

    def of(self, queries: pd.DataFrame | list[str]) -> list[np.ndarray]:
        coded = []
        for column, known in zip(columns(queries), self.categories, strict=True):
            codes, categories = factorize(column)
            coded.append(np.array([known.get(value, -1) for value in categories])[codes])
        return coded

    def one_hot(self, coded: list[np.ndarray]) -> np.ndarray:
        """A bit for each category. An unknown one sets none, so it is as far from every row."""
        starts = np.cumsum([0, *map(len, self.categories)])
        # FAISS has its fastest kernels for codes of 8, 16, 32 and 64 bytes.
        width = max(64, 2 ** int(starts[-1] - 1).bit_length())
        flags = np.zeros((len(coded[0]), width), bool)
        lines = np.arange(0, flags.size, width)
        for codes, start in zip(coded, starts[:-1], strict=True):
            flags.ravel()[(lines + start + codes)[codes >= 0]] = True
        return flags


def factorize(column: np.ndarray) -> tuple[np.ndarray, list[Any]]:
    """Codes and categories, with a missing value as the last category, None."""
    codes, categories = pd.factorize(column)
    missing = codes < 0
    codes[missing] = len(categories)
    return codes, categories.tolist() + ([None] if missing.any() else [])


def profiles(data: Data) -> Callable[[Any], np.ndarray]:
    """Each category as its rows' shares of the classes; an unknown one as those of all the rows."""
    codes, tables = Codes(data.rows), []
    labels, classes = pd.factorize(data.labels)
    for column in codes.stored:
        size = (column.max() + 2) * len(classes)
        counts = np.bincount(column * len(classes) + labels, minlength=size)
        counts = counts.reshape(-1, len(classes))
        counts[-1] = np.bincount(labels)
        tables.append(counts / counts.sum(axis=1, keepdims=True))
    return lambda records: np.hstack([t[c] for t, c in zip(tables, codes.of(records), strict=True)])


# Peers


def faiss_profiles(job: Job, data: Data, threads: int) -> Search:
    import faiss

    embed = profiles(data)
    rows = embed(data.rows)
    index = faiss.IndexFlat(rows.shape[1], faiss.METRIC_L1)
    index.add(rows)
    return lambda queries: index.search(embed(queries), job.k)[1]


def faiss_binary(job: Job, data: Data, threads: int) -> Search:
    import faiss

    codes = None if isinstance(data.rows, np.ndarray) else Codes(data.rows)
    rows = np.packbits(codes.one_hot(codes.stored) if codes else data.rows, axis=1)
    index = faiss.IndexBinaryFlat(8 * rows.shape[1])
    index.add(rows)

    def search(queries: Any) -> np.ndarray:
        flags = codes.one_hot(codes.of(queries)) if codes else queries
        return index.search(np.packbits(flags, axis=1), job.k)[1]

    return search


def one_hot_topn(job: Job, data: Data, threads: int) -> Search:
    from sparse_dot_topn import sp_matmul_topn

    codes = Codes(data.rows)
    starts = np.cumsum([1, *(len(each) + 1 for each in codes.categories)])

    def one_hot(coded: list[np.ndarray]) -> sparse.csr_matrix:
        items = (np.column_stack(coded) + starts[:-1]).ravel()
        offsets = np.arange(0, len(items) + 1, len(coded))
        ones = np.ones(len(items), np.float32)
        return sparse.csr_matrix((ones, items, offsets), (len(coded[0]), starts[-1]))

    inverted = one_hot(codes.stored).T.tocsr()

    def search(queries: pd.DataFrame) -> np.ndarray:
        asked = one_hot(codes.of(queries))
        top = sp_matmul_topn(asked, inverted, job.k, sort=True, n_threads=threads)
        return top_rows(top, job.k)

    return search


def sklearn_brute(job: Job, data: Data, threads: int) -> Search:
    codes = Codes(data.rows)
    model = NearestNeighbors(n_neighbors=job.k, metric="hamming", algorithm="brute", n_jobs=threads)
    floats = partial(np.stack, axis=1, dtype=np.float32)
    model.fit(floats(codes.stored))
    return lambda queries: model.kneighbors(floats(codes.of(queries)))[1]


FAISS = Peer("FAISS binary flat", "faiss", faiss_binary)
PROFILES = Peer("class profiles + FAISS flat", "faiss", faiss_profiles)
TOPN = Peer("one-hot + sparse_dot_topn", "sparse_dot_topn", one_hot_topn)
SKLEARN = Peer("scikit-learn brute", "sklearn", sklearn_brute)


def reference(job: Job, rows: Any, queries: Any) -> np.ndarray:
    stored = cells(rows)
    return np.array([(stored != query).sum(axis=1) for query in cells(queries)], np.float64)


def profile_gaps(job: Job, rows: Any, queries: Any) -> np.ndarray:
    embed = profiles(job.load())
    return cdist(embed(queries), embed(rows), "cityblock")


def cells(records: Any) -> np.ndarray:
    if isinstance(records, pd.DataFrame):
        return records.fillna("").to_numpy()  # a missing value is a category of its own
    return np.array([list(text) for text in records]) if isinstance(records, list) else records
