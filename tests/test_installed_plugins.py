"""Metrics that other packages offer as entry points."""

import os
import shutil
import subprocess
import sys
from itertools import product

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from samples import EXAMPLES

from knnkit import Neighbors, distance, list_metrics, pairwise
from knnkit.testing import check_metric


@pytest.fixture
def offer(tmp_path, monkeypatch):
    """Lay out a package of one module, whose `metric` is offered under the name."""
    monkeypatch.syspath_prepend(tmp_path)
    modules = []

    def install(name, source):
        modules.append(module := f"plugin_{len(modules)}")
        (tmp_path / f"{module}.py").write_text(source)
        (info := tmp_path / f"{module}-1.dist-info").mkdir()
        (info / "METADATA").write_text(f"Name: {module}\nVersion: 1\n")
        (info / "entry_points.txt").write_text(f"[knnkit.metrics]\n{name} = {module}:metric\n")
        return module

    yield install
    for module in modules:
        sys.modules.pop(module, None)


@pytest.mark.parametrize("source", ["1 / 0", "def (", "raise SystemExit", "", "metric = 3"])
def test_a_broken_plugin_harms_only_itself(offer, source):
    offer("broken", source)
    offer("sound", "metric = lambda a, b: 4")
    with pytest.raises(ValueError, match="'broken' cannot be loaded from plugin_0:metric"):
        distance(1, 2, "broken")
    assert distance(1, 2, "sound") == 4
    assert "'broken' cannot be loaded" in str(list_metrics())


def test_only_the_plugin_asked_for_is_imported(offer):
    first, second = (offer(name, "metric = lambda a, b: 4") for name in ("one", "other"))
    assert "one" in list_metrics()
    with pytest.raises(ValueError, match="Did you mean 'other'"):
        distance(1, 2, "othr")
    assert first not in sys.modules
    assert Neighbors("one").fit([1]).metric_.name == "one"
    assert second not in sys.modules


def test_clashing_names(offer):
    for name in ("twice", "twice", "euclidean"):
        offer(name, "metric = lambda a, b: 4")
    assert distance([0], [1], "euclidean") == 1
    with pytest.raises(ValueError, match="plugin_0:metric, plugin_1:metric"):
        distance(1, 2, "twice")


def warped(a, b, penalty):
    costs = np.full((len(a) + 1, len(b) + 1), np.inf)
    costs[0, 0] = 0
    for i, j in product(range(len(a)), range(len(b))):
        step = min(costs[i, j], costs[i + 1, j] + penalty, costs[i, j + 1] + penalty)
        costs[i + 1, j + 1] = step + abs(a[i] - b[j])
    return costs[-1, -1]


def test_the_example_package_builds_installs_and_works_by_name(
    tmp_path, monkeypatch, eager_threads
):
    source, site = shutil.copytree(EXAMPLES / "plugin", tmp_path / "source"), tmp_path / "site"
    install = ["install", "-q", "--no-index", "--no-deps", "--no-build-isolation", "--target", site]
    quick = os.environ | {"CFLAGS": "-O0 -ffp-contract=off"}
    subprocess.run([sys.executable, "-I", "-m", "pip", *install, source], check=True, env=quick)
    monkeypatch.syspath_prepend(site)

    rng = np.random.default_rng(0)
    rows = [rng.integers(9, size=rng.integers(1, 8)).tolist() for _ in range(300)]
    expected = np.array([[warped(a, b, 0.5) for b in rows] for a in rows[:4]])
    assert_array_equal(pairwise(rows[:4], rows, "dtw(penalty=0.5)"), expected)
    found = Neighbors("dtw(penalty=0.5)", n_jobs=2).fit(rows).kneighbors(rows[:4])[1]
    assert_array_equal(found, np.argsort(expected, kind="stable")[:, :5])
    assert distance([0, 1], [1, 5, 0], "hausdorff") == 4
    assert list_metrics()["dtw"].options == {"penalty": 0}
    check_metric("dtw", [[], *rows])
    check_metric("hausdorff", rows[:30])

    frame = pd.DataFrame({"path": [[0, 1], [0, 1, 3], [0, 5], None]})
    assert pairwise(frame[:1], frame, {"path": "dtw"}).tolist() == [[0, 0.5, 1, 1]]
    with pytest.raises(ValueError, match="row 1, column 2"):
        Neighbors("dtw").fit([[1], [1, 2, np.nan]])
    with pytest.raises(TypeError, match="compares series, but row 1"):
        Neighbors("dtw").fit([[1], "text"])
