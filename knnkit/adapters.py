"""Make a `Metric` from any kind of plugin."""

import inspect
from copy import deepcopy
from functools import partial
from importlib import import_module
from types import ModuleType
from typing import Any

from knnkit import lowlevel
from knnkit.metric import PROPERTIES, Adapter, FunctionMetric, Metric
from knnkit.options import Options, keywords_of, options_of


def instantiate(plugin: Any, options: dict[str, Any], name: str | None = None) -> Metric:
    """A new metric. It keeps the plugin's own name unless it is given another."""
    shown = name or _name_of(plugin)
    known = options_for(plugin, shown)
    known.check(shown, options)
    if is_metric_class(plugin):
        metric: Metric = plugin(**options)
    elif isinstance(plugin, Metric):
        metric = deepcopy(plugin).set_params(**options)
    elif lowlevel.is_compiled(plugin):
        metric = lowlevel.LowLevelMetric(plugin, shown)
    elif _is_rapidfuzz(plugin):
        metric = _rapidfuzz().adapt(plugin, shown, options)
    else:
        metric = FunctionMetric(plugin, shown, options)
        for each in PROPERTIES:
            setattr(metric, each, getattr(plugin, each, False) is True)
    if name:
        metric.name = name
    return metric


def options_for(plugin: Any, name: str) -> Options:
    """The options that a plugin takes. Raises TypeError if it is no plugin."""
    if is_metric_class(plugin):
        return options_of(plugin)
    if isinstance(plugin, Adapter):
        known = options_for(plugin.function, name)
        return known._replace(defaults=known.defaults | plugin.options)
    if isinstance(plugin, Metric):
        return Options(plugin.get_params(deep=False))
    if lowlevel.is_compiled(plugin):
        lowlevel.capsule_of(plugin, name)
        return Options({})
    if _is_rapidfuzz(plugin):
        return _rapidfuzz().options_for(plugin)
    if not callable(plugin):
        raise TypeError(
            f"metric={plugin!r} is not a metric. Give a name such as 'levenshtein', a Metric, a "
            "function of two records, or a dict from column to metric."
        )
    try:
        return keywords_of(plugin, 2)
    except TypeError:
        raise TypeError(
            f"The metric {name} cannot be called with two records. Give a function f(a, b) or a "
            "subclass of knnkit.Metric."
        ) from None


def kinds_for(plugin: Any) -> tuple[str, ...]:
    if isinstance(plugin, Metric) or is_metric_class(plugin):
        return tuple(plugin.kinds)
    if lowlevel.is_compiled(plugin):
        return lowlevel.LowLevelMetric.kinds
    return ("strings",) if _is_rapidfuzz(plugin) else ()


def description_for(plugin: Any) -> str:
    """The first paragraph of the plugin's own docstring, on one line."""
    if lowlevel.is_compiled(plugin):
        return "A compiled function."
    text = inspect.cleandoc(unwrapped(plugin).__doc__ or "")
    return " ".join(text.partition("\n\n")[0].split())


def is_metric_class(plugin: Any) -> bool:
    return isinstance(plugin, type) and issubclass(plugin, Metric)


def unwrapped(plugin: Any) -> Any:
    return plugin.func if isinstance(plugin, partial) else plugin


def _name_of(plugin: Any) -> str:
    if isinstance(plugin, Metric) or is_metric_class(plugin):
        return str(plugin.name)
    function = getattr(plugin, "function", plugin) if lowlevel.is_compiled(plugin) else plugin
    return getattr(unwrapped(function), "__name__", type(unwrapped(plugin)).__name__)


def _is_rapidfuzz(plugin: Any) -> bool:
    function = unwrapped(plugin)
    # functools.wraps copies a scorer's attributes to a function that may compute anything.
    is_original = getattr(function, "_RF_OriginalScorer", function) is function
    is_scorer = hasattr(function, "_RF_Scorer") or hasattr(function, "_RF_ScorerPy")
    return is_scorer and is_original and not hasattr(function, "__wrapped__")


def _rapidfuzz() -> ModuleType:
    return import_module("knnkit.metrics.strings.scorers")
