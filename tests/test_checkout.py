"""Importing knnkit in a clone that has not been built."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import knnkit


def import_in(clone, site):
    """Without site-packages, so that the only other knnkit is the one in `site`."""
    code = f"import sys; sys.path += [{str(site)!r}]; import knnkit; print(knnkit.get_include())"
    command = [sys.executable, "-ES", "-c", code]
    return subprocess.run(command, cwd=clone, capture_output=True, text=True)


@pytest.fixture
def clone_and_site(tmp_path):
    for folder in "clone", "site":
        (package := tmp_path / folder / "knnkit").mkdir(parents=True)
        for name in "__init__.py", "checkout.py":
            shutil.copy(Path(knnkit.__file__).with_name(name), package)
    return tmp_path / "clone", tmp_path / "site"


def test_the_installed_copy_is_used(clone_and_site):
    clone, site = clone_and_site
    (site / "knnkit/metrics").mkdir()
    assert import_in(clone, site).stdout == f"{site}\n"


@pytest.mark.parametrize("other", ["site", "nothing"])
def test_without_an_installed_copy_the_error_says_to_install(clone_and_site, other):
    clone, site = clone_and_site
    assert "Run `pip install .` there" in import_in(clone, site.with_name(other)).stderr
