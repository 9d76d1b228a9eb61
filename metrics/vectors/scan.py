"""The scan of dense vectors."""

from typing import TYPE_CHECKING

from knnkit._core import Index
from knnkit.records import Vectors

if TYPE_CHECKING:
    from knnkit.metrics.vectors.family import VectorMetric


class Scan(Index):
    """Looks at every row."""

    def __init__(self, metric: "VectorMetric", rows: Vectors) -> None:
        super().__init__(len(rows), len(rows) * (3 + rows.n_columns / 8))
