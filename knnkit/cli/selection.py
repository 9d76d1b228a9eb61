"""Choose the columns to use and their kinds, and say what was chosen."""

import re
from collections.abc import Container, Iterable
from dataclasses import replace

import numpy as np
import pandas as pd

from knnkit.cli import columns
from knnkit.cli.columns import Column
from knnkit.cli.messages import say
from knnkit.cli.numbers import is_gap, matches
from knnkit.cli.options import Kinds
from knnkit.cli.sources import LIST_SEPARATOR
from knnkit.cli.table import Table
from knnkit.display import listed
from knnkit.records.fields import require_table
from knnkit.records.kinds import is_free_text
from knnkit.registry import make_metric

FEWEST_ROW_NUMBERS = 5  # Fewer values than this may count upwards by chance,
MANY_ROWS = 20  # and fewer than this may all differ by chance.
MOST_KNOWN = 20
LONGEST_KNOWN = 40

_ROW_NUMBER_NAME = re.compile(r"(?i)id|idx|index|no\.?|nr\.?|#|row.?(id|no|num.*)?|unnamed.*")
_WHOLE = r"[0-9]{1,15}(?:\.0)?"
_PLURALS = {
    "number": "numbers",
    "date": "dates",
    "flag": "true or false",
    "text": "text",
    "category": "categories",
}


def default_columns(table: Table, cells: pd.DataFrame, target: str, kinds: Kinds) -> list[str]:
    """Every column that can say something about the target."""
    others = [name for name in table.names if name != target]
    empty = [name for name in others if columns.find_gaps(table, cells[name], True).all()]
    if empty:
        say(f"Left out, as empty: {listed(empty, 10)}.")
    names = [name for name in others if name not in empty]
    if not names:
        raise ValueError(f"{table.name} has no values but those of {target!r}. Add a column.")
    marked = table.find_all([*kinds.text, *dict(kinds.sets)])
    for name in [name for name in names if name not in marked]:
        first = cells[name].array[:MANY_ROWS].tolist()
        first = [cell for cell in first if not is_gap(cell) and cell not in table.reading.missing]
        if len(set(first)) < len(first):  # As in most columns, which then need no closer look.
            continue
        filled = cells[name][~columns.find_gaps(table, cells[name])]
        if len(names) > 1 and _is_row_number(filled):
            say(f"Left out, as a row number: {name}. To use it, name it in --columns.")
            names.remove(name)
        elif len(names) > 1 and _is_row_name(table, filled):
            say(f"Left out, as the names of the rows: {name}. To use it, name it in --columns.")
            names.remove(name)
        elif len(names) > 1 and _is_identifier(filled):
            say(f"{name} differs in every row. If it is an identifier, leave it out of --columns.")
    return names


def _is_row_number(cells: pd.Series) -> bool:
    """It counts the rows in order, or would if they had not been shuffled or sampled."""
    if len(cells) < FEWEST_ROW_NUMBERS or not re.fullmatch(_WHOLE, cells.iloc[0]):
        return False
    is_whole = matches(cells, _WHOLE)
    if not is_whole[:-1].all():  # The last may be "Total".
        return False
    values = cells[is_whole].astype(float).to_numpy()
    return len(np.unique(values)) == len(values) and bool(
        _ROW_NUMBER_NAME.fullmatch(str(cells.name))
        or ((np.diff(values) == 1).all() and (values[0] <= 1 or len(values) >= MANY_ROWS))
        or (len(values) >= MANY_ROWS and values.max() < 2 * len(values))
    )


def may_be_index(table: Table, cells: pd.Series) -> bool:
    """Whether a first column's name, or however few cells, suggest that it numbers the rows."""
    if table.header and (not table.header[0] or _ROW_NUMBER_NAME.fullmatch(table.header[0])):
        return True
    if len(cells) < 2 or not matches(cells, "[0-9]{1,15}").all():
        return False
    return bool((np.diff(cells.astype(float)) == 1).all()) or _is_row_number(cells)


def _is_row_name(table: Table, cells: pd.Series) -> bool:
    """R and pandas write them in a first column that has no name."""
    is_unnamed = table.header is not None and not table.header[0]
    return is_unnamed and cells.name == table.names[0] and _is_identifier(cells)


def _is_identifier(cells: pd.Series) -> bool:
    is_amount = matches(cells, r".*[0-9][.,][0-9].*").any()
    return len(cells) >= MANY_ROWS // 2 and not is_amount and cells.is_unique


def compares_text(metric: str) -> bool:
    """Whether a metric takes strings and no numbers, so that digits are text to it."""
    kinds = _kinds_of(metric)
    return "strings" in kinds and "vectors" not in kinds


def compared_as_numbers(metric: str, names: list[str]) -> list[str]:
    """The columns that a metric, or its fields, can take only as numbers."""
    if _kinds_of(metric) == ("vectors",):
        return names
    fields = None if metric == "auto" else getattr(make_metric(metric), "fields", None)
    return [
        name
        for key, each in (fields.items() if isinstance(fields, dict) else ())
        if isinstance(each, str) and _kinds_of(each) == ("vectors",)
        for name in (key if isinstance(key, tuple) else [key])
    ]


def check_fit(metric: str, used: list[Column]) -> None:
    others = [column.name for column in used if column.kind not in ("number", "flag")]
    if others and _kinds_of(metric) == ("vectors",):
        raise ValueError(
            f"{metric} compares numbers, but {listed(others)} {'are' if others[1:] else 'is'} not "
            "numbers. Choose the columns with --columns, or use --metric mixed."
        )


def _kinds_of(metric: str) -> tuple[str, ...]:
    return () if metric == "auto" else make_metric(metric).kinds


def type_columns(
    table: Table,
    cells: pd.DataFrame,
    names: list[str],
    kinds: Kinds,
    as_text: Iterable[str] = (),
    as_numbers: Container[str] = (),
) -> list[Column]:
    """What the options say comes first, then what the format declares, then the cells."""
    declared = {table.names[number]: kind for number, kind in table.source.kinds.items()}
    given = {
        name: Column(name, kind, separator=LIST_SEPARATOR if kind == "set" else None)
        for name, kind in declared.items()
    }
    given |= {name: Column(name, "text") for name in as_text if declared.get(name) != "set"}
    given |= {name: Column(name, "text") for name in table.find_all(kinds.text)}
    for column, separator in kinds.sets:
        given[table.find(column)] = Column(table.find(column), "set", separator=separator)
    return [
        given.get(name) or columns.infer(table, cells[name], name in as_numbers) for name in names
    ]


def find_categories(used: list[Column], X: pd.DataFrame) -> list[Column]:
    """Mark the text that the library compares as equal or not.

    Where the values are few they are kept, so that `predict` can point out a new one.
    """
    table, marked = require_table(X), []
    for column in used:
        if column.kind == "text" and len(used) > 1 and not is_free_text(table, column.name):
            values = sorted(X[column.name].dropna().unique())
            are_few = len(values) <= MOST_KNOWN and all(len(v) <= LONGEST_KNOWN for v in values)
            column = replace(column, kind="category", known=values if are_few else None)
        marked.append(column)
    return marked


def describe(used: list[Column]) -> str:
    """As in "age and height as numbers; town as text"."""
    names: dict[str, list[str]] = {}
    for column in used:
        kind = _PLURALS.get(column.kind) or f"sets split at {column.separator!r}"
        names.setdefault(f"{kind} in {column.unit}" if column.unit else kind, []).append(
            column.name
        )
    return "; ".join(f"{listed(each, 30)} as {kind}" for kind, each in names.items())
