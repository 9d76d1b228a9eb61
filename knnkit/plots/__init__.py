"""Pictures, drawn with Matplotlib: the extra `plot`. Each takes an Axes and returns it.

The others are methods of what `compare` and `Neighbors.explain` return.
"""

from knnkit.plots.regions import decision_regions

__all__ = ["decision_regions"]
