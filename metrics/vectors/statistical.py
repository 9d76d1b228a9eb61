"""Vector metrics from statistics and ecology. They take dense rows only."""

from math import sqrt
from typing import Any, Self

import numpy as np

from knnkit._core import Scorer
from knnkit.metrics.vectors.covariance import learn_whitening, learn_whitening_of_shards
from knnkit.metrics.vectors.family import SCORERS, Cosine, VectorMetric
from knnkit.metrics.vectors.geometry import Geometry
from knnkit.metrics.vectors.scaling import saved_scaling
from knnkit.records import Vectors
from knnkit.registry import register_metric
from knnkit.saving.checks import shaped, within
from knnkit.sharding import Shards
from knnkit.simd import kernel


class DenseMetric(VectorMetric):
    def read(self, X: Any) -> Vectors:
        return Vectors.read(X)


@register_metric("correlation")
class Correlation(DenseMetric, Cosine):
    """The cosine distance once each vector's own mean is taken from it."""

    removes_mean = True


@register_metric("mahalanobis")
class Mahalanobis(DenseMetric):
    """The euclidean distance once the stored rows' covariance is made the identity.

    Where the covariance is singular, distances among vectors that keep to the stored rows'
    dependencies are those of its pseudo-inverse, and a departure from them counts unscaled.
    `scale` changes nothing, since the columns are standardised anyway.
    """

    triangle_inequality = True
    centres_: np.ndarray
    scales_: np.ndarray
    whitening_: np.ndarray

    def fit(self, X: Any, y: np.ndarray | None = None) -> Self:
        self.centres_, self.scales_, self.whitening_ = learn_whitening(X.values)
        return self

    def fit_shards(self, shards: Shards) -> Self:
        self.centres_, self.scales_, self.whitening_ = learn_whitening_of_shards(shards)
        return self

    def learnt(self) -> dict[str, Any]:
        return super().learnt() | {"whitening": self.whitening_}

    def restore(self, learnt: dict[str, Any], records: Any) -> None:
        width = records.n_columns
        self.centres_, self.scales_ = saved_scaling(learnt, width)
        whitening = shaped(learnt["whitening"], "whitening weights", "f8", width, width)
        self.whitening_ = within(whitening, "whitening weights")

    def dense_scorer(self, queries: Vectors, rows: Vectors) -> Scorer:
        return kernel(SCORERS).WhitenedScorer(
            queries.values, rows.values, self.scales_, self.whitening_
        )

    def geometry(self) -> Geometry | None:
        if self.scales_.max() > 1e300:  # A stored row's offset from the centres may overflow.
            return None
        # Rounding moves a whitened vector by at most `error` times its length, since the matrix's
        # inverse is no longer than sqrt(2 n). No row is sqrt(n_rows) from the exact mean.
        n, gain = len(self.whitening_), sqrt((self.whitening_**2).sum())
        error = (n + 4) * 2.0**-52 * sqrt(2 * n) * gain
        extent = 2**16 + gain * float(np.abs(np.spacing(self.centres_) / self.scales_).sum())
        return Geometry(2, None, self._whiten, stretch=1 + 3 * error, blur=3 * error * extent)

    @np.errstate(over="ignore", under="ignore", invalid="ignore")
    def _whiten(self, values: np.ndarray) -> np.ndarray:
        standard = values - self.centres_
        standard /= self.scales_
        points = standard @ self.whitening_.T
        # A query that overflows is no farther from the stored rows for being put among them.
        points[~np.isfinite(points).all(axis=1)] = 0
        return points

    def effort(self, n_columns: int) -> float:
        return 12 + n_columns


class RatioMetric(DenseMetric):
    by_column: bool

    def dense_scorer(self, queries: Vectors, rows: Vectors) -> Scorer:
        return kernel(SCORERS).RatioScorer(
            queries.values, rows.values, self.scales_, self.centres_, self.by_column
        )

    def effort(self, n_columns: int) -> float:
        return 2


@register_metric("canberra")
class Canberra(RatioMetric):
    """The sum of |a - b| / (|a| + |b|). A column where both are zero adds nothing."""

    by_column = triangle_inequality = True

    def span(self, rows: Vectors) -> float:
        return rows.n_columns


@register_metric("braycurtis")
class BrayCurtis(RatioMetric):
    """The sum of |a - b| over the sum of |a + b|: at most 1, unless some values are negative."""

    by_column = False

    def geometry(self) -> Geometry:
        # Σ|a + b| is at most Σ|a| + Σ|b|, and equal to it unless some values are negative.
        place = np.asarray if self.scales_ is None else self._standardize
        return Geometry(1, None, place, is_relative=True)

    @np.errstate(over="ignore", under="ignore")
    def _standardize(self, values: np.ndarray) -> np.ndarray:
        """As the scorer does."""
        points = (values - self.centres_) / self.scales_
        return np.nan_to_num(points, copy=False, posinf=1.7e308, neginf=-1.7e308)

    def span(self, rows: Vectors) -> float:
        return 1
