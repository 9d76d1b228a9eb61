"""What a column of text holds, and how its cells become values."""

import re
import unicodedata
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from knnkit.cli import numbers
from knnkit.cli.numbers import GAP, NUMBER, PATTERNS, matches
from knnkit.cli.sources import list_items
from knnkit.cli.table import PADDING, Table
from knnkit.display import listed, plain
from knnkit.records.cells import object_array

# A leading zero, or more digits than a float keeps, makes a code of what looks like a number.
CODE = "0[0-9]+|[0-9]{16,}"
FRACTION = ".*[.,][0-9].*"
# Whole numbers among A7 are codes too, and so are 12A and 13A among 15B or SL.
PREFIXED = r"[0-9]+|\pL+-?[0-9]+"
SUFFIXED = r"[0-9]*\pL{0,5}"
DATE = r"[0-9]{4}-[0-9]{2}-[0-9]{2}(?:[T ][0-9:.]+(?:Z|[-+][0-9:]+)?)?"
LOCAL_DATE = r"[0-9]{1,4}[-./][0-9]{1,2}[-./][0-9]{2,4}(?: .*)?"
FLAG = "(?i:true|false)"

FEW_STRAYS = 2
STRAY_SHARE = 0.1


@dataclass(frozen=True)
class Column:
    """`kind` is "number", "date", "flag", "text", "category" or "set".

    Categories are read as text is. `known` lists those seen at `fit`, if they were few.
    """

    name: str
    kind: str
    unit: str | None = None
    separator: str | None = None
    known: list[str] | None = None


def infer(table: Table, cells: pd.Series, wants_numbers: bool = False) -> Column:
    """The kind that most cells have. `read` then reports the few that do not have it.

    With `wants_numbers`, nothing is taken for a code.
    """
    name = str(cells.name)
    values = numbers.plain_floats(cells)
    if values is not None and (
        wants_numbers
        or re.fullmatch(FRACTION, cells.iloc[(values % 1).argmax()])
        or not matches(cells, CODE).any()
    ):
        return Column(name, "number")
    filled = cells[~find_gaps(table, cells)]
    unit = numbers.find_unit(filled)
    bare = numbers.without_unit(filled, unit)
    if not wants_numbers and len(codes := _find_codes(filled, bare, unit)):
        remark = f"like a code, so all of {name!r} is read as text, and not as numbers"
        table.remarks.add(remark, codes.index, codes.iloc[0])
        return Column(name, "text")
    for kind, pattern in [("number", NUMBER), ("date", DATE), ("flag", FLAG)]:
        strays = filled[~matches(bare, pattern)]
        if 2 * len(strays) < len(filled):
            if len(strays) <= max(FEW_STRAYS, STRAY_SHARE * len(filled)):
                return Column(name, kind, unit)
            remark = f"not a {kind}, so all of {name!r} is read as text (see --missing)"
            table.remarks.add(remark, strays.index, strays.iloc[0])
            return Column(name, "text")
    if len(filled) and matches(filled, LOCAL_DATE).all():
        remark = f"{name!r} is read as text, because only dates such as 2024-01-31 are unambiguous"
        table.remarks.add(remark, filled.index[:1], filled.iloc[0])
    return Column(name, "text")


def _find_codes(filled: pd.Series, bare: pd.Series, unit: str | None) -> pd.Series:
    """The cells that make text of a column of mostly whole numbers."""
    is_number = matches(bare, NUMBER)
    if 2 * is_number.sum() <= len(bare) or matches(bare[is_number], FRACTION).any():
        return filled[:0]
    is_lettered = matches(filled, SUFFIXED if unit and unit.isalpha() else PREFIXED).all()
    return filled[matches(bare, CODE) | (~is_number & is_lettered)]


def find_gaps(table: Table, cells: pd.Series, is_text: bool = False) -> np.ndarray:
    words = pa.array(["", *table.reading.missing], pa.large_string())
    gaps = np.asarray(pc.is_in(numbers.as_arrow(cells), words), bool)
    return gaps if is_text else gaps | matches(cells, GAP)


def find_empty_rows(table: Table, cells: pd.DataFrame) -> np.ndarray:
    empty = np.ones(len(cells), bool)
    for name in cells:
        if empty.any():
            empty &= find_gaps(table, cells[name], is_text=True)
    return empty


def read_all(
    table: Table, cells: pd.DataFrame, used: list[Column], names: list[str] | None = None
) -> pd.DataFrame:
    """Records for the library. `names` are what the file calls the columns, if that differs."""
    values = {
        column.name: read(table, cells[name], column)
        for column, name in zip(used, names or [each.name for each in used], strict=True)
    }
    return pd.DataFrame({n: pd.Series(v, cells.index, v.dtype) for n, v in values.items()})


def read(table: Table, cells: pd.Series, column: Column) -> np.ndarray:
    """The values, with NaN, NaT or None for those that are missing."""
    if column.kind == "number" and column.unit is None and _has_points(table):
        floats = numbers.plain_floats(cells)
        if floats is not None and not find_gaps(table, cells, is_text=True).any():
            return floats
    gaps = find_gaps(table, cells, is_text=column.kind in ("text", "category", "set"))
    if not gaps.any():
        return READERS[column.kind](table, cells, column)
    if len(words := cells[gaps & np.asarray(cells != "", bool)]):
        table.remarks.add(f"taken as missing in {cells.name!r}", words.index, words.iloc[0])
    if table.source.hides_errors:
        remark = f"empty in {cells.name!r}, or an error such as #DIV/0!, so taken as missing"
        table.remarks.add(remark, cells.index[np.asarray(cells == "", bool)])
    present = READERS[column.kind](table, cells[~gaps], column)
    values = np.full(len(cells), None, present.dtype if present.dtype.kind in "fM" else object)
    values[~gaps] = present
    return values


def _numbers(table: Table, cells: pd.Series, column: Column) -> np.ndarray:
    bare = numbers.without_unit(cells, column.unit)
    fits = {mark: matches(bare, pattern) for mark, pattern in PATTERNS.items()}
    mark = table.reading.decimal or _decimal_mark(table, bare, fits)
    _refuse(table, cells[~fits[mark]], f"a number like 12{mark}5")
    values = numbers.to_floats(bare, mark)
    _refuse(table, cells[np.isinf(values)], "a number below 1e308")
    return _shares(table, cells, values) if column.unit == "%" else values


def _shares(table: Table, cells: pd.Series, values: np.ndarray) -> np.ndarray:
    """As in a spreadsheet, which holds 12% as 0.12."""
    is_bare = ~matches(cells, ".*%")
    _refuse(table, cells[is_bare & (abs(values) > 1)], "a percentage like 12% or 0.12")
    if len(shares := cells[is_bare & (values != 0)]):
        remark = f"no % sign in {cells.name!r}, so read as a share, where 1 is 100%"
        table.remarks.add(remark, shares.index, shares.iloc[0])
    return np.where(is_bare, values, values / 100)


def _decimal_mark(table: Table, cells: pd.Series, fits: dict[str, np.ndarray]) -> str:
    """What the column shows, or else the rest of the file. 1,234 alone shows nothing."""
    if lead := int(fits["."].sum()) - int(fits[","].sum()):
        return "." if lead > 0 else ","
    if mark := table.source.decimal or table.decimal:
        return mark
    doubtful = ".*[.,].*" if table.source.delimiter == ";" else ".*,.*"
    if len(unclear := cells[fits["."] & matches(cells, doubtful)]):
        raise ValueError(
            f"{table.place(unclear.index[0])}: {unclear.iloc[0]} in {cells.name!r} may have "
            "decimals or thousands, and no other number tells. Pass --decimal point or comma."
        )
    return "."


def _has_points(table: Table) -> bool:
    """Whether a point is the decimal mark in a column that has no commas."""
    mark = table.reading.decimal or table.source.decimal or table.decimal
    return mark == "." if mark else table.source.delimiter != ";"


def _dates(table: Table, cells: pd.Series, column: Column) -> np.ndarray:
    dates = pd.to_datetime(cells, format="ISO8601", utc=True, errors="coerce")
    _refuse(table, cells[dates.isna() | ~matches(cells, DATE)], "a date like 2024-01-31")
    return np.asarray(dates.dt.tz_localize(None), "M8[us]")


def _flags(table: Table, cells: pd.Series, column: Column) -> np.ndarray:
    _refuse(table, cells[~matches(cells, f"{FLAG}|0|1")], "true or false")
    return matches(cells, "(?i:true)|1")


def _texts(table: Table, cells: pd.Series, column: Column) -> np.ndarray:
    codes, spellings = cells.factorize()
    texts = object_array([unicodedata.normalize("NFC", text) for text in spellings.tolist()])
    if column.known is not None:
        new = cells[np.array([text not in column.known for text in texts], bool)[codes]]
        if len(new):
            remark = f"not among the model's values of {cells.name!r} ({listed(column.known)})"
            table.remarks.add(remark, new.index, new.iloc[0])
    return np.asarray(texts[codes])


def _sets(table: Table, cells: pd.Series, column: Column) -> np.ndarray:
    is_list = table.source.kinds.get(table.names.index(str(cells.name))) == "set"
    texts = _texts(table, cells, column)
    parts = (list_items(text) if is_list else text.split(column.separator) for text in texts)
    return object_array([frozenset(item.strip(PADDING) for item in each) - {""} for each in parts])


def _refuse(table: Table, strays: pd.Series, expected: str) -> None:
    if len(strays):
        others = f" (and {table.remarks.lines(strays.index[1:])})" if len(strays) > 1 else ""
        raise ValueError(
            f"{table.place(strays.index[0])}{others}: {plain(strays.iloc[0], 40)!r} in "
            f"{strays.name!r} is not {expected}. Correct it, pass --missing for a word that means "
            "no value, or fit with --text for a column of text."
        )


READERS: dict[str, Callable[[Table, Any, Column], np.ndarray]] = {
    "number": _numbers,
    "date": _dates,
    "flag": _flags,
    "text": _texts,
    "category": _texts,
    "set": _sets,
}
