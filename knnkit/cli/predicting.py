"""The `predict` and `explain` commands."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from tqdm import tqdm

import knnkit
from knnkit.cli.columns import read_all
from knnkit.cli.messages import say, show
from knnkit.cli.options import Reading
from knnkit.cli.output import check_apart, writing
from knnkit.cli.schema import Schema
from knnkit.cli.selection import describe
from knnkit.cli.sources import Source
from knnkit.cli.table import TEXT, Table, distinct, open_table
from knnkit.display import counted, listed
from knnkit.neighbors import Neighbors
from knnkit.progress import PATIENCE, without_inner_bars

Sets = tuple[tuple[str, str], ...]

MOST_SHARES = 1 << 22  # The size of one table of rows by classes.


def predict(
    model_path: str,
    file: str,
    output: str,
    columns: tuple[str, ...],
    bom: bool,
    sets: Sets,
    reading: Reading,
) -> None:
    check_apart(output, model_path, file)
    model = knnkit.load(model_path)
    if len(model._predictor().targets) > 1:
        raise ValueError(f"{model_path} predicts several columns. Use it from Python.")
    schema = Schema.of(model, sets)
    reading = replace(reading, missing=(*schema.missing, *reading.missing))
    with open_table(file, reading, columns or schema.names, schema.has_names) as table:
        labels = getattr(model, "classes_", None)
        names = table.find_all(columns) or schema.locate(table, schema.names, labels)
        _check_count(schema, len(names), "--columns names")
        used = [replace(each, name=name) for each, name in zip(schema.columns, names, strict=True)]
        say(f"Using {describe(used)}.")
        added = ["prediction", *["confidence"] * hasattr(model, "predict_proba")]
        n_rows = 0
        with (
            writing(output, distinct([*table.names, *added]), bom) as write,
            tqdm(desc="Predicting", unit=" rows", disable=None, delay=PATIENCE, leave=False) as bar,
            without_inner_bars(),
        ):
            for cells in table.batches():
                results = _predict_batch(model, schema, table, cells, names)
                write([*(cells[name] for name in table.names), *results])
                bar.update(len(cells))
                n_rows += len(cells)
    if output != "-" or not n_rows:
        say(f"Wrote {counted(n_rows, 'row')}{'' if output == '-' else f' to {output}'}.")


def explain(model_path: str, values: tuple[str, ...], decimal: str | None, sets: Sets) -> None:
    model = knnkit.load(model_path)
    schema = Schema.of(model, sets)
    _check_count(schema, len(values), "got values for")
    reading = Reading(decimal=decimal, missing=tuple(schema.missing))
    table = Table("The record", Source(iter(()), header=schema.names), reading, ())
    # Under an ASCII locale, Python hands over the other bytes of an argument undecoded.
    texts = [value.encode(errors="surrogateescape").decode(errors="replace") for value in values]
    cells = pd.DataFrame([[text.strip() for text in texts]], [0], schema.names, TEXT)
    record = read_all(table, cells, schema.columns)
    if not _find_usable(model, record)[0]:
        gaps = [name for name in record if record[name].isna().any()]
        raise ValueError(f"The model needs a value for {listed(gaps)}. Give one.")
    say(f"Using {describe(schema.columns)}.")
    table.remarks.flush()
    show(model.explain(_as_stored(model, record)))


def _check_count(schema: Schema, n_given: int, given: str) -> None:
    if n_given != len(schema.columns):
        raise ValueError(
            f"The model has {counted(len(schema.columns), 'column')}, but {given} {n_given}. "
            f"Give {listed(schema.names, 30)}, in that order."
        )


def _predict_batch(
    model: Neighbors, schema: Schema, table: Table, cells: pd.DataFrame, names: list[str]
) -> list[np.ndarray]:
    """The added columns, which are empty where the model cannot take a row."""
    X = read_all(table, cells, schema.columns, names)
    usable = _find_usable(model, X)
    table.remarks.add("no prediction, as a value that it needs is missing", X.index[~usable])
    if not usable.any():
        return [np.full(len(X), np.nan)] * (1 + hasattr(model, "predict_proba"))
    with table.remarks.naming_lines(X.index[usable]):
        results = _answers(model, _as_stored(model, X[usable]))
    filled = [np.full(len(X), None, float if each.dtype == float else object) for each in results]
    for column, values in zip(filled, results, strict=True):
        column[usable] = values
    return filled


def _find_usable(model: Neighbors, X: pd.DataFrame) -> np.ndarray:
    takes_gaps = not {"mixed", "categories"}.isdisjoint(model.metric_.kinds)
    present = X.notna().to_numpy()
    return np.asarray(present.any(axis=1) if takes_gaps else present.all(axis=1))


def _as_stored(model: Neighbors, X: pd.DataFrame) -> pd.DataFrame:
    """With the model's own labels for the columns, which in Python need not be text."""
    names = model._store.records.names
    return X.infer_objects() if names is None else X.infer_objects().set_axis(names, axis=1)


def _answers(model: Neighbors, X: Any) -> list[np.ndarray]:
    """The predictions and, for a vote, the winners' shares. Only a draw is searched twice."""
    if not hasattr(model, "predict_proba"):
        return [model.predict(X)]
    predicted, confidence = np.empty(len(X), object), np.empty(len(X))
    step = 1 + MOST_SHARES // len(model.classes_)
    is_draw = np.empty(len(X), bool)
    for part in (slice(start, start + step) for start in range(0, len(X), step)):
        shares: Any = model.predict_proba(X.iloc[part])
        predicted[part], confidence[part] = model.classes_[shares.argmax(1)], shares.max(1)
        is_draw[part] = ((shares == confidence[part, None]).sum(1) > 1) | (confidence[part] == 0)
    if is_draw.any():
        predicted[is_draw] = model.predict(X[is_draw])
    return [predicted, confidence.round(6)]
