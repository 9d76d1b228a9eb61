"""Choose between the tree and the scan, from the data and from the work asked for so far."""

from math import frexp, inf
from typing import TYPE_CHECKING, NamedTuple

from knnkit._core import Index
from knnkit.metrics.vectors.costs import SURVEY
from knnkit.metrics.vectors.frame import spread_rows
from knnkit.metrics.vectors.geometry import Geometry
from knnkit.metrics.vectors.scan import Scan
from knnkit.metrics.vectors.tree import Tree, TreeSearch
from knnkit.metrics.vectors.tree_costs import BATCH, TreeCosts, Work
from knnkit.records import Vectors
from knnkit.search import Job, Wanted, threads_repaid

if TYPE_CHECKING:
    from knnkit.metrics.vectors.family import VectorMetric

TRIAL_QUERIES = 16
TRIAL_SHARE = 0.05  # Of the time that scans take, the most that may go on one trial.
WORST_SCREEN = 4  # Times its estimate, where bytes are too coarse for the data.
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
        self._building = self._costs.building(len(rows)) + self._scan.placing
        self._tree: Tree | None = None
        self._n_asked = 0  # Queries, with those of the current job.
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
        self._n_asked += len(job.queries)
        if self._tree is None:
            if not (self._insists or self._tree_would_pay(job)):
                return self._scan.route(job)
            n_threads = threads_repaid(self._building / 4, job.n_threads)
            self._scan.unpack()
            self._tree = Tree(self._geometry, self._rows.values, n_threads)
        cost, is_faster = self._compare(job, self._scan.estimate(job, self._n_asked), 0)
        if self._insists or is_faster:
            return TreeSearch(self._tree, job.wanted.k, cost)
        route = self._scan.route(job)
        if route is not self._scan:
            self._tree, self._scanned = None, 0
        return route

    def _tree_would_pay(self, job: Job) -> bool:
        """Whether it would have, had every job so far been like this one."""
        scanning = self._scan.estimate(job, self._n_asked)
        self._scanned += scanning
        return self._compare(job, scanning, self._building * scanning / self._scanned)[1]

    def _compare(self, job: Job, scanning: float, building: float) -> tuple[float, bool]:
        """A query's cost in the tree, and whether that wins with this share of its building."""
        most = (scanning - building - BATCH) / len(job.queries)
        if self._tree is None and most <= 0:
            return inf, False
        cost = self._forecast(job, most)
        is_close = most <= cost < WORST_SCREEN * most and not self._insists
        if is_close and self._scan.is_untried and job.wanted.k and self._budget(job) > SURVEY:
            self._scan.try_out(self._trial_queries(job))
            most += (self._scan.estimate(job, self._n_asked) - scanning) / len(job.queries)
        return cost, cost < most

    def _budget(self, job: Job) -> float:
        return TRIAL_SHARE * self._scanned / job.n_threads

    def _forecast(self, job: Job, break_even: float) -> float:
        """A query's cost in the tree, tried on ever more rows until the choice is clear."""
        k, radius, _ = job.wanted
        octave = (k is None, frexp(k or radius)[1])
        forecast = self._forecasts.get(octave)
        if forecast is None:
            forecast = Forecast(self._costs.query(self._costs.on_noise(k or 10)), 0)
        while not self._is_clear(forecast, break_even):
            tree = self._next_trial(forecast, self._budget(job))
            if tree is None:
                break
            if tree is self._tree:
                work = self._try(tree, job, k)
            else:
                work = self._try(tree, job, k and 1)
                work = self._costs.scaled_up(work, len(tree.values), tree.n_parts, k or 1)
            forecast = Forecast(self._costs.query(work), len(tree.values))
        self._forecasts[octave] = forecast
        return forecast.cost

    def _is_clear(self, forecast: Forecast, break_even: float) -> bool:
        if not forecast.n_tried:
            return 3 * forecast.cost < break_even
        doubt = (self.n_rows / forecast.n_tried) ** 0.25
        return not forecast.cost / doubt < break_even < forecast.cost * doubt

    def _next_trial(self, forecast: Forecast, budget: float) -> Tree | None:
        if self._tree is not None:
            return self._tree if forecast.n_tried < self.n_rows else None
        for size in SAMPLE_SIZES:
            is_cheap = self._costs.trial(size, TRIAL_QUERIES) < budget
            if forecast.n_tried < size < self.n_rows / 2 and is_cheap:
                return Tree(self._geometry, self._rows.values[spread_rows(self.n_rows, size)], 1)
        return None

    def _trial_queries(self, job: Job) -> Vectors:
        """A few of the queries, or of the stored rows if those are too few."""
        source = job.queries if len(job.queries) >= TRIAL_QUERIES else self._rows
        some = source.take(spread_rows(len(source), TRIAL_QUERIES))
        queries = self._metric.encode(some, self._rows)
        assert isinstance(queries, Vectors)
        return queries

    def _try(self, tree: Tree, job: Job, k: int | None) -> Work:
        queries, rows = self._trial_queries(job), Vectors(tree.values)
        finds_itself = tree is self._tree and len(job.queries) < TRIAL_QUERIES
        k = k and min(k + finds_itself, len(rows))
        # A radius may hold any number of rows. They cost a scan as much, so they do not count.
        collector = Wanted(k or 1000, job.wanted.radius).collector(TRIAL_QUERIES)
        walk = tree.search(queries, k, self._metric.scorer(queries, rows), collector)
        return Work(walk.n_visits / TRIAL_QUERIES, collector.n_scored / TRIAL_QUERIES if k else 0)
