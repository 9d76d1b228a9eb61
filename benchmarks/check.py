"""Checking answers against distances computed without knnkit."""

import numpy as np

from data import Data, count, take
from job import Job

SAMPLE = 24  # queries measured against every row
ROUNDING = 1e-12  # the reference may sum in another order
PEER_ROUNDING = 1e-4  # most peers compute in float32


class WrongAnswerError(Exception):
    """knnkit's neighbours differ from the reference's."""


class Reference:
    """The true neighbours of an evenly spread sample of a job's queries."""

    def __init__(self, job: Job, data: Data) -> None:
        self.shape = (count(data.queries), job.k)
        self.sample = np.linspace(0, count(data.queries) - 1, SAMPLE, dtype=int)
        self.matrix = job.reference(job, data.rows, take(data.queries, self.sample))
        self.indices = np.array([first_rows(line, job.k) for line in self.matrix])
        self.distances = self.distances_to(self.indices)

    def distances_to(self, indices: np.ndarray) -> np.ndarray:
        return np.take_along_axis(self.matrix, indices, axis=1)

    def verify(self, distances: np.ndarray, indices: np.ndarray) -> None:
        """Raise `WrongAnswerError` unless this is an exact answer to the job."""
        if not distances.shape == indices.shape == self.shape:
            raise WrongAnswerError(f"the answer has shape {indices.shape}, not {self.shape}")
        gaps = np.diff(distances)
        in_order = (gaps > 0) | ((gaps == 0) & (np.diff(indices) > 0))
        require(in_order, np.arange(len(indices)), "not ordered by (distance, row)")

        distances, indices = distances[self.sample], indices[self.sample]
        require(close(distances, self.distances_to(indices)), self.sample, "wrong distance")
        require(close(distances, self.distances), self.sample, "a nearer row was missed")
        # Where both sides round alike they see the same ties, and must break them alike.
        if np.array_equal(distances, self.distances):
            require(indices == self.indices, self.sample, "an earlier tied row was missed")

    def share_wrong(self, indices: np.ndarray) -> float:
        """The share of the sample for which a peer returned a row beyond the k-th distance."""
        indices = indices[self.sample].astype(np.intp)
        limit = self.distances[:, -1:] * (1 + PEER_ROUNDING) + ROUNDING
        too_far = (indices >= 0) & (self.distances_to(indices) > limit)
        return float(too_far.any(axis=1).mean())


def first_rows(distances: np.ndarray, k: int) -> np.ndarray:
    """The first k rows by (distance, row number), without sorting them all."""
    near = np.flatnonzero(distances <= np.partition(distances, k - 1)[k - 1])
    return near[np.argsort(distances[near], kind="stable")[:k]]


def close(actual: np.ndarray, expected: np.ndarray) -> np.ndarray:
    return np.isclose(actual, expected, rtol=ROUNDING, atol=ROUNDING)


def require(holds: np.ndarray, queries: np.ndarray, complaint: str) -> None:
    failing = queries[~holds.all(axis=1)]
    if failing.size:
        raise WrongAnswerError(f"query {failing[0]}: {complaint}")
