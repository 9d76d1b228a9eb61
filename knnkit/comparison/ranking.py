"""Average the folds, find each metric's best candidate, and see which differ from the winner."""

from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from knnkit.comparison.candidates import Candidate
from knnkit.comparison.trials import Trials, first_best

CONFIDENCE = 0.95


class Leader(NamedTuple):
    """A metric's best candidate, and its place among all of them."""

    candidate: Candidate
    place: int
    seconds: float  # To fit and search, for all of the metric's scales and folds.
    is_close: bool  # Whether the folds fail to tell it from the winner.


class Ranking:
    """Means and deviations are arrays of the scoring's names by candidates."""

    def __init__(self, trials: Trials) -> None:
        # A fold on which no candidate has a score says nothing about any of them.
        self.used_folds = ~np.isnan(trials.scores[0]).all(axis=0)
        scores = np.ascontiguousarray(trials.scores[:, :, self.used_folds])
        if not scores.size or np.isnan(scores[0]).any(axis=1).all():
            raise _no_scores(trials)
        with np.errstate(invalid="ignore"):
            self.means, self.deviations = scores.mean(axis=2), scores.std(axis=2)
        self.guess_means = trials.guess_scores[:, self.used_folds].mean(axis=1)
        self.best = first_best(self.means[0])

        names = np.array([space.name for space in trials.spaces], object)
        seconds = (trials.fit_times + trials.search_times).sum(axis=1)
        leaders = []
        for name in dict.fromkeys(names):
            places = np.flatnonzero((names == name).repeat(len(trials.seatings)))
            place = int(places[first_best(self.means[0, places])])
            is_close = self._is_close(trials, scores[0], place)
            total = float(seconds[names == name].sum())
            leaders.append(Leader(trials.candidates[place], place, total, is_close))
        order = np.argsort([-self.means[0, leader.place] for leader in leaders], kind="stable")
        self.leaders = [leaders[place] for place in order]

    def _is_close(self, trials: Trials, scores: np.ndarray, place: int) -> bool:
        """A two-sided paired t-test, over the folds or over the parts of a lone fold."""
        if np.isnan(self.means[0, place]):
            return False
        folds = trials.folds.each
        with np.errstate(invalid="ignore"):
            if len(folds) == 1:
                gaps = np.subtract(trials.part_scores[self.best], trials.part_scores[place])
                overlap = 0.0
            else:
                gaps = scores[self.best] - scores[place]
                # Folds share stored rows, so they vary less than new samples would. This is
                # Nadeau and Bengio's correction for that.
                overlap = sum(len(fold.held_out) / len(fold.stored) for fold in folds) / len(folds)
        gaps = gaps[np.isfinite(gaps)]
        if len(gaps) < 2:
            return True
        error = np.sqrt(gaps.var(ddof=1) * (1 / len(gaps) + overlap))
        return bool(gaps.mean() <= error * stdtrit(len(gaps) - 1, (1 + CONFIDENCE) / 2))


def _no_scores(trials: Trials) -> ValueError:
    scoring = trials.scoring
    reason = next(
        iter(scoring.complaints),
        "a fold holds out too few rows for it, or leaves a query with no weight on any neighbour",
    )
    error = ValueError(
        f"No candidate could be scored by {scoring.name}: {reason.rstrip('.')}. Change scoring, "
        "or the folds."
    )
    error.__cause__ = scoring.complaints.get(reason)
    return error
