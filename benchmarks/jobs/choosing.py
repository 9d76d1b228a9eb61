"""Choosing k from 1 to 25 and one of two weightings, by five-fold cross-validation."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.neighbors import KNeighborsClassifier

import knnkit
from check import WrongAnswerError
from data import read, seeded
from timing import PeerTime, best_time

Labelled = tuple[np.ndarray, np.ndarray]

GRID = {"n_neighbors": range(1, 26), "weights": ["uniform", "distance"]}
FOLDS = 5
TARGET = 25
PEER = "GridSearchCV over scikit-learn"


def jobs(folder: Path | None) -> dict[str, Callable[[], Labelled]]:
    real = {"choosing/euclidean/letter": partial(letter, folder)} if folder else {}
    return {"choosing/euclidean/synthetic": clusters} | real


def letter(folder: Path) -> Labelled:
    table = read(folder, "letter")
    # The peer is much faster on numbered classes than on text, and on floats than on integers.
    labels = np.unique(table.iloc[:, -1], return_inverse=True)[1]
    return np.ascontiguousarray(table.iloc[:, :-1], np.float64), labels


def clusters() -> Labelled:
    random = seeded()
    labels = random.integers(10, size=5_000)
    return random.normal(size=(10, 20))[labels] / 2 + random.normal(size=(len(labels), 20)), labels


def time_knnkit(X: np.ndarray, y: np.ndarray, threads: int) -> float:
    """Raises `WrongAnswerError` unless the winner has the same score when it is run alone."""
    options: dict[str, Any] = {"scale": [None], "cv": FOLDS, "n_jobs": threads, "progress": False}
    seconds, result = best_time(lambda: knnkit.compare(X, y, ["euclidean"], **GRID, **options))
    alone = knnkit.Neighbors(**result.best_params_, algorithm="brute", n_jobs=threads)
    expected = cross_val_score(alone, X, y, cv=FOLDS).mean()
    if result.best_score_ != expected:
        raise WrongAnswerError(f"the best score is {result.best_score_}, and not {expected}")
    return seconds


def time_peer(X: np.ndarray, y: np.ndarray, threads: int) -> dict[str, PeerTime]:
    search = GridSearchCV(KNeighborsClassifier(), GRID, cv=FOLDS, n_jobs=threads)
    return {PEER: PeerTime(best_time(lambda: search.fit(X, y))[0])}
