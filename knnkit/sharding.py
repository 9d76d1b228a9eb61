"""Fit a metric on rows that are kept in shards, and never brought together.

A metric that learns nothing needs nothing for this. One that learns has either `summarize` and
`merge`, which also serve `partial_fit`, or `fit_shards(shards)`, which may go over the rows several
times and returns the fitted metric.
"""

from collections.abc import Callable
from functools import partial
from operator import itemgetter
from typing import Any, NamedTuple

from knnkit.learnt import covers_fit, fitter
from knnkit.metric import Metric

Summarize = Callable[[Any], Any]
Combine = Callable[[list[Any]], Any]


class Shards(NamedTuple):
    """The encoded rows. Functions go to them, and only what those return comes back."""

    run: Callable[[Summarize, Combine], Any]
    choices: tuple[Summarize, ...] = ()

    def fold(self, summarize: Summarize, combine: Combine) -> Any:
        """Each shard's summary, combined a list at a time and in order. None if none has rows."""
        return self.run(partial(_summary, self.choices, summarize), partial(_combined, combine))

    def map(self, function: Summarize) -> list[Any]:
        """What the function makes of each shard's rows."""
        return self.fold(lambda rows: [function(rows)], _end_to_end) or []

    def kind(self) -> Any:
        """The class of the rows, or None if no shard has any."""
        return self.fold(type, itemgetter(0))

    def select(self, choose: Summarize) -> "Shards":
        """A part of each shard, such as one field. `choose` returns None where there is none."""
        return Shards(self.run, (*self.choices, choose))


def fit_shards(metric: Any, shards: Shards) -> Metric:
    """The metric as `fit` on all the rows would leave it."""
    if not metric.is_exact:
        raise cannot_shard(metric, "what it finds depends on which rows are searched together")
    if metric.needs_labels:
        raise cannot_shard(metric, "it learns from the labels")
    if fitter(metric) is not None:
        metric = _learn(metric, shards)
    if metric.tells_rows_apart:
        raise cannot_shard(metric, "it depends on the numbers of the rows")
    return metric  # type: ignore[no-any-return]


def cannot_shard(metric: Metric, reason: str, remedy: str = "Choose another metric") -> ValueError:
    return ValueError(
        f"The metric {metric.name} cannot be sharded exactly, because {reason}. {remedy}, or "
        "fit a Neighbors on one machine."
    )


def _learn(metric: Any, shards: Shards) -> Any:
    if covers_fit(metric, "fit_shards"):
        return metric.fit_shards(shards)
    if covers_fit(metric, "summarize"):
        summaries = shards.map(metric.summarize)
        if all(summary is not None for summary in summaries):
            return metric.merge(summaries)
    raise cannot_shard(
        metric,
        "its fit needs all these rows at once",
        "Give it summarize and merge or fit_shards, choose another metric",
    )


def _summary(choices: tuple[Summarize, ...], summarize: Summarize, rows: Any) -> Any:
    for choose in choices:
        if (rows := choose(rows)) is None:
            return None
    return summarize(rows)


def _combined(combine: Combine, summaries: list[Any]) -> Any:
    present = [summary for summary in summaries if summary is not None]
    return combine(present) if present else None


def _end_to_end(lists: list[list[Any]]) -> list[Any]:
    return [item for each in lists for item in each]
