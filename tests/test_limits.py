"""What is past a limit, or cannot fit, is refused before a copy is made. What people bring fits."""

import json
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy.sparse import csr_array

from knnkit import Neighbors, limits, memory

# Evaluates each call with little memory to spare, and reports its error and the peak so far.
SCRIPT = """
import itertools, json, resource, sys
import numpy as np, psutil
from scipy.sparse import coo_array, csr_array
from knnkit import Neighbors, compare, distance, match, pairwise

def ones(*shape, dtype=float):
    return np.broadcast_to(np.ones((), dtype), shape)

def fit(X, metric="auto", y=None, **options):
    return Neighbors(metric, 1, **options).fit(X, y)

def peak():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (sys.platform == "darwin" or 1024)

small, long = np.eye(3), "a" * (2**28 + 1)
model = fit(small, y=[0, 1, 1])
before = peak()
resource.setrlimit(resource.RLIMIT_AS, (psutil.Process().memory_info().vms + 2**29,) * 2)
found = {}
for call in json.loads(sys.argv[1]):
    try:
        eval(call)
        found[call] = "no error", 0
    except Exception as error:
        found[call] = f"{isinstance(error, ValueError)}: {error}", peak() - before
print(json.dumps(found))
"""
ROWS, RECORD, ROOM = "at most 2,147,483,391", "at most 268,435,456", "but only .* is available"
REFUSALS = {
    "fit(ones(10**10, 2))": ROWS,
    "fit(ones(10**10, 0))": ROWS,
    "fit(ones(10**10, dtype='U3'))": ROWS,
    "fit(range(10**10))": ROWS,
    "fit(range(10**30))": ROWS,
    "fit(itertools.repeat('a', 10**10))": ROWS,
    "fit(coo_array((10**10, 5)))": ROWS,
    "fit(small, y=ones(10**10))": ROWS,
    "fit(small, y=range(10**10))": ROWS,
    "model.predict(ones(10**10, 3))": ROWS,
    "model.partial_fit(ones(10**10, 3), ones(10**10))": ROWS,
    "match(ones(10**10, 3), small)": ROWS,
    "pairwise(small, ones(10**10, 3))": ROWS,
    "fit(ones(2, 10**10))": RECORD,
    "fit(ones(2, 10**10, dtype=bool))": RECORD,
    "fit([long], 'levenshtein')": RECORD,
    "fit([range(10**10)], 'jaccard')": RECORD,
    "fit(ones(10**6, 10**6))": ROOM,
    "fit(ones(10**4, 10**4))": ROOM,
    "fit(ones(10**6, 10**6), 'hamming')": ROOM,
    "fit(ones(10**6, 10**6), 'gower')": ROOM,
    "fit(ones(10**4, 10**4), lambda a, b: 0)": ROOM,
    "fit(ones(10**6, 10**6, dtype=object))": ROOM,
    "fit(ones(10**9, dtype='U3'))": ROOM,
    "fit(range(10**9))": ROOM,
    "fit(coo_array((10**9, 5)))": ROOM,
    "fit([[0.5] * 10**5] * 10**5)": ROOM,
    "fit(['ж' * 10**6] * 10**5)": ROOM,
    "fit([set(range(10**5))] * 10**5)": ROOM,
    "model.kneighbors(small, 10**12)": "n_samples_fit = 3",
    "fit(small, n_jobs=10**6)": "up to 4,096",
    "fit(['a'], 'jaccard(ngram=(1, 1000000000))')": "from 1 to 100",
    "fit(small, 'a' * 10**6)": "over 1,000 characters",
    "compare(ones(10**10, 2), ones(10**10))": ROWS,
    "compare(np.eye(20), np.arange(20) % 2, n_neighbors=range(1, 10**12))": ROWS,
    "pairwise(small, n_jobs=10**6)": "up to 4,096",
    "distance(ones(10**10), ones(10**10))": RECORD,
    "model.explain(ones(10**10))": f"{RECORD}|expecting 3",
    "fit(np.ones((3, 100_000)), 'mahalanobis')": ROOM,
    "fit(csr_array(([1.0], [0], [0, 1]), (1, 2**28)), scale='range')": ROOM,
    "fit(['ab' * 10**6], 'jaccard(ngram=(1, 100))')": ROOM,
}
ENDLESS = "fit(str(i) for i in range(10**10))"


@pytest.fixture(scope="module")
def outcomes():
    command = [sys.executable, "-I", "-c", SCRIPT, json.dumps([*REFUSALS, ENDLESS])]
    return json.loads(subprocess.check_output(command, timeout=200))


@pytest.mark.parametrize("call", REFUSALS)
def test_refused_before_any_copy_under_a_limit_on_the_address_space(outcomes, call):
    message, growth = outcomes[call]
    assert re.match(f"True: .*({REFUSALS[call]})", message)
    assert growth < 50e6


def test_an_endless_iterator_is_given_up_under_a_limit_on_the_address_space(outcomes):
    assert re.match("True: X has given .* records and has not ended", outcomes[ENDLESS][0])


def test_an_iterator_is_read_to_its_end():
    for n in 0, 1023, 1024, 1025, 2048, 20_000:
        assert limits.listed(i for i in range(n)) == [*range(n)]


def test_queries_in_a_mapped_file_need_no_room(tmp_path, monkeypatch):
    queries = np.lib.format.open_memmap(tmp_path / "queries.npy", "w+", np.float32, (50, 1000))
    model = Neighbors(n_neighbors=1).fit(np.eye(2, 1000))
    monkeypatch.setattr(memory, "SMALL", 100_000)
    monkeypatch.setattr(memory, "available", lambda: 100_000)
    assert not model.kneighbors(queries)[1].any()


@pytest.mark.parametrize("metric", ["euclidean", "correlation", "manhattan", "canberra"])
def test_a_gene_expression_matrix_is_searched(metric):
    X = np.random.default_rng(0).random((40, 70_000), np.float32)
    assert_array_equal(Neighbors(metric, 1).fit(X).kneighbors(X)[1].ravel(), range(40))


@pytest.mark.parametrize("width", [2**24, 2**62])
@pytest.mark.parametrize("metric", ["euclidean", "cosine", "jaccard", "tfidf"])
def test_hashed_columns_are_searched(metric, width):
    columns = np.random.default_rng(0).integers(width, size=300)
    X = csr_array((np.ones(300), columns, np.arange(0, 301, 3)), (100, width))
    assert_array_equal(Neighbors(metric, 1).fit(X).kneighbors(X)[1].ravel(), range(100))


def test_the_manual_gives_the_limits_that_hold():
    page = (Path(__file__).parent.parent / "docs/limits.md").read_text()
    for name, value in vars(limits).items():
        if name.startswith(("MOST_", "LONGEST_")):
            assert f"| {value:,} |" in page
