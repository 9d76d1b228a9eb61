"""Register metrics, and turn whatever a user gives as `metric` into a fresh `Metric`."""

import pickle
import sys
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from difflib import get_close_matches
from importlib import import_module
from importlib.metadata import entry_points
from typing import Any, NamedTuple, TypeVar

from knnkit.adapters import description_for, instantiate, is_metric_class, kinds_for, options_for
from knnkit.listing import MetricInfo, MetricList
from knnkit.metric import PROPERTIES, Metric
from knnkit.options import parse

Plugin = TypeVar("Plugin")

ENTRY_POINTS = "knnkit.metrics"


class Entry(NamedTuple):
    name: str
    plugin: Any
    properties: dict[str, bool]
    origin: str | None  # The module that registered it, or None if it is built in or installed.


class Unsent(NamedTuple):
    """Stands for an entry that cannot be pickled."""

    origin: str
    reason: str


_plugins: dict[str, Any] = {}
_entries: dict[tuple[str, int], Entry] = {}  # By name and the plugin's id.
_aliases: dict[str, str] = {}
_received: dict[str, bytes | Unsent] = {}  # Pickled entries from another process.


def register_metric(
    name: str,
    *,
    aliases: Iterable[str] = (),
    replace: bool = False,
    symmetric: bool | None = None,
    zero_on_identical: bool | None = None,
    triangle_inequality: bool | None = None,
) -> Callable[[Plugin], Plugin]:
    """A decorator that makes a function, a `Metric` or a compiled scorer usable by name.

    The last three arguments declare properties, as the attributes of a `Metric` do. With
    `triangle_inequality=True`, search skips the rows that it can prove to be too far.

    >>> @register_metric("length_gap", replace=True)
    ... def length_gap(a, b):
    ...     return abs(len(a) - len(b))
    >>> from knnkit import distance
    >>> distance("Rome", "London", "length_gap")
    2.0
    """
    spellings = [name, *([aliases] if isinstance(aliases, str) else aliases)]
    for each in spellings:
        if not isinstance(each, str) or not each.isidentifier() or each == "auto":
            raise ValueError(
                f"{each!r} cannot name a metric. Use letters, digits and underscores, as in "
                '@register_metric("length_gap").'
            )
    declared = zip(PROPERTIES, (symmetric, zero_on_identical, triangle_inequality), strict=True)
    properties = {each: value for each, value in declared if value is not None}
    for each, value in properties.items():
        if value not in (True, False):
            raise TypeError(f"{each}={value!r} is not valid. Give True or False.")

    origin = sys._getframe(1).f_globals.get("__name__", "__main__")

    def register(plugin: Any) -> Any:
        _load_built_ins()
        for each in spellings:
            if not replace and (each in _plugins or each in _aliases):
                raise ValueError(
                    f"A metric named {each!r} is already registered. Choose another name, or "
                    "pass replace=True."
                )
        options_for(plugin, name)
        if is_metric_class(plugin) and plugin.name == plugin.__name__:
            plugin.name = name
        is_ours = is_metric_class(plugin) and plugin.__module__.startswith("knnkit.")
        is_built_in = is_ours and plugin.name == name and not replace
        _add(Entry(name, plugin, properties, None if is_built_in else origin))
        _aliases.pop(name, None)
        _aliases.update(dict.fromkeys(spellings[1:], name))
        for each in spellings:
            _received.pop(each, None)
        return plugin

    return register


def list_metrics() -> MetricList:
    """A mapping from each metric's name to its kinds of record, options and description.

    >>> list_metrics()["minkowski"].options
    {'p': 2, 'scale': None}
    """
    return MetricList(names(), _describe)


def make_metric(specification: Any, **options: Any) -> Metric:
    """An unfitted metric that shares no state with `specification`, with `options` set on it."""
    if isinstance(specification, Mapping):
        specification, options = "mixed", {"fields": dict(specification), **options}
    if isinstance(specification, str):
        name, written = parse(specification)
        for option in written.keys() & options.keys():
            if written[option] != options[option]:
                raise ValueError(
                    f"metric={specification!r} and {option}={options[option]!r} disagree. "
                    f"Give {option} in one place."
                )
        entry = find(name)
        metric = instantiate(entry.plugin, written | options, entry.name)
        metric.__dict__.update(entry.properties)
    else:
        metric = instantiate(specification, options)
    metric.check_options()
    return metric


def names() -> list[str]:
    """The registered and the installed metrics, without aliases. No plugin is imported."""
    _load_built_ins()
    installed = {point.name for point in entry_points(group=ENTRY_POINTS)}
    return sorted({*_plugins, *(installed - _aliases.keys())})


def entry_of(name: str) -> Entry:
    return _entries[name, id(_plugins[name])]


def registered_name(plugin: Any) -> str | None:
    return next((name for name, each in _plugins.items() if each is plugin), None)


def aliases_of(name: str) -> tuple[str, ...]:
    return tuple(alias for alias, target in _aliases.items() if target == name)


def find(name: str) -> Entry:
    _load_built_ins()
    if name in _received:
        return _unpack(name, _received[name])
    name = _aliases.get(name, name)
    if name not in _plugins:
        _load_installed(name)
    return entry_of(_aliases.get(name, name))


def built_in(name: str) -> Any:
    """The class of a built-in metric, or None if there is none or it has been replaced."""
    _load_built_ins()
    return _plugins[name] if name in _plugins and not entry_of(name).origin else None


def _add(entry: Entry) -> None:
    _entries[entry.name, id(entry.plugin)] = entry
    _plugins[entry.name] = entry.plugin


def _describe(name: str) -> MetricInfo:
    try:
        plugin = find(name).plugin
    except ValueError as error:
        return MetricInfo(name, (), {}, " ".join(str(error).split()), ())
    options = dict(options_for(plugin, name).defaults)
    return MetricInfo(name, kinds_for(plugin), options, description_for(plugin), aliases_of(name))


def _load_installed(name: str) -> None:
    points = {point.value: point for point in entry_points(group=ENTRY_POINTS, name=name)}
    if not points:
        known = names()
        near = get_close_matches(name.lower(), [*known, *_aliases])
        suggestion = f" Did you mean {' or '.join(map(repr, near))}?" if near else ""
        raise ValueError(
            f"Unknown metric {name!r}.{suggestion} The registered metrics are: {', '.join(known)}."
        )
    if len(points) > 1:
        raise ValueError(
            f"Several packages offer the metric {name!r}: {', '.join(sorted(points))}. Uninstall "
            "all but one, or choose one with register_metric."
        )
    (point,) = points.values()
    try:
        plugin = point.load()
        if name not in _plugins and name not in _aliases:  # Its module may have registered it.
            options_for(plugin, name)
            _add(Entry(name, plugin, {}, None))
    except (Exception, SystemExit) as error:
        raise ValueError(
            f"The metric {name!r} cannot be loaded from {point.value} ({type(error).__name__}: "
            f"{error}). Repair or uninstall its package."
        ) from error


def _unpack(name: str, packed: bytes | Unsent) -> Entry:
    """The entry that another process has sent, or failing that, what its module registers."""
    if isinstance(packed, bytes):
        return pickle.loads(packed)
    with suppress(ImportError):
        import_module(packed.origin)
    name = _aliases.get(name, name)
    if name not in _plugins or entry_of(name).origin != packed.origin:
        raise ValueError(
            f"The metric {name!r} was registered by {packed.origin} in another process, and could "
            f"not be sent here ({packed.reason}). Register it in a module that can be imported."
        )
    return entry_of(name)


def _load_built_ins() -> None:
    import_module("knnkit.metrics")
