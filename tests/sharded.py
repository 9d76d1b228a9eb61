"""Records in uneven partitions, and comparing a sharded model with one on a single machine."""

from itertools import pairwise

import dask
import dask.array as da
import dask.bag as db
import dask.dataframe as dd
import numpy as np
import pandas as pd
from samples import words
from sklearn.base import clone

from knnkit.dask import ShardedNeighbors


def pieces(X, cuts=None):
    """By default: an empty partition, one of a row, another empty one, and three larger ones."""
    n = X.shape[0] if hasattr(X, "shape") else len(X)
    rows = getattr(X, "iloc", X)
    return [rows[a:b] for a, b in pairwise(cuts or [0, 0, 1, 1, n // 8, n // 2, n])]


def delayed(value):
    return dask.delayed(lambda: value)()


def as_array(X, cuts=None):
    parts = pieces(X, cuts)
    blocks = [da.from_delayed(delayed(part), part.shape, meta=part[:0]) for part in parts]
    name = f"rows-{dask.tokenize.tokenize([block.name for block in blocks])}"
    rest = (0,) * (X.ndim - 1)
    graph = {(name, i, *rest): (block.name, 0, *rest) for i, block in enumerate(blocks)}
    for block in blocks:
        graph |= block.dask
    # Unlike `concatenate`, this keeps the empty blocks.
    chunks = (tuple(part.shape[0] for part in parts), *((size,) for size in X.shape[1:]))
    return da.Array(graph, name, chunks, meta=X[:0])


def as_bag(X, cuts=None):
    return db.from_delayed([delayed(part) for part in pieces(X, cuts)])


def as_frame(X, cuts=None):
    with dask.config.set({"dataframe.convert-string": False}):  # It would turn sets into text.
        return dd.from_delayed([delayed(part) for part in pieces(X, cuts)], meta=X.iloc[:0])


def people(rng, n):
    """Ages rise, so each partition has its own range. The first ones have no heights at all."""
    return pd.DataFrame(
        {
            "name": words(rng, n, "abcdef", 7, 3),
            "age": np.sort(rng.integers(90, size=n)),
            "height": np.where(np.arange(n) < n // 4, np.nan, rng.integers(150, 200, n)),
            "eyes": rng.choice(["blue", "brown", None], n),
            "born": pd.Timestamp("2000-01-01") + pd.to_timedelta(rng.integers(50, size=n), "D"),
        }
    )


def fit_both(template, X, parts, y=None, y_parts=None, client=None):
    one = clone(template).fit(X, y)
    sharded = ShardedNeighbors(template, client).fit(parts, y if y_parts is None else y_parts)
    assert repr(sharded.metric_) == repr(one.metric_)
    assert sharded.n_samples_fit_ == one.n_samples_fit_
    return one, sharded


def assert_same(one, sharded, queries):
    """Distances, rows and labels are equal. Sums of weights may round otherwise."""
    if one.n_neighbors:
        for found, right in zip(sharded.kneighbors(queries), one.kneighbors(queries), strict=True):
            np.testing.assert_array_equal(found, right, strict=True)
    if one._stored().task is None:
        return
    found, right = sharded.predict(queries), one.predict(queries)
    if right.dtype.kind == "f":
        np.testing.assert_allclose(found, right, rtol=1e-12, strict=True)
    else:
        np.testing.assert_array_equal(found, right, strict=True)
    if hasattr(one, "predict_proba"):
        np.testing.assert_equal(sharded.classes_, one.classes_)
        found, right = sharded.predict_proba(queries), one.predict_proba(queries)
        np.testing.assert_allclose(found, right, rtol=1e-12, strict=True)
