"""Where held-out predictions went wrong: the confusion matrix, or residuals."""

from typing import TYPE_CHECKING

import numpy as np
from sklearn.metrics import ConfusionMatrixDisplay, PredictionErrorDisplay

from knnkit.comparison.held_out import Confusion
from knnkit.plots.style import axes, label

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MOST_POINTS = 3000


def draw_confusion(confusion: Confusion, ax: "Axes | None") -> "Axes":
    counts, shares, classes, n_classes = confusion
    side = 4.8 + 0.22 * max(0, len(classes) - 8)
    ax = axes(ax, (side + 1, side))
    names = [label(name, 30) for name in classes]
    display = ConfusionMatrixDisplay(shares, display_labels=names)
    display.plot(ax=ax, cmap="Blues", colorbar=False, include_values=False)
    display.im_.set_clim(0, 1)
    size = "medium" if len(classes) <= 5 else "small" if len(classes) <= 12 else "x-small"
    for (row, column), count in np.ndenumerate(counts):
        if count:
            color = "white" if shares[row, column] > 0.55 else "black"
            ax.text(column, row, str(count), ha="center", va="center", color=color, size=size)
    if sum(map(len, names)) > 30 and max(map(len, names)) > 2:
        ax.set_xticks(range(len(names)), names, rotation=45, ha="right", rotation_mode="anchor")
    some = f": {len(classes)} of {n_classes:,} classes" if len(classes) < n_classes else ""
    ax.set(title=f"Held-out records{some}", xlabel="predicted", ylabel="actual")
    return ax


def draw_residuals(actual: np.ndarray, predicted: np.ndarray, ax: "Axes | None") -> "Axes":
    ax = axes(ax)
    from matplotlib.ticker import MaxNLocator

    PredictionErrorDisplay.from_predictions(
        actual,
        predicted,
        ax=ax,
        subsample=MOST_POINTS,
        random_state=0,
        scatter_kwargs={"s": 10, "alpha": 0.8 if len(actual) < 500 else 0.3, "linewidths": 0},
    )
    ax.xaxis.set_major_locator(MaxNLocator(5))
    some = f": {MOST_POINTS:,} of {len(actual):,}" if len(actual) > MOST_POINTS else ""
    ax.set(title=f"Held-out records{some}", xlabel="predicted", ylabel="actual - predicted")
    return ax
