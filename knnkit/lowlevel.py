"""C functions as metrics: a `scipy.LowLevelCallable`, a Numba `cfunc` or a ctypes function."""

import copyreg
import ctypes
import re
from importlib import import_module
from typing import Any, NoReturn, Self

import numpy as np
from scipy import LowLevelCallable

from knnkit._core import Scorer
from knnkit._pointer_scorer import PointerScorer
from knnkit.metric import Adapter, Metric
from knnkit.records import Vectors

SIGNATURE = "double (double *, double *, intptr_t, void *)"

# Each tool has its own name for an integer as wide as a pointer.
_ACCEPTED = re.compile(
    r"double\(double\*,double\*,"
    r"(u?intptr_t|npy_intp|(Py_s|s)?size_t|ptrdiff_t|u?int64_t|(u|unsigned)?long(long)?),void\*\)"
)
_CTYPES_FUNCTION = ctypes.CFUNCTYPE(None).__base__


class LowLevelMetric(Adapter):
    """A C function of two rows, their length and the user data, run on every thread."""

    kinds = ("vectors",)
    releases_gil = True

    def __init__(self, function: Any, name: str) -> None:
        super().__init__(function, name)
        self._capsule = capsule_of(function, name)

    def read(self, X: Any) -> Vectors:
        return Vectors.read(X)

    def encode(self, records: Any, stored: Any = None) -> Vectors:
        return Vectors(records.values.astype(np.float64, copy=False))

    def scorer(self, queries: Vectors, rows: Vectors) -> Scorer:
        return PointerScorer(self, queries, rows, self._capsule)

    def __reduce__(self) -> tuple[Any, ...]:
        """An address means nothing to another process, but a registered name can."""
        from knnkit import registry

        entry = registry.find(self.name) if self.name in registry.names() else None
        if entry is None or entry.plugin is not self.function:
            _refuse_pickle()
        return _restore, (self.name, entry.origin)


def _restore(name: str, origin: str | None) -> Metric:
    from knnkit.registry import make_metric

    if origin:
        import_module(origin)
    return make_metric(name)


def is_compiled(plugin: Any) -> bool:
    pointer = getattr(plugin, "ctypes", plugin)
    return isinstance(plugin, LowLevelCallable) or isinstance(pointer, _CTYPES_FUNCTION)  # type: ignore[arg-type]


def capsule_of(plugin: Any, name: str) -> Any:
    """The capsule of the function and its user data, once its signature has been checked."""
    try:
        function = LowLevelCallable(getattr(plugin, "ctypes", plugin))
        signature = function.signature
    except (TypeError, ValueError):  # A null pointer, or a ctypes function without argtypes.
        signature = "unknown"
    if not _ACCEPTED.fullmatch(re.sub(r"\bconst\b|\s", "", signature)):
        raise TypeError(
            f"The signature of the compiled metric {name} is {signature}. It must be {SIGNATURE}: "
            "two rows, their length and the user data."
        )
    return tuple.__getitem__(plugin if isinstance(plugin, LowLevelCallable) else function, 0)


class _Shared:
    """Hands a function through `deepcopy` as it is."""

    def __init__(self, function: LowLevelCallable) -> None:
        self.function = function

    def __deepcopy__(self, memo: Any) -> Self:
        return self

    def __reduce__(self) -> NoReturn:
        _refuse_pickle()


def _refuse_pickle() -> NoReturn:
    raise TypeError(
        "A pointer to a compiled function cannot be pickled. To use one as a metric, give it a "
        "name with knnkit.register_metric in a module that can be imported, and pass the name."
    )


# scikit-learn's `clone` copies every parameter deeply, which a LowLevelCallable does not allow.
copyreg.pickle(LowLevelCallable, lambda function: (getattr, (_Shared(function), "function")))
