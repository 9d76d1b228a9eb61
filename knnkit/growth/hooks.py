"""What growing asks of a metric. Each method is optional.

- `read_more(stored, X)`, for a metric that holds others, reads X as the `stored` batches were read.
- `summarize(X)` returns what `fit` needs of some encoded rows, or None if it must see them all.
- `merge(summaries)` returns the metric as if fitted on all those rows: itself if nothing changes,
  and else a copy. Its `encode` must not depend on what it has learnt.
"""

from collections.abc import Sequence
from typing import Any

from knnkit.learnt import covers_fit, fitter
from knnkit.records import Records, joining

NOTHING = ()  # The summary of a metric that learns nothing.


def read_more(metric: Any, stored: Sequence[Records], X: Any) -> Records:
    if not stored:  # A field that has been missing so far.
        return metric.read(X)  # type: ignore[no-any-return]
    if hasattr(metric, "read_more"):
        return metric.read_more(stored, X)  # type: ignore[no-any-return]
    return joining.read_more(stored[0], X)


def summarize(metric: Any, X: Records) -> Any:
    """None if the metric's rows must be searched as one."""
    if metric.tells_rows_apart or not metric.is_exact:
        return None
    if fitter(metric) is None:
        return NOTHING
    return metric.summarize(X) if covers_fit(metric, "summarize") else None


def merge(metric: Any, summaries: Sequence[Any]) -> Any:
    return metric if fitter(metric) is None else metric.merge(summaries)
