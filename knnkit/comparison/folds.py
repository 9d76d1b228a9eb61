"""Decide which rows are stored and which are held out."""

import warnings
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from sklearn import model_selection

from knnkit.comparison.problem import Problem
from knnkit.display import counted, listed
from knnkit.records.cells import show

DEFAULT_FOLDS = 5
MOST_NOTED_FOLDS = 10  # With more, as with one for each row, classes are not expected in each.


class Fold(NamedTuple):
    stored: np.ndarray
    held_out: np.ndarray
    leaves_one_out: bool = False  # Both are then every row, and each is predicted from the rest.

    @property
    def largest_k(self) -> int:
        return len(self.stored) - self.leaves_one_out


class Folds(NamedTuple):
    each: list[Fold]
    description: str  # Follows "Scored".


def is_loo(cv: Any) -> bool:
    return isinstance(cv, str) and cv == "loo"


def make_folds(problem: Problem, cv: Any, groups: Any, random_state: Any) -> Folds:
    rows = np.arange(problem.n_rows)
    if problem.queries is not None:
        if cv is not None or groups is not None:
            raise ValueError("test takes the place of folds. Leave out cv and groups, or test.")
        held_out = np.arange(problem.n_rows, len(problem.y))
        return Folds([Fold(rows, held_out)], f"on {counted(len(held_out), 'test record')}")
    _check_labels_repeat(problem)
    if groups is not None and len(groups) != len(rows):
        raise ValueError(f"groups has {len(groups)} values. Give one for each of {len(rows)} rows.")
    if is_loo(cv):
        if groups is not None:
            raise ValueError('cv="loo" leaves out rows. For groups, pass cv=LeaveOneGroupOut().')
        return Folds([Fold(rows, rows, leaves_one_out=True)], "by leave-one-out")
    if cv is None or (isinstance(cv, Integral) and int(cv) >= 2):
        pairs, kind = _standard_splits(problem, cv, groups, random_state)
    elif hasattr(cv, "split") and not isinstance(cv, str | bytes | type):
        pairs, kind = cv.split(problem.X, problem.y, groups), ""
    elif hasattr(cv, "__iter__") and not isinstance(cv, str | bytes):
        pairs, kind = cv, ""
    else:
        raise ValueError(
            f'cv={show(cv)} is not valid. Give a number of folds of 2 or more, "loo", a splitter '
            "such as KFold(), or a list of (train, test) row numbers."
        )
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The least populated class")  # The result says so.
        folds = [_fold(rows, pair) for pair in pairs]
    if not folds:
        raise ValueError("cv gave no folds. If it is a generator that was used up, make it anew.")
    return Folds(folds, f"on {counted(len(folds), kind + 'fold')}")


def note_rare_classes(problem: Problem, folds: list[Fold]) -> list[str]:
    """Which classes some fold cannot predict, or cannot test."""
    notes = []
    for target in problem.targets:
        if target.classes is None:
            continue
        sizes = np.bincount(target.values)
        unseen = np.zeros(len(sizes), bool)
        for fold in folds:
            stored = np.bincount(target.values[fold.stored], minlength=len(sizes))
            held_out = target.values[fold.held_out]
            unseen[held_out[stored[held_out] <= fold.leaves_one_out]] = True
        if unseen.any():
            notes.append(
                "Rare classes that were held out with no stored record left to predict them: "
                f"{listed(target.classes[unseen].tolist())}."
            )
        if (few := (sizes < min(len(folds), MOST_NOTED_FOLDS)) & ~unseen).any():
            notes.append(
                "Rare classes, with fewer records than there are folds: "
                f"{listed(target.classes[few].tolist())}."
            )
    return notes


def _check_labels_repeat(problem: Problem) -> None:
    for target in problem.targets if problem.classifies else ():
        n_single = np.count_nonzero(np.bincount(target.values) == 1)
        if 2 * n_single > problem.n_rows:
            raise ValueError(
                f"{n_single:,} of the {problem.n_rows:,} rows have a label that occurs once, so "
                "once held out they cannot be predicted. Score on other records instead, with "
                'test=(queries, answers); or if y holds amounts, pass strategy="mean".'
            )


def _standard_splits(problem: Problem, cv: Any, groups: Any, random_state: Any) -> tuple[Any, str]:
    """As in scikit-learn, a number of folds is not shuffled."""
    n_units = problem.n_rows if groups is None else len(set(groups))
    most = n_units if problem.classifies or groups is not None else n_units // 2  # R² needs two.
    n_folds = max(2, min(DEFAULT_FOLDS, most)) if cv is None else int(cv)
    if n_folds > n_units:
        units = counted(n_units, "row" if groups is None else "group")
        raise ValueError(f"{n_folds} folds cannot be made of {units}. Lower cv, or pass more.")
    labels = problem.targets[0].values
    stratified = problem.has_one_label and np.bincount(labels).max() >= n_folds
    splitter: Any
    if groups is None:
        splitter = model_selection.StratifiedKFold if stratified else model_selection.KFold
    else:
        splitter = (
            model_selection.StratifiedGroupKFold if stratified else model_selection.GroupKFold
        )
    shuffling = {"shuffle": True, "random_state": random_state} if cv is None else {}
    kinds = {"shuffled": shuffling, "stratified": stratified, "grouped": groups is not None}
    kind = ", ".join(word for word, applies in kinds.items() if applies)
    return splitter(n_folds, **shuffling).split(labels, labels, groups), kind and kind + " "


def _fold(rows: np.ndarray, pair: Any) -> Fold:
    try:
        stored, held_out = (rows[np.asarray(part)] for part in pair)
        if stored.ndim == held_out.ndim == 1 and len(stored) and len(held_out):
            return Fold(stored, held_out)
    except (IndexError, TypeError, ValueError):
        pass
    raise ValueError(
        f"cv gave the fold {show(pair)}. Give (train, test): two lists of row numbers below "
        f"{len(rows)}, neither of them empty."
    )
