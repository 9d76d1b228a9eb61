"""The settings to try, in the order that breaks ties: metric, scale, k, weights."""

from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from knnkit import limits, parameters
from knnkit.auto import metric_for
from knnkit.metric import Metric
from knnkit.seats import Seating

DEFAULT_SCALES = (None, "standard")


class Space(NamedTuple):
    """A metric and a scale: what needs a search of its own. Names tell the metrics apart."""

    name: str
    metric: Any
    scale: str | None


class Candidate(NamedTuple):
    space: Space
    seating: Seating

    @property
    def params(self) -> dict[str, Any]:
        return {
            "metric": self.space.metric,
            "scale": self.space.scale,
            "n_neighbors": self.seating.k,
            "weights": self.seating.weights,
        }


def list_spaces(X: Any, metrics: Any, scale: Any) -> list[Space]:
    """A scale applies to the metrics that have that option, and have not set it."""
    metrics = _choices("metrics", metrics)
    scales = DEFAULT_SCALES if scale is None else _choices("scale", scale)
    spaces, seen = [], Counter[str]()
    for specification in metrics:
        name = name_of(specification)
        seen[name] += 1
        name += f" ({seen[name]})" if seen[name] > 1 else ""
        takes_scale = metric_for(X, specification).get_params(deep=False).get("scale", "") is None
        spaces += [Space(name, specification, each) for each in (scales if takes_scale else [None])]
    if scale is not None and None not in scales and not any(space.scale for space in spaces):
        raise ValueError(
            f"scale={scale!r} applies to none of these metrics. Leave it out, or add a metric on "
            'vectors, such as "euclidean".'
        )
    for space in spaces:
        if space.scale is not None:
            metric_for(X, space.metric, scale=space.scale)
    return spaces


def list_seatings(
    n_neighbors: Any, weights: Any, largest_k: int
) -> tuple[list[Seating], list[str]]:
    """Each k that every fold has the rows for, with each weighting; and a note of the other k."""
    ks, weightings = _choices("n_neighbors", n_neighbors), _choices("weights", weights)
    for k in ks:
        if k is None:
            raise ValueError("n_neighbors=None is not valid here. Give whole numbers of 1 or more.")
        parameters.check(n_neighbors=k)
    for weighting in weightings:
        parameters.check(weights=weighting)
    if min(ks) > largest_k:
        raise ValueError(
            f"The smallest n_neighbors is {min(ks)}, but a fold stores only {largest_k} rows. "
            "Lower n_neighbors, or pass more rows."
        )
    seatings = [Seating(int(k), True, each) for k in ks if k <= largest_k for each in weightings]
    note = f"Values of k above {largest_k} were skipped: a search has no more rows to choose from."
    return seatings, [note] if max(ks) > largest_k else []


def name_of(value: Any) -> str:
    """What a table calls a metric or a weighting."""
    return value if isinstance(value, str) else source_of(value)


def source_of(value: Any) -> str:
    """A parameter's value as it would be written in Python."""
    if isinstance(value, Mapping):
        pairs = (f"{key!r}: {source_of(item)}" for key, item in value.items())
        return "{" + ", ".join(pairs) + "}"
    if callable(value) and not isinstance(value, Metric):
        return getattr(value, "__name__", type(value).__name__)
    return " ".join(line.strip() for line in repr(value).splitlines())


def _choices(name: str, given: Any) -> list[Any]:
    """One value stands for a list of it."""
    is_one = isinstance(given, str | Mapping) or not isinstance(given, Iterable)
    choices = [given] if is_one else limits.listed(given, name)
    if not choices:
        raise ValueError(f"{name} is empty. Give at least one value to try.")
    return choices
