"""Read a file as records and their targets."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from knnkit.cli import columns, selection
from knnkit.cli.columns import Column
from knnkit.cli.layout import folded
from knnkit.cli.messages import say
from knnkit.cli.numbers import NUMBER, matches, without_unit
from knnkit.cli.options import Kinds, Reading, Task
from knnkit.cli.remarks import Remarks
from knnkit.cli.schema import Schema
from knnkit.cli.table import Table, open_table
from knnkit.display import counted
from knnkit.targets import MOST_UNASKED_CLASSES

FEWEST_SUMMED = 5  # One of fewer numbers may be the sum of the others by chance.


@dataclass(frozen=True)
class Labelled:
    """The index of X is the file's line numbers."""

    X: pd.DataFrame
    y: np.ndarray
    strategy: str
    schema: Schema
    remarks: Remarks


def read_labelled(path: str, task: Task, kinds: Kinds, reading: Reading) -> Labelled:
    compares_text = [selection.compares_text(metric) for metric in task.metrics]
    with open_table(path, reading, [task.target, *task.columns]) as table:
        target, names = table.find(task.target), table.find_all(task.columns)
        if target in names:
            raise ValueError(f"{target!r} is the target. Leave it out of --columns.")
        cells = table.read()
        names = names or selection.default_columns(table, cells, target, kinds)
        is_text = target in table.find_all(kinds.text)
        strategy = task.strategy or ("vote" if is_text else _strategy(table, cells[target]))
        cells = _usable(table, cells, names, target, strategy)
        as_text = names if any(compares_text) else ()
        as_numbers = [n for m in task.metrics for n in selection.compared_as_numbers(m, names)]
        used = selection.type_columns(table, cells, names, kinds, as_text, as_numbers)
        for metric in task.metrics:
            selection.check_fit(metric, used)
        X, y = columns.read_all(table, cells, used), _targets(table, cells[target], strategy)
        if _ends_in_totals(X, y):
            table.remarks.add("left out, as the total of the other rows", X.index[-1:])
            X, y = X.iloc[:-1], y[:-1]
        used = selection.find_categories(used, X)
        for name in [column.name for column in used if column.kind == "category"]:
            _remark_on_spellings(table, X[name])
            if len(gaps := X[name][X[name].isin(["NA", "N/A", "NaN", "?"])]):
                remark = f"a category of {name!r}; --missing would make it a missing value"
                table.remarks.add(remark, gaps.index, gaps.iloc[0])
        if strategy == "vote":
            y = _as_labels(table, pd.Series(y, X.index, object, target))
    what = counted(len(set(y)), "label") if strategy == "vote" else f"an amount, by the {strategy}"
    say(f"Predicting {target} ({what}) from {counted(len(X), 'row')}.")
    say(f"Using {selection.describe(used)}.")
    schema = Schema(used, target, table.names, list(reading.missing))
    return Labelled(X, y, strategy, schema, table.remarks)


def read_test(path: str, known: Labelled, reading: Reading) -> tuple[pd.DataFrame, np.ndarray]:
    """Another file with the same columns, read as the same kinds."""
    schema = known.schema
    assert schema.target is not None
    wanted = [*schema.names, schema.target]
    with open_table(path, reading, wanted, schema.has_names) as table:
        *names, target = schema.locate(table, wanted)
        cells = _usable(table, table.read(), names, target, known.strategy)
        y = _targets(table, cells[target], known.strategy)
        if known.y.dtype.kind == "i":
            y = columns.read(table, cells[target], Column(target, "number"))
        return columns.read_all(table, cells, schema.columns, names), y


def _strategy(table: Table, cells: pd.Series) -> str:
    """Numbers with fractions are amounts. Many whole numbers could be either.

    Letters after a few whole numbers make labels such as 4G more often than they are a unit.
    """
    column = columns.infer(table, cells)
    if column.kind != "number":
        return "vote"
    if column.unit is not None and not column.unit.isalpha():
        return "mean"
    is_number = matches(without_unit(cells, column.unit), NUMBER)
    values = np.unique(columns.read(table, cells[is_number], column))
    if (values % 1).any() or (column.unit and len(values) > MOST_UNASKED_CLASSES):
        return "mean"
    if len(values) > MOST_UNASKED_CLASSES:
        raise ValueError(
            f"{cells.name!r} has {len(values):,} distinct whole numbers, which may be amounts or "
            "labels. Pass --strategy mean to predict amounts, or --strategy vote for labels."
        )
    return "vote"


def _usable(
    table: Table, cells: pd.DataFrame, names: list[str], target: str, strategy: str
) -> pd.DataFrame:
    is_empty = columns.find_empty_rows(table, cells[names])
    unlabelled = columns.find_gaps(table, cells[target], is_text=strategy == "vote")
    table.remarks.add(f"left out, with no value for {target!r}", cells.index[unlabelled])
    table.remarks.add("left out, with no value to go by", cells.index[is_empty & ~unlabelled])
    if (is_empty | unlabelled).all():
        raise ValueError(f"No row of {table.name} has both {target!r} and another value. Add some.")
    return cells[~(is_empty | unlabelled)]


def _targets(table: Table, cells: pd.Series, strategy: str) -> np.ndarray:
    name = str(cells.name)
    if strategy == "vote":
        return columns.read(table, cells, Column(name, "text"))
    unit = columns.infer(table, cells, wants_numbers=True).unit
    return columns.read(table, cells, Column(name, "number", unit))


def _as_labels(table: Table, labels: pd.Series) -> np.ndarray:
    """Integers where they are written back the same, so that they sort as they do in Python."""
    is_integer = matches(labels, "0|-?[1-9][0-9]{0,14}")
    if is_integer.all():
        return np.asarray(labels, np.int64)
    if 2 * is_integer.sum() > len(labels) and len(words := labels[~matches(labels, NUMBER)]):
        remark = f"a label among the numbers of {labels.name!r}; --missing would leave it out"
        table.remarks.add(remark, words.index, words.iloc[0])
    _remark_on_spellings(table, labels)
    return np.asarray(labels, object)


def _remark_on_spellings(table: Table, values: pd.Series) -> None:
    """Point out the first value that differs from a commoner one only in how it is typed."""
    commonest: dict[str, str] = {}
    for text in values.value_counts().index:
        typed = folded(text.removesuffix(".0")) + "-" * text.count("-")
        if (usual := commonest.setdefault(typed, text)) != text:
            remark = (
                f"kept apart from {usual!r} in {values.name!r}; correct it if they are the same"
            )
            table.remarks.add(remark, values.index[values == text], text)
            return


def _ends_in_totals(X: pd.DataFrame, y: np.ndarray) -> bool:
    """Whether most numbers of the last row are the sums of their columns."""
    amounts = [each for each in [*(X[name].to_numpy() for name in X), y] if each.dtype == float]
    are_sums = [
        np.count_nonzero(each[:-1]) >= FEWEST_SUMMED
        and np.isclose(each[-1], np.nansum(each[:-1]), rtol=1e-4, atol=0)
        for each in amounts
        if not np.isnan(each[-1])
    ]
    return bool(2 * sum(are_sums) > len(are_sums))
