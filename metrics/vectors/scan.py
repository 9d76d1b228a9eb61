"""The scan of dense vectors."""

from typing import TYPE_CHECKING

from knnkit._core import Index
from knnkit.metrics.vectors.costs import Costs
from knnkit.metrics.vectors.screen import Screen, Screening
from knnkit.records import Vectors
from knnkit.search import Job

if TYPE_CHECKING:
    from knnkit.metrics.vectors.family import VectorMetric

# Beyond these, the screens' rounding errors would let every row through.
MOST_COLUMNS = 1 << 16
LEAST_P = 1 / 16


class Scan(Index):
    """Looks at every row: through a screen, once that has repaid its packing."""

    def __init__(self, metric: "VectorMetric", rows: Vectors) -> None:
        geometry = metric.geometry()
        self._costs = Costs(geometry, metric.effort(rows.n_columns), *rows.values.shape)
        can_screen = geometry and geometry.p >= LEAST_P and rows.n_columns <= MOST_COLUMNS
        self._geometry, self._values = geometry if can_screen else None, rows.values
        self._screen: Screen | None = None
        self._unpaid = self._costs.packing  # Less what a screen would have saved so far.
        super().__init__(len(rows), self._costs.plain(1, 1))

    def estimate(self, job: Job) -> float:
        """The job's time in nanoseconds, summed over threads, with any packing that it needs."""
        plain, screened = self._times(job)
        return min(plain, screened + (self._costs.packing if self._screen is None else 0))

    def route(self, job: Job) -> Index:
        plain, screened = self._times(job)
        if screened >= plain or self._geometry is None:
            return self
        if self._screen is None:
            self._unpaid -= plain - screened
            if self._unpaid > 0:
                return self
            self._screen = Screen(self._geometry, self._values, self._costs, job.n_threads)
        return Screening(self._screen, job.wanted.k, screened / len(job.queries))

    def _times(self, job: Job) -> tuple[float, float]:
        size = len(job.queries), job.wanted.k
        plain = self._costs.plain(*size)
        return plain, plain if self._geometry is None else self._costs.screened(*size)
