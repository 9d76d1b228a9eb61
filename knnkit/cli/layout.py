"""Find where a table starts in the first rows of a file, and whether it has a header."""

import unicodedata
from collections.abc import Iterable
from statistics import median_high
from typing import NamedTuple

from knnkit.cli.numbers import is_gap, is_number

MOST_TITLE_ROWS = 50


class Layout(NamedTuple):
    start: int  # The header, or the first row of data. What is above it is a title.
    has_header: bool
    is_guess: bool = False


def folded(name: str) -> str:
    """What is left of a name without its letter case, spaces and punctuation."""
    name = unicodedata.normalize("NFKC", name).casefold()
    return "".join(c for c in name if unicodedata.category(c)[0] not in "PZC") or name


def find_layout(
    rows: list[list[str]], expected: Iterable[str], has_header: bool | None, expects_header: bool
) -> Layout:
    """`rows` are stripped and not blank. `expected` are names that the header should hold.

    `expects_header` decides where nothing in the rows does.
    """
    usual = median_high(map(_filled, rows))
    top = rows[:MOST_TITLE_ROWS]
    is_wide = [2 * _filled(row) > usual and not _is_comment(row, rows[-1]) for row in top]
    names = {folded(name) for name in expected if not name.isdecimal()}
    if has_header is not False:
        n_named = [len(names.intersection(map(folded, row))) for row in top]
        start = max(range(len(top)), key=lambda n: (n_named[n], is_wide[n]))
        if n_named[start] and (has_header or not _is_among_records(rows, start)):
            return Layout(start, True)

    start = is_wide.index(True) if any(is_wide) else 0
    is_data = _is_data(rows[start], rows[start + 1 :]) if has_header is None else not has_header
    if is_data is False or (is_data is None and expects_header):
        return Layout(start, True, is_guess=is_data is None)
    while start and len(rows[start - 1]) == len(rows[start]) and _has_number(rows[start - 1]):
        start -= 1  # A record with gaps, and not a title.
    return Layout(start, False)


def _is_among_records(rows: list[list[str]], place: int) -> bool:
    """Whether a row that holds a column's name may do so by chance, below other records."""
    row = rows[place]
    above = [each for each in rows[:place] if not each[0].startswith(("#", "sep="))]
    if not any(_filled(each) >= _filled(row) for each in above):
        return False
    return _filled(row) == 1 or bool(_is_data(row, rows[place + 1 :]))


def _filled(row: list[str]) -> int:
    # The first cell always counts, as a header often leaves the column of row names unnamed.
    return 1 + sum(map(bool, row[1:]))


def _is_comment(row: list[str], record: list[str]) -> bool:
    return row[0].startswith("#") and len(row) != len(record)


def _has_number(row: list[str]) -> bool:
    return any(map(is_number, row))


def _is_data(first: list[str], others: list[list[str]]) -> bool | None:
    """Whether a row is like those below it; None if nothing tells."""
    names = first if first[0] else first[1:]
    if len(names) > 2 and names == [str(n) for n in range(len(names))]:
        return False  # What pandas calls columns that have no names.
    below = [[row[n] for row in others if n < len(row) and row != first] for n in range(len(first))]
    above_numbers = [
        cell
        for cell, cells in zip(first, below, strict=True)
        if not is_gap(cell) and 2 * sum(map(is_number, cells)) > len(cells)
    ]
    if above_numbers:
        return all(map(is_number, above_numbers))
    if any(cell and cell in cells for cell, cells in zip(first, below, strict=True)):
        return True
    return _has_number(first) or None
