"""The `match` command."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

import knnkit
from knnkit.auto import metric_for
from knnkit.cli import selection
from knnkit.cli.columns import Column, find_gaps, read_all
from knnkit.cli.messages import say
from knnkit.cli.options import Kinds, Reading
from knnkit.cli.output import check_apart, writing
from knnkit.cli.table import Table, distinct, open_table
from knnkit.display import counted

Pairs = dict[str, np.ndarray]
Result = tuple[list[str], list[Any]]  # A header, and its columns.


def match(
    queries: str,
    rows: str | None,
    on: tuple[str, ...],
    to: tuple[str, ...],
    k: int | None,
    radius: float | None,
    output: str,
    bom: bool,
    kinds: Kinds,
    reading: Reading,
) -> None:
    check_apart(output, queries, rows)
    if queries == rows == "-":
        raise ValueError("Standard input can be only one of QUERIES and ROWS. Name a file.")
    if to and rows is None:
        raise ValueError("--to names columns of a second file. Give ROWS, or leave it out.")
    keys = [text.partition("=")[::2] for text in on]
    with open_table(queries, reading, [column for column, _ in keys]) as table:
        fields = [(table.find_all([column]), metric.strip() or "auto") for column, metric in keys]
        names = list(dict.fromkeys(name for each, _ in fields for name in each))
        cells = table.read()
        as_text = [n for each, metric in fields if selection.compares_text(metric) for n in each]
        as_numbers = [n for each, m in fields for n in selection.compared_as_numbers(m, each)]
        used = selection.type_columns(table, cells, names, kinds, as_text, as_numbers)
        if rows is not None:
            with open_table(rows, reading, to or names) as other:
                theirs = other.find_all(to) or [other.find(name) for name in names]
                if len(theirs) != len(names):
                    raise ValueError(
                        f"--to names {len(theirs)} columns. Give {len(names)}, as --on."
                    )
                other_cells = other.read()
                used = [
                    _suiting(column, other, other_cells[name], column.name in as_numbers)
                    for column, name in zip(used, theirs, strict=True)
                ]
                stored = _records(other, other_cells, used, theirs)
        X = _records(table, cells, used, names)
    metric = _metric(X, used, fields)
    if rows is None:
        with table.remarks.naming_lines(X.index):
            pairs = knnkit.match(X, None, metric, k or (1 if radius is None else None), radius)
        header, result = _groups(table, cells.loc[X.index], pairs, mutual=radius is None and not k)
    else:
        pairs = knnkit.match(X, stored, metric, k or 1, radius)
        header, result = _joined(cells, X.index, other_cells.loc[stored.index], pairs)
    with writing(output, distinct(header), bom) as write:
        write(result)


def _suiting(column: Column, other: Table, cells: pd.Series, wants_numbers: bool) -> Column:
    """A column of the queries, as a kind that also holds the other file's cells."""
    if column.kind in ("text", "set") or find_gaps(other, cells).all():
        return column
    names = [str(cells.name)]
    (theirs,) = selection.type_columns(
        other, cells.to_frame(), names, Kinds(), as_numbers=names * wants_numbers
    )
    if theirs.kind == "text" and not wants_numbers:
        return Column(column.name, "text")
    return replace(column, unit=column.unit or theirs.unit)


def _records(
    table: Table, cells: pd.DataFrame, used: list[Column], names: list[str]
) -> pd.DataFrame:
    X = read_all(table, cells, used, names)
    is_empty = X.isna().all(axis=1)
    if is_empty.all():
        raise ValueError(f"{table.name} has no values to match on. Choose another column.")
    table.remarks.add("not matched, with no value to go by", X.index[is_empty])
    return X[~is_empty]


def _metric(X: pd.DataFrame, used: list[Column], fields: list[tuple[list[str], str]]) -> Any:
    """Text is compared fuzzily, however few its values. Several columns make a mean."""
    kinds = {column.name: column.kind for column in used}
    metrics: dict[Any, str] = {}
    for names, metric in fields:
        if metric != "auto":
            metrics[names[0] if len(names) == 1 else tuple(names)] = metric
            continue
        for name in names:
            is_text = kinds[name] == "text" and X[name].notna().any()
            metrics[name] = metric_for(X[name].dropna(), "auto").name if is_text else "auto"
    # A metric by itself keeps its own units, but takes neither dates nor gaps.
    is_plain = len(metrics) == 1 and "date" not in kinds.values() and X.notna().all(axis=None)
    chosen = next(iter(metrics.values())) if is_plain else metrics
    named = [metric for metric in metrics.values() if metric != "auto"]
    by = f", by {' and '.join(dict.fromkeys(named))}" if named else ""
    say(f"Using {selection.describe(used)}{by}.{'' if is_plain else ' Distances are from 0 to 1.'}")
    return chosen


def _joined(cells: pd.DataFrame, lines: pd.Index, stored: pd.DataFrame, pairs: Pairs) -> Result:
    """Every query, beside each of its matches or beside empty cells."""
    tied = np.where(pairs["tied"], "true", "false")
    found = stored.iloc[pairs["row"]].add_prefix("match_")
    header = [*cells, *found, "distance", "tied"]
    numbered = pd.DataFrame({"pair": np.arange(len(tied))}, lines[pairs["query"]])
    pair = pd.DataFrame(index=cells.index).join(numbered).sort_index(kind="stable")["pair"]
    places = pair.fillna(-1).to_numpy(int)
    added = [*(found[name].array for name in found), pairs["distance"], tied.astype(object)]
    say(f"Matched {len(np.unique(pairs['query'])):,} of {counted(len(cells), 'row')}.")
    return header, [
        *(cells[name].loc[pair.index] for name in cells),
        *(pd.api.extensions.take(column, places, allow_fill=True) for column in added),
    ]


def _groups(table: Table, cells: pd.DataFrame, pairs: Pairs, mutual: bool) -> Result:
    """The rows that chains of matches connect, a group at a time."""
    query, row, distance = pairs["query"], pairs["row"], pairs["distance"]
    nearest = np.full(len(cells), np.inf)
    np.minimum.at(nearest, query, distance)
    np.minimum.at(nearest, row, distance)
    if mutual:
        say("Rows that are each other's nearest are grouped, however far. --radius sets a limit.")
        query, row = query[distance == nearest[row]], row[distance == nearest[row]]
    links = coo_array((np.ones(len(query), bool), (query, row)), (len(cells), len(cells)))
    _, labels = connected_components(links, directed=False)
    members = np.union1d(query, row)
    # Each other's nearest are all equally far apart, and the closest are the likeliest duplicates.
    members = members[np.lexsort([labels[members], *[nearest[members]] * mutual])]
    group, found = pd.factorize(labels[members])
    n_others = len(cells) - len(members)
    say(
        f"Found {counted(len(found), 'group')}, of {counted(len(members), 'row')} in all. "
        f"Not listed: {counted(n_others, 'row')} with no duplicate."
    )
    header = [*cells, "group", "distance", table.source.row_word]
    cells = cells.iloc[members]
    return header, [*(cells[name] for name in cells), group + 1, nearest[members], cells.index]
