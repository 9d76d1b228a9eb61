import os

import pytest

from knnkit import registry, search, simd

os.environ["MPLBACKEND"] = "agg"  # Pictures open no windows.


@pytest.fixture(params=simd.supported)
def simd_level(request, monkeypatch):
    """Run the test on each build of the kernels that this CPU supports."""
    monkeypatch.setattr(simd, "level", request.param)
    return request.param


@pytest.fixture
def eager_threads(monkeypatch):
    """Use every thread that is asked for, however small the job."""
    monkeypatch.setattr(search, "THREAD_COST", 1e-9)


@pytest.fixture(autouse=True)
def own_registry(monkeypatch):
    """Forget the metrics that a test registers."""
    registry.list_metrics()
    monkeypatch.setattr(registry, "_plugins", dict(registry._plugins))
    monkeypatch.setattr(registry, "_aliases", dict(registry._aliases))


@pytest.fixture
def own_folder(tmp_path, monkeypatch):
    """Work in an empty folder."""
    monkeypatch.chdir(tmp_path)
