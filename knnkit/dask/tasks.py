"""Describe work to Dask, and ask for its results. Where and how often it runs is Dask's affair."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from typing import Any

import dask
from dask.base import get_scheduler
from dask.delayed import Delayed, delayed

FAN_IN = 8  # The results that one task combines.


def task(function: Callable[..., Any], *arguments: Any) -> Delayed:
    """A call whose `Delayed` arguments are computed first. Dask does not look inside the others."""
    inputs = [each for each in arguments if isinstance(each, Delayed)]
    return delayed(_Call(function, arguments), name=_name(function))(*inputs)  # type: ignore[no-any-return]


def constant(value: Any) -> Delayed:
    """A value for many tasks, which is sent once. Unlike scattered data, it outlives a worker."""
    return task(_given, value)


def beside(workers: Sequence[str]) -> AbstractContextManager[Any]:
    """Tasks that are made within this run on one of the workers, as long as there is one."""
    return dask.annotate(workers=workers, allow_other_workers=True) if workers else nullcontext()


def fold(results: Sequence[Delayed], combine: Callable[[list[Any]], Any]) -> Delayed:
    """Combine neighbours in a tree, which keeps their order and spreads the work."""
    while len(results) > 1:
        groups = (results[start : start + FAN_IN] for start in range(0, len(results), FAN_IN))
        results = [task(merge, combine, *group) for group in groups]
    return results[0]


def merge(combine: Callable[[list[Any]], Any], *results: Any) -> Any:
    return combine(list(results))


class Runner:
    """A client, or else the current one, or else Dask's local scheduler."""

    def __init__(self, client: Any) -> None:
        current = getattr(get_scheduler(), "__self__", None)
        self.client = client or (current if hasattr(current, "gather") else None)

    def compute(self, results: Iterable[Delayed]) -> list[Any]:
        return list(dask.compute(*results, scheduler=self.client))

    def persist(self, results: Iterable[Delayed]) -> list[Delayed]:
        """Keep the results where they are made."""
        if self.client is None:  # Dask would look through every list again for each later graph.
            return [constant(value) for value in self.compute(results)]
        # Older versions of dask.persist fetch the results, unless the client is the default one.
        return list(self.client.persist(list(results)))

    def holders(self, kept: Sequence[Delayed]) -> list[Sequence[str]]:
        """For each persisted result, the workers that have it."""
        if self.client is None:
            return [()] * len(kept)
        from distributed import futures_of

        found = self.client.who_has(futures_of(kept))
        return [found.get(each.key, ()) for each in kept]

    def compute_in_turn(self, results: Iterable[Delayed]) -> list[Any]:
        """Submit each by itself and after the last, so that few are half done at a time."""
        if self.client is None:
            return self.compute(results)
        futures = [self.client.compute(each, fifo_timeout=0) for each in results]
        return list(self.client.gather(futures))


class _Call:
    def __init__(self, function: Callable[..., Any], arguments: Sequence[Any]) -> None:
        self.function, self.__name__ = function, _name(function)
        self.places = [i for i, each in enumerate(arguments) if isinstance(each, Delayed)]
        self.arguments = [None if isinstance(each, Delayed) else each for each in arguments]

    def __call__(self, *inputs: Any) -> Any:
        computed = dict(zip(self.places, inputs, strict=True))
        return self.function(*(computed.get(i, each) for i, each in enumerate(self.arguments)))


def _name(function: Any) -> str:
    """Dask estimates how long a task takes from the others of its name."""
    return str((function.func if isinstance(function, partial) else function).__name__.lstrip("_"))


def _given(value: Any) -> Any:
    return value
