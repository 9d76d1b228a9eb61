"""Tables with a metric for each column."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from rapidfuzz import process
from rapidfuzz.distance import JaroWinkler, Levenshtein
from sklearn.preprocessing import MultiLabelBinarizer

from data import EXAMPLES, Data, hold_out, read, seeded
from job import Job, Peer, Search

NAMES = ["given_name", "surname", "address_1", "address_2", "suburb"]
CODES = ["street_number", "postcode", "state", "date_of_birth", "soc_sec_id"]
PERSON = dict.fromkeys(NAMES, "jaro_winkler") | dict.fromkeys(CODES, "levenshtein")
SCORERS = {"jaro_winkler": JaroWinkler.distance, "levenshtein": Levenshtein.normalized_distance}
N_TAGS = 2_000

Matrix = Callable[[Any], np.ndarray]


def jobs(folder: Path | None) -> Iterator[Job]:
    penguins = partial(table, EXAMPLES, "penguins", 100)
    yield Job("mixed/gower/penguins", "gower", penguins, [GOWER, NUMPY], gower_reference, 1)
    if folder is None:
        return
    adult = partial(table, folder, "adult", 4_000)
    yield Job("mixed/gower/adult", "gower", adult, [GOWER, NUMPY], gower_reference, 10)
    for k in (1, 5):
        name = f"mixed/fields/febrl-k{k}"
        yield Job(name, PERSON, partial(people, folder), [CDIST], cdist_reference, 2, k)
    yield Job("mixed/auto/tags-synthetic", "auto", tagged, [SPARSE], tags_reference, 2)


# Data


def table(folder: Path, name: str, queries: int) -> Data:
    """Complete rows only, because the gower package cannot skip a missing value."""
    complete = read(folder, name).dropna()
    return hold_out(complete.iloc[:, :-1], queries, complete.iloc[:, -1])


def people(folder: Path) -> Data:
    """Corrupted copies of 5,000 records, to be linked to their originals."""
    originals, copies = (as_text(folder, name) for name in ("febrl4a", "febrl4b"))
    return Data(originals[list(PERSON)], copies[list(PERSON)], originals["entity"].to_numpy())


def tagged() -> Data:
    """A set of tags, a category and a number."""
    random, size = seeded(), 21_000
    tags = (random.zipf(1.2, (size, 8)) % N_TAGS).tolist()
    columns = {"kind": random.choice(list("abcde"), size), "amount": random.normal(size=size)}
    return hold_out(pd.DataFrame({"tags": list(map(set, tags)), **columns}), 1_000)


def as_text(folder: Path, name: str) -> pd.DataFrame:
    return pd.read_csv(folder / f"{name}.csv.gz", dtype=str, keep_default_na=False, na_values=[""])


# Peers


def in_blocks(matrix: Matrix, k: int, size: int, threads: int) -> Search:
    def nearest(block: Any) -> np.ndarray:
        distances = matrix(block)
        return distances.argmin(1)[:, None] if k == 1 else distances.argpartition(k - 1)[:, :k]

    def search(queries: Any) -> np.ndarray:
        blocks = [queries[start : start + size] for start in range(0, len(queries), size)]
        with ThreadPoolExecutor(threads) as pool:
            return np.concatenate(list(pool.map(nearest, blocks)))

    return search


def gower_package(job: Job, data: Data, threads: int) -> Search:
    import gower

    is_text = np.array([dtype.kind not in "iuf" for dtype in data.rows.dtypes])
    rows = data.rows.to_numpy(object)
    return in_blocks(
        lambda block: gower.gower_matrix(block.to_numpy(object), rows, cat_features=is_text),
        job.k,
        500,
        threads,
    )


class NumpyGower:
    """Numbers divided by their range, and categories as codes, one column at a time."""

    def __init__(self, rows: pd.DataFrame, dtype: type) -> None:
        numbers = rows.select_dtypes("number")
        self.low, self.range, self.dtype = numbers.min(), numbers.max() - numbers.min(), dtype
        self.known = {name: pd.Index(rows[name].unique()) for name in rows if name not in numbers}
        columns = self.encode(rows).T
        self.numbers = columns[: len(self.low)].copy()
        self.codes = columns[len(self.low) :].astype(np.int8, order="C")

    def encode(self, records: pd.DataFrame) -> np.ndarray:
        codes = [known.get_indexer(records[name]) for name, known in self.known.items()]
        scaled = (records[self.low.index] - self.low) / self.range
        return np.column_stack([scaled, *codes]).astype(self.dtype)

    def sums(self, queries: np.ndarray) -> np.ndarray:
        unequal = np.zeros((len(queries), self.codes.shape[1]), np.uint8)
        for ours, theirs in zip(queries.T[len(self.low) :], self.codes, strict=True):
            unequal += (ours.astype(np.int8)[:, None] != theirs).view(np.uint8)
        total: np.ndarray = unequal.astype(self.dtype)
        gaps = np.empty_like(total)
        for ours, theirs in zip(queries.T, self.numbers, strict=False):
            np.abs(np.subtract(ours[:, None], theirs, out=gaps), out=gaps)
            total += gaps if ours.min() >= 0 and ours.max() <= 1 else np.minimum(gaps, 1)
        return total


def blocked_numpy(job: Job, data: Data, threads: int) -> Search:
    gower = NumpyGower(data.rows, np.float32)
    search = in_blocks(gower.sums, job.k, 1 + 400_000 // len(data.rows), threads)
    return lambda queries: search(gower.encode(queries))


def gower_reference(job: Job, rows: pd.DataFrame, queries: pd.DataFrame) -> np.ndarray:
    gower = NumpyGower(rows, np.float64)
    return gower.sums(gower.encode(queries)) / rows.shape[1]


def cdist_sums(rows: pd.DataFrame, dtype: type, workers: int, queries: pd.DataFrame) -> np.ndarray:
    total: np.ndarray = np.zeros((len(queries), len(rows)), dtype)
    for name, metric in PERSON.items():
        ours, theirs = (records[name].fillna("").tolist() for records in (queries, rows))
        terms = process.cdist(ours, theirs, scorer=SCORERS[metric], dtype=dtype, workers=workers)
        terms[queries[name].isna().to_numpy()] = 1  # Else two missing values would be equal.
        total += terms
    return total


def summed_cdist(job: Job, data: Data, threads: int) -> Search:
    return in_blocks(partial(cdist_sums, data.rows, np.float32, 1), job.k, 625, threads)


def cdist_reference(job: Job, rows: pd.DataFrame, queries: pd.DataFrame) -> np.ndarray:
    return cdist_sums(rows, np.float64, 1, queries) / len(PERSON)


def tag_sums(rows: pd.DataFrame, dtype: type) -> Matrix:
    binarizer = MultiLabelBinarizer(classes=range(N_TAGS), sparse_output=True)
    stored = binarizer.fit_transform(rows["tags"]).astype(dtype).T.tocsr()
    sizes, gower = np.asarray(stored.sum(axis=0)), NumpyGower(rows[["kind", "amount"]], dtype)

    def sums(queries: pd.DataFrame) -> np.ndarray:
        asked = binarizer.transform(queries["tags"]).astype(dtype)
        shared = (asked @ stored).toarray()
        either = np.asarray(asked.sum(axis=1)) + sizes - shared
        total: np.ndarray = gower.sums(gower.encode(queries)) + (either - shared) / either
        return total

    return sums


def sparse_product(job: Job, data: Data, threads: int) -> Search:
    return in_blocks(tag_sums(data.rows, np.float32), job.k, 50, threads)


def tags_reference(job: Job, rows: pd.DataFrame, queries: pd.DataFrame) -> np.ndarray:
    return tag_sums(rows, np.float64)(queries) / rows.shape[1]


SPARSE = Peer("SciPy sparse product + NumPy", "scipy", sparse_product)
GOWER = Peer("gower", "gower", gower_package)
NUMPY = Peer("blocked NumPy", "numpy", blocked_numpy)
CDIST = Peer("sum of RapidFuzz cdist", "rapidfuzz", summed_cdist)
