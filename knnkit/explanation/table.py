"""The table of a query's neighbours."""

from collections.abc import Mapping, Set
from typing import Any

import numpy as np

from knnkit.display import Block, Grid, plain, rounded
from knnkit.explanation.cells import Cells, list_items, read_cells, with_shared_items_first
from knnkit.explanation.evidence import Evidence, stored_rows

MOST_ROWS = 25
MOST_COLUMNS = 10
MOST_SHARES = 16  # More columns are shown when each has a share of the distance.
RECORD_WIDTH = 76
CELL_WIDTH = 30


def neighbor_table(
    evidence: Evidence, most_rows: int = MOST_ROWS, numbers: np.ndarray | None = None
) -> list[Block]:
    """The table, and how to read it. `numbers` are what to call the stored rows."""
    rows = evidence.rows[:most_rows]
    details = _details(evidence, rows)
    shares = details if details and isinstance(details[0], Mapping) else None
    cells = read_cells(evidence.batch, evidence.query, stored_rows(evidence.store, rows))
    header, texts, remarks = _record_columns(cells, shares)
    labels = evidence.labels(rows)
    titles = [f"y[{n}]" for n in range(len(labels))]
    if len(labels) == 1:
        titles = ["target" if evidence.targets[0].classes is None else "label"]

    lines = [["query", "", "", *[""] * len(labels), *texts[0]]]
    distances, weights = evidence.counted.distances, evidence.counted.weights
    for place, row in enumerate(rows if numbers is None else numbers[rows]):
        amounts = rounded(distances[place]), rounded(weights[place])
        targets = (plain(column[place], 40) for column in labels)
        lines.append([str(row), *amounts, *targets, *texts[place + 1]])
    header = ["row", "distance", "weight", *titles, *header]
    if details and not shares:
        header.append("against the query")
        for line, detail in zip(lines, ["", *details], strict=True):
            line.append(plain(detail, RECORD_WIDTH))
    if n_more := len(evidence.rows) - len(rows):
        weight = rounded(weights[most_rows:].sum())
        remarks.insert(0, f"Not shown: {n_more:,} more, with a weight of {weight} in all.")
    order = list(range(len(header)))
    if len(texts[0]) == 1:  # A lone record is what a reader looks for first.
        order.insert(1, order.pop(3 + len(labels)))
    header, *lines = ([line[column] for column in order] for line in [header, *lines])
    grid = Grid(header, lines, numeric={order.index(column) for column in range(3)}, strong={0})
    return [grid, " ".join(remarks)] if remarks else [grid]


def _details(evidence: Evidence, rows: np.ndarray) -> list[Any] | None:
    store = evidence.store
    query = store.metric.encode(evidence.query, store.encoded)
    details = store.metric.explain(query, stored_rows(store, rows, encoded=True))
    if details is not None and len(details) != len(rows):
        raise ValueError(
            f"The metric {store.metric.name} explained {len(details)} of {len(rows)} rows. Return "
            "one item for each row."
        )
    return None if details is None else list(details)


def _record_columns(
    cells: Cells, shares: list[Mapping[Any, float]] | None
) -> tuple[list[str], list[list[str]], list[str]]:
    """The header, the lines, and remarks on them."""
    labels, (query, *rows) = cells
    remarks = []
    if len(query) == 1 and all(isinstance(line[0], Set) for line in cells.lines):
        rows = [[with_shared_items_first(row[0], query[0])] for row in rows]
        query = [list_items(query[0], RECORD_WIDTH)]
        remarks.append("Items that the query lacks follow the +.")
    if labels is None:
        return ["record"], [[plain(line[0], RECORD_WIDTH)] for line in [query, *rows]], remarks

    shown = list(range(len(labels)))
    most = MOST_COLUMNS if shares is None else MOST_SHARES
    if len(labels) > most:
        gaps = [
            sum(each.get(label, 0) for each in shares) if shares else _gap(cells, column)
            for column, label in enumerate(labels)
        ]
        shown = sorted(np.argsort(np.negative(gaps), kind="stable")[:most].tolist())
        remarks.append(f"Of {len(labels):,} columns, these differ most from the query.")
    limit = RECORD_WIDTH if len(shown) == 1 else CELL_WIDTH
    lines = [[plain(line[column], limit) for column in shown] for line in [query, *rows]]
    if shares:
        for line, each in zip(lines[1:], shares, strict=True):
            for place, column in enumerate(shown):
                if share := each.get(labels[column]):
                    line[place] += f" ({share / sum(each.values()):.0%})"
        remarks.append("In brackets is each column's share of the distance.")
    names = [
        f"x[{label}]" if isinstance(label, int) else plain(label, CELL_WIDTH) for label in labels
    ]
    return [names[column] for column in shown], lines, remarks


def _gap(cells: Cells, column: int) -> float:
    """How much the rows differ from the query in one column."""
    query, *values = (line[column] for line in cells.lines)
    if all(isinstance(value, float) for value in values):
        return sum(abs(float(value) - float(query)) for value in values)
    return sum(plain(value) != plain(query) for value in values)
