"""The three example data sets: numbers, strings, and mixed records with gaps."""

import csv
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.utils import Bunch

from knnkit import extras

__all__ = ["load_iris", "load_penguins", "load_towns"]


def load_iris(*, return_X_y: bool = False, as_frame: bool = False) -> Any:
    """150 flowers of three species, as an array of four measurements in centimetres.

    As in scikit-learn, the result has `data`, `target`, `feature_names`, `target_names` and
    `DESCR`, which holds the credit. `return_X_y` gives just the first two, and `as_frame` gives
    them as pandas objects. The targets are names, not numbers.

    >>> X, y = load_iris(return_X_y=True)
    >>> X[0].tolist(), y[0]
    ([5.1, 3.5, 1.4, 0.2], 'setosa')
    """
    header, rows = _read("iris")
    data = np.array([row[:-1] for row in rows], np.float64)
    return _bunch("iris", header, rows, data, return_X_y, as_frame)


def load_towns(*, return_X_y: bool = False, as_frame: bool = False) -> Any:
    """4,800 town names from eight countries, as a list of strings. Options are as for Iris.

    >>> towns = load_towns()
    >>> towns.data[0], towns.target[0]
    ('Abbaretz', 'France')
    """
    header, rows = _read("towns")
    return _bunch("towns", header, rows, [row[0] for row in rows], return_X_y, as_frame)


def load_penguins(*, return_X_y: bool = False, as_frame: bool = False) -> Any:
    """344 penguins of three species, as dicts with None for a gap. Options are as for Iris.

    >>> load_penguins().data[0]["island"]
    'Torgersen'
    """
    header, rows = _read("penguins")
    data = [dict(zip(header[:-1], map(_value, row[:-1]), strict=True)) for row in rows]
    return _bunch("penguins", header, rows, data, return_X_y, as_frame)


def _folder() -> Path:
    """A wheel has the examples inside the package, and a checkout has them beside it."""
    package = Path(__file__).resolve().parent
    return package / "examples" if (package / "examples").is_dir() else package.parent / "examples"


def _read(name: str) -> tuple[list[str], list[list[str]]]:
    with open(_folder() / f"{name}.csv", encoding="utf-8", newline="") as file:
        header, *rows = csv.reader(file)
    return header, rows


def _value(cell: str) -> Any:
    if cell.replace(".", "", 1).isdecimal():
        return float(cell) if "." in cell else int(cell)
    return cell or None


def _credit(name: str) -> str:
    lines = (_folder() / "README.md").read_text(encoding="utf-8").replace("`", "").splitlines()
    row = next(line for line in lines if line.startswith(f"| {name}.csv "))
    *_, origin, licence = (cell.strip() for cell in row.strip("|").split("|"))
    return f"Origin: {origin}.\nLicence: {licence}."


def _bunch(
    name: str, header: list[str], rows: list[list[str]], data: Any, as_pair: bool, as_frame: bool
) -> Any:
    *features, label = header
    target = np.array([row[-1] for row in rows], object)
    classes = np.unique(target)
    if as_frame:
        pandas = extras.require("pandas", "pandas", "as_frame=True")
        data, target = pandas.DataFrame(data, columns=features), pandas.Series(target, name=label)
    if as_pair:
        return data, target
    description = f"{name}: {len(rows):,} rows, labelled by {label}.\n{_credit(name)}"
    return Bunch(
        data=data, target=target, feature_names=features, target_names=classes, DESCR=description
    )
