"""A fitted metric in plain values: its registered name, its options and what it has learnt.

A metric needs to do nothing for this: once loaded, it is fitted again on the saved rows. One
whose `fit` is slow or random, or that settles something in `read`, defines these methods:

- `learnt()` returns a dict of plain values and arrays.
- `restore(learnt, records)` takes them back, and raises ValueError if they do not fit the records.
- `refit(X, y)`, if `restore` leaves something to be derived, is called in place of `fit`.
"""

from collections.abc import Callable, Set
from copy import copy
from functools import partial
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from knnkit.adapters import options_for
from knnkit.metric import Adapter, FunctionMetric, Metric
from knnkit.records import Objects, Records, SparseVectors, Vectors
from knnkit.records.fields import Fields
from knnkit.records.series import Series
from knnkit.registry import find, make_metric, registered_name


class UnknownMetric(ValueError):
    """A name that no registered metric has."""


def registered_plugin(name: str) -> Any:
    if not name.isidentifier():
        raise ValueError(f"{name!r} is not the name of a metric")
    try:
        return find(name).plugin
    except ValueError as error:
        raise UnknownMetric(
            f"It needs the metric {name!r}. Install or import the plugin that registers that "
            f"name, and load again. ({error})"
        ) from error


def identify(metric: Metric) -> dict[str, Any]:
    """The name and options from which `instantiate` makes the same metric, unfitted."""
    given = metric.get_params(deep=False)
    for name in filter(None, [metric.name, registered_name(_origin(metric))]):
        try:
            # A function that was registered as part of the metric comes back with it.
            defaults = options_for(registered_plugin(name), name).defaults
            options = {k: v for k, v in given.items() if not (callable(v) and v is defaults.get(k))}
            twin = make_metric(name, **options)
        except (ValueError, TypeError):
            continue
        if _is_same(twin, metric) or _is_field_variant(metric, twin):
            _check_options_are_seen(metric, twin, defaults.keys() - given.keys())
            return {"name": name, "options": options}
    raise ValueError(
        f"the metric {metric.name} is not registered, and a file holds only a metric's name and "
        'options. Register it with knnkit.register_metric("name"), and save again.'
    )


def instantiate(identity: dict[str, Any]) -> Metric:
    registered_plugin(identity["name"])
    return make_metric(identity["name"], **identity["options"])


def describe(metric: Any) -> dict[str, Any]:
    return identify(metric) | {"learnt": metric.learnt() if hasattr(metric, "learnt") else {}}


def revive(description: dict[str, Any], records: Records | None, as_field: bool = False) -> Metric:
    """The described metric as it was after reading these records. `finisher` does the rest."""
    metric: Any = instantiate(description)
    metric = metric.as_field() if as_field else metric
    if records is not None:
        if not _takes(metric, records):
            raise ValueError(f"the metric {metric.name} does not take its kind of records")
        if hasattr(metric, "restore"):
            metric.restore(description["learnt"], records)
    return metric  # type: ignore[no-any-return]


def finisher(metric: Any) -> Callable[..., Any] | None:
    """What a revived metric must still be given the rows through, if anything."""
    return getattr(metric, "refit", None) if covers_fit(metric, "restore") else fitter(metric)


def fitter(metric: Metric) -> Callable[..., Any] | None:
    """The metric's `fit`, unless it learns nothing."""
    return None if type(metric).fit is Metric.fit else metric.fit


def covers_fit(metric: Metric, method: str) -> bool:
    """Whether the method speaks for all that `fit` learns. A subclass's `fit` may learn more."""
    for ancestor in type(metric).__mro__:
        if method in vars(ancestor) or "fit" in vars(ancestor):
            return method in vars(ancestor)
    return False


def _origin(metric: Metric) -> Any:
    return metric.function if isinstance(metric, Adapter) else type(metric)


def _is_same(one: Metric, other: Metric) -> bool:
    a, b = _origin(one), _origin(other)
    if isinstance(a, partial) and isinstance(b, partial):  # An adapter may wrap its plugin anew.
        parts = [[f.func, *f.args, *f.keywords.values()] for f in (a, b)]
        return [*a.keywords] == [*b.keywords] and [*map(id, parts[0])] == [*map(id, parts[1])]
    return a is b


def _is_field_variant(metric: Metric, twin: Metric) -> bool:
    try:
        return _is_same(twin.as_field(), metric)
    except ValueError:
        return False


def _check_options_are_seen(metric: Metric, twin: Metric, unseen: Set[str]) -> None:
    """An option that is kept under another name is lost, unless it has its default value."""
    if unseen and not isinstance(metric, Adapter):
        for attribute, value in vars(twin).items():
            if attribute != "name" and not np.array_equal(value, getattr(metric, attribute, ())):
                raise ValueError(
                    f"the metric {metric.name} does not keep its option {min(unseen)!r} under that "
                    f"name. Set self.{min(unseen)} in its __init__."
                )


def _takes(metric: Metric, records: Records) -> bool:
    """Rules out the records that a metric would misread. Others lack what it looks for."""
    # A metric on vectors may insist on some width, or on dense rows, and does so in `read`.
    if isinstance(records, Vectors):
        return isinstance(copy(metric).read(records.values[:1]), Vectors)
    if isinstance(records, SparseVectors):
        return isinstance(copy(metric).read(csr_array((1, records.width))), SparseVectors)
    if isinstance(records, Series):
        return isinstance(copy(metric).read(records.take(slice(0, 1)).to_python()), Series)
    if type(metric).read in (Metric.read, FunctionMetric.read):
        return isinstance(records, Objects)
    return hasattr(metric, "restore") or not isinstance(records, Fields)
