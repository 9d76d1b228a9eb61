"""Python values as JSON, and back with their types. {"$tag": content} is a value JSON lacks."""

import sys
from collections import Counter
from collections.abc import Callable
from datetime import date, datetime, time, timedelta, timezone, tzinfo
from decimal import Decimal
from fractions import Fraction
from math import isfinite
from numbers import Integral
from typing import Any, NamedTuple
from uuid import UUID
from zoneinfo import ZoneInfo

import numpy as np

from knnkit.learnt import identify, instantiate, registered_plugin
from knnkit.lowlevel import is_compiled
from knnkit.metric import Metric
from knnkit.records.cells import object_array, show
from knnkit.registry import registered_name
from knnkit.saving.archive import is_portable
from knnkit.saving.checks import Unavailable, listable, plausible

_AS_THEY_ARE = {str, int, bool, type(None)}


class Form(NamedTuple):
    """A type, the simpler value that stands for one of its instances, and the way back."""

    type: Any
    content_type: Any  # Or a list of them, for a list of parts.
    content: Callable[[Any], Any]
    value: Callable[[Any], Any]

    def takes(self, content: Any) -> bool:
        """Constructors take much else, and may read a file for it, or never finish."""
        types = self.content_type
        if not isinstance(types, list):
            return isinstance(content, types)
        is_as_long = isinstance(content, list) and len(content) == len(types)
        return is_as_long and all(map(isinstance, content, types))


def _clock(kind: Any) -> Form:
    return Form(
        kind,
        [str, tzinfo | None, int],
        lambda moment: [moment.replace(tzinfo=None).isoformat(), _zone(moment), moment.fold],
        lambda parts: kind.fromisoformat(parts[0]).replace(tzinfo=parts[1], fold=parts[2]),
    )


def _zone(moment: datetime | time) -> tzinfo | None:
    if moment.tzinfo is None or isinstance(moment.tzinfo, timezone | ZoneInfo):
        return moment.tzinfo
    return timezone(moment.utcoffset() or timedelta())  # Another library's zone.


def _pandas() -> Any:
    try:
        import pandas
    except ImportError:
        raise Unavailable("It holds values of pandas' own types. Install pandas.") from None
    return pandas


def _timestamp(parts: list[Any]) -> Any:
    moment, zone = _pandas().Timestamp(parts[0]), parts[1]
    return moment if zone is None else moment.tz_localize("UTC").tz_convert(zone)


def _dict(pairs: list[Any]) -> dict[Any, Any]:
    return {key: value for key, value in pairs}  # noqa: C416 (`dict` would list a long non-pair.)


FORMS = {
    "$float": Form(float, str, repr, float),
    "$complex": Form(complex, [float, float], lambda z: [z.real, z.imag], lambda p: complex(*p)),
    "$decimal": Form(Decimal, str, str, Decimal),
    "$fraction": Form(
        Fraction, [Integral, Integral], lambda q: [*q.as_integer_ratio()], lambda p: Fraction(*p)
    ),
    "$bytes": Form(bytes, str, bytes.hex, bytes.fromhex),
    "$uuid": Form(UUID, str, str, UUID),
    "$tuple": Form(tuple, list, list, tuple),
    "$set": Form(set, list, list, set),
    "$frozenset": Form(frozenset, list, list, frozenset),
    "$dict": Form(dict, list, lambda pairs: [[*pair] for pair in pairs.items()], _dict),
    "$counter": Form(Counter, dict, dict, Counter),
    "$date": Form(date, str, date.isoformat, date.fromisoformat),
    "$time": _clock(time),
    "$datetime": _clock(datetime),
    "$duration": Form(
        timedelta, [int] * 3, lambda t: [t.days, t.seconds, t.microseconds], lambda p: timedelta(*p)
    ),
    "$offset": Form(timezone, timedelta, lambda zone: zone.utcoffset(None), timezone),
    "$zone": Form(ZoneInfo, str, str, ZoneInfo),
    # These types are named, because pandas need not be installed.
    "$timestamp": Form(
        "Timestamp",
        [np.datetime64, tzinfo | None],
        lambda moment: [moment.to_datetime64(), _zone(moment)],
        _timestamp,
    ),
    "$timedelta": Form(
        "Timedelta", np.timedelta64, lambda t: t.to_timedelta64(), lambda t: _pandas().Timedelta(t)
    ),
    "$interval": Form(
        "Interval",
        [object, object, str],
        lambda interval: [interval.left, interval.right, interval.closed],
        lambda parts: _pandas().Interval(*parts),
    ),
}
_TAGS = {form.type: tag for tag, form in FORMS.items()}


class Packer:
    """Turns values into JSON, and gathers the arrays that it refers to."""

    def __init__(self) -> None:
        self.arrays: dict[str, np.ndarray] = {}
        self.is_in_notes = False

    def pack(self, value: Any) -> Any:
        kind = type(value)
        if kind in _AS_THEY_ARE or (kind is float and isfinite(value)):
            return value
        if kind is list:
            return value if set(map(type, value)) <= _AS_THEY_ARE else [*map(self.pack, value)]
        if kind is dict and all(type(key) is str and key[:1] != "$" for key in value):
            return {key: self.pack(item) for key, item in value.items()}
        if isinstance(value, np.ndarray | np.generic):
            return self._pack_numpy(value)
        if isinstance(value, Metric):
            return {"$metric": self.pack(identify(value))}
        is_pandas = getattr(sys.modules.get("pandas"), kind.__name__, None) is kind
        if tag := _TAGS.get(kind.__name__ if is_pandas else kind):
            return {tag: self.pack(FORMS[tag].content(value))}
        if name := registered_name(value):
            return {"$plugin": name}
        raise _refusal(value)

    def _pack_numpy(self, value: Any) -> Any:
        if not self.is_in_notes:
            listable(value)
        if value.dtype.kind in "OT":
            tag = "$objects" if value.dtype == object else "$texts"
            return {tag: self.pack([[*value.shape], value.ravel().tolist()])}
        if isinstance(value, np.generic) and is_portable(np.asarray(value).dtype):
            item = value.astype(np.int64) if value.dtype.kind in "Mm" else value
            return {"$scalar": [np.asarray(value).dtype.str[1:], self.pack(item.item())]}
        if not is_portable(value.dtype):
            raise _refusal(value)
        name = f"{len(self.arrays)}.npy"
        self.arrays[name] = value
        return {"$array": name}


def unpack(packed: Any, read_array: Callable[[str], np.ndarray], is_in_notes: bool = False) -> Any:
    """Notes are only handed to the user, so nothing goes through the rows of their arrays."""
    value = _unpack(packed, read_array, is_in_notes)
    return listable(value) if isinstance(value, np.ndarray) and not is_in_notes else value


def _unpack(packed: Any, read_array: Callable[[str], np.ndarray], is_in_notes: bool) -> Any:
    if type(packed) is list:
        if set(map(type, packed)).isdisjoint((list, dict)):
            return packed
        return [unpack(item, read_array, is_in_notes) for item in packed]
    if type(packed) is not dict:
        return packed
    is_in_notes = is_in_notes and "$metric" not in packed
    unpacked = {key: unpack(item, read_array, is_in_notes) for key, item in packed.items()}
    if len(unpacked) != 1 or not next(iter(unpacked)).startswith("$"):
        return unpacked
    match unpacked.popitem():
        case "$array", str(name):
            return read_array(name)
        case "$objects", [list(shape), list(items)]:
            return object_array(items).reshape(plausible(shape))
        case "$texts", [list(shape), list(items)]:
            return object_array(items).astype(np.dtypes.StringDType()).reshape(plausible(shape))
        case "$scalar", [str(dtype), int() | float() | complex() | bytes() | str() as item]:
            if is_portable(known := np.dtype(dtype)):
                return np.array([item], known.kind if known.kind in "SU" else known)[0]
        case "$metric", identity:
            return instantiate(identity)
        case "$plugin", str(name):
            return registered_plugin(name)
        case tag, content if tag in FORMS and FORMS[tag].takes(content):
            return FORMS[tag].value(content)
    raise ValueError(f"{show(packed)} is not a value of this format")


def _refusal(value: Any) -> ValueError:
    if callable(value) or is_compiled(value):
        return ValueError(
            f"the function {getattr(value, '__name__', None) or show(value)} is code, which a "
            "file cannot hold. Give it, or the metric that has it as an option, a name with "
            "knnkit.register_metric, and fit with that name; or use pickle."
        )
    return ValueError(
        f"{show(value)} is of the type {type(value).__name__}, which a file cannot hold. Convert "
        "it to text, a number, a date, or a tuple, list, set or dict of those; or use pickle."
    )
