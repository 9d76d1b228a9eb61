"""The metrics that `compare` tries when none are named: few, suited to the records, and fast."""

from typing import Any

import numpy as np
from scipy.sparse import issparse

from knnkit.auto import SENTENCE_LENGTH, metric_for
from knnkit.records import Strings, kind_of
from knnkit.records.cells import find_missing
from knnkit.records.tables import as_table

LEARNT = "mixed(weights='learn')"
CANDIDATES = {
    "few numbers": ["euclidean", "manhattan"],
    "numbers": ["euclidean", "manhattan", "cosine", LEARNT],
    "many numbers": ["euclidean", "cosine"],
    "sparse numbers": ["cosine", "euclidean"],
    "flags": ["jaccard", "tfidf", "hamming"],
    "sets": ["jaccard", "tfidf"],
    "words": ["levenshtein", "jaro_winkler", "jaccard", "tfidf"],
    "sentences": ["tfidf", "tfidf(words=True)", "jaccard", "jaccard(words=True)"],
    "sequences": ["hamming", "value_difference", "tfidf(ngram=6)"],
    "categories": ["hamming", "value_difference", LEARNT],
    "mixed": ["mixed", LEARNT],
    "mixed with gaps": ["mixed", "gower", LEARNT],
}

FEW_GAPS = 0.02  # In no more of the rows than this, how gaps are treated hardly matters.
FEW_COLUMNS = 2  # An angle in so few columns says next to nothing.
MOST_LEARNT_COLUMNS = 50  # Learning more weights than this is slow.
MANY_COLUMNS = 100  # In more, only the metrics built on a dot product stay fast.


def default_metrics(X: Any, has_one_label: bool, leaves_one_out: bool) -> list[str]:
    metrics = CANDIDATES[_describe(X)]
    if not has_one_label:
        metrics = [metric for metric in metrics if metric != "value_difference"]
    table = None if issparse(X) else as_table(X)
    # Weights that are learnt once have seen the label of every row that is then left out.
    if leaves_one_out or (table is not None and len(table.labels) > MOST_LEARNT_COLUMNS):
        metrics = [metric for metric in metrics if metric != LEARNT]
    return metrics


def _describe(X: Any) -> str:
    kind = kind_of(X)
    if kind == "objects":
        metric_for(X, "auto").read(X)  # Raises an error that says what is wrong with them.
    if issparse(X):
        return "sets" if (X.data == 1).all() else "sparse numbers"
    if kind == "strings":
        lengths = Strings.read(X).lengths
        if np.median(lengths) <= SENTENCE_LENGTH:
            return "words"
        return "sequences" if lengths.min() == lengths.max() else "sentences"
    table = as_table(X)
    if table is None or kind == "categories":
        return {"vectors": "few numbers"}.get(kind, kind)
    if kind == "sets":
        return "flags" if len(table.labels) > 1 else "sets"
    gaps = np.any([find_missing(table.column(label)) for label in table.labels], axis=0)
    if kind != "vectors" or gaps.any():
        return "mixed with gaps" if gaps.mean() > FEW_GAPS else "mixed"
    if len(table.labels) <= FEW_COLUMNS:
        return "few numbers"
    if all(np.isin(table.column(label), (0, 1)).all() for label in table.labels):
        return "flags"
    return "numbers" if len(table.labels) <= MANY_COLUMNS else "many numbers"
