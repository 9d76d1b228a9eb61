"""Settle what "auto" means, and how records are read, as reading all the rows at once would.

The metric reads a stand-in: a few dozen real records in which every column has the types of cell
that it has anywhere, and every text column is free text, or sentences, if the whole column is.
"""

from collections import Counter
from collections.abc import Callable, Hashable, Mapping
from itertools import chain, cycle, islice
from operator import getitem
from typing import Any, NamedTuple

import numpy as np
from dask.delayed import Delayed

from knnkit.auto import SENTENCE_LENGTH
from knnkit.dask import survey
from knnkit.dask.partitions import are_dicts, concatenate, count, renumbering, take
from knnkit.dask.survey import WHOLE, Survey, Texts
from knnkit.dask.tasks import Runner, task
from knnkit.growth.hooks import read_more
from knnkit.metric import Metric
from knnkit.records import Records
from knnkit.records.cells import find_missing, object_array
from knnkit.records.kinds import FREE_TEXT_VALUES
from knnkit.records.tables import Table, materialized

MOST_PILES = 16  # Tasks among which the distinct strings are counted.


class Reader(NamedTuple):
    """An unfitted metric, the stand-in as it read it, and every key if the records are dicts."""

    metric: Metric
    stand_in: Records
    keys: list[Hashable] | None

    def read(self, X: Any) -> Records:
        has_keys = self.keys is not None and are_dicts(X)
        rows = Table(X, self.keys) if has_keys else materialized(X)
        return read_more(self.metric, [self.stand_in], rows)


def settle(
    runner: Runner, parts: list[Delayed], surveys: list[Survey], choose: Callable[[Any], Metric]
) -> Reader:
    """`choose` gives the metric for a batch of records. No partition is empty."""
    stand_in = StandIn(surveys)
    as_categories, labels = stand_in.read(choose, {}), list(stand_in.texts)
    if not labels:
        return as_categories
    found = runner.compute(task(survey.sample_strings, p, labels, stand_in.half) for p in parts)
    varied, counts = {}, {}
    for label, samples in zip(labels, zip(*found, strict=True), strict=True):
        strings = list(dict.fromkeys(chain(*(each.strings for each in samples))))
        if len(strings) >= stand_in.half:
            varied[label], counts[label] = strings, [each.n_distinct for each in samples]
    if repr(stand_in.read(choose, varied).metric) == repr(as_categories.metric):
        return as_categories  # Counting the strings could change nothing.
    free = _with_more_strings(runner, parts, counts, sum(s.n_rows for s in surveys) / 2)
    return stand_in.read(choose, {label: varied[label] for label in free})


class StandIn:
    """An odd number of rows, of which `half` are just over half and enough for free text."""

    def __init__(self, surveys: list[Survey]) -> None:
        starts = np.cumsum([0, *(each.n_rows for each in surveys)])
        numbers = np.concatenate([s.rows + at for s, at in zip(surveys, starts, strict=False)])
        examples = concatenate([each.examples for each in surveys])
        needed = survey.survey(examples).rows  # Most partitions show the same traits.
        self.half = max(FREE_TEXT_VALUES, len(needed) // 2) + 1
        rows = np.resize(needed, 2 * self.half - 1)
        self.records, self.numbers = take(examples, rows), numbers[rows]
        self.texts: dict[Hashable, list[Texts]] = {
            label: texts
            for label, (_, cells) in survey.columns_of(self.records).items()
            if all(isinstance(cell, str) for cell in cells[~find_missing(cells)])
            and (texts := [each.texts[label] for each in surveys if label in each.texts])
        }

    def read(self, choose: Callable[[Any], Metric], free: dict[Hashable, list[str]]) -> Reader:
        """`free` has distinct strings for each column that is to be free text."""
        columns = {label: self._column(label, free.get(label, [])) for label in self.texts}
        X = materialized(_with_columns(self.records, columns))
        if are_dicts(self.records):  # The order of the keys is that of the sum over fields.
            X = Table(X.source, list(survey.columns_of(self.records)))
        with renumbering(lambda row: int(self.numbers[row % len(self.numbers)])):
            metric = choose(X)
            return Reader(metric, metric.read(X), X.names if are_dicts(self.records) else None)

    def _column(self, label: Hashable, distinct: list[str]) -> list[str]:
        """Over half are one string, which is as long as a sentence if the median of all is."""
        lengths = sum((texts.lengths for texts in self.texts[label]), Counter[int]())
        examples = {n: text for texts in self.texts[label] for n, text in texts.examples.items()}
        typical = examples[(max if _median(lengths) > SENTENCE_LENGTH else min)(examples)]
        others = [text for text in distinct if text != typical] or [typical]
        return [typical] * self.half + list(islice(cycle(others), self.half - 1))


def _median(counts: Counter[int]) -> float:
    values = np.array(sorted(counts))
    ends = np.cumsum([counts[value] for value in values.tolist()])
    return float(values[ends.searchsorted([(ends[-1] - 1) // 2, ends[-1] // 2], "right")].mean())


def _with_columns(X: Any, columns: dict[Hashable, list[str]]) -> Any:
    """A copy of the records, in the same kind of container, with these columns replaced."""
    if not columns:
        return X
    if WHOLE in columns:
        return columns[WHOLE] if isinstance(X, list) else object_array(columns[WHOLE])
    if isinstance(X, list):
        cells = [{label: columns[label][row] for label in columns} for row in range(count(X))]
        return list(map(_with_cells, X, cells))
    X = X.astype(object) if isinstance(X, np.ndarray) else X.copy()
    for label, column in columns.items():
        X[(slice(None), label) if isinstance(X, np.ndarray) else label] = column
    return X


def _with_cells(record: Any, cells: dict[Hashable, str]) -> Any:
    if isinstance(record, Mapping):
        return {**record, **cells}
    return [cells.get(place, cell) for place, cell in enumerate(record)]


def _with_more_strings(
    runner: Runner, parts: list[Delayed], counts: dict[Hashable, list[int]], limit: float
) -> list[Hashable]:
    """The columns with more distinct strings than the limit. Partitions' counts bound the whole."""
    at_least = {label: max(own) for label, own in counts.items()}
    if doubtful := [label for label, own in counts.items() if max(own) <= limit < sum(own)]:
        at_least.update(zip(doubtful, _count_distinct(runner, parts, doubtful), strict=True))
    return [label for label, n_distinct in at_least.items() if n_distinct > limit]


def _count_distinct(runner: Runner, parts: list[Delayed], labels: list[Hashable]) -> list[int]:
    """Exactly, and with no task holding more than its share of the strings."""
    n_piles = min(len(parts), MOST_PILES)
    scattered = [task(survey.scatter_strings, part, labels, n_piles) for part in parts]
    counts = runner.compute(
        task(survey.count_strings, *(task(getitem, piles, pile) for piles in scattered))
        for pile in range(n_piles)
    )
    return [sum(column) for column in zip(*counts, strict=True)]
