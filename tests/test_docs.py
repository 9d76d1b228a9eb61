"""The examples in docstrings and in the manual run, and print what they say."""

import doctest
import importlib
import re
import shlex
from pathlib import Path

import pytest
import shell

ROOT = Path(__file__).parent.parent
MODULES = [
    ".".join([package, *path.relative_to(ROOT / folder).with_suffix("").parts])
    for folder, package in [("knnkit", "knnkit"), ("metrics", "knnkit.metrics")]
    for path in sorted((ROOT / folder).rglob("*.py"))
    if ">>>" in path.read_text(encoding="utf-8")
]
PAGES = [
    path
    for path in [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
    if ">>>" in path.read_text(encoding="utf-8")
]


@pytest.mark.parametrize("module", MODULES)
def test_docstrings(module):
    result = doctest.testmod(importlib.import_module(module))
    assert result.attempted and not result.failed


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_pages(page, monkeypatch):
    monkeypatch.chdir(ROOT)
    text = page.read_text(encoding="utf-8").replace("```\n", "\n")
    test = doctest.DocTestParser().get_doctest(text, {"__name__": "page"}, page.name, None, 0)
    assert not doctest.DocTestRunner(optionflags=doctest.NORMALIZE_WHITESPACE).run(test).failed


def test_the_command_lines(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("examples").symlink_to(shell.EXAMPLES)
    shell.write("orders.csv", "customer\nAda Lovelase\n")
    shell.write("customers.csv", "name\nAda Lovelace\n")
    shell.write("people.csv", "surname,born\nMeyer,1970\nMeier,1970\nRossi,1985\n")
    for name in ("shops.csv", "depots.csv"):
        shell.write(name, "lat,lon\n48.1,11.6\n52.5,13.4\n")
    page = (ROOT / "docs/command-line.md").read_text(encoding="utf-8")
    lines = re.findall(r"^(?:printf '(.*)' \| )?knnkit (.*)", page, re.MULTILINE)
    assert len(lines) >= 7
    for typed, command in lines:
        shell.run("", *shlex.split(command), stdin=typed.replace("\\n", "\n").encode())
