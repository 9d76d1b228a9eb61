"""Stored rows as points on a plane."""

from typing import Any

import numpy as np

from knnkit.explanation.evidence import stored_rows
from knnkit.plots.style import class_colors
from knnkit.store import Store
from knnkit.targets import Target

MOST_POINTS = 3000


def sample_rows(n_rows: int) -> np.ndarray:
    """Shuffled, so that no class is drawn over all the others."""
    return np.random.default_rng(0).choice(n_rows, min(n_rows, MOST_POINTS), replace=False)


def coordinates(store: Store, rows: np.ndarray) -> np.ndarray:
    return np.asarray(stored_rows(store, rows).to_python(), np.float64)


def coloring(target: Target | None, rows: np.ndarray) -> dict[str, Any]:
    """The arguments of `scatter` that colour the rows by their class or amount."""
    if target is not None and target.classes is not None:
        return {"c": class_colors(len(target.classes))[target.values[rows]]}
    if target is not None and target.values.dtype.kind in "iuf":
        low, high = target.values.min(), target.values.max()
        return {"c": target.values[rows], "cmap": "viridis", "vmin": low, "vmax": high}
    return {"color": "C0"}
