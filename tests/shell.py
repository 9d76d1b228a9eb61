"""Run the command in this process, in a folder of its own."""

import csv
import io
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path
from typing import NamedTuple
from unittest.mock import patch

import pytest

from knnkit.cli import main

pytest.importorskip("clevercsv", reason="The command line is an extra.")

EXAMPLES = Path(__file__).parent.parent / "examples"
IRIS, PENGUINS, TOWNS = (
    (EXAMPLES / f"{name}.csv").read_text(encoding="utf-8") for name in ("iris", "penguins", "towns")
)


class Ran(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def rows(self):
        return list(csv.DictReader(io.StringIO(self.out, newline="")))

    def column(self, name):
        return [row[name] for row in self.rows]


def attempt(command, *more, stdin=b""):
    """`command` is split at spaces, and `more` are not."""
    out, err = io.TextIOWrapper(io.BytesIO(), "utf-8", newline=""), io.StringIO()
    with (
        redirect_stdout(out),
        redirect_stderr(err),
        patch("sys.stdin", io.TextIOWrapper(io.BytesIO(stdin))),
    ):
        status = main([*command.split(), *map(str, more)])
    out.flush()
    return Ran(status, out.buffer.getvalue().decode(), err.getvalue())


def run(command, *more, stdin=b""):
    ran = attempt(command, *more, stdin=stdin)
    assert ran.status == 0, ran.err
    return ran


def mistake(command, *more):
    """The one line that a mistake gets."""
    ran = attempt(command, *more)
    assert (ran.status, ran.out, ran.err.count("\n")) == (2, "", 1), ran
    return ran.err


def write(name, content):
    Path(name).write_bytes(content.encode() if isinstance(content, str) else content)


def fit(content, target, options="", model="m.knn"):
    write("fitted.csv", content)
    return run(f"fit fitted.csv -o {model} -t {target} {options}")


def predict(content, options="", model="m.knn"):
    write("new.csv", content)
    return run(f"predict {model} new.csv {options}")
