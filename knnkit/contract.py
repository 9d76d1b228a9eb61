"""Check what a plugin's methods return, because compiled code trusts it.

Built-in metrics are left as they are, and so pay nothing for this.
"""

from collections.abc import Callable
from functools import wraps
from inspect import getattr_static, isfunction
from math import inf
from numbers import Real
from typing import Any

import numpy as np

from knnkit._core import Index, Scorer
from knnkit.records import Records, SparseVectors, Strings, Vectors
from knnkit.records.cells import show
from knnkit.saving.checks import offsets_into, require, shaped, within

# Takes the metric, the result and the call's arguments, and says what is wanted if it is wrong.
Check = Callable[..., str | None]


def is_built_in(code: Any) -> bool:
    return str(getattr(code, "__module__", "")).startswith("knnkit.")


def guard(plugin: type) -> None:
    """Make the methods that the class has brought raise TypeError if their result is wrong."""
    for name, check in _CHECKS.items():
        method = getattr_static(plugin, name)
        if isfunction(method) and not is_built_in(method) and not hasattr(method, "is_guarded"):
            setattr(plugin, name, _guarded(name, method, check))


def _guarded(name: str, method: Callable[..., Any], check: Check) -> Callable[..., Any]:
    @wraps(method)
    def guarded(metric: Any, *arguments: Any, **keywords: Any) -> Any:
        result = method(metric, *arguments, **keywords)
        if wanted := check(metric, result, *arguments, *keywords.values()):
            shown = type(result).__name__ if isinstance(result, Records | Index) else show(result)
            raise TypeError(
                f"The method {name} of the metric {metric.name} returned {shown}. Return {wanted}."
            )
        return result

    guarded.is_guarded = True  # type: ignore[attr-defined]
    return guarded


def _records(metric: Any, result: Any, *_: Any) -> str | None:
    if not isinstance(result, Records):
        return "one of the types in knnkit.records, as their method read makes them"
    if _has_built_in_kernel(metric):
        try:
            _check_layout(result)
        except ValueError as fault:
            return f"records as {type(result).__name__}.read makes them: in these, {fault}"
    return None


def _has_built_in_kernel(metric: Any) -> bool:
    """A plugin's own scorer may keep what it likes in its records."""
    return str(getattr(metric.scorer, "__module__", "")).startswith("knnkit.metrics.")


def _check_layout(records: Records) -> None:
    if isinstance(records, Vectors):
        within(shaped(records.values, "values", "f4 f8", None, None), "values")
        require(records.n_columns, "there are no columns")
    elif isinstance(records, SparseVectors):
        values = within(shaped(records.values, "values", "f4 f8", None), "values")
        columns = shaped(records.columns, "columns", "i4 i8", len(values))
        within(columns, "columns", 0, records.width - 1)
        offsets_into(records.offsets, values)
    elif isinstance(records, Strings):
        offsets_into(records.offsets, shaped(records.letters, "letters", "u1 u2 u4", None))


def _encoded(metric: Any, result: Any, records: Records, stored: Any = None, *_: Any) -> str | None:
    if wanted := _records(metric, result):
        return wanted
    if len(result) != len(records):
        return f"one record for each of the {len(records)} that it is given"
    if isinstance(result, Vectors | SparseVectors) and _has_built_in_kernel(metric):
        is_alike = stored is None or result.n_columns == stored.n_columns
        return None if is_alike else f"queries with the {stored.n_columns} columns of the rows"
    return None


def _scorer(metric: Any, result: Any, *_: Any) -> str | None:
    return None if isinstance(result, Scorer) else "a Kernel, or another Scorer"


def _index(metric: Any, result: Any, rows: Records, *_: Any) -> str | None:
    if isinstance(result, Index) and result.n_rows == len(rows) and 0 <= result.cost < inf:
        return None
    return f"an Index of the {len(rows)} rows, with a finite cost of zero or more"


def _field(metric: Any, result: Any, *_: Any) -> str | None:
    from knnkit.metric import Metric  # It imports this module.

    return None if isinstance(result, Metric) else "a Metric"


def _span(metric: Any, result: Any, *_: Any) -> str | None:
    is_number = isinstance(result, Real | np.ndarray) and not getattr(result, "ndim", 0)
    return None if is_number and result >= 0 else "a distance of zero or more"


_CHECKS: dict[str, Check] = {
    "read": _records,
    "encode": _encoded,
    "left_out": _encoded,
    "scorer": _scorer,
    "index": _index,
    "as_field": _field,
    "span": _span,
}
