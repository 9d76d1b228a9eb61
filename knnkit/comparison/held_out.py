"""The winner's predictions for the rows that were held out, and what they got wrong."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from knnkit.comparison.candidates import Candidate
from knnkit.comparison.scoring import class_numbers
from knnkit.comparison.sweep import sweep
from knnkit.comparison.trials import Trials
from knnkit.display import Block
from knnkit.explanation.evidence import Evidence
from knnkit.explanation.table import neighbor_table

MOST_CLASSES = 30  # A larger confusion matrix cannot be read.
N_CHOSEN_CLASSES = 20  # Shown when there are more than that.
N_NEIGHBORS = 8  # Listed for each mistake.


class Confusion(NamedTuple):
    """Counts by actual and then predicted class, for some or all of `n_classes`."""

    counts: np.ndarray
    shares: np.ndarray  # Of the actual class. As shades, a large class washes out no other.
    classes: list[Any]
    n_classes: int


class HeldOut:
    """One column of y. Classes are numbers, and a row is listed once for each time held out."""

    def __init__(self, trials: Trials, winner: Candidate, column: int) -> None:
        problem, folds = trials.problem, trials.folds.each
        if not 0 <= column < len(problem.targets):
            raise ValueError(f"column={column!r} is not valid. y has {len(problem.targets)}.")
        self._trials, self.target = trials, problem.targets[column]
        self._models, predicted, confidence = [], [], []
        for fold in folds:
            model = trials.model(winner).fit(problem.records(fold.stored), problem.y[fold.stored])
            queries = None if fold.leaves_one_out else problem.records(fold.held_out)
            (outcome,) = sweep(model, queries, [winner.seating], problem.has_probabilities)
            if outcome is None:
                continue
            values = outcome.predictions[column]
            if problem.classifies:
                values = class_numbers(problem, model, fold.stored)[column][values]
            shares = outcome.probabilities
            confidence.append(shares[column].max(axis=1) if shares else np.ones(len(values)))
            predicted.append(values)
            self._models.append((fold, model))
        self.rows = np.concatenate([fold.held_out for fold, _ in self._models])
        self.actual = self.target.values[self.rows]
        self.predicted, self.confidence = np.concatenate(predicted), np.concatenate(confidence)

    def confusion(self) -> Confusion:
        """Of many classes, those in the commonest mistakes."""
        assert self.target.classes is not None
        n_classes = len(self.target.classes)
        pairs, counts = np.unique(self.actual * n_classes + self.predicted, return_counts=True)
        actual, predicted = np.divmod(pairs, n_classes)
        order = np.lexsort((-counts, actual == predicted))
        involved = dict.fromkeys(np.column_stack([actual, predicted])[order].ravel().tolist())
        shown = np.sort(
            list(involved)[: None if len(involved) <= MOST_CLASSES else N_CHOSEN_CLASSES]
        )
        kept = np.isin(actual, shown) & np.isin(predicted, shown)
        matrix = np.zeros((len(shown), len(shown)), np.intp)
        matrix[shown.searchsorted(actual[kept]), shown.searchsorted(predicted[kept])] = counts[kept]
        sizes = np.bincount(self.actual, minlength=n_classes)[shown, None].clip(1)
        return Confusion(matrix, matrix / sizes, self.target.classes[shown].tolist(), len(involved))

    def worst(self, count: int) -> Iterator[tuple[int, list[Block]]]:
        """The most confident mistakes, or the largest errors: their places here, and neighbours."""
        if self.target.classes is None:
            badness = np.abs(self.actual - self.predicted.astype(np.float64))
        else:
            badness = self.confidence * (self.actual != self.predicted)
        order = np.argsort(-badness, kind="stable")
        firsts = np.sort(np.unique(self.rows[order], return_index=True)[1])
        ends = np.cumsum([len(fold.held_out) for fold, _ in self._models])
        for place in order[firsts[:count]].tolist():
            if badness[place] > 0:
                yield place, self._neighbors(int(ends.searchsorted(place, "right")), place)

    def _neighbors(self, number: int, place: int) -> list[Block]:
        fold, model = self._models[number]
        row = self.rows[place : place + 1]
        own_row = int(row[0]) if fold.leaves_one_out else None
        records = self._trials.problem.records(row)
        record = records[0] if isinstance(records, list | np.ndarray) else records
        return neighbor_table(Evidence(model, record, own_row), N_NEIGHBORS, fold.stored)
