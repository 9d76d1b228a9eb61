"""The estimator."""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, clone
from sklearn.exceptions import NotFittedError
from sklearn.utils import Tags, get_tags
from sklearn.utils.metaestimators import available_if

from knnkit import parameters, room
from knnkit.dask import fitting, lazy
from knnkit.dask.cluster import Cluster
from knnkit.dask.partitions import is_lazy
from knnkit.dask.shard import Question, judge_finding
from knnkit.dask.tasks import Runner, task
from knnkit.judge import Answers
from knnkit.metric import Metric
from knnkit.neighbors import Neighbors
from knnkit.search import Wanted
from knnkit.seats import Seating
from knnkit.targets import stack_columns
from knnkit.task import require_classes, require_task


class ShardedNeighbors(BaseEstimator):
    """A `Neighbors` whose rows stay on Dask's workers, a shard for each partition.

    Row numbers run through the partitions in order. Queries in memory give arrays, and Dask's
    arrays, bags and data frames give Dask arrays that are not yet computed.

    Parameters
    ----------
    estimator : Neighbors
        The template, which is not changed. Its `n_jobs` is the threads of each task, 1 if None.
    client : distributed.Client or None, default=None
        None is the client that is current at `fit`, or without one, Dask's local scheduler.

    Attributes
    ----------
    metric_, classes_, n_samples_fit_
        Those of a `Neighbors` that is fitted on all the rows.

    Examples
    --------
    >>> import dask.bag
    >>> towns = ["Villeneuve", "Villefranche", "Neustadt", "Darmstadt"]
    >>> model = ShardedNeighbors(Neighbors(n_neighbors=1))
    >>> model = model.fit(dask.bag.from_sequence(towns, npartitions=2), ["FR", "FR", "DE", "DE"])
    >>> model.predict(["Halberstadt"]).tolist()
    ['DE']
    """

    def __init__(self, estimator: Neighbors, client: Any = None) -> None:
        self.estimator, self.client = estimator, client

    def fit(self, X: Any, y: Any = None) -> Self:
        """Read a Dask array, bag or data frame. y is in memory, or partitioned in any way."""
        if not isinstance(self.estimator, Neighbors):
            raise TypeError(f"estimator={self.estimator!r} is not valid. Give a knnkit.Neighbors.")
        if self.client is not None and not hasattr(self.client, "gather"):
            raise TypeError(f"client={self.client!r} is not valid. Give a distributed.Client.")
        model = clone(self.estimator)
        cluster = fitting.fit(Runner(self.client), model, X, y)
        self._model, self._cluster = model, cluster
        return self

    def predict(self, X: Any) -> Any:
        """The prediction for each record. X=None predicts each stored row from the others."""
        return self._predict(X, in_shares=False)[0]

    @available_if(lambda self: hasattr(self.estimator, "predict_proba"))
    def predict_proba(self, X: Any) -> Any:
        """Each class's share of the vote, ordered as `classes_`; a list for several targets."""
        columns = self._predict(X, in_shares=True)
        return columns[0] if len(columns) == 1 else columns

    def kneighbors(
        self, X: Any = None, n_neighbors: int | None = None, return_distance: bool = True
    ) -> Any:
        """(distances, indices) of each record's k nearest rows, by distance and then row number.

        X=None searches for each stored row among the others.
        """
        model, cluster = self._fitted()
        k = parameters.chosen_k(model, n_neighbors)
        question = self._question(X, Wanted(k), None)
        found: list[Any]
        if is_lazy(X):
            found = lazy.kneighbors(cluster, question, X)
        else:
            queries = cluster.check(X)
            room.require_room_for_rows(queries.count, k, copies=2)
            blocks = cluster.run(question, queries, lambda f: task(lazy.as_matrices, f, k), k)
            found = [np.concatenate(each) for each in zip(*blocks, strict=True)]
        return tuple(found) if return_distance else found[1]

    @property
    def metric_(self) -> Metric:
        return self._fitted()[1].metric

    @property
    def classes_(self) -> Any:
        require_classes(self._fitted()[1].task)
        return self._cluster.judge.classes

    @property
    def n_samples_fit_(self) -> int:
        return self._fitted()[1].n_rows

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_cluster")

    def __sklearn_tags__(self) -> Tags:
        return get_tags(self.estimator)

    def __sklearn_clone__(self) -> Self:
        return type(self)(clone(self.estimator), self.client)  # A client cannot be copied.

    def _fitted(self) -> tuple[Neighbors, Cluster]:
        if not self.__sklearn_is_fitted__():
            raise NotFittedError("This ShardedNeighbors is not fitted yet. Call fit first.")
        return self._model, self._cluster

    def _question(self, X: Any, wanted: Wanted, seating: Seating | None) -> Question:
        parameters.check_enough_rows(wanted.k, self.n_samples_fit_, X is None)
        return Question(wanted, seating, self._model.algorithm, self._model.n_jobs)

    def _predict(self, X: Any, in_shares: bool) -> list[Any]:
        model, cluster = self._fitted()
        seating, job = parameters.seating_of(model), require_task(cluster.task)
        fallbacks = job.fallbacks(model.fallback, len(cluster.targets))
        question = self._question(X, seating.wanted, seating)
        if is_lazy(X):
            return lazy.predict(cluster, question, X, fallbacks, in_shares)
        queries, width = cluster.check(X), 1
        if in_shares:
            width = room.require_room_for_shares(queries.count, cluster.targets)
        blocks = cluster.run(
            question,
            queries,
            lambda found: task(judge_finding, cluster.shared_judge, found, seating, in_shares),
            width,
        )
        answers = [Answers.join(column) for column in zip(*blocks, strict=True)]
        columns = cluster.judge.conclude(answers, fallbacks, in_shares)
        return columns if in_shares else [stack_columns(columns, job.flat)]
