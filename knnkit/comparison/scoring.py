"""Score recorded predictions, as scikit-learn's scorers would score the model that made them."""

import warnings
from typing import Any

import numpy as np
from sklearn import metrics

from knnkit.caching import cached_property
from knnkit.comparison.problem import Problem
from knnkit.comparison.sweep import Outcome
from knnkit.neighbors import Neighbors
from knnkit.records.cells import show
from knnkit.seats import Seating
from knnkit.targets import stack_columns

# Scores that do not depend on what the classes are called, and are far quicker on numbers.
_TAKE_NUMBERS = ("_macro", "_micro", "_weighted", "_ovr", "_ovo", "roc_auc", "matthews_corrcoef")


class Scoring:
    """The score that ranks the candidates, and those shown beside it."""

    def __init__(self, scoring: Any, problem: Problem) -> None:
        if scoring is None:
            scoring = "accuracy" if problem.classifies else "r2"
        if not (isinstance(scoring, str) or callable(scoring)):
            raise TypeError(
                f"scoring={show(scoring)} is not valid. Give one name, such as 'f1_macro', or a "
                "function of (estimator, X, y)."
            )
        self.scorer = metrics.check_scoring(Neighbors(), scoring)
        self.is_named = isinstance(scoring, str)
        self.name: str = scoring if self.is_named else "score"
        # A scorer that does not say what it calls may call anything.
        calls = getattr(self.scorer, "_response_method", "predict_proba")
        self.needs_probabilities = problem.has_probabilities and "predict_proba" in calls
        if self.is_named and "predict_proba" in calls and not problem.has_probabilities:
            raise ValueError(
                f"scoring={scoring!r} needs the probabilities of a vote. Choose another score, or "
                'pass strategy="vote".'
            )
        beside = ["r2", "mean_absolute_error"] if problem.has_amounts else []
        beside = ["accuracy", "balanced_accuracy"] if problem.classifies else beside
        self.names = [self.name, *(name for name in beside if name != self.name)]
        self.complaints: dict[str, ValueError | None] = {}  # What the scorer raised or warned of.


class Grader:
    """Scores outcomes for some held-out rows. The model was fitted on the `stored` rows."""

    def __init__(
        self,
        scoring: Scoring,
        problem: Problem,
        model: Neighbors,
        stored: np.ndarray,
        rows: np.ndarray,
    ) -> None:
        self.scoring, self.problem, self.model, self.rows = scoring, problem, model, rows
        self.actual = [target.values[rows] for target in problem.targets]
        self.numbers = class_numbers(problem, model, stored) if problem.classifies else []

    @cached_property
    def X(self) -> Any:
        return self.problem.records(self.rows)

    def scores(self, outcome: Outcome | None, seating: Seating) -> list[float]:
        """One for each of the scoring's names; NaN where it is not defined."""
        if outcome is None:
            return [np.nan] * len(self.scoring.names)
        predicted = outcome.predictions
        if self.problem.classifies:
            predicted = [ours[each] for ours, each in zip(self.numbers, predicted, strict=True)]
            right = [a == b for a, b in zip(self.actual, predicted, strict=True)]
            known = {
                "accuracy": np.count_nonzero(np.logical_and.reduce(right)) / len(self.rows),
                "balanced_accuracy": sum(map(_mean_recall, self.actual, right)) / len(right),
            }
        elif self.problem.has_amounts:
            known = _amount_scores(np.column_stack(self.actual), np.column_stack(predicted))
        else:
            known = {}
        if self.scoring.name not in known:
            known[self.scoring.name] = self._ask_scorer(outcome, seating)
        return [known[name] for name in self.scoring.names]

    def _ask_scorer(self, outcome: Outcome, seating: Seating) -> float:
        """A fold that the score is not defined on, for lack of a class, must not end the run."""
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            try:
                score = self._call_scorer(outcome, seating)
            except ValueError as error:
                self.scoring.complaints[str(error)] = error
                return np.nan
        for warning in caught:
            self.scoring.complaints.setdefault(str(warning.message), None)
        if not isinstance(score, float | int | np.number):
            raise TypeError(f"scoring returned {show(score)}. Return one number.")
        return float(score)

    def _call_scorer(self, outcome: Outcome, seating: Seating) -> Any:
        name, problem = self.scoring.name, self.problem
        if problem.has_one_label and name == "neg_log_loss" and outcome.probabilities:
            # Told of every class, it is defined on folds that lack some.
            labels = np.arange(problem.targets[0].values.max() + 1)
            shares = np.zeros((len(self.rows), len(labels)))
            shares[:, self.numbers[0]] = outcome.probabilities[0]
            return -metrics.log_loss(self.actual[0], shares, labels=labels)
        classes: list[Any]
        if problem.has_one_label and name.endswith(_TAKE_NUMBERS):
            classes, y = self.numbers, self.actual[0]
        else:
            classes = [target.classes for target in self.model._predictor().targets]
            y = problem.y[self.rows]
        return self.scoring.scorer(
            _replay(self.model, seating, self.X, outcome, classes), self.X, y
        )


def class_numbers(problem: Problem, model: Neighbors, stored: np.ndarray) -> list[np.ndarray]:
    """For each column, where the model's classes are among all of the problem's."""
    columns = []
    for ours, theirs in zip(problem.targets, model._predictor().targets, strict=True):
        numbers = np.empty(theirs.values.max() + 1, np.intp)
        numbers[theirs.values] = ours.values[stored]
        columns.append(numbers)
    return columns


def _mean_recall(actual: np.ndarray, right: np.ndarray) -> float:
    sizes = np.bincount(actual)
    return float(np.mean(np.bincount(actual, right)[sizes > 0] / sizes[sizes > 0]))


def _amount_scores(actual: np.ndarray, predicted: np.ndarray) -> dict[str, float]:
    scores = {"mean_absolute_error": float(np.abs(predicted - actual).mean())}
    return scores | {"r2": metrics.r2_score(actual, predicted) if len(actual) > 1 else np.nan}


class _Replay(Neighbors):
    """A fitted model that already has its answers for one batch of records."""

    _X: Any
    _outcome: Outcome
    _classes: list[Any]

    @property
    def classes_(self) -> Any:
        if self._classes[0] is None:
            return super().classes_
        return self._classes[0] if len(self._classes) == 1 else self._classes

    def predict(self, X: Any) -> np.ndarray:
        if X is not self._X:
            return super().predict(X)
        pairs = zip(self._classes, self._outcome.predictions, strict=True)
        columns = [each.copy() if classes is None else classes[each] for classes, each in pairs]
        return stack_columns(columns, self._task().flat)

    def predict_proba(self, X: Any) -> Any:
        columns = self._outcome.probabilities
        if X is not self._X or columns is None:
            return super().predict_proba(X)
        return columns[0] if len(columns) == 1 else columns

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        if X is not self._X:
            return super().score(X, y, sample_weight)
        predicted = self.predict(X)
        return self._score(list(predicted.reshape(len(predicted), -1).T), y, sample_weight)


def _replay(
    model: Neighbors, seating: Seating, X: Any, outcome: Outcome, classes: list[Any]
) -> Neighbors:
    replay = _Replay()
    replay.__dict__.update(vars(model), n_neighbors=seating.k, weights=seating.weights)
    replay._X, replay._outcome, replay._classes = X, outcome, classes
    return replay
