"""What `Neighbors.explain` returns."""

from typing import TYPE_CHECKING, Any

import numpy as np

from knnkit.display import Block, Shown, plain
from knnkit.explanation import wording
from knnkit.explanation.evidence import Evidence
from knnkit.explanation.table import neighbor_table

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from knnkit.neighbors import Neighbors


class Explanation(Shown):
    """The rows behind one prediction. It prints as a table of them, and then the tally.

    Attributes
    ----------
    prediction : object
        What `predict` gives. None if the model was fitted without y.
    indices, distances, weights : ndarray
        Of every row that counted, nearest first. A weight is the row's seats, times its share
        under `weights`, times its class weight unless y has several columns.
    seats : ndarray
        1 for each row, or less for those tied at the k-th place.
    votes : dict or None
        From label to total weight, heaviest first; a list of them if y has several columns.
        None unless the model classifies.
    """

    def __init__(self, model: "Neighbors", record: Any) -> None:
        self._evidence = evidence = Evidence(model, record)
        self._radius = model.radius
        self._strategy = model._task().strategy if evidence.targets else None
        self.prediction: Any = model.predict(evidence.batch)[0] if evidence.targets else None
        if isinstance(self.prediction, np.generic) and self.prediction.dtype.kind in "biufU":
            self.prediction = self.prediction.item()
        self.indices, self.distances = evidence.rows, evidence.counted.distances
        self.weights, self.seats = evidence.counted.weights, evidence.counted.seats
        self._tallies = [
            wording.tally(target, column)
            for target, column in zip(evidence.targets, evidence.columns, strict=True)
            if target.classes is not None
        ]
        votes = [tally.votes for tally in self._tallies]
        self.votes: Any = votes[0] if len(votes) == 1 else votes or None

    def blocks(self) -> list[Block]:
        evidence = self._evidence
        setting = wording.setting(evidence.store.metric.name, evidence.seating, self._radius)
        blocks: list[Block] = [f"{self._headline(200)} ({setting})"]
        if not len(self.indices):
            return [*blocks, wording.nobody(self._radius, has_fallback=bool(evidence.targets))]
        blocks += neighbor_table(evidence)
        sentences = wording.seats(evidence.seated, evidence.counted)
        if self._tallies:
            winners = self.prediction if np.ndim(self.prediction) else [self.prediction]
            for tally, winner in zip(self._tallies, winners, strict=True):
                blocks.append(wording.votes(tally))
                sentences += wording.draw(tally, winner, self._strategy)
        elif self._strategy is not None:
            blocks.append(wording.average(self._strategy, self.weights, self.prediction))
        return [*blocks, " ".join(sentences)] if sentences else blocks

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Draw the query and its neighbours among the stored points, or bars of their distances."""
        from knnkit.plots.neighbors import draw_neighbors

        return draw_neighbors(self._evidence, self._headline(30), ax)

    def _headline(self, limit: int) -> str:
        if self._strategy is None:
            return "Neighbours"
        return f"Prediction: {plain(self.prediction, limit)}"
