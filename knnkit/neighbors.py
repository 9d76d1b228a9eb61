"""The estimator."""

from collections.abc import Callable
from contextlib import suppress
from os import PathLike
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from scipy.sparse import csr_array, csr_matrix
from sklearn import get_config
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError
from sklearn.metrics import r2_score
from sklearn.utils import ClassifierTags, RegressorTags, Tags
from sklearn.utils.metaestimators import available_if

from knnkit import auto, parameters, ragged, room
from knnkit.growth.chain import Chain
from knnkit.growth.segment import Batch, Segment
from knnkit.growth.segments import Segments
from knnkit.hits import Hits
from knnkit.metric import Metric
from knnkit.predictor import Predictor
from knnkit.records.cells import object_array
from knnkit.records.tables import materialized
from knnkit.registry import make_metric
from knnkit.search import Wanted
from knnkit.store import Request, Store
from knnkit.strategies import Strategy, find_strategy
from knnkit.targets import read_columns, stack_columns
from knnkit.task import Task, require_classes, require_task
from knnkit.threads import count_threads
from knnkit.workers import CarriesMetrics

if TYPE_CHECKING:
    from knnkit.explanation import Explanation


class Neighbors(CarriesMetrics, BaseEstimator):
    """Exact k-nearest-neighbour search, classification and regression, under any metric.

    Parameters
    ----------
    metric : str, Metric, callable or dict, default="auto"
        A name; a name with options, such as "minkowski(p=3)"; a `Metric`; a function of two
        records; or a dict from column to metric. "auto" chooses from the records.
    n_neighbors : int or None, default=5
        k. None, with a `radius`, means every row within it.
    strategy : {"vote", "mean", "median"}, Strategy or None, default=None
        How neighbours make a prediction. None votes, but refuses targets that look like amounts.
    weights : {"uniform", "distance"} or callable, default="uniform"
        "distance" is proportional to 1/d, and exact matches, if any, alone count. A function
        maps a matrix of distances, with a line for each query, to weights.
    ties : {"share", "first"}, default="share"
        Rows tied at the k-th place share the seats that are left, or the first rows take them.
    p : float or None, default=None
        The order of the Minkowski metric, 2 if not given.
    scale : {"standard", "range"} or None, default=None
        For vector metrics, divide each column's differences by its stored deviation or range.
    radius : float or None, default=None
        Rows farther than this do not count in a prediction.
    fallback : object, default=None
        The prediction when no row counts. Without one, that is an error.
    class_weight : "balanced", dict or None, default=None
        Multiplies the votes for each class.
    algorithm : {"auto", "brute", "tree"}, default="auto"
        Changes the speed, and never the result.
    n_jobs : int or None, default=None
        The number of threads. None is every usable core.

    Attributes
    ----------
    metric_ : Metric
        The fitted metric.
    classes_ : ndarray, or a list of them if y has several columns
        The sorted labels. Only for a vote.
    n_samples_fit_ : int
        The number of stored rows.
    n_features_in_, feature_names_in_
        The number and names of the columns that are used, where the records have columns.

    Examples
    --------
    >>> towns = ["Villeneuve", "Villefranche", "Neustadt", "Darmstadt"]
    >>> model = Neighbors("levenshtein", n_neighbors=1).fit(towns, ["FR", "FR", "DE", "DE"])
    >>> model.predict(["Halberstadt"]).tolist()
    ['DE']
    >>> model.kneighbors(["Villenave"])
    (array([[2.]]), array([[0]]))
    """

    def __init__(
        self,
        metric: Any = "auto",
        n_neighbors: int | None = 5,
        *,
        strategy: str | Strategy | None = None,
        weights: str | Callable[[np.ndarray], Any] = "uniform",
        ties: str = "share",
        p: float | None = None,
        scale: str | None = None,
        radius: float | None = None,
        fallback: Any = None,
        class_weight: str | dict[Any, float] | None = None,
        algorithm: str = "auto",
        n_jobs: int | None = None,
    ) -> None:
        self.metric = metric
        self.n_neighbors = n_neighbors
        self.strategy = strategy
        self.weights = weights
        self.ties = ties
        self.p = p
        self.scale = scale
        self.radius = radius
        self.fallback = fallback
        self.class_weight = class_weight
        self.algorithm = algorithm
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: Any = None) -> Self:
        """Store a copy of the records, and their targets unless the model is only to search."""
        parameters.check_for_fit(self)
        X = materialized(X)
        metric = auto.metric_for(X, self.metric, **parameters.metric_options(self))
        records = metric.read(X)
        Store.check_size(records)
        task, columns = None, list[np.ndarray]()
        if y is not None:
            columns, flat = read_columns(y, len(records))
            task = Task.of(self.strategy, self.class_weight, flat)
        segment = Segment.fitted(metric, Batch(records, columns), task)
        if y is not None and auto.is_auto(self.metric):
            auto.warn_of_traps(records, scaled=self.scale is not None)
        self._segments = Segments([segment], task)  # Not until nothing can fail.
        return self

    def partial_fit(self, X: Any, y: Any = None, classes: Any = None) -> Self:
        """Add rows, with the result of one `fit` on all of them. `classes` is never needed.

        How records are read, and what "auto" means, stay as the first fit settled them.

        >>> model = Neighbors(n_neighbors=1).fit(["Villeneuve"], ["FR"])
        >>> model.partial_fit(["Neustadt"], ["DE"]).predict(["Darmstadt"]).tolist()
        ['DE']
        """
        if not self.__sklearn_is_fitted__():
            return self.fit(X, y)
        self._segments = self._segments.add(materialized(X), y)
        return self

    def predict(self, X: Any) -> np.ndarray:
        """The prediction for each record. X=None predicts each stored row from the others."""
        return stack_columns(self._predict(X, in_shares=False), self._task().flat)

    @available_if(lambda model: hasattr(find_strategy(model.strategy), "predict_proba"))
    def predict_proba(self, X: Any) -> np.ndarray | list[np.ndarray]:
        """Each class's share of the vote, ordered as `classes_`; a list for several targets."""
        columns = self._predict(X, in_shares=True)
        return columns[0] if len(columns) == 1 else columns

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The accuracy of a vote, with every column right, or else R²."""
        return self._score(self._predict(X, in_shares=False), y, sample_weight)

    def explain(self, record: Any) -> "Explanation":
        """The prediction for one record, with the rows that counted and how much.

        >>> model = Neighbors(n_neighbors=3).fit([[0], [1], [2], [9]], ["a", "b", "b", "a"])
        >>> model.explain([0.2]).votes
        {'b': 2.0, 'a': 1.0}
        """
        from knnkit.explanation import Explanation

        return Explanation(self, record)

    def kneighbors(
        self, X: Any = None, n_neighbors: int | None = None, return_distance: bool = True
    ) -> Any:
        """(distances, indices) of each record's k nearest rows, by distance and then row number.

        X=None searches for each stored row among the others. The `radius` plays no part.
        """
        k = parameters.chosen_k(self, n_neighbors)
        hits = self._rows(X, Wanted(k))
        indices = hits.groups.reshape(-1, k)
        return (hits.distances.reshape(-1, k), indices) if return_distance else indices

    def radius_neighbors(
        self, X: Any = None, radius: float | None = None, return_distance: bool = True
    ) -> Any:
        """(distances, indices) of the rows within the radius, nearest first: arrays of arrays."""
        radius = self.radius if radius is None else radius
        if radius is None:
            raise ValueError("There is no radius. Pass one here, or to Neighbors.")
        parameters.check(radius=radius)
        hits = self._rows(X, Wanted(None, float(radius)))
        indices = object_array(ragged.split(hits.offsets, hits.groups))
        if not return_distance:
            return indices
        return object_array(ragged.split(hits.offsets, hits.distances)), indices

    def kneighbors_graph(
        self, X: Any = None, n_neighbors: int | None = None, mode: str = "connectivity"
    ) -> csr_matrix | csr_array:
        """A sparse matrix of records by stored rows: ones, or with mode="distance" distances."""
        parameters.check(mode=mode)
        distances, indices = self.kneighbors(X, n_neighbors)
        room.require_room_for_graph(indices.size)
        values = distances.ravel() if mode == "distance" else np.ones(indices.size)
        offsets = np.arange(len(indices) + 1) * indices.shape[1]
        kind = csr_array if get_config().get("sparse_interface") == "sparray" else csr_matrix
        return kind((values, indices.ravel(), offsets), (len(indices), self.n_samples_fit_))

    def save(self, path: str | PathLike[str]) -> None:
        """Write the model to one file for `knnkit.load`, which holds no code and no pickle.

        An earlier file at the path stays whole until the new one is.
        """
        from knnkit.saving.models import save

        save(self, path)

    @property
    def metric_(self) -> Metric:
        return self._stored().metric

    @property
    def n_samples_fit_(self) -> int:
        return self._stored().n_rows

    @property
    def classes_(self) -> Any:
        require_classes(self._stored().task)
        return self._segments.judge.classes

    @property
    def n_features_in_(self) -> int:
        n_columns = self._stored().first.store.records.n_columns
        if n_columns is None:
            raise AttributeError("n_features_in_ exists only for records with columns.")
        return n_columns

    @property
    def feature_names_in_(self) -> np.ndarray:
        names = self._stored().first.store.records.names
        if not names or not all(isinstance(name, str) for name in names):
            raise AttributeError("feature_names_in_ exists only for columns with names.")
        return object_array(names)

    def set_params(self, **params: Any) -> Self:
        """As in scikit-learn. `metric__option` also reaches a metric that was given by name."""
        metric = params.get("metric", self.metric)
        if any(name.startswith("metric__") for name in params) and not isinstance(metric, Metric):
            params["metric"] = make_metric(metric)
        return super().set_params(**params)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_segments")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        with suppress(TypeError, ValueError):  # `fit` reports a mistake.
            kinds = () if auto.is_auto(self.metric) else make_metric(self.metric).kinds
            tags.input_tags.allow_nan = "mixed" in kinds or "categories" in kinds
        tags.target_tags.multi_output = True
        strategy = find_strategy(self.strategy)
        if strategy is None or strategy.classifies:
            tags.estimator_type, tags.classifier_tags = (
                "classifier",
                ClassifierTags(multi_label=True),
            )
        else:
            tags.estimator_type, tags.regressor_tags = "regressor", RegressorTags()
        return tags

    def _stored(self) -> Segments:
        if not self.__sklearn_is_fitted__():
            raise NotFittedError("This Neighbors instance is not fitted yet. Call fit first.")
        return self._segments

    def _task(self) -> Task:
        return require_task(self._stored().task)

    @property
    def _store(self) -> Store:
        """All the rows in one store. Like `_predictor`, this joins the segments for good."""
        return self._stored().whole().store

    def _predictor(self) -> Predictor:
        self._task()
        predictor = self._segments.whole().predictor
        assert predictor is not None
        return predictor

    def _request(self, X: Any, wanted: Wanted) -> Request:
        """A search of `_store`."""
        self._stored().whole()
        return self._ask(X, wanted)[1]

    def _ask(self, X: Any, wanted: Wanted) -> tuple[Segment | Chain, Request]:
        segments = self._stored()
        parameters.check(algorithm=self.algorithm, n_jobs=self.n_jobs)
        parameters.check_enough_rows(wanted.k, segments.n_rows, X is None)
        rows, queries = segments.read_queries(None if X is None else materialized(X))
        return rows, Request(queries, wanted, self.algorithm, count_threads(self.n_jobs))

    def _rows(self, X: Any, wanted: Wanted) -> Hits:
        rows, request = self._ask(X, wanted)
        return rows.find_rows(request)

    def _predict(self, X: Any, in_shares: bool) -> list[np.ndarray]:
        seating, task = parameters.seating_of(self), self._task()
        rows, request = self._ask(X, seating.wanted)
        judge = rows.judge
        fallbacks = task.fallbacks(self.fallback, len(judge.targets))
        if in_shares:
            n_queries = self.n_samples_fit_ if request.queries is None else len(request.queries)
            room.require_room_for_shares(n_queries, judge.targets)
        return judge.conclude(rows.answers(request, seating, in_shares), fallbacks, in_shares)

    def _score(self, predicted: list[np.ndarray], y: Any, sample_weight: Any) -> float:
        columns, _ = read_columns(y, len(predicted[0]))
        if len(columns) != len(predicted):
            raise ValueError(f"y has {len(columns)} columns. Pass {len(predicted)}, as at fit.")
        if not self._task().strategy.classifies:
            actual, predictions = np.column_stack(columns), np.column_stack(predicted)
            return float(r2_score(actual, predictions, sample_weight=sample_weight))
        right = [a.astype(object) == b for a, b in zip(columns, predicted, strict=True)]
        return float(np.average(np.all(right, axis=0), weights=sample_weight))
