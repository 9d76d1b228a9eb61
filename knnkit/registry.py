"""Register metrics, and turn whatever a user gives as `metric` into a fresh `Metric`."""

import ast
import inspect
from collections.abc import Callable, Iterable, Mapping
from copy import deepcopy
from difflib import get_close_matches
from functools import cache
from importlib import import_module
from typing import Any, TypeVar

from knnkit.metric import FunctionMetric, Metric

Plugin = TypeVar("Plugin", bound=Callable[..., Any])

LONGEST_SPECIFICATION = 1000

_plugins: dict[str, Callable[..., Any]] = {}
_aliases: dict[str, str] = {}


def register_metric(
    name: str, *, aliases: Iterable[str] = (), replace: bool = False
) -> Callable[[Plugin], Plugin]:
    """A decorator that makes a function of two records, or a `Metric` class, usable by name.

    >>> @register_metric("length_gap", replace=True)
    ... def length_gap(a, b):
    ...     return abs(len(a) - len(b))
    >>> from knnkit import distance
    >>> distance("Rome", "London", "length_gap")
    2.0
    """
    names = [name, *aliases]
    for each in names:
        if not isinstance(each, str) or not each.isidentifier() or each == "auto":
            raise ValueError(
                f"{each!r} cannot name a metric. Use letters, digits and underscores, as in "
                '@register_metric("length_gap").'
            )

    def register(plugin: Plugin) -> Plugin:
        _load_built_ins()
        for each in names:
            if not replace and (each in _plugins or each in _aliases):
                raise ValueError(
                    f"A metric named {each!r} is already registered. Choose another name, or "
                    "pass replace=True."
                )
        if not _is_metric_class(plugin):
            _check_function(plugin, name)
        elif plugin.name == plugin.__name__:  # type: ignore[attr-defined]
            plugin.name = name  # type: ignore[attr-defined]
        _plugins[name] = plugin
        _aliases.pop(name, None)
        _aliases.update(dict.fromkeys(names[1:], name))
        return plugin

    return register


def list_metrics() -> list[str]:
    """The names of the registered metrics, without their aliases."""
    _load_built_ins()
    return sorted(_plugins)


def make_metric(specification: Any, **options: Any) -> Metric:
    """An unfitted metric that shares no state with `specification`, with `options` set on it."""
    if isinstance(specification, str):
        name, written = _parse(specification)
        metric = _by_name(name)
        for option in written.keys() & options.keys():
            if written[option] != options[option]:
                raise ValueError(
                    f"metric={specification!r} and {option}={options[option]!r} disagree. "
                    f"Give {option} in one place."
                )
        options = written | options
    elif isinstance(specification, Mapping):
        metric, options = _by_name("mixed"), {"fields": dict(specification), **options}
    elif isinstance(specification, Metric):
        metric = deepcopy(specification)
    elif callable(specification):
        name = getattr(specification, "__name__", type(specification).__name__)
        if not _is_metric_class(specification):
            _check_function(specification, name)
        metric = _instantiate(specification, name)
    else:
        raise TypeError(
            f"metric={specification!r} is not a metric. Give a name such as 'levenshtein', a "
            "Metric, a function of two records, or a dict from column to metric."
        )
    known = _options_of(type(metric)) if options else ()
    for option, value in options.items():
        if option not in known:
            remedy = f"Its options are: {', '.join(known)}" if known else "It has no options"
            raise ValueError(
                f"The metric {metric.name} has no option {option!r}. {remedy}. Leave {option} "
                "out, or choose a metric that takes it."
            )
        setattr(metric, option, value)
    metric.check_options()
    return metric


def _by_name(name: str) -> Metric:
    _load_built_ins()
    name = _aliases.get(name, name)
    if name not in _plugins:
        near = get_close_matches(name.lower(), [*_plugins, *_aliases])
        suggestion = f" Did you mean {' or '.join(map(repr, near))}?" if near else ""
        raise ValueError(
            f"Unknown metric {name!r}.{suggestion} The registered metrics are: "
            f"{', '.join(list_metrics())}."
        )
    metric = _instantiate(_plugins[name], name)
    metric.name = name
    return metric


def _instantiate(plugin: Callable[..., Any], name: str) -> Metric:
    return plugin() if _is_metric_class(plugin) else FunctionMetric(plugin, name)


def _parse(text: str) -> tuple[str, dict[str, Any]]:
    """Split "minkowski(p=3)" into a name and options. Nothing in it is evaluated."""
    if "(" not in text:
        return text.strip(), {}
    try:
        if len(text) > LONGEST_SPECIFICATION:
            raise ValueError
        match ast.parse(text.strip(), mode="eval").body:
            case ast.Call(func=ast.Name(id=name), args=[], keywords=keywords):
                options = {word.arg: _literal(word.value) for word in keywords if word.arg}
                if len(options) == len(keywords):
                    return name, options
        raise ValueError
    except (SyntaxError, ValueError, TypeError, RecursionError, MemoryError):
        raise ValueError(
            f"Cannot read metric={text[:100]!r}. Write a name and plain values for its options, "
            "as in 'minkowski(p=3)'."
        ) from None


def _literal(node: ast.expr) -> Any:
    return (
        float("inf") if isinstance(node, ast.Name) and node.id == "inf" else ast.literal_eval(node)
    )


@cache
def _options_of(metric_class: type[Metric]) -> tuple[str, ...]:
    return () if metric_class is FunctionMetric else tuple(metric_class._get_param_names())


def _is_metric_class(plugin: Any) -> bool:
    return isinstance(plugin, type) and issubclass(plugin, Metric)


def _check_function(function: Any, name: str) -> None:
    try:
        inspect.signature(function).bind(None, None)
    except ValueError:
        pass  # Compiled functions may have no signature.
    except TypeError:
        raise TypeError(
            f"The metric {name} cannot be called with two records. Give a function f(a, b) or a "
            "subclass of knnkit.Metric."
        ) from None


def _load_built_ins() -> None:
    import_module("knnkit.metrics")
