"""Read further rows the way the first were read, and join batches of rows into one.

Each batch has its own vocabularies, so reading one costs nothing for the rows before it.
"""

from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any

import numpy as np

from knnkit import ragged
from knnkit.records.base import Records
from knnkit.records.both import Both
from knnkit.records.categories import Categories, Vocabulary, code_type
from knnkit.records.fields import MISSING, Fields, distinct
from knnkit.records.objects import Objects
from knnkit.records.series import Series
from knnkit.records.sets import Sets
from knnkit.records.sparse import SparseVectors
from knnkit.records.strings import Strings
from knnkit.records.tables import check_width
from knnkit.records.vectors import Vectors


def read_more(stored: Records, X: Any) -> Records:
    """X as rows to store after these. The result shares no memory with X."""
    if type(stored) not in _JOINS:
        raise TypeError(
            f"Records of the type {type(stored).__name__} cannot be read in batches or shards. "
            "Call Neighbors.fit with all the rows."
        )
    records = _READERS.get(type(stored), type(stored).read_queries)(stored, X)
    records.names = stored.names
    return records


def join(parts: Sequence[Records]) -> Records:
    """The rows of the batches, in order."""
    if len(parts) == 1:
        return parts[0]
    records = _JOINS[type(parts[0])](parts)
    records.names = parts[0].names
    return records


def extremes(rows: Any) -> Vectors:
    """Two vectors: each column's least value, and its greatest."""
    return Vectors(np.stack([rows.values.min(axis=0), rows.values.max(axis=0)]))


def _more_vectors(stored: Vectors, X: Any) -> Vectors:
    rows: Any = stored.read_queries(X)
    if isinstance(rows, SparseVectors):
        return Vectors(rows.to_python().astype(rows.values.dtype))
    return Vectors(rows.values + 0)  # A copy, without -0.0.


def _more_sets(stored: Sets, X: Any) -> Records:
    if isinstance(stored.vocabulary, range):
        return stored.read_queries(X)
    blank = Sets(np.empty(0, np.int32), np.zeros(1, np.intp), {})
    blank.width, blank.names = stored.width, stored.names
    rows: Any = blank.read_queries(X)  # So every item is unseen, and listed as such.
    sets = Sets(rows.members, rows.offsets, {item: code for code, item in enumerate(rows.unseen)})
    sets.width = stored.width
    return sets


def _more_categories(stored: Categories, X: Any) -> Categories:
    rows = Categories.read(stored.same_columns(X))
    check_width(rows.n_columns, stored.n_columns)
    return rows


def _more_objects(stored: Objects, X: Any) -> Records:
    rows: Any = stored.read_queries(X)
    if isinstance(stored.items, list) and isinstance(rows.items, np.ndarray):
        return Objects(rows.items.tolist())
    return rows  # type: ignore[no-any-return]


def _end_to_end(parts: Sequence[Any], name: str) -> np.ndarray:
    return np.concatenate([getattr(part, name) for part in parts])


def _offsets(parts: Sequence[Any]) -> np.ndarray:
    return ragged.offsets_of(np.concatenate([ragged.lengths_of(part.offsets) for part in parts]))


def _recoded(codes: np.ndarray, values: Iterable[Hashable], vocabulary: Vocabulary) -> np.ndarray:
    """Places among the values as codes in the vocabulary, which gains the values that it lacks."""
    values = list(values)
    used = np.flatnonzero(np.bincount(codes))
    recoded = np.empty(len(values), np.int32)
    recoded[used] = [vocabulary.setdefault(values[code], len(vocabulary)) for code in used.tolist()]
    return recoded.take(codes)


def _join_sparse(parts: Sequence[SparseVectors]) -> SparseVectors:
    values, columns = _end_to_end(parts, "values"), _end_to_end(parts, "columns")
    return SparseVectors(values, columns, _offsets(parts), parts[0].width)


def _join_sets(parts: Sequence[Sets]) -> Sets:
    vocabulary: Any = parts[0].vocabulary
    if all(part.offsets is None for part in parts):
        sets = Sets(_end_to_end(parts, "members"), None, vocabulary)
    elif isinstance(vocabulary, range):
        listed = [part.listed for part in parts]
        sets = Sets(_end_to_end(listed, "members"), _offsets(listed), vocabulary)
    else:
        vocabulary = dict(vocabulary)
        later = [_recoded(part.members, part.vocabulary, vocabulary) for part in parts[1:]]
        sets = Sets(np.concatenate([parts[0].members, *later]), _offsets(parts), vocabulary)
    sets.width = parts[0].width
    return sets


def _join_categories(parts: Sequence[Categories]) -> Categories:
    if all(part.has_own_codes for part in parts):
        return Categories(_end_to_end(parts, "codes"), parts[0].vocabularies)
    vocabularies: list[Vocabulary] = [{} for _ in parts[0].vocabularies]
    unpacked = [(part.codes, part.vocabularies) for part in parts]
    columns = [
        np.concatenate([_recoded(codes[:, j], own[j], each) for codes, own in unpacked])
        for j, each in enumerate(vocabularies)
    ]
    codes = np.stack(columns, 1, dtype=code_type(vocabularies), casting="unsafe")
    return Categories(codes, vocabularies)


def _join_fields(parts: Sequence[Fields]) -> Fields:
    codes, values = _end_to_end(parts, "codes"), list[Records | None]()
    for j, column in enumerate(codes.T):
        batches = [part.values[j] for part in parts]
        if not (present := [each for each in batches if each is not None]):
            values.append(None)
            continue
        numbers, joined = distinct(join(present))
        starts = ragged.offsets_of(np.array([len(each or ()) for each in batches]))[:-1]
        has_value = column != MISSING
        column[has_value] = numbers[(column + starts.repeat([*map(len, parts)]))[has_value]]
        values.append(joined)
    return Fields(parts[0].fields, values, codes, parts[0].width)


def _join_objects(parts: Sequence[Objects]) -> Objects:
    if isinstance(parts[0].items, np.ndarray):
        return Objects(_end_to_end(parts, "items"))
    return Objects([item for part in parts for item in part.items])


def _join_both(parts: Sequence[Both]) -> Both:
    return Both(join([part.first for part in parts]), join([part.then for part in parts]))


# The other types read further rows as they read queries.
_READERS: dict[type, Callable[[Any, Any], Records]] = {
    Vectors: _more_vectors,
    Sets: _more_sets,
    Categories: _more_categories,
    Objects: _more_objects,
}
_JOINS: dict[type, Callable[[Any], Records]] = {
    Vectors: lambda parts: Vectors(_end_to_end(parts, "values")),
    SparseVectors: _join_sparse,
    Strings: lambda parts: Strings(_end_to_end(parts, "letters"), _offsets(parts)),
    Series: lambda parts: Series(_end_to_end(parts, "values"), _offsets(parts)),
    Sets: _join_sets,
    Categories: _join_categories,
    Fields: _join_fields,
    Objects: _join_objects,
    Both: _join_both,
}
