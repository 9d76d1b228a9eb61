"""Write CSV that is safe to open in a spreadsheet."""

import csv
import gzip
import io
import os
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np
import pandas as pd

from knnkit.atomic import replacing
from knnkit.cli.numbers import NUMBER, matches
from knnkit.cli.table import TEXT

Write = Callable[[Sequence[Any]], None]

_FORMULA = r"(?s:[-+=@\t\n].+)"
_AMOUNT = rf"-?[$€£]?{NUMBER} ?[%€]?"
_OTHER_FORMATS = (".xlsx", ".xls", ".ods", ".parquet", ".json")


def check_apart(output: str | None, *inputs: str | None) -> None:
    """Refuse to write over a file that is being read."""
    for path in filter(None, inputs):
        if output and path != "-" and os.path.isfile(output) and os.path.samefile(output, path):
            raise ValueError(f"{output} is also an input, and would be lost. Write another file.")


@contextmanager
def writing(path: str, header: list[str], bom: bool) -> Iterator[Write]:
    """A function that writes some rows, given as columns. A file changes only on success."""
    name = path.lower().removesuffix(".gz")
    if name.endswith(_OTHER_FORMATS):
        raise ValueError(f"The result is CSV, which {path} would not be. Name it .csv or .tsv.")
    delimiter = "\t" if name.endswith((".tsv", ".tab")) else ","
    with ExitStack() as stack:
        file: Any = sys.stdout.buffer if path == "-" else stack.enter_context(replacing(path))
        if name != path.lower():
            file = stack.enter_context(gzip.GzipFile("", "wb", 6, file, mtime=0))
        # The header waits for the first rows, so that a mistake in them leaves nothing behind.
        text = io.StringIO()
        text.write("\ufeff" * bom)
        writer = csv.writer(text, delimiter=delimiter, lineterminator="\n")
        writer.writerow(_texts(header))

        def write(columns: Sequence[Any]) -> None:
            writer.writerows(zip(*map(_texts, columns), strict=True))
            file.write(text.getvalue().encode())
            text.seek(0)
            text.truncate()

        yield write
        write([])


def _texts(values: Any) -> list[str]:
    """Missing values are empty, and an apostrophe keeps a spreadsheet from running a formula."""
    if isinstance(values, np.ndarray) and values.dtype == float:
        codes, amounts = pd.factorize(values)
        texts = [f"{amount:.15g}" for amount in amounts.tolist()]
        return list(np.array([*texts, ""], object)[codes].tolist())
    cells = pd.Series(values, dtype=TEXT).fillna("")
    if cells.str.contains("\r", regex=False).any():  # The writer would not quote a bare one.
        cells = cells.str.replace("\r\n?", "\n", regex=True)
    if (risky := matches(cells, _FORMULA)).any():
        cells = cells.mask(risky & ~matches(cells, _AMOUNT), "'" + cells)
    return list(np.asarray(cells, object).tolist())
