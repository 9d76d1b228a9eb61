"""The largest input that knnkit takes, and its refusal before any copy. See docs/limits.md."""

from collections.abc import Iterable, Sized
from contextlib import suppress
from itertools import islice
from math import prod
from operator import length_hint
from typing import Any

import numpy as np
from scipy.sparse import issparse

from knnkit import memory
from knnkit._core import MAX_ROWS

MOST_ROWS: int = MAX_ROWS  # Row numbers are int32.
LONGEST_RECORD = 1 << 28  # Dense columns, letters or items. Counts within a record are int32.
MOST_DISTINCT_ITEMS = 1 << 30  # Codes are int32, and a batch of queries may add as many again.
LONGEST_NGRAM = 100
MOST_THREADS = 4096
LONGEST_SPECIFICATION = 1000  # Characters of a metric's name and options.

ROW_BYTES = 16  # The least that a row takes besides its values: its offset, and a copy of that.
OBJECT_BYTES = 40  # A small Python object, and its place in a list.
COPIED_ROWS = (str, list, tuple, set, frozenset, range, np.ndarray)
SAMPLED_ROWS = 8
FEWEST_CHECKED_ROWS = 64  # A shorter list is left to its reader, to keep single queries quick.
FIRST_CHUNK = 1024  # Records that an iterator gives before the memory is first looked at.
FEWER_ROWS = "Pass fewer rows, or spread them over machines with knnkit.dask"


def check_input(X: Any, name: str = "X") -> None:
    """Refuse a batch whose length or shape shows that it is past a limit, or cannot be read.

    This finds what is far larger than the memory that it occupies: a broadcast array, a sparse
    matrix of empty rows, a range, or a list that repeats one long row.
    """
    if isinstance(X, list | tuple):
        if len(X) >= FEWEST_CHECKED_ROWS:
            _check_list(X, name)
    elif isinstance(X, np.ndarray):
        if X.size > LONGEST_RECORD or (X.ndim and not X.size) or 0 in X.strides:
            _check_array(X, name)
    elif issparse(X):
        _check_count(X.shape[0], ROW_BYTES, name)
    elif isinstance(X, Sized) and not isinstance(X, str | bytes):
        with suppress(TypeError):  # It has no length after all, which its reader will say.
            _check_count(_length(X), OBJECT_BYTES if isinstance(X, range) else 0, name)


def listed(records: Iterable[Any], name: str = "X") -> list[Any]:
    """`list(records)`, but an iterator that outlasts the memory is refused while some is left."""
    _check_count(_length(records), 8, name)
    iterator = iter(records)
    items = list(islice(iterator, FIRST_CHUNK))
    if len(items) < FIRST_CHUNK:
        return items
    before = memory.resident()
    while True:
        n_before, chunk = len(items), max(FIRST_CHUNK, len(items) // 8)
        items.extend(islice(iterator, chunk))
        if len(items) < n_before + chunk:
            return items
        check_rows(len(items), name)
        taken = memory.resident() - before
        if taken > memory.SMALL and taken > 2 * memory.available():
            n_taken = len(items)
            items.clear()  # The traceback would keep them.
            raise memory.TooLarge(
                f"{name} has given {n_taken:,} records and has not ended, and they have taken "
                f"most of the memory ({memory.in_units(taken)}). {FEWER_ROWS}."
            )


def check_rows(n_rows: int, name: str = "X") -> None:
    if n_rows > MOST_ROWS:
        raise ValueError(f"{name} has {n_rows:,} rows. Pass at most {MOST_ROWS:,}.")


def check_length(length: int, unit: str, name: str = "X") -> None:
    """`length` is that of the longest record, in "columns", "letters" or "items"."""
    if length > LONGEST_RECORD:
        raise ValueError(
            f"{name} has a record of {length:,} {unit}. Pass at most {LONGEST_RECORD:,} in each."
        )


def check_distinct(n_items: int) -> None:
    if n_items > MOST_DISTINCT_ITEMS:
        raise ValueError(f"X has {n_items:,} distinct items. Pass at most {MOST_DISTINCT_ITEMS:,}.")


def require_room_for_copy(count: int, unit: str, size: float, name: str = "X") -> None:
    """For a reader that is about to copy `count` values, letters or items of `size` bytes each."""
    if count * size > memory.SMALL:
        memory.require_room(f"A copy of the {count:,} {unit} of {name}", count * size, FEWER_ROWS)


def _check_count(n_rows: int, size: int, name: str) -> None:
    check_rows(n_rows, name)
    require_room_for_copy(n_rows, "rows", size, name)


def _check_array(X: np.ndarray, name: str) -> None:
    check_rows(len(X), name)
    check_length(prod(X.shape[1:]), "columns", name)
    if not X.flags.forc:  # A contiguous one may be a mapped file, which needs no copy as queries.
        # The least that any reader needs. One that needs more says so itself.
        require_room_for_copy(X.size, "values", 1 if X.dtype.kind in "biuf" else 8, name)


def _check_list(rows: list[Any] | tuple[Any, ...], name: str) -> None:
    """A few rows say whether all are worth counting."""
    check_rows(len(rows), name)
    step, first = len(rows) // SAMPLED_ROWS, rows[0]
    if isinstance(first, COPIED_ROWS) and step * _total_length(rows[::step]) > memory.SMALL:
        size = 1 if isinstance(first, str) else getattr(first, "itemsize", 4)
        unit = "letters" if isinstance(first, str) else "values"
        require_room_for_copy(_total_length(rows), unit, size, name)


def _total_length(rows: Iterable[Any]) -> int:
    try:
        return sum(map(len, rows))
    except (TypeError, OverflowError):  # Their reader knows what to say of them.
        return 0


def _length(records: Any) -> int:
    if isinstance(records, range):  # Its length may be past what `len` can return.
        return max(0, -((records.start - records.stop) // records.step))
    return length_hint(records)
