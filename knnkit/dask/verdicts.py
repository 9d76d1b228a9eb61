"""From merged findings to predictions, through the seats and strategies of a single machine."""

from typing import Any

import numpy as np

from knnkit.dask.merging import Finding
from knnkit.predictor import Answers, Decide, Predictor, answer
from knnkit.seats import Seating
from knnkit.strategies import Strategy
from knnkit.targets import Target


class Judge(Predictor):
    """A predictor with classes but no rows. In place of a request it takes its own `decide`s."""

    def __init__(self, strategy: Strategy, targets: list[Target]) -> None:
        self.strategy, self.targets = strategy, targets

    def decide(self, finding: Finding, seating: Seating, in_shares: bool) -> list[Answers]:
        """Each column's answers for a block of queries: predictions, or each class's share."""
        decide = self.predict_proba_batch if in_shares else self.predict_batch
        return [
            answer(decide, seating.weigh(seating.seat(entries), target), target)
            for entries, target in zip(finding, self.targets, strict=True)
        ]

    def answers(self, request: Any, seating: Seating, decide: Decide) -> list[Answers]:
        return request  # type: ignore[no-any-return]

    def conclude(
        self, answers: Any, seating: Seating, fallbacks: list[Any], in_shares: bool
    ) -> list[np.ndarray]:
        """Labels in place of their numbers, and the fallback where no row counts."""
        return (self.predict_proba if in_shares else self.predict)(answers, seating, fallbacks)
