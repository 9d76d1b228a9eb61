"""The example files load, with their credit, from a checkout and from a built package."""

import shutil

import pytest
from samples import EXAMPLES, towns
from sklearn.datasets import load_iris

from knnkit import Neighbors, datasets


def test_the_records_are_those_of_the_files():
    iris, theirs = datasets.load_iris(), load_iris()
    assert iris.data.tolist() == theirs.data.tolist()
    assert iris.target.tolist() == theirs.target_names[theirs.target].tolist()
    X, y = datasets.load_towns(return_X_y=True)
    assert (X, y.tolist()) == towns()
    penguins = datasets.load_penguins().data
    assert list(penguins[0].values()) == ["Torgersen", 39.1, 18.7, 181, 3750, "male", 2007]
    assert penguins[3]["sex"] is None


@pytest.mark.parametrize(
    ("load", "credit"),
    [
        (datasets.load_iris, ["Anderson", "BSD-3-Clause"]),
        (datasets.load_towns, ["GeoNames", "CC BY 4.0"]),
        (datasets.load_penguins, ["Gorman", "CC0"]),
    ],
)
def test_frames_and_credit(load, credit):
    plain, framed = load(), load(as_frame=True)
    assert all(words in plain.DESCR for words in credit)
    assert list(framed.data) == plain.feature_names
    predictions = [
        Neighbors().fit(each.data, each.target).predict(None) for each in (plain, framed)
    ]
    assert predictions[0].tolist() == predictions[1].tolist()


def test_an_installed_package_reads_its_own_copy(tmp_path, monkeypatch):
    shutil.copytree(EXAMPLES, tmp_path / "knnkit" / "examples")
    monkeypatch.setattr(datasets, "__file__", str(tmp_path / "knnkit" / "datasets.py"))
    assert len(datasets.load_towns().data) == 4800
