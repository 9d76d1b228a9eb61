"""A whole model in the terms of the format, and back."""

import os
from collections.abc import Callable
from typing import Any

import numpy as np

from knnkit import __version__, learnt
from knnkit.atomic import Path
from knnkit.groups import Groups
from knnkit.growth.segment import Segment
from knnkit.growth.segments import Segments
from knnkit.limits import MOST_ROWS, MOST_THREADS
from knnkit.memory import TooLarge
from knnkit.neighbors import Neighbors
from knnkit.predictor import Predictor
from knnkit.saving import archive, records
from knnkit.saving.checks import Unavailable, require, shaped, within
from knnkit.saving.records import Description
from knnkit.saving.values import Packer, unpack
from knnkit.store import Store
from knnkit.strategies import BY_NAME, Strategy
from knnkit.targets import Target, stack_columns
from knnkit.task import Task

FORMAT = "knnkit model"
VERSION = 1


def save(model: Neighbors, path: Path) -> None:
    store = model._store
    if type(model) is not Neighbors:
        raise ValueError(
            f"Cannot save a {type(model).__name__}, because a file holds no code and would load "
            "as a plain Neighbors. Use pickle."
        )
    sections: dict[str, Callable[[], Any]] = {
        "metric": lambda: learnt.describe(store.metric),
        "parameters": lambda: _describe_parameters(model),
        "records": lambda: records.describe(store.records),
        "rows": lambda: None if store.groups is None else store.groups.of_row,
        "targets": lambda: _describe_targets(model),
        "notes": lambda: getattr(model, "notes", None),
    }
    manifest = {"format": FORMAT, "version": VERSION, "written_by": f"knnkit {__version__}"}
    packer = Packer()
    for name, describe in sections.items():
        packer.is_in_notes = name == "notes"
        try:
            manifest[name] = packer.pack(describe())
        except (ValueError, RecursionError) as error:
            raise ValueError(f"Cannot save the model's {name}: {error}") from None
    archive.write(path, manifest, packer.arrays)


def load(path: Path, mmap: bool = False) -> Neighbors:
    """The model that `Neighbors.save` wrote. Nothing in the file is run as code.

    With `mmap`, the records stay in the file, whose pages all processes share. A damaged file,
    a newer format, or a metric that is not registered here raises ValueError.
    """
    shown = repr(os.fspath(path))
    with open(path, "rb") as file:
        try:
            source = archive.Archive(file, mmap)
            manifest = source.manifest()
            _check_version(manifest)
            source.verify()
            saved = {
                name: unpack(section, source.array, is_in_notes=name == "notes")
                for name, section in manifest.items()
            }
            return _rebuild(saved)
        except (Unavailable, learnt.UnknownMetric) as error:
            raise ValueError(f"Cannot load {shown}. {error}") from None
        except MemoryError as error:
            raise TooLarge(
                f"Cannot load {shown}: it needs more memory than is available. Pass mmap=True, or "
                "load it on a larger machine."
            ) from error
        except Exception as error:  # The readers of zip, JSON and .npy each fail in many ways.
            fault = f"it lacks {error}" if isinstance(error, KeyError) else error
            raise ValueError(
                f"{shown} is damaged, or is not a knnkit model: {str(fault).rstrip('.')}. Use "
                "another copy, or fit and save the model again."
            ) from error


def _check_version(manifest: Description) -> None:
    require(manifest["format"] == FORMAT, "it is of another format")
    version = manifest["version"]
    require(type(version) is int and version >= 1, "its version is not a whole number")
    if version > VERSION:
        raise Unavailable(
            f"It has format version {version}, which is newer than the version {VERSION} that "
            f"knnkit {__version__} reads. Upgrade knnkit."
        )


def _describe_parameters(model: Neighbors) -> Description:
    parameters = model.get_params(deep=False)
    if callable(model.weights):
        raise ValueError(
            'weights is a function, and a file holds no code. Save with weights="uniform" or '
            '"distance", and call set_params(weights=...) after loading.'
        )
    if isinstance(model.strategy, Strategy):
        parameters["strategy"] = _strategy_name(model.strategy)
    return parameters


def _strategy_name(strategy: Strategy) -> str:
    for name, built_in in BY_NAME.items():
        if name is not None and type(strategy) is type(built_in):
            return name
    raise ValueError(
        f"the strategy {type(strategy).__name__} is code, which a file cannot hold. Fit with "
        '"vote", "mean" or "median", or use pickle.'
    )


def _describe_targets(model: Neighbors) -> Description | None:
    if (predictor := model._stored().whole().predictor) is None:
        return None
    columns = [
        {"values": target.values}
        if target.classes is None
        else {"classes": target.classes, "codes": target.values, "weights": target.class_weights}
        for target in predictor.targets
    ]
    strategy = _strategy_name(predictor.strategy)
    return {"strategy": strategy, "flat": model._task().flat, "columns": columns}


def _rebuild(saved: Description) -> Neighbors:
    distinct = records.rebuild(saved["records"])
    groups = None if saved["rows"] is None else _groups(saved["rows"], len(distinct))
    metric = learnt.revive(saved["metric"], distinct)
    if groups is not None and metric.tells_rows_apart:
        distinct, groups = distinct.take(groups.of_row), None
    store = Store.of_groups(metric, distinct, groups)
    require(store.n_rows <= MOST_ROWS, "it has too many rows")
    predictor, flat = None, True
    if saved["targets"] is not None:
        predictor, flat = _predictor(saved["targets"], store), bool(saved["targets"]["flat"])
    if (finish := learnt.finisher(metric)) is not None:
        y = predictor and stack_columns([each.column() for each in predictor.targets], flat)
        finish(store.every_row(store.encoded), y)
    if metric.releases_gil:  # Compiled, so it may take only some types of records.
        store.scorer(distinct.take(slice(0, 1)))
    model = Neighbors(**saved["parameters"])
    if isinstance(model.n_jobs, int | np.integer):  # The format allows any number.
        model.n_jobs = min(model.n_jobs, MOST_THREADS)
    task, asked = None, model.strategy is not None
    if predictor is not None:
        task = Task(predictor.strategy, asked, model.class_weight, flat)
    model._segments = Segments([Segment(store, predictor)], task)
    if saved["notes"] is not None:
        model.notes = saved["notes"]
    return model


def _groups(value: Any, n_records: int) -> Groups:
    numbers = within(shaped(value, "rows", "i4", None), "rows", 0, n_records - 1)
    groups = Groups.from_numbers(numbers)
    require(
        len(groups.offsets) == n_records + 1
        and np.diff(groups.offsets).all()
        and (np.diff(groups.first_rows) > 0).all(),
        "the records are not in order of their first rows",
    )
    return groups


def _predictor(saved: Description, store: Store) -> Predictor:
    strategy, columns = BY_NAME[saved["strategy"]], saved["columns"]
    require(
        len(columns) == 1 or (columns and not saved["flat"]), "its targets have the wrong shape"
    )
    rebuild = _labels if strategy.classifies else _amounts
    return Predictor(store, strategy, [rebuild(column, store.n_rows) for column in columns])


def _labels(saved: Description, n_rows: int) -> Target:
    classes, weights = shaped(saved["classes"], "classes", "", None).copy(), saved["weights"]
    codes = within(shaped(saved["codes"], "labels", "i8", n_rows), "labels", 0, len(classes) - 1)
    if weights is not None:
        within(shaped(weights, "class weights", "f8", len(classes)), "class weights", 0)
    return Target(codes, classes, weights)


def _amounts(saved: Description, n_rows: int) -> Target:
    return Target(within(shaped(saved["values"], "targets", "f8", n_rows), "targets"))
