"""A bar appears for long work that someone is watching, and for nothing else."""

import io
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from knnkit import Neighbors, compare, progress

X = np.random.default_rng(0).integers(9, size=(300, 2))
Y = X[:, 0] % 2


class Terminal(io.StringIO):
    def isatty(self):
        return True


def search():
    Neighbors(algorithm="brute").fit(X[:20]).kneighbors(X.repeat(100, axis=0))


def comparison(**options):
    compare(X, Y, ["euclidean"], 1, **options)


def written(monkeypatch, work, stream=Terminal, patience=0):
    monkeypatch.setattr(progress, "PATIENCE", patience)
    monkeypatch.setattr(sys, "stderr", stream())
    work()
    return sys.stderr.getvalue()


@pytest.mark.parametrize(("work", "title"), [(search, "Searching"), (comparison, "Comparing")])
def test_only_long_work_in_a_terminal_shows_a_bar(monkeypatch, work, title):
    assert title in written(monkeypatch, work)
    assert not written(monkeypatch, work, stream=io.StringIO)
    assert not written(monkeypatch, work, patience=np.inf)
    with ThreadPoolExecutor(1) as pool:
        assert not written(monkeypatch, lambda: pool.submit(work).result())


def test_the_user_decides(monkeypatch):
    assert not written(monkeypatch, lambda: comparison(progress=False))
    assert "0/600" in written(monkeypatch, lambda: comparison(progress=True), io.StringIO, np.inf)


def test_a_comparison_has_one_bar_which_fills(monkeypatch):
    steps, advance = [], progress.Progress.advance

    def count(self, n):
        steps.extend([n] * (self._title == "Comparing"))
        advance(self, n)

    monkeypatch.setattr(progress.Progress, "advance", count)
    test = X.repeat(100, axis=0), Y.repeat(100)
    assert "Searching" not in written(monkeypatch, lambda: comparison(test=test))
    assert sum(steps) == 2 * 30_000
