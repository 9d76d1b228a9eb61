"""What `compare` returns."""

from math import isfinite
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from knnkit import extras
from knnkit.caching import cached_property
from knnkit.comparison.candidates import name_of
from knnkit.comparison.held_out import HeldOut
from knnkit.comparison.page import write_page
from knnkit.comparison.ranking import Ranking
from knnkit.comparison.summary import summary
from knnkit.comparison.trials import Trials
from knnkit.display import Block, Shown
from knnkit.records.cells import object_array

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class Comparison(Shown):
    """The scores of every candidate. It prints as a table of each metric's best.

    Attributes
    ----------
    best_params_ : dict
        The winner's `metric`, `scale`, `n_neighbors` and `weights`, as they were given.
    best_score_ : float
        Its mean score over the folds.
    best_estimator_ : Neighbors
        The winner, fitted on all of X.
    cv_results_ : dict
        An entry for each candidate under each key, as in `GridSearchCV`.
    best_index_, n_splits_ : int
        The winner's place in `cv_results_`, and the number of folds.
    strategy_ : str or Strategy
        The strategy that was given or chosen.
    notes_ : list of str
        What to know before trusting the scores.
    """

    def __init__(self, trials: Trials, ranking: Ranking, notes: list[str]) -> None:
        self._trials, self._ranking, self.notes_ = trials, ranking, notes
        problem, winner = trials.problem, trials.candidates[ranking.best]
        self.best_index_, self.best_params_ = ranking.best, winner.params
        self.best_score_ = float(ranking.means[0, ranking.best])
        self.best_estimator_ = trials.model(winner).fit(problem.X, problem.y[: problem.n_rows])
        self.n_splits_, self.strategy_ = len(trials.folds.each), problem.strategy
        self._held_out_columns: dict[int, HeldOut] = {}

    @cached_property
    def cv_results_(self) -> dict[str, Any]:
        trials, ranking = self._trials, self._ranking
        params = [candidate.params for candidate in trials.candidates]
        results: dict[str, Any] = {"params": params}
        for name in params[0]:
            results[f"param_{name}"] = object_array([each[name] for each in params])
        results["param_n_neighbors"] = results["param_n_neighbors"].astype(np.int64)
        for number, scores in enumerate(trials.scores[0].T):
            results[f"split{number}_test_score"] = scores.copy()
        means = ranking.means[0]
        results["mean_test_score"], results["std_test_score"] = (
            means.copy(),
            ranking.deviations[0].copy(),
        )
        results["rank_test_score"] = np.sort(-means).searchsorted(-means).astype(np.int32) + 1
        for name, others in zip(trials.scoring.names[1:], ranking.means[1:], strict=True):
            results[f"mean_test_{name}"] = others.copy()
        # Candidates that shared a fit and a search each report the whole time of it.
        for name, times in [("fit", trials.fit_times), ("score", trials.search_times)]:
            results[f"mean_{name}_time"] = times.mean(axis=1).repeat(len(trials.seatings))
            results[f"std_{name}_time"] = times.std(axis=1).repeat(len(trials.seatings))
        return results

    def to_dict(self) -> dict[str, Any]:
        """`best_params`, `best_score`, and `results` with an entry for each candidate, for JSON.

        A metric or weighting that is not text is named, and an undefined score is None.
        """
        columns = self._columns()
        rows = [
            {name: _for_json(value) for name, value in zip(columns, row, strict=True)}
            for row in zip(*columns.values(), strict=True)
        ]
        return {
            "best_params": {name: rows[self.best_index_][name] for name in self.best_params_},
            "best_score": _for_json(self.best_score_),
            "scoring": self._trials.scoring.name,
            "strategy": name_of(self.strategy_),
            "notes": list(self.notes_),
            "results": rows,
        }

    def to_frame(self) -> Any:
        """A pandas data frame with a row for each candidate, in the order of `cv_results_`."""
        return extras.require("pandas", "pandas", "to_frame").DataFrame(self._columns())

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Draw score against k for each metric, at its best scale and weighting."""
        from knnkit.plots.curves import draw_curves

        return draw_curves(self._trials, self._ranking, ax)

    def plot_errors(self, ax: "Axes | None" = None, column: int = 0) -> "Axes":
        """Draw the winner's held-out confusion matrix, or its residuals, for a column of y."""
        from knnkit.plots.errors import draw_confusion, draw_residuals

        held_out = self._held_out(column)
        if held_out.target.classes is None:
            if not self._trials.problem.has_amounts:
                raise ValueError("y is neither classes nor amounts, so it has no errors to draw.")
            return draw_residuals(held_out.actual, held_out.predicted, ax)
        return draw_confusion(held_out.confusion(), ax)

    def to_html(self, path: str | PathLike[str] | None = None) -> str:
        """One self-contained page of the ranking, the curves and the winner's mistakes.

        It is returned, and written to `path` if there is one.
        """
        page = write_page(self)
        if path is not None:
            Path(path).write_text(page, encoding="utf-8")
        return page

    def blocks(self) -> list[Block]:
        return summary(self._trials, self._ranking, self.notes_)

    def _held_out(self, column: int) -> HeldOut:
        if column not in self._held_out_columns:
            winner = self._trials.candidates[self.best_index_]
            self._held_out_columns[column] = HeldOut(self._trials, winner, column)
        return self._held_out_columns[column]

    def _columns(self) -> dict[str, list[Any]]:
        candidates = self._trials.candidates
        columns: dict[str, list[Any]] = {
            "metric": [space.name for space, _ in candidates],
            "scale": [space.scale for space, _ in candidates],
            "n_neighbors": [seating.k for _, seating in candidates],
            "weights": [name_of(seating.weights) for _, seating in candidates],
        }
        results = self.cv_results_
        names = [name for name in results if not name.startswith("param")]
        names.sort(key=lambda name: name.startswith("split"))
        return columns | {name: results[name].tolist() for name in names}


def _for_json(value: Any) -> Any:
    return None if isinstance(value, float) and not isfinite(value) else value
