"""Exact k-nearest-neighbour search, classification and regression, under any metric."""

from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from knnkit import dask as dask
    from knnkit import datasets as datasets
    from knnkit import metrics as metrics
    from knnkit import plots as plots
    from knnkit import testing as testing
    from knnkit.comparison import compare
    from knnkit.distances import distance, pairwise
    from knnkit.matching import match
    from knnkit.metric import Metric
    from knnkit.neighbors import Neighbors
    from knnkit.registry import list_metrics, register_metric
    from knnkit.saving.models import load
    from knnkit.strategies import Strategy

__version__ = "0.2.0"
__all__ = [
    "Metric",
    "Neighbors",
    "Strategy",
    "compare",
    "distance",
    "get_include",
    "list_metrics",
    "load",
    "match",
    "pairwise",
    "register_metric",
]

# Loaded on first use, because scikit-learn takes about a second to import.
_MODULES = {
    "Metric": "metric",
    "Neighbors": "neighbors",
    "Strategy": "strategies",
    "compare": "comparison",
    "distance": "distances",
    "list_metrics": "registry",
    "load": "saving.models",
    "match": "matching",
    "pairwise": "distances",
    "register_metric": "registry",
}
_PACKAGES = ("datasets", "metrics", "plots", "testing")


def get_include() -> str:
    """The folder to put on Cython's `include_path`, for a plugin that cimports knnkit."""
    return str(Path(__file__).parent.parent)


def _load(name: str) -> Any:
    if name in _PACKAGES or name == "dask":  # `dir` leaves it out, because it needs its extra.
        return import_module(f"knnkit.{name}")
    if name not in _MODULES:
        raise AttributeError(f"module 'knnkit' has no attribute {name!r}")
    globals()[name] = value = getattr(import_module(f"knnkit.{_MODULES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return [*__all__, *_PACKAGES]


if not TYPE_CHECKING:  # A type checker would take any misspelt name for valid.
    __getattr__ = _load

if find_spec("knnkit.metrics") is None:  # Only installing puts metrics/ inside the package.
    import_module("knnkit.checkout").use_installed_copy()
