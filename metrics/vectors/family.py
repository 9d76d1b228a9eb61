"""The metrics on vectors: the Minkowski family, and cosine."""

from collections.abc import Sequence
from copy import copy
from math import inf
from typing import Any, Self

import numpy as np
from scipy.sparse import issparse

from knnkit._core import Index, Scorer
from knnkit.growth.hooks import NOTHING
from knnkit.metric import Metric, is_number
from knnkit.metrics.vectors.geometry import Geometry
from knnkit.metrics.vectors.routes import Routes
from knnkit.metrics.vectors.scaling import (
    learn_scaling,
    merge_scaling,
    saved_scaling,
    summarize_scaling,
)
from knnkit.metrics.vectors.scan import MOST_COLUMNS, Scan
from knnkit.metrics.vectors.sparse import (
    learn_sparse_scaling,
    sparse_filler,
    sparse_index,
    sparse_scorer,
)
from knnkit.metrics.vectors.sparse_shards import learn_sparse_scaling_of_shards
from knnkit.records import Records, SparseVectors, Vectors
from knnkit.registry import register_metric
from knnkit.sharding import Shards
from knnkit.simd import kernel

SCORERS = "knnkit.metrics.vectors._scorers"


class VectorMetric(Metric):
    """A metric on rows of numbers. `scale` is None, "standard" or "range"."""

    kinds = ("vectors",)
    releases_gil = symmetric = zero_on_identical = True
    centres_: np.ndarray | None = None
    scales_: np.ndarray | None = None

    def __init__(self, *, scale: str | None = None) -> None:
        self.scale = scale

    def check_options(self) -> None:
        is_known = self.scale is None or (
            isinstance(self.scale, str) and self.scale in ("standard", "range")
        )
        self.require("scale", is_known, 'None, "standard" or "range"')

    def read(self, X: Any) -> Records:
        return (SparseVectors if issparse(X) else Vectors).read(X)

    def encode(self, records: Records, stored: Any = None) -> Records:
        if isinstance(records, SparseVectors) and isinstance(stored, Vectors):
            return Vectors(records.to_python())
        return records

    def fit(self, X: Vectors | SparseVectors, y: np.ndarray | None = None) -> Self:
        if self.scale is None:
            self.centres_ = self.scales_ = None
        elif isinstance(X, SparseVectors):
            self.centres_, self.scales_ = learn_sparse_scaling(X, self.scale)
        else:
            self.centres_, self.scales_ = learn_scaling(X.values, self.scale)
        return self

    def learnt(self) -> dict[str, Any]:
        return {"centres": self.centres_, "scales": self.scales_}

    def restore(self, learnt: dict[str, Any], records: Vectors | SparseVectors) -> None:
        if self.scale is not None:
            self.centres_, self.scales_ = saved_scaling(learnt, records.n_columns)

    def summarize(self, X: Vectors | SparseVectors) -> Any:
        if self.scale is None:
            return NOTHING
        return None if isinstance(X, SparseVectors) else summarize_scaling(X, self.scale)

    def merge(self, summaries: Sequence[Any]) -> Self:
        if self.scale is None:
            return self
        learnt = merge_scaling(summaries, self.scale)
        if np.array_equal(learnt, (self.centres_, self.scales_)):  # type: ignore[arg-type]
            return self
        merged = copy(self)
        merged.centres_, merged.scales_ = learnt
        return merged

    def fit_shards(self, shards: Shards) -> Self:
        if self.scale is None:
            return self
        if shards.kind() is not SparseVectors:
            return self.merge(shards.map(self.summarize))
        self.centres_, self.scales_ = learn_sparse_scaling_of_shards(shards, self.scale)
        return self

    def _check_scaling(self, n_columns: int) -> None:
        """A subclass's `fit` may set these, and kernels read a float64 for each column."""
        if self.scales_ is None:
            return
        if self.centres_ is None:
            self.centres_ = np.zeros(n_columns)
        for name in "scales_", "centres_":
            values = np.ascontiguousarray(getattr(self, name), np.float64)
            if values.shape != (n_columns,):
                raise ValueError(
                    f"{type(self).__name__}.{name} has the shape {values.shape}, but X has "
                    f"{n_columns} columns. Give it one number for each."
                )
            setattr(self, name, values)

    def scorer(self, queries: Any, rows: Vectors | SparseVectors) -> Scorer:
        self._check_scaling(rows.n_columns)
        if isinstance(rows, SparseVectors):
            return sparse_scorer(self, queries, rows)
        return self.dense_scorer(queries, rows)

    def dense_scorer(self, queries: Vectors, rows: Vectors) -> Scorer:
        raise NotImplementedError

    def index(self, rows: Vectors | SparseVectors, algorithm: str) -> Index:
        self._check_scaling(rows.n_columns)
        if self.scales_ is not None and not (self.scales_ > 0).all():
            raise ValueError(f"{type(self).__name__}.scales_ must all be above 0.")
        if isinstance(rows, SparseVectors):
            return sparse_index(self, rows, algorithm)
        geometry = self.geometry()
        has_tree = geometry and not geometry.is_relative and rows.n_columns <= MOST_COLUMNS
        if algorithm == "brute" or geometry is None or not has_tree:
            return Scan(self, rows)
        return Routes(self, geometry, rows, insists=algorithm == "tree")

    def pairwise_index(self, rows: Vectors | SparseVectors, n_queries: int) -> Index | None:
        return sparse_filler(self, rows, n_queries) if isinstance(rows, SparseVectors) else None

    def geometry(self) -> Geometry | None:
        """How the fitted metric looks to trees and screens, or None if neither is valid."""
        return None

    def effort(self, n_columns: int) -> float:
        """The time that scoring a pair takes, as a multiple of the euclidean distance's."""
        return 1


class Norm(VectorMetric):
    """The p-th root of the sum of |difference| ** p."""

    p: float
    takes_root = True

    @property
    def triangle_inequality(self) -> bool:  # type: ignore[override]
        return self.takes_root and self.p >= 1

    def dense_scorer(self, queries: Vectors, rows: Vectors) -> Scorer:
        return kernel(SCORERS).NormScorer(
            queries.values, rows.values, self.scales_, self.p, self.takes_root
        )

    def geometry(self) -> Geometry:
        if self.takes_root:
            return Geometry(self.p, self.scales_)
        # Gaps whose squares underflow add nothing to the distance.
        return Geometry(self.p, self.scales_, exponent=1 / self.p, blur=1e-150)

    def effort(self, n_columns: int) -> float:
        if self.p in (1, 2, inf):
            return 1
        return 120 if 2 * self.p % 1 or self.p > 64 else 4.5 if self.p % 1 else 2.5

    def span(self, rows: Vectors) -> float:
        """The diagonal of the box around the stored rows: for one column, its range."""
        low, high = rows.values.min(axis=0, keepdims=True), rows.values.max(axis=0, keepdims=True)
        diagonal = np.empty((1, 1))
        self.scorer(Vectors(low), Vectors(high)).fill(diagonal)
        return float(diagonal[0, 0])

    def slope(self, rows: Vectors) -> float | None:
        if not (isinstance(rows, Vectors) and rows.n_columns == 1 and self.takes_root):
            return None
        return 1 if self.scales_ is None else 1 / float(self.scales_[0])


@register_metric("euclidean", aliases=["l2"])
class Euclidean(Norm):
    """The straight-line distance."""

    p = 2


@register_metric("sqeuclidean")
class SqEuclidean(Norm):
    """The sum of the squared differences."""

    p = 2
    takes_root = False


@register_metric("manhattan", aliases=["l1", "cityblock"])
class Manhattan(Norm):
    """The sum of the absolute differences."""

    p = 1


@register_metric("chebyshev")
class Chebyshev(Norm):
    """The largest absolute difference."""

    p = inf


@register_metric("minkowski")
class Minkowski(Norm):
    """The p-th root of the sum of |difference| ** p, for any p above 0, infinity included."""

    def __init__(self, p: float = 2, *, scale: str | None = None) -> None:
        super().__init__(scale=scale)
        self.p = p

    def check_options(self) -> None:
        super().check_options()
        self.require("p", is_number(self.p) and self.p > 0, "a number above 0")


@register_metric("cosine")
class Cosine(VectorMetric):
    """One minus the cosine of the angle. A zero vector is at 0 from itself and 1 from any other."""

    removes_mean = False

    def dense_scorer(self, queries: Vectors, rows: Vectors) -> Scorer:
        return kernel(SCORERS).CosineScorer(
            queries.values, rows.values, self.scales_, self.centres_, self.removes_mean
        )

    def geometry(self) -> Geometry:
        # Unit vectors are sqrt(2 d) apart. A zero vector stays zero, which is nearer than that.
        geometry = Geometry(2, None, self._directions, stretch=2 + 1e-7, exponent=0.5, blur=1e-12)
        return geometry._replace(normalizes=self._is_plain)

    @property
    def _is_plain(self) -> bool:
        return self.scales_ is None and not self.removes_mean

    def _directions(self, values: np.ndarray) -> np.ndarray:
        return self.dense_scorer(Vectors(values[:0]), Vectors(values)).directions(len(values))

    def effort(self, n_columns: int) -> float:
        return 1.5 if self._is_plain else 8

    def span(self, rows: Vectors) -> float:
        return 2
