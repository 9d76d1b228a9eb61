"""What one partition holds, as far as that decides how records are read."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator
from itertools import islice
from typing import Any, NamedTuple
from zlib import crc32

import numpy as np
from scipy.sparse import issparse

from knnkit.dask.partitions import are_dicts, count, take
from knnkit.records import Strings
from knnkit.records.cells import find_missing, object_array
from knnkit.records.flags import are_flags
from knnkit.records.tables import ROW_TYPES, as_table

WHOLE = ("whole record",)  # The label of the one column of records that are not a table.


class Column(NamedTuple):
    """Some cells, and the rows that have them."""

    rows: np.ndarray
    cells: np.ndarray


class Texts(NamedTuple):
    """The strings of one column."""

    lengths: Counter[int]
    examples: dict[int, str]  # The shortest and the longest, by their lengths.


class Sample(NamedTuple):
    """The number of distinct strings in one column, and the first of them."""

    n_distinct: int
    strings: list[str]


class Survey(NamedTuple):
    """`examples` are the first records to show each trait, and `rows` their places."""

    n_rows: int
    rows: np.ndarray
    examples: Any
    texts: dict[Hashable, Texts]


def survey(X: Any) -> Survey:
    rows, texts = {0} if count(X) else set[int](), {}
    if isinstance(X, list):
        rows |= _first_of_each_type(X)
        if any(isinstance(X[row], ROW_TYPES) for row in rows):
            rows |= _odd_rows(X)
    for label, (places, cells) in columns_of(X).items():
        missing = find_missing(cells)
        for some in missing, ~missing:
            values = cells[some].tolist() if cells.dtype == object else cells[some][:1].tolist()
            firsts = _first_of_each_type(values)
            rows.update(places[some][list(firsts)].tolist())
            if firsts and all(isinstance(values[first], str) for first in firsts):
                texts[label] = _texts(values)
    chosen = np.array(sorted(rows), np.intp)
    return Survey(count(X), chosen, take(X, chosen), texts)


def columns_of(X: Any) -> dict[Hashable, Column]:
    """No columns for a matrix of numbers, which is read by its type and shape alone."""
    if issparse(X) or not count(X):
        return {}
    if isinstance(X, np.ndarray) and (X.ndim > 2 or X.dtype.kind in "biufc"):
        return {}
    if are_dicts(X):  # Each may have few of very many keys.
        rows, cells = defaultdict(list), defaultdict(list)
        for row, record in enumerate(X):
            for key, cell in record.items():
                rows[key].append(row)
                cells[key].append(cell)
        return {key: Column(np.array(rows[key]), object_array(cells[key])) for key in rows}
    every_row = np.arange(len(X))
    if (table := as_table(X)) is not None:
        return {label: Column(every_row, table.column(label)) for label in table.labels}
    records = X if isinstance(X, list) else X.tolist()
    return {WHOLE: Column(every_row, object_array(records))}


def sample_strings(X: Any, labels: list[Hashable], enough: int) -> list[Sample]:
    return [Sample(len(strings), strings[:enough]) for strings in _distinct_strings(X, labels)]


def scatter_strings(X: Any, labels: list[Hashable], n_piles: int) -> list[list[list[str]]]:
    """For each pile, each column's distinct strings. Equal strings go to one pile everywhere."""
    piles: list[list[list[str]]] = [[[] for _ in labels] for _ in range(n_piles)]
    for column, strings in enumerate(_distinct_strings(X, labels)):
        for string in strings:  # Python's own hash differs between processes.
            piles[crc32(string.encode(errors="surrogatepass")) % n_piles][column].append(string)
    return piles


def count_strings(*piles: list[list[str]]) -> list[int]:
    """The distinct strings of each column, in one pile from every partition."""
    return [len(set[str]().union(*lists)) for lists in zip(*piles, strict=True)]


def _distinct_strings(X: Any, labels: list[Hashable]) -> Iterator[list[str]]:
    """The columns hold only strings and missing values."""
    columns = columns_of(X)
    for label in labels:
        cells = columns[label].cells if label in columns else object_array([])
        yield list(dict.fromkeys(cells[~find_missing(cells)].tolist()))


def _texts(strings: list[str]) -> Texts:
    lengths = Strings.read(strings).lengths
    ends = {int(lengths[row]): strings[row] for row in (lengths.argmin(), lengths.argmax())}
    values, counts = np.unique_counts(lengths)
    return Texts(Counter(dict(zip(values.tolist(), counts.tolist(), strict=True))), ends)


def _first_of_each_type(values: list[Any]) -> set[int]:
    types = list(map(type, values))
    return set(map(types.index, set(types)))


def _odd_rows(records: list[Any]) -> set[int]:
    """A row that shows lists not to be a table, and one that shows them not to be flags."""
    rows = {row: record for row, record in enumerate(records) if isinstance(record, ROW_TYPES)}
    width = len(next(iter(rows.values()), ()))
    uneven = (row for row, record in rows.items() if len(record) != width)
    unlike_flags = (row for row, record in rows.items() if not are_flags([record]))
    return {*islice(uneven, 1), *islice(unlike_flags, 1)}
