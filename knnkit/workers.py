"""Carry registered metrics to the processes in which joblib fits copies of a model."""

import pickle
from multiprocessing import parent_process
from typing import Any

from joblib import wrap_non_picklable_objects

from knnkit import registry

KEY = "_registered_metrics"


class CarriesMetrics:
    """Makes an estimator's pickle hold the metrics that were registered at run time.

    An unfitted one holds them all, because a parameter grid may yet give it any name.
    """

    metric: Any

    def __getstate__(self) -> dict[str, Any]:
        state: dict[str, Any] = super().__getstate__()  # type: ignore[assignment]
        is_fitted = self.__sklearn_is_fitted__()  # type: ignore[attr-defined]
        packed = _pack(repr(self.metric) if is_fitted else None)
        return state | {KEY: packed} if packed else state

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = dict(state)
        for name, packed in state.pop(KEY, {}).items():
            # A worker follows its parent. Any other process keeps its own meaning of a name.
            if parent_process() or not (name in registry._plugins or name in registry._aliases):
                registry._received[name] = packed
        super().__setstate__(state)  # type: ignore[misc]


def _pack(mentioned_in: str | None) -> dict[str, bytes | registry.Unsent]:
    """Each metric is pickled apart and unpickled on demand, so a bad one harms only itself."""
    entries = {
        spelling: entry
        for entry in map(registry.entry_of, list(registry._plugins))
        if entry.origin
        for spelling in (entry.name, *registry.aliases_of(entry.name))
    }
    return {
        name: registry._received[name] if name in registry._received else _pickled(entries[name])
        for name in [*entries, *registry._received]
        if mentioned_in is None or name in mentioned_in
    }


def _pickled(entry: registry.Entry) -> bytes | registry.Unsent:
    try:
        # This pickles by value what was defined in `__main__` or a notebook.
        return pickle.dumps(wrap_non_picklable_objects(entry, keep_wrapper=False))
    except Exception as error:
        return registry.Unsent(str(entry.origin), str(error))
