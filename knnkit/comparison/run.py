"""The `compare` function."""

from collections.abc import Iterable
from typing import Any

from knnkit import auto, parameters
from knnkit.comparison.candidates import list_seatings, list_spaces
from knnkit.comparison.defaults import default_metrics
from knnkit.comparison.folds import is_loo, make_folds, note_rare_classes
from knnkit.comparison.notes import note_duplicates, note_scores
from knnkit.comparison.problem import Problem
from knnkit.comparison.ranking import Ranking
from knnkit.comparison.result import Comparison
from knnkit.comparison.scoring import Scoring
from knnkit.comparison.trials import Trials
from knnkit.progress import Progress, without_inner_bars
from knnkit.records import Records
from knnkit.records.cells import located
from knnkit.records.tables import materialized
from knnkit.strategies import Strategy


def compare(
    X: Any,
    y: Any,
    metrics: Any = None,
    n_neighbors: int | Iterable[int] = range(1, 26),
    weights: Any = ("uniform", "distance"),
    scale: str | Iterable[str | None] | None = None,
    strategy: str | Strategy | None = None,
    class_weight: str | dict[Any, float] | None = None,
    cv: Any = None,
    groups: Any = None,
    test: tuple[Any, Any] | None = None,
    scoring: Any = None,
    random_state: Any = 0,
    n_jobs: int | None = None,
    progress: bool | None = None,
) -> Comparison:
    """Find the metric, scale, k and weighting that predict y best, by cross-validation.

    The scores are those of `GridSearchCV` over `Neighbors`, but one search for each metric,
    scale and fold serves every k and weighting.

    Parameters
    ----------
    X, y
        Records and their targets, as for `Neighbors.fit`.
    metrics : list or None, default=None
        Anything that `Neighbors` takes as a metric. None is a short list that suits the records.
    n_neighbors : iterable of int, default=range(1, 26)
        The values of k. Those above the size of a fold are skipped.
    weights : list, default=("uniform", "distance")
        The weightings.
    scale : list or None, default=None
        The scales for metrics on vectors. None is [None, "standard"].
    strategy : {"vote", "mean", "median"}, Strategy or None, default=None
        None votes where `Neighbors` would, and takes the mean of other floats.
    class_weight : "balanced", dict or None, default=None
        Multiplies the votes for each class.
    cv : int, "loo", splitter, iterable or None, default=None
        None is five shuffled folds, stratified where the classes allow. "loo" is leave-one-out
        from a single search. The rest are as in scikit-learn.
    groups : array or None, default=None
        Rows of one group stay in one fold.
    test : (queries, answers) or None, default=None
        Records to score on, instead of folds.
    scoring : str, callable or None, default=None
        As in scikit-learn. None is accuracy, or R².
    random_state : int, RandomState or None, default=0
        Shuffles the default folds.
    n_jobs : int or None, default=None
        The number of threads. None is every usable core.
    progress : bool or None, default=None
        Whether to show a bar. None shows one for long work in a terminal or a notebook.

    Examples
    --------
    >>> from knnkit.datasets import load_iris
    >>> result = compare(*load_iris(return_X_y=True), metrics=["manhattan"], scale=["range"])
    >>> result.best_estimator_.predict([[5.0, 3.4, 1.5, 0.2]]).tolist()
    ['setosa']
    """
    parameters.check(n_jobs=n_jobs)
    problem = Problem(X, y, test, strategy)
    X = materialized(problem.X)
    chosen = default_metrics(X, problem.has_one_label, is_loo(cv)) if metrics is None else metrics
    spaces = list_spaces(X, chosen, scale)
    # Read whole first, so that an error names a row of X and not one of a fold.
    records = _read(problem, X, spaces[0].metric)
    for metric in list({space.name: space.metric for space in spaces}.values())[1:]:
        _read(problem, X, metric)
    if metrics is None:
        auto.warn_of_traps(records, scaled=True)
    folds = make_folds(problem, cv, groups, random_state)
    limits = [auto.metric_for(X, space.metric).most_neighbors for space in spaces]
    largest_k = int(min(*limits, *(fold.largest_k for fold in folds.each)))
    seatings, notes = list_seatings(n_neighbors, weights, largest_k)
    options = {"class_weight": class_weight, "n_jobs": n_jobs}
    trials = Trials(problem, folds, Scoring(scoring, problem), spaces, seatings, options)
    n_queries = len(spaces) * sum(len(fold.held_out) for fold in folds.each)
    with Progress(n_queries, "Comparing", "queries", progress) as bar, without_inner_bars():
        trials.run(bar)
        ranking = Ranking(trials)
        notes += note_scores(trials, ranking)
        notes += note_rare_classes(problem, folds.each)
        notes += note_duplicates(problem, records, trials)
        return Comparison(trials, ranking, notes)


def _read(problem: Problem, X: Any, metric: Any) -> Records:
    records = auto.metric_for(X, metric).read(X)
    if problem.queries is not None:
        with located("In test:"):
            records.read_queries(materialized(problem.queries))
    return records
