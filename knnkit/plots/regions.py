"""What a model predicts at each point of a plane."""

from typing import TYPE_CHECKING, Self

import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.inspection import DecisionBoundaryDisplay

from knnkit.neighbors import Neighbors
from knnkit.parameters import seating_of
from knnkit.plots import points
from knnkit.plots.style import INK, axes, class_colors, column_names, label, legend
from knnkit.records import Vectors

if TYPE_CHECKING:
    from matplotlib.axes import Axes

RESOLUTION = 300


def decision_regions(model: Neighbors, ax: "Axes | None" = None) -> "Axes":
    """Shade the plane by prediction, under the stored points. Where no row counts, it is blank.

    The model must be fitted on two columns of numbers, and one column of labels or amounts.
    """
    predictor, store = model._predictor(), model._store
    if not isinstance(store.records, Vectors) or store.records.n_columns != 2:
        raise ValueError(
            "Decision regions need a model of two columns of numbers. Fit one on two columns, or "
            "draw one prediction with model.explain(record).plot()."
        )
    target, *others = predictor.targets
    if others or target.values.dtype.kind not in "iuf":
        raise ValueError("Decision regions need one column of labels or amounts. Fit on one.")
    ax = axes(ax)
    from matplotlib.colors import ListedColormap

    rows = points.sample_rows(store.n_rows)
    colors = points.coloring(target, rows)
    size = 24 if len(rows) < 500 else 6
    x, y = points.coordinates(store, rows).T
    dots = ax.scatter(x, y, size, edgecolors=INK, linewidths=size / 60, zorder=2, **colors)
    if target.classes is None:
        shading = {name: colors[name] for name in ("cmap", "vmin", "vmax")} | {"alpha": 0.55}
        ax.figure.colorbar(dots, ax=ax, label="target")
    else:
        palette = class_colors(len(target.classes))
        shading = {
            "cmap": ListedColormap(0.72 + 0.28 * palette),
            "vmin": -0.5,
            "vmax": len(palette) - 0.5,
        }
        legend(ax, target.classes.tolist(), palette)
    corners = np.transpose([ax.get_xlim(), ax.get_ylim()])
    DecisionBoundaryDisplay.from_estimator(
        _AsNumbers(model),
        corners,
        grid_resolution=RESOLUTION,
        eps=0,
        plot_method="pcolormesh",
        ax=ax,
        rasterized=True,
        **shading,
    )
    across, up = column_names(store.records.names)
    reach = f"radius {model.radius:g}" if model.n_neighbors is None else f"k = {model.n_neighbors}"
    ax.set(xlabel=across, ylabel=up, title=f"{label(store.metric.name)}, {reach}")
    return ax


class _AsNumbers(RegressorMixin, BaseEstimator):
    """The model as a regressor of class numbers, or NaN, so that the colours are ours to choose."""

    def __init__(self, model: Neighbors) -> None:
        self.model = self.fitted_ = model

    def fit(self, X: np.ndarray, y: np.ndarray) -> Self:
        return self

    def predict(self, X: np.ndarray) -> np.ndarray:
        seating = seating_of(self.model)
        request = self.model._request(X, seating.wanted)
        ((values, answered),) = self.model._predictor().answers(request, seating, in_shares=False)
        numbers = np.full(len(X), np.nan)
        numbers[answered] = values
        return numbers
