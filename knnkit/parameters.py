"""Check the estimator's parameters, and say what to give instead."""

from math import inf
from numbers import Integral
from typing import Any

from knnkit.limits import MOST_THREADS
from knnkit.metric import is_number
from knnkit.seats import Seating
from knnkit.strategies import find_strategy


def _is_whole(value: Any) -> bool:
    return isinstance(value, int | Integral) and not isinstance(value, bool)


def _is_one_of(value: Any, *choices: str) -> bool:
    return isinstance(value, str) and value in choices


_RULES = {
    "n_neighbors": (
        lambda k: k is None or (_is_whole(k) and k >= 1),
        "a whole number of 1 or more, or None together with a radius",
    ),
    "strategy": (
        lambda strategy: find_strategy(strategy) is not None,
        '"vote", "mean", "median" or an instance of knnkit.Strategy',
    ),
    "weights": (
        lambda weights: callable(weights) or _is_one_of(weights, "uniform", "distance"),
        '"uniform", "distance" or a function of an array of distances',
    ),
    "ties": (lambda ties: _is_one_of(ties, "share", "first"), '"share" or "first"'),
    "radius": (
        lambda radius: radius is None or (is_number(radius) and radius >= 0),
        "a distance of zero or more, or None",
    ),
    "algorithm": (
        lambda algorithm: _is_one_of(algorithm, "auto", "brute", "tree"),
        '"auto", "brute" or "tree"',
    ),
    "n_jobs": (
        lambda n: n is None or (_is_whole(n) and n != 0 and n <= MOST_THREADS),
        f"a number of threads up to {MOST_THREADS:,}, or None for every usable core",
    ),
    "mode": (
        lambda mode: _is_one_of(mode, "connectivity", "distance"),
        '"connectivity" or "distance"',
    ),
}


def check(**parameters: Any) -> None:
    for name, value in parameters.items():
        is_valid, expected = _RULES[name]
        if not is_valid(value):
            raise ValueError(f"{name}={value!r} is not valid. Give {expected}.")


def seating_of(model: Any) -> Seating:
    k, radius, ties, weights = model.n_neighbors, model.radius, model.ties, model.weights
    check(n_neighbors=k, radius=radius, ties=ties, weights=weights)
    if k is None and radius is None:
        raise ValueError("n_neighbors=None means every row within the radius. Give a radius.")
    return Seating(k and int(k), ties == "share", weights, inf if radius is None else float(radius))


def check_for_fit(model: Any) -> None:
    seating_of(model)
    check(strategy=model.strategy, algorithm=model.algorithm, n_jobs=model.n_jobs)


def metric_options(model: Any) -> dict[str, Any]:
    """The estimator's parameters that are really its metric's."""
    return {name: value for name in ("p", "scale") if (value := getattr(model, name)) is not None}


def chosen_k(model: Any, n_neighbors: Any) -> int:
    """For `kneighbors`."""
    k = model.n_neighbors if n_neighbors is None else n_neighbors
    if k is None:
        raise ValueError("n_neighbors is None. Pass one, or call radius_neighbors.")
    check(n_neighbors=k)
    return int(k)


def check_enough_rows(k: int | None, n_rows: int, leaves_one_out: bool) -> None:
    if k is not None and k > n_rows - leaves_one_out:
        others = f", which leaves {n_rows - 1} besides each row" if leaves_one_out else ""
        raise ValueError(
            f"n_neighbors = {k}, but the model stores n_samples_fit = {n_rows} rows{others}. "
            "Lower n_neighbors, or fit on more rows."
        )
