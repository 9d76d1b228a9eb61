"""A query and its neighbours."""

from typing import TYPE_CHECKING, Any

import numpy as np

from knnkit.display import rounded
from knnkit.explanation.cells import read_cells
from knnkit.explanation.evidence import Evidence, stored_rows
from knnkit.plots import points
from knnkit.plots.style import INK, axes, class_colors, column_names, label, legend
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
    query = evidence.query
    if isinstance(query, Vectors) and query.n_columns > 1:
        ax = axes(ax)
        _draw_points(evidence, target, ax)
        projected = f" ({query.n_columns:,} columns, projected)" * (query.n_columns > 2)
        ax.set_title(label(headline, 50) + projected)
    else:
        ax = axes(ax, (6.4, 1.6 + 0.26 * min(max(len(evidence.rows), 3), MOST_BARS)))
        _draw_bars(evidence, target, label(headline, 50), ax)
    return ax


def _draw_points(evidence: Evidence, target: Target | None, ax: "Axes") -> None:
    store, rows = evidence.store, evidence.rows[: points.MOST_POINTS]
    others = points.sample_rows(store.n_rows)
    stored, near = points.coordinates(store, others), points.coordinates(store, rows)
    query = evidence.query.to_python()
    is_flat = query.shape[1] == 2
    if is_flat:
        across, up = column_names(store.records.names)
    else:
        scales = getattr(store.metric, "scales_", None)
        stored, near, query = _project(scales, stored, near, query)
        across, up = "first principal component", "second principal component"
        ax.set_aspect("equal", adjustable="datalim")

    dots = ax.scatter(*stored.T, 14, alpha=0.4, linewidths=0, **points.coloring(target, others))
    for point in near[:MOST_LINES]:
        ax.plot(*np.transpose([query[0], point]), color=INK, linewidth=0.6, alpha=0.6, zorder=2)
    ax.scatter(*near.T, 46, edgecolors=INK, zorder=3, **points.coloring(target, rows))
    star = ax.scatter(*query.T, 170, INK, marker="*", edgecolors="white", zorder=4, label="query")
    if len(rows):
        (_draw_boundary if is_flat else _draw_circle)(evidence, query[0], near, ax)
    if target is not None and target.classes is not None:
        # The classes that voted come first, where there is no room for all.
        shown = list(dict.fromkeys([*target.values[rows].tolist(), *range(len(target.classes))]))
        shown = sorted(shown[:10])
        colors = class_colors(len(target.classes))[shown]
        legend(ax, target.classes[shown].tolist(), colors, [star])
    else:
        legend(ax, [], [], [star])
        if dots.get_array() is not None:
            ax.figure.colorbar(dots, ax=ax, label="target")
    ax.set(xlabel=across, ylabel=up)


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


def _draw_boundary(evidence: Evidence, query: np.ndarray, near: np.ndarray, ax: "Axes") -> None:
    """The metric's own circle: the points as far from the query as the last neighbour."""
    store, reach = evidence.store, evidence.counted.distances[-1]
    spans = np.ptp([ax.get_xlim(), ax.get_ylim()], axis=1)
    _zoom(ax, query, spans * np.max(np.abs(near - query) / spans))
    x, y, plane = points.grid(ax, RESOLUTION)
    distances = np.empty((1, len(plane)))
    try:
        rows = store.metric.encode(store.records.read_queries(plane), store.encoded)
        encoded = store.metric.encode(evidence.query, store.encoded)
        store.metric.scorer(encoded, rows).fill(distances)
    except ValueError:  # The view holds points that the metric refuses, as beyond the poles.
        return
    if distances.min() < reach < distances.max():
        ax.contour(
            x, y, distances.reshape(x.shape), [reach], colors=INK, linestyles="dashed", linewidths=1
        )


def _draw_circle(evidence: Evidence, query: np.ndarray, near: np.ndarray, ax: "Axes") -> None:
    """A circle around the neighbours. Projection brings other rows into it too."""
    from matplotlib.patches import Circle

    radius = np.linalg.norm(near - query, axis=1).max()
    ax.add_patch(Circle(tuple(query), radius, fill=False, color=INK, linestyle="--"))
    ax.autoscale_view()


def _zoom(ax: "Axes", query: np.ndarray, reach: np.ndarray) -> None:
    """Make room for the reach around the query, and close in on it if it would be a speck."""
    limits = np.array([ax.get_xlim(), ax.get_ylim()])
    if reach.all() and 2 * reach[0] < LEAST_SHARE * np.ptp(limits[0]):
        limits = np.column_stack([query - 4 * reach, query + 4 * reach])
    low, high = (
        np.minimum(limits[:, 0], query - 1.2 * reach),
        np.maximum(limits[:, 1], query + 1.2 * reach),
    )
    ax.set(xlim=(low[0], high[0]), ylim=(low[1], high[1]))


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
    ax.spines[["top", "right"]].set_visible(False)
    more = len(evidence.rows) - len(rows)
    ax.set_xlabel(
        f"{label(evidence.store.metric.name)} distance"
        + (f" ({more:,} more rows not shown)" if more else "")
    )
    ax.set_title(headline if has_columns else f"{query}\n{headline}")
