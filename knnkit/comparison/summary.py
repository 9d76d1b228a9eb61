"""The ranked table, and the sentences around it."""

import numpy as np

from knnkit.comparison.candidates import name_of, source_of
from knnkit.comparison.ranking import Ranking
from knnkit.comparison.trials import Trials
from knnkit.display import Block, Code, Grid, counted, listed, plain, rounded

_TITLES = {
    "r2": "R²",
    "balanced_accuracy": "balanced accuracy",
    "mean_absolute_error": "mean error",
}


def title_of(score_name: str) -> str:
    return _TITLES.get(score_name, score_name)


def introduction(trials: Trials) -> str:
    problem = trials.problem
    if problem.strategy == "vote":
        n_classes = problem.targets[0].values.max() + 1
        what = "a vote" + (f" among {counted(n_classes, 'class')}" if problem.flat else "")
    elif isinstance(problem.strategy, str):
        what = f"the {problem.strategy} of the neighbours"
    else:
        what = source_of(problem.strategy)
    records = counted(problem.n_rows, "record")
    return f"{records}, predicted by {what}, scored {trials.folds.description}."


def ranked_table(trials: Trials, ranking: Ranking) -> Grid:
    """The score comes right after the metric, where a narrow screen still shows it."""
    titles = [title_of(name) for name in trials.scoring.names]
    has_scale = any(space.scale for space in trials.spaces)
    has_spread = np.count_nonzero(ranking.used_folds) > 1
    rows = []
    for (space, seating), place, seconds, _ in ranking.leaders:
        scores = [_score(mean) for mean in ranking.means[:, place]]
        if has_spread:
            scores[0] += f" ± {_score(ranking.deviations[0, place])}"
        settings = [str(seating.k), plain(name_of(seating.weights), 20)]
        settings += [space.scale or "none"] * has_scale
        rows.append([plain(space.name, 48), *scores, *settings, f"{seconds:.2f} s"])
    header = ["metric", *titles, "k", "weights", *["scale"] * has_scale, "time"]
    if not np.isnan(ranking.guess_means).all():
        guess = "always the majority" if trials.problem.classifies else "always the mean"
        row = [guess, *map(_score, ranking.guess_means)]
        rows.append(row + [""] * (len(header) - len(row)))
    numeric = {*range(2, len(titles) + 2), len(header) - 1}
    return Grid(header, rows, numeric, strong={0})


def verdict(trials: Trials, ranking: Ranking) -> list[Block]:
    winner, *others = ranking.leaders
    close = [leader.candidate.space.name for leader in others if leader.is_close]
    sentences = []
    if close:
        sentences.append(f"Not distinguishable from the best: {listed(close, 10)}.")
    elif others:
        sentences.append("Every other metric is distinguishably worse than the best.")
    if ranking.means[0, winner.place] <= ranking.guess_means[0]:
        sentences.append("No candidate does better than guessing.")
    where = "these folds" if len(trials.folds.each) > 1 else "these held-out records"
    if len(trials.candidates) > 1:
        sentences.append(
            f"The best of {len(trials.candidates):,} candidates was chosen on {where}, so expect "
            "a slightly lower score on new records."
        )
    return [" ".join(sentences)] if sentences else []


def constructor(trials: Trials, ranking: Ranking) -> str:
    """The Python that builds the winner."""
    arguments = trials.candidates[ranking.best].params
    arguments |= {
        "strategy": trials.problem.strategy,
        "class_weight": trials.options["class_weight"],
    }
    written = (
        f"{name}={source_of(value)}" for name, value in arguments.items() if value is not None
    )
    return f"Neighbors({', '.join(written)})"


def summary(trials: Trials, ranking: Ranking, notes: list[str]) -> list[Block]:
    return [
        introduction(trials),
        ranked_table(trials, ranking),
        *verdict(trials, ranking),
        Code([constructor(trials, ranking)]),
        *(f"Note: {note}" for note in notes),
    ]


def _score(value: float) -> str:
    return "n/a" if np.isnan(value) else f"{value:.4f}" if abs(value) < 10 else rounded(value)
