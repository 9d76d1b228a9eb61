"""The scan of dense vectors."""

from typing import TYPE_CHECKING

from knnkit._core import Index
from knnkit.metrics.vectors.costs import Costs
from knnkit.metrics.vectors.frame import spread_rows
from knnkit.metrics.vectors.screen import Screen, Screening
from knnkit.records import Vectors
from knnkit.search import Job, Wanted

if TYPE_CHECKING:
    from knnkit.metrics.vectors.family import VectorMetric

# Beyond these, the screens' rounding errors would let every row through.
MOST_COLUMNS = 1 << 16
LEAST_P = 1 / 16

TRIAL_ROWS = 512


class Scan(Index):
    """Looks at every row: through a screen, once that has repaid its packing."""

    def __init__(self, metric: "VectorMetric", rows: Vectors) -> None:
        geometry = metric.geometry()
        self._costs = Costs(geometry, metric.effort(rows.n_columns), *rows.values.shape)
        can_screen = geometry and geometry.p >= LEAST_P and rows.n_columns <= MOST_COLUMNS
        self._geometry, self._values = geometry if can_screen else None, rows.values
        self._screen: Screen | None = None
        self._metric = metric
        self.placing = self._costs.place_row * len(rows)  # The time to turn the rows into points.
        self._foreseen: float | None = None  # A screen's surplus, from a trial on a sample.
        self._unpaid = self._costs.packing  # Less what a screen would have saved so far.
        super().__init__(len(rows), self._costs.plain(1, 1))

    def estimate(self, job: Job, n_asked: int) -> float:
        """The job's time in nanoseconds, summed over threads.

        Any packing that it needs is shared among all `n_asked` queries so far, since a stream of
        jobs is likely to go on.
        """
        plain, screened = self._times(job)
        packing = self._costs.packing if self._screen is None else 0
        return min(plain, screened + packing * len(job.queries) / n_asked)

    @property
    def is_untried(self) -> bool:
        return self._foreseen is None and self._screen is None and self._geometry is not None

    def try_out(self, queries: Vectors) -> None:
        """Find from a sample whether bytes would be too coarse for such encoded queries."""
        assert self._geometry is not None
        rows = Vectors(self._values[spread_rows(self.n_rows, min(TRIAL_ROWS, self.n_rows))])
        costs = Costs(self._geometry, self._metric.effort(rows.n_columns), *rows.values.shape)
        screen = Screen(self._geometry, rows.values, costs, 1)
        scorer = self._metric.scorer(queries, rows)
        Screening(screen, 1, 0).search(queries, scorer, Wanted(1).collector(len(queries)), 0, 1)
        surplus = min(screen.surplus / len(rows), costs.float_pair - costs.pair)
        self._foreseen = surplus * self.n_rows

    def unpack(self) -> None:
        """Drop the screen, to make room for a tree."""
        if self._screen is not None:
            self._foreseen = self._screen.surplus
        self._screen, self._unpaid = None, self._costs.packing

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
        if self._geometry is None:
            return plain, plain
        screened = self._costs.screened(*size)
        surplus = self._foreseen if self._screen is None else self._screen.surplus
        if surplus and screened < plain:
            # Only a screen that stays in use can find that later queries suit it better.
            screened += min(len(job.queries) * surplus, 0.9 * (plain - screened))
        return plain, screened
