"""What metric="auto" means for a batch of records, and the traps that it warns of."""

import warnings
from typing import Any

import numpy as np

from knnkit.metric import Metric
from knnkit.records import Records, Strings, Vectors, kind_of
from knnkit.records.cells import show
from knnkit.records.fields import Fields
from knnkit.records.tables import as_list
from knnkit.registry import make_metric

SENTENCE_LENGTH = 30  # Strings whose median length is above this are sentences.
ROW_NUMBER_ROWS = 20  # Fewer rows than this may count upwards by chance.
DOMINANT_SHARE = 0.99

_METRIC_FOR = {"vectors": "euclidean", "sets": "jaccard", "categories": "hamming", "mixed": "mixed"}


def is_auto(specification: Any) -> bool:
    return isinstance(specification, str) and specification == "auto"


def metric_for(X: Any, specification: Any, **options: Any) -> Metric:
    """An unfitted metric, chosen from the records if the specification is "auto"."""
    if is_auto(specification):
        specification = "minkowski" if "p" in options else _choose(X)
    return make_metric(specification, **options)


def _choose(X: Any) -> str:
    kind = kind_of(X)
    if kind == "strings":
        return "tfidf" if np.median(Strings.read(X).lengths) > SENTENCE_LENGTH else "levenshtein"
    if kind in _METRIC_FOR:
        return _METRIC_FOR[kind]
    records = as_list(X, "records")
    if not records:
        return _METRIC_FOR["vectors"]
    if isinstance(records[0], str):
        return "levenshtein"  # Its reader points at the record that is not a string.
    raise TypeError(
        f'metric="auto" cannot tell what records such as {show(records[0])} are. Pass strings, '
        'sets, or rows of equal length; or name a metric, such as "jaccard" for lists of items.'
    )


def warn_of_traps(rows: Records, scaled: bool) -> None:
    """Warn of a column that would decide every distance while saying little about the labels."""
    if len(rows) < ROW_NUMBER_ROWS or (rows.n_columns or 0) < 2:
        return
    trap = None
    if isinstance(rows, Vectors):
        trap = _row_number(rows) or (None if scaled else _dominant_column(rows))
    elif isinstance(rows, Fields):
        numbers = [v for v in rows.values if isinstance(v, Vectors) and len(v) == len(rows)]
        trap = next(filter(None, map(_row_number, numbers)), None)
    if trap:
        warnings.warn(trap, stacklevel=3)


def _row_number(rows: Vectors) -> str | None:
    """Row numbers are distinct whole numbers that fill much of their range, even after a split."""
    sample = _sample(rows)
    low, high = sample.min(axis=0), sample.max(axis=0)
    likely = (high >= low + len(sample) - 1) & (high < low + 2 * len(rows))
    for column in np.flatnonzero(likely).tolist():
        if not (sample[:, column] % 1).any() and all(
            len(np.unique(values[:, column])) == len(values) for values in (sample, rows.values)
        ):
            return (
                f"Column {_label(rows, column)!r} looks like a row number. It makes rows that are "
                "near in the file look alike, and says nothing of new ones: leave it out."
            )
    return None


def _dominant_column(rows: Vectors) -> str | None:
    with np.errstate(all="ignore"):
        variances = _sample(rows).var(axis=0)
        column = int(variances.argmax())
        share = variances[column] / variances.sum()
    if not share > DOMINANT_SHARE or np.count_nonzero(variances) < 2:
        return None
    return (
        f"Column {_label(rows, column)!r} has {share:.1%} of the variance, so it decides most "
        'distances. Pass scale="standard", or metric="euclidean" if that is meant.'
    )


def _sample(rows: Vectors) -> np.ndarray:
    return rows.values[:: 1 + len(rows) // 500].astype(np.float64)


def _label(rows: Vectors, column: int) -> Any:
    return column if rows.names is None else rows.names[column]
