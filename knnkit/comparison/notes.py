"""What a reader should know before trusting the scores."""

import numpy as np

from knnkit.auto import metric_for
from knnkit.comparison.folds import Fold
from knnkit.comparison.problem import Problem
from knnkit.comparison.ranking import Ranking
from knnkit.comparison.trials import Trials
from knnkit.display import counted, plain
from knnkit.records import Records

MANY_DUPLICATES = 0.05  # As a share of the held-out records.


def note_duplicates(problem: Problem, records: Records, trials: Trials) -> list[str]:
    """`records` are X as the first metric reads it."""
    if problem.queries is not None:
        try:
            both = problem.all_records()
            records = metric_for(both, trials.spaces[0].metric).read(both)
        except (TypeError, ValueError):  # They came in forms too unlike to be joined.
            return []
    numbers = records.number()
    if numbers is None:
        return []
    folds = trials.folds.each
    n_duplicates = sum(_count_duplicates(numbers, fold) for fold in folds)
    share = n_duplicates / sum(len(fold.held_out) for fold in folds)
    if share < MANY_DUPLICATES:
        return []
    return [
        f"{share:.0%} of the held-out records have an exact duplicate among the training "
        "records. If new records will not, drop the repeats or keep them together with groups."
    ]


def note_scores(trials: Trials, ranking: Ranking) -> list[str]:
    notes, name = [], trials.scoring.name
    if n_unused := int((~ranking.used_folds).sum()):
        notes.append(f"The means leave out {counted(n_unused, 'fold')} where {name} is undefined.")
    if n_unscored := int(np.isnan(ranking.means[0]).sum()):
        notes.append(
            f"{counted(n_unscored, 'candidate')} could not be scored on every fold, as when no "
            "neighbour of some query has any weight."
        )
    if trials.scoring.complaints:
        notes.append(f"The scorer said: {plain(next(iter(trials.scoring.complaints)), 300)}")
    ks = {seating.k or 0 for seating in trials.seatings}
    rows = min(fold.largest_k for fold in trials.folds.each)
    if len(ks) > 2 and trials.candidates[ranking.best].seating.k == max(ks) < rows:
        notes.append("The best k is the largest that was tried. A larger one may do better.")
    if trials.folds.each[0].leaves_one_out and trials.any_metric_learns:
        notes.append(
            "Leave-one-out fits once, so what a metric learns, such as a scale or column weights, "
            "may come from the row left out too. Use folds to rule that out."
        )
    return notes


def _count_duplicates(numbers: np.ndarray, fold: Fold) -> int:
    stored = np.bincount(numbers[fold.stored], minlength=len(numbers))
    return int(np.count_nonzero(stored[numbers[fold.held_out]] > fold.leaves_one_out))
