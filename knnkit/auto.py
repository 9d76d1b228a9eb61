"""What metric="auto" means for a batch of records, and the traps that it warns of."""

import warnings
from typing import Any

import numpy as np

from knnkit.metric import Metric
from knnkit.records import Records, Strings, Vectors, kind_of
from knnkit.records.cells import show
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
    if not isinstance(rows, Vectors) or rows.n_columns < 2 or len(rows) < ROW_NUMBER_ROWS:
        return
    labels = rows.names or range(rows.n_columns)
    sample = rows.values[:: 1 + len(rows) // 500].astype(np.float64)
    counters = _row_numbers(rows.values, sample)
    if counters:
        warnings.warn(
            f"Column {labels[counters[0]]!r} looks like a row number. It makes rows that are near "
            "in the file look alike, and says nothing of new ones: leave it out.",
            stacklevel=3,
        )
    elif not scaled:
        with np.errstate(all="ignore"):
            variances = sample.var(axis=0)
            largest = int(variances.argmax())
            share = variances[largest] / variances.sum()
        if share > DOMINANT_SHARE and np.count_nonzero(variances) > 1:
            warnings.warn(
                f"Column {labels[largest]!r} has {share:.1%} of the variance, so it all but decides "
                'the distances. Pass scale="standard", or metric="euclidean" if that is meant.',
                stacklevel=3,
            )


def _row_numbers(values: np.ndarray, sample: np.ndarray) -> list[int]:
    """Columns of distinct whole numbers that nearly fill their range, as after a split."""
    whole = (sample == np.rint(sample)).all(axis=0)
    low, high = sample.min(axis=0), sample.max(axis=0)
    dense = (high >= low + len(sample) - 1) & (high < low + 2 * len(values))
    return [
        column
        for column in np.flatnonzero(whole & dense).tolist()
        if len(np.unique(sample[:, column])) == len(sample)
        and len(np.unique(values[:, column])) == len(values)
    ]
