"""The `compare` and `fit` commands."""

import json
from dataclasses import replace
from difflib import get_close_matches
from typing import Any

import numpy as np
import pandas as pd
from sklearn.metrics import get_scorer_names

import knnkit
from knnkit.atomic import replacing
from knnkit.cli.labelled import Labelled, read_labelled, read_test
from knnkit.cli.messages import show
from knnkit.cli.options import Kinds, Reading, Task
from knnkit.cli.output import check_apart
from knnkit.comparison.candidates import list_spaces
from knnkit.comparison.result import Comparison
from knnkit.display import as_text, counted, listed, rounded
from knnkit.neighbors import Neighbors

_WORDS = {
    "metric": "the metric",
    "n_neighbors": "k",
    "weights": "the weights",
    "scale": "the scale",
}


def compare(
    file: str, task: Task, report: str | None, as_json: bool, kinds: Kinds, reading: Reading
) -> None:
    check_apart(report, file, task.test)
    result = _compare(read_labelled(file, task, kinds, reading), task, reading)
    if report is not None:
        with replacing(report) as written:
            written.write(result.to_html().encode())
    show(json.dumps(result.to_dict(), indent=1) if as_json else result)


def fit(file: str, output: str, task: Task, kinds: Kinds, reading: Reading) -> None:
    check_apart(output, file, task.test)
    data = read_labelled(file, task, kinds, reading)
    if task.ks is not None and len(task.ks) == 1:
        task = replace(task, weights=task.weights or "uniform")
    with data.remarks.naming_lines(data.X.index):
        model, account = _choose(data, task, reading)
    model.notes = data.schema.to_notes()
    model.save(output)
    metric = model.metric_.name if model.metric == "auto" else model.metric
    scale = f", {model.scale} scale" if model.scale else ""
    settings = f"{metric}{scale}, k = {model.n_neighbors}, {model.weights} weights"
    saved = f"Saved {counted(len(data.X), 'record')} in {output}: {settings}."
    show(as_text([*account, saved]))


def _choose(data: Labelled, task: Task, reading: Reading) -> tuple[Neighbors, list[str]]:
    """The fitted model, and how its settings were chosen."""
    if _is_settled(data, task):
        return _fit_first(data, task), []
    if data.strategy == "vote" and task.test is None and _labels_are_unique(data.y):
        return _fit_first(data, task), [
            "Most labels occur once, so cross-validation can choose nothing. To choose on other "
            "records, pass --test."
        ]
    result = _compare(data, task, reading)
    # A metric that takes no scale has none, whatever was asked for.
    tried = [p | {"scale": task.scale or p["scale"]} for p in result.cv_results_["params"]]
    chosen = [word for name, word in _WORDS.items() if len({each[name] for each in tried}) > 1]
    how = f"on {task.test}" if task.test else f"by {result.n_splits_}-fold cross-validation"
    score = f"{result.to_dict()['scoring']} {rounded(result.best_score_)}"
    account = f"Chose {listed(chosen) or 'the only candidate'} {how}, with {score}."
    return result.best_estimator_, [account, *(f"Note: {note}" for note in result.notes_)]


def _is_settled(data: Labelled, task: Task) -> bool:
    if len(task.metrics) != 1 or len(task.ks or ()) != 1:
        return False
    return len(list_spaces(data.X, task.metrics, _scales(task))) == 1


def _labels_are_unique(y: np.ndarray) -> bool:
    return bool(2 * (pd.Series(y).value_counts() == 1).sum() > len(y))


def _fit_first(data: Labelled, task: Task) -> Neighbors:
    k = task.ks[0] if task.ks else 1
    if k > len(data.X):
        raise ValueError(f"-k is {k}, but there are only {len(data.X)} records. Lower it.")
    model = Neighbors(
        task.metrics[0] if task.metrics else "auto",
        k,
        strategy=data.strategy,
        weights=task.weights or "uniform",
        scale=(_scales(task) or [None])[0],
    )
    return model.fit(data.X, data.y)


def _scales(task: Task) -> list[str | None] | None:
    return None if task.scale is None else [None if task.scale == "none" else task.scale]


def _compare(data: Labelled, task: Task, reading: Reading) -> Comparison:
    if task.scoring not in (None, *get_scorer_names()):
        near = get_close_matches(task.scoring or "", get_scorer_names()) or ["accuracy", "r2"]
        raise ValueError(
            f"Unknown score {task.scoring!r}. Give one of scikit-learn's, such as {listed(near)}."
        )
    given: dict[str, Any] = {"n_neighbors": task.ks, "weights": task.weights}
    with data.remarks.naming_lines(data.X.index):
        return knnkit.compare(
            data.X,
            data.y,
            list(task.metrics) or None,
            scale=_scales(task),
            strategy=data.strategy,
            test=None if task.test is None else read_test(task.test, data, reading),
            scoring=task.scoring,
            **{name: value for name, value in given.items() if value is not None},
        )
