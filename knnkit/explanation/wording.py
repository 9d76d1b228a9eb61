"""The sentences of an explanation."""

from typing import Any, NamedTuple

import numpy as np

from knnkit._tally import DRAW_TOLERANCE
from knnkit.display import counted, listed, plain, rounded
from knnkit.seats import Seating
from knnkit.strategies import Mean, Median, Neighborhoods, Strategy, Vote
from knnkit.targets import Target

MOST_CLASSES = 8


class Tally(NamedTuple):
    votes: dict[Any, float]
    most_seats: float  # That any one class has.


def tally(target: Target, rows: Neighborhoods) -> Tally:
    """The targets of `rows` are row numbers."""
    assert target.classes is not None
    voted, places = np.unique(target.values[rows.targets], return_inverse=True)
    totals = np.bincount(places, rows.weights)
    order = np.argsort(-totals, kind="stable")
    votes = dict(zip(target.classes[voted[order]].tolist(), totals[order].tolist(), strict=True))
    return Tally(votes, np.bincount(places, rows.seats).max(initial=0))


def setting(metric: str, seating: Seating, radius: float | None) -> str:
    parts = [metric]
    parts += [] if seating.k is None else [f"k = {seating.k}"]
    parts += [] if radius is None else [f"radius {rounded(radius)}"]
    if seating.weights != "uniform":
        parts.append(f"weighted by {getattr(seating.weights, '__name__', seating.weights)}")
    return ", ".join(parts)


def nobody(radius: float | None, has_fallback: bool) -> str:
    reach = "" if radius is None else f" within the radius of {rounded(radius)}"
    return f"No row{reach} counts{', so this is the fallback' if has_fallback else ''}."


def seats(seated: Neighborhoods, weighed: Neighborhoods) -> list[str]:
    """Which rows share seats, and which have a seat but no weight."""
    sentences, last = [], seated.distances[-1]
    if seated.seats[-1] < 1 and weighed.distances[-1] == last:
        shared = seated.seats[seated.distances == last]
        n_seats = round(shared.sum())
        sentences.append(
            f"{len(shared):,} rows tie at distance {rounded(last)} and share "
            f"{'the last seat' if n_seats == 1 else f'{n_seats:,} seats'}, "
            f"{rounded(shared[0])} each."
        )
    if n_weightless := len(seated.seats) - len(weighed.seats):
        others = counted(n_weightless, "other neighbour")
        if last > 0 and not weighed.distances.any():
            sentences.append(f"Exact matches alone count, which leaves out {others}.")
        else:
            sentences.append(f"Not listed: {others} with no weight.")
    return sentences


def votes(tally: Tally) -> str:
    whole = sum(tally.votes.values())
    parts = [
        f"{plain(label, 40)} {rounded(weight)} ({weight / whole:.0%})"
        for label, weight in list(tally.votes.items())[:MOST_CLASSES]
    ]
    more = len(tally.votes) - len(parts)
    return f"Votes: {', '.join(parts) or 'none'}{f', and {more:,} more' if more else ''}."


def draw(tally: Tally, winner: Any, strategy: Strategy | None) -> list[str]:
    most = max(tally.votes.values(), default=0)
    drawn = [label for label, total in tally.votes.items() if total >= most * (1 - DRAW_TOLERANCE)]
    if len(drawn) < 2 or type(strategy) is not Vote:
        return []
    reason = "it comes first in classes_"
    if tally.most_seats <= 1 + DRAW_TOLERANCE:
        reason = "no class has more than one seat, and none of these has a nearer row"
    return [f"It is a draw between {listed(drawn)}. {plain(winner, 40)} wins because {reason}."]


def average(strategy: Strategy, weights: np.ndarray, prediction: Any) -> str:
    names: dict[type, str] = {Mean: "mean", Median: "median"}
    rows = counted(len(weights), "row")
    if type(strategy) not in names:
        return f"From {rows}, {type(strategy).__name__} gives {plain(prediction, 200)}."
    weighted = "" if (weights == weights[0]).all() else "weighted "
    return f"The {weighted}{names[type(strategy)]} of {rows} is {plain(prediction, 200)}."
