"""Score against k, for each metric."""

from itertools import cycle
from typing import TYPE_CHECKING, Any

import numpy as np

from knnkit.comparison.candidates import name_of
from knnkit.comparison.ranking import Ranking
from knnkit.comparison.summary import title_of
from knnkit.comparison.trials import Trials
from knnkit.plots.style import INK, axes, class_colors, label

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def draw_curves(trials: Trials, ranking: Ranking, ax: "Axes | None") -> "Axes":
    """Each metric is drawn at the scale and weighting of its best candidate."""
    ax = axes(ax)
    from matplotlib.ticker import MaxNLocator

    means, deviations = ranking.means[0], ranking.deviations[0]
    lines: list[Any] = []
    names = []
    colors = class_colors(len(ranking.leaders))
    # Markers tell the lines apart without colour.
    for leader, color, marker in zip(ranking.leaders, colors, cycle("os^Dv")):
        space, seating = leader.candidate
        ks, places = np.array(
            sorted(
                (each.seating.k or 0, place)
                for place, each in enumerate(trials.candidates)
                if each.space is space and each.seating.weights == seating.weights
            )
        ).T
        height = 3 - len(lines) / len(colors)  # A better metric is drawn over a worse one.
        lines += ax.plot(ks, means[places], color=color, marker=marker, ms=3.5, zorder=height)
        settings = [label(space.name, 36), space.scale and f"{space.scale} scale"]
        if seating.weights != "uniform":
            settings.append(f"{label(name_of(seating.weights), 20)} weights")
        names.append(", ".join(filter(None, settings)))
        if leader.place == ranking.best and len(trials.folds.each) > 1:
            low, high = means[places] - deviations[places], means[places] + deviations[places]
            ax.fill_between(ks, low, high, color=color, alpha=0.12, linewidth=0)
    k, best = trials.candidates[ranking.best].seating.k or 0, means[ranking.best]
    ax.scatter(k, best, s=130, facecolors="none", edgecolors=INK, zorder=4)

    # Far below the curves, the score of guessing would only flatten them.
    low, high = ax.get_ylim()
    if ranking.guess_means[0] > low - (high - low) / 2:
        lines.append(ax.axhline(ranking.guess_means[0], color="grey", linestyle="--", linewidth=1))
        names.append("always the majority" if trials.problem.classifies else "always the mean")
    ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1, steps=[1, 2, 5, 10]))
    ax.set(xlabel="k", ylabel=label(title_of(trials.scoring.name), 50))
    ax.set_title(f"Best: {label(ranking.leaders[0].candidate.space.name)}, k = {k}")
    ax.grid(alpha=0.25)
    ax.legend(lines, names, fontsize="small")
    return ax
