"""Choose between the tree and the scan, from the data and from the work asked for so far."""

from math import frexp
from typing import TYPE_CHECKING, NamedTuple

from knnkit._core import Index
from knnkit.metrics.vectors.frame import spread_rows
from knnkit.metrics.vectors.geometry import Geometry
from knnkit.metrics.vectors.scan import Scan
from knnkit.metrics.vectors.tree import Tree, TreeSearch
from knnkit.metrics.vectors.tree_costs import BATCH, TreeCosts, Work
from knnkit.records import Vectors
from knnkit.search import THREAD_COST, Job, Wanted

if TYPE_CHECKING:
    from knnkit.metrics.vectors.family import VectorMetric

TRIAL_QUERIES = 16
TRIAL_SHARE = 0.04  # Of the time that scans take, the most that may go on a sample's tree.
SAMPLE_SIZES = (512, 4096, 32768, 262144)


class Forecast(NamedTuple):
    """What a query would cost in the tree."""

    cost: float
    n_tried: int  # The rows in the tree that was tried, if any was.


class Routes(Index):
    """Holds a tree or the scan's screen, never both, and builds a tree once it would have paid."""

    def __init__(
        self, metric: "VectorMetric", geometry: Geometry, rows: Vectors, insists: bool
    ) -> None:
        self._metric, self._geometry, self._rows, self._insists = metric, geometry, rows, insists
        self._scan = Scan(metric, rows)
        super().__init__(len(rows), self._scan.cost)
        self._costs = TreeCosts(geometry.p, *rows.values.shape)
        self._building = self._costs.building(len(rows))
        self._tree: Tree | None = None
        self._scanned = 0.0  # What scanning has cost, or would have, with the current job.
        self._forecasts: dict[tuple[bool, int], Forecast] = {}  # By octave of k, or of radius.

    def under(self, metric: "VectorMetric") -> "Routes":
        """For other scales. A screen is of scaled values, but a tree may not be."""
        geometry = metric.geometry()
        assert geometry is not None
        routes = Routes(metric, geometry, self._rows, self._insists)
        if geometry.place is self._geometry.place:
            routes._scanned, routes._forecasts = self._scanned, dict(self._forecasts)
            routes._tree = self._tree and self._tree.rescaled(geometry)
        return routes

    def route(self, job: Job) -> Index:
        if self._tree is None:
            if not (self._insists or self._tree_would_pay(job)):
                return self._scan.route(job)
            n_threads = max(1, int(min(job.n_threads, self._building / (4 * THREAD_COST))))
            self._scan = Scan(self._metric, self._rows)
            self._tree = Tree(self._geometry, self._rows.values, n_threads)
        break_even = (self._scan.estimate(job) - BATCH) / len(job.queries)
        cost = self._forecast(job, break_even)
        if self._insists or cost < break_even:
            return TreeSearch(self._tree, job.wanted.k, cost)
        route = self._scan.route(job)
        if route is not self._scan:
            self._tree, self._scanned = None, 0
        return route

    def _tree_would_pay(self, job: Job) -> bool:
        """Whether it would have, had every job so far been like this one."""
        scanning = self._scan.estimate(job)
        self._scanned += scanning
        break_even = (scanning * (1 - self._building / self._scanned) - BATCH) / len(job.queries)
        return break_even > 0 and self._forecast(job, break_even) < break_even

    def _forecast(self, job: Job, break_even: float) -> float:
        """A query's cost in the tree, tried on ever more rows until the choice is clear."""
        k, radius, _ = job.wanted
        octave = (k is None, frexp(k or radius)[1])
        forecast = self._forecasts.get(octave)
        if forecast is None:
            forecast = Forecast(self._costs.query(self._costs.on_noise(k or 10)), 0)
        budget = TRIAL_SHARE * self._scanned / job.n_threads
        while not self._is_clear(forecast, break_even):
            tree = self._next_trial(forecast, budget)
            if tree is None:
                break
            work = self._costs.scaled_up(self._try(tree, job), len(tree.values))
            forecast = Forecast(self._costs.query(work), len(tree.values))
        self._forecasts[octave] = forecast
        return forecast.cost

    def _is_clear(self, forecast: Forecast, break_even: float) -> bool:
        if not forecast.n_tried:
            return 3 * forecast.cost < break_even
        # A small sample hides structure, so it mostly errs on the high side.
        doubt = self.n_rows / forecast.n_tried
        return not forecast.cost / doubt**0.4 < break_even < forecast.cost * doubt**0.2

    def _next_trial(self, forecast: Forecast, budget: float) -> Tree | None:
        if self._tree is not None:
            return self._tree if forecast.n_tried < self.n_rows else None
        for size in SAMPLE_SIZES:
            is_cheap = self._costs.trial(size, TRIAL_QUERIES) < budget
            if forecast.n_tried < size < self.n_rows / 2 and is_cheap:
                return Tree(self._geometry, self._rows.values[spread_rows(self.n_rows, size)], 1)
        return None

    def _try(self, tree: Tree, job: Job) -> Work:
        """Count the work for a few of the queries, or for stored rows if those are too few."""
        source = job.queries if len(job.queries) >= TRIAL_QUERIES else self._rows
        some = source.take(spread_rows(len(source), TRIAL_QUERIES))
        queries, rows = self._metric.encode(some, self._rows), Vectors(tree.values)
        assert isinstance(queries, Vectors)
        k = job.wanted.k and min(job.wanted.k + (source is self._rows), len(rows))
        # A radius may hold any number of rows. They cost a scan as much, so they do not count.
        collector = Wanted(k or 1000, job.wanted.radius).collector(TRIAL_QUERIES)
        walk = tree.search(queries, k, self._metric.scorer(queries, rows), collector)
        return Work(walk.n_visits / TRIAL_QUERIES, collector.n_scored / TRIAL_QUERIES if k else 0)
