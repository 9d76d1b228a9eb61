"""One record, as a batch that a model can read."""

from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from scipy.sparse import issparse

from knnkit.records import Objects, Records
from knnkit.records.cells import NUMBER_TYPES
from knnkit.records.tables import named_table


def as_batch(record: Any, stored: Records) -> Any:
    """A row of a data frame may come as a dict, a tuple, a Series or a frame of that one row."""
    if issparse(record):
        return _one_row(record.reshape(1, -1) if record.ndim == 1 else record)
    if not isinstance(record, list | tuple) and named_table(record) is not None:
        return _one_row(record)
    if isinstance(stored, Objects) and stored.n_columns is None:
        return [record]  # The metric takes anything, so nothing is to be read into it.
    if nw.dependencies.is_into_series(record):
        labels = getattr(record, "index", ())
        is_named = stored.names is not None and any(isinstance(each, str) for each in labels)
        return [record.to_dict() if is_named else record.to_list()]
    if isinstance(record, np.ndarray) and record.ndim:
        return record[None] if record.ndim == 1 else _one_row(record)
    return [[record]] if isinstance(record, NUMBER_TYPES) else [record]


def _one_row(batch: Any) -> Any:
    if batch.shape[0] != 1:
        raise ValueError(f"explain takes one record, but got {batch.shape[0]}. Pass one of them.")
    return batch
