"""The distance between places on a sphere."""

from math import asin, pi
from typing import Any

import numpy as np

from knnkit._core import Scorer
from knnkit.metric import is_number
from knnkit.metrics.vectors.family import VectorMetric
from knnkit.metrics.vectors.geometry import Geometry
from knnkit.records import Records, Vectors
from knnkit.records.joining import extremes
from knnkit.registry import register_metric
from knnkit.sharding import Shards
from knnkit.simd import kernel

SPHERE = "knnkit.metrics.vectors._sphere"


@register_metric("haversine")
class Haversine(VectorMetric):
    """The great-circle distance between rows of (latitude, longitude), on a sphere of `radius`.

    >>> from knnkit import distance
    >>> round(distance([51.51, -0.13], [48.86, 2.35], Haversine(degrees=True, radius=6371)))
    343
    """

    scale = None
    triangle_inequality = True

    def __init__(self, *, degrees: bool = False, radius: float = 1) -> None:
        self.degrees, self.radius = degrees, radius

    def check_options(self) -> None:
        self.require_flags("degrees")
        is_size = is_number(self.radius) and 1e-100 <= self.radius <= 1e100
        self.require("radius", is_size, "a size from 1e-100 to 1e100, such as 6371 for kilometres")

    def read(self, X: Any) -> Vectors:
        return Vectors.read(X)

    def encode(self, records: Records, stored: Any = None) -> Records:
        places = super().encode(records, stored)
        assert isinstance(places, Vectors)
        if places.n_columns != 2:
            raise ValueError(
                f"X has {places.n_columns} columns, but the metric haversine compares places. "
                "Pass two columns: latitude, then longitude."
            )
        sizes = np.abs(places.values[:, 0])
        # Compared in their own type, since float32 rounds a right angle up.
        if len(sizes) and sizes.max() > (90 if self.degrees else pi / 2):
            limit = "90, with degrees=True" if self.degrees else "pi / 2 radians"
            advice = "" if self.degrees else ", and for degrees use haversine(degrees=True)"
            raise ValueError(
                f"X has the place {places.values[sizes.argmax()].tolist()}, whose latitude is "
                f"beyond {limit}. Put the latitude first{advice}."
            )
        return places

    def dense_scorer(self, queries: Vectors, rows: Vectors) -> Scorer:
        return kernel(SPHERE).HaversineScorer(
            queries.values, rows.values, self.degrees, self.radius
        )

    def geometry(self) -> Geometry:
        # A chord is never longer than its arc.
        return Geometry(2, None, self._unit_vectors, stretch=(1 + 1e-9) / self.radius, blur=1e-12)

    def effort(self, n_columns: int) -> float:
        return 8

    def span(self, rows: Vectors) -> float:
        """The arc over the diagonal of the box around the stored places."""
        return self._arc_over(self._unit_vectors(rows.values))

    def span_of_shards(self, shards: Shards) -> float:
        corners = shards.map(lambda rows: extremes(Vectors(self._unit_vectors(rows.values))).values)
        return self._arc_over(np.vstack(corners))

    def _arc_over(self, points: np.ndarray) -> float:
        diagonal = np.linalg.norm(np.ptp(points, axis=0))
        return 2 * asin(min(float(diagonal) / 2, 1)) * self.radius

    def _unit_vectors(self, values: np.ndarray) -> np.ndarray:
        return self.dense_scorer(Vectors(values[:0]), Vectors(values)).unit_vectors(len(values))
