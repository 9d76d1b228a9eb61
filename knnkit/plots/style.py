"""What the pictures share."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from knnkit import extras
from knnkit.display import plain

if TYPE_CHECKING:
    from matplotlib.axes import Axes

INK = "#222222"
MOST_LEGEND_CLASSES = 10


def axes(ax: "Axes | None", size: tuple[float, float] | None = None) -> "Axes":
    """The given Axes, or those of a new figure."""
    if ax is None:
        pyplot = extras.require("matplotlib.pyplot", "plot", "Plotting")
        ax = pyplot.subplots(figsize=size, layout="constrained")[1]
    return ax


def label(value: Any, limit: int = 30) -> str:
    """Text that Matplotlib will not take for mathematics."""
    return plain(value, limit).replace("$", r"\$")


def class_colors(n_classes: int) -> np.ndarray:
    """A line of red, green, blue and alpha for each class."""
    from matplotlib import colormaps

    if n_classes <= 20:
        return np.asarray(colormaps["tab10" if n_classes <= 10 else "tab20"](np.arange(n_classes)))
    # Steps of the golden ratio keep classes that are next in order far apart in hue.
    return np.asarray(colormaps["turbo"](np.arange(n_classes) * 0.618034 % 1))


def legend(
    ax: "Axes", names: Sequence[Any], colors: Any, others: Sequence[Any] = (), **options: Any
) -> None:
    """A dot for each class, and then other artists under their own labels."""
    from matplotlib.lines import Line2D

    pairs = list(zip(names, colors, strict=True))[:MOST_LEGEND_CLASSES]
    dots = [Line2D([], [], marker="o", linestyle="", color=color) for _, color in pairs]
    texts = [label(name) for name, _ in pairs] + [artist.get_label() for artist in others]
    if texts:
        ax.legend([*dots, *others], texts, fontsize="small", **options)


def column_names(names: Sequence[Any] | None) -> list[str]:
    """Of the two columns on the axes."""
    return ["column 0", "column 1"] if names is None else [label(name, 50) for name in names]
