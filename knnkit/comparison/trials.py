"""Fit and score every candidate on every fold."""

from time import perf_counter
from typing import Any

import numpy as np

from knnkit.comparison.candidates import Candidate, Space
from knnkit.comparison.folds import Fold, Folds
from knnkit.comparison.problem import Problem
from knnkit.comparison.scoring import Grader, Scoring
from knnkit.comparison.sweep import Outcome, sweep
from knnkit.metric import Metric
from knnkit.neighbors import Neighbors
from knnkit.progress import Progress
from knnkit.seats import Seating

OUTCOME_BUDGET = 1 << 25  # Numbers held at a time. More are got from a further search.
N_PARTS = 10  # A lone fold is also scored in this many parts, to see how much scores vary.


class Trials:
    """The scores are an array of names by candidates by folds. Times are by spaces and folds."""

    def __init__(
        self,
        problem: Problem,
        folds: Folds,
        scoring: Scoring,
        spaces: list[Space],
        seatings: list[Seating],
        options: dict[str, Any],
    ) -> None:
        self.problem, self.folds, self.scoring = problem, folds, scoring
        self.spaces, self.seatings, self.options = spaces, seatings, options
        self.candidates = [Candidate(space, seating) for space in spaces for seating in seatings]
        n_names, n_folds = len(scoring.names), len(folds.each)
        self.scores = np.empty((n_names, len(self.candidates), n_folds))
        self.guess_scores = np.empty((n_names, n_folds))  # Of always the majority, or the mean.
        self.part_scores: dict[int, list[float]] = {}  # Of the candidates that may lead.
        self.any_metric_learns = False
        self.fit_times, self.search_times = np.zeros((2, len(spaces), n_folds))

    def model(self, candidate: Candidate) -> Neighbors:
        return Neighbors(**candidate.params, strategy=self.problem.strategy, **self.options)

    def run(self, progress: Progress) -> None:
        for number, fold in enumerate(self.folds.each):
            X, y = self.problem.records(fold.stored), self.problem.y[fold.stored]
            queries = None if fold.leaves_one_out else self.problem.records(fold.held_out)
            for place, space in enumerate(self.spaces):
                started = perf_counter()
                model = self.model(Candidate(space, self.seatings[0])).fit(X, y)
                self.fit_times[place, number] = perf_counter() - started
                self.any_metric_learns |= _has_learnt(model.metric_)
                grader = Grader(self.scoring, self.problem, model, fold.stored, fold.held_out)
                if place == 0:
                    guess = self._guess(model, len(fold.held_out))
                    self.guess_scores[:, number] = grader.scores(guess, self.seatings[0])
                self._score_seatings(grader, queries, place, number, progress)

    def _score_seatings(
        self, grader: Grader, queries: Any, place: int, number: int, progress: Progress
    ) -> None:
        with_probabilities = self.scoring.needs_probabilities
        width = len(grader.actual) + with_probabilities * sum(map(len, grader.numbers))
        step = max(1, OUTCOME_BUDGET // (width * len(grader.rows)))
        for start in range(0, len(self.seatings), step):
            seatings = self.seatings[start : start + step]
            started = perf_counter()
            outcomes = sweep(
                grader.model, queries, seatings, with_probabilities, None if start else progress
            )
            self.search_times[place, number] += perf_counter() - started
            scores = np.array(list(map(grader.scores, outcomes, seatings))).T
            first = place * len(self.seatings) + start
            self.scores[:, first : first + len(seatings), number] = scores
            best = first_best(scores[0])
            if len(self.folds.each) == 1 and (outcome := outcomes[best]) is not None:
                self.part_scores[first + best] = self._score_parts(
                    grader.model, self.folds.each[0], outcome, seatings[best]
                )

    def _score_parts(
        self, model: Neighbors, fold: Fold, outcome: Outcome, seating: Seating
    ) -> list[float]:
        # Dealt out in order of the target, so that the parts are alike.
        order = np.arange(len(fold.held_out))
        if self.problem.classifies or self.problem.has_amounts:
            order = self.problem.targets[0].values[fold.held_out].argsort(kind="stable")
        n_parts = min(N_PARTS, len(order) // 2)
        complaints, scores = dict(self.scoring.complaints), []
        for part in (order[start::n_parts] for start in range(n_parts)):
            grader = Grader(self.scoring, self.problem, model, fold.stored, fold.held_out[part])
            scores.append(grader.scores(outcome.take(part), seating)[0])
        self.scoring.complaints = complaints  # Those about parts do not bear on any score shown.
        return scores

    def _guess(self, model: Neighbors, n_queries: int) -> Outcome | None:
        """The commonest stored class, or the stored mean, for every query."""
        columns = [target.values for target in model._predictor().targets]
        if self.problem.has_amounts:
            return Outcome([np.full(n_queries, column.mean()) for column in columns])
        if not self.problem.classifies:
            return None
        shares = [np.bincount(column) / len(column) for column in columns]
        return Outcome(
            [np.full(n_queries, each.argmax()) for each in shares],
            [np.broadcast_to(each, (n_queries, len(each))) for each in shares],
        )


def _has_learnt(metric: Metric) -> bool:
    """As in scikit-learn, the names of learnt values end in an underscore."""
    return any(name.endswith("_") and value is not None for name, value in vars(metric).items())


def first_best(scores: np.ndarray) -> int:
    """The place of the highest score, and the earliest among equals. NaN is the lowest."""
    return int(np.lexsort((-scores,))[0])
