"""Check the estimator's parameters, and say what to give instead."""

from numbers import Integral
from typing import Any

from knnkit.limits import MOST_THREADS
from knnkit.metric import is_number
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
