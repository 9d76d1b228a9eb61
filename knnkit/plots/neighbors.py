"""A query and its neighbours."""

from typing import TYPE_CHECKING, Any

import numpy as np

from knnkit.display import rounded
from knnkit.explanation.cells import read_cells
from knnkit.explanation.evidence import Evidence, stored_rows
from knnkit.plots import points
from knnkit.plots.style import (
    INK,
    MOST_LEGEND_CLASSES,
    axes,
    class_colors,
    column_names,
    label,
    legend,
)
from knnkit.records import Vectors
from knnkit.targets import Target

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MOST_BARS = 25
MOST_LINES = 50
RESOLUTION = 300
LEAST_SHARE = 0.08  # Neighbours that span less of the view than this are zoomed in on.


def draw_neighbors(evidence: Evidence, headline: str, ax: "Axes | None") -> "Axes":
    target = evidence.targets[0] if evidence.targets else None
    stored = evidence.store.records
    if isinstance(stored, Vectors) and stored.n_columns > 1:
        ax = axes(ax)
        _draw_points(evidence, target, ax)
        projected = f" ({stored.n_columns:,} columns, projected)" * (stored.n_columns > 2)
        ax.set_title(label(headline, 50) + projected)
    else:
        ax = axes(ax, (6.4, 1.6 + 0.26 * min(max(len(evidence.rows), 3), MOST_BARS)))
        _draw_bars(evidence, target, label(headline, 50), ax)
    return ax


def _draw_points(evidence: Evidence, target: Target | None, ax: "Axes") -> None:
    store, rows = evidence.store, evidence.rows[: points.MOST_POINTS]
    query, near = evidence.query.to_python(), points.coordinates(store, rows)
    if query.shape[1] == 2:
        stored = points.coordinates(store, np.arange(store.n_rows))
        low, high = _view(stored, near, query[0])
        ax.set(xlim=(low[0], high[0]), ylim=(low[1], high[1]))
        others = np.flatnonzero(((low <= stored) & (stored <= high)).all(axis=1))
        others = others[points.sample_rows(len(others))]
        stored = stored[others]
        _draw_boundary(evidence, ax)
        across, up = column_names(store.records.names)
    else:
        others, scales = points.sample_rows(store.n_rows), getattr(store.metric, "scales_", None)
        stored, near, query = _project(scales, points.coordinates(store, others), near, query)
        ax.set_aspect("equal", adjustable="datalim")
        _draw_circle(query[0], near, ax)
        across, up = "first principal component", "second principal component"

    faint, bold = points.coloring(target, others), points.coloring(target, rows)
    classes, palette = [], np.empty((0, 4))
    if target is not None and target.classes is not None:
        shown = np.arange(len(target.classes))
        if len(shown) > MOST_LEGEND_CLASSES:  # Only the classes that voted get a colour.
            shown = np.array(list(dict.fromkeys(target.values[rows]))[:MOST_LEGEND_CLASSES], int)
        classes, palette = target.classes[shown].tolist(), class_colors(len(shown))
        colors = np.tile([0.7, 0.7, 0.7, 1], (len(target.classes), 1))
        colors[shown] = palette
        faint, bold = ({"c": colors[target.values[each]]} for each in (others, rows))
    size = 18 if len(stored) < 500 else 8
    ax.scatter(stored[:, 0], stored[:, 1], size, alpha=0.55, linewidths=0, **faint)
    for point in near[:MOST_LINES]:
        ax.plot(*np.transpose([query[0], point]), color=INK, linewidth=0.6, alpha=0.6, zorder=2)
    dots = ax.scatter(near[:, 0], near[:, 1], 46, edgecolors=INK, zorder=3, **bold)
    star = ax.scatter(query[0, 0], query[0, 1], 220, INK, marker="*", edgecolors="white", zorder=4)
    star.set_label("query")
    legend(ax, classes, palette, [star])
    if "cmap" in bold:
        ax.figure.colorbar(dots, ax=ax, label="target")
    ax.locator_params(nbins=6)
    ax.set(xlabel=across, ylabel=up)


def _view(stored: np.ndarray, near: np.ndarray, query: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The corners of a view of everything, or of the neighbours if they would be a speck in it."""
    low, high = np.minimum(stored.min(axis=0), query), np.maximum(stored.max(axis=0), query)
    spans = np.where(high > low, high - low, 1)
    reach = np.max(np.abs(near - query) / spans, initial=0)
    if 0 < 2 * reach < LEAST_SHARE:
        return query - 4 * reach * spans, query + 4 * reach * spans
    margin, reach = 0.05 * spans, 1.5 * reach * spans
    return np.minimum(low - margin, query - reach), np.maximum(high + margin, query + reach)


def _project(scales: Any, stored: np.ndarray, *others: np.ndarray) -> list[np.ndarray]:
    """Onto the two directions in which the stored rows, as the metric scales them, vary most."""
    from sklearn.utils.extmath import randomized_svd

    centred = [
        (each - stored.mean(axis=0)) / (1 if scales is None else scales)
        for each in (stored, *others)
    ]
    directions = np.zeros((2, stored.shape[1]))
    found = randomized_svd(centred[0], 2, random_state=0)[2]
    directions[: len(found)] = found
    return [each @ directions.T for each in centred]


def _draw_boundary(evidence: Evidence, ax: "Axes") -> None:
    """The metric's own circle: the points as far from the query as the last neighbour."""
    store, reach = evidence.store, evidence.counted.distances.max(initial=0)
    x, y = np.meshgrid(*(np.linspace(*ends, RESOLUTION) for ends in (ax.get_xlim(), ax.get_ylim())))
    distances = np.empty((1, x.size))
    try:
        plane = store.records.read_queries(np.column_stack([x.ravel(), y.ravel()]))
        query, rows = (store.metric.encode(each, store.encoded) for each in (evidence.query, plane))
        store.metric.scorer(query, rows).fill(distances)
    except ValueError:  # The view holds points that the metric refuses, as beyond the poles.
        return
    if distances.min() < reach < distances.max():
        style: dict[str, Any] = {"colors": INK, "linestyles": "dashed", "linewidths": 1}
        ax.contour(x, y, distances.reshape(x.shape), [reach], **style)


def _draw_circle(query: np.ndarray, near: np.ndarray, ax: "Axes") -> None:
    """A circle around the neighbours. Projection brings other rows into it too."""
    from matplotlib.patches import Circle

    radius = np.linalg.norm(near - query, axis=1).max(initial=0)
    ax.add_patch(Circle(tuple(query), radius, fill=False, color=INK, linestyle="--", zorder=2))


def _draw_bars(evidence: Evidence, target: Target | None, headline: str, ax: "Axes") -> None:
    rows, distances = evidence.rows[:MOST_BARS], evidence.counted.distances[:MOST_BARS]
    cells = read_cells(evidence.batch, evidence.query, stored_rows(evidence.store, rows))
    query, *names = (label(line[0], 36) for line in cells.lines)
    has_columns = len(cells.lines[0]) > 1
    if has_columns:
        names = [f"row {row}" for row in rows]
    colors: Any = "C0"
    if target is not None and target.classes is not None:
        voted, places = np.unique(target.values[rows], return_inverse=True)
        colors = class_colors(len(voted))[places]
    bars = ax.barh(np.arange(len(rows)), distances, color=colors)
    notes = [label(value, 24) for column in evidence.labels(rows)[:1] for value in column]
    for place, seats in enumerate(evidence.counted.seats[: len(notes)]):
        notes[place] += "" if seats == 1 else f" ({rounded(seats)} seat)"
    if notes:
        ax.bar_label(bars, notes, padding=4, fontsize="small")
    ax.set_yticks(np.arange(len(rows)), names)
    ax.set(ylim=(max(len(rows), 1) - 0.4, -0.6), xlim=(0, 1.55 * distances.max(initial=0) or 1))
    ax.set_xticks([tick for tick in ax.get_xticks() if tick <= 1.15 * distances.max(initial=0)])
    ax.spines[["top", "right"]].set_visible(False)
    more = len(evidence.rows) - len(rows)
    ax.set_xlabel(
        f"{label(evidence.store.metric.name)} distance"
        + (f" ({more:,} more rows not shown)" if more else "")
    )
    ax.set_title(headline if has_columns else f"{query}\n{headline}")
