"""Fit column weights to the labels, so that columns which say nothing stop mattering.

Each sampled row is predicted by a soft vote of the others, in which a row counts for
exp(-weighted distance). The weights minimise the squared error of those predictions.
"""

from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.optimize import minimize
from scipy.sparse import csr_array, hstack
from threadpoolctl import threadpool_limits

from knnkit.records import Vectors
from knnkit.records.cells import NUMBER_TYPES, are_all
from knnkit.records.fields import MISSING, Fields
from knnkit.targets import number_classes

if TYPE_CHECKING:
    from knnkit.metrics.mixed.metric import Mixed

MOST_QUERIES = 800
MOST_TERMS = 12_000_000  # Fields x queries x rows, held as float32.
MOST_CLASS_NUMBERS = 20  # Whole numbers with more values than this are taken for amounts.
MOST_DENSE = 200  # With more classes than this, sparse targets are quicker.
N_ROUNDS = 30
SHRINKAGE = 1.0  # Towards equal weights, worth about one row's error, for small samples.


def learn_weights(metric: "Mixed", rows: Fields, y: np.ndarray) -> np.ndarray:
    """Weights with a mean near 1, to three digits."""
    n_fields = len(rows.values)
    if len(rows) < 3 or n_fields < 2:
        return np.ones(n_fields)
    targets = csr_array(hstack([_target_columns(column) for column in y.reshape(len(y), -1).T]))
    n_queries = min(len(rows), MOST_QUERIES)
    sample = _sample(rows, targets, max(n_queries, MOST_TERMS // (n_fields * n_queries)))
    terms = metric.terms(rows.take(sample[:n_queries]), rows.take(sample), np.float32)
    # Start where a typical difference in each column halves a row's say a few times over.
    start = np.log(4 / np.sqrt(n_fields) / (terms.mean(axis=(1, 2), dtype=np.float64) + 1e-3))
    sampled = targets[sample].astype(np.float32)
    arguments = terms, sampled.toarray() if sampled.shape[1] <= MOST_DENSE else sampled, start
    bounds = [(each - 10, each + 8) for each in start]
    options = {"maxfun": N_ROUNDS, "ftol": 1e-3}
    # These products are too small for BLAS's threads, whose number would also change the sums.
    with threadpool_limits(1, "blas"):
        found = minimize(_loss, start, arguments, "L-BFGS-B", True, bounds=bounds, options=options)
    weights = np.exp(found.x)
    return np.array([float(f"{weight:.3g}") for weight in weights / weights.mean()])


def _loss(
    logs: np.ndarray, terms: np.ndarray, targets: Any, start: np.ndarray
) -> tuple[float, np.ndarray]:
    """The squared error, and its gradient by the logarithms of the weights."""
    weights, n_queries = np.exp(logs), terms.shape[1]
    say = np.tensordot(-weights.astype(np.float32), terms, 1)
    np.fill_diagonal(say, -np.inf)  # The queries are the first rows, and do not see themselves.
    say -= say.max(axis=1, keepdims=True)
    np.exp(np.maximum(say, -40, out=say), out=say)  # Smaller numbers would only slow the sums.
    say /= say.sum(axis=1, keepdims=True)
    predicted = say @ targets
    errors = np.asarray(predicted - targets[:n_queries])
    say *= errors @ targets.T - (errors * predicted).sum(axis=1, keepdims=True)
    gradient = -2 * weights * (terms.reshape(len(terms), -1) @ say.ravel())
    drift = (logs - start) / np.sqrt(4 * len(logs))
    loss = (errors.astype(np.float64) ** 2).sum() + SHRINKAGE * drift @ drift
    return loss, gradient + 2 * SHRINKAGE * drift / np.sqrt(4 * len(logs))


def _target_columns(values: np.ndarray) -> csr_array:
    """A column for each class, or one of standardised amounts."""
    if values.dtype == object and are_all(values, NUMBER_TYPES):
        values = values.astype(np.float64)
    classes, numbers = number_classes(values)
    if classes.dtype.kind in "iuf" and (len(classes) > MOST_CLASS_NUMBERS or (classes % 1).any()):
        amounts = values / np.abs(classes).max()
        return csr_array(((amounts - amounts.mean()) / (amounts.std() or 1))[:, None])
    return csr_array((np.ones(len(numbers)), numbers, np.arange(len(numbers) + 1)))


def _sample(rows: Fields, targets: csr_array, size: int) -> np.ndarray:
    """Random rows, picked from an order that their contents give rather than their places."""
    keys = [np.round(targets @ np.arange(1, targets.shape[1] + 1), 9)]
    for values, codes in zip(rows.values, rows.codes.T, strict=True):
        frequencies = np.bincount(codes + 1)[codes + 1]
        key = values.values[codes, 0] if isinstance(values, Vectors) else frequencies
        keys.append(np.where(codes == MISSING, -np.inf, key))
    return np.random.default_rng(0).permutation(np.lexsort(keys))[:size]
